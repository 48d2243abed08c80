/*
 * vkrdma-bench-mpi: a worker that is an MPI rank, and measures collectives and
 * messages of floats. A sample is the time of the slowest rank, from a barrier.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COLLECTIVE_SAMPLES_MIN 3
#define COLLECTIVE_SAMPLES_MAX 100000
#define COLLECTIVE_GUARD       64 /* Floats after a result that must stay 0 */
#define COLLECTIVE_PIECE       (BUFFER_SCRATCH / sizeof(float))

/* One call, as this rank sees it. Its counts are of floats. */
typedef struct {
    benchmark_t benchmark;
    int count;             /* As MPI is told */
    size_t sent, received; /* In all */
    int fell_back;         /* Open MPI has run a call that was meant for UCC */
    size_t block;          /* Of a message, which has every other; or 0 */
    MPI_Datatype type;     /* Of a message, which is one of these */
} collective_t;

static struct {
    buffer_t send, recv;
    buffer_t host_send, host_recv; /* For staging by hand */
    const char *device;
    double samples[COLLECTIVE_SAMPLES_MAX];
} collective;

/* Whole numbers above 0, so small that their sum is exact in any order */
static inline uint32_t collective_input(size_t rank, size_t index)
{
    return 1 + ((uint32_t)((index + (rank * 0x5bd1e995)) * 0x9e3779b1) >> 16);
}

static float collective_expected(const collective_t *c, size_t index)
{
    size_t count = c->count, rank;
    uint32_t sum = 0;

    if (index >= c->received) {
        return 0;
    }

    if (bench_is_mpi_message(c->benchmark)) {
        return ((c->block == 0) || (((index / c->block) % 2) == 0)) ?
                       (float)collective_input(worker_role.rank ^ 1, index) :
                       0;
    }

    switch (c->benchmark) {
    case BENCH_ALLTOALL:
        return (float)collective_input(index / count,
                                       (worker_role.rank * count) +
                                               (index % count));
    case BENCH_ALLGATHER:
        return (float)collective_input(index / count, index % count);
    case BENCH_BCAST:
        return (float)collective_input(0, index);
    default:
        for (rank = 0; rank < (size_t)worker_role.ranks; ++rank) {
            sum += collective_input(rank, index);
        }
        return (float)sum;
    }
}

static void collective_fill(const buffer_t *buffer)
{
    float *values = buffer->ops->scratch();
    size_t total  = buffer->length / sizeof(float);
    size_t start, count, i;

    for (start = 0; start < total; start += count) {
        count = bench_min(COLLECTIVE_PIECE, total - start);
        for (i = 0; i < count; ++i) {
            values[i] = (float)collective_input(worker_role.rank, start + i);
        }
        buffer->ops->write(buffer, start * sizeof(float),
                           count * sizeof(float));
    }
}

static void collective_clear(const collective_t *c)
{
    const buffer_t *buffer = &collective.recv;
    size_t end             = (c->received + COLLECTIVE_GUARD) * sizeof(float);
    size_t offset;

    memset(buffer->ops->scratch(), 0, bench_min(BUFFER_SCRATCH, end));
    for (offset = 0; offset < end; offset += BUFFER_SCRATCH) {
        buffer->ops->write(buffer, offset,
                           bench_min(BUFFER_SCRATCH, end - offset));
    }

    if (worker_role.contender == CONTENDER_STAGED) {
        memset(collective.host_recv.address, 0, end);
    }
}

static void collective_verify(const collective_t *c)
{
    const buffer_t *buffer = &collective.recv;
    const float *values    = buffer->ops->scratch();
    size_t total           = c->received + COLLECTIVE_GUARD;
    size_t start, count, i;

    for (start = 0; start < total; start += count) {
        count = bench_min(COLLECTIVE_PIECE, total - start);
        buffer->ops->read(buffer, start * sizeof(float), count * sizeof(float));
        for (i = 0; i < count; ++i) {
            if (values[i] != collective_expected(c, start + i)) {
                worker_quit(OUTCOME_FAILED,
                            "wrong bytes on rank %d: float %zu is %g, not %g",
                            worker_role.rank, start + i, values[i],
                            collective_expected(c, start + i));
            }
        }
    }
}

