/*
 * Soft-RoCE as it is, with no double: a NIC that takes no GPU memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rig.h"

const vkrdma_route_t rig_route = VKRDMA_ROUTE_VULKAN_DMABUF;

static void transfers_are_staged_and_the_nic_is_named(void)
{
    test_buffer_t *src = test_alloc(&alice, test_arg(), 2 * RIG_LENGTH);
    test_buffer_t *dst = test_alloc(&bob, test_arg(), 2 * RIG_LENGTH);

    test_expect_route(src, VKRDMA_ROUTE_STAGED);
    test_expect_refusal(src, rig_route, "rxe0: it has no dma-buf support");
    test_expect_refusal(dst, rig_route, "rxe1: it has no dma-buf support");
    rig_expect_staged(src, dst);
}

TEST_MAIN(TEST_CASE_WITH(transfers_are_staged_and_the_nic_is_named,
                         test_memory_vulkan),
          TEST_CASE_WITH(small_messages_arrive, test_memory_vulkan))
