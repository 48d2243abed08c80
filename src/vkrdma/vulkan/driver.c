/*
 * Vulkan's table of driver operations.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/driver.h"

#include "vulkan/alias.h"
#include "vulkan/app.h"
#include "vulkan/own_block.h"
#include "vulkan/plan.h"

#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

static ucs_status_t vkrdma_vk_alloc(vkrdma_gpu_t *gpu, vkrdma_kind_t kind,
                                    size_t size, uint64_t routes,
                                    vkrdma_block_t **block_p, void **address_p)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(gpu);
    vkrdma_vk_plan_t plan;
    ucs_status_t status;

    plan   = vkrdma_vk_plan_choose(physical, physical->handle_types, routes);
    status = vkrdma_vk_plan_check_size(physical, &plan, size);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_vk_block_allocate(gpu, &plan, size, block_p);
    if (status != UCS_OK) {
        vkrdma_error("cannot allocate %zu bytes on %s: %s", size, gpu->name,
                     vkrdma_vk_cure(status));
    }
    return status;
}

static ucs_status_t vkrdma_vk_alloc_scratch(vkrdma_gpu_t *gpu, size_t size,
                                            vkrdma_block_t **block_p)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(gpu);
    vkrdma_vk_plan_t plan;

    if (physical == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    /* Uncompressed, like the allocations that it stands for */
    plan = vkrdma_vk_plan_plain(physical);
    plan.dedicated |= vkrdma_vk_is_nvidia(physical);
    return vkrdma_vk_block_allocate(gpu, &plan, size, block_p);
}

/* NVIDIA's driver refuses a NIC that cannot reach the memory, and an integrated
 * GPU has system memory only. */
static int vkrdma_vk_may_move(const vkrdma_block_t *block)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(block->gpu);

    return !vkrdma_vk_is_nvidia(physical) && !block->gpu->is_cpu &&
           !block->gpu->is_integrated &&
           vkrdma_vk_block_has(physical, block,
                               VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

static ucs_status_t
vkrdma_vk_alloc_probe(vkrdma_gpu_t *gpu, size_t size, vkrdma_block_t **block_p)
{
    vkrdma_vk_plan_t plan;

    return vkrdma_vk_plan_dmabuf(vkrdma_vk_physical_of(gpu), &plan) ?
                   vkrdma_vk_block_allocate(gpu, &plan, size, block_p) :
                   UCS_ERR_UNSUPPORTED;
}

/* Each region of a slab must open as a buffer of its own. */
static int vkrdma_vk_can_suballocate(vkrdma_gpu_t *gpu, uint64_t routes)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(gpu);

    return !vkrdma_vk_plan_choose(physical, physical->handle_types, routes)
                    .dedicated ||
           vkrdma_vk_may_alias(physical, VKRDMA_VK_ALIAS_UNDEDICATED);
}

static const char *vkrdma_vk_export_dmabuf(vkrdma_block_t *block, size_t offset,
                                           size_t length, int *fd_p,
                                           size_t *fd_offset_p)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(block->gpu);
    const vkrdma_vk_memory_t *memory     = vkrdma_vk_block_memory(block);
    ucs_status_t status;
    struct statfs kind;
    int fd;

    if (!(block->handle.vulkan.handle_types & VKRDMA_VK_DMA_BUF) ||
        !vkrdma_vk_block_has(physical, block,
                             VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) ||
        vkrdma_vk_is_nvidia(physical)) {
        return vkrdma_vk_plan_explain(block, VKRDMA_ROUTE_VULKAN_DMABUF);
    }

    status = (memory != NULL) ?
                     vkrdma_vk_memory_export(memory->context, memory->handle,
                                             VKRDMA_VK_DMA_BUF, &fd) :
                     vkrdma_vk_app_block_dmabuf(block, &fd);
    if (status == UCS_ERR_NO_ELEM) {
        return "it is known only by an opaque fd: register its DMA_BUF fd";
    } else if (status != UCS_OK) {
        return vkrdma_vk_cure(status);
    }

    if ((fstatfs(fd, &kind) != 0) || (kind.f_type != DMA_BUF_MAGIC)) {
        close(fd);
        return "the driver exported a file that is not a dma-buf: lavapipe "
               "needs /dev/udmabuf, and a Mesa that was built for it";
    }

    *fd_p        = fd;
    *fd_offset_p = offset;
    return NULL;
}

static const char *vkrdma_vk_explain_no_address(vkrdma_block_t *block)
{
    return vkrdma_vk_plan_explain(block, VKRDMA_ROUTE_RDMA_ADDRESS);
}

static const char *vkrdma_vk_version(vkrdma_gpu_t *gpu)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(gpu);

    return (physical != NULL) ? physical->version : "";
}

static const vkrdma_driver_t vkrdma_vk_driver = {
        .is_present         = vkrdma_vk_is_installed,
        .list_gpus          = vkrdma_vk_list_gpus,
        .has_extension      = vkrdma_vk_has_extension,
        .version            = vkrdma_vk_version,
        .alloc              = vkrdma_vk_alloc,
        .alloc_scratch      = vkrdma_vk_alloc_scratch,
        .may_move           = vkrdma_vk_may_move,
        .alloc_probe        = vkrdma_vk_alloc_probe,
        .can_suballocate    = vkrdma_vk_can_suballocate,
        .export_dmabuf      = vkrdma_vk_export_dmabuf,
        .explain_no_address = vkrdma_vk_explain_no_address,
};

VKRDMA_DRIVER_REGISTER(VKRDMA_DRIVER_VULKAN, &vkrdma_vk_driver)
