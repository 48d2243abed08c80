/*
 * Starts, asks and stops the worker processes of one contender.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"
#include "preload/env.h"
#include "preload/start.h"

#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vkrdma.h>

/* Twice what the floor takes: three ways of copying, each with a warm-up */
#define PAIR_POINT_TIMES 8

static void pair_socket(int fds[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
        err(EXIT_FAILURE, "cannot make a socket pair");
    }
}

/*
 * Give each worker its own half of the cores, not a single one: the drivers'
 * threads inherit the mask and would queue behind the spinning main thread.
 */
static int pair_pin(int rank)
{
    int cpu, count, seen = 0;
    cpu_set_t cores;

    if ((sched_getaffinity(0, sizeof(cores), &cores) != 0) ||
        ((count = CPU_COUNT(&cores)) < 2)) {
        return 0;
    }

    for (cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &cores) && ((2 * seen++ / count) != rank)) {
            CPU_CLR(cpu, &cores);
        }
    }

    return sched_setaffinity(0, sizeof(cores), &cores) == 0;
}

/* Undo vkrdma-run, in case it started us, and what linking libvkrdma does. */
static void pair_drop_plugin(int cuda)
{
    env_set(VKRDMA_START_VARIABLE, "none");
    env_remove("LD_PRELOAD", ": ", "*libvkrdma_ucx.so.0");
    env_set("UCX_WARN_UNUSED_ENV_VARS", "n");
    if (*env_get("UCX_TLS", "^") == '^') {
        if (strcmp(env_get("UCX_TLS", ""), "^cuda") == 0) {
            unsetenv("UCX_TLS");
        }
    } else if (env_list_has(env_get("UCX_TLS", ""), ",", "vk_rdma")) {
        env_remove("UCX_TLS", ",", "vk_rdma");
        if (cuda) {
            env_append("UCX_TLS", ",", "cuda");
        }
    }
}

static void pair_exec(const pair_t *pair, const bench_role_t *role, int fd)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *argv[6], **arg = argv;

    if (self == NULL) {
        err(EXIT_FAILURE, "cannot find this program's file");
    }

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    fcntl(fd, F_SETFD, 0);
    fcntl(role->peer_fd, F_SETFD, 0);
    dup2(STDERR_FILENO, STDOUT_FILENO); /* UCX logs there; so does the table */
    env_set_default("UCX_ERROR_SIGNALS", ""); /* A crash gets one line */
    if (role->gpu >= 0) {
        env_set("UCX_VK_RDMA_DEVICE", env_format("%d", role->gpu));
    }

    if (pair->contender == CONTENDER_VK_RDMA) {
        *arg++ = env_format("%s/vkrdma-run", dirname(env_format("%s", self)));
        *arg++ = pair->cuda ? "--cuda" : "--";
    } else {
        pair_drop_plugin(pair->cuda);
    }

    *arg++ = self;
    *arg++ = BENCH_WORKER_OPTION;
    *arg++ = env_format("%d", fd);
    *arg   = NULL;
    execv(argv[0], argv);
    err(EXIT_FAILURE, "cannot run %s", argv[0]);
}

/* Wait for a worker's end, which shows as the end of its socket. */
static int pair_reap(pair_t *pair, unsigned rank, double seconds)
{
    struct pollfd end = {.fd = pair->fds[rank], .events = POLLRDHUP};
    int status        = 0;

    if (pair->pids[rank] != 0) {
        if (poll(&end, 1, (int)(1e3 * seconds)) <= 0) {
            kill(pair->pids[rank], SIGKILL);
        }
        waitpid(pair->pids[rank], &status, 0);
        close(pair->fds[rank]);
        pair->pids[rank] = 0;
    }

    return status;
}

static void pair_kill(pair_t *pair)
{
    while (pair->count > 0) {
        pair_reap(pair, --pair->count, 0);
    }
}

static void pair_receive(pair_t *pair, unsigned rank, bench_result_t *result)
{
    int status;

    if (recv(pair->fds[rank], result, sizeof(*result), 0) == sizeof(*result)) {
        return;
    }

    status  = pair_reap(pair, rank, 0);
    *result = (bench_result_t){OUTCOME_FAILED};
    if (WIFSIGNALED(status)) {
        snprintf(result->note, sizeof(result->note), "a worker died: %s",
                 strsignal(WTERMSIG(status)));
    } else {
        snprintf(result->note, sizeof(result->note),
                 "a worker exited with status %d", WEXITSTATUS(status));
    }
}

