/*
 * Stamps: the age of a key to memory outside the arena.
 *
 * A staged put or get gives its target a bare address, which may have a new
 * owner by then. So the copy domain's part of a key tells how many such regions
 * there had been. The origin puts that in the top bits of the address, and the
 * target refuses a region that is younger than the key.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_STAMP_H_
#define UCT_VK_RDMA_STAMP_H_

#include "mem/region.h"

#include <ucp/api/ucp.h>

#define UCT_VK_RDMA_STAMP_SHIFT 48

typedef struct UCS_S_PACKED {
    uint32_t magic;
    uint16_t stamp;    /* 0 for none */
    uint16_t routable; /* A NIC may take it, and needs the true address */
} uct_vk_rdma_stamp_key_t;

void uct_vk_rdma_stamp_pack(const void *address, size_t length, void *buffer);

/* UCP has unpacked a key from this buffer, or is about to destroy it. */
ucs_status_t
uct_vk_rdma_stamp_note(ucp_ep_h ep, ucp_rkey_h rkey, const void *buffer);
void uct_vk_rdma_stamp_forget(ucp_rkey_h rkey);

/* The address to give UCP for a put or get with a key. */
uint64_t uct_vk_rdma_stamp_apply(ucp_rkey_h rkey, uint64_t address);

/* Whether an address has a stamp that is older than what it leads to now, which
 * is NULL for the host. */
int uct_vk_rdma_stamp_is_stale(uint64_t address, const vkrdma_region_t *region);

static inline void *uct_vk_rdma_unstamped(uint64_t address)
{
    return (void *)(address & UCS_MASK(UCT_VK_RDMA_STAMP_SHIFT));
}

#endif
