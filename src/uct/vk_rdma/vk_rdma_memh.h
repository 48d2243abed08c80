/*
 * A memory handle of the copy domain. Copies go by address, so it matters only
 * for what the domain allocated, and for UCP's fragments.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_MEMH_H_
#define UCT_VK_RDMA_MEMH_H_

#include "mem/region.h"
#include "vk_rdma_version.h"

typedef struct uct_vk_rdma_memh {
    void *address;
    size_t length;
    vkrdma_region_t *allocated; /* Or NULL */
    atomic_int lock_tried;
    vkrdma_block_t *_Atomic locked; /* Or NULL */
    int holds_fragments;
    ucs_list_link_t link; /* Among those that hold fragments */
} uct_vk_rdma_memh_t;

/* "flags" are UCT_MD_MEM_FLAG_*. */
ucs_status_t uct_vk_rdma_memh_create(void *address, size_t length,
                                     uint64_t flags,
                                     uct_vk_rdma_memh_t **memh_p);

/* It frees what was allocated. */
void uct_vk_rdma_memh_destroy(uct_vk_rdma_memh_t *memh);

/* Whether an address is in one of this process's own fragments. */
int uct_vk_rdma_memh_is_fragment(const void *address);

/* Before a staging copy between a fragment in this handle and "address".
 * Returns the handle's memory as a page-locked block, if CUDA wants that. */
vkrdma_block_t *
uct_vk_rdma_memh_page_lock(uct_vk_rdma_memh_t *memh, const void *address);

static inline uint64_t
uct_vk_rdma_md_reg_flags(const uct_md_mem_reg_params_t *params)
{
    return (params->field_mask & UCT_MD_MEM_REG_FIELD_FLAGS) ? params->flags :
                                                               0;
}

#endif
