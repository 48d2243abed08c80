/*
 * The fixture must notice what the other tests rely on it to notice.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <ucs/debug/log_def.h>

#include <string.h>
#include <unistd.h>

#define LENGTH (5 * TEST_MIB)

static test_node_t node = {.name = "node", .flags = TEST_NODE_NO_PLUGIN};

static void expect_failure(test_command_t command, void *arg, const char *text)
{
    test_result_t result;

    test_try(command, arg, &result);
    test_compare(result.outcome, ==, TEST_FAILED);
    test_check(strstr(result.message, text) != NULL);
}

static void verify(void *range)
{
    test_verify(*(test_range_t *)range, 1);
}

static void one_wrong_bit_is_found(void)
{
    static const long places[] = {-TEST_GUARD,
                                  -1,
                                  0,
                                  LENGTH / 2,
                                  LENGTH - 1,
                                  LENGTH,
                                  LENGTH + TEST_GUARD - 1};
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_host, LENGTH + 1000);
    test_range_t range    = test_range(buffer, 301, LENGTH);
    char *bytes           = test_address(range);

    test_fill(range, 1);
    for (size_t i = 0; i < TEST_COUNT(places); ++i) {
        bytes[places[i]] ^= 1;
        expect_failure(verify, &range, "wrong byte");
        bytes[places[i]] ^= 1;
    }

    verify(&range);
    memcpy(bytes + (4 * TEST_MIB), bytes, 4096);
    expect_failure(verify, &range, "wrong byte");
}

static void warn(void)
{
    ucs_warn("out of the blue");
}

static void have_it_warn(void *arg)
{
    test_run(&node, warn);
    test_expect_quiet(&node);
}

static void an_unexpected_warning_is_a_failure(void)
{
    expect_failure(have_it_warn, NULL, "unexpected");
}

static void leave(void)
{
    _exit(0);
}

static void have_it_leave(void *arg)
{
    test_run(&node, leave);
}

static void a_node_that_ends_is_a_failure(void)
{
    expect_failure(have_it_leave, NULL, "ended");
}

TEST_MAIN(TEST_CASE(one_wrong_bit_is_found),
          TEST_CASE(an_unexpected_warning_is_a_failure),
          TEST_CASE(a_node_that_ends_is_a_failure))
