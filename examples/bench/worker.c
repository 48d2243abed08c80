/*
 * A worker process: answers the driver's points until its socket closes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <err.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define WORKER_SPINS    50000
#define WORKER_COUNTERS (VKRDMA_COUNTER_HOST_REDUCE + 1)

bench_role_t worker_role;
static int worker_fd;

void worker_answer(const bench_result_t *result)
{
    send(worker_fd, result, sizeof(*result), MSG_NOSIGNAL);
}

void worker_quit(outcome_t outcome, const char *format, ...)
{
    bench_result_t result = {outcome};
    va_list ap;

    va_start(ap, format);
    vsnprintf(result.note, sizeof(result.note), format, ap);
    va_end(ap);
    fflush(NULL);
    worker_answer(&result);
    _exit((outcome == OUTCOME_FAILED) ? EXIT_FAILURE : EXIT_SUCCESS);
}

void worker_decline(bench_result_t *result, const char *reason)
{
    result->outcome = OUTCOME_NOT_HERE;
    snprintf(result->note, sizeof(result->note), "%s", reason);
}

void worker_idle(unsigned *turns_p)
{
    if (!worker_role.own_core || (++*turns_p > WORKER_SPINS)) {
        sched_yield();
    }
}

uint64_t worker_counters(void)
{
    static uint64_t last[WORKER_COUNTERS];
    uint64_t rose = 0, operations;
    unsigned i;

    for (i = 0; i < WORKER_COUNTERS; ++i) {
        RDMA_CHECK(vkrdma_counter_read(i, &operations, NULL));
        rose |= (operations != last[i]) ? BENCH_BIT(i) : 0;
        last[i] = operations;
    }

    return rose;
}

void worker_begin(int fd)
{
    worker_fd = fd;
    if (recv(fd, &worker_role, sizeof(worker_role), 0) != sizeof(worker_role)) {
        errx(EXIT_FAILURE, BENCH_WORKER_OPTION " is for the driver's own use");
    }
}

void worker_serve(void (*measure)(const bench_point_t *, bench_result_t *))
{
    bench_result_t result;
    bench_point_t point;

    while (recv(worker_fd, &point, sizeof(point), 0) == sizeof(point)) {
        result = (bench_result_t){OUTCOME_OK};
        measure(&point, &result);
        fflush(NULL);
        worker_answer(&result);
    }
}
