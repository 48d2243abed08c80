/*
 * The parts of the driver, which starts workers and collects their results.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BENCH_DRIVER_H_
#define VKRDMA_BENCH_DRIVER_H_

#include "bench.h"

#include <sys/types.h>

#define OPTIONS_SIZES_MAX      64
#define OPTIONS_COLLECTIVE_MAX (64 * MIB) /* Unless sizes are given */

typedef struct {
    uint64_t benchmarks, memories, contenders; /* BENCH_BIT of each */
    size_t sizes[OPTIONS_SIZES_MAX];           /* Ascending */
    unsigned size_count;
    int sizes_given; /* Else each benchmark takes those that suit it */
    double seconds, timeout;
    int gpus[2];    /* Of even and of odd ranks */
    unsigned ranks; /* Of the collectives */
    int quick;      /* Smaller defaults, and no targets or cliffs */
    const char *csv;
} options_t;

/* The workers of one contender: a pair, or the ranks of an MPI job */
typedef struct {
    bench_role_t role; /* What they have in common */
    unsigned count;    /* Of running workers */
    int fds[BENCH_RANKS_MAX];
    pid_t pids[BENCH_RANKS_MAX]; /* Of those that are this process's children */
    pid_t mpirun;
} team_t;

/* Exits on --help and on bad options. */
void options_parse(int argc, char **argv, options_t *options);

/* On any outcome but OK and NOT_HERE, these two leave the team stopped. */
void team_start(team_t *team, const options_t *options,
                const bench_point_t *point, bench_result_t *result);
void team_run(team_t *team, const options_t *options,
              const bench_point_t *point, bench_result_t *result);
void team_stop(team_t *team, const options_t *options);

/* Send a worker its role, on the driver's end of its socket. */
void launch_instruct(const team_t *team, const options_t *options, int rank,
                     int fd);
/* Turn this process into the worker whose role waits on "fd". */
void launch_worker(int fd) __attribute__((noreturn));
/* The path of this program, and of the one that an MPI rank runs */
char *launch_self(void);
char *launch_mpi_worker(void);

/* Have mpirun start a team, and take a socket from each rank. */
void job_start(team_t *team, const options_t *options, bench_result_t *result);
/* Wait for mpirun, and end it if it takes longer; returns its wait status. */
int job_reap(team_t *team, double seconds);
/* The main() of a rank, until it has found the driver's socket by its name. */
void job_join(const char *name) __attribute__((noreturn));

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