/* Each even rank exchanges messages with the next, if there is one. */
static collective_t collective_of_message(benchmark_t benchmark, size_t floats)
{
    const size_t bytes = (benchmark == BENCH_VECTOR_8)   ? 8 :
                         (benchmark == BENCH_VECTOR_256) ? 256 :
                         (benchmark == BENCH_VECTOR_4K)  ? (4 * KIB) :
                                                           0;
    collective_t c     = {benchmark,
                          .block = bench_min(floats, bytes / sizeof(float))};

    if (c.block == 0) {
        MPI_Type_contiguous((int)floats, MPI_FLOAT, &c.type);
    } else {
        MPI_Type_vector((int)(floats / c.block), (int)c.block, 2 * (int)c.block,
                        MPI_FLOAT, &c.type);
        floats = 2 * (floats - (floats % c.block));
    }

    MPI_Type_commit(&c.type);
    c.sent = c.received = ((worker_role.rank ^ 1) < worker_role.ranks) ?
                                  floats :
                                  0;
    return c;
}

/* A point's size is that of a whole result, to which every rank gives a float
 * at least. */
static collective_t collective_of(const bench_point_t *point)
{
    size_t whole = bench_max(1, point->bytes / sizeof(float));
    size_t ranks = worker_role.ranks;
    size_t part  = bench_max(1, whole / ranks);
    int is_root  = (worker_role.rank == 0);

    if (bench_is_mpi_message(point->benchmark)) {
        return collective_of_message(point->benchmark, whole);
    }

    switch (point->benchmark) {
    case BENCH_ALLTOALL:
        return (collective_t){point->benchmark, (int)part, part * ranks,
                              part * ranks};
    case BENCH_ALLGATHER:
        return (collective_t){point->benchmark, (int)part, part, part * ranks};
    case BENCH_BCAST:
        return (collective_t){point->benchmark, (int)whole, is_root ? whole : 0,
                              is_root ? 0 : whole};
    default:
        return (collective_t){point->benchmark, (int)whole, whole, whole};
    }
}

