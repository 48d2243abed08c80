/*
 * The choice of a block's route to the RDMA NICs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_ROUTE_H_
#define VKRDMA_ROUTE_H_

#include "nic/nic.h"

/* How the NICs reach a block. Constant once it is settled. */
typedef struct vkrdma_block_route {
    atomic_int settled;
    vkrdma_route_t route;
    int hidden; /* The node has a NIC, which must not be asked */
    const char *refusals[VKRDMA_ROUTE_LAST];
} vkrdma_block_route_t;

/* A block's route; "staged" until it is settled. */
VKRDMA_PRIVATE vkrdma_route_t vkrdma_route_of(const vkrdma_block_t *block);

/* The UCX type of a block, by which UCP chooses protocols and NICs. "alone"
 * says that no other transport takes CUDA's types. */
VKRDMA_PRIVATE ucs_memory_type_t
vkrdma_route_mem_type(const vkrdma_block_t *block, int alone);

/* Whether the node has an RDMA NIC that UCX could use. Quick after once. */
VKRDMA_PRIVATE int vkrdma_route_have_nic(void);

/* Try an offer of a block on one NIC. Returns NULL, or a lasting string
 * with the cause and the cure. */
VKRDMA_PRIVATE const char *vkrdma_route_try(const vkrdma_block_t *block,
                                            const vkrdma_offer_t *offer,
                                            const vkrdma_nic_t *nic);

/* Try one route for a block on the NICs, and record nothing in the block.
 * Returns NULL, or a lasting string with the cause and the cure. */
const char *vkrdma_route_trial(vkrdma_block_t *block, vkrdma_route_t route);

/* Settle a route, once, by trial registration. It cannot fail, since staging
 * always works. On a node with no NIC it runs only when someone asks. */
const vkrdma_block_route_t *vkrdma_route_settle(vkrdma_block_t *block);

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
