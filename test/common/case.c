/*
 * Runs the cases under cmocka, and leaves no trace of one for the next.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#define TEST_YIELDS_BEFORE_SLEEP 200

static _Thread_local jmp_buf *test_catcher;
static _Thread_local test_result_t *test_caught;
static _Thread_local char test_trying[256];
static const void *test_case_arg;

static _Noreturn void test_throw(test_outcome_t outcome, const char *message)
{
    if (test_catcher == NULL) {
        /* In a thread or a child process of the test's own */
        fprintf(stderr, "%s\n", message);
        _exit(EXIT_FAILURE);
    }

    test_caught->outcome = outcome;
    snprintf(test_caught->message, sizeof(test_caught->message), "%s", message);
    longjmp(*test_catcher, 1);
}

void test_try(test_command_t command, void *arg, test_result_t *result)
{
    test_result_t *outer_result = test_caught;
    jmp_buf *outer_catcher      = test_catcher;
    jmp_buf catcher;

    memset(result, 0, sizeof(*result));
    test_trying[0] = '\0';
    test_caught    = result;
    test_catcher   = &catcher;
    if (setjmp(catcher) == 0) {
        command(arg);
    }

    test_catcher = outer_catcher;
    test_caught  = outer_result;
}

void test_context(const char *format, ...)
{
    va_list ap;

    va_start(ap, format);
    vsnprintf(test_trying, sizeof(test_trying), format, ap);
    va_end(ap);
}

void test_fail_at(const char *file, int line, const char *format, ...)
{
    char what[TEST_MESSAGE_MAX - 384], message[TEST_MESSAGE_MAX];
    va_list ap;

    va_start(ap, format);
    vsnprintf(what, sizeof(what), format, ap);
    va_end(ap);

    snprintf(message, sizeof(message), "%.64s:%d: %s%s%s", basename(file), line,
             test_trying, (test_trying[0] != '\0') ? ": " : "", what);
    test_throw(TEST_FAILED, message);
}

void test_skip(const char *format, ...)
{
    char reason[TEST_MESSAGE_MAX];
    va_list ap;

    va_start(ap, format);
    vsnprintf(reason, sizeof(reason), format, ap);
    va_end(ap);
    test_throw(TEST_SKIPPED, reason);
}

void test_status_at(const char *file, int line, const char *call,
                    ucs_status_t status, ucs_status_t expected)
{
    if (status != expected) {
        test_fail_at(file, line, "%s gave \"%s\", not \"%s\"", call,
                     ucs_status_string(status), ucs_status_string(expected));
    }
}

const void *test_arg(void)
{
    return test_case_arg;
}

void test_set_arg(const void *arg)
{
    test_case_arg = arg;
}

pid_t test_fork(void)
{
    pid_t pid = fork();

    test_check(pid >= 0);
    if (pid == 0) {
        test_catcher = NULL;
    }

    return pid;
}

double test_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec * 1e-9);
}

void test_sleep(double seconds)
{
    usleep((useconds_t)(seconds * 1e6));
}

double test_timeout(void)
{
    const char *text = getenv("VKRDMA_TEST_TIMEOUT");

    return (text != NULL) ? strtod(text, NULL) : 60.0;
}

void test_relax(unsigned work, unsigned *idle)
{
    if (work > 0) {
        *idle = 0;
    } else if (*idle < TEST_YIELDS_BEFORE_SLEEP) {
        ++*idle;
        sched_yield();
    } else {
        test_sleep(200e-6);
    }
}

/* SplitMix64 */
uint64_t test_random(uint64_t *state)
{
    uint64_t value = (*state += UINT64_C(0x9e3779b97f4a7c15));

    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static void test_case_body(void *arg)
{
    const test_case_t *test = arg;

    test_set_arg(test->arg);
    test_run(test->node, test->run);
}

static void test_case_tidy(void *arg)
{
    test_free_all();
    for (unsigned i = 0; i < TEST_NODE_MAX; ++i) {
        if (test_nodes[i] == NULL) {
            continue;
        }

        if (test_nodes[i]->pid == 0) {
            test_node_stop(test_nodes[i]);
        } else {
            test_run(test_nodes[i], test_free_all);
            test_expect_quiet(test_nodes[i]);
        }
    }
}

static void test_case_run(void **state)
{
    test_result_t result, tidied;

    test_try(test_case_body, *state, &result);
    if (result.outcome != TEST_FAILED) {
        test_try(test_case_tidy, NULL, &tidied);
        if (tidied.outcome == TEST_FAILED) {
            result = tidied;
        }
    }

    if (result.outcome == TEST_SKIPPED) {
        printf("# skip: %s\n", result.message);
        skip();
    } else if (result.outcome == TEST_FAILED) {
        /* Their state is unknown, so the next case gets new nodes */
        for (unsigned i = 0; i < TEST_NODE_MAX; ++i) {
            if (test_nodes[i] != NULL) {
                test_node_kill(test_nodes[i]);
            }
        }

        test_forget_buffers(NULL);
        fail_msg("%s", result.message);
    }
}

static void test_finish(void *arg)
{
    test_stop_nodes();
}

int test_main(int argc, char **argv, const test_case_t *cases, size_t count)
{
    struct CMUnitTest tests[count];
    test_result_t result;
    int failures;

    setvbuf(stdout, NULL, _IOLBF, 0);
    if ((argc == 4) && !strcmp(argv[1], TEST_NODE_OPTION)) {
        test_serve((int)strtol(argv[2], NULL, 10),
                   (unsigned)strtoul(argv[3], NULL, 10));
    }

    if (argc > 2) {
        fprintf(stderr, "usage: %s [PATTERN]\n", argv[0]);
        return EXIT_FAILURE;
    }

    if (argc == 2) {
        cmocka_set_test_filter(argv[1]);
    }

    for (size_t i = 0; i < count; ++i) {
        tests[i] = (struct CMUnitTest){.name          = cases[i].name,
                                       .test_func     = test_case_run,
                                       .initial_state = (void *)&cases[i]};
    }

    failures = _cmocka_run_group_tests(basename(argv[0]), tests, count, NULL,
                                       NULL);
    test_try(test_finish, NULL, &result);
    if (result.outcome == TEST_FAILED) {
        fprintf(stderr, "FAIL: stopping the nodes: %s\n", result.message);
        return EXIT_FAILURE;
    }

    return (failures == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
