/*
 * vkrdma-bench: decides which points to measure, and in what order.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAIN_STARTS 5

typedef struct {
    options_t options;
    team_t team;
    double idle_footprint; /* Before the team started */
    uint64_t no_driver;    /* BENCH_BIT(memory) */
    uint64_t dropped;      /* BENCH_BIT(benchmark), for the current memory */
    unsigned done, total;  /* Of memories, over all contenders */
    workers_t workers;     /* Whose turn it is */
    int failed;
} run_t;

static int main_contends_in_mpi(contender_t contender, memory_t memory,
                                uint64_t benchmarks)
{
    switch (contender) {
    case CONTENDER_VK_RDMA:
        return memory <= MEMORY_CUDA_MALLOC;
    case CONTENDER_STAGED:
        return (memory == MEMORY_VULKAN) || (memory == MEMORY_CUDA_MALLOC);
    case CONTENDER_UCC:
        return (benchmarks % BENCH_BIT(BENCH_SEND)) &&
               ((memory == MEMORY_HOST) || (memory == MEMORY_CUDA_MALLOC));
    default:
        return 0;
    }
}

static int main_contends(contender_t contender, memory_t memory)
{
    switch (contender) {
    case CONTENDER_STAGED:
        return memory_kind(memory) == MEMORY_VULKAN;
    case CONTENDER_STOCK:
        return memory_kind(memory) != MEMORY_VULKAN;
    case CONTENDER_UCC:
        return 0;
    case CONTENDER_FLOOR:
        return memory <= MEMORY_CUDA_VMM;
    default:
        return 1;
    }
}

static int main_applies(const bench_point_t *point)
{
    int transfers = (point->contender != CONTENDER_FLOOR);
    int on_gpus   = (point->memory != MEMORY_HOST) &&
                  (point->memory < MEMORY_KINDS);
    int typical = (memory_kind(point->memory) <= MEMORY_CUDA_VMM);

    switch (point->benchmark) {
    case BENCH_BANDWIDTH:
        return on_gpus || typical;
    case BENCH_RATE:
        return point->memory < MEMORY_KINDS;
    case BENCH_BUSY:
        return transfers && on_gpus && typical;
    case BENCH_FIRST_USE:
        return transfers && on_gpus;
    case BENCH_REGISTRATION:
        return transfers && on_gpus && (point->contender != CONTENDER_STAGED);
    case BENCH_STARTUP:
        return transfers && (point->memory == MEMORY_HOST);
    case BENCH_FOOTPRINT:
        return transfers && (point->memory <= MEMORY_CUDA_MALLOC);
    default:
        return !bench_is_mpi_message(point->benchmark) ||
               ((point->contender != CONTENDER_UCC) && (point->ranks > 1));
    }
}

/* The sizes that say something, unless the user has chosen. */
static int main_size_suits(const bench_point_t *point)
{
    size_t bytes = point->bytes;

    if (bench_is_mpi_message(point->benchmark)) {
        return (bytes == 64 * KIB) || (bytes == MIB) || (bytes == 4 * MIB) ||
               (bytes == 16 * MIB);
    } else if (bench_workers(point->benchmark) != WORKERS_PAIR) {
        return (bytes == 8) || (bytes == 4 * KIB) || (bytes == 64 * KIB) ||
               (bytes == MIB) || (bytes == 16 * MIB) ||
               (bytes == OPTIONS_COLLECTIVE_MAX);
    }

    switch (point->benchmark) {
    case BENCH_LATENCY:
        return 1;
    case BENCH_BANDWIDTH:
        return (bytes >= 4 * KIB) && (__builtin_ctzl(bytes) % 2 == 0);
    case BENCH_RATE:
        return (bytes == 8) || (bytes == 512);
    case BENCH_BUSY:
        return (bytes == 8) || (bytes == 64 * KIB) || (bytes == 16 * MIB);
    default:
        return bytes == MIB;
    }
}

static void main_progress(const run_t *run, const bench_point_t *point)
{
    if (point == NULL) {
        fputs(isatty(STDERR_FILENO) ? "\r\033[K" : "", stderr);
    } else if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r\033[K[%u/%u] %s, %s: %s %s", run->done, run->total,
                contender_names[point->contender], memory_names[point->memory],
                bench_names[point->benchmark], report_size(point->bytes));
    }
}

