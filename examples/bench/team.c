/*
 * Starts, asks and stops the worker processes of one contender.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vkrdma.h>

/* Twice what the floor takes: three ways of copying, each with a warm-up */
#define TEAM_POINT_TIMES 8

static void team_socket(int fds[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
        err(EXIT_FAILURE, "cannot make a socket pair");
    }
}

/* Wait for a child's end, which shows as the end of its socket. */
static int team_reap(team_t *team, unsigned rank, double seconds)
{
    struct pollfd end = {.fd = team->fds[rank], .events = POLLRDHUP};
    int status        = 0;

    if (team->pids[rank] != 0) {
        if (poll(&end, 1, (int)(1e3 * seconds)) <= 0) {
            kill(team->pids[rank], SIGKILL);
        }
        waitpid(team->pids[rank], &status, 0);
        team->pids[rank] = 0;
    }

    return status;
}

/* Give the workers so long to end; returns whether all did so cleanly. */
static int team_end(team_t *team, double seconds)
{
    int status = job_reap(team, seconds);

    while (team->count > 0) {
        status |= team_reap(team, --team->count, seconds);
        close(team->fds[team->count]);
    }

    return status == 0;
}

static void team_receive(team_t *team, unsigned rank, bench_result_t *result)
{
    int status;

    if (recv(team->fds[rank], result, sizeof(*result), 0) == sizeof(*result)) {
        return;
    }

    status  = team_reap(team, rank, 0);
    *result = (bench_result_t){OUTCOME_FAILED};
    if (team->role.workers != WORKERS_PAIR) {
        snprintf(result->note, sizeof(result->note), "a rank died");
    } else if (WIFSIGNALED(status)) {
        snprintf(result->note, sizeof(result->note), "a worker died: %s",
                 strsignal(WTERMSIG(status)));
    } else {
        snprintf(result->note, sizeof(result->note),
                 "a worker exited with status %d", WEXITSTATUS(status));
    }
}

/* Take an answer from each worker, or the first that ends the team. */
static void team_collect(team_t *team, double seconds, bench_result_t *result)
{
    struct pollfd fds[BENCH_RANKS_MAX];
    uint64_t counters = 0;
    bench_result_t answer;
    unsigned left, rank;

    for (rank = 0; rank < team->count; ++rank) {
        fds[rank] = (struct pollfd){team->fds[rank], POLLIN};
    }

    result->outcome = OUTCOME_OK;
    for (left = team->count; left > 0; --left) {
        if (poll(fds, team->count, (int)(1e3 * seconds)) <= 0) {
            *result = (bench_result_t){OUTCOME_FAILED};
            snprintf(result->note, sizeof(result->note),
                     "no answer in %.0f s (--timeout allows more)", seconds);
            team_end(team, 0);
            return;
        }

        for (rank = 0; (rank + 1 < team->count) && (fds[rank].revents == 0);) {
            ++rank;
        }

        fds[rank].fd = -1;
        team_receive(team, rank, &answer);
        counters |= answer.counters;
        if ((answer.outcome > result->outcome) ||
            ((answer.outcome == result->outcome) && (rank == 0))) {
            *result = answer;
        }
        if (answer.outcome > OUTCOME_NOT_HERE) {
            team_end(team, 0);
            return;
        }
    }

    result->counters = counters;
}

static void team_fork(team_t *team, const options_t *options)
{
    int peers[2], control[2], rank;

    team_socket(peers);
    for (rank = 0; rank < team->role.ranks; ++rank) {
        team_socket(control);
        team->role.peer_fd = peers[rank];
        launch_instruct(team, options, rank, control[0]);
        team->pids[rank] = fork();
        if (team->pids[rank] < 0) {
            err(EXIT_FAILURE, "cannot start a worker");
        } else if (team->pids[rank] == 0) {
            fcntl(peers[rank], F_SETFD, 0);
            launch_worker(control[1]);
        }

        close(control[1]);
        team->fds[team->count++] = control[0];
    }

    close(peers[0]);
    close(peers[1]);
}

void team_start(team_t *team, const options_t *options,
                const bench_point_t *point, bench_result_t *result)
{
    *team = (team_t){
            .role = {.contender = point->contender,
                     .memory    = point->memory,
                     .bytes_max =
                             options->sizes_given ?
                                     options->sizes[options->size_count - 1] :
                                     OPTIONS_COLLECTIVE_MAX,
                     .workers = bench_workers(point->benchmark),
                     .ranks   = (int)point->ranks}};
    *result = (bench_result_t){OUTCOME_OK};
    fflush(NULL);
    if (team->role.workers != WORKERS_PAIR) {
        job_start(team, options, result);
    } else {
        team_fork(team, options);
    }

    if (result->outcome == OUTCOME_OK) {
        team_collect(team, options->timeout, result);
    } else {
        team_end(team, 0);
    }
}

/* The route, as the library's counters saw it: "peer+window". */
static void team_name_route(bench_result_t *result)
{
    static const vkrdma_counter_t order[] = {
            VKRDMA_COUNTER_PEER,       VKRDMA_COUNTER_STAGED,
            VKRDMA_COUNTER_WINDOW,     VKRDMA_COUNTER_QUEUE,
            VKRDMA_COUNTER_STREAM,     VKRDMA_COUNTER_SHADER,
            VKRDMA_COUNTER_NIC,        VKRDMA_COUNTER_BOUNCE,
            VKRDMA_COUNTER_IMPORT,     VKRDMA_COUNTER_REDUCE,
            VKRDMA_COUNTER_HOST_REDUCE};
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

void team_run(team_t *team, const options_t *options,
              const bench_point_t *point, bench_result_t *result)
{
    unsigned rank;

    /* A worker that has died is noticed when its answer is due */
    for (rank = 0; rank < team->count; ++rank) {
        send(team->fds[rank], point, sizeof(*point), MSG_NOSIGNAL);
    }

    team_collect(team, options->timeout + (TEAM_POINT_TIMES * point->seconds),
                 result);
    if (result->outcome == OUTCOME_OK) {
        team_name_route(result);
    }
}

void team_stop(team_t *team, const options_t *options)
{
    unsigned rank;

    for (rank = 0; rank < team->count; ++rank) {
        shutdown(team->fds[rank], SHUT_WR);
    }

    if (!team_end(team, options->timeout)) {
        warnx("a worker of %s did not end cleanly",
              contender_names[team->role.contender]);
    }
}
