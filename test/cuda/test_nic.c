/*
 * The double's memory crosses Soft-RoCE, in the guest.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"

#define LENGTH (TEST_MIB + 4099)

#define NODE(_name, _nic) \
    static test_node_t _name = { \
            .name = #_name, \
            .env  = {"UCX_TLS=rc_verbs,ud_verbs,vk_rdma", "UCX_VK_RDMA_PEER=n", \
                     "UCX_NET_DEVICES=" _nic ":1"}, \
    }

NODE(alice, "rxe0");
NODE(bob, "rxe1");

static test_counters_t transfer(test_op_t op, const test_kind_t *kind)
{
    test_buffer_t *a = test_alloc(&alice, &kind->memory, TEST_CUDA_PAGE);
    test_buffer_t *b = test_alloc(&bob, &kind->memory, TEST_CUDA_PAGE);

    return test_transfer(op, test_range(a, 4101, LENGTH),
                         test_range(b, 3, LENGTH));
}

static void the_nic_reads_and_writes_it_directly(void)
{
    static const test_op_t ops[] = {TEST_OP_TAG, TEST_OP_PUT};
    test_counters_t before       = test_counters(&alice, &bob);
    test_counters_t moved;
    size_t i;

    for (i = 0; i < TEST_COUNT(ops); ++i) {
        moved = transfer(ops[i], test_arg());
        test_compare(moved.bytes[VKRDMA_COUNTER_STAGED], ==, 0);
        test_compare(moved.bytes[VKRDMA_COUNTER_STREAM], ==, 0);
    }

    moved = test_counters_since(&alice, &bob, &before);
    test_compare(moved.bytes[VKRDMA_COUNTER_CUDA_DMABUF], >=, 4 * LENGTH);
}

static void memory_with_no_dmabuf_is_staged(void)
{
    test_counters_t moved = transfer(TEST_OP_TAG, test_arg());

    test_expect_staged(&moved, LENGTH);
}

TEST_MAIN(TEST_CASE_WITH(the_nic_reads_and_writes_it_directly, test_malloc),
          TEST_CASE_WITH(the_nic_reads_and_writes_it_directly, test_shared_vmm),
          TEST_CASE_WITH(memory_with_no_dmabuf_is_staged, test_managed))
