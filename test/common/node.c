/*
 * The conductor's side of a node: starting, commanding and ending it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

const char test_anchor = 0;
test_node_t *test_nodes[TEST_NODE_MAX];

int test_write_all(int fd, const void *data, size_t size)
{
    ssize_t count;

    for (size_t done = 0; done < size; done += (size_t)count) {
        count = TEMP_FAILURE_RETRY(
                send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL));
        if (count <= 0) {
            return 0;
        }
    }

    return 1;
}

int test_read_all(int fd, void *data, size_t size)
{
    ssize_t count;

    for (size_t done = 0; done < size; done += (size_t)count) {
        count = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));
        if (count <= 0) {
            return 0;
        }
    }

    return 1;
}

static const char *test_program(void)
{
    static char path[PATH_MAX];

    /* Under an emulator, this names a script that starts the program */
    if (getenv("VKRDMA_TEST_PROGRAM") != NULL) {
        return getenv("VKRDMA_TEST_PROGRAM");
    }

    test_check(readlink("/proc/self/exe", path, sizeof(path) - 1) > 0);
    return path;
}

const char *test_path(const char *relative)
{
    static char path[2 * PATH_MAX];
    const char *program = test_program();

    snprintf(path, sizeof(path), "%.*s../%s",
             (int)(basename(program) - program), program, relative);
    return path;
}

int test_beside_stock(void)
{
    return getenv("VKRDMA_TEST_STOCK") != NULL;
}

static void test_node_add_stock(void)
{
    const char *tls = getenv("UCX_TLS");
    char longer[128];

    if ((tls != NULL) && (*tls != '^') && (strcmp(tls, "all") != 0)) {
        snprintf(longer, sizeof(longer), "%s,cuda_copy,cuda_ipc", tls);
        setenv("UCX_TLS", longer, 1);
    }
}

static void test_node_set_env(const test_node_t *node)
{
    setenv("UCX_TLS",
           (node->flags & TEST_NODE_NO_PLUGIN) ? "sm,self,tcp" :
                                                 "sm,self,tcp,vk_rdma",
           1);
    setenv("UCX_NET_DEVICES", "lo", 1);
    unsetenv("UCX_LOG_FILE");

    /* A node loads the module itself, and has only the settings that it names
     */
    setenv("VKRDMA_UCX", "none", 1);
    unsetenv("UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES");

    if (node->flags & TEST_NODE_VALIDATE) {
        setenv("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation", 1);
        setenv("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true", 1);
        /* The layers rightly object to what only NVIDIA's driver allows */
        setenv("UCX_VK_RDMA_ALIAS", "n", 1);
    }

    for (unsigned i = 0; (i < TEST_ENV_MAX) && (node->env[i] != NULL); ++i) {
        putenv((char *)node->env[i]);
    }

    if (test_beside_stock()) {
        test_node_add_stock();
    }
}

static _Noreturn void test_node_exec(const test_node_t *node, int fd)
{
    const char *path = test_program();
    char fd_text[16], flags_text[16];

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(node->output, STDOUT_FILENO);
    dup2(node->output, STDERR_FILENO);

    snprintf(fd_text, sizeof(fd_text), "%d", fd);
    snprintf(flags_text, sizeof(flags_text), "%u", node->flags);
    test_node_set_env(node);

    if (node->before_exec != NULL) {
        node->before_exec();
    }

    fcntl(fd, F_SETFD, 0);
    execl(path, path, TEST_NODE_OPTION, fd_text, flags_text, (char *)NULL);
    perror(path);
    _exit(EXIT_FAILURE);
}

static int test_node_is_listed(const test_node_t *node)
{
    return test_nodes[node->index] == node;
}

