/*
 * The steps of a sequence, and the lists in which they are submitted.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_STEP_H_
#define VKRDMA_STEP_H_

#include "base/base.h"

typedef struct vkrdma_step vkrdma_step_t;

/* A step that meets the GPU has "wait" or "signal". A run is counted from 0. */
typedef struct vkrdma_step_ops {
    /* UCS_INPROGRESS if the GPU is not there yet. It may block for "seconds".
     */
    ucs_status_t (*wait)(vkrdma_step_t *step, uint64_t run, double seconds);
    int blocks; /* Whether it does, and returns as soon as the GPU is there */

    /* It also stands for all earlier runs. */
    ucs_status_t (*signal)(vkrdma_step_t *step, uint64_t run);

    /* Optional: the GPU's side of a run, in the thread that submits it */
    ucs_status_t (*enqueue)(vkrdma_step_t *step, uint64_t run);

    void (*destroy)(vkrdma_step_t *step);
} vkrdma_step_ops_t;

/* The start of an allocation. With no ops and no operation, it only waits for
 * the operations. */
struct vkrdma_step {
    const vkrdma_step_ops_t *ops;
    vkrdma_operation_t operation;
    vkrdma_sequence_h sequence;
    ucs_list_link_t link;
    ucs_list_link_t active; /* While its operation is */
};

typedef struct vkrdma_step_list {
    ucs_list_link_t steps;
    uint64_t submitted, done; /* Runs, under the runner's lock */
    int enqueues;             /* Whether a step has that function */
    ucs_list_link_t link;
} vkrdma_step_list_t;

#endif
