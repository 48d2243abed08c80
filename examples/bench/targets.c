/*
 * Sets a run's figures against the project's targets, which are ratios
 * within the run, and looks for cliffs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"

#include <stdio.h>

#define TARGETS_NO_WORSE 0.95
#define TARGETS_CLIFF    1.10
#define TARGETS_START_MS 20

typedef struct {
    benchmark_t benchmark;
    memory_t memory;
    size_t bytes;
    contender_t rival;
    memory_t rival_memory;
    double ratio;
} target_t;

#define TARGET_LATENCY(_memory, _rival, _bytes, _ratio) \
    { \
        BENCH_LATENCY, _memory, _bytes, _rival, _memory, _ratio \
    }

#define TARGET_MPI(_benchmark, _bytes, _rival, _ratio) \
    {_benchmark, \
     MEMORY_VULKAN, \
     _bytes, \
     _rival, \
     ((_rival) == CONTENDER_UCC) ? MEMORY_CUDA_MALLOC : MEMORY_VULKAN, \
     _ratio}, \
    { \
        _benchmark, MEMORY_CUDA_MALLOC, _bytes, _rival, MEMORY_CUDA_MALLOC, \
                _ratio \
    }

#define TARGET_VECTOR(_benchmark) \
    TARGET_MPI(_benchmark, 64 * KIB, CONTENDER_STAGED, 0.7), \
            TARGET_MPI(_benchmark, 4 * MIB, CONTENDER_STAGED, 3)

#define TARGET_LAVAPIPE(_benchmark, _bytes) \
    { \
        _benchmark, MEMORY_VULKAN, _bytes, CONTENDER_STAGED, MEMORY_VULKAN, \
                0.7 \
    }

static const target_t targets[] = {
        TARGET_LATENCY(MEMORY_VULKAN, CONTENDER_STAGED, 8, 12),
        TARGET_LATENCY(MEMORY_VULKAN, CONTENDER_STAGED, 4 * KIB, 5),
        TARGET_LATENCY(MEMORY_VULKAN, CONTENDER_STAGED, 64 * KIB, 2.2),
        TARGET_LATENCY(MEMORY_VULKAN, CONTENDER_STAGED, MIB, 6),
        TARGET_LATENCY(MEMORY_VULKAN, CONTENDER_STAGED, 64 * MIB, 65),
        TARGET_LATENCY(MEMORY_CUDA_VMM, CONTENDER_STOCK, 8, 50),
        TARGET_LATENCY(MEMORY_CUDA_VMM, CONTENDER_STOCK, MIB, 4),
        TARGET_LATENCY(MEMORY_CUDA_MALLOC, CONTENDER_STOCK, 8, 7),
        TARGET_LATENCY(MEMORY_CUDA_MALLOC, CONTENDER_STOCK, 64 * KIB, 5),
        TARGET_LATENCY(MEMORY_CUDA_MALLOC, CONTENDER_STOCK, MIB, 2),
        TARGET_LATENCY(MEMORY_HOST, CONTENDER_STOCK, 8, 0.97),
        {BENCH_BANDWIDTH, MEMORY_VULKAN, 64 * MIB, CONTENDER_STOCK,
         MEMORY_CUDA_MALLOC, 0.97},
        {BENCH_BANDWIDTH, MEMORY_CUDA_MALLOC, 64 * MIB, CONTENDER_STOCK,
         MEMORY_CUDA_MALLOC, 0.97},
        {BENCH_RATE, MEMORY_VULKAN, 8, CONTENDER_STOCK, MEMORY_CUDA_MALLOC, 3},
        TARGET_MPI(BENCH_ALLREDUCE, 4 * KIB, CONTENDER_STAGED, 0.9),
        TARGET_MPI(BENCH_ALLREDUCE, 64 * KIB, CONTENDER_STAGED, 0.9),
        TARGET_MPI(BENCH_ALLREDUCE, MIB, CONTENDER_STAGED, 0.9),
        TARGET_MPI(BENCH_ALLREDUCE, 16 * MIB, CONTENDER_UCC, 1),
        TARGET_MPI(BENCH_ALLREDUCE, 64 * MIB, CONTENDER_UCC, 1),
        TARGET_MPI(BENCH_ALLTOALL, 4 * KIB, CONTENDER_STAGED, 0.9),
        TARGET_MPI(BENCH_ALLTOALL, 64 * KIB, CONTENDER_STAGED, 0.9),
        TARGET_MPI(BENCH_ALLTOALL, MIB, CONTENDER_STAGED, 0.9),
        TARGET_MPI(BENCH_ALLTOALL, 64 * MIB, CONTENDER_UCC, 0.9),
        TARGET_VECTOR(BENCH_VECTOR_8),
        TARGET_VECTOR(BENCH_VECTOR_256),
        TARGET_VECTOR(BENCH_VECTOR_4K),
        TARGET_MPI(BENCH_TCP, 64 * KIB, CONTENDER_STAGED, 1),
        TARGET_MPI(BENCH_TCP, MIB, CONTENDER_STAGED, 1),
        TARGET_MPI(BENCH_TCP, 16 * MIB, CONTENDER_STAGED, 1)};

/* Latency is set against host buffers, since lavapipe's memory is the host's */
static const target_t targets_lavapipe[] = {
        {BENCH_LATENCY, MEMORY_VULKAN, 8, CONTENDER_STOCK, MEMORY_HOST, 0.5},
        {BENCH_LATENCY, MEMORY_VULKAN, 16 * MIB, CONTENDER_STOCK, MEMORY_HOST,
         1},
        TARGET_LAVAPIPE(BENCH_ALLREDUCE, 32 * MIB),
        TARGET_LAVAPIPE(BENCH_IALLREDUCE, 32 * MIB),
        TARGET_LAVAPIPE(BENCH_VECTOR_8, MIB),
        TARGET_LAVAPIPE(BENCH_VECTOR_256, MIB),
        TARGET_LAVAPIPE(BENCH_VECTOR_4K, MIB),
        TARGET_LAVAPIPE(BENCH_TCP, 4 * MIB)};

