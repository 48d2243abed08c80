/*
 * vkrdma_reduce() on the CPU: through the window, and in host memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"
#include "common/reduction.h"

#include <fenv.h>

#define GPU  (&test_memory_vulkan)
#define HOST (&test_memory_host)

#define SUM_OF_FLOATS VKRDMA_TYPE_FLOAT, VKRDMA_OPERATOR_SUM

static test_node_t any    = {.name = "any", .flags = TEST_NODE_NO_PLUGIN};
static test_node_t window = {.name  = "window",
                             .flags = TEST_NODE_NO_PLUGIN,
                             .env   = {"UCX_VK_RDMA_ENGINES=window",
                                       "UCX_VK_RDMA_WINDOW_READ_MAX=inf",
                                       "UCX_VK_RDMA_WINDOW_WRITE_MAX=inf"}};
static test_node_t relay  = {.name  = "relay",
                             .flags = TEST_NODE_NO_PLUGIN,
                             .env   = {"UCX_VK_RDMA_ENGINES=queue",
                                       "UCX_VK_RDMA_BOUNCE_SIZE=64K"}};

static const int on_host = 1, in_window = 0;

static void every_type_and_operator_is_exact(void)
{
    test_counters_t moved = test_counters(NULL, NULL);
    size_t total          = test_reduce_every_way(GPU);

    moved = test_counters_since(NULL, NULL, &moved);
    test_compare(moved.bytes[VKRDMA_COUNTER_REDUCE], ==, total);
    test_compare(moved.bytes[VKRDMA_COUNTER_HOST_REDUCE], ==,
                 *(const int *)test_arg() ? total : 0);
}

/* Also at addresses that the type does not allow. */
static void host_and_gpu_memory_mix(void)
{
    test_range_t ranges[3];

    for (unsigned kinds = 0; kinds < 16; ++kinds) {
        for (unsigned i = 0; i < 3; ++i) {
            ranges[i] = test_range(test_alloc(NULL,
                                              ((kinds >> i) & 1) ? GPU : HOST,
                                              3 * TEST_MIB),
                                   512 + (i * (kinds / 8)),
                                   (kinds == 7) ? (2 * TEST_MIB) : 200000);
        }

        test_reduce(ranges[0], ranges[1], ranges[2], VKRDMA_TYPE_DOUBLE,
                    VKRDMA_OPERATOR_SUM);
        test_free_all();
    }
}

static void the_programs_rounding_mode_is_not_used(void)
{
    float a = 1, b = 0x1p-30F, sum;
    void *gpu = test_alloc(NULL, GPU, 8)->address;

    test_check(fesetround(FE_UPWARD) == 0);
    test_ok(vkrdma_reduce(gpu, &a, &b, 1, SUM_OF_FLOATS));
    test_compare(fegetround(), ==, FE_UPWARD);
    fesetround(FE_TONEAREST);
    test_ok(vkrdma_memcpy(&sum, gpu, sizeof(sum)));
    test_check(sum == 1);
}

static void bad_input_writes_nothing(void)
{
    test_range_t range = test_filled(NULL, GPU, 4096, 1);
    char *dst          = test_address(range);
    char *a            = test_alloc(NULL, GPU, 4096)->address;
    void *freed;

    test_ok(vkrdma_alloc(4096, &freed));
    test_ok(vkrdma_free(freed));
    test_refused(vkrdma_reduce(dst, a, a + 4, 1024, SUM_OF_FLOATS),
                 UCS_ERR_OUT_OF_RANGE, "past the end");
    test_refused(vkrdma_reduce(dst, freed, a, 1, SUM_OF_FLOATS),
                 UCS_ERR_INVALID_ADDR, "freed");
    test_refused(vkrdma_reduce(dst, a, dst + 4, 2, SUM_OF_FLOATS),
                 UCS_ERR_INVALID_PARAM, "overlap");
    test_refused(vkrdma_reduce(dst, a, NULL, 1, SUM_OF_FLOATS),
                 UCS_ERR_INVALID_PARAM, "NULL");
    test_refused(vkrdma_reduce(dst, a, a, SIZE_MAX / 2, SUM_OF_FLOATS),
                 UCS_ERR_OUT_OF_RANGE, "overflows");
    test_ok(vkrdma_reduce(NULL, NULL, NULL, 0, SUM_OF_FLOATS));
    for (int type = -1; type <= TEST_TYPES; ++type) {
        for (int operation = -1; operation <= TEST_OPERATORS; ++operation) {
            if ((type < 0) || (type == TEST_TYPES) || (operation < 0) ||
                (operation == TEST_OPERATORS) ||
                !test_type_takes(type, operation)) {
                test_refused(vkrdma_reduce(dst, a, a, 1, type, operation),
                             UCS_ERR_INVALID_PARAM, "does not take");
            }
        }
    }
    test_verify(range, 1);
}

TEST_MAIN(TEST_CASE_IN_WITH(every_type_and_operator_is_exact, window,
                            in_window),
          TEST_CASE_IN_WITH(every_type_and_operator_is_exact, relay, on_host),
          TEST_CASE_IN(host_and_gpu_memory_mix, any),
          TEST_CASE_IN(host_and_gpu_memory_mix, window),
          TEST_CASE_IN(host_and_gpu_memory_mix, relay),
          TEST_CASE_IN(the_programs_rounding_mode_is_not_used, any),
          TEST_CASE_IN(bad_input_writes_nothing, any))
