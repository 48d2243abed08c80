/*
 * The public queries about addresses and GPUs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "alloc.h"
#include "base/config.h"
#include "copy/choose.h"
#include "nic/route.h"

#include <string.h>

static vkrdma_peer_route_t vkrdma_query_peer_route(const vkrdma_block_t *block)
{
    static const vkrdma_peer_route_t routes[VKRDMA_HANDLE_LAST] = {
            [VKRDMA_HANDLE_NONE]      = VKRDMA_PEER_ROUTE_STAGED,
            [VKRDMA_HANDLE_VULKAN_FD] = VKRDMA_PEER_ROUTE_FD,
            [VKRDMA_HANDLE_CUDA_FD]   = VKRDMA_PEER_ROUTE_FD,
            [VKRDMA_HANDLE_CUDA_IPC]  = VKRDMA_PEER_ROUTE_CUDA_IPC,
            [VKRDMA_HANDLE_CUDA_POOL] = VKRDMA_PEER_ROUTE_CUDA_POOL,
    };

    return vkrdma_config.peer ? routes[block->handle.type] :
                                VKRDMA_PEER_ROUTE_STAGED;
}

static uint64_t vkrdma_query_engines(vkrdma_block_t *block)
{
    uint64_t engines = 0;
    unsigned engine;

    for (engine = 0; engine < VKRDMA_ENGINE_LAST; ++engine) {
        if (vkrdma_block_try(block, engine) == UCS_OK) {
            engines |= VKRDMA_BIT(engine);
        }
    }
    return engines;
}

static vkrdma_kind_t vkrdma_query_host_kind(const void *address)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];

    return ((cuda != NULL) && (cuda->host_kind != NULL)) ?
                   cuda->host_kind(address) :
                   VKRDMA_KIND_HOST;
}

static void vkrdma_query_route(vkrdma_block_t *block, vkrdma_mem_attr_t *attr)
{
    const vkrdma_block_route_t *settled;

    memset((void *)attr->refusals, 0, sizeof(attr->refusals));
    attr->route = VKRDMA_ROUTE_STAGED;
    if (block != NULL) {
        settled     = vkrdma_route_settle(block);
        attr->route = settled->route;
        memcpy((void *)attr->refusals, settled->refusals,
               sizeof(settled->refusals));
    }
}

/* "region" is NULL for host memory. */
static void vkrdma_query_fill(const void *address,
                              const vkrdma_region_t *region,
                              vkrdma_mem_attr_t *attr)
{
    static const vkrdma_region_t no_region;
    static const vkrdma_gpu_t no_gpu;
    vkrdma_block_t *block;

    region = (region != NULL) ? region : &no_region;
    block  = region->block;

    if (attr->field_mask & VKRDMA_MEM_ATTR_FIELD_KIND) {
        attr->kind = (block != NULL) ? block->kind :
                                       vkrdma_query_host_kind(address);
    }

    if (attr->field_mask & VKRDMA_MEM_ATTR_FIELD_RANGE) {
        attr->base   = region->address;
        attr->length = region->length;
    }

    if (attr->field_mask & VKRDMA_MEM_ATTR_FIELD_GPU) {
        const vkrdma_gpu_t *gpu = (block != NULL) ? block->gpu : &no_gpu;

        memcpy(attr->gpu_uuid, gpu->uuid, VKRDMA_UUID_SIZE);
        attr->gpu_name = gpu->name;
    }

    if (attr->field_mask & VKRDMA_MEM_ATTR_FIELD_ROUTE) {
        vkrdma_query_route(block, attr);
    }

    if (attr->field_mask & VKRDMA_MEM_ATTR_FIELD_PEER_ROUTE) {
        attr->peer_route = (block != NULL) ? vkrdma_query_peer_route(block) :
                                             VKRDMA_PEER_ROUTE_STAGED;
    }

    if (attr->field_mask & VKRDMA_MEM_ATTR_FIELD_ENGINES) {
        attr->engines = (block != NULL) ? vkrdma_query_engines(block) : 0;
    }
}

ucs_status_t vkrdma_query(const void *address, vkrdma_mem_attr_t *attr)
{
    ucs_status_t status = vkrdma_config_load();
    vkrdma_region_t *region;
    void *end;

    VKRDMA_CHECK_ARG(attr);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_region_get_range(address, 1, &region, &end);
    if (status == UCS_ERR_NO_ELEM) {
        vkrdma_query_fill(address, NULL, attr);
        return UCS_OK;
    } else if (status == UCS_OK) {
        vkrdma_query_fill(address, region, attr);
        vkrdma_region_put(region);
    }
    return status;
}

ucs_status_t vkrdma_gpu_count(unsigned *count_p)
{
    ucs_status_t status = vkrdma_config_load();
    vkrdma_gpu_t *const *gpus;

    VKRDMA_CHECK_ARG(count_p);
    if (status == UCS_OK) {
        *count_p = vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->list_gpus(&gpus);
    }
    return status;
}

ucs_status_t vkrdma_gpu_query(unsigned index, vkrdma_gpu_attr_t *attr)
{
    vkrdma_gpu_t *gpu, *default_gpu;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(attr);
    status = vkrdma_indexed_gpu(index, &gpu);
    if (status != UCS_OK) {
        return status;
    }

    if (attr->field_mask & VKRDMA_GPU_ATTR_FIELD_IS_DEFAULT) {
        status = vkrdma_default_gpu(&default_gpu);
        if (status != UCS_OK) {
            return status;
        }
        attr->is_default = (gpu == default_gpu);
    }

    if (attr->field_mask & VKRDMA_GPU_ATTR_FIELD_NAME) {
        attr->name = gpu->name;
    }

    if (attr->field_mask & VKRDMA_GPU_ATTR_FIELD_UUID) {
        memcpy(attr->uuid, gpu->uuid, VKRDMA_UUID_SIZE);
    }

    if (attr->field_mask & VKRDMA_GPU_ATTR_FIELD_PCI) {
        attr->pci = gpu->pci;
    }
    return UCS_OK;
}