static void collective_call(const collective_t *c, void *send, void *recv)
{
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request request;

    switch (c->benchmark) {
    case BENCH_IALLREDUCE:
        MPI_Iallreduce(send, recv, c->count, MPI_FLOAT, MPI_SUM, world,
                       &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case BENCH_ALLTOALL:
        MPI_Alltoall(send, c->count, MPI_FLOAT, recv, c->count, MPI_FLOAT,
                     world);
        break;
    case BENCH_ALLGATHER:
        MPI_Allgather(send, c->count, MPI_FLOAT, recv, c->count, MPI_FLOAT,
                      world);
        break;
    case BENCH_BCAST:
        MPI_Bcast((c->sent > 0) ? send : recv, c->count, MPI_FLOAT, 0, world);
        break;
    default:
        MPI_Allreduce(send, recv, c->count, MPI_FLOAT, MPI_SUM, world);
    }
}

static void collective_call_staged(const collective_t *c)
{
    void *send = collective.host_send.address;
    void *recv = collective.host_recv.address;

    RDMA_CHECK(vkrdma_memcpy(send, collective.send.address,
                             c->sent * sizeof(float)));
    collective_call(c, send, recv);
    RDMA_CHECK(vkrdma_memcpy(collective.recv.address, recv,
                             c->received * sizeof(float)));
}

/* By hand, the gaps travel between the GPU and the host too. */
static void collective_message(const collective_t *c, int sends)
{
    const int staged  = (worker_role.contender == CONTENDER_STAGED);
    const size_t size = c->sent * sizeof(float);
    char *own  = sends ? collective.send.address : collective.recv.address;
    char *host = sends ? collective.host_send.address :
                         collective.host_recv.address;

    if (sends) {
        RDMA_CHECK(staged ? vkrdma_memcpy(host, own, size) : UCS_OK);
        MPI_Send(staged ? host : own, 1, c->type, worker_role.rank ^ 1, 0,
                 MPI_COMM_WORLD);
    } else {
        MPI_Recv(staged ? host : own, 1, c->type, worker_role.rank ^ 1, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        RDMA_CHECK(staged ? vkrdma_memcpy(own, host, size) : UCS_OK);
    }
}

/* Half a round trip, as the rank that begins it sees it. */
static double collective_ping_pong(const collective_t *c)
{
    const int begins   = ((worker_role.rank % 2) == 0);
    const double start = bench_now();

    if (c->sent != 0) {
        collective_message(c, begins);
        collective_message(c, !begins);
    }
    return begins ? (1e6 * (bench_now() - start) / 2) : 0;
}

/* Returns the microseconds that one call takes on this rank. */
static double collective_once(collective_t *c)
{
    uint64_t by_ucc;
    double seconds;

    MPI_Barrier(MPI_COMM_WORLD);
    if (bench_is_mpi_message(c->benchmark)) {
        return collective_ping_pong(c);
    }

    by_ucc  = rival_ucc_completed();
    seconds = bench_now();
    if (worker_role.contender == CONTENDER_STAGED) {
        collective_call_staged(c);
    } else {
        collective_call(c, collective.send.address, collective.recv.address);
    }

    seconds = bench_now() - seconds;
    c->fell_back |= (worker_role.contender == CONTENDER_UCC) &&
                    (rival_ucc_completed() == by_ucc);
    return 1e6 * seconds;
}

/* Sample in growing batches until rank 0's time is up; returns the count. */
static unsigned
collective_sample(collective_t *c, double seconds, unsigned batch)
{
    double start   = bench_now(), spent, fit;
    unsigned count = 0;

    while (batch > 0) {
        for (; batch > 0; --batch) {
            collective.samples[count++] = collective_once(c);
        }

        spent = bench_now() - start;
        fit   = bench_max(seconds - spent, 0) * count / spent;
        batch = (unsigned)bench_min(bench_min(fit, 4.0 * count),
                                    COLLECTIVE_SAMPLES_MAX - count);
        MPI_Bcast(&batch, 1, MPI_UNSIGNED, 0, MPI_COMM_WORLD);
    }

    return count;
}

static void
collective_measure(const bench_point_t *point, bench_result_t *result)
{
    const char *refusal = (worker_role.contender == CONTENDER_UCC) ?
                                  rival_ucc_refusal(point->memory) :
                                  NULL;
    collective_t c      = collective_of(point);
    unsigned count;

    if (refusal != NULL) {
        worker_decline(result, refusal);
        return;
    }

    /* The first call connects, imports and compiles, and may take any time */
    collective_once(&c);
    collective_sample(&c, point->seconds / 4, 1);
    collective_clear(&c);

    worker_counters();
    count = collective_sample(&c, point->seconds, COLLECTIVE_SAMPLES_MIN);
    result->counters = worker_counters();
    MPI_Allreduce(MPI_IN_PLACE, collective.samples, (int)count, MPI_DOUBLE,
                  MPI_MAX, MPI_COMM_WORLD);
    bench_summarize(collective.samples, count, result);
    snprintf(result->device, sizeof(result->device), "%s", collective.device);
    if (c.fell_back) {
        worker_decline(result, "Open MPI ran it without UCC");
    } else {
        collective_verify(&c);
    }

    if (bench_is_mpi_message(c.benchmark)) {
        MPI_Type_free(&c.type);
    }

    /* A rank that waits for the driver makes no progress for the others */
    MPI_Barrier(MPI_COMM_WORLD);
}

static void collective_allocate(void)
{
    size_t length = (2 * worker_role.bytes_max) +
                    ((worker_role.ranks + COLLECTIVE_GUARD) * sizeof(float));

    collective.send = buffer_create(worker_role.memory, length);
    collective.recv = buffer_create(worker_role.memory, length);
    buffer_publish(&collective.send);
    buffer_publish(&collective.recv);
    collective_fill(&collective.send);
    if (worker_role.contender == CONTENDER_STAGED) {
        collective.host_send = buffer_create(MEMORY_HOST, length);
        collective.host_recv = buffer_create(MEMORY_HOST, length);
    }
}

int main(int argc, char **argv)
{
    const memory_ops_t *ops;

    if ((argc != 3) || (strcmp(argv[1], BENCH_WORKER_OPTION) != 0)) {
        errx(EXIT_FAILURE, "this program is for vkrdma-bench to start");
    }

    /* UCC and UCX's CUDA transports take the context that MPI_Init finds */
    worker_begin((int)strtol(argv[2], NULL, 10));
    ops               = memory_ops_of(worker_role.memory);
    collective.device = ops->open();
    MPI_Init(&argc, &argv);
    collective_allocate();

    worker_answer(&(bench_result_t){OUTCOME_OK});
    worker_serve(collective_measure);

    host_ops.free(&collective.host_send);
    host_ops.free(&collective.host_recv);
    ops->free(&collective.send);
    ops->free(&collective.recv);
    MPI_Finalize();
    cuda_ops.close();
    vulkan_ops.close();
    return EXIT_SUCCESS;
}
