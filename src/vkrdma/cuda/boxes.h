/*
 * An ordered list of boxes of array elements, of which no two overlap.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_BOXES_H_
#define VKRDMA_CUDA_BOXES_H_

#include "cuda/loader.h"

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

/* It starts zeroed. */
typedef struct vkrdma_cuda_boxes {
    vkrdma_cuda_box_t *list;
    size_t count, capacity;
    struct kh_vkrdma_cuda_tiles_s *tiles; /* Until the list is finished */
} vkrdma_cuda_boxes_t;

static inline size_t vkrdma_cuda_box_size(const vkrdma_cuda_box_t *box)
{
    return box->element * box->extent[VKRDMA_CUDA_X] *
           box->extent[VKRDMA_CUDA_Y] * box->extent[VKRDMA_CUDA_Z];
}

/* "tile" gives the extents of a grid that is the same for all boxes of an
 * array, and in which no two of them share a cell. Neither call logs. */

/* Drop what a box covers. UCS_ERR_UNSUPPORTED if that is part of another. */
ucs_status_t vkrdma_cuda_boxes_clear(vkrdma_cuda_boxes_t *boxes,
                                     const vkrdma_cuda_box_t *box,
                                     const size_t *tile);

/* Add a box whose place is clear. */
ucs_status_t vkrdma_cuda_boxes_add(vkrdma_cuda_boxes_t *boxes,
                                   const vkrdma_cuda_box_t *box,
                                   const size_t *tile);

/* Close the gaps in the list and set the offsets. Returns the size of all. */
size_t vkrdma_cuda_boxes_finish(vkrdma_cuda_boxes_t *boxes);

void vkrdma_cuda_boxes_cleanup(vkrdma_cuda_boxes_t *boxes);

#endif
