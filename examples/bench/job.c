/*
 * Starts workers as the ranks of an MPI job. mpirun hands down no descriptors,
 * so each rank connects to a socket of the driver's and tells its number.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"
#include "preload/env.h"

#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define JOB_POLL_MS        10
#define JOB_GRACE_SECONDS  5 /* For mpirun to end its ranks and tidy up */
#define JOB_EXIT_NOT_FOUND 127

/* The kernel gives the socket an unused name in the abstract namespace. */
static int job_listen(struct sockaddr_un *address)
{
    int fd           = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    socklen_t length = sizeof(*address);

    *address = (struct sockaddr_un){AF_UNIX};
    if ((fd < 0) ||
        (bind(fd, (struct sockaddr *)address, sizeof(sa_family_t)) != 0) ||
        (getsockname(fd, (struct sockaddr *)address, &length) != 0) ||
        (listen(fd, BENCH_RANKS_MAX) != 0)) {
        err(EXIT_FAILURE, "cannot make a socket for the ranks");
    }

    return fd;
}

void job_join(const char *name)
{
    int rank = (int)strtol(env_get("OMPI_COMM_WORLD_RANK", "-1"), NULL, 10);
    int fd   = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    struct sockaddr_un address = {AF_UNIX};
    socklen_t length;

    snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s", name);
    length = sizeof(sa_family_t) + 1 + strlen(address.sun_path + 1);
    if ((rank < 0) || (fd < 0) ||
        (connect(fd, (struct sockaddr *)&address, length) != 0)) {
        errx(EXIT_FAILURE,
             BENCH_RANK_OPTION " is for the driver's own use, "
                               "under Open MPI's mpirun on the same node");
    }

    send(fd, &rank, sizeof(rank), MSG_NOSIGNAL);
    launch_worker(fd);
}

static void job_exec_mpirun(int ranks, const char *name)
{
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    execlp("mpirun", "mpirun", "-n", env_format("%d", ranks), "--map-by",
           env_format("ppr:%d:node:oversubscribe", ranks), "--bind-to", "none",
           "--stdin", "none", launch_self(), BENCH_RANK_OPTION, name, NULL);
    _exit(JOB_EXIT_NOT_FOUND);
}

/* Returns whether mpirun has ended within the time. */
static int job_wait(team_t *team, double seconds, int *status_p)
{
    double end = bench_now() + seconds;

    while (waitpid(team->mpirun, status_p, WNOHANG) == 0) {
        if (bench_now() >= end) {
            return 0;
        }
        poll(NULL, 0, JOB_POLL_MS);
    }

    team->mpirun = 0;
    return 1;
}

int job_reap(team_t *team, double seconds)
{
    int status = 0;

    if ((team->mpirun != 0) && !job_wait(team, seconds, &status)) {
        kill(team->mpirun, SIGTERM);
        if (!job_wait(team, JOB_GRACE_SECONDS, &status)) {
            kill(team->mpirun, SIGKILL);
            job_wait(team, JOB_GRACE_SECONDS, &status);
        }
    }

    return status;
}

/* Any user can connect to an abstract name, so ask who has. */
static void job_accept(team_t *team, const options_t *options, int listener)
{
    int rank, fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct ucred peer;
    socklen_t length = sizeof(peer);

    if (fd < 0) {
        err(EXIT_FAILURE, "cannot take a rank's connection");
    }

    if ((getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0) &&
        (peer.uid == geteuid()) &&
        (recv(fd, &rank, sizeof(rank), 0) == sizeof(rank)) && (rank >= 0)) {
        launch_instruct(team, options, rank, fd);
        team->fds[team->count++] = fd;
    } else {
        close(fd);
    }
}

static void
job_give_up(bench_result_t *result, outcome_t outcome, const char *reason)
{
    result->outcome = outcome;
    snprintf(result->note, sizeof(result->note), "%s", reason);
}

static void job_gather(team_t *team, const options_t *options, int listener,
                       bench_result_t *result)
{
    struct pollfd ready = {listener, POLLIN};
    double end          = bench_now() + options->timeout;
    int status;

    while ((result->outcome == OUTCOME_OK) &&
           ((int)team->count < team->role.ranks)) {
        if (poll(&ready, 1, JOB_POLL_MS) > 0) {
            job_accept(team, options, listener);
        } else if (!job_wait(team, 0, &status)) {
            if (bench_now() > end) {
                job_give_up(result, OUTCOME_FAILED,
                            "mpirun has not started the ranks in time "
                            "(--timeout allows more)");
            }
        } else if (WEXITSTATUS(status) == JOB_EXIT_NOT_FOUND) {
            job_give_up(result, OUTCOME_ABSENT, "mpirun is not on PATH");
        } else {
            job_give_up(result, OUTCOME_FAILED,
                        "mpirun could not start the ranks");
        }
    }
}

void job_start(team_t *team, const options_t *options, bench_result_t *result)
{
    char *worker = launch_mpi_worker();
    int built    = (access(worker, X_OK) == 0);
    struct sockaddr_un address;
    int listener;

    free(worker);
    if (!built) {
        job_give_up(result, OUTCOME_ABSENT, "this build has no MPI support");
        return;
    }

    listener     = job_listen(&address);
    team->mpirun = fork();
    if (team->mpirun < 0) {
        err(EXIT_FAILURE, "cannot start mpirun");
    } else if (team->mpirun == 0) {
        job_exec_mpirun(team->role.ranks, address.sun_path + 1);
    }

    job_gather(team, options, listener, result);
    close(listener);
}
