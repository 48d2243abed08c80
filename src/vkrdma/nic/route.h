/*
 * The choice of a block's route to the RDMA NICs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_ROUTE_H_
#define VKRDMA_ROUTE_H_

#include "mem/block.h"
#include "base/config.h"

/* The UCX type of a kind of memory, by which UCP decides what NICs it asks. */
static inline ucs_memory_type_t
vkrdma_route_mem_type(const vkrdma_block_t *block)
{
    switch (block->kind) {
    case VKRDMA_KIND_VULKAN:
        return vkrdma_config.mem_type;
    case VKRDMA_KIND_CUDA_MANAGED:
        return UCS_MEMORY_TYPE_CUDA_MANAGED;
    default:
        return UCS_MEMORY_TYPE_CUDA;
    }
}

/* Whether the node has an RDMA NIC that UCX could use. Quick after once. */
VKRDMA_PRIVATE int vkrdma_route_have_nic(void);

/* Try one route for a block on the NICs, and record nothing in the block.
 * Returns NULL, or a lasting string with the cause and the cure. */
const char *vkrdma_route_trial(vkrdma_block_t *block, vkrdma_route_t route);

/* Fill block->nic, once, by trial registration. It cannot fail, since staging
 * always works. On a node with no NIC it runs only when someone asks. */
void vkrdma_route_settle(vkrdma_block_t *block);

/* Before a region is published: settle the route if it matters, log it, and
 * refuse with a message one that is not in "routes" (0 for any), or that
 * strict mode forbids. */
ucs_status_t vkrdma_route_admit(vkrdma_block_t *block, uint64_t routes);

/* What a NIC registers for a range of regions: a new dma-buf fd and the offset
 * of the address in it, or -1 where it registers the address itself. UCP may
 * have rounded the end up to 16 bytes past the last region's. */
VKRDMA_PRIVATE ucs_status_t vkrdma_route_export(const void *address,
                                                size_t length, int *fd_p,
                                                size_t *offset_p);

#endif
