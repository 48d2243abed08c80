/*
 * Rows for collectives: blocking, non-blocking and persistent.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "trial.h"

#include <stdlib.h>

#define COLLECTIVE(_blocking, _nonblocking, ...) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (t->form == FORM_BLOCKING) { \
            MPI_##_blocking(__VA_ARGS__, t->comm); \
        } else if (t->form == FORM_NONBLOCKING) { \
            MPI_##_nonblocking(__VA_ARGS__, t->comm, &request); \
        } else { \
            MPI_##_blocking##_init(__VA_ARGS__, t->comm, MPI_INFO_NULL, \
                                   &request); \
        } \
        trial_finish(t, &request); \
    } while (0)

#define A       (t->in_place ? MPI_IN_PLACE : t->a)
#define ROOT_A  ((t->in_place && is_root(t)) ? MPI_IN_PLACE : t->a)
#define ROOT_B  ((t->in_place && is_root(t)) ? MPI_IN_PLACE : t->b)
#define A_BLOCK t->count, t->a_type
#define B_BLOCK t->count, t->b_type

#define SOME (ON_WORLD | ON_INTERCOMM)
#define MOST (ON_WORLD | IN_PLACE)
#define EACH (ON_WORLD | IN_PLACE | ON_INTERCOMM)
#define NEAR (ON_CART | ON_GRAPH | ON_DIST_GRAPH)

/* Open MPI's reductions overrun their heap, on host buffers too, if the data of
 * a type does not begin at its start. */
#define REDUCIBLE (TYPE_INT | TYPE_VECTOR | TYPE_STRUCT)

/* Unequal blocks in reverse order, with gaps between them. */
typedef struct blocks {
    int counts[TRIAL_RANKS_MAX];
    int displs[TRIAL_RANKS_MAX];
    int bytes[TRIAL_RANKS_MAX];
    MPI_Aint offsets[TRIAL_RANKS_MAX];
    MPI_Datatype a_types[TRIAL_RANKS_MAX], b_types[TRIAL_RANKS_MAX];
} blocks_t;

static int uneven(const trial_t *t, int index)
{
    return t->count - ((t->count > 1) && (index % 2));
}

/* Block i has uneven(shift + i * step) elements. */
static blocks_t make_blocks(const trial_t *t, int n, int shift, int step)
{
    blocks_t blocks;

    for (int i = 0; i < n; i++) {
        blocks.counts[i]  = uneven(t, shift + (i * step));
        blocks.displs[i]  = (n - 1 - i) * (t->count + 1);
        blocks.offsets[i] = blocks.displs[i] * t->extent;
        blocks.bytes[i]   = (int)blocks.offsets[i];
        blocks.a_types[i] = t->a_type;
        blocks.b_types[i] = t->b_type;
    }
    return blocks;
}

/* The last rank; between groups, the first of the group of even ranks. */
static int root(const trial_t *t)
{
    int inter;

    MPI_Comm_test_inter(t->comm, &inter);
    if (!inter) {
        return t->peers - 1;
    }
    return (job_rank % 2) ? 0 : (job_rank == 0) ? MPI_ROOT : MPI_PROC_NULL;
}

static int is_root(const trial_t *t)
{
    return t->rank == root(t);
}

static void bcast(trial_t *t)
{
    COLLECTIVE(Bcast, Ibcast, t->b, B_BLOCK, root(t));
}

static void gather(trial_t *t)
{
    COLLECTIVE(Gather, Igather, ROOT_A, A_BLOCK, t->b, B_BLOCK, root(t));
}

/* Open MPI copies to and from MPI_PACKED by a path of its own. */
static void gather_packed(trial_t *t)
{
    COLLECTIVE(Gather, Igather, t->a, A_BLOCK, t->c, t->bytes, MPI_PACKED,
               root(t));
    COLLECTIVE(Scatter, Iscatter, t->c, t->bytes, MPI_PACKED, t->b, B_BLOCK,
               root(t));
}

