/*
 * UCP with one copy engine forced, and under Vulkan's validation layers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "ucp/matrix.h"

#define LIMIT (2 * TEST_MIB)

static test_node_t window_a = {.name = "window_a",
                               .env  = {"UCX_VK_RDMA_ENGINES=window"}};
static test_node_t window_b = {.name = "window_b",
                               .env  = {"UCX_VK_RDMA_ENGINES=window"}};
static test_node_t queue_a  = {.name  = "queue_a",
                               .flags = TEST_NODE_VALIDATE,
                               .env   = {"UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t queue_b  = {.name  = "queue_b",
                               .flags = TEST_NODE_VALIDATE,
                               .env   = {"UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t any      = {.name = "any", .flags = TEST_NODE_VALIDATE};

static void judge_window(test_op_t op, test_range_t src, test_range_t dst,
                         const test_counters_t *moved)
{
    test_expect_engine(moved, VKRDMA_ENGINE_WINDOW, src.length);
    matrix_judge_zero_copy(op, src, dst, moved);
}

static void judge_queue(test_op_t op, test_range_t src, test_range_t dst,
                        const test_counters_t *moved)
{
    test_expect_engine(moved, VKRDMA_ENGINE_QUEUE, src.length);
    matrix_judge_zero_copy(op, src, dst, moved);
}

static const matrix_t window = {&window_a, &window_b, LIMIT, judge_window};
static const matrix_t queue  = {&queue_a, &queue_b, LIMIT, judge_queue};
static const matrix_t mixed  = {&any, &queue_b, LIMIT, matrix_judge_zero_copy};

/* With no window each copy is a submission, and staging takes two. */
static void one_submission_is_preferred_to_two(void)
{
    const size_t length = 16 * TEST_KIB;
    test_counters_t moved;

    moved = test_transfer(
            TEST_OP_TAG,
            test_whole(test_alloc(&queue_a, &test_memory_vulkan, length)),
            test_whole(test_alloc(&queue_b, &test_memory_vulkan, length)));
    test_expect_zero_copy(&moved, length);
}

static void the_applications_memory_is_used_validly(void)
{
    const unsigned ops = (1u << TEST_OP_TAG) | (1u << TEST_OP_PUT);

    test_run(&any, test_need_validation);
    matrix_run(&mixed, ops, test_arg(), test_arg());
}

static void make_an_empty_buffer(void)
{
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .usage = TEST_VK_USAGE};
    VkDevice device         = test_device()->params.device;
    VkBuffer buffer;

    if (vkCreateBuffer(device, &info, NULL, &buffer) == VK_SUCCESS) {
        vkDestroyBuffer(device, buffer, NULL);
    }
}

/* Otherwise their silence would prove nothing. */
static void the_validation_layers_are_heard(void)
{
    test_run(&any, test_need_validation);
    test_run(&any, make_an_empty_buffer);
    test_compare(test_claim_output(&any, "VUID-VkBufferCreateInfo-size-00912"),
                 >, 0);
}

TEST_MAIN(MATRIX_CASES(window), MATRIX_CASES(queue),
          TEST_CASE(one_submission_is_preferred_to_two),
          TEST_CASE_WITH(the_applications_memory_is_used_validly,
                         test_memory_vk_buffer),
          TEST_CASE_WITH(the_applications_memory_is_used_validly,
                         test_memory_vk_opened),
          TEST_CASE_WITH(the_applications_memory_is_used_validly,
                         test_memory_vk_memory),
          TEST_CASE_WITH(the_applications_memory_is_used_validly,
                         test_memory_vk_dedicated),
          TEST_CASE_WITH(the_applications_memory_is_used_validly,
                         test_memory_vk_fd),
          TEST_CASE(the_validation_layers_are_heard))
