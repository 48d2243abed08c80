/*
 * fork, exec, exit and repeated start-up.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/interruptions.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE   INTERRUPTED_SIZE
#define FD_MAX 1024

/* It inherits no fd, and has a directory of its own. */
static void start_clean(void)
{
    for (int fd = STDERR_FILENO + 1; fd < FD_MAX; ++fd) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
    }

    test_check((mkdir("scratch", 0700) == 0) || (errno == EEXIST));
}

static test_node_t parent = {.name = "parent",
                             .env  = {"UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t other  = {.name = "other"};
static test_node_t tidy   = {.name = "tidy",
                             .env  = {"TMPDIR=scratch", "XDG_RUNTIME_DIR=scratch",
                                      "MESA_SHADER_CACHE_DISABLE=true",
                                      "__GL_SHADER_DISK_CACHE=0"},
                             .before_exec = start_clean};

static pid_t sleeper;

static void children_do_not_disturb_traffic(void)
{
    test_range_t mine   = filled(&parent, 1);
    test_range_t theirs = filled(&other, 2);
    test_request_t send, get;
    test_counters_t moved;
    test_key_t key = test_key_pack(theirs);

    exchange_in_every_way(filled(&parent, 3), filled(&other, 4));
    for (unsigned i = 0; i < 5; ++i) {
        test_fill(theirs, i);
        get = test_rma(TEST_OP_GET, mine, &key);
        test_run(&parent, have_children);
        test_ok(test_wait(get));

        test_fill(theirs, ~i);
        send = test_send(TEST_OP_TAG, mine, &other);
        test_run(&parent, have_children);
        test_ok(test_wait(test_recv(TEST_OP_TAG, theirs, &parent)));
        test_ok(test_wait(send));
        test_verify(theirs, i);
    }

    test_key_release(&key);
    moved = test_transfer(TEST_OP_GET, filled(&parent, 3), theirs);
    test_expect_zero_copy(&moved, SIZE);
}

/* Each node both hands over memory and imports some. Without UCP, whatever
 * they hold is the plugin's or the driver's. */
static void trade(test_node_t *a, test_node_t *b)
{
    test_range_t ranges[] = {filled(a, 1), filled(b, 2)};
    test_ticket_t ticket;

    for (unsigned i = 0; i < 2; ++i) {
        ticket = test_ticket_issue(TEST_DOMAIN_PEER, ranges[i]);
        test_fill(ranges[i], 3 + i);
        test_ok(test_ticket_use(&ticket, TEST_GET_ZCOPY, ranges[!i]));
        test_verify(ranges[!i], 3 + i);
        test_ticket_withdraw(&ticket);
    }
}

/* The child runs the exit handlers, which must leave the parent's alone. */
static void a_childs_exit_revokes_nothing(void)
{
    test_range_t mine    = filled(&tidy, 1);
    test_range_t theirs  = filled(&other, 2);
    test_ticket_t ticket = test_ticket_issue(TEST_DOMAIN_PEER, mine);

    trade(&tidy, &other);
    test_run(&tidy, have_a_child_that_exits);

    test_ok(test_ticket_use(&ticket, TEST_GET_ZCOPY, theirs));
    test_verify(theirs, 1);
    test_ticket_withdraw(&ticket);
    trade(&tidy, &other);
}

/* Its allocations would take space in the parent's blocks. */
static void a_child_is_refused_gpu_memory(void)
{
    test_range_t mine = test_filled(NULL, &test_memory_vulkan, 100, 1);
    pid_t child       = test_fork();
    void *address;

    if (child == 0) {
        test_refused(vkrdma_alloc(100, &address), UCS_ERR_UNSUPPORTED, "fork");
        test_refused(vkrdma_memcpy(test_address(mine), "x", 1),
                     UCS_ERR_UNSUPPORTED, "fork");
        test_ok(vkrdma_free(test_address(mine)));
        _exit(EXIT_SUCCESS);
    }

    expect_success(child);
    test_verify(mine, 1);
}

static void start_sleeper(void)
{
    sleeper = test_fork();
    if (sleeper == 0) {
        sleep((unsigned)test_timeout());
        _exit(EXIT_SUCCESS);
    }
}

static void end_sleeper(void)
{
    test_check(kill(sleeper, SIGKILL) == 0);
    test_compare(waitpid(sleeper, NULL, 0), ==, sleeper);
}

/* After a fork, a write gives the parent new pages in place of pinned ones. */
static void host_memory_stays_the_parents(void)
{
    test_range_t host = test_filled(&parent, &test_memory_host, SIZE, 1);
    test_range_t gpu  = filled(&other, 2);

    exchange_in_every_way(filled(&parent, 3), gpu);
    test_transfer(TEST_OP_PUT, host, gpu);
    test_run(&parent, start_sleeper);
    test_transfer(TEST_OP_PUT, host, gpu);
    test_transfer(TEST_OP_GET, gpu, host);
    test_run(&parent, end_sleeper);
}

static const char *describe(int fd)
{
    static char target[256];
    char path[64];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    memset(target, 0, sizeof(target));
    return (readlink(path, target, sizeof(target) - 1) > 0) ? target : "";
}

static void expect_no_inheritance(void)
{
    for (int fd = STDERR_FILENO + 1; fd < FD_MAX; ++fd) {
        if ((fcntl(fd, F_GETFD) == 0) &&
            strncmp(describe(fd), "/dev/nvidia", 11)) {
            test_fail("fd %d, %s, would survive exec", fd, describe(fd));
        }
    }
}

/* NVIDIA's driver sets its own flags. */
static void no_fd_survives_exec(void)
{
    trade(&tidy, &other);
    test_alloc(&tidy, &test_memory_vk_memory, SIZE);
    test_alloc(&tidy, &test_memory_vk_fd, SIZE);
    test_alloc(&tidy, &test_memory_vk_buffer, SIZE);
    test_run(&tidy, expect_no_inheritance);
}

static void expect_no_files(void)
{
    struct stat file;

    for (int fd = STDERR_FILENO + 1; fd < FD_MAX; ++fd) {
        if ((fstat(fd, &file) == 0) && S_ISREG(file.st_mode) &&
            (file.st_nlink > 0) &&
            ((fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY) &&
            (fcntl(fd, F_GETFD) != 0)) {
            test_fail("%s is a file on disk", describe(fd));
        }
    }
}

static void nothing_is_left_on_disk(void)
{
    trade(&tidy, &other);
    test_run(&tidy, expect_no_files);
    test_node_kill(&tidy);
    test_check(rmdir("scratch") == 0);
}

static void leave(void *arg)
{
    exit(EXIT_SUCCESS);
}

static void exit_needs_no_clean_up(void)
{
    test_range_t mine   = filled(&parent, 1);
    test_range_t theirs = filled(&other, 2);
    test_key_t key      = test_key_pack(theirs);

    exchange_in_every_way(mine, theirs);
    test_rma(TEST_OP_GET, mine, &key);
    test_call_begin(&parent, leave, NULL, 0);
    test_compare(test_node_wait(&parent), ==, 0);
    test_compare(test_claim_output(&parent, "(ERROR|WARN) +vk_rdma"), ==, 0);
    test_node_kill(&parent);
    test_node_kill(&other);
}

static void send_to_self(ucp_worker_h worker, uint64_t seed)
{
    test_range_t src = test_whole(
            test_alloc(NULL, &test_memory_vulkan, 100000));
    test_range_t dst = test_whole(
            test_alloc(NULL, &test_memory_vulkan, 100000));
    ucp_request_param_t plain = {0};
    uint8_t address[TEST_ADDRESS_MAX];
    void *receive;
    ucp_ep_h ep;

    test_worker_address(worker, address);
    ep = test_ep_create(worker, address);
    test_fill(src, seed);
    receive = ucp_tag_recv_nbx(worker, test_address(dst), dst.length, 0, 0,
                               &plain);
    test_ok(test_worker_wait(worker, ucp_tag_send_nbx(ep, test_address(src),
                                                      src.length, 0, &plain)));
    test_ok(test_worker_wait(worker, receive));
    test_verify(dst, seed);
    test_ok(test_worker_wait(worker, ucp_ep_close_nbx(ep, &plain)));
    test_free_all();
}

static void a_hundred_contexts_leave_nothing(void)
{
    unsigned fds = 0;
    ucp_context_h context;
    ucp_worker_h worker;

    for (unsigned i = 0; i < 100; ++i) {
        context = test_context_create();
        worker  = test_worker_create(context);
        send_to_self(worker, i);
        ucp_worker_destroy(worker);
        ucp_cleanup(context);
        if (i == 0) {
            fds = test_count_fds(NULL);
        }
    }

    test_compare(test_count_fds(NULL), <=, fds);
}

#define FOR_EACH_MEMORY(_run) \
    TEST_CASE_WITH(_run, test_memory_vulkan), \
            TEST_CASE_WITH(_run, test_memory_vk_buffer), \
            TEST_CASE_WITH(_run, test_memory_vk_memory), \
            TEST_CASE_WITH(_run, test_memory_vk_fd)

TEST_MAIN(FOR_EACH_MEMORY(children_follow_zero_copy_traffic),
          TEST_CASE_IN(a_child_is_refused_gpu_memory, parent),
          TEST_CASE_WITH(an_exit_handler_can_send, test_memory_vulkan),
          TEST_CASE(children_do_not_disturb_traffic),
          TEST_CASE(a_childs_exit_revokes_nothing),
          TEST_CASE(host_memory_stays_the_parents),
          TEST_CASE(no_fd_survives_exec), TEST_CASE(nothing_is_left_on_disk),
          TEST_CASE_IN(a_hundred_contexts_leave_nothing, parent),
          TEST_CASE(exit_needs_no_clean_up))
