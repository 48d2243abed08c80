/*
 * A dispatcher gives operations to the engines that are chosen for them, for
 * one thread at a time.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_DISPATCH_H_
#define VKRDMA_DISPATCH_H_

#include "base/counters.h"
#include "copy/feed.h"

typedef struct vkrdma_dispatcher {
    uint64_t ways; /* VKRDMA_BIT(way) of those that it may use */
    vkrdma_feed_t *feeds;
    ucs_list_link_t spare_jobs;
    ucs_list_link_t failed; /* Jobs to be done again */
    int redoing;
    size_t batch;           /* Bytes of the list being posted, or 0 */
    vkrdma_block_t *locked; /* Over the host side of that list, or NULL */
    int in_order;           /* That list is part of a chain */
    void *relay;            /* Host memory between two engines, while idle */
    vkrdma_counters_t counters;
} vkrdma_dispatcher_t;

void vkrdma_dispatch_init(vkrdma_dispatcher_t *self);

/* It must have been drained. */
void vkrdma_dispatch_cleanup(vkrdma_dispatcher_t *self);

/* Start an operation, whose references stay the caller's. If it takes time, a
 * job is added to the list. */
ucs_status_t vkrdma_dispatch(vkrdma_dispatcher_t *self, vkrdma_op_t *op,
                             ucs_list_link_t *jobs);

/* Move the jobs on. Afterwards, one with no bytes left has its final status. */
void vkrdma_dispatch_advance(vkrdma_dispatcher_t *self);

/* Wait for a list of jobs, and make them spare. Returns the first failure. */
ucs_status_t
vkrdma_dispatch_wait(vkrdma_dispatcher_t *self, ucs_list_link_t *jobs);

/* Wait for all jobs. */
void vkrdma_dispatch_drain(vkrdma_dispatcher_t *self);

/* A job that has ended well, from the spare ones if possible; or NULL. */
vkrdma_job_t *vkrdma_dispatch_new_job(vkrdma_dispatcher_t *self);

/* The bytes that the engines have yet to finish. */
static inline size_t vkrdma_dispatch_backlog(const vkrdma_dispatcher_t *self)
{
    const vkrdma_feed_t *feed;
    size_t backlog = 0;

    for (feed = self->feeds; feed != NULL; feed = feed->next) {
        backlog += feed->backlog;
    }
    return backlog;
}

#endif