static void test_node_start(test_node_t *node)
{
    int ends[2];

    test_node_kill(node);
    for (node->index = 0; test_nodes[node->index] != NULL; ++node->index) {
        test_check(node->index + 1 < TEST_NODE_MAX);
    }

    test_check(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    node->socket = ends[0];
    node->output = memfd_create("output", MFD_CLOEXEC);
    test_check(fcntl(node->output, F_SETFL, O_APPEND) == 0);

    node->pid = test_fork();
    if (node->pid == 0) {
        test_node_exec(node, ends[1]);
    }

    close(ends[1]);
    test_nodes[node->index] = node;
}

static void test_node_forget(test_node_t *node)
{
    node->pid       = 0;
    node->connected = 0;
    test_forget_buffers(node);
    for (unsigned i = 0; i < TEST_NODE_MAX; ++i) {
        if (test_nodes[i] != NULL) {
            test_nodes[i]->connected &= ~(1u << node->index);
        }
    }
}

int test_node_wait(test_node_t *node)
{
    int status = 0;

    test_check(node->pid > 0);
    test_eventually(waitpid(node->pid, &status, WNOHANG) == node->pid,
                    test_timeout());
    test_node_forget(node);
    return status;
}

void test_node_suspend(const test_node_t *node)
{
    test_check(kill(node->pid, SIGSTOP) == 0);
    test_compare(waitpid(node->pid, NULL, WUNTRACED), ==, node->pid);
}

void test_node_resume(const test_node_t *node)
{
    test_check(kill(node->pid, SIGCONT) == 0);
}

void test_node_kill(test_node_t *node)
{
    if (!test_node_is_listed(node)) {
        return;
    }

    if (node->pid > 0) {
        kill(node->pid, SIGKILL);
        waitpid(node->pid, NULL, 0);
        test_node_forget(node);
    }

    test_output_drain(node);
    close(node->socket);
    close(node->output);
    test_nodes[node->index] = NULL;
}

void test_node_end(test_node_t *node)
{
    int status;

    test_free_all_in(node);
    test_disconnect(node);
    shutdown(node->socket, SHUT_WR);
    status = test_node_wait(node);
    if (status != 0) {
        test_node_kill(node);
        test_fail("%s ended with wait status 0x%x", node->name, status);
    }
}

void test_node_stop(test_node_t *node)
{
    if (node->pid > 0) {
        test_node_end(node);
    }

    if (test_node_is_listed(node)) {
        test_expect_quiet(node);
        test_node_kill(node);
    }
}

void test_stop_nodes(void)
{
    for (unsigned i = 0; i < TEST_NODE_MAX; ++i) {
        if (test_nodes[i] != NULL) {
            test_node_stop(test_nodes[i]);
        }
    }
}

void test_call_begin(test_node_t *node, test_command_t command, const void *arg,
                     size_t size)
{
    test_order_t order = {command, &test_anchor, test_arg(), size};

    if (node->pid == 0) {
        test_node_start(node);
    }

    if (!test_write_all(node->socket, &order, sizeof(order)) ||
        !test_write_all(node->socket, arg, size)) {
        test_fail("%s ended with wait status 0x%x", node->name,
                  test_node_wait(node));
    }
}

void test_call_end(test_node_t *node, void *arg, size_t size)
{
    struct pollfd answer = {.fd = node->socket, .events = POLLIN};
    test_result_t result;

    /* Longer than the node's own waits, which can say more */
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, (int)(test_timeout() * 1500))) <
        1) {
        test_fail("%s hangs", node->name);
    }

    if (!test_read_all(node->socket, &result, sizeof(result)) ||
        !test_read_all(node->socket, arg, size)) {
        test_fail("%s ended with wait status 0x%x", node->name,
                  test_node_wait(node));
    }

    if (result.outcome == TEST_SKIPPED) {
        test_skip("%s", result.message);
    } else if (result.outcome == TEST_FAILED) {
        test_fail("in %s: %s", node->name, result.message);
    }
}

void test_call(test_node_t *node, test_command_t command, void *arg,
               size_t size)
{
    if (node == NULL) {
        command(arg);
    } else {
        test_call_begin(node, command, arg, size);
        test_call_end(node, arg, size);
    }
}

static void test_run_command(void *arg)
{
    void (*function)(void) = test_here(*(void **)arg);

    function();
}

void test_run(test_node_t *node, void (*function)(void))
{
    if (node == NULL) {
        function();
    } else {
        TEST_CALL(node, test_run_command, &function);
    }
}

static void test_count_fds_command(void *arg)
{
    DIR *directory  = opendir("/proc/self/fd");
    unsigned *count = arg;

    test_check(directory != NULL);
    while (readdir(directory) != NULL) {
        ++*count;
    }

    closedir(directory);
}

unsigned test_count_fds(test_node_t *node)
{
    unsigned count = 0;

    TEST_CALL(node, test_count_fds_command, &count);
    return count - 3; /* ".", ".." and the directory's own */
}
