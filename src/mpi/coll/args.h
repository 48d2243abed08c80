/*
 * The arguments of a collective call, in one form for all of them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_ARGS_H_
#define VKRDMA_COLL_ARGS_H_

#include "coll/module.h" /* Each MPI has its own */
#include "mpi/stage.h"

#define VKRDMA_COLL_SIDES_MAX 3

typedef enum {
    VKRDMA_COLL_OTHER, /* Always MPI's own algorithm */
    VKRDMA_COLL_BCAST,
    VKRDMA_COLL_GATHER,
    VKRDMA_COLL_SCATTER,
    VKRDMA_COLL_ALLGATHER,
    VKRDMA_COLL_ALLTOALL,
    VKRDMA_COLL_ALLTOALLV, /* Only its two ranks know a block's length */
    VKRDMA_COLL_REDUCE,
    VKRDMA_COLL_ALLREDUCE,
    VKRDMA_COLL_REDUCE_SCATTER
} vkrdma_coll_kind_t;

typedef enum {
    VKRDMA_COLL_BLOCKING,
    VKRDMA_COLL_NONBLOCKING,
    VKRDMA_COLL_PERSISTENT
} vkrdma_coll_form_t;

/* A buffer of the call. The first is read, and the second written. */
typedef struct vkrdma_coll_side {
    const void **base_p; /* The argument, which a stand-in may replace */
    vkrdma_mpi_role_t role;
    vkrdma_mpi_policy_t policy;
    vkrdma_mpi_layout_t layout;
} vkrdma_coll_side_t;

typedef struct vkrdma_coll_args {
    vkrdma_coll_module_t *module;
    vkrdma_coll_form_t form;
    MPI_Request *request_p;
    vkrdma_coll_side_t *sides;
    unsigned side_count;
    vkrdma_coll_kind_t kind;
    int root;
    MPI_Op op;           /* 0 if the call has none */
    const void *counts;  /* Of Reduce_scatter */
    int wide;            /* They are of 64 bits */
    void *count_args[2]; /* Where those of Alltoallv are; a plan may replace
                            them */
} vkrdma_coll_args_t;

static inline int vkrdma_coll_is_in_place(const vkrdma_coll_side_t *side)
{
    return *side->base_p == MPI_IN_PLACE;
}

/* Whether every rank will take part in a plan for a call that is large enough.
 * All must come to the same answer. Each MPI has its own. */
int vkrdma_coll_may_plan(const vkrdma_coll_args_t *args);

#endif
