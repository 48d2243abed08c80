/*
 * The stream engine's cost and channels; copy/engine.h describes each call.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_STREAM_H_
#define VKRDMA_CUDA_STREAM_H_

#include "copy/engine.h"

double vkrdma_cuda_cost(const vkrdma_op_t *op, const vkrdma_load_t *load);
ucs_status_t vkrdma_cuda_channel_open(vkrdma_gpu_t *gpu, void **channel_p);
void vkrdma_cuda_channel_close(void *arg);
ucs_status_t vkrdma_cuda_enqueue(void *arg, const vkrdma_move_t *move);
ucs_status_t vkrdma_cuda_progress(void *arg, unsigned *count_p);

#endif
