/*
 * What the engines cost on the GPU at hand, and the thresholds that follow.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_TUNE_H_
#define VKRDMA_TUNE_H_

#include "copy/engine.h"

/* The figures of a typical discrete GPU, for one that is not measured yet. */
VKRDMA_PRIVATE const vkrdma_tuning_t *vkrdma_tune_guess(void);

/* A GPU's figures, or that guess until it has been measured. */
const vkrdma_tuning_t *vkrdma_tuning_of(const vkrdma_gpu_t *gpu);

/* The same for a block's GPU, which is measured first if Vulkan can use the
 * block. That takes a few milliseconds, once, while other threads go on with
 * the guess. If memory or fds are short, a later call tries again. */
const vkrdma_tuning_t *vkrdma_tune(const vkrdma_block_t *block);

/* The figures of the first GPU in use, or else the guess. */
VKRDMA_PRIVATE const vkrdma_tuning_t *vkrdma_tune_current(void);

#endif
