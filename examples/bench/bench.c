/*
 * Names, time and statistics.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "bench.h"

#include <stdlib.h>
#include <time.h>

const char *const bench_names[]     = {"latency",      "bandwidth",  "rate",
                                       "latency-busy", "first-use",  "registration",
                                       "allreduce",    "iallreduce", "alltoall",
                                       "allgather",    "bcast",      "send",
                                       "vector-8",     "vector-256", "vector-4k",
                                       "tcp",          "startup",    "footprint"};
const char *const bench_units[]     = {"us", "GB/s", "M/s", "us", "us", "us",
                                       "us", "us",   "us",  "us", "us", "us",
                                       "us", "us",   "us",  "us", "ms", "MiB"};
const char *const contender_names[] = {"vk_rdma", "staged", "stock", "ucc",
                                       "floor"};

#define BENCH_KIND(_kind, _name) \
    [_kind] = (_name), [MEMORY_KINDS + (_kind)] = (_name "+host")

const char *const memory_names[MEMORY_LAST] = {
        [MEMORY_HOST] = "host",
        BENCH_KIND(MEMORY_VULKAN, "vulkan"),
        BENCH_KIND(MEMORY_CUDA_MALLOC, "cuda-malloc"),
        BENCH_KIND(MEMORY_CUDA_VMM, "cuda-vmm"),
        BENCH_KIND(MEMORY_CUDA_VMM_PRIVATE, "cuda-vmm-private"),
        BENCH_KIND(MEMORY_CUDA_POOL, "cuda-pool"),
        BENCH_KIND(MEMORY_CUDA_POOL_SHARED, "cuda-pool-shared"),
        BENCH_KIND(MEMORY_CUDA_MANAGED, "cuda-managed"),
        BENCH_KIND(MEMORY_CUDA_PINNED, "cuda-pinned"),
        BENCH_KIND(MEMORY_CUDA_EXTERNAL, "cuda-external")};

double bench_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (1e-9 * (double)now.tv_nsec);
}

static int bench_compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;

    return (x > y) - (x < y);
}

void bench_summarize(double *samples, unsigned count, bench_result_t *result)
{
    qsort(samples, count, sizeof(*samples), bench_compare);
    result->samples = count;
    result->median  = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    result->low     = samples[count / 10];
    result->high    = samples[count - 1 - (count / 10)];
}
