/*
 * Handles of the copy domain, and page-locking UCP's host fragments for CUDA.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_memh.h"

#include "core/driver.h"

#include <stdlib.h>

ucs_status_t uct_vk_rdma_memh_create(void *address, size_t length,
                                     uct_vk_rdma_memh_t **memh_p)
{
    uct_vk_rdma_memh_t *memh = calloc(1, sizeof(*memh));

    if (memh == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a handle");
    }

    memh->address = address;
    memh->length  = length;
    *memh_p       = memh;
    return UCS_OK;
}

void uct_vk_rdma_memh_destroy(uct_vk_rdma_memh_t *memh)
{
    if (memh->allocated != NULL) {
        (void)vkrdma_region_retire(memh->allocated);
        vkrdma_region_put(memh->allocated);
    }

    vkrdma_block_put(memh->locked);
    free(memh);
}

/* The application's pages must stay as they are, but fragments are UCP's alone,
 * and it deregisters them before it unmaps them. */
vkrdma_block_t *
uct_vk_rdma_memh_stage(uct_vk_rdma_memh_t *memh, const void *address)
{
    vkrdma_region_t *region;
    vkrdma_block_t *locked;

    if ((memh == NULL) || (memh->allocated != NULL)) {
        return NULL;
    }

    if (ucs_unlikely(!memh->tried) &&
        (vkrdma_region_get(address, &region) == UCS_OK)) {
        if ((region->block->native == VKRDMA_ENGINE_STREAM) &&
            !atomic_exchange(&memh->tried, 1) &&
            (vkrdma_drivers[VKRDMA_DRIVER_CUDA]->lock_host(
                     region->block->gpu, memh->address, memh->length,
                     &locked) == UCS_OK)) {
            memh->locked = locked;
        }
        vkrdma_region_put(region);
    }

    return memh->locked;
}
