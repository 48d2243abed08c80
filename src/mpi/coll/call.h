/*
 * A collective call: its stand-ins, its plan, and the course of a blocking one.
 * These functions return an error's code, and leave it to the caller to raise.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_CALL_H_
#define VKRDMA_COLL_CALL_H_

#include "run.h"

#include "mpi/call.h"

#include <limits.h>

/* In place of a result: MPI's own function is to be called. */
#define VKRDMA_COLL_CALL_LOWER INT_MIN

/* A collective, from the moment when its buffers have been examined. */
typedef struct vkrdma_coll_call {
    vkrdma_mpi_call_t super;
    vkrdma_coll_plan_t *plan; /* Or NULL */
    int tag;                  /* Or 0, if it has no pattern */
} vkrdma_coll_call_t;

/* How many neighbours send to this rank, or receive from it. */
int vkrdma_coll_degree(MPI_Comm comm, int outgoing);

MPI_Count vkrdma_coll_total(const void *counts, int wide, int n);

/* Give the buffers their stand-ins, and the call its plan. */
void vkrdma_coll_examine(vkrdma_coll_call_t *call,
                         const vkrdma_coll_args_t *args,
                         vkrdma_coll_pattern_t pattern);

/* The result of an examined call, which is then over; or
 * VKRDMA_COLL_CALL_LOWER, and perhaps a run, which is to be finished after
 * that. */
int vkrdma_coll_begin_blocking(vkrdma_coll_call_t *call,
                               const vkrdma_coll_args_t *args,
                               vkrdma_coll_pattern_t pattern,
                               vkrdma_coll_run_t **run_p);

/* End a call that leaves no request behind. */
int vkrdma_coll_close(vkrdma_coll_call_t *call, int result);

#endif
