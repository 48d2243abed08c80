/*
 * The library's counters, as evidence of the route and the engine.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_COUNTERS_H_
#define TEST_COUNTERS_H_

#include "common/case.h"

#include <vkrdma.h>

#define TEST_COUNTER_LAST (VKRDMA_COUNTER_HOST_REDUCE + 1)

/* Indexed by vkrdma_counter_t. */
typedef struct test_counters {
    uint64_t operations[TEST_COUNTER_LAST];
    uint64_t bytes[TEST_COUNTER_LAST];
} test_counters_t;

/* The sum over two nodes, which may be the same. */
test_counters_t test_counters(test_node_t *a, test_node_t *b);

/* By how much that sum has risen. */
test_counters_t test_counters_since(test_node_t *a, test_node_t *b,
                                    const test_counters_t *then);

/* The peer domain moved every byte once, and none was staged. */
void test_expect_zero_copy(const test_counters_t *moved, size_t length);

/* The copy domain moved at least these bytes, and the peer domain none. */
void test_expect_staged(const test_counters_t *moved, size_t length);

/* This engine moved at least these bytes, and the others none. */
void test_expect_engine(const test_counters_t *moved, vkrdma_engine_t engine,
                        size_t length);

#endif
