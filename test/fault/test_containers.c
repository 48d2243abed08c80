/*
 * Peers in namespaces of their own, and without the right to trace each other.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (2 * TEST_MIB)

/* Each list has what UCX itself can use across that boundary. */
#define OVER_TCP "UCX_TLS=tcp,self,vk_rdma"
#define OVER_SHM "UCX_TLS=sysv,self,vk_rdma", "UCX_NET_DEVICES"

/* CUDA does not start under another PID namespace's /proc. */
#define NO_CUDA OVER_TCP, "UCX_WARN_INVALID_CONFIG=n"

static int write_file(const char *path, const char *text)
{
    int fd   = open(path, O_WRONLY | O_CLOEXEC);
    int done = (fd >= 0) && (write(fd, text, strlen(text)) > 0);

    close(fd);
    return done;
}

/* A user without the right keeps their ids in a user namespace. */
static int try_unshare(int flags)
{
    char uid_map[64], gid_map[64];

    snprintf(uid_map, sizeof(uid_map), "%u %u 1", getuid(), getuid());
    snprintf(gid_map, sizeof(gid_map), "%u %u 1", getgid(), getgid());
    return (unshare(flags) == 0) ||
           ((unshare(flags | CLONE_NEWUSER) == 0) &&
            write_file("/proc/self/setgroups", "deny") &&
            write_file("/proc/self/uid_map", uid_map) &&
            write_file("/proc/self/gid_map", gid_map));
}

static void need_namespaces(void)
{
    pid_t child = test_fork();
    int status  = -1;

    if (child == 0) {
        _exit(!try_unshare(CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC |
                           CLONE_NEWNS));
    }

    waitpid(child, &status, 0);
    if (status != 0) {
        test_skip("this user cannot create namespaces");
    }
}

static void enter_pid_namespace(void)
{
    int status = -1;
    pid_t child;

    test_check(try_unshare(CLONE_NEWPID));
    child = test_fork();
    if (child != 0) {
        waitpid(child, &status, 0);
        _exit(status != 0);
    }

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    test_compare(getpid(), ==, 1);
}

static void enter_net_namespace(void)
{
    test_check(try_unshare(CLONE_NEWNET));
}

static void enter_ipc_namespace(void)
{
    test_check(try_unshare(CLONE_NEWIPC));
}

static void enter_mount_namespace(void)
{
    test_check(try_unshare(CLONE_NEWNS));
    test_check(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    test_check(mount("none", "/dev/shm", "tmpfs", 0, NULL) == 0);
}

/* Only root has the right to begin with. */
static void give_up_tracing(void)
{
    test_check((prctl(PR_CAPBSET_DROP, CAP_SYS_PTRACE) == 0) ||
               (getuid() != 0));
}

static test_node_t outside     = {"outside", 0, {OVER_TCP}, give_up_tracing};
static test_node_t outside_shm = {"outside_shm", 0, {OVER_SHM}};
static test_node_t own_pids   = {"own_pids", 0, {NO_CUDA}, enter_pid_namespace};
static test_node_t same_pid   = {"same_pid", 0, {NO_CUDA}, enter_pid_namespace};
static test_node_t own_net    = {"own_net", 0, {OVER_SHM}, enter_net_namespace};
static test_node_t own_ipc    = {"own_ipc", 0, {OVER_TCP}, enter_ipc_namespace};
static test_node_t own_mounts = {"own_mounts",
                                 0,
                                 {OVER_TCP},
                                 enter_mount_namespace};
static test_node_t untraceable = {"untraceable",
                                  0,
                                  {OVER_TCP},
                                  give_up_tracing};

static void exchange(test_node_t *a, test_node_t *b,
                     void (*expect)(const test_counters_t *, size_t))
{
    static const test_op_t ops[] = {TEST_OP_TAG, TEST_OP_PUT, TEST_OP_GET};
    test_range_t ends[] = {test_whole(test_alloc(a, &test_memory_vulkan, SIZE)),
                           test_whole(
                                   test_alloc(b, &test_memory_vulkan, SIZE))};
    test_counters_t moved;

    for (size_t i = 0; i < 2 * TEST_COUNT(ops); ++i) {
        moved = test_transfer(ops[i / 2], ends[i % 2], ends[!(i % 2)]);
        expect(&moved, SIZE);
    }
}

static void the_fd_passes(void)
{
    need_namespaces();
    exchange(&outside, (test_node_t *)test_arg(), test_expect_zero_copy);
}

static void another_network_namespace_is_staged(void)
{
    need_namespaces();
    exchange(&outside_shm, &own_net, test_expect_staged);
}

static void equal_pids_are_not_confused(void)
{
    test_node_t *twins[] = {&own_pids, &same_pid};
    test_range_t mine, theirs[2];
    test_counters_t moved;

    need_namespaces();
    test_node_stop(&own_pids);
    mine = test_whole(test_alloc(&outside, &test_memory_vulkan, SIZE));
    for (unsigned i = 0; i < 2; ++i) {
        theirs[i] = test_whole(test_alloc(twins[i], &test_memory_vulkan, SIZE));
    }

    for (unsigned i = 0; i < 4; ++i) {
        moved = test_transfer(TEST_OP_GET, theirs[i % 2], mine);
        test_expect_zero_copy(&moved, SIZE);
    }

    exchange(&own_pids, &same_pid, test_expect_zero_copy);
}

static void forbid_tracing(void)
{
    test_check(prctl(PR_SET_DUMPABLE, 0) == 0);
}

static void expect_no_access(void *pid)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", *(pid_t *)pid,
             STDOUT_FILENO);
    test_check((open(path, O_RDONLY | O_CLOEXEC) < 0) && (errno == EACCES));
}

static void the_right_to_trace_is_not_needed(void)
{
    test_run(&untraceable, forbid_tracing);
    TEST_CALL(&outside, expect_no_access, &untraceable.pid);
    exchange(&outside, &untraceable, test_expect_zero_copy);
}

TEST_MAIN(TEST_CASE_WITH(the_fd_passes, own_pids),
          TEST_CASE_WITH(the_fd_passes, own_ipc),
          TEST_CASE_WITH(the_fd_passes, own_mounts),
          TEST_CASE(another_network_namespace_is_staged),
          TEST_CASE(equal_pids_are_not_confused),
          TEST_CASE(the_right_to_trace_is_not_needed))
