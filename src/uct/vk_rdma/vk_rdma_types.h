/*
 * The UCX memory types that this module stands behind.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_TYPES_H_
#define UCT_VK_RDMA_TYPES_H_

#include "mem/region.h"

#include <ucs/memory/memory_type.h>

typedef struct uct_vk_rdma_types {
    uint64_t all;      /* UCS_BIT(type) of real memory; 0 if none */
    uint64_t routable; /* Those that a NIC may be asked to register */
    uint64_t foreign;  /* Those that only a peer can have; UCP must rate them */
    int has_driver;    /* Without one, this process has only host memory */
    int cuda;          /* CUDA pointers are ours to handle */
    int cuda_alone;    /* And no stock transport sees them */
    int stock_cuda;    /* UCX's own CUDA transport is in use */
    int beside_stock;  /* One of UCX's own GPU transports is in use */

    /* For a range that is partly or no longer a region. No protocol serves the
     * type, so UCP fails the request where it would otherwise abort. */
    ucs_memory_type_t invalid;
    uint64_t invalid_bit; /* 0 if no type is left for that */
} uct_vk_rdma_types_t;

/* Constant once uct_vk_rdma_md_start() has returned. */
extern uct_vk_rdma_types_t uct_vk_rdma_types;

/* Decide from the settings, the drivers and the other components. */
void uct_vk_rdma_types_decide(void);

ucs_memory_type_t uct_vk_rdma_region_type(const vkrdma_region_t *region);

/* Whether the process has started to use CUDA, and its memory is ours. */
int uct_vk_rdma_cuda_in_use(void);

#endif
