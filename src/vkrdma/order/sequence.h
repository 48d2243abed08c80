/*
 * What the drivers' steps and the adaptors need of a sequence.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SEQUENCE_H_
#define VKRDMA_SEQUENCE_H_

#include "order/runner.h"

struct vkrdma_sequence {
    vkrdma_runner_t runner;
    vkrdma_lock_t lock; /* Of the rest; held while a step enqueues */
    vkrdma_step_list_t *recorded, *submitted; /* The latest of each, or NULL */
    int has_held;                             /* A CUDA stream */
    pid_t pid;
};

/* Record a step, of which the sequence keeps a copy of "size" bytes. If this
 * fails, the step is not destroyed. */
ucs_status_t vkrdma_sequence_record(vkrdma_sequence_h sequence,
                                    const vkrdma_step_t *step, size_t size);

/* A function of a library that the program uses and libvkrdma does not link, as
 * the program's own calls find it; or NULL. */
void *vkrdma_sequence_find(const char *name);

#endif
