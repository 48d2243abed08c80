/*
 * Vulkan's shaders reduce the CUDA memory that its transfer queue reaches,
 * which is shareable memory on NVIDIA's driver, and leave the rest alone.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/reduction.h"
#include "cuda/kinds.h"

#include <stdio.h>

#define SIZE (2 * TEST_CUDA_PAGE)

/* With no context switch to pay, a shader is cheapest for Vulkan memory. */
static test_node_t node = {.name = "node",
                           .env  = {"UCX_VK_RDMA_ENGINES=queue,stream,shader",
                                    "UCX_VK_RDMA_STREAM_MIN=0"}};

static void shaders_reach_what_the_queue_does(void)
{
    const test_kind_t *kind = test_arg();
    const size_t length     = 40000;
    const test_range_t cuda = test_range(test_alloc(NULL, &kind->memory, SIZE),
                                         TEST_CUDA_PAGE - 1002, length);
    const test_range_t vulkan = test_range(test_alloc(NULL, &test_memory_vulkan,
                                                      SIZE),
                                           512, length);
    vkrdma_mem_attr_t attr    = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ENGINES};
    test_counters_t moved     = test_counters(NULL, NULL);
    int is_reached;

    test_ok(vkrdma_query(test_address(cuda), &attr));
    is_reached = !!(attr.engines & VKRDMA_BIT(VKRDMA_ENGINE_QUEUE));
    printf("# Vulkan %s this memory\n", is_reached ? "imports" : "refuses");

    test_reduce(cuda, cuda, vulkan, VKRDMA_TYPE_INT16, VKRDMA_OPERATOR_SUM);
    moved = test_counters_since(NULL, NULL, &moved);
    test_compare(moved.bytes[VKRDMA_COUNTER_SHADER], ==,
                 is_reached ? length : 0);
}

TEST_MAIN(TEST_CASE_IN_WITH(shaders_reach_what_the_queue_does, node,
                            test_shared_vmm),
          TEST_CASE_IN_WITH(shaders_reach_what_the_queue_does, node,
                            test_many_handles),
          TEST_CASE_IN_WITH(shaders_reach_what_the_queue_does, node,
                            test_malloc))
