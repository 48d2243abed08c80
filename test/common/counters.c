/*
 * Reads and judges the library's counters.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

static void test_counters_add(void *arg)
{
    test_counters_t *sum = arg;
    uint64_t operations, bytes;

    for (unsigned i = 0; i < TEST_COUNTER_LAST; ++i) {
        test_ok(vkrdma_counter_read(i, &operations, &bytes));
        sum->operations[i] += operations;
        sum->bytes[i] += bytes;
    }
}

test_counters_t test_counters(test_node_t *a, test_node_t *b)
{
    test_counters_t sum = {0};

    TEST_CALL(a, test_counters_add, &sum);
    if (b != a) {
        TEST_CALL(b, test_counters_add, &sum);
    }

    return sum;
}

test_counters_t
test_counters_since(test_node_t *a, test_node_t *b, const test_counters_t *then)
{
    test_counters_t rise = test_counters(a, b);

    for (unsigned i = 0; i < TEST_COUNTER_LAST; ++i) {
        rise.operations[i] -= then->operations[i];
        rise.bytes[i] -= then->bytes[i];
    }

    return rise;
}

void test_expect_zero_copy(const test_counters_t *moved, size_t length)
{
    test_compare(moved->bytes[VKRDMA_COUNTER_STAGED], ==, 0);
    test_compare(moved->bytes[VKRDMA_COUNTER_PEER], ==, length);
}

void test_expect_staged(const test_counters_t *moved, size_t length)
{
    test_compare(moved->bytes[VKRDMA_COUNTER_PEER], ==, 0);
    test_compare(moved->bytes[VKRDMA_COUNTER_STAGED], >=, length);
}

void test_expect_engine(const test_counters_t *moved, vkrdma_engine_t engine,
                        size_t length)
{
    /* The first counters are the engines', in the same order */
    for (unsigned i = 0; i <= VKRDMA_ENGINE_NIC; ++i) {
        if ((i == engine) ? (moved->bytes[i] < length) :
                            (moved->bytes[i] > 0)) {
            test_fail("the %s engine was to move %zu bytes; the %s moved %llu",
                      vkrdma_engine_name(engine), length, vkrdma_engine_name(i),
                      (unsigned long long)moved->bytes[i]);
        }
    }
}
