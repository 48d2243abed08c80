/*
 * Allocating, publishing and freeing.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "alloc.h"

#include "base/config.h"
#include "base/fds.h"
#include "copy/memcpy.h"
#include "copy/tune.h"
#include "mem/driver.h"
#include "nic/route.h"

#include <strings.h>

ucs_status_t vkrdma_publish(vkrdma_region_params_t params, uint64_t routes,
                            vkrdma_region_t **region_p)
{
    ucs_status_t status   = vkrdma_region_check_process();
    vkrdma_block_t *block = params.block;

    if ((status == UCS_OK) && ((params.origin == VKRDMA_REGION_REGISTERED) ||
                               (params.origin == VKRDMA_REGION_LAYER))) {
        status = vkrdma_fds_check("register", params.length);
    }
    if (status == UCS_OK) {
        status = vkrdma_route_admit(block, routes);
    }
    if (status != UCS_OK) {
        return status;
    }

    if ((params.address == NULL) &&
        (vkrdma_route_of(block) == VKRDMA_ROUTE_RDMA_ADDRESS)) {
        params.address = UCS_PTR_BYTE_OFFSET(block->rdma_address,
                                             params.offset);
    }

    if (block->kind == VKRDMA_KIND_VULKAN) {
        /* Now, since UCP asks for the costs before the first copy. */
        (void)vkrdma_tune(block);
    }
    return vkrdma_region_add(&params, region_p);
}

ucs_status_t vkrdma_alloc_region(vkrdma_gpu_t *gpu, size_t length,
                                 uint64_t routes, vkrdma_region_origin_t origin,
                                 vkrdma_region_t **region_p)
{
    vkrdma_region_params_t params = {
            .length = length,
            .origin = origin,
    };
    ucs_status_t status = vkrdma_region_check_process();
    vkrdma_room_t room;

    routes &= UCS_MASK(VKRDMA_ROUTE_LAST);
    if (status == UCS_OK) {
        status = vkrdma_heap_take(gpu, routes, length, vkrdma_clear, &room);
    }
    if (status != UCS_OK) {
        return status;
    }

    params.block  = room.block;
    params.offset = room.offset;
    status        = vkrdma_publish(params, routes, region_p);
    if (status == UCS_OK) {
        (*region_p)->room = room;
    } else {
        vkrdma_heap_give(&room);
    }
    return status;
}

ucs_status_t vkrdma_alloc_check_routes(uint64_t routes)
{
    if (!(routes & UCS_MASK(VKRDMA_ROUTE_LAST))) {
        return vkrdma_fail(
                UCS_ERR_INVALID_PARAM,
                "\"routes\" names no route: set VKRDMA_BIT() of each "
                "acceptable one, or leave the field out");
    }
    return UCS_OK;
}

static ucs_status_t vkrdma_alloc_find_gpu(vkrdma_driver_id_t id,
                                          const char *pci, vkrdma_gpu_t **gpu_p)
{
    vkrdma_gpu_t *const *gpus = NULL;
    ucs_status_t status       = vkrdma_config_load();
    unsigned i, count;

    if (status != UCS_OK) {
        return status;
    }

    count = vkrdma_drivers[id]->list_gpus(&gpus);
    for (i = 0; (i < count) && (*pci != '\0'); ++i) {
        if (strcasecmp(gpus[i]->pci, pci) == 0) {
            *gpu_p = gpus[i];
            return UCS_OK;
        }
    }

    return vkrdma_gpu_select(gpus, count, gpu_p);
}

ucs_status_t vkrdma_default_gpu(vkrdma_gpu_t **gpu_p)
{
    return vkrdma_alloc_find_gpu(VKRDMA_DRIVER_VULKAN, "", gpu_p);
}

ucs_status_t vkrdma_indexed_gpu(unsigned index, vkrdma_gpu_t **gpu_p)
{
    ucs_status_t status = vkrdma_config_load();
    vkrdma_gpu_t *const *gpus;
    unsigned count;

    if (status != UCS_OK) {
        return status;
    }

    count = vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->list_gpus(&gpus);
    if (index >= count) {
        return vkrdma_fail(UCS_ERR_NO_DEVICE,
                           "there is no GPU %u: Vulkan offers %u; see "
                           "vkrdma-info",
                           index, count);
    }

    *gpu_p = gpus[index];
    return UCS_OK;
}

ucs_status_t vkrdma_alloc_kind(vkrdma_kind_t kind, const char *pci,
                               size_t length, vkrdma_region_t **region_p)
{
    vkrdma_driver_id_t id         = (kind == VKRDMA_KIND_VULKAN) ?
                                            VKRDMA_DRIVER_VULKAN :
                                            VKRDMA_DRIVER_CUDA;
    vkrdma_region_params_t params = {
            .length = length,
            .origin = VKRDMA_REGION_ALLOCATED,
    };
    ucs_status_t status;
    vkrdma_gpu_t *gpu;

    status = vkrdma_alloc_find_gpu(id, pci, &gpu);
    if (status != UCS_OK) {
        return status;
    }

    if (id == VKRDMA_DRIVER_VULKAN) {
        return vkrdma_alloc_region(gpu, length, 0, params.origin, region_p);
    }

    status = vkrdma_drivers[id]->alloc(gpu, kind, length, 0, &params.block,
                                       &params.address);
    if (status != UCS_OK) {
        return status;
    }

    vkrdma_region_retire_detected(params.address, length);
    status = vkrdma_publish(params, 0, region_p);
    vkrdma_block_put(params.block);
    return status;
}

ucs_status_t
vkrdma_alloc_with(const vkrdma_alloc_params_t *params, void **address_p)
{
    uint64_t routes = 0;
    vkrdma_region_t *region;
    ucs_status_t status;
    vkrdma_gpu_t *gpu;

    VKRDMA_CHECK_ARG(params);
    VKRDMA_CHECK_ARG(params->length);
    VKRDMA_CHECK_ARG(address_p);

    status = (params->field_mask & VKRDMA_ALLOC_FIELD_GPU) ?
                     vkrdma_indexed_gpu(params->gpu, &gpu) :
                     vkrdma_default_gpu(&gpu);
    if ((status == UCS_OK) &&
        (params->field_mask & VKRDMA_ALLOC_FIELD_ROUTES)) {
        routes = params->routes;
        status = vkrdma_alloc_check_routes(routes);
    }
    if (status == UCS_OK) {
        status = vkrdma_alloc_region(gpu, params->length, routes,
                                     VKRDMA_REGION_ALLOCATED, &region);
    }
    if (status != UCS_OK) {
        return status;
    }

    *address_p = region->address;
    vkrdma_region_put(region);
    return UCS_OK;
}

ucs_status_t vkrdma_alloc(size_t length, void **address_p)
{
    VKRDMA_CHECK_ARG(length);
    VKRDMA_CHECK_ARG(address_p);
    return vkrdma_alloc_with(&(vkrdma_alloc_params_t){.length = length},
                             address_p);
}

ucs_status_t vkrdma_free(void *address)
{
    return (address == NULL) ?
                   UCS_OK :
                   vkrdma_region_release(address, VKRDMA_REGION_ALLOCATED);
}

ucs_status_t vkrdma_deregister(void *address)
{
    return vkrdma_region_release(address, VKRDMA_REGION_REGISTERED);
}
