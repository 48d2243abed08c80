/*
 * A memory handle of the copy domain. Copies go by address, so it matters only
 * for what the domain allocated, and for UCP's fragments.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_MEMH_H_
#define UCT_VK_RDMA_MEMH_H_

#include "core/region.h"

typedef struct uct_vk_rdma_memh {
    void *address;
    size_t length;
    vkrdma_region_t *allocated;     /* Or NULL */
    atomic_int tried;               /* To page-lock it */
    vkrdma_block_t *_Atomic locked; /* Or NULL */
} uct_vk_rdma_memh_t;

ucs_status_t uct_vk_rdma_memh_create(void *address, size_t length,
                                     uct_vk_rdma_memh_t **memh_p);

/* It frees what was allocated. */
void uct_vk_rdma_memh_destroy(uct_vk_rdma_memh_t *memh);

/* Before a staging copy between a fragment in this handle and "address".
 * Returns the handle's memory as a page-locked block, if CUDA wants that. */
vkrdma_block_t *
uct_vk_rdma_memh_stage(uct_vk_rdma_memh_t *memh, const void *address);

#endif
