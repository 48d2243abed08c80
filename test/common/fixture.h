/*
 * The fixture that all C tests share.
 *
 * A test program conducts nodes: copies of itself, each with an environment of
 * its own, which start on first use and serve later cases too. The conductor
 * touches neither UCX nor a GPU, so it outlives any crash or hang of theirs.
 *
 *     static test_node_t alice = {.name = "alice"};
 *     static test_node_t bob   = {.name = "bob", .env = {"UCX_X=y"}};
 *
 *     static void a_large_send_is_not_staged(void)
 *     {
 *         test_buffer_t *a = test_alloc(&alice, &test_memory_vulkan, SIZE);
 *         test_buffer_t *b = test_alloc(&bob, &test_memory_vk_buffer, SIZE);
 *         test_counters_t moved = test_transfer(TEST_OP_TAG,
 *                                               test_range(a, 1, LENGTH),
 *                                               test_range(b, 3, LENGTH));
 *
 *         test_expect_zero_copy(&moved, LENGTH);
 *     }
 *
 *     TEST_MAIN(TEST_CASE(a_large_send_is_not_staged))
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_FIXTURE_H_
#define TEST_FIXTURE_H_

#include "common/buffer.h"
#include "common/case.h"
#include "common/counters.h"
#include "common/node.h"
#include "common/output.h"
#include "common/transfer.h"

#endif
