/*
 * The life of a node: load the module, run commands, clean up.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#define TEST_MODULE "lib/vkrdma/ucx-" VKRDMA_UCX_SERIES "/libuct_vkrdma.so.0"

#define TEST_CLEANUP_MAX       8
#define TEST_POLLS_BEFORE_NAPS 200

static unsigned test_flags;
static intptr_t test_shift; /* Of this process's image from the conductor's */
static unsigned (*test_progress)(void);
static void (*test_cleanups[TEST_CLEANUP_MAX])(void);
static unsigned test_cleanup_count;

void *test_here(const void *pointer)
{
    return (pointer == NULL) ? NULL : ((char *)pointer + test_shift);
}

unsigned test_node_flags(void)
{
    return test_flags;
}

void test_node_idle(unsigned (*progress)(void))
{
    test_progress = progress;
}

void test_node_atexit(void (*cleanup)(void))
{
    test_check(test_cleanup_count < TEST_CLEANUP_MAX);
    test_cleanups[test_cleanup_count++] = cleanup;
}

static void test_serve_wait(int fd)
{
    struct pollfd order = {.fd = fd, .events = POLLIN};
    unsigned idle       = 0;

    while ((test_progress != NULL) &&
           (poll(&order, 1, idle >= TEST_POLLS_BEFORE_NAPS) < 1)) {
        if (test_progress() > 0) {
            idle = 0;
        } else if (idle < TEST_POLLS_BEFORE_NAPS) {
            ++idle;
            sched_yield();
        }
    }
}

/* Returns 0 once the conductor has no more orders. */
static int test_serve_order(int fd)
{
    test_result_t result;
    test_order_t order;
    void *arg;

    test_serve_wait(fd);
    if (!test_read_all(fd, &order, sizeof(order))) {
        return 0;
    }

    test_shift = (intptr_t)&test_anchor - (intptr_t)order.anchor;
    test_set_arg(test_here(order.case_arg));

    arg = malloc(order.size + 1);
    test_check((arg != NULL) && test_read_all(fd, arg, order.size));
    test_try(test_here(order.command), arg, &result);
    test_check(test_write_all(fd, &result, sizeof(result)) &&
               test_write_all(fd, arg, order.size));
    free(arg);
    return 1;
}

void test_serve(int fd, unsigned flags)
{
    const char *module = test_path(TEST_MODULE);

    test_flags = flags;
    fcntl(fd, F_SETFD, FD_CLOEXEC);

    if (!(flags & TEST_NODE_NO_PLUGIN) &&
        (dlopen(module, RTLD_NOW | RTLD_GLOBAL) == NULL)) {
        test_fail("%s", dlerror());
    }

    while (test_serve_order(fd)) {
    }

    test_free_all();
    while (test_cleanup_count > 0) {
        test_cleanups[--test_cleanup_count]();
    }

    exit(EXIT_SUCCESS);
}
