/*
 * Allocating and freeing. Small regions share a slab, because a driver may
 * round each allocation up to 2 MiB and spend an fd on it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "core/alloc.h"

#include "core/config.h"
#include "core/driver.h"

#include <strings.h>

#define VKRDMA_SLAB_SIZE       (2 * UCS_MBYTE)
#define VKRDMA_SLAB_REGION_MAX (VKRDMA_SLAB_SIZE / 2)
#define VKRDMA_SLAB_ALIGN      256 /* Enough for any buffer binding */

/* No part of a slab is given out twice. A copy that a peer started with an old
 * key can therefore never land in a new region, and needs no handshake. The
 * slab goes when it is used up and its last region is freed. */
typedef struct {
    vkrdma_block_t *block;
    size_t used;
} vkrdma_slab_t;

static pthread_mutex_t vkrdma_slab_lock = PTHREAD_MUTEX_INITIALIZER;

/* One for each GPU and set of required routes */
static vkrdma_slab_t vkrdma_slabs[VKRDMA_GPU_MAX]
                                 [VKRDMA_BIT(VKRDMA_ROUTE_LAST)];

static ucs_status_t vkrdma_alloc_block(vkrdma_gpu_t *gpu, size_t size,
                                       uint64_t routes,
                                       vkrdma_block_t **block_p)
{
    return vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->alloc(gpu, VKRDMA_KIND_VULKAN,
                                                       size, routes, block_p,
                                                       NULL);
}

static ucs_status_t
vkrdma_slab_take(vkrdma_gpu_t *gpu, vkrdma_region_params_t *params)
{
    vkrdma_slab_t *slab = &vkrdma_slabs[gpu->index][params->routes];
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&vkrdma_slab_lock);
    if ((slab->block == NULL) ||
        ((slab->used + params->length) > VKRDMA_SLAB_SIZE)) {
        vkrdma_block_put(slab->block);
        *slab  = (vkrdma_slab_t){NULL, 0};
        status = vkrdma_alloc_block(gpu, VKRDMA_SLAB_SIZE, params->routes,
                                    &slab->block);
    }

    if (status == UCS_OK) {
        params->block  = vkrdma_block_hold(slab->block);
        params->offset = slab->used;
        slab->used += vkrdma_align_up(params->length, VKRDMA_SLAB_ALIGN);
    }
    pthread_mutex_unlock(&vkrdma_slab_lock);
    return status;
}

/* Publish, and drop the caller's reference to the block. */
static ucs_status_t vkrdma_alloc_publish(const vkrdma_region_params_t *params,
                                         vkrdma_region_t **region_p)
{
    ucs_status_t status = vkrdma_region_publish(params, region_p);

    vkrdma_block_put(params->block);
    return status;
}

ucs_status_t vkrdma_alloc_region(vkrdma_gpu_t *gpu, size_t length,
                                 uint64_t routes, vkrdma_region_origin_t origin,
                                 vkrdma_region_t **region_p)
{
    vkrdma_region_params_t params = {
            .length = length,
            .origin = origin,
            .routes = routes & UCS_MASK(VKRDMA_ROUTE_LAST),
    };
    ucs_status_t status = vkrdma_region_check_process();

    if (status != UCS_OK) {
        return status;
    }

    if ((length <= VKRDMA_SLAB_REGION_MAX) &&
        vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->can_suballocate(gpu,
                                                              params.routes)) {
        status = vkrdma_slab_take(gpu, &params);
    } else {
        status = vkrdma_alloc_block(gpu, length, params.routes, &params.block);
    }

    return (status == UCS_OK) ? vkrdma_alloc_publish(&params, region_p) :
                                status;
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
    return vkrdma_alloc_publish(&params, region_p);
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
