/*
 * Handles of the copy domain: knowing UCP's fragments, and page-locking them
 * for CUDA.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_memh.h"

#include "mem/driver.h"
#include "vk_rdma_types.h"

#include <uct/api/uct.h>

#include <stdlib.h>

static vkrdma_shard_lock_t uct_vk_rdma_fragments_lock;
static UCS_LIST_HEAD(uct_vk_rdma_fragments);

ucs_status_t uct_vk_rdma_memh_create(void *address, size_t length,
                                     uint64_t flags,
                                     uct_vk_rdma_memh_t **memh_p)
{
    uct_vk_rdma_memh_t *memh = calloc(1, sizeof(*memh));

    if (memh == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a handle");
    }

    memh->address = address;
    memh->length  = length;
    *memh_p       = memh;

    /* All that marks a pool of fragments: it is locked, and takes no atomics */
    if ((flags & (UCT_MD_MEM_FLAG_LOCK | UCT_MD_MEM_ACCESS_REMOTE_ATOMIC)) ==
        UCT_MD_MEM_FLAG_LOCK) {
        vkrdma_shard_lock_write(&uct_vk_rdma_fragments_lock);
        ucs_list_add_tail(&uct_vk_rdma_fragments, &memh->link);
        vkrdma_shard_unlock_write(&uct_vk_rdma_fragments_lock);
        memh->holds_fragments = 1;
    }
    return UCS_OK;
}

void uct_vk_rdma_memh_destroy(uct_vk_rdma_memh_t *memh)
{
    if (memh->holds_fragments) {
        vkrdma_shard_lock_write(&uct_vk_rdma_fragments_lock);
        ucs_list_del(&memh->link);
        vkrdma_shard_unlock_write(&uct_vk_rdma_fragments_lock);
    }

    if (memh->allocated != NULL) {
        (void)vkrdma_region_retire(memh->allocated);
        vkrdma_region_put(memh->allocated);
    }

    vkrdma_block_put(memh->locked);
    free(memh);
}

int uct_vk_rdma_memh_is_fragment(const void *address)
{
    vkrdma_shard_t *shard = vkrdma_shard_lock_read(&uct_vk_rdma_fragments_lock);
    const uct_vk_rdma_memh_t *memh;
    int found = 0;

    ucs_list_for_each (memh, &uct_vk_rdma_fragments, link) {
        found |= ((uintptr_t)address - (uintptr_t)memh->address) < memh->length;
    }
    vkrdma_shard_unlock(shard);
    return found;
}

/* The application's pages must stay as they are, but fragments are UCP's alone,
 * and it deregisters them before it unmaps them. */
vkrdma_block_t *
uct_vk_rdma_memh_page_lock(uct_vk_rdma_memh_t *memh, const void *address)
{
    vkrdma_region_t *region;
    vkrdma_block_t *locked;

    /* UCP keeps one handle for a peer's fragment, from whichever domain staged
     * to it first. */
    if (!uct_vk_rdma_types.cuda || uct_vk_rdma_types.beside_stock ||
        (memh == NULL) || (memh->allocated != NULL)) {
        return NULL;
    }

    if (ucs_unlikely(!memh->lock_tried) &&
        (vkrdma_region_get(address, &region) == UCS_OK)) {
        if ((region->block->native == VKRDMA_ENGINE_STREAM) &&
            !atomic_exchange(&memh->lock_tried, 1) &&
            (vkrdma_drivers[VKRDMA_DRIVER_CUDA]->lock_host(
                     region->block->gpu, memh->address, memh->length,
                     &locked) == UCS_OK)) {
            memh->locked = locked;
        }
        vkrdma_region_put(region);
    }

    return memh->locked;
}
