/*
 * UCP between two processes on one node, with default settings.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ucp/matrix.h"

#define LENGTH (TEST_MIB + 5)

static test_node_t alice  = {.name = "alice"};
static test_node_t bob    = {.name = "bob"};
static test_node_t reuser = {.name = "reuser"};

static const matrix_t pair = {&alice, &bob, 6 * TEST_MIB,
                              matrix_judge_zero_copy};

static void a_64_mib_message_is_zero_copy(void)
{
    const size_t length = 64 * TEST_MIB;
    test_buffer_t *a    = test_alloc(&alice, &test_memory_vulkan, length + 600);
    test_buffer_t *b    = test_alloc(&bob, &test_memory_vulkan, length + 600);
    test_buffer_t *host = test_alloc(&bob, &test_memory_host, length + 600);
    test_range_t src    = test_range(a, 301, length);
    test_counters_t moved;

    for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
        moved = test_transfer(op, src, test_range(b, 299, length));
        matrix_judge_zero_copy(op, src, test_range(b, 299, length), &moved);
    }

    moved = test_transfer(TEST_OP_TAG, src, test_range(host, 3, length));
    test_expect_zero_copy(&moved, length);
    moved = test_transfer(TEST_OP_TAG, test_range(host, 5, length), src);
    test_expect_zero_copy(&moved, length);
}

/* The bytes are written and read by the application's own VkDevice. */
static void the_applications_memory_is_sent_and_received(void)
{
    const matrix_t out = {&alice, &bob, 2 * TEST_MIB, matrix_judge_zero_copy};
    const unsigned ops = (1u << TEST_OP_TAG) | (1u << TEST_OP_PUT) |
                         (1u << TEST_OP_GET);

    matrix_run(&out, ops, test_arg(), test_arg());
}

static void whole_buffers_are_sent_to_their_last_byte(void)
{
    static const size_t sizes[] = {1,      15,           4095,
                                   100000, 2 * TEST_MIB, (2 * TEST_MIB) + 1};
    test_buffer_t *a, *b;

    for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
        a = test_alloc(&alice, &test_memory_vulkan, sizes[i]);
        b = test_alloc(&bob, &test_memory_vulkan, sizes[i]);
        for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
            test_transfer(op, test_whole(a), test_whole(b));
        }
    }
}

static void host_traffic_does_not_touch_the_plugin(void)
{
    test_buffer_t *a = test_alloc(&alice, &test_memory_host, LENGTH);
    test_buffer_t *b = test_alloc(&bob, &test_memory_host, LENGTH);
    test_counters_t moved;

    for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
        moved = test_transfer(op, test_whole(a), test_whole(b));
        for (unsigned i = 0; i < TEST_COUNTER_LAST; ++i) {
            test_compare(moved.operations[i], ==, 0);
        }
    }
}

static void a_message_may_arrive_before_its_receive(void)
{
    static const size_t lengths[] = {8, 5000, LENGTH};
    test_buffer_t *a = test_alloc(&alice, &test_memory_vulkan, LENGTH + 1);
    test_buffer_t *b = test_alloc(&bob, &test_memory_vulkan, LENGTH + 3);
    test_range_t src, dst;
    test_request_t send;

    for (size_t i = 0; i < TEST_COUNT(lengths); ++i) {
        src = test_range(a, 1, lengths[i]);
        dst = test_range(b, 3, lengths[i]);
        test_fill(src, i);
        test_fill(dst, ~i);
        send = test_send(TEST_OP_TAG, src, &bob);
        test_sleep(0.02);
        test_ok(test_wait(test_recv(TEST_OP_TAG, dst, &alice)));
        test_ok(test_wait(send));
        test_verify(dst, i);
    }
}

static void a_receive_that_is_too_short_spares_its_neighbours(void)
{
    test_buffer_t *a  = test_alloc(&alice, &test_memory_vulkan, LENGTH);
    test_buffer_t *b  = test_alloc(&bob, &test_memory_vulkan, 2 * LENGTH);
    test_range_t rest = test_range(b, 1000 + TEST_GUARD, LENGTH);
    test_request_t receive;

    test_fill(test_whole(a), 1);
    test_fill(rest, 2);
    receive = test_recv(TEST_OP_TAG, test_range(b, 0, 1000), &alice);
    test_ok(test_wait(test_send(TEST_OP_TAG, test_whole(a), &bob)));
    test_status(test_wait(receive), UCS_ERR_MESSAGE_TRUNCATED);
    test_verify(rest, 2);
}

static void many_messages_are_in_flight_both_ways(void)
{
    enum {
        COUNT  = 48,
        STRIDE = 300 * 1024
    };
    test_buffer_t *ends[2] = {test_alloc(&alice, &test_memory_vulkan,
                                         (size_t)COUNT * STRIDE),
                              test_alloc(&bob, &test_memory_vulkan,
                                         (size_t)COUNT * STRIDE)};
    test_request_t sends[COUNT], receives[COUNT];
    test_range_t src[COUNT], dst[COUNT];
    size_t length;

    for (size_t i = 0; i < COUNT; ++i) {
        length = ((size_t)1 << (i % 19)) + i;
        src[i] = test_range(ends[i % 2], (i * STRIDE) + 511, length);
        dst[i] = test_range(ends[1 - (i % 2)], (i * STRIDE) + 777, length);
        test_fill(src[i], i);
        test_fill(dst[i], ~i);
        sends[i] = test_send(TEST_OP_TAG, src[i], dst[i].buffer->node);
    }

    for (size_t i = 0; i < COUNT; ++i) {
        receives[i] = test_recv(TEST_OP_TAG, dst[i], src[i].buffer->node);
    }

    for (size_t i = 0; i < COUNT; ++i) {
        test_ok(test_wait(receives[i]));
        test_ok(test_wait(sends[i]));
        test_verify(dst[i], i);
    }
}