/* Say why a point has no figure, and drop those that would end the same way. */
static void main_give_up(run_t *run, const bench_point_t *point,
                         const bench_result_t *result)
{
    const char *all = (run->workers != WORKERS_PAIR) ? "MPI's calls" : "all";
    unsigned memory;

    main_progress(run, NULL);
    if (result->outcome == OUTCOME_FAILED) {
        warnx("%s FAILED on %s, at %s of %s: %s",
              contender_names[point->contender], memory_names[point->memory],
              bench_names[point->benchmark], report_size(point->bytes),
              result->note);
        run->failed |= (point->contender != CONTENDER_STOCK) &&
                       (point->contender != CONTENDER_UCC);
    } else {
        warnx("skipped %s for %s on %s: %s",
              (result->outcome == OUTCOME_NOT_HERE) ?
                      bench_names[point->benchmark] :
                      all,
              contender_names[point->contender], memory_names[point->memory],
              result->note);
    }

    run->dropped |= (result->outcome == OUTCOME_NOT_HERE) ?
                            BENCH_BIT(point->benchmark) :
                            UINT64_MAX;
    for (memory = 0; memory < MEMORY_LAST; ++memory) {
        if ((result->outcome == OUTCOME_NO_DRIVER) && (memory != MEMORY_HOST) &&
            (memory_is_cuda(memory) == memory_is_cuda(point->memory))) {
            run->no_driver |= BENCH_BIT(memory);
        }
    }
}

/* From fork() until both workers of a new pair have a UCP worker. */
static void
main_startup(run_t *run, const bench_point_t *point, bench_result_t *result)
{
    double samples[MAIN_STARTS];
    team_t team;
    unsigned i;

    for (i = 0; i < MAIN_STARTS; ++i) {
        samples[i] = bench_now();
        team_start(&team, &run->options, point, result);
        samples[i] = 1e3 * (bench_now() - samples[i]);
        if (result->outcome != OUTCOME_OK) {
            return;
        }
        team_stop(&team, &run->options);
    }

    bench_summarize(samples, MAIN_STARTS, result);
}

/* A pair stays for all the memories that need the same environment. */
static void
main_ask_team(run_t *run, const bench_point_t *point, bench_result_t *result)
{
    const bench_role_t *role = &run->team.role;

    if ((role->contender != point->contender) ||
        ((run->workers != WORKERS_PAIR) && (role->memory != point->memory)) ||
        (memory_is_cuda(role->memory) != memory_is_cuda(point->memory))) {
        team_stop(&run->team, &run->options);
    }

    if (run->team.count == 0) {
        if (run->options.benchmarks & BENCH_BIT(BENCH_FOOTPRINT)) {
            run->idle_footprint = footprint_read();
        }
        team_start(&run->team, &run->options, point, result);
    }

    if (run->team.count > 0) {
        team_run(&run->team, &run->options, point, result);
    }
}

/* What each worker still holds when it has freed its own buffers. */
static void
main_footprint(run_t *run, const bench_point_t *point, bench_result_t *result)
{
    double mib;

    if (footprint_read() < 0) {
        result->outcome = OUTCOME_NOT_HERE;
        snprintf(result->note, sizeof(result->note), "it needs NVIDIA's NVML");
        return;
    }

    main_ask_team(run, point, result);
    mib = (footprint_read() - run->idle_footprint) / 2 / MIB;
    bench_summarize(&mib, 1, result);
}

/* BENCH_BIT of the chosen benchmarks that need these workers. */
static uint64_t main_benchmarks(const options_t *options, workers_t workers)
{
    uint64_t theirs = 0;

    for (benchmark_t benchmark = 0; benchmark < BENCH_LAST; ++benchmark) {
        theirs |= (bench_workers(benchmark) == workers) ? BENCH_BIT(benchmark) :
                                                          0;
    }
    return options->benchmarks & theirs;
}

