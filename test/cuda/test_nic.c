/*
 * The double's memory crosses Soft-RoCE, in the guest.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/cable.h"
#include "cuda/kinds.h"
#include "doubles/rdma/nic_double.h"

#include <stdlib.h>

#define LENGTH (TEST_MIB + 4099)

#define NODE(_name, ...) \
    static test_node_t _name = { \
            .name = #_name, \
            .env  = {"UCX_TLS=rc_verbs,ud_verbs,vk_rdma", __VA_ARGS__}, \
    }

/* To a UCX that knows Direct NICs, alice uses that of her GPU, and bob that of
 * another GPU. */
NODE(alice, "UCX_NET_DEVICES=rxe0:1", "UCX_VK_RDMA_PEER=n",
     "NIC_DOUBLE_DIRECT=rxe0,rxe1");
NODE(bob, "UCX_NET_DEVICES=rxe1:1", "UCX_VK_RDMA_PEER=n",
     "NIC_DOUBLE_DIRECT=rxe0,rxe1");

/* The first has a Direct NIC beside a plain one. They share their memory. */
NODE(gpu0, "UCX_NET_DEVICES", "NIC_DOUBLE_DIRECT=rxe0");
NODE(gpu1, "UCX_NET_DEVICES=rxe1:1", "TEST_CUDA_DEVICE=1");

NODE(fast0, "UCX_NET_DEVICES=rxe0:1", "UCX_VK_RDMA_PEER=n", "FABRIC_GBPS=400");
NODE(fast1, "UCX_NET_DEVICES=rxe1:1", "UCX_VK_RDMA_PEER=n", "FABRIC_GBPS=400");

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

static void unmap_page(void *address_p)
{
    test_cu(cuMemUnmap(*(CUdeviceptr *)address_p, TEST_CUDA_PAGE));
}

static void map_page(void *address_p)
{
    test_cuda_map(*(CUdeviceptr *)address_p, TEST_CUDA_PAGE,
                  (CUmemAllocationProp){.requestedHandleTypes = TEST_CUDA_FD});
}

/* The message from the neighbour leaves both pages in UCP's cache, and the one
 * over the cable adds a NIC to that entry. The unmap comes just before it, to
 * give the library's thread little time to notice. */
static void a_page_outlives_one_that_was_registered_with_it(void)
{
    const size_t page = TEST_CUDA_PAGE, length = 300 * TEST_KIB;
    test_buffer_t *dst = test_alloc(&gpu0, &test_many_handles.memory, 2 * page);
    test_range_t later = test_range(dst, page + 8197, length);
    test_range_t far   = test_filled(&alice, &test_malloc.memory, length, 1);
    test_range_t near  = test_filled(&gpu1, &test_malloc.memory, length, 2);
    test_request_t send, receive;
    test_counters_t before;

    test_move(TEST_OP_TAG, far,
              test_whole(test_alloc(&gpu0, &test_malloc.memory, length)));
    test_move(TEST_OP_TAG, near, test_range(dst, page - 4099, length));
    test_fill(later, 3);
    before = test_counters(&alice, &gpu0);
    send   = test_send(TEST_OP_TAG, far, &gpu0);

    TEST_CALL(&gpu0, unmap_page, &dst->address);
    receive = test_recv(TEST_OP_TAG, later, &alice);
    test_ok(test_wait(receive));
    test_ok(test_wait(send));
    test_verify(later, 1);
    test_compare(test_counters_since(&alice, &gpu0, &before)
                         .bytes[VKRDMA_COUNTER_STAGED],
                 ==, 0);
    TEST_CALL(&gpu0, map_page, &dst->address);
}

/* How many registrations the mapping of a new buffer adds, of each sort. */
static void expect_registrations(unsigned direct, unsigned plain)
{
    const nic_double_t *nic  = nic_double_find();
    test_buffer_t *buffer    = test_alloc(NULL, &test_malloc.memory, LENGTH);
    vkrdma_mem_attr_t attr   = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE};
    ucp_context_h context    = test_ucp()->context;
    ucp_mem_map_params_t map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                              UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                .address = buffer->address,
                                .length  = LENGTH};
    unsigned direct_before, total_before;
    ucp_mem_h memh;

    test_ok(vkrdma_query(buffer->address, &attr));
    test_compare(attr.route, ==, VKRDMA_ROUTE_CUDA_DMABUF);

    direct_before = nic->direct();
    total_before  = nic->total();
    test_ok(ucp_mem_map(context, &map, &memh));
    test_compare(nic->direct() - direct_before, ==, direct);
    test_compare(nic->total() - total_before, ==, direct + plain);
    test_ok(ucp_mem_unmap(context, memh));
}

static void only_the_direct_nic_gets_a_pcie_mapping(void)
{
    unsigned direct = (UCP_API_VERSION >= UCP_VERSION(1, 20));

    expect_registrations(direct, 2 - direct);
    setenv("NIC_DOUBLE_DIRECT_FAILS", "1", 1);
    expect_registrations(0, 2);
    unsetenv("NIC_DOUBLE_DIRECT_FAILS");
}

/* The first get leaves the self-test between the GPUs behind. */
static void a_peer_on_another_gpu_sees_what_the_nic_wrote(void)
{
    test_range_t src = test_whole(
            test_alloc(&gpu0, &test_malloc.memory, LENGTH));
    test_range_t dst = test_whole(
            test_alloc(&gpu1, &test_malloc.memory, LENGTH));
    test_counters_t moved;

    test_transfer(TEST_OP_GET, src, dst);
    test_cuda_nic_wrote(&gpu1, 0);
    moved = test_transfer(TEST_OP_GET, src, dst);
    test_compare(moved.bytes[VKRDMA_COUNTER_STREAM], >, 0);
}

static void large_messages_are_not_copied_at_10_or_400_gbps(void)
{
    cable_expect_direct(&alice, &bob, &test_malloc.memory);
    cable_expect_direct(&fast0, &fast1, &test_malloc.memory);
    test_stop_nodes();
}

TEST_MAIN(TEST_CASE_WITH(the_nic_reads_and_writes_it_directly, test_malloc),
          TEST_CASE_WITH(the_nic_reads_and_writes_it_directly, test_shared_vmm),
          TEST_CASE(large_messages_are_not_copied_at_10_or_400_gbps),
          TEST_CASE_WITH(memory_with_no_dmabuf_is_staged, test_managed),
          TEST_CASE(a_page_outlives_one_that_was_registered_with_it),
          TEST_CASE_IN(only_the_direct_nic_gets_a_pcie_mapping, gpu0),
          TEST_CASE(a_peer_on_another_gpu_sees_what_the_nic_wrote))
