/*
 * What UCX's log and statistics show of a transfer through the module.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "config.h"

#include "common/fixture.h"

#define LARGE (4 * TEST_MIB)
#define LINE  " vk_rdma: "

/* The queue makes the zero-copy operation end later. */
static test_node_t alice = {.name = "alice", .env = {"UCX_LOG_LEVEL=data"}};
static test_node_t bob   = {.name = "bob",
                            .env  = {"UCX_LOG_LEVEL=data",
                                     "UCX_VK_RDMA_ENGINES=queue"}};

/* It prints its statistics as it ends. */
static test_node_t carol = {.name = "carol",
                            .env  = {"UCX_STATS_DEST=stdout",
                                     "UCX_STATS_TRIGGER=exit"}};
static test_node_t dave  = {.name = "dave", .env = {"UCX_LOG_LEVEL=debug"}};

static void transfer(test_node_t *from, test_node_t *to, size_t length)
{
    test_transfer(TEST_OP_TAG,
                  test_whole(test_alloc(from, &test_memory_vulkan, length)),
                  test_whole(test_alloc(to, &test_memory_vulkan, length)));
}

static void the_log_follows_a_staged_message(void)
{
    transfer(&alice, &bob, 23);
    test_check(test_claim_output(&alice, LINE "looking up 23 bytes"));
    test_expect_output(&alice, LINE "copy endpoint .*: get_short of 23 bytes");
    test_expect_output(&bob, LINE "copy endpoint .*: put_short of 23 bytes");
}

static void the_log_follows_a_rendezvous(void)
{
    transfer(&alice, &bob, LARGE);
    test_check(test_claim_output(&alice, LINE "packed a key to 4194304 bytes"));
    test_check(test_claim_output(&bob, LINE "unpacked key .*: Success"));
    test_expect_output(&bob,
                       LINE "peer endpoint .*: get_zcopy of 4194304 bytes");
    test_expect_output(&bob, LINE "completion .*: Success");
}

static void a_lower_level_has_no_trace(void)
{
    transfer(&dave, &bob, 23);
    test_compare(test_claim_output(&dave, LINE ".* of 23 bytes"), ==, 0);
}

static void the_statistics_count_a_rendezvous(void)
{
#ifndef ENABLE_STATS
    test_skip("this UCX keeps no statistics");
#endif
    transfer(&dave, &carol, LARGE);
    test_node_end(&carol);
    test_expect_output(&carol, " bytes_zcopy: 4194304$");
}

TEST_MAIN(TEST_CASE(the_log_follows_a_staged_message),
          TEST_CASE(the_log_follows_a_rendezvous),
          TEST_CASE(a_lower_level_has_no_trace),
          TEST_CASE(the_statistics_count_a_rendezvous))