static void main_measure(run_t *run, const bench_point_t *point)
{
    bench_result_t result = {OUTCOME_OK};

    if (!(main_benchmarks(&run->options, run->workers) & ~run->dropped &
          BENCH_BIT(point->benchmark)) ||
        !main_applies(point)) {
        return;
    }

    main_progress(run, point);
    if (point->benchmark == BENCH_STARTUP) {
        main_startup(run, point, &result);
    } else if (point->benchmark == BENCH_FOOTPRINT) {
        main_footprint(run, point, &result);
    } else {
        main_ask_team(run, point, &result);
    }

    if (result.outcome == OUTCOME_OK) {
        report_add(point, &result);
    } else {
        main_give_up(run, point, &result);
    }
}

static void main_memory(run_t *run, contender_t contender, memory_t memory)
{
    bench_point_t point = {.memory    = memory,
                           .contender = contender,
                           .seconds   = run->options.seconds};
    unsigned i;

    if (run->workers != WORKERS_PAIR) {
        point.ranks = run->options.ranks;
    } else {
        point.ranks = (contender == CONTENDER_FLOOR) ? 1 : 2;
    }

    run->dropped = 0;
    if (!isatty(STDERR_FILENO)) {
        fprintf(stderr, "[%u/%u] %s, %s%s\n", run->done, run->total,
                contender_names[contender], memory_names[memory],
                (run->workers != WORKERS_PAIR) ? ", MPI" : "");
    }

    for (i = 0; i < run->options.size_count; ++i) {
        point.bytes = run->options.sizes[i];
        for (point.benchmark = 0; point.benchmark < BENCH_STARTUP;
             ++point.benchmark) {
            if (run->options.sizes_given || main_size_suits(&point)) {
                main_measure(run, &point);
            }
        }
    }

    point.bytes = 0;
    for (point.benchmark = BENCH_STARTUP; point.benchmark < BENCH_LAST;
         ++point.benchmark) {
        main_measure(run, &point);
    }
}

static int main_is_chosen(const options_t *options, workers_t workers,
                          contender_t contender, memory_t memory)
{
    return (options->contenders & BENCH_BIT(contender)) &&
           (options->memories & BENCH_BIT(memory)) &&
           main_benchmarks(options, workers) &&
           ((workers != WORKERS_PAIR) ?
                    main_contends_in_mpi(contender, memory,
                                         main_benchmarks(options, workers)) :
                    main_contends(contender, memory));
}

/* A machine's speed drifts, so the rivals for one kind of memory run one after
 * the other. Each takes the kind, and then the same kind against the host. */
static void main_contenders(run_t *run)
{
    for (unsigned i = 0; i < CONTENDER_LAST * MEMORY_LAST; ++i) {
        const contender_t contender = (i / 2) % CONTENDER_LAST;
        const memory_t memory       = (i / 2 / CONTENDER_LAST) +
                                ((i % 2) * MEMORY_KINDS);

        if (main_is_chosen(&run->options, run->workers, contender, memory)) {
            ++run->done;
            if (!(run->no_driver & BENCH_BIT(memory))) {
                main_memory(run, contender, memory);
            }
        }
    }

    team_stop(&run->team, &run->options);
}

int main(int argc, char **argv)
{
    run_t run = {0};
    unsigned i;

    if ((argc == 3) && (strcmp(argv[1], BENCH_WORKER_OPTION) == 0)) {
        return measure_main((int)strtol(argv[2], NULL, 10));
    } else if ((argc == 3) && (strcmp(argv[1], BENCH_RANK_OPTION) == 0)) {
        job_join(argv[2]);
    }

    options_parse(argc, argv, &run.options);
    report_open(run.options.csv);
    for (i = 0; i < WORKERS_LAST * CONTENDER_LAST * MEMORY_LAST; ++i) {
        run.total += main_is_chosen(&run.options, i % WORKERS_LAST,
                                    i / WORKERS_LAST / MEMORY_LAST,
                                    (i / WORKERS_LAST) % MEMORY_LAST);
    }

    for (run.workers = 0; run.workers < WORKERS_LAST; ++run.workers) {
        main_contenders(&run);
    }
    main_progress(&run, NULL);
    if ((report_close() == 0) && !run.failed) {
        errx(EXIT_FAILURE, "nothing was measured: 'man vkrdma-bench' tells "
                           "which benchmarks, memories and contenders combine");
    }

    targets_print(&run.options);
    if ((fflush(stdout) != 0) || ferror(stdout)) {
        errx(EXIT_FAILURE, "cannot write the tables to standard output");
    }

    return run.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
