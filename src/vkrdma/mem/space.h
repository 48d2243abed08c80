/*
 * An address space that a copy can name: this process's, or a peer's as a key
 * shows it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SPACE_H_
#define VKRDMA_SPACE_H_

#include "mem/block.h"

typedef struct vkrdma_space vkrdma_space_t;

struct vkrdma_space {
    /* The span at the start of a range, which is not empty. It is shorter than
     * the range if that goes on in another block. It is held for the caller.
     * Logs its failures. */
    ucs_status_t (*resolve)(const vkrdma_space_t *space, uint64_t address,
                            size_t length, vkrdma_span_t *span);
};

typedef struct vkrdma_place {
    const vkrdma_space_t *space;
    uint64_t address;
} vkrdma_place_t;

/* This process's regions, and its host memory. */
VKRDMA_PRIVATE extern const vkrdma_space_t vkrdma_space_local;

/* The same for an address that is not CUDA's, which saves asking the driver. */
VKRDMA_PRIVATE extern const vkrdma_space_t vkrdma_space_not_cuda;

static inline vkrdma_place_t vkrdma_place_local(const void *address)
{
    return (vkrdma_place_t){&vkrdma_space_local, (uintptr_t)address};
}

static inline ucs_status_t vkrdma_place_resolve(vkrdma_place_t place,
                                                size_t offset, size_t length,
                                                vkrdma_span_t *span)
{
    return place.space->resolve(place.space, place.address + offset, length,
                                span);
}

/* Check that all of a range can be copied. */
ucs_status_t vkrdma_place_check(vkrdma_place_t place, size_t length);

#endif
