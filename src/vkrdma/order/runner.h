/*
 * The thread that runs a sequence's lists.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_RUNNER_H_
#define VKRDMA_RUNNER_H_

#include "base/lock.h"
#include "order/step.h"

typedef struct vkrdma_runner {
    vkrdma_lock_t lock;
    pthread_cond_t work, rest;
    ucs_list_link_t lists; /* The last one is kept, for a replay */
    atomic_int status;     /* The first error */
    atomic_int stopping;
    atomic_uint call_ticks; /* 1 on entering an operation's function, 0 after */
    pthread_t thread;
    ucs_list_link_t active; /* The thread's own */
} vkrdma_runner_t;

ucs_status_t vkrdma_runner_start(vkrdma_runner_t *runner);

/* Give the last signals, end the thread and free the lists. */
void vkrdma_runner_stop(vkrdma_runner_t *runner);

/* Add runs to a new list, or to the last one. */
void vkrdma_runner_submit(vkrdma_runner_t *runner, vkrdma_step_list_t *list,
                          uint32_t times);

ucs_status_t vkrdma_runner_wait(vkrdma_runner_t *runner, double seconds);

/* From any thread. True if this is the first error. */
int vkrdma_runner_fail(vkrdma_runner_t *runner, ucs_status_t status);

/* NULL is ignored. */
void vkrdma_step_list_free(vkrdma_step_list_t *list);

#endif
