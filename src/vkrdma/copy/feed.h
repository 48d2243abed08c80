/*
 * A feed supplies one engine's channel on one GPU with jobs, cutting them into
 * moves and passing host memory through a bounce buffer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_FEED_H_
#define VKRDMA_FEED_H_

#include "mem/driver.h"

/* A copy between two spans of equal length, at most one of them the host's. */
typedef struct vkrdma_job {
    vkrdma_span_t dst, src; /* Their references go when the job ends */
    void *dst_view, *src_view;
    size_t issued; /* Bytes given to the engine */
    size_t left;   /* Bytes not finished; the job has ended at 0 */
    ucs_status_t status;
    ucs_list_link_t waiting;
    vkrdma_engine_t engine;
    /* Where it goes if the driver fails it, still with its references; or NULL
     */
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

/* The feed must have no backlog. */
void vkrdma_feed_close(vkrdma_feed_t *feed);

/* Take a job whose spans and views are set. It starts in progress. */
ucs_status_t vkrdma_feed_add(vkrdma_feed_t *feed, vkrdma_job_t *job);

void vkrdma_feed_progress(vkrdma_feed_t *feed);

#endif
