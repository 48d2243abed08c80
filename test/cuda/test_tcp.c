/*
 * The pieces in which GPU memory is staged over TCP, with no setting. CUDA
 * memory stands for all that the CPU does not reach as fast as its own.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"

#define TCP  "UCX_TLS=tcp,vk_rdma", "UCX_VK_RDMA_PEER=n"
#define SIZE (8 * TEST_MIB)

static test_node_t alice = {"alice", 0, {TCP}}, bob = {"bob", 0, {TCP}};
static test_node_t small = {"small", 0, {TCP, "UCX_TCP_TX_SEG_SIZE=8k"}};

static const test_op_t put = TEST_OP_PUT, get = TEST_OP_GET;

static void need_ours(void)
{
    test_cuda_need_ours("UCX's own transports do the staging");
}

static size_t average_piece(test_op_t op, test_node_t *from)
{
    test_counters_t moved;

    test_run(from, need_ours);
    moved = test_transfer(
            op, test_whole(test_alloc(from, &test_malloc.memory, SIZE)),
            test_whole(test_alloc(&bob, &test_malloc.memory, SIZE)));
    test_expect_staged(&moved, 2 * SIZE);
    return 2 * SIZE / moved.operations[VKRDMA_COUNTER_STAGED];
}

static void a_message_is_pipelined(void)
{
    test_compare(average_piece(TEST_OP_TAG, &alice), >=, 256 * TEST_KIB);
}

static void an_access_fills_whole_segments(void)
{
    test_compare(average_piece(*(const test_op_t *)test_arg(), &alice), >=,
                 60 * TEST_KIB);
}

static void the_users_segment_size_stays(void)
{
    test_compare(average_piece(TEST_OP_PUT, &small), <=, 8 * TEST_KIB);
}

TEST_MAIN(TEST_CASE(a_message_is_pipelined),
          TEST_CASE_WITH(an_access_fills_whole_segments, put),
          TEST_CASE_WITH(an_access_fills_whole_segments, get),
          TEST_CASE(the_users_segment_size_stays))
