/*
 * The route rdma-address over Soft-RoCE, where its handle type excludes an fd.
 * Only the NIC then reaches the application's memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rig.h"

#include <string.h>

const vkrdma_route_t rig_route = VKRDMA_ROUTE_RDMA_ADDRESS;

static void the_nic_copies_in_and_out(void)
{
    static char data[RIG_LENGTH], back[RIG_LENGTH];
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_address_only,
                                       2 * RIG_LENGTH + 9000);
    test_range_t first    = test_range(buffer, 1, RIG_LENGTH);
    test_range_t second   = test_range(buffer, RIG_LENGTH + 4097, RIG_LENGTH);
    uint64_t seed         = test_seed();
    test_counters_t before, moved;

    test_fill(first, ~seed);
    test_fill(second, ~seed);
    test_pattern(data, sizeof(data), seed);

    before = test_counters(NULL, NULL);
    test_ok(vkrdma_memcpy(test_address(first), data, RIG_LENGTH));
    test_ok(vkrdma_memcpy(test_address(second), test_address(first),
                          RIG_LENGTH));
    test_ok(vkrdma_memcpy(back, test_address(second), RIG_LENGTH));
    moved = test_counters_since(NULL, NULL, &before);

    test_expect_engine(&moved, VKRDMA_ENGINE_NIC, 3 * RIG_LENGTH);
    test_verify(first, seed);
    test_verify(second, seed);
    test_check(!memcmp(back, data, sizeof(data)));
}

static void the_nic_copies_to_other_gpu_memory(void)
{
    test_range_t only = test_whole(
            test_alloc(NULL, &test_memory_address_only, 70001));
    test_range_t other = test_whole(
            test_alloc(NULL, &test_memory_vk_memory, 70001));
    uint64_t seed = test_seed();

    test_fill(only, seed);
    test_fill(other, ~seed);
    test_ok(vkrdma_memcpy(test_address(other), test_address(only),
                          only.length));
    test_verify(other, seed);

    test_fill(only, ~seed);
    test_ok(vkrdma_memcpy(test_address(only), test_address(other),
                          only.length));
    test_verify(only, seed);
}

TEST_MAIN(TEST_CASE_WITH(large_transfers_copy_nothing,
                         test_memory_address_only),
          TEST_CASE_WITH(large_transfers_copy_nothing,
                         test_memory_required_address),
          TEST_CASE_WITH(small_messages_arrive, test_memory_address_only),
          TEST_CASE_WITH(small_messages_arrive, test_memory_required_address),
          TEST_CASE_WITH(small_messages_arrive, test_memory_vk_buffer),
          TEST_CASE_WITH(a_reused_address_brings_no_old_data,
                         test_memory_address_only),
          TEST_CASE_IN(the_nic_copies_in_and_out, alice),
          TEST_CASE_IN(the_nic_copies_to_other_gpu_memory, alice))
