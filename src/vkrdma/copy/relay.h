/*
 * The relay: an operation made of plain copies to host memory and back, which
 * need not be by the same engine, and of the CPU's work between them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_RELAY_H_
#define VKRDMA_RELAY_H_

#include "base/counters.h"
#include "copy/engine.h"

typedef struct vkrdma_relay vkrdma_relay_t;

/* Given by whoever makes the copies. */
struct vkrdma_relay {
    ucs_status_t (*start)(vkrdma_relay_t *relay, vkrdma_span_t dst,
                          vkrdma_span_t src);
    ucs_status_t (*wait)(vkrdma_relay_t *relay); /* For all that has started */
    char *buffer;                                /* Of two halves */
    vkrdma_counters_t *counters;
};

/* The bytes of each half. */
size_t vkrdma_relay_half(void);

/* Whether a strided operation is relayed by reading its gaps too. Any other is
 * a copy for each row. */
int vkrdma_relay_reads_gaps(const vkrdma_op_t *op);

/* It blocks. */
ucs_status_t vkrdma_relay_run(vkrdma_relay_t *relay, const vkrdma_op_t *op);

#endif