static void gatherv(trial_t *t)
{
    blocks_t v = make_blocks(t, t->peers, 0, 1);

    COLLECTIVE(Gatherv, Igatherv, ROOT_A, uneven(t, t->rank), t->a_type, t->b,
               v.counts, v.displs, t->b_type, root(t));
}

static void scatter(trial_t *t)
{
    COLLECTIVE(Scatter, Iscatter, t->a, A_BLOCK, ROOT_B, B_BLOCK, root(t));
}

static void scatterv(trial_t *t)
{
    blocks_t v = make_blocks(t, t->peers, 0, 1);

    COLLECTIVE(Scatterv, Iscatterv, t->a, v.counts, v.displs, t->a_type, ROOT_B,
               uneven(t, t->rank), t->b_type, root(t));
}

static void allgather(trial_t *t)
{
    COLLECTIVE(Allgather, Iallgather, A, A_BLOCK, t->b, B_BLOCK);
}

static void allgatherv(trial_t *t)
{
    blocks_t v = make_blocks(t, t->peers, 0, 1);

    COLLECTIVE(Allgatherv, Iallgatherv, A, uneven(t, t->rank), t->a_type, t->b,
               v.counts, v.displs, t->b_type);
}

static void alltoall(trial_t *t)
{
    COLLECTIVE(Alltoall, Ialltoall, A, A_BLOCK, t->b, B_BLOCK);
}

static void alltoallv(trial_t *t)
{
    blocks_t v = make_blocks(t, t->peers, t->rank, 1);

    COLLECTIVE(Alltoallv, Ialltoallv, A, v.counts, v.displs, t->a_type, t->b,
               v.counts, v.displs, t->b_type);
}

static void alltoallw(trial_t *t)
{
    blocks_t v = make_blocks(t, t->peers, t->rank, 1);

    COLLECTIVE(Alltoallw, Ialltoallw, A, v.counts, v.bytes, v.a_types, t->b,
               v.counts, v.bytes, v.b_types);
}

/* No rank has more than two neighbours. */
static void near_allgather(trial_t *t)
{
    COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, t->a, A_BLOCK, t->b,
               B_BLOCK);
}

static void near_allgatherv(trial_t *t)
{
    blocks_t v = make_blocks(t, 2, 1, 0);

    COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, t->a, v.counts[0],
               t->a_type, t->b, v.counts, v.displs, t->b_type);
}

static void near_alltoall(trial_t *t)
{
    COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, t->a, A_BLOCK, t->b,
               B_BLOCK);
}

static void near_alltoallv(trial_t *t)
{
    blocks_t v = make_blocks(t, 2, 1, 0);

    COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, t->a, v.counts,
               v.displs, t->a_type, t->b, v.counts, v.displs, t->b_type);
}

static void near_alltoallw(trial_t *t)
{
    blocks_t v = make_blocks(t, 2, 1, 0);

    COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, t->a, v.counts,
               v.offsets, v.a_types, t->b, v.counts, v.offsets, v.b_types);
}

/* Adds byte by byte, in any datatype. It must be given host memory. */
static void add_bytes(void *in, void *inout, int *count, MPI_Datatype *type)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};
    int size, position = 0;
    uint8_t *packed;

    job_require((vkrdma_query(inout, &attr) == UCS_OK) &&
                (attr.kind == VKRDMA_KIND_HOST));
    MPI_Pack_size(*count, *type, MPI_COMM_SELF, &size);
    packed = job_alloc(2 * (size_t)size, 0);
    MPI_Pack(in, *count, *type, packed, 2 * size, &position, MPI_COMM_SELF);
    MPI_Pack(inout, *count, *type, packed, 2 * size, &position, MPI_COMM_SELF);
    for (int i = 0; i < size; i++) {
        packed[i] += packed[size + i];
    }
    position = 0;
    MPI_Unpack(packed, size, &position, inout, *count, *type, MPI_COMM_SELF);
    free(packed);
}

