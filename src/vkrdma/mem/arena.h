/*
 * Address ranges that stand for memory with no address of its own. They are
 * never accessible and never unmapped, so a stale one cannot be mistaken for
 * host memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_ARENA_H_
#define VKRDMA_ARENA_H_

#include "base/base.h"

/* Reserved addresses. The structure is the arena's until it is released. */
typedef struct vkrdma_arena_range {
    ucs_list_link_t link;
    uintptr_t start, end;
} vkrdma_arena_range_t;

/* Reserve addresses that start at the same place in a page as "offset". */
VKRDMA_PRIVATE ucs_status_t vkrdma_arena_reserve(vkrdma_arena_range_t *range,
                                                 size_t offset, size_t length,
                                                 void **address_p);

VKRDMA_PRIVATE void vkrdma_arena_release(vkrdma_arena_range_t *range);

/* One mapping of the arena. */
typedef struct vkrdma_segment {
    void *address;
    size_t length;
    ucs_list_link_t ranges; /* Private; in order of address */
} vkrdma_segment_t;

/* The segment that holds an address, or NULL. Takes no lock. */
VKRDMA_PRIVATE const vkrdma_segment_t *vkrdma_arena_find(const void *address);

/* The segments in the order of their making, or NULL past the last one. */
VKRDMA_PRIVATE const vkrdma_segment_t *vkrdma_arena_segment(unsigned index);

#endif
