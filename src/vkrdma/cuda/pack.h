/*
 * Packing and unpacking on a stream, by copies of rows or by a kernel. All but
 * the cost runs in a scope of the device's primary context.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_PACK_H_
#define VKRDMA_CUDA_PACK_H_

#include "cuda/view.h"

/* The seconds that it takes, once the GPU has turned to the context. */
double vkrdma_cuda_pack_cost(const vkrdma_op_t *op, const vkrdma_load_t *load);

/* Load the kernel, if the operation is better off with it. */
void vkrdma_cuda_pack_admit(const vkrdma_op_t *op, vkrdma_cuda_device_t *device,
                            unsigned long long epoch);

/* Start a move that vkrdma_cuda_move_check() passes. */
ucs_status_t vkrdma_cuda_pack_start(const vkrdma_move_t *move,
                                    const vkrdma_cuda_device_t *device,
                                    unsigned long long epoch, CUstream stream);

#endif