/* Built in for MPI_INT, and the program's own for a derived type. */
static MPI_Op operation(const trial_t *t)
{
    static MPI_Op own;

    if (!own) {
        MPI_Op_create(add_bytes, 1, &own);
    }
    return (t->type != MPI_INT) ? own : t->in_place ? MPI_MAX : MPI_SUM;
}

#define REDUCTION t->count, t->type, operation(t)

static void reduce(trial_t *t)
{
    COLLECTIVE(Reduce, Ireduce, ROOT_A, t->b, REDUCTION, root(t));
}

static void allreduce(trial_t *t)
{
    COLLECTIVE(Allreduce, Iallreduce, A, t->b, REDUCTION);
}

/* A predefined type with a gap. */
static void maxloc(trial_t *t)
{
    COLLECTIVE(Allreduce, Iallreduce, A, t->b, t->count / 2, MPI_SHORT_INT,
               MPI_MAXLOC);
}

static void scan(trial_t *t)
{
    COLLECTIVE(Scan, Iscan, A, t->b, REDUCTION);
}

static void exscan(trial_t *t)
{
    COLLECTIVE(Exscan, Iexscan, A, t->b, REDUCTION);
}

static void reduce_scatter(trial_t *t)
{
    blocks_t v = make_blocks(t, t->peers, 0, 1);

    COLLECTIVE(Reduce_scatter, Ireduce_scatter, A, t->b, v.counts, t->type,
               operation(t));
}

static void reduce_scatter_block(trial_t *t)
{
    COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, A, t->b, REDUCTION);
}

static void reduce_local(trial_t *t)
{
    MPI_Reduce_local(t->a, t->b, REDUCTION);
}

const row_t collective_rows[] = {
        {"Bcast", bcast, FORMS_THREE, SOME, TYPES_ALL},
        {"Gather", gather, FORMS_THREE, EACH, TYPES_ALL},
        {"Gather+Scatter:packed", gather_packed, FORMS_TWO, ON_WORLD, TYPE_INT},
        {"Gatherv", gatherv, FORMS_THREE, EACH, TYPES_ALL},
        {"Scatter", scatter, FORMS_THREE, EACH, TYPES_ALL},
        {"Scatterv", scatterv, FORMS_THREE, EACH, TYPES_ALL},
        {"Allgather", allgather, FORMS_THREE, EACH, TYPES_ALL},
        {"Allgatherv", allgatherv, FORMS_THREE, EACH, TYPES_ALL},
        {"Alltoall", alltoall, FORMS_THREE, EACH, TYPES_ALL},
        {"Alltoallv", alltoallv, FORMS_THREE, EACH, TYPES_ALL},
        {"Alltoallw", alltoallw, FORMS_THREE, EACH, TYPES_ALL},
        {"Neighbor_allgather", near_allgather, FORMS_THREE, NEAR, TYPES_ALL},
        {"Neighbor_allgatherv", near_allgatherv, FORMS_THREE, NEAR, TYPES_ALL},
        {"Neighbor_alltoall", near_alltoall, FORMS_THREE, NEAR, TYPES_ALL},
        {"Neighbor_alltoallv", near_alltoallv, FORMS_THREE, NEAR, TYPES_ALL},
        {"Neighbor_alltoallw", near_alltoallw, FORMS_THREE, NEAR, TYPES_ALL},
        {"Reduce", reduce, FORMS_THREE, EACH, REDUCIBLE},
        {"Allreduce", allreduce, FORMS_THREE, EACH, REDUCIBLE},
        {"Allreduce:maxloc", maxloc, FORMS_THREE, MOST, TYPE_INT, 1000},
        {"Scan", scan, FORMS_THREE, MOST, REDUCIBLE},
        {"Exscan", exscan, FORMS_THREE, MOST, REDUCIBLE},
        {"Reduce_scatter", reduce_scatter, FORMS_THREE, MOST, REDUCIBLE},
        {"Reduce_scatter_block", reduce_scatter_block, FORMS_THREE, MOST,
         REDUCIBLE},
        {"Reduce_local", reduce_local, FORM_BLOCKING, ON_WORLD, TYPES_RELATIVE},
        {NULL}};
