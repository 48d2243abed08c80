/*
 * Staged bytes that arrive for a buffer that is gone. They carry a bare address
 * and no key.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/peers.h"

#include <ucs/sys/preprocessor.h>

#define SIZE       (2 * TEST_MIB)
#define QUARANTINE 3

#define STAGED    "UCX_VK_RDMA_PEER=n"
#define PIPELINED STAGED, "UCX_RNDV_SCHEME=put_ppln", "UCX_RNDV_THRESH=64K"

static test_node_t eager[] = {{"sender", 0, {STAGED, "UCX_RNDV_THRESH=inf"}},
                              {"owner", 0, {STAGED, "UCX_RNDV_THRESH=inf"}}};
static test_node_t pipelined[] = {{"piped_sender", 0, {PIPELINED}},
                                  {"piped_owner", 0, {PIPELINED}}};

static test_node_t plain = {.name = "plain"};
static test_node_t brief = {"brief",
                            0,
                            {"UCX_VK_RDMA_QUARANTINE=" UCS_PP_MAKE_STRING(
                                    QUARANTINE)}};

static const size_t sizes[] = {8, 5000, SIZE};

/* Where a receive starts in a buffer of 8 bytes */
static const size_t inside = 0, at_the_end = 8, beyond = 128;

static test_range_t filled(test_node_t *node, size_t size, uint64_t seed)
{
    return test_filled(node, &test_memory_vulkan, size, seed);
}

/* Free a buffer, and return one that would fit in its place. */
static test_range_t replace(test_range_t old)
{
    test_node_t *node = old.buffer->node;

    test_free((test_buffer_t *)old.buffer);
    return filled(node, old.length, 3);
}

static void expect_dropped(test_range_t src, test_range_t next)
{
    test_node_t *owner = next.buffer->node;
    test_counters_t moved;

    test_verify(next, 3);
    test_expect_output(owner, "ERROR +vk_rdma: .*was freed");
    test_expect_output(owner, "ERROR +vk_rdma: .*are dropped");

    /* The pair goes on, and by the way that the case was meant to take */
    moved = test_transfer(TEST_OP_TAG, src, next);
    if (src.length == SIZE) {
        test_compare(moved.operations[VKRDMA_COUNTER_STAGED] <= 16, ==,
                     owner == &pipelined[1]);
    }
}

static void a_put_with_an_old_key_reaches_nobody(void)
{
    for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
        test_range_t src = filled(&eager[0], sizes[i], 1);
        test_range_t dst = filled(&eager[1], sizes[i], 2);
        test_key_t key   = test_key_pack(dst);

        test_context("%zu bytes", sizes[i]);
        test_key_release(&key);
        dst = replace(dst);
        test_ok(test_wait(test_rma(TEST_OP_PUT, src, &key)));
        expect_dropped(src, dst);
    }
}

static void nor_does_a_message_for_a_freed_buffer(void)
{
    test_node_t *nodes = (test_node_t *)test_arg();

    for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
        test_range_t src       = filled(&nodes[0], sizes[i], 1);
        test_range_t dst       = filled(&nodes[1], sizes[i], 2);
        test_request_t receive = test_recv(TEST_OP_TAG, dst, &nodes[0]);

        test_context("%zu bytes", sizes[i]);
        dst = replace(dst);
        test_ok(test_wait(test_send(TEST_OP_TAG, src, &nodes[1])));
        test_ok(test_wait(receive));
        expect_dropped(src, dst);
    }
}

/* Were it dropped, the owner would take its old bytes for the message. */
static void an_overrun_is_not_taken_for_a_free(void)
{
    test_node_t *owner = &eager[1];
    test_range_t src   = filled(&eager[0], 64, 1);
    test_range_t dst   = filled(owner, 8, 2);
    char *address = (char *)test_address(dst) + *(const size_t *)test_arg();

    test_connect(&eager[0], owner);
    test_send(TEST_OP_TAG, src, owner);
    expect_receive_aborts(owner, (receive_t){address, SIZE},
                          "mem type unpack failed");
    test_compare(test_claim_output(owner, "are dropped"), ==, 0);
    test_node_kill(owner);
    test_node_kill(&eager[0]);
}

static void an_address_returns_after_its_quarantine(void)
{
    void *addresses[QUARANTINE + 2];
    test_buffer_t *buffer;

    for (size_t i = 0; i < TEST_COUNT(addresses); ++i) {
        buffer       = test_alloc(&brief, &test_memory_vulkan, SIZE);
        addresses[i] = buffer->address;
        test_free(buffer);
    }

    for (size_t i = 1; i < TEST_COUNT(addresses); ++i) {
        test_compare(addresses[i] == addresses[0], ==, i > QUARANTINE);
    }
}

/* Together these would take twice the address space that is reserved. */
static void the_quarantine_gives_way_to_new_buffers(void)
{
    const size_t size = 256 * TEST_MIB, reserved = 256 * size;
    char *first = NULL, *last = NULL;
    void *address;

    for (size_t taken = 0; taken < (2 * reserved); taken += size) {
        test_ok(vkrdma_alloc(size, &address));
        first = (first != NULL) ? first : address;
        test_check(((uintptr_t)address - (uintptr_t)first) < reserved);
        test_check(address != last);
        last = address;
        test_ok(vkrdma_free(address));
    }
}

TEST_MAIN(TEST_CASE(a_put_with_an_old_key_reaches_nobody),
          TEST_CASE_WITH(nor_does_a_message_for_a_freed_buffer, eager),
          TEST_CASE_WITH(nor_does_a_message_for_a_freed_buffer, pipelined),
          TEST_CASE_WITH(an_overrun_is_not_taken_for_a_free, inside),
          TEST_CASE_WITH(an_overrun_is_not_taken_for_a_free, at_the_end),
          TEST_CASE_WITH(an_overrun_is_not_taken_for_a_free, beyond),
          TEST_CASE(an_address_returns_after_its_quarantine),
          TEST_CASE_IN(the_quarantine_gives_way_to_new_buffers, plain))
