/*
 * The route rdma-address over Soft-RoCE, where its handle type combines with an
 * fd.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "rig.h"

const vkrdma_route_t rig_route = VKRDMA_ROUTE_RDMA_ADDRESS;

/* The layer aborts if the driver is asked for this memory's address. */
static void memory_not_allocated_for_it_gets_no_address(void)
{
    test_buffer_t *buffer = test_alloc(&alice, &test_memory_vk_memory, 4096);

    test_expect_route(buffer, VKRDMA_ROUTE_STAGED);
    test_expect_refusal(buffer, rig_route, "RDMA_ADDRESS");
}

static void fds_and_registrations_stay_flat(void)
{
    rig_cycle(&test_memory_pool, 100);
}

TEST_MAIN(RIG_CASES, TEST_CASE(memory_not_allocated_for_it_gets_no_address),
          TEST_CASE(fds_and_registrations_stay_flat))
