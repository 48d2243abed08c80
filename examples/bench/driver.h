/*
 * The parts of the driver, which starts workers and collects their results.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BENCH_DRIVER_H_
#define VKRDMA_BENCH_DRIVER_H_

#include "bench.h"

#include <sys/types.h>

#define OPTIONS_SIZES_MAX 64

typedef struct {
    uint64_t benchmarks, memories, contenders; /* BENCH_BIT of each */
    size_t sizes[OPTIONS_SIZES_MAX];           /* Ascending */
    unsigned size_count;
    int sizes_given; /* Else each benchmark takes those that suit it */
    double seconds, timeout;
    int gpus[2];
    int quick; /* Smaller defaults, and no targets or cliffs */
    const char *csv;
} options_t;

typedef struct {
    unsigned count; /* Of running workers */
    pid_t pids[2];
    int fds[2];
    contender_t contender;
    int cuda;
} pair_t;

/* Exits on --help and on bad options. */
void options_parse(int argc, char **argv, options_t *options);

/* On any outcome but OK and NOT_HERE, these two leave the pair stopped. */
void pair_start(pair_t *pair, const options_t *options,
                const bench_point_t *point, bench_result_t *result);
void pair_run(pair_t *pair, const options_t *options,
              const bench_point_t *point, bench_result_t *result);
void pair_stop(pair_t *pair, const options_t *options);

/* Bytes in use on all NVIDIA GPUs together, or a negative number. */
double footprint_read(void);

/* The file keeps what it holds until there is a result to put there. */
void report_open(const char *csv);
void report_add(const bench_point_t *point, const bench_result_t *result);
/* Print the tables; returns the count of rows. */
size_t report_close(void);
/* The median at a point, or 0 if it was not measured. */
double report_median(benchmark_t benchmark, memory_t memory,
                     contender_t contender, size_t bytes);
int report_has_device(const char *prefix);
/* "64 KiB"; valid until the next call. */
const char *report_size(size_t bytes);

void targets_print(const options_t *options);

#endif
