/*
 * Address ranges that stand for memory with no address of its own. They are
 * never accessible and never unmapped, so a stale one cannot be mistaken for
 * host memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_ARENA_H_
#define VKRDMA_ARENA_H_

#include "core/base.h"

/* Reserve a range that starts at the same place in a page as "offset". */
ucs_status_t
vkrdma_arena_reserve(size_t offset, size_t length, void **address_p);

void vkrdma_arena_release(void *address, size_t length);

/* A reserved range no longer stands for a buffer. The latest are remembered,
 * until they are reserved again. */
void vkrdma_arena_note_freed(const void *address, size_t length);

/* Whether a range lies within one of those. */
VKRDMA_PRIVATE int vkrdma_arena_was_freed(const void *address, size_t length);

/* One mapping of the arena. */
typedef struct vkrdma_segment {
    void *address;
    size_t length;
} vkrdma_segment_t;

/* The segment that holds an address, or NULL. Takes no lock. */
VKRDMA_PRIVATE const vkrdma_segment_t *vkrdma_arena_find(const void *address);

#endif
