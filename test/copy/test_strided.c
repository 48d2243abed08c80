/*
 * vkrdma_memcpy_strided() on each engine that Vulkan has.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"
#include "common/strided.h"

#define GPU  (&test_memory_vulkan)
#define HOST (&test_memory_host)
#define SIZE (3 * TEST_MIB)

#define NODE(_name, ...) \
    static test_node_t _name = {#_name, TEST_NODE_NO_PLUGIN, {__VA_ARGS__}}

NODE(any, NULL);
NODE(window, "UCX_VK_RDMA_ENGINES=window");
NODE(queue, "UCX_VK_RDMA_ENGINES=queue", "UCX_VK_RDMA_BOUNCE_SIZE=256K");
NODE(shader, "UCX_VK_RDMA_ENGINES=queue,shader", "UCX_VK_RDMA_STREAM_MIN=0");

static const vkrdma_counter_t by_window = VKRDMA_COUNTER_WINDOW,
                              by_queue  = VKRDMA_COUNTER_QUEUE,
                              by_shader = VKRDMA_COUNTER_SHADER;

static void every_byte_is_exact(void)
{
    test_buffer_t *gpu  = test_alloc(NULL, GPU, SIZE);
    test_buffer_t *host = test_alloc(NULL, HOST, SIZE);

    test_strided_copies(gpu, test_alloc(NULL, GPU, SIZE));
    test_strided_copies(gpu, gpu);
    test_strided_copies(gpu, host);
    test_strided_copies(host, gpu);
    test_strided_copies(host, host);
}

/* Of words, and of single bytes. */
static void a_column_is_one_operation(void)
{
    const vkrdma_counter_t counter = *(const vkrdma_counter_t *)test_arg();
    vkrdma_strided_copy_t copy = {.dst  = test_alloc(NULL, GPU, SIZE)->address,
                                  .src  = test_alloc(NULL, GPU, SIZE)->address,
                                  .rows = 100000,
                                  .planes        = 1,
                                  .dst_row_pitch = 28};
    test_counters_t moved;

    for (copy.width = 1; copy.width <= 4; copy.width += 3) {
        copy.src_row_pitch = copy.width;
        moved              = test_counters(NULL, NULL);
        test_ok(vkrdma_memcpy_strided(&copy));
        moved = test_counters_since(NULL, NULL, &moved);
        test_compare(moved.operations[counter], ==, 1);
        test_compare(moved.bytes[counter], ==, copy.width * copy.rows);
    }
}

#define REFUSED(_status, _message, ...) \
    do { \
        vkrdma_strided_copy_t copy = good; \
        __VA_ARGS__; \
        test_status(vkrdma_memcpy_strided(&copy), _status); \
        test_expect_output(NULL, _message); \
    } while (0)

static void bad_input_writes_nothing(void)
{
    test_range_t dst                 = test_filled(NULL, GPU, 4096, 1);
    test_range_t src                 = test_filled(NULL, GPU, 4096, 2);
    const vkrdma_strided_copy_t good = {
            test_address(dst), test_address(src), 8, 16, 2, 64, 64, 1024, 1024};

    REFUSED(UCS_ERR_OUT_OF_RANGE, "past the end", copy.planes = 5);
    REFUSED(UCS_ERR_OUT_OF_RANGE, "past the end", copy.src_plane_pitch = 4000);
    REFUSED(UCS_ERR_OUT_OF_RANGE, "overflows", copy.planes = SIZE_MAX);
    REFUSED(UCS_ERR_INVALID_PARAM, "overlap", copy.dst_row_pitch = 4);
    REFUSED(UCS_ERR_INVALID_PARAM, "overlap", copy.dst_plane_pitch = 64);
    REFUSED(UCS_ERR_INVALID_PARAM, "required", copy.src = NULL);
    test_free((test_buffer_t *)src.buffer);
    REFUSED(UCS_ERR_INVALID_ADDR, "was freed", copy.planes = 1);
    test_ok(vkrdma_memcpy_strided(&(vkrdma_strided_copy_t){.width = 8}));
    test_verify(dst, 1);
}

TEST_MAIN(TEST_CASE_IN(every_byte_is_exact, any),
          TEST_CASE_IN(every_byte_is_exact, window),
          TEST_CASE_IN(every_byte_is_exact, queue),
          TEST_CASE_IN(every_byte_is_exact, shader),
          TEST_CASE_IN_WITH(a_column_is_one_operation, window, by_window),
          TEST_CASE_IN_WITH(a_column_is_one_operation, queue, by_queue),
          TEST_CASE_IN_WITH(a_column_is_one_operation, shader, by_shader),
          TEST_CASE_IN(bad_input_writes_nothing, any))
