/*
 * The order of locks, as a build with assertions checks it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#undef VKRDMA_ASSERTIONS
#define VKRDMA_ASSERTIONS 1

#include "base/lock.h"
#include "common/fixture.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static vkrdma_lock_t outer = VKRDMA_LOCK(BLOCK), inner = VKRDMA_LOCK(LEAF);
static vkrdma_lock_t twin = VKRDMA_LOCK(LEAF);

/* The wait status of a process that takes two locks. */
static int outcome(vkrdma_lock_t *first, vkrdma_lock_t *second)
{
    pid_t child = test_fork();
    int status;

    if (child == 0) {
        (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        signal(SIGABRT, SIG_DFL);
        vkrdma_lock(first);
        vkrdma_lock(second);
        _exit(EXIT_SUCCESS);
    }

    test_compare(waitpid(child, &status, 0), ==, child);
    return status;
}

static void only_the_written_order_is_allowed(void)
{
    test_compare(outcome(&outer, &inner), ==, 0);
    test_compare(WTERMSIG(outcome(&inner, &outer)), ==, SIGABRT);
    test_compare(WTERMSIG(outcome(&inner, &twin)), ==, SIGABRT);
}

static void any_lock_may_be_tried(void)
{
    vkrdma_lock(&inner);
    test_check(vkrdma_trylock(&outer));
    test_check(!vkrdma_trylock(&outer));
    vkrdma_unlock(&inner);
    vkrdma_unlock(&outer);
    test_compare(outcome(&outer, &inner), ==, 0);
}

TEST_MAIN(TEST_CASE(only_the_written_order_is_allowed),
          TEST_CASE(any_lock_may_be_tried))
