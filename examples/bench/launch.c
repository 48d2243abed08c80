/*
 * Turns a new process into a worker: its cores, its environment, its program.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "driver.h"
#include "preload/env.h"
#include "preload/start.h"

#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

char *launch_self(void)
{
    char *self = realpath("/proc/self/exe", NULL);

    if (self == NULL) {
        err(EXIT_FAILURE, "cannot find this program's file");
    }

    return self;
}

static char *launch_beside_self(const char *name)
{
    char *self = launch_self();
    char *path = env_format("%s/%s", dirname(self), name);

    free(self);
    return path;
}

char *launch_mpi_worker(void)
{
    return launch_beside_self(VKRDMA_BIN_TO_LIB "/vkrdma/vkrdma-bench-mpi");
}

/* Into how many parts the cores are divided; the floor has one of two. */
static int launch_shares(const bench_role_t *role)
{
    return (role->workers != WORKERS_PAIR) ? role->ranks : 2;
}

/* The count of cores that this process may use, or 0. */
static int launch_cores(cpu_set_t *cores)
{
    return (sched_getaffinity(0, sizeof(*cores), cores) == 0) ?
                   CPU_COUNT(cores) :
                   0;
}

void launch_instruct(const team_t *team, const options_t *options, int rank,
                     int fd)
{
    bench_role_t role = team->role;
    cpu_set_t cores;

    role.rank     = rank;
    role.gpu      = options->gpus[rank % 2];
    role.own_core = (launch_cores(&cores) >= launch_shares(&role));
    send(fd, &role, sizeof(role), MSG_NOSIGNAL);
}

/*
 * Give each worker its own share of the cores, not a single one: the drivers'
 * threads inherit the mask and would queue behind the spinning main thread.
 */
static void launch_pin(const bench_role_t *role)
{
    int cpu, seen = 0;
    cpu_set_t cores;
    int count = launch_cores(&cores);

    if (!role->own_core || (count == 0)) {
        return;
    }

    for (cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &cores) &&
            ((launch_shares(role) * seen++ / count) != role->rank)) {
            CPU_CLR(cpu, &cores);
        }
    }

    sched_setaffinity(0, sizeof(cores), &cores);
}

/* Undo vkrdma-run, in case it started us, and what linking libvkrdma does. */
static void launch_drop_plugin(int cuda)
{
    env_set(VKRDMA_START_VARIABLE, "none");
    env_remove("LD_PRELOAD", ": ", "*libvkrdma_@(ucx|mpi).so.0");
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

/* Open MPI with none of the plugin's components, and UCC above all its own. */
static void launch_choose_ucc(void)
{
    env_remove("OMPI_MCA_opal_mca_base_component_path", ":",
               "*/vkrdma/openmpi");
    unsetenv("OMPI_MCA_accelerator");
    env_set("OMPI_MCA_coll_ucc_enable", "1");
    env_set("OMPI_MCA_coll_ucc_priority", "100");
    env_set_default("UCC_TLS",
                    "ucp,self"); /* Those that let ranks share a GPU */
}

void launch_worker(int fd)
{
    char *argv[6], **arg = argv;
    bench_role_t role;

    /* The worker's program reads the role again */
    if (recv(fd, &role, sizeof(role), MSG_PEEK) != sizeof(role)) {
        errx(EXIT_FAILURE, "the driver has gone");
    }

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    launch_pin(&role);
    fcntl(fd, F_SETFD, 0);
    dup2(STDERR_FILENO, STDOUT_FILENO); /* UCX logs there; so does the table */
    env_set_default("UCX_ERROR_SIGNALS", ""); /* A crash gets one line */
    if (role.gpu >= 0) {
        env_set("UCX_VK_RDMA_DEVICE", env_format("%d", role.gpu));
    }

    if (role.workers == WORKERS_MPI_OVER_TCP) {
        env_set("UCX_TLS", "tcp,self,vk_rdma");
        env_set("UCX_NET_DEVICES", "lo");
        env_set("UCX_VK_RDMA_PEER", "n");
    }

    if (role.contender == CONTENDER_UCC) {
        launch_drop_plugin(memory_is_cuda(role.memory));
        launch_choose_ucc();
    } else if ((role.contender == CONTENDER_VK_RDMA) ||
               (role.workers != WORKERS_PAIR)) {
        *arg++ = launch_beside_self("vkrdma-run");
        *arg++ = memory_is_cuda(role.memory) ? "--cuda" : "--";
    } else {
        launch_drop_plugin(memory_is_cuda(role.memory));
    }

    *arg++ = (role.workers != WORKERS_PAIR) ? launch_mpi_worker() :
                                              launch_self();
    *arg++ = BENCH_WORKER_OPTION;
    *arg++ = env_format("%d", fd);
    *arg   = NULL;
    execv(argv[0], argv);
    err(EXIT_FAILURE, "cannot run %s", argv[0]);
}
