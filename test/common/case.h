/*
 * Cases, checks and skips. Checks and skips work alike in the conductor and in
 * a node, and end the case.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_CASE_H_
#define TEST_CASE_H_

#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define TEST_KIB           ((size_t)1 << 10)
#define TEST_MIB           ((size_t)1 << 20)
#define TEST_COUNT(_array) (sizeof(_array) / sizeof((_array)[0]))
#define TEST_PRINTF(_n)    __attribute__((format(printf, _n, (_n) + 1)))

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TEST_SANITIZED 1
#else
#define TEST_SANITIZED 0
#endif

typedef struct test_node test_node_t;

typedef struct test_case {
    const char *name;
    void (*run)(void);
    test_node_t *node; /* Where it runs; NULL for the conductor */
    const void *arg;   /* A static object, for test_arg() */
} test_case_t;

/* clang-format off */
#define TEST_CASE(_run)            {#_run, _run, NULL, NULL}
#define TEST_CASE_WITH(_run, _arg) {#_run "/" #_arg, _run, NULL, &(_arg)}
#define TEST_CASE_IN(_run, _node)  {#_run "/" #_node, _run, &(_node), NULL}
#define TEST_CASE_IN_WITH(_run, _node, _arg) \
    {#_run "/" #_node "/" #_arg, _run, &(_node), &(_arg)}
/* clang-format on */

/* The program's argument, if it has one, is a pattern of case names. */
#define TEST_MAIN(...) \
    int main(int argc, char **argv) \
    { \
        static const test_case_t cases[] = {__VA_ARGS__}; \
        return test_main(argc, argv, cases, TEST_COUNT(cases)); \
    }

#define test_fail(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)

#define test_check(_condition) \
    ((_condition) ? (void)0 : test_fail("false: %s", #_condition))

/* Compare two integers or pointers, as in test_compare(count, <=, 3). */
#define test_compare(_a, _operator, _b) \
    ({ \
        long long _left  = (long long)(_a); \
        long long _right = (long long)(_b); \
        if (!(_left _operator _right)) { \
            test_fail("false: %s %s %s, with %lld and %lld", #_a, #_operator, \
                      #_b, _left, _right); \
        } \
    })

#define test_status(_call, _expected) \
    test_status_at(__FILE__, __LINE__, #_call, (_call), (_expected))
#define test_ok(_call) test_status(_call, UCS_OK)

/* Evaluate a condition until it holds, or fail after some seconds. */
#define test_eventually(_condition, _seconds) \
    ({ \
        double _deadline = test_now() + (_seconds); \
        while (!(_condition)) { \
            if (test_now() > _deadline) { \
                test_fail("still false: %s", #_condition); \
            } \
            test_sleep(0.01); \
        } \
    })

int test_main(int argc, char **argv, const test_case_t *cases, size_t count);

/* The running case's argument. */
const void *test_arg(void);

/* Say what this process is trying; a failure of the case repeats it. */
TEST_PRINTF(1) void test_context(const char *format, ...);

TEST_PRINTF(1) _Noreturn void test_skip(const char *format, ...);

TEST_PRINTF(3)
_Noreturn void
test_fail_at(const char *file, int line, const char *format, ...);

void test_status_at(const char *file, int line, const char *call,
                    ucs_status_t status, ucs_status_t expected);

/* fork(), after which a failed check ends the child. */
pid_t test_fork(void);

/* Seconds of the monotonic clock. */
double test_now(void);

void test_sleep(double seconds);

/* Seconds after which a wait counts as a hang: VKRDMA_TEST_TIMEOUT, or 60. */
double test_timeout(void);

/* Call in a loop that waits, with the work that its last turn did. It yields
 * the CPU, and soon sleeps; *idle starts as 0. */
void test_relax(unsigned work, unsigned *idle);

/* The next number of the sequence that *state is the seed of. */
uint64_t test_random(uint64_t *state);

#endif
