/*
 * The RDMA NICs of this node, and what they are offered. The code that needs
 * libibverbs registers its operations from a static initializer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_NIC_H_
#define VKRDMA_NIC_H_

#include "mem/block.h"

#include <ucs/memory/memory_type.h>

#define VKRDMA_NIC_MAX 64

/* Constant once listed, and never freed. */
typedef struct vkrdma_nic {
    char name[64];
    char pci[16];       /* "0000:3b:00.0", or "" */
    char model[128];    /* Its ids and firmware, or "" */
    unsigned port;      /* The first that UCX uses */
    const char *unused; /* Why UCX leaves it alone, or NULL */
    /* Why it is handed neither dma-bufs nor borrowed types, or NULL */
    const char *no_dmabuf;
    /* UCS_BIT(type) of those that UCX registers on it all the same */
    uint64_t native_types;
    int lacks_atomics; /* Which hides its dma-buf support from UCX's own test */
} vkrdma_nic_t;

/* What a NIC is asked to register. */
typedef struct vkrdma_offer {
    void *address; /* Used if there is no fd */
    size_t length;
    int fd; /* A dma-buf, or -1 */
    size_t fd_offset;
} vkrdma_offer_t;

/* Each returns 0 or an errno value, and logs no error. */
typedef struct vkrdma_nic_ops {
    /* Register an offer as UCX would, and deregister it. */
    int (*try_register)(const vkrdma_nic_t *nic, const vkrdma_offer_t *offer);

    /* Have the NIC read one offer and write it to another, and wait. */
    int (*copy)(const vkrdma_nic_t *nic, const vkrdma_offer_t *dst,
                const vkrdma_offer_t *src);

    /* The NIC at an index, or NULL past the last. The first call opens them. */
    const vkrdma_nic_t *(*at)(unsigned index);
} vkrdma_nic_ops_t;

/* NULL where the library was built without verbs. */
VKRDMA_PRIVATE extern const vkrdma_nic_ops_t *vkrdma_nic_ops;

static inline const vkrdma_nic_t *vkrdma_nic_at(unsigned index)
{
    return (vkrdma_nic_ops == NULL) ? NULL : vkrdma_nic_ops->at(index);
}

/* Describe part of a block as a route presents it; the caller closes the fd.
 * Returns NULL, or a lasting string with the cause and the cure. */
VKRDMA_PRIVATE const char *
vkrdma_route_offer(vkrdma_block_t *block, vkrdma_route_t route, size_t offset,
                   size_t length, vkrdma_offer_t *offer);

#endif
