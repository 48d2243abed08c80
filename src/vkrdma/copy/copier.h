/*
 * A copier runs copies, by whichever engines suit them, for one thread at a
 * time.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COPIER_H_
#define VKRDMA_COPIER_H_

#include "base/counters.h"
#include "copy/feed.h"
#include "mem/space.h"

/* Told, from vkrdma_copier_progress() and in order, of each copy's end. */
typedef void (*vkrdma_copier_done_t)(void *cookie, void *owner,
                                     ucs_status_t status);

/* The cookie of a copy that "done" is not told of: the next mark gets its
 * failure. */
#define VKRDMA_COPIER_UNREPORTED ((void *)1)

/* What goes with a copy that does not block. */
typedef struct vkrdma_copier_params {
    void *cookie;           /* Not NULL */
    void *owner;            /* Or NULL */
    vkrdma_block_t *locked; /* Page-locked memory that may hold the host side;
                               or NULL */
} vkrdma_copier_params_t;

typedef struct vkrdma_copier {
    uint64_t engines; /* VKRDMA_BIT(engine) of those it may use */
    vkrdma_copier_done_t done;
    vkrdma_feed_t *feeds;
    ucs_list_link_t jobs; /* Not yet reported, oldest first */
    ucs_list_link_t spare_jobs;
    ucs_list_link_t failed; /* Jobs to be done again */
    int redoing;
    unsigned outstanding; /* Copies and marks not yet reported */
    int fenced;
    int internal; /* The library's own: no pins, no counts */
    size_t burst; /* Bytes started since vkrdma_copier_is_idle() held */
    size_t batch; /* Bytes of the list being posted, or 0 */
    vkrdma_block_t *locked;  /* Over the host side of that list, or NULL */
    ucs_status_t status;     /* Of the earlier jobs of the oldest copy */
    ucs_status_t unreported; /* For the next mark */
    void *relay;             /* Host memory between two engines */
    vkrdma_counters_t counters;
} vkrdma_copier_t;

VKRDMA_PRIVATE void
vkrdma_copier_init(vkrdma_copier_t *copier, vkrdma_copier_done_t done);

/* Waits for the copies that have started, and does not report them. */
VKRDMA_PRIVATE void vkrdma_copier_cleanup(vkrdma_copier_t *copier);

/* Check both ranges, then start copying. Returns UCS_INPROGRESS if "done" will
 * get the cookie, and otherwise the result. */
VKRDMA_PRIVATE ucs_status_t vkrdma_copier_start(
        vkrdma_copier_t *copier, vkrdma_place_t dst, vkrdma_place_t src,
        size_t length, const vkrdma_copier_params_t *params);

/* An owner is going: its copies are reported with none. */
VKRDMA_PRIVATE void
vkrdma_copier_disown(vkrdma_copier_t *copier, const void *owner);

/* Copy and wait. It never calls "done", so a callback may use it. */
VKRDMA_PRIVATE ucs_status_t vkrdma_copier_run(vkrdma_copier_t *copier,
                                              vkrdma_place_t dst,
                                              vkrdma_place_t src,
                                              size_t length);

/* The short cut for small messages: copy between a buffer of the CPU's and a
 * local address, through a window that is open. Returns 0, having done nothing,
 * if that is not the way to do it. */
VKRDMA_PRIVATE int vkrdma_copier_run_small(vkrdma_copier_t *copier,
                                           const void *address, void *host,
                                           size_t length, int is_write);

/* Have "done" get a cookie after every copy that was started before, with
 * "status" if that is a failure. */
VKRDMA_PRIVATE ucs_status_t vkrdma_copier_mark(vkrdma_copier_t *copier,
                                               void *cookie, void *owner,
                                               ucs_status_t status);

/* UCS_INPROGRESS while copies are outstanding, with a mark if there is a
 * cookie; and otherwise the failure that the next mark would get. */
VKRDMA_PRIVATE ucs_status_t vkrdma_copier_flush(vkrdma_copier_t *copier,
                                                void *cookie, void *owner);

/* Returns how many copies and marks it reported. */
VKRDMA_PRIVATE unsigned vkrdma_copier_progress(vkrdma_copier_t *copier);

/* Ask this in each round of progress. Copies that start with no idle round
 * between them count as one batch, since more are likely to follow. */
static inline int vkrdma_copier_is_idle(vkrdma_copier_t *copier)
{
    if (copier->outstanding == 0) {
        copier->burst = 0;
    }
    return copier->outstanding == 0;
}

/* The bytes that the engines have yet to finish. */
static inline size_t vkrdma_copier_backlog(const vkrdma_copier_t *copier)
{
    const vkrdma_feed_t *feed;
    size_t backlog = 0;

    for (feed = copier->feeds; feed != NULL; feed = feed->next) {
        backlog += feed->backlog;
    }
    return backlog;
}

/* Make the next copy wait for all the earlier ones. */
static inline void vkrdma_copier_fence(vkrdma_copier_t *copier)
{
    copier->fenced = 1;
}

/* Whether a fence would make the next copy block. */
static inline int vkrdma_copier_is_held(const vkrdma_copier_t *copier)
{
    return copier->fenced && (vkrdma_copier_backlog(copier) != 0);
}

/* The two halves of vkrdma_copier_run(), for several copies at once. Whatever
 * post returns, the list of jobs must go to wait. */
ucs_status_t vkrdma_copier_post(vkrdma_copier_t *copier, vkrdma_place_t dst,
                                vkrdma_place_t src, size_t length,
                                ucs_list_link_t *jobs);
ucs_status_t vkrdma_copier_wait(vkrdma_copier_t *copier, ucs_list_link_t *jobs);

/* Copy between two spans of equal length, whose references stay the caller's,
 * by the best engine that reaches both. If that takes time, a job is added to
 * the list. Logs nothing. */
ucs_status_t
vkrdma_copier_dispatch(vkrdma_copier_t *copier, const vkrdma_span_t *dst,
                       const vkrdma_span_t *src, ucs_list_link_t *jobs);

/* Do the failed jobs again, by another engine or else by the same. It blocks.
 */
void vkrdma_copier_redo(vkrdma_copier_t *copier);

/* A job that has ended well, from the spare ones if possible; or NULL. */
vkrdma_job_t *vkrdma_copier_new_job(vkrdma_copier_t *copier);

#endif
