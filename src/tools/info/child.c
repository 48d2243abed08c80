/*
 * Starts an end of a link under vkrdma-run, and notices its crash or its hang.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "child.h"

#include <ucp/api/ucp.h>
#include <ucs/sys/string.h>

#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define INFO_SLOWEST_BANDWIDTH UCS_MBYTE /* Per second; less is a hang */
#define INFO_KILL_SECONDS      5

static const info_step_t info_first_step = {
        .action = "starting under vkrdma-run",
        .cure   = "Read the messages on standard error. 'vkrdma-run ucx_info "
                  "-d' must list the transport vk_rdma."};


static void info_find_self(char *path)
{
    if (realpath("/proc/self/exe", path) == NULL) {
        err(EXIT_FAILURE, "cannot find this program's file");
    }
}

void info_path_beside_self(const char *name, char *path)
{
    char self[PATH_MAX];

    info_find_self(self);
    ucs_snprintf_safe(path, PATH_MAX, "%s/%s", dirname(self), name);
}

static void info_child_spawn(info_child_t *child, int record_fd)
{
    char launcher[PATH_MAX], self[PATH_MAX];
    posix_spawn_file_actions_t actions;
    char *argv[7] = {launcher, "--ucx", (char *)ucp_get_version_string()};
    int argc      = 3, error;

    info_path_beside_self("vkrdma-run", launcher);
    info_find_self(self);
    if (child->record->order.kind != VKRDMA_KIND_VULKAN) {
        argv[argc++] = "--cuda";
    }
    argv[argc++] = self;
    argv[argc]   = INFO_END_OPTION;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, record_fd, STDIN_FILENO);
    error = posix_spawn(&child->pid, launcher, &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) {
        child->pid = 0;
        info_record_fail(child->record, "%s could not be run (%s)", launcher,
                         strerror(error));
    }
}

void info_child_start(info_child_t *child, const info_order_t *order)
{
    int fd       = memfd_create("vkrdma-info", MFD_CLOEXEC);
    void *shared = MAP_FAILED;

    if ((fd >= 0) && (ftruncate(fd, sizeof(info_record_t)) == 0)) {
        shared = mmap(NULL, sizeof(info_record_t), PROT_READ | PROT_WRITE,
                      MAP_SHARED, fd, 0);
    }

    if (shared == MAP_FAILED) {
        err(EXIT_FAILURE, "cannot share memory with an end of a link");
    }

    *child = (info_child_t){.record = shared, .step_start = vkrdma_now()};
    child->record->order = *order;
    child->record->step  = info_first_step;

    /* If the signal were ignored, the exit status would be lost */
    signal(SIGCHLD, SIG_DFL);
    info_child_spawn(child, fd);
    close(fd);
}

/* A process that hangs in a driver may outlast even this signal. */
static void info_child_kill(info_child_t *child)
{
    double deadline = vkrdma_now() + INFO_KILL_SECONDS;

    if (child->pid == 0) {
        return;
    }

    kill(child->pid, SIGKILL);
    while ((waitpid(child->pid, NULL, WNOHANG) == 0) &&
           (vkrdma_now() < deadline)) {
        usleep(10000);
    }

    child->pid = 0;
}

static void info_child_ended(info_child_t *child, int status)
{
    info_record_t *record = child->record;

    child->pid = 0;
    if (WIFSIGNALED(status)) {
        info_record_fail(record, "the process died of signal %d (%s)",
                         WTERMSIG(status), strsignal(WTERMSIG(status)));
    } else if ((WEXITSTATUS(status) != 0) ||
               (record->released != INFO_PHASE_TRANSFER)) {
        info_record_fail(record, "the process ended with status %d",
                         WEXITSTATUS(status));
    } else {
        record->completed = INFO_PHASE_CLOSE;
    }
}

int info_child_poll(info_child_t *child, info_phase_t phase, unsigned timeout)
{
    info_record_t *record = child->record;
    size_t limit;
    int status;

    if ((child->pid != 0) && (waitpid(child->pid, &status, WNOHANG) > 0)) {
        info_child_ended(child, status);
    }

    if ((child->pid == 0) || (record->completed >= phase)) {
        return 1;
    }

    if (child->step_count != record->step_count) {
        child->step_count = record->step_count;
        child->step_start = vkrdma_now();
    }

    limit = timeout + (record->step.length / INFO_SLOWEST_BANDWIDTH);
    if (vkrdma_now() - child->step_start < limit) {
        return 0;
    }

    info_child_kill(child);
    info_record_fail(record,
                     "the process hung for %zu s, and was ended (--timeout "
                     "gives it longer)",
                     limit);
    return 1;
}

void info_child_release(info_child_t *child, info_phase_t phase,
                        const info_record_t *peer)
{
    memcpy(child->record->peer_address, peer->address, sizeof(peer->address));
    child->step_start       = vkrdma_now();
    child->record->released = phase;
}

void info_child_stop(info_child_t *child)
{
    info_child_kill(child);
    munmap(child->record, sizeof(*child->record));
}
