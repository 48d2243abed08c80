/*
 * A copier takes copies between addresses, and reports their ends in order, for
 * one thread at a time.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COPIER_H_
#define VKRDMA_COPIER_H_

#include "copy/dispatch.h"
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
    int in_order; /* It is one of a chain, each of which follows the last. Such
                     a copy is not done again after a failure. */
} vkrdma_copier_params_t;

typedef struct vkrdma_copier {
    vkrdma_dispatcher_t dispatcher;
    vkrdma_copier_done_t done;
    ucs_list_link_t jobs; /* Not yet reported, oldest first */
    unsigned outstanding; /* Copies and marks not yet reported */
    int fenced;
    size_t burst;        /* Bytes started since vkrdma_copier_is_idle() held */
    ucs_status_t status; /* Of the earlier jobs of the oldest copy */
    ucs_status_t unreported; /* For the next mark */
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

/* Make the next copy wait for all the earlier ones. */
static inline void vkrdma_copier_fence(vkrdma_copier_t *copier)
{
    copier->fenced = 1;
}

/* Whether a fence would make the next copy block. */
static inline int vkrdma_copier_is_held(const vkrdma_copier_t *copier)
{
    return copier->fenced &&
           (vkrdma_dispatch_backlog(&copier->dispatcher) != 0);
}

/* The first half of vkrdma_copier_run(), for several copies at once. Whatever
 * it returns, the list of jobs must go to vkrdma_dispatch_wait(). */
ucs_status_t vkrdma_copier_post(vkrdma_copier_t *copier, vkrdma_place_t dst,
                                vkrdma_place_t src, size_t length,
                                ucs_list_link_t *jobs);

/* Or else to this, with that status; it returns as vkrdma_copier_start(). */
ucs_status_t vkrdma_copier_adopt(vkrdma_copier_t *copier, ucs_list_link_t *jobs,
                                 ucs_status_t status,
                                 const vkrdma_copier_params_t *params);

#endif