/* Take an answer from each worker, or the first that ends the pair. */
static void pair_collect(pair_t *pair, double seconds, bench_result_t *result)
{
    struct pollfd fds[2] = {{pair->fds[0], POLLIN}, {pair->fds[1], POLLIN}};
    bench_result_t answers[2] = {{OUTCOME_OK}, {OUTCOME_OK}};
    unsigned left, rank;

    for (left = pair->count; left > 0; --left) {
        if (poll(fds, pair->count, (int)(1e3 * seconds)) <= 0) {
            *result = (bench_result_t){OUTCOME_FAILED};
            snprintf(result->note, sizeof(result->note),
                     "no answer in %.0f s (--timeout allows more)", seconds);
            pair_kill(pair);
            return;
        }

        rank         = (fds[0].revents == 0);
        fds[rank].fd = -1;
        pair_receive(pair, rank, &answers[rank]);
        if (answers[rank].outcome > OUTCOME_NOT_HERE) {
            *result = answers[rank];
            pair_kill(pair);
            return;
        }
    }

    *result = answers[answers[1].outcome > answers[0].outcome];
    result->counters |= answers[1].counters;
}

void pair_start(pair_t *pair, const options_t *options,
                const bench_point_t *point, bench_result_t *result)
{
    bench_role_t role = {.contender = point->contender};
    int peers[2], control[2];
    pid_t pid;

    *pair = (pair_t){.count     = (role.contender == CONTENDER_FLOOR) ? 1 : 2,
                     .contender = role.contender,
                     .cuda      = memory_is_cuda(point->memory)};
    pair_socket(peers);
    fflush(NULL);
    for (role.rank = 0; role.rank < (int)pair->count; ++role.rank) {
        role.peer_fd = peers[role.rank];
        role.gpu     = options->gpus[role.rank];
        pair_socket(control);
        pid = fork();
        if (pid < 0) {
            err(EXIT_FAILURE, "cannot start a worker");
        } else if (pid == 0) {
            role.own_core = pair_pin(role.rank);
            send(control[0], &role, sizeof(role), MSG_NOSIGNAL);
            pair_exec(pair, &role, control[1]);
        }

        close(control[1]);
        pair->pids[role.rank] = pid;
        pair->fds[role.rank]  = control[0];
    }

    close(peers[0]);
    close(peers[1]);
    pair_collect(pair, options->timeout, result);
}

/* The route, as the library's counters saw it: "peer+window". */
static void pair_name_route(bench_result_t *result)
{
    static const vkrdma_counter_t order[] = {
            VKRDMA_COUNTER_PEER,   VKRDMA_COUNTER_STAGED, VKRDMA_COUNTER_WINDOW,
            VKRDMA_COUNTER_QUEUE,  VKRDMA_COUNTER_STREAM, VKRDMA_COUNTER_NIC,
            VKRDMA_COUNTER_BOUNCE, VKRDMA_COUNTER_IMPORT};
    size_t i, length;

    for (i = 0; i < BENCH_COUNT(order); ++i) {
        if (result->counters & BENCH_BIT(order[i])) {
            length = strlen(result->note);
            snprintf(result->note + length, sizeof(result->note) - length,
                     "%s%s", (length > 0) ? "+" : "",
                     vkrdma_counter_name(order[i]));
        }
    }
}

void pair_run(pair_t *pair, const options_t *options,
              const bench_point_t *point, bench_result_t *result)
{
    unsigned rank;

    /* A worker that has died is noticed when its answer is due */
    for (rank = 0; rank < pair->count; ++rank) {
        send(pair->fds[rank], point, sizeof(*point), MSG_NOSIGNAL);
    }

    pair_collect(pair, options->timeout + (PAIR_POINT_TIMES * point->seconds),
                 result);
    if (result->outcome == OUTCOME_OK) {
        pair_name_route(result);
    }
}

void pair_stop(pair_t *pair, const options_t *options)
{
    unsigned rank;

    for (rank = 0; rank < pair->count; ++rank) {
        shutdown(pair->fds[rank], SHUT_WR);
    }

    while (pair->count > 0) {
        if (pair_reap(pair, --pair->count, options->timeout) != 0) {
            warnx("a worker of %s did not end cleanly",
                  contender_names[pair->contender]);
        }
    }
}
