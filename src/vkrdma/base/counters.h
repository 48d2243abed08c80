/*
 * Counters of operations and bytes. Each copier writes a set of its own, so
 * that the data path shares no cache line; a reader adds them up.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COUNTERS_H_
#define VKRDMA_COUNTERS_H_

#include "base/base.h"

typedef struct vkrdma_counters {
    _Atomic uint64_t operations[VKRDMA_COUNTER_LAST];
    _Atomic uint64_t bytes[VKRDMA_COUNTER_LAST];
    ucs_list_link_t link;
} vkrdma_counters_t;

/* Include a zeroed set in the totals. Its counts are kept when it closes. */
void vkrdma_counters_open(vkrdma_counters_t *set);
void vkrdma_counters_close(vkrdma_counters_t *set);

static inline void vkrdma_counters_bump(_Atomic uint64_t *value, uint64_t step)
{
    atomic_store_explicit(value,
                          atomic_load_explicit(value, memory_order_relaxed) +
                                  step,
                          memory_order_relaxed);
}

/* Count one operation in a set that only this thread writes. */
static inline void vkrdma_counters_add(vkrdma_counters_t *set,
                                       vkrdma_counter_t counter, size_t bytes)
{
    vkrdma_counters_bump(&set->operations[counter], 1);
    vkrdma_counters_bump(&set->bytes[counter], bytes);
}

/* Count one operation from any thread, off the data path. */
VKRDMA_PRIVATE void vkrdma_count(vkrdma_counter_t counter, size_t bytes);

/* Print the totals that are not zero on standard error. */
void vkrdma_counters_print(void);

#endif
