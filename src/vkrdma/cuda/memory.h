/*
 * Blocks for the CUDA pointers of this process.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_MEMORY_H_
#define VKRDMA_CUDA_MEMORY_H_

#include "cuda/view.h"

/* One allocation, or one mapping of a reserved range. */
typedef struct vkrdma_cuda_memory {
    vkrdma_cuda_block_t super;
    CUdeviceptr pointer;     /* The block starts up to 15 bytes earlier */
    CUdeviceptr sample;      /* Where it was first met */
    vkrdma_cuda_attr_t attr; /* Of that address */
    int owned;               /* It is freed with the block */
    atomic_int ordered;      /* See order.h */
} vkrdma_cuda_memory_t;

/* The driver's operations of the same names. */
ucs_status_t vkrdma_cuda_alloc_scratch(vkrdma_gpu_t *gpu, size_t size,
                                       vkrdma_block_t **block_p);
ucs_status_t vkrdma_cuda_alloc(vkrdma_gpu_t *gpu, vkrdma_kind_t kind,
                               size_t size, uint64_t routes,
                               vkrdma_block_t **block_p, void **address_p);

/* Make the block for the memory at a pointer, in its owner's context. */
ucs_status_t
vkrdma_cuda_memory_create(CUdeviceptr pointer, vkrdma_cuda_memory_t **memory_p);

/* NULL if the block is of another sort. */
vkrdma_cuda_memory_t *vkrdma_cuda_memory_of(vkrdma_block_t *block);

/* Whether the application has not freed or unmapped it. */
int vkrdma_cuda_memory_is_live(const vkrdma_cuda_memory_t *memory);

#endif
