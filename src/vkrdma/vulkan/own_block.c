/*
 * Allocating video memory and bounce buffers, and pinning host memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/own_block.h"

#include <stdlib.h>

typedef struct {
    vkrdma_block_t super;
    vkrdma_vk_memory_t memory;
} vkrdma_vk_block_t;

static ucs_status_t vkrdma_vk_block_export(vkrdma_block_t *block, int *fd_p)
{
    const vkrdma_vk_memory_t *memory = vkrdma_vk_block_memory(block);

    return vkrdma_vk_memory_export(memory->context, memory->handle,
                                   block->handle.vulkan.fd_type, fd_p);
}

static void vkrdma_vk_block_destroy(vkrdma_block_t *block)
{
    vkrdma_vk_memory_free(vkrdma_vk_block_memory(block));
    free(block);
}

static const vkrdma_block_ops_t vkrdma_vk_block_ops = {
        .export_fd = vkrdma_vk_block_export,
        .destroy   = vkrdma_vk_block_destroy,
};

vkrdma_vk_memory_t *vkrdma_vk_block_memory(vkrdma_block_t *block)
{
    return (block->ops == &vkrdma_vk_block_ops) ?
                   &ucs_derived_of(block, vkrdma_vk_block_t)->memory :
                   NULL;
}

/* Make a block of memory whose making ended with "status", or free that. */
static ucs_status_t vkrdma_vk_block_wrap(ucs_status_t status,
                                         vkrdma_vk_memory_t *memory, void *host,
                                         vkrdma_block_t **block_p)
{
    vkrdma_vk_block_t *self = (status == UCS_OK) ? calloc(1, sizeof(*self)) :
                                                   NULL;

    if (self == NULL) {
        vkrdma_vk_memory_free(memory);
        return (status == UCS_OK) ? UCS_ERR_NO_MEMORY : status;
    }

    vkrdma_block_init(&self->super, &vkrdma_vk_block_ops,
                      memory->context->physical->gpu,
                      (host != NULL) ? VKRDMA_KIND_HOST : VKRDMA_KIND_VULKAN,
                      memory->size, VKRDMA_ENGINE_QUEUE);
    self->super.host = host;
    self->memory     = *memory;
    *block_p         = &self->super;
    return UCS_OK;
}

ucs_status_t vkrdma_vk_block_allocate(vkrdma_gpu_t *gpu,
                                      const vkrdma_vk_plan_t *plan, size_t size,
                                      vkrdma_block_t **block_p)
{
    vkrdma_vk_memory_t memory = {NULL};
    vkrdma_block_t *block;
    vkrdma_vk_own_t *own;
    ucs_status_t status;

    status = vkrdma_vk_own_get(gpu, &own);
    if (status != UCS_OK) {
        return status;
    }

    /* A dedicated block opens only as the buffer that it was made for, unless
     * it may be aliased, so that buffer serves any use. */
    status = vkrdma_vk_memory_allocate(&own->super, plan, size,
                                       VKRDMA_VK_ANY_USAGE, &memory);
    status = vkrdma_vk_block_wrap(status, &memory, NULL, &block);
    if (status != UCS_OK) {
        return status;
    }

    vkrdma_vk_memory_describe(block, own->super.physical, plan->handle_types,
                              memory.type);
    if (plan->dedicated) {
        block->handle.vulkan.dedicated_size  = memory.buffer_size;
        block->handle.vulkan.dedicated_usage = VKRDMA_VK_ANY_USAGE;
    }

    status = vkrdma_vk_memory_locate(block, &own->super, memory.handle);
    if (status != UCS_OK) {
        vkrdma_block_put(block);
        return status;
    }

    *block_p = block;
    return UCS_OK;
}

ucs_status_t vkrdma_vk_block_alloc_bounce(vkrdma_gpu_t *gpu, size_t size,
                                          vkrdma_block_t **block_p)
{
    vkrdma_vk_plan_t plan = {
            0, VKRDMA_VK_MAPPABLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 0, 1};
    vkrdma_vk_memory_t memory = {NULL};
    vkrdma_vk_own_t *own;
    ucs_status_t status;
    void *host = NULL;

    status = vkrdma_vk_own_get(gpu, &own);
    if (status != UCS_OK) {
        return status;
    }

    if (vkrdma_vk_find_type(own->super.physical, UINT32_MAX, plan.properties,
                            0) == VKRDMA_VK_NO_TYPE) {
        plan.properties = VKRDMA_VK_MAPPABLE;
    }

    status = vkrdma_vk_memory_allocate(&own->super, &plan, size,
                                       VKRDMA_VK_TRANSFER, &memory);
    if (status == UCS_OK) {
        status = vkrdma_vk_memory_map(&memory, &host);
    }
    return vkrdma_vk_block_wrap(status, &memory, host, block_p);
}

static ucs_status_t
vkrdma_vk_block_import_host(void *address, vkrdma_vk_memory_t *memory)
{
    VkMemoryHostPointerPropertiesEXT pointer = {
            VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    VkImportMemoryHostPointerInfoEXT import = {
            VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, NULL,
            VKRDMA_VK_HOST, address};
    vkrdma_vk_context_t *context = memory->context;
    VkMemoryRequirements needs;
    ucs_status_t status;

    status = VKRDMA_VK_CALL(context, GetMemoryHostPointerPropertiesEXT,
                            VKRDMA_VK_HOST, address, &pointer);
    if (status == UCS_OK) {
        status = vkrdma_vk_buffer_new(context, VKRDMA_VK_HOST, memory->size,
                                      VKRDMA_VK_TRANSFER, &memory->buffer,
                                      &needs);
    }
    if (status != UCS_OK) {
        return status;
    }

    memory->type = vkrdma_vk_find_type(context->physical,
                                       pointer.memoryTypeBits &
                                               needs.memoryTypeBits,
                                       VKRDMA_VK_MAPPABLE, 0);
    status       = vkrdma_vk_memory_commit(memory, &import, 0, 0);
    return (status == UCS_OK) ? vkrdma_vk_memory_bind(memory) : status;
}

ucs_status_t vkrdma_vk_block_pin(vkrdma_gpu_t *gpu, void *address,
                                 size_t length, vkrdma_block_t **block_p)
{
    vkrdma_vk_memory_t memory = {.size = length, .buffer_size = length};
    const vkrdma_vk_physical_t *physical;
    vkrdma_vk_own_t *own;
    ucs_status_t status;

    status = vkrdma_vk_own_get(gpu, &own);
    if (status != UCS_OK) {
        return status;
    }

    /* The pages may be unmapped before we hear of it. NVIDIA's driver holds
     * them and lavapipe never looks, but another may fail a submission. */
    physical = own->super.physical;
    if (!(physical->handle_types & VKRDMA_VK_HOST) ||
        !(vkrdma_vk_is_nvidia(physical) || gpu->is_cpu) ||
        (((uintptr_t)address | length) % physical->host_alignment) ||
        (length > physical->max_allocation)) {
        return UCS_ERR_UNSUPPORTED;
    }

    memory.context = &own->super;
    return vkrdma_vk_block_wrap(vkrdma_vk_block_import_host(address, &memory),
                                &memory, address, block_p);
}
