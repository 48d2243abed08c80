/*
 * Turning reductions into launches. All of it runs in a scope of the device's
 * primary context.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_REDUCE_H_
#define VKRDMA_CUDA_REDUCE_H_

#include "cuda/view.h"

/* Whether a kernel can make a reduction now, for which it may load one. The
 * blocks' views are open. */
int vkrdma_cuda_reduce_admit(const vkrdma_op_t *op,
                             vkrdma_cuda_device_t *device,
                             unsigned long long epoch);

/* Start a move of such a reduction, which vkrdma_cuda_move_check() passes. */
ucs_status_t vkrdma_cuda_reduce_start(const vkrdma_move_t *move,
                                      const vkrdma_cuda_device_t *device,
                                      unsigned long long epoch,
                                      CUstream stream);

#endif
