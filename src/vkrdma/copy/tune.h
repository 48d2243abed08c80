/*
 * What the engines cost on the GPU at hand, and the thresholds that follow.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_TUNE_H_
#define VKRDMA_TUNE_H_

#include "base/gpu.h"

/* The figures of a typical discrete GPU, for one that is not measured yet. */
VKRDMA_PRIVATE const vkrdma_tuning_t *vkrdma_tune_guess(void);

/* Measure a GPU that Vulkan serves, which takes a few milliseconds. If memory
 * or fds are short, the guess stays and a later call tries again. */
void vkrdma_tune_measure(vkrdma_gpu_t *gpu);

/* Do that once. Other threads go on meanwhile with the guess. */
static inline void vkrdma_tune(vkrdma_gpu_t *gpu)
{
    if (ucs_unlikely(!gpu->tuned) && !atomic_exchange(&gpu->tuned, 1)) {
        vkrdma_tune_measure(gpu);
    }
}

/* The figures of the first GPU in use, or else the guess. */
VKRDMA_PRIVATE const vkrdma_tuning_t *vkrdma_tune_current(void);

#endif
