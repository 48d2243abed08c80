/*
 * A feed supplies one engine's channel on one GPU with jobs, cutting them into
 * moves and passing host memory through a bounce buffer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_FEED_H_
#define VKRDMA_FEED_H_

#include "copy/engine.h"

/* An operation on its way, with at most one side in host memory. */
typedef struct vkrdma_job {
    vkrdma_op_t op; /* Held until the job ends */
    void *dst_view, *src_view, *other_view;
    size_t issued; /* Bytes given to the engine */
    size_t left;   /* Bytes not finished; the job has ended at 0 */
    ucs_status_t status;
    ucs_list_link_t waiting;
    uint64_t engine_bit; /* Of the engine that took it, or 0 */
    /* Where it goes, still held, if the driver fails it; or NULL */
    ucs_list_link_t *failed;

    /* The copier's */
    ucs_list_link_t link;
    void *cookie;
    void *owner;
} vkrdma_job_t;

typedef struct vkrdma_feed_move {
    vkrdma_job_t *job;
    size_t offset; /* In the job */
    size_t length;
    size_t bounce_end; /* The bounce buffer is free up to here after it */
} vkrdma_feed_move_t;

typedef struct vkrdma_feed {
    struct vkrdma_feed *next;
    vkrdma_engine_t engine;
    vkrdma_gpu_t *gpu;
    const vkrdma_engine_ops_t *ops;
    void *channel;
    ucs_list_link_t waiting; /* Jobs that are not wholly issued */
    size_t backlog;          /* Bytes not finished */

    /* Both rings count up for ever, and are indexed modulo their size. */
    vkrdma_block_t *bounce;
    void *bounce_view;
    size_t bounce_size, bounce_head, bounce_tail;
    unsigned head, tail;
    vkrdma_feed_move_t moves[VKRDMA_CHANNEL_DEPTH];
} vkrdma_feed_t;

ucs_status_t vkrdma_feed_open(vkrdma_engine_t engine, vkrdma_gpu_t *gpu,
                              vkrdma_feed_t **feed_p);

/* The feed must have no backlog. NULL is ignored. */
void vkrdma_feed_close(vkrdma_feed_t *feed);

/* Open an engine's views of the blocks of a job's operation. */
ucs_status_t vkrdma_job_open_views(vkrdma_job_t *job, vkrdma_engine_t engine);

/* Take such a job. It starts in progress. */
ucs_status_t vkrdma_feed_add(vkrdma_feed_t *feed, vkrdma_job_t *job);

void vkrdma_feed_progress(vkrdma_feed_t *feed);

/* For measurements and self-tests: copy by this engine and no other, and wait.
 * The feed is opened if *feed_p is NULL and the engine needs one. */
ucs_status_t vkrdma_feed_copy(vkrdma_feed_t **feed_p, vkrdma_engine_t engine,
                              vkrdma_span_t dst, vkrdma_span_t src);

/* Whether it passes through the bounce buffer. */
static inline int vkrdma_job_bounces(const vkrdma_job_t *job)
{
    return ((job->op.type == VKRDMA_OP_COPY) ||
            vkrdma_op_is_strided(job->op.type)) &&
           ((job->op.dst.block == NULL) || (job->op.src.block == NULL));
}

/* One step of a wait. A software GPU needs the CPU that we would spin on. */
void vkrdma_feed_pause(const vkrdma_feed_t *feed, unsigned *spins_p);

#endif
