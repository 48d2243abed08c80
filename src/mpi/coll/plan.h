/*
 * Which calls are large enough for the plugin's own algorithms, and what
 * each rank then sends to each other one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_PLAN_H_
#define VKRDMA_COLL_PLAN_H_

#include "args.h"
#include "arith.h"

/* A call has this many tags, from its first one upward. */
#define VKRDMA_COLL_TAGS 4

/* In place of a root: who gets the result of a slice. */
#define VKRDMA_COLL_EVERY_RANK (-1)
#define VKRDMA_COLL_ITS_OWNER  (-2)

typedef enum {
    VKRDMA_COLL_PASS_ON, /* The call is left to MPI */
    VKRDMA_COLL_PULL,    /* Blocks move; with keys, the receiver copies them */
    VKRDMA_COLL_PUSH,    /* The same, and the sender does */
    VKRDMA_COLL_SWAP,    /* Each pair of ranks exchanges two blocks in place */
    VKRDMA_COLL_PAIRS,   /* Long blocks move, and MPI has the others */
    VKRDMA_COLL_SLICES   /* Each rank reduces a slice */
} vkrdma_coll_pattern_t;

typedef struct vkrdma_coll_block {
    char *address;
    size_t length;     /* Of its data */
    MPI_Datatype type; /* 0 for plain bytes; otherwise it is on the host */
} vkrdma_coll_block_t;

/* From the lowest byte of some blocks to the highest. */
typedef struct vkrdma_coll_range {
    char *address;
    size_t length;
    int on_device;
} vkrdma_coll_range_t;

/*
 * The blocks are indexed by rank. In a reduction they are that rank's slice of
 * the input and of the output. A swap is of "send", which is a packed copy of
 * "recv" where that is not plain bytes.
 */
typedef struct vkrdma_coll_plan {
    vkrdma_coll_pattern_t pattern;
    vkrdma_coll_block_t *send, *recv;
    vkrdma_coll_range_t input, output;
    int has_types; /* A block is not plain bytes */
    vkrdma_arith_t arith;
    int root;
    int shifts;   /* The result lands on other slices of the input */
    void *counts; /* What pairs leave to MPI */
    char *packed;
    vkrdma_coll_block_t blocks[];
} vkrdma_coll_plan_t;

/* Choose the pattern, and each side's policy for it. Every rank comes to the
 * same one, but that a rank with no long block passes PAIRS on. */
vkrdma_coll_pattern_t vkrdma_coll_choose(vkrdma_coll_args_t *args);

/* The first tag of a call that has a pattern. Each MPI has its own. */
int vkrdma_coll_take_tags(const vkrdma_coll_args_t *args,
                          vkrdma_coll_pattern_t pattern);

/* For buffers that have been examined. NULL if there is no memory. */
vkrdma_coll_plan_t *vkrdma_coll_plan_create(const vkrdma_coll_args_t *args,
                                            vkrdma_coll_pattern_t pattern);

void vkrdma_coll_plan_free(vkrdma_coll_plan_t *plan);

/* Check its ranges again, for another start of a persistent call. */
ucs_status_t vkrdma_coll_plan_check(const vkrdma_coll_plan_t *plan);

/* The length of the longest of some blocks. */
size_t vkrdma_coll_longest(const vkrdma_coll_block_t *blocks, int count);

#endif
