/*
 * Which operations the stream engine takes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_COST_H_
#define VKRDMA_CUDA_COST_H_

#include "copy/engine.h"

/* The engine's operations of the same names. */
double vkrdma_cuda_cost(const vkrdma_op_t *op, const vkrdma_load_t *load);
ucs_status_t
vkrdma_cuda_admit(void *arg, const vkrdma_op_t *op, size_t backlog);

/* Whether a copy needs a context switch that a transfer queue could avoid. */
int vkrdma_cuda_has_rival(const vkrdma_block_t *dst, const vkrdma_block_t *src);

/* The seconds that the queue would take. */
double vkrdma_cuda_rival_time(const vkrdma_gpu_t *gpu, size_t length);

#endif
