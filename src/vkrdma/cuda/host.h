/*
 * Host memory that the stream engine copies to and from.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_HOST_H_
#define VKRDMA_CUDA_HOST_H_

#include "mem/block.h"

/* The stream engine's alloc_bounce and pin. */
ucs_status_t vkrdma_cuda_alloc_bounce(vkrdma_gpu_t *gpu, size_t size,
                                      vkrdma_block_t **block_p);
ucs_status_t vkrdma_cuda_pin(vkrdma_gpu_t *gpu, void *address, size_t length,
                             vkrdma_block_t **block_p);

ucs_status_t vkrdma_cuda_lock_host(vkrdma_gpu_t *gpu, void *address,
                                   size_t length, vkrdma_block_t **block_p);

#endif
