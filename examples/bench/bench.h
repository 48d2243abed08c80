/*
 * What the driver of vkrdma-bench and its worker processes have in common: the
 * driver sends every worker of a team a point, and each answers with a result.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BENCH_H_
#define VKRDMA_BENCH_H_

#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

#define BENCH_BIT(_i)       (UINT64_C(1) << (_i))
#define BENCH_COUNT(_array) (sizeof(_array) / sizeof(*(_array)))
#define BENCH_NAME_MAX      128
#define BENCH_RANKS_MAX     64
#define BENCH_WORKER_OPTION "--worker"
#define BENCH_RANK_OPTION   "--rank"

typedef enum {
    BENCH_LATENCY,
    BENCH_BANDWIDTH,
    BENCH_RATE,
    BENCH_BUSY,
    BENCH_FIRST_USE,
    BENCH_REGISTRATION,
    BENCH_ALLREDUCE,
    BENCH_IALLREDUCE,
    BENCH_ALLTOALL,
    BENCH_ALLGATHER,
    BENCH_BCAST,
    BENCH_SEND, /* From here on they are ping-pongs of MPI */
    BENCH_VECTOR_8,
    BENCH_VECTOR_256,
    BENCH_VECTOR_4K,
    BENCH_TCP,
    BENCH_STARTUP, /* From here on they have no size */
    BENCH_FOOTPRINT,
    BENCH_LAST
} benchmark_t;

typedef enum {
    MEMORY_HOST,
    MEMORY_VULKAN,
    MEMORY_CUDA_MALLOC,
    MEMORY_CUDA_VMM,
    MEMORY_CUDA_VMM_PRIVATE,
    MEMORY_CUDA_POOL,
    MEMORY_CUDA_POOL_SHARED,
    MEMORY_CUDA_MANAGED,
    MEMORY_CUDA_PINNED,
    MEMORY_CUDA_EXTERNAL,
    MEMORY_KINDS,
    /* MEMORY_KINDS + kind is that kind in one worker and host in the other */
    MEMORY_LAST = 2 * MEMORY_KINDS
} memory_t;

typedef enum {
    CONTENDER_VK_RDMA,
    CONTENDER_STAGED,
    CONTENDER_STOCK,
    CONTENDER_UCC,
    CONTENDER_FLOOR,
    CONTENDER_LAST
} contender_t;

typedef enum {
    WORKERS_PAIR,
    WORKERS_MPI,
    WORKERS_MPI_OVER_TCP,
    WORKERS_LAST
} workers_t;

typedef enum {
    OUTCOME_OK,
    OUTCOME_NOT_HERE,  /* This benchmark cannot run on this memory */
    OUTCOME_ABSENT,    /* The contender cannot carry this memory */
    OUTCOME_NO_DRIVER, /* No contender can carry memory of this API */
    OUTCOME_FAILED
} outcome_t;

/* A worker's first message */
typedef struct {
    contender_t contender;
    memory_t memory; /* Of the first point; an MPI job keeps to it */
    size_t bytes_max;
    workers_t workers;
    int rank, ranks;
    int peer_fd;  /* Of a pair */
    int gpu;      /* Index, or -1 for the default */
    int own_core; /* Spinning delays nobody */
} bench_role_t;

typedef struct {
    benchmark_t benchmark;
    memory_t memory;
    contender_t contender;
    size_t bytes;
    unsigned ranks;
    double seconds;
} bench_point_t;

typedef struct {
    outcome_t outcome;
    double median, low, high; /* 50th, 10th and 90th percentile */
    unsigned samples;
    uint64_t counters; /* BENCH_BIT of those that rose */
    char device[BENCH_NAME_MAX];
    char note[2 * BENCH_NAME_MAX]; /* The route, or what went wrong */
} bench_result_t;

extern const char *const bench_names[BENCH_LAST];
extern const char *const bench_units[BENCH_LAST];
extern const char *const memory_names[MEMORY_LAST];
extern const char *const contender_names[CONTENDER_LAST];

static inline workers_t bench_workers(benchmark_t benchmark)
{
    return (benchmark == BENCH_TCP) ? WORKERS_MPI_OVER_TCP :
           ((benchmark >= BENCH_ALLREDUCE) && (benchmark < BENCH_TCP)) ?
                                      WORKERS_MPI :
                                      WORKERS_PAIR;
}

static inline int bench_is_mpi_message(benchmark_t benchmark)
{
    return (benchmark >= BENCH_SEND) && (benchmark <= BENCH_TCP);
}

static inline memory_t memory_kind(memory_t memory)
{
    return (memory_t)(memory % MEMORY_KINDS);
}

static inline int memory_is_cuda(memory_t memory)
{
    return memory_kind(memory) >= MEMORY_CUDA_MALLOC;
}

/* Seconds since a fixed moment */
double bench_now(void);

/* Fill in the statistics of a result. The samples get sorted. */
void bench_summarize(double *samples, unsigned count, bench_result_t *result);

/* The main() of one of a pair, which talks to the driver on "fd". */
int measure_main(int fd);

#endif
