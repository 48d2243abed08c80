/*
 * The window engine's views: mappings of device memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/cpu_window.h"
#include "vulkan/alias.h"
#include "vulkan/app.h"
#include "vulkan/import.h"

#include <stdlib.h>

#define VKRDMA_VK_BAR (VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | VKRDMA_VK_MAPPABLE)

typedef struct {
    vkrdma_cpu_window_view_t super;
    const vkrdma_vk_memory_t *mapped; /* NULL for the application's mapping */
    vkrdma_vk_memory_t alias;
} vkrdma_vk_cpu_window_t;

/* Half of the BAR: the application and the other ranks need it too. */
static size_t vkrdma_vk_cpu_window_limit(const vkrdma_vk_physical_t *physical)
{
    uint32_t type = vkrdma_vk_find_type(physical, UINT32_MAX, VKRDMA_VK_BAR,
                                        VK_MEMORY_PROPERTY_HOST_CACHED_BIT);

    return (type == VKRDMA_VK_NO_TYPE) ?
                   SIZE_MAX :
                   vkrdma_vk_heap_size(physical, type) / 2;
}

/* Import video memory a second time, as the type that can be mapped. */
static ucs_status_t vkrdma_vk_cpu_window_alias(vkrdma_vk_context_t *context,
                                               vkrdma_block_t *block,
                                               vkrdma_vk_memory_t *alias)
{
    const vkrdma_vk_physical_t *physical = context->physical;
    ucs_status_t status;

    alias->type = vkrdma_vk_find_type(physical, UINT32_MAX, VKRDMA_VK_BAR, 0);
    if ((alias->type == VKRDMA_VK_NO_TYPE) ||
        (block->size > vkrdma_vk_heap_size(physical, alias->type)) ||
        ((block->handle.type == VKRDMA_HANDLE_VULKAN_FD) &&
         !vkrdma_vk_block_has(physical, block,
                              VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT))) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = vkrdma_vk_alias_verdict(physical, VKRDMA_VK_ALIAS_WINDOW);
    return (status == UCS_OK) ?
                   vkrdma_vk_import_memory(context, block, 0, 0, alias) :
                   status;
}

static ucs_status_t
vkrdma_vk_cpu_window_map(vkrdma_block_t *block, vkrdma_vk_cpu_window_t *window)
{
    const vkrdma_vk_physical_t *physical;
    ucs_status_t status;
    vkrdma_vk_own_t *own;

    status = vkrdma_vk_own_get(block->gpu, &own);
    if (status != UCS_OK) {
        return status;
    }

    physical              = own->super.physical;
    window->super.limit   = vkrdma_vk_cpu_window_limit(physical);
    window->super.address = vkrdma_vk_app_block_mapping(block);
    if ((block->kind == VKRDMA_KIND_VULKAN) &&
        vkrdma_vk_block_has(physical, block, VKRDMA_VK_MAPPABLE)) {
        window->super.cached = vkrdma_vk_block_has(
                physical, block, VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
        if (window->super.address != NULL) {
            return UCS_OK;
        }

        status = vkrdma_view_attach(block, VKRDMA_ENGINE_QUEUE);
        if (status != UCS_OK) {
            return (status == UCS_ERR_UNSUPPORTED) ? status : UCS_ERR_NO_MEMORY;
        }
        window->mapped = vkrdma_views(block)->of[VKRDMA_ENGINE_QUEUE];
    }

    if ((window->mapped == NULL) ||
        !vkrdma_vk_type_has(physical, window->mapped->type,
                            VKRDMA_VK_MAPPABLE)) {
        window->mapped = &window->alias;
        status = vkrdma_vk_cpu_window_alias(&own->super, block, &window->alias);
    }

    return (status == UCS_OK) ? vkrdma_vk_memory_map(window->mapped,
                                                     &window->super.address) :
                                status;
}

static ucs_status_t
vkrdma_vk_cpu_window_attach(vkrdma_block_t *block, void **view_p)
{
    vkrdma_vk_cpu_window_t *window;
    ucs_status_t status;

    window = calloc(1, sizeof(*window));
    if (window == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_vk_cpu_window_map(block, window);
    if (status != UCS_OK) {
        vkrdma_vk_memory_free(&window->alias);
        free(window);
        return status;
    }

    *view_p = window;
    return UCS_OK;
}

static void vkrdma_vk_cpu_window_detach(vkrdma_block_t *block, void *view)
{
    vkrdma_vk_cpu_window_t *window   = view;
    const vkrdma_vk_memory_t *mapped = window->mapped;

    if (mapped != NULL) {
        mapped->context->vk.UnmapMemory(mapped->context->handle,
                                        mapped->handle);
    }
    vkrdma_vk_memory_free(&window->alias);
    free(window);
}

static const vkrdma_engine_ops_t vkrdma_vk_cpu_window_ops = {
        .counter = VKRDMA_COUNTER_WINDOW,
        .cost    = vkrdma_cpu_window_cost,
        .prepare = vkrdma_vk_alias_prepare,
        .run     = vkrdma_cpu_window_run,
        .attach  = vkrdma_vk_cpu_window_attach,
        .detach  = vkrdma_vk_cpu_window_detach,
};

VKRDMA_ENGINE_REGISTER(VKRDMA_ENGINE_WINDOW, &vkrdma_vk_cpu_window_ops)
