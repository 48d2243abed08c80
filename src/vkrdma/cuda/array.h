/*
 * Sparse and deferred-mapping arrays as blocks. Their tiles cannot be mapped
 * linearly, so a block is a list of boxes that copies are cut along.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_ARRAY_H_
#define VKRDMA_CUDA_ARRAY_H_

#include "cuda/boxes.h"
#include "cuda/view.h"
#include "mem/driver.h"

typedef struct vkrdma_cuda_array {
    vkrdma_cuda_block_t super;
    vkrdma_cuda_boxes_t boxes;
    vkrdma_lock_t lock; /* Held to copy part of an element */
} vkrdma_cuda_array_t;

/* Check an entry of a map list and apply it to the boxes of the entries before
 * it. "index" is for messages. In a scope. */
ucs_status_t vkrdma_cuda_boxes_apply(vkrdma_cuda_boxes_t *boxes,
                                     const CUarrayMapInfo *info,
                                     unsigned index);

/* Start a move that has an array at one end or both. In a scope. */
ucs_status_t vkrdma_cuda_array_move(const vkrdma_move_t *move, CUstream stream);

#endif