/* How many times better than the rival vk_rdma was; 0 if either is missing. */
static double targets_ratio(const target_t *target)
{
    double ours   = report_median(target->benchmark, target->memory,
                                  CONTENDER_VK_RDMA, target->bytes);
    double theirs = report_median(target->benchmark, target->rival_memory,
                                  target->rival, target->bytes);

    if ((ours <= 0) || (theirs <= 0)) {
        return 0;
    }

    return ((target->benchmark == BENCH_LATENCY) ||
            (bench_workers(target->benchmark) != WORKERS_PAIR)) ?
                   theirs / ours :
                   ours / theirs;
}

static void targets_print_one(const target_t *target, const char *remark)
{
    double ratio = targets_ratio(target);

    if (ratio > 0) {
        printf("  %-10s %-21s %8s %7.2fx %-6s (%gx: %s)%s\n",
               bench_names[target->benchmark], memory_names[target->memory],
               report_size(target->bytes), ratio,
               contender_names[target->rival], target->ratio,
               (ratio >= target->ratio) ? "met" : "MISSED", remark);
    }
}

static void targets_print_worst(const options_t *options, memory_t memory)
{
    target_t target = TARGET_LATENCY(memory, CONTENDER_STOCK, 0,
                                     TARGETS_NO_WORSE);
    target_t worst  = target;
    unsigned i, compared = 0, missed = 0;
    char remark[BENCH_NAME_MAX];
    double ratio;

    for (i = 0; i < options->size_count; ++i) {
        target.bytes = options->sizes[i];
        ratio        = targets_ratio(&target);
        if (ratio > 0) {
            missed += (ratio < target.ratio);
            if ((compared++ == 0) || (ratio < targets_ratio(&worst))) {
                worst = target;
            }
        }
    }

    snprintf(remark, sizeof(remark), " worst size; %u of %u miss", missed,
             compared);
    targets_print_one(&worst, remark);
}

/* Print each size that is slower than a larger one; returns their count. */
static unsigned targets_print_cliffs(const options_t *options, memory_t memory)
{
    size_t best_bytes = 0;
    double us, best   = 0;
    unsigned i, count = 0;

    for (i = options->size_count; i-- > 0;) {
        us = report_median(BENCH_LATENCY, memory, CONTENDER_VK_RDMA,
                           options->sizes[i]);
        if ((us > 0) && ((best == 0) || (us < best))) {
            best       = us;
            best_bytes = options->sizes[i];
        } else if (us > TARGETS_CLIFF * best) {
            printf("  %-21s %8s takes %.2f us, ", memory_names[memory],
                   report_size(options->sizes[i]), us);
            printf("%s only %.2f\n", report_size(best_bytes), best);
            ++count;
        }
    }

    return count;
}

static void targets_print_ratios(const options_t *options)
{
    unsigned i;

    if (report_has_device("llvmpipe")) {
        puts("\nvk_rdma against its rivals (the target for lavapipe)");
        for (i = 0; i < BENCH_COUNT(targets_lavapipe); ++i) {
            targets_print_one(&targets_lavapipe[i],
                              (targets_lavapipe[i].rival_memory ==
                               MEMORY_HOST) ?
                                      " on host buffers" :
                                      "");
        }
        return;
    }

    puts("\nvk_rdma against its rivals (the target for an H100). Two processes "
         "on one GPU\ncost stock UCX a context switch, which '+host' and "
         "separate GPUs do not pay.");
    for (i = 0; i < BENCH_COUNT(targets); ++i) {
        targets_print_one(&targets[i], "");
    }

    for (i = 0; i < MEMORY_LAST; ++i) {
        if (memory_is_cuda(i)) {
            targets_print_worst(options, i);
        }
    }
}

static void targets_print_startup(void)
{
    double ours   = report_median(BENCH_STARTUP, MEMORY_HOST, CONTENDER_VK_RDMA,
                                  0);
    double theirs = report_median(BENCH_STARTUP, MEMORY_HOST, CONTENDER_STOCK,
                                  0);

    if ((ours > 0) && (theirs > 0)) {
        printf("  startup    %+.1f ms on stock's (under %d: %s)\n",
               ours - theirs, TARGETS_START_MS,
               (ours - theirs < TARGETS_START_MS) ? "met" : "MISSED");
    }
}

void targets_print(const options_t *options)
{
    unsigned i, cliffs = 0;

    if (options->quick ||
        !(options->contenders & BENCH_BIT(CONTENDER_VK_RDMA))) {
        return;
    }

    if (options->contenders &
        (BENCH_BIT(CONTENDER_STAGED) | BENCH_BIT(CONTENDER_STOCK) |
         BENCH_BIT(CONTENDER_UCC))) {
        targets_print_ratios(options);
        targets_print_startup();
    }

    if (options->benchmarks & BENCH_BIT(BENCH_LATENCY)) {
        puts("\nCliffs: sizes at which vk_rdma is over 10% slower than at a "
             "larger one");
        for (i = 0; i < MEMORY_LAST; ++i) {
            cliffs += targets_print_cliffs(options, i);
        }
        fputs((cliffs == 0) ? "  none\n" : "", stdout);
    }
}
