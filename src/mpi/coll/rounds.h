/*
 * The way that serves every route: a reduction or a swap as rounds of messages
 * into scratch memory, whose size does not grow with the call's.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_ROUNDS_H_
#define VKRDMA_COLL_ROUNDS_H_

#include "task.h"

/* Rounds under way at once, so that messages travel while the GPU works */
#define VKRDMA_COLL_DEPTH (VKRDMA_COLL_STREAMS - 1)

typedef enum {
    VKRDMA_COLL_ROUND_NEW,
    VKRDMA_COLL_ROUND_COLLECTING, /* The peers' pieces come into scratch */
    VKRDMA_COLL_ROUND_WORKING,
    VKRDMA_COLL_ROUND_SPREADING /* The results travel */
} vkrdma_coll_round_state_t;

typedef struct vkrdma_coll_rounds {
    size_t piece;  /* Of each block in a round; the same on every rank */
    size_t stride; /* Between pieces in scratch */
    size_t count;
    size_t worked; /* Rounds whose work on the GPU has ended */
    struct {
        size_t index;
        vkrdma_coll_round_state_t state;
    } slots[VKRDMA_COLL_DEPTH];
} vkrdma_coll_rounds_t;

/* Get the scratch memory, which may fail the task. */
void vkrdma_coll_rounds_init(vkrdma_coll_rounds_t *rounds,
                             vkrdma_coll_task_t *task);

/* Returns whether they have all ended. */
int vkrdma_coll_rounds_advance(vkrdma_coll_rounds_t *rounds,
                               vkrdma_coll_task_t *task);

#endif
