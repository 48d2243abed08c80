/*
 * The calls that the manual lists as zero-copy, and the counters' evidence that
 * they were. UCX's staging has a counter. A relay by Open MPI or by a wrapper
 * shows only as more work for the copy engines than the call accounts for.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "routes.h"

#include <fnmatch.h>
#include <string.h>

/* What a row copies beside its payload, such as the operands of an atomic */
#define SLACK 256

/* The root, or every rank, copies its own block within its GPU. */
typedef enum {
    OWN_NONE,
    OWN_ROOT,
    OWN_EACH
} own_t;

typedef struct {
    const char *pattern;
    unsigned variants;
    own_t own;
    int blocking_only;
} route_t;

typedef struct {
    int64_t staged; /* By UCX */
    int64_t copied; /* By the engines, for no transfer of UCX's */
} count_t;

#ifdef MPICH_VERSION
static const route_t routes[] = {
        {"@(Send|Ssend|Rsend|Recv|Sendrecv)", ON_WORLD},
        {"Bcast", ON_WORLD, OWN_NONE, 1},
        {"@(Gather|Scatter)", ON_WORLD | IN_PLACE, OWN_ROOT, 1},
        {"Allgather?(v)", ON_WORLD | IN_PLACE, OWN_EACH, 1},
        {"Alltoall?([vw])", ON_WORLD | IN_PLACE, OWN_EACH, 1}};
#else
static const route_t routes[] = {
        {"@(Send|Ssend|Rsend|Recv|Mrecv|Sendrecv|Psend)", ON_WORLD},
        {"@(Put|Get|Rput|Rget|Win_attach)", ON_WORLD},
        {"Bcast", ON_WORLD},
        {"@(Gather|Scatter)?(v)", ON_WORLD | IN_PLACE, OWN_ROOT},
        {"Allgather?(v)", ON_WORLD | IN_PLACE, OWN_EACH},
        {"Alltoall?([vw])", ON_WORLD | IN_PLACE, OWN_EACH},
        {"Neighbor_*", ON_CART}};
#endif

static count_t start;

static const route_t *find(const row_t *row)
{
    for (size_t i = 0; i < TEST_COUNT(routes); i++) {
        if (fnmatch(routes[i].pattern, row->name, FNM_EXTMATCH) == 0) {
            return &routes[i];
        }
    }
    return NULL;
}

static int64_t read_bytes(vkrdma_counter_t counter)
{
    uint64_t bytes;

    job_require(vkrdma_counter_read(counter, NULL, &bytes) == UCS_OK);
    return (int64_t)bytes;
}

static count_t count_now(void)
{
    int64_t staged = read_bytes(VKRDMA_COUNTER_STAGED);

    return (count_t){staged, read_bytes(VKRDMA_COUNTER_WINDOW) +
                                     read_bytes(VKRDMA_COUNTER_QUEUE) +
                                     read_bytes(VKRDMA_COUNTER_STREAM) +
                                     read_bytes(VKRDMA_COUNTER_NIC) -
                                     read_bytes(VKRDMA_COUNTER_PEER) - staged};
}

static int is_alltoall(const row_t *row)
{
    return fnmatch("Alltoall*", row->name, 0) == 0;
}

unsigned routes_variants(const row_t *row, form_t form)
{
    const route_t *route = find(row);

    if ((route == NULL) || (route->blocking_only && (form != FORM_BLOCKING))) {
        return 0;
    }

    /* A swap's scratch is Vulkan memory, which in the guest is a dma-buf that
     * the CUDA double cannot import */
    return row->variants & route->variants &
           ~((is_alltoall(row) && job_option("--cuda")) ? IN_PLACE : 0);
}

void routes_begin(void)
{
    start = count_now();
    MPI_Barrier(MPI_COMM_WORLD);
}

void routes_excuse(void (*copy)(trial_t *t), trial_t *t)
{
    int64_t before = count_now().copied;

    copy(t);
    start.copied += count_now().copied - before;
}

/* Two blocks change places by way of scratch on the GPU. With keys that takes
 * one more copy for each pair of ranks, and with messages two. */
static int swapped(const row_t *row, const trial_t *t)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_PEER_ROUTE};
    int by_keys;

    if (!t->in_place || !is_alltoall(row)) {
        return 0;
    }

    job_require(vkrdma_query(t->b, &attr) == UCS_OK);
    by_keys = (attr.peer_route != VKRDMA_PEER_ROUTE_STAGED);
    MPI_Allreduce(MPI_IN_PLACE, &by_keys, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return job_size * (job_size - 1) / (by_keys ? 2 : 1);
}

void routes_end(const row_t *row, const trial_t *t, const char *place)
{
    own_t own      = t->in_place ? OWN_NONE : find(row)->own;
    int64_t blocks = (own == OWN_EACH) ? job_size : (own == OWN_ROOT);
    int64_t starts = (t->form == FORM_PERSISTENT) ? 2 : 1;
    count_t moved;

    MPI_Barrier(MPI_COMM_WORLD);
    moved = count_now();
    moved.staged -= start.staged;
    moved.copied -= start.copied;
    MPI_Allreduce(MPI_IN_PLACE, &moved, 2, MPI_INT64_T, MPI_SUM,
                  MPI_COMM_WORLD);

    moved.copied -= starts * (blocks + swapped(row, t)) * t->bytes;
    if ((job_rank == 0) && ((moved.staged > SLACK) || (moved.copied > SLACK))) {
        job_fail("%s%s: %ld bytes were staged and %ld relayed, in blocks of %d",
                 place, t->in_place ? ", in place" : "", (long)moved.staged,
                 (long)moved.copied, t->bytes);
    }
}
