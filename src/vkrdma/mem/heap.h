/*
 * Finding room in Vulkan blocks for the library's own allocations.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_HEAP_H_
#define VKRDMA_HEAP_H_

#include "mem/block.h"

/* A block that is cut into places of one size. */
typedef struct vkrdma_slab vkrdma_slab_t;

/* One of those places. Its block lasts at least until it is given back. */
typedef struct vkrdma_room {
    vkrdma_slab_t *slab;
    vkrdma_block_t *block;
    size_t offset;
} vkrdma_room_t;

typedef ucs_status_t (*vkrdma_heap_clear_t)(vkrdma_block_t *block,
                                            size_t offset, size_t length);

/* Take room for a set of routes. Its first "length" bytes are zero, if need be
 * by a call of "clear" with a multiple of 4. */
ucs_status_t vkrdma_heap_take(vkrdma_gpu_t *gpu, uint64_t routes, size_t length,
                              vkrdma_heap_clear_t clear, vkrdma_room_t *room);

/* No copy may be in flight on it. */
void vkrdma_heap_give(const vkrdma_room_t *room);

#endif
