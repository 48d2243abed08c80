/*
 * Sparse and deferred-mapping arrays as blocks. Their tiles cannot be mapped
 * linearly, so a block is a list of boxes that copies are cut along.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_ARRAY_H_
#define VKRDMA_CUDA_ARRAY_H_

#include "core/driver.h"
#include "cuda/view.h"

enum {
    VKRDMA_CUDA_X,
    VKRDMA_CUDA_Y,
    VKRDMA_CUDA_Z, /* Or the layer */
    VKRDMA_CUDA_AXES
};

/* Part of an array, or of one level of a mipmapped array. */
typedef struct vkrdma_cuda_box {
    CUarray array;
    size_t element;                  /* Its size in bytes */
    size_t origin[VKRDMA_CUDA_AXES]; /* In elements */
    size_t extent[VKRDMA_CUDA_AXES];
    size_t offset;     /* Of its first byte in the block */
    int layered_level; /* It is in a mipmapped array that has layers */
} vkrdma_cuda_box_t;

typedef struct vkrdma_cuda_boxes {
    vkrdma_cuda_box_t *list;
    size_t count, capacity;
} vkrdma_cuda_boxes_t;

typedef struct vkrdma_cuda_array {
    vkrdma_cuda_block_t super;
    vkrdma_cuda_boxes_t boxes;
    pthread_mutex_t lock; /* Held to copy part of an element */
} vkrdma_cuda_array_t;

static inline size_t vkrdma_cuda_box_size(const vkrdma_cuda_box_t *box)
{
    return box->element * box->extent[VKRDMA_CUDA_X] *
           box->extent[VKRDMA_CUDA_Y] * box->extent[VKRDMA_CUDA_Z];
}

/* Check an entry of a map list and apply it to the boxes of the entries before
 * it. "index" is for messages. In a scope. */
ucs_status_t vkrdma_cuda_boxes_apply(vkrdma_cuda_boxes_t *boxes,
                                     const CUarrayMapInfo *info,
                                     unsigned index);

/* Start a move that has an array at one end or both. In a scope. */
ucs_status_t vkrdma_cuda_array_move(const vkrdma_move_t *move, CUstream stream);

#endif
