/*
 * The CPU window: blocks mapped on demand, within a budget for each GPU.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CPU_WINDOW_H_
#define VKRDMA_CPU_WINDOW_H_

#include "copy/view.h"

/* The start of that engine's view */
typedef struct vkrdma_cpu_window_view {
    void *address;
    int cached;   /* Ordinary loads and stores are the fastest */
    size_t limit; /* How much of this GPU's memory can be mapped at once */
} vkrdma_cpu_window_view_t;

/* Whether a block can be mapped, found by trying. If no other engine reaches
 * it, this waits for room in the window. */
ucs_status_t vkrdma_cpu_window_try(vkrdma_block_t *block);

/* Copy between host memory and a block if that is mapped already, and say
 * whether it was. It never blocks. */
int vkrdma_cpu_window_copy_mapped(vkrdma_block_t *block, size_t offset,
                                  void *host, size_t length, int is_write);

/* The engine's "cost" and "run". A run fails if its spans cannot all be
 * mapped at once. */
double vkrdma_cpu_window_cost(const vkrdma_op_t *op, const vkrdma_load_t *load);
ucs_status_t vkrdma_cpu_window_run(const vkrdma_op_t *op);

#endif
