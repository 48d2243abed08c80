/*
 * A worker process: answers the driver's points until its socket closes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <err.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

bench_role_t worker_role;
static int worker_fd;

static void worker_answer(const bench_result_t *result)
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
    _exit(EXIT_FAILURE);
}

int worker_main(int fd)
{
    bench_result_t result = {OUTCOME_OK};
    bench_point_t point;
    int paired;

    worker_fd = fd;
    if (recv(fd, &worker_role, sizeof(worker_role), 0) != sizeof(worker_role)) {
        errx(EXIT_FAILURE, BENCH_WORKER_OPTION " is for the driver's own use");
    }

    paired = (worker_role.contender != CONTENDER_FLOOR);
    if (paired) {
        link_open();
    }

    worker_answer(&result);
    if (paired) {
        link_connect();
    }

    while (recv(fd, &point, sizeof(point), 0) == sizeof(point)) {
        result = (bench_result_t){OUTCOME_OK};
        measure(&point, &result);
        fflush(NULL);
        worker_answer(&result);
    }

    measure_close();
    if (paired) {
        link_close();
    }

    staged_close();
    cuda_ops.close();
    vulkan_ops.close();
    return EXIT_SUCCESS;
}
