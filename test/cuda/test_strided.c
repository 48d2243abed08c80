/*
 * vkrdma_memcpy_strided() on each kind of CUDA memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/strided.h"
#include "cuda/kinds.h"

#define SIZE (2 * TEST_CUDA_PAGE)

static test_node_t node = {"node", TEST_NODE_NO_PLUGIN};

static void every_byte_is_exact(void)
{
    const test_kind_t *kind = test_arg();
    test_buffer_t *gpu      = test_alloc(NULL, &kind->memory, SIZE);
    test_buffer_t *host     = test_alloc(NULL, &test_memory_host, SIZE);

    test_strided_copies(gpu, gpu);
    test_strided_copies(gpu, host);
    test_strided_copies(host, gpu);
}

static void cuda_and_vulkan_memory_mix(void)
{
    test_buffer_t *cuda   = test_alloc(NULL, &test_malloc.memory, SIZE);
    test_buffer_t *vulkan = test_alloc(NULL, &test_memory_vulkan, SIZE);

    test_strided_copies(cuda, vulkan);
    test_strided_copies(vulkan, cuda);
}

/* A second copy must not take the first one's scratch, which is gone. */
static void scratch_is_not_kept_across_a_reset(void)
{
    test_buffer_t *gpu;

    for (unsigned i = 0; i < 2; ++i) {
        gpu = test_alloc(NULL, &test_malloc.memory, SIZE);
        test_strided_copies(gpu, gpu);
        test_free(gpu);
        test_cu(cuDevicePrimaryCtxReset(0));
    }
}

static void copy_vulkan_rows(void)
{
    test_buffer_t *gpu = test_alloc(NULL, &test_memory_vulkan, SIZE);

    test_strided_copies(gpu, gpu);
    test_free(gpu);
}

static void expect_no_context(void)
{
    unsigned flags;
    int active;

    test_cu(cuInit(0));
    test_cu(cuDevicePrimaryCtxGetState(0, &flags, &active));
    test_check(!active);
}

/* It would take hundreds of MiB of the GPU's memory. */
static void vulkan_traffic_makes_no_cuda_context(void)
{
    static test_node_t nodes[] = {{"alice"}, {"bob"}};

    for (size_t size = 8; size <= SIZE; size *= 8) {
        test_transfer(
                TEST_OP_TAG,
                test_whole(test_alloc(&nodes[0], &test_memory_vulkan, size)),
                test_whole(test_alloc(&nodes[1], &test_memory_vulkan, size)));
    }

    test_run(&nodes[1], copy_vulkan_rows);
    test_run(&nodes[0], expect_no_context);
    test_run(&nodes[1], expect_no_context);
}

TEST_MAIN(TEST_CASE(vulkan_traffic_makes_no_cuda_context),
          TEST_CASE_IN_WITH(every_byte_is_exact, node, test_malloc),
          TEST_CASE_IN_WITH(every_byte_is_exact, node, test_pool),
          TEST_CASE_IN_WITH(every_byte_is_exact, node, test_managed),
          TEST_CASE_IN_WITH(every_byte_is_exact, node, test_many_handles),
          TEST_CASE_IN(cuda_and_vulkan_memory_mix, node),
          TEST_CASE_IN(scratch_is_not_kept_across_a_reset, node))
