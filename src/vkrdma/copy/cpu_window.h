/*
 * The CPU window: blocks mapped on demand, within a budget for each GPU.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CPU_WINDOW_H_
#define VKRDMA_CPU_WINDOW_H_

#include "mem/driver.h"

/* Map a block if need be, and keep it mapped until vkrdma_cpu_window_leave().
 * If no other engine reaches it, this waits for room in the window. */
ucs_status_t vkrdma_cpu_window_enter(vkrdma_block_t *block,
                                     const vkrdma_cpu_window_view_t **view_p);

static inline void vkrdma_cpu_window_leave(vkrdma_block_t *block)
{
    atomic_fetch_sub_explicit(&block->window.users, 1, memory_order_release);
}

/* Take a dying block out of the budget. */
void vkrdma_cpu_window_forget(vkrdma_block_t *block);

/* Copy between host memory and a block if that is mapped already, and say
 * whether it was. It never blocks. */
int vkrdma_cpu_window_copy_mapped(vkrdma_block_t *block, size_t offset,
                                  void *host, size_t length, int is_write);

/* Copy between two spans of equal length with the CPU. Nothing is written on
 * failure, which means that they cannot both be mapped at once. */
ucs_status_t
vkrdma_cpu_window_copy(const vkrdma_span_t *dst, const vkrdma_span_t *src);

#endif
