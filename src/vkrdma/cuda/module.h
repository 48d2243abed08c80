/*
 * The kernels that a device's primary context has loaded, and what they reach.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_MODULE_H_
#define VKRDMA_CUDA_MODULE_H_

#include "cuda/view.h"

#define VKRDMA_CUDA_BLOCK_THREADS 256

/* To launch a kernel and see its end */
#define VKRDMA_CUDA_KERNEL_LATENCY 11e-6

/* The numbers of the reductions come first. */
#define VKRDMA_CUDA_KERNEL_PACK (VKRDMA_TYPE_LAST * VKRDMA_OPERATOR_LAST)
#define VKRDMA_CUDA_KERNEL_LAST (VKRDMA_CUDA_KERNEL_PACK + 1)

typedef struct vkrdma_cuda_source {
    unsigned number;
    char *(*write)(vkrdma_arith_t arith); /* PTX to free, or NULL */
    vkrdma_arith_t arith;
} vkrdma_cuda_source_t;

/* NULL unless it has been loaded in this epoch. */
CUfunction vkrdma_cuda_module_find(const vkrdma_cuda_device_t *device,
                                   unsigned long long epoch,
                                   const vkrdma_cuda_source_t *source);

/* The same, but it is loaded if that can be done now. It waits for a bounded
 * time, and logs an error only if it has ended a graph's capture. */
CUfunction vkrdma_cuda_module_get(vkrdma_cuda_device_t *device,
                                  unsigned long long epoch,
                                  const vkrdma_cuda_source_t *source);

/* The driver refuses a copy of memory that is out of reach, but a kernel's
 * fault ends the application's context. In a scope of the primary context. */
int vkrdma_cuda_kernel_reaches(vkrdma_block_t *block, vkrdma_cuda_view_t *view,
                               size_t offset, int writes,
                               const vkrdma_cuda_device_t *device);

/* The blocks for some threads. Beyond many times what a GPU runs at once, each
 * thread takes more. */
static inline unsigned vkrdma_cuda_grid(uint64_t threads)
{
    return ucs_min(((threads - 1) / VKRDMA_CUDA_BLOCK_THREADS) + 1,
                   (uint64_t)16384);
}

#endif
