/*
 * Reductions of any number of ranges, in this process or in peers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_REDUCE_H_
#define VKRDMA_REDUCE_H_

#include "copy/copier.h"

/* Each output gets ((inputs[0] op inputs[1]) op inputs[2]) and so on. The first
 * output may be one of the first two inputs, and the others may be any. Ranges
 * do not overlap otherwise. */
typedef struct vkrdma_reduction {
    vkrdma_arith_t arith; /* Valid */
    size_t length;        /* Bytes of whole elements */
    const vkrdma_place_t *inputs, *outputs;
    unsigned input_count;  /* At least 2 */
    unsigned output_count; /* At least 1 */
} vkrdma_reduction_t;

/* As vkrdma_copier_start(). On one GPU it is a single run of kernels, for one
 * context switch. The arrays need not outlast the call. */
VKRDMA_PRIVATE ucs_status_t vkrdma_reduction_start(
        vkrdma_copier_t *copier, const vkrdma_reduction_t *reduction,
        const vkrdma_copier_params_t *params);

/* The same, and wait. */
ucs_status_t vkrdma_reduction_run(vkrdma_copier_t *copier,
                                  const vkrdma_reduction_t *reduction);

#endif