static void the_owner_need_not_call_progress(void)
{
    test_buffer_t *a = test_alloc(&alice, &test_memory_vulkan, 3 * TEST_MIB);
    test_buffer_t *b = test_alloc(&bob, &test_memory_vulkan, 3 * TEST_MIB);
    test_counters_t moved;

    test_connect(&alice, &bob);
    test_set_progress(&bob, 0);
    moved = test_transfer(TEST_OP_GET, test_whole(b), test_whole(a));
    test_compare(moved.operations[VKRDMA_COUNTER_IMPORT], ==, 1);
    test_set_progress(&bob, 1);
}

static void an_allocation_is_imported_once(void)
{
    test_buffer_t *a = test_alloc(&alice, &test_memory_vulkan, 8 * TEST_MIB);
    test_buffer_t *b = test_alloc(&bob, &test_memory_vulkan, 8 * TEST_MIB);
    test_counters_t moved;

    for (size_t i = 0; i < 6; ++i) {
        moved = test_transfer(TEST_OP_GET, test_range(a, i * LENGTH, LENGTH),
                              test_range(b, i, LENGTH));
        test_compare(moved.operations[VKRDMA_COUNTER_IMPORT], ==, i == 0);
    }
}

static void an_address_that_is_used_again_has_the_new_bytes(void)
{
    static const size_t sizes[] = {300000, 3 * TEST_MIB};
    test_buffer_t *b = test_alloc(&bob, &test_memory_vulkan, 3 * TEST_MIB);
    unsigned reused  = 0;
    void *last       = NULL;
    test_counters_t moved;
    test_buffer_t *a;
    test_op_t op;

    for (unsigned i = 0; i < 20; ++i) {
        test_reuse_addresses(&reuser);
        a = test_alloc(&reuser, &test_memory_vulkan, sizes[i / 10]);
        reused += (a->address == last);
        last  = a->address;
        op    = (i % 2) ? TEST_OP_TAG : TEST_OP_GET;
        moved = test_transfer(op, test_whole(a), test_range(b, 0, a->size));
        test_expect_zero_copy(&moved, a->size);
        test_free(a);
    }

    test_compare(reused, >, 0);
}

static void ucp_allocates_and_knows_vulkan_memory(void)
{
    ucp_mem_map_params_t map = {.field_mask =
                                        UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                        UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                                        UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                .length      = LENGTH,
                                .flags       = UCP_MEM_MAP_ALLOCATE,
                                .memory_type = UCS_MEMORY_TYPE_ZE_DEVICE};
    ucp_mem_attr_t mapped    = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS |
                                              UCP_MEM_ATTR_FIELD_MEM_TYPE};
    vkrdma_mem_attr_t attr   = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};
    ucp_mem_h memh;

    test_ok(ucp_mem_map(test_ucp()->context, &map, &memh));
    test_ok(ucp_mem_query(memh, &mapped));
    test_compare(mapped.mem_type, ==, UCS_MEMORY_TYPE_ZE_DEVICE);
    test_ok(vkrdma_query(mapped.address, &attr));
    test_compare(attr.kind, ==, VKRDMA_KIND_VULKAN);

    test_ok(ucp_mem_unmap(test_ucp()->context, memh));
    test_status(vkrdma_query(mapped.address, &attr), UCS_ERR_INVALID_ADDR);
    test_claim_output(NULL, "ERROR .*freed");
}

/* First, so that the buffers are older than the UCP contexts. */
static void a_buffer_may_be_older_than_the_context(void)
{
    test_buffer_t *a = test_alloc(&alice, &test_memory_vulkan, LENGTH);
    test_buffer_t *b = test_alloc(&bob, &test_memory_vulkan, LENGTH);
    test_counters_t moved;

    test_check(alice.connected == 0);
    moved = test_transfer(TEST_OP_TAG, test_whole(a), test_whole(b));
    test_expect_zero_copy(&moved, LENGTH);
}

TEST_MAIN(TEST_CASE(a_buffer_may_be_older_than_the_context), MATRIX_CASES(pair),
          TEST_CASE(a_64_mib_message_is_zero_copy),
          TEST_CASE_WITH(the_applications_memory_is_sent_and_received,
                         test_memory_vk_buffer),
          TEST_CASE_WITH(the_applications_memory_is_sent_and_received,
                         test_memory_vk_opened),
          TEST_CASE_WITH(the_applications_memory_is_sent_and_received,
                         test_memory_vk_memory),
          TEST_CASE_WITH(the_applications_memory_is_sent_and_received,
                         test_memory_vk_dedicated),
          TEST_CASE_WITH(the_applications_memory_is_sent_and_received,
                         test_memory_vk_fd),
          TEST_CASE(whole_buffers_are_sent_to_their_last_byte),
          TEST_CASE(host_traffic_does_not_touch_the_plugin),
          TEST_CASE(a_message_may_arrive_before_its_receive),
          TEST_CASE(a_receive_that_is_too_short_spares_its_neighbours),
          TEST_CASE(many_messages_are_in_flight_both_ways),
          TEST_CASE(the_owner_need_not_call_progress),
          TEST_CASE(an_allocation_is_imported_once),
          TEST_CASE(an_address_that_is_used_again_has_the_new_bytes),
          TEST_CASE_IN(ucp_allocates_and_knows_vulkan_memory, alice))
