/*
 * Staged bytes that arrive for a buffer that is gone. They carry a bare address
 * and no key, and UCP cannot fail their request.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/peers.h"

#include <sys/resource.h>

#define SIZE  (2 * TEST_MIB)
#define FREED "ERROR +vk_rdma: .*was freed"

#define STAGED    "UCX_VK_RDMA_PEER=n"
#define PIPELINED STAGED, "UCX_RNDV_SCHEME=put_ppln", "UCX_RNDV_THRESH=64K"

static test_node_t eager[] = {{"sender", 0, {STAGED, "UCX_RNDV_THRESH=inf"}},
                              {"owner", 0, {STAGED, "UCX_RNDV_THRESH=inf"}}};
static test_node_t pipelined[] = {{"piped_sender", 0, {PIPELINED}},
                                  {"piped_owner", 0, {PIPELINED}}};

static test_node_t plain   = {.name = "plain"};
static test_node_t cramped = {.name = "cramped"};

/* Where a put starts in a buffer of 8 bytes */
static const size_t inside = 0, at_the_end = 8, beyond = 128;

static test_range_t filled(test_node_t *node, size_t size, uint64_t seed)
{
    return test_filled(node, &test_memory_vulkan, size, seed);
}

static void allocate_and_free_many(void)
{
    void *address;

    for (unsigned i = 0; i < 2000; ++i) {
        test_ok(vkrdma_alloc(1, &address));
        test_ok(vkrdma_free(address));
    }
}

/* Free a buffer, and much later make one that would fit in its place. */
static void replace(test_range_t old)
{
    test_node_t *node = old.buffer->node;

    test_free((test_buffer_t *)old.buffer);
    test_run(node, allocate_and_free_many);
    filled(node, old.length, 3);
}

static void expect_owner_ends(test_node_t *nodes)
{
    expect_abort(&nodes[1], FREED);
    test_node_kill(&nodes[1]);
    test_node_kill(&nodes[0]);
}

static void a_put_with_an_old_key_ends_the_owner(void)
{
    test_range_t src = filled(&eager[0], 8, 1), dst = filled(&eager[1], 8, 2);
    test_key_t key = test_key_pack(dst);

    test_connect(&eager[0], &eager[1]);
    test_key_release(&key);
    replace(dst);
    test_rma(TEST_OP_PUT, src, &key);
    expect_owner_ends(eager);
}

static void so_does_a_message_for_a_freed_buffer(void)
{
    test_node_t *nodes = (test_node_t *)test_arg();
    size_t size        = (nodes == eager) ? 4096 : SIZE;
    test_range_t src   = filled(&nodes[0], size, 1);
    test_range_t dst   = filled(&nodes[1], size, 2);

    test_transfer(TEST_OP_TAG, src, dst);
    test_recv(TEST_OP_TAG, dst, &nodes[0]);
    test_free((test_buffer_t *)dst.buffer);
    test_send(TEST_OP_TAG, src, &nodes[1]);
    expect_owner_ends(nodes);
}

static void so_does_an_overrun(void)
{
    test_range_t src = filled(&eager[0], 64, 1), dst = filled(&eager[1], 8, 2);
    test_key_t key = test_key_pack(dst);

    test_connect(&eager[0], &eager[1]);
    key.address = (char *)key.address + *(const size_t *)test_arg();
    test_rma(TEST_OP_PUT, src, &key);
    expect_abort(&eager[1], "mem type unpack failed");
    test_node_kill(&eager[1]);
    test_node_kill(&eager[0]);
}

static void *address_of_a_passing_buffer(size_t size)
{
    void *address;

    test_ok(vkrdma_alloc(size, &address));
    test_ok(vkrdma_free(address));
    return address;
}

static void addresses_rise_and_come_round_past_live_buffers(void)
{
    void *first       = address_of_a_passing_buffer(SIZE), *last;
    test_range_t kept = filled(NULL, SIZE, 1);
    void *address     = test_address(kept);

    for (unsigned i = 0; i < 3000; ++i) {
        last    = address;
        address = address_of_a_passing_buffer(1 + i);
        test_compare(address, >, last);
    }

    test_reuse_addresses(NULL);
    test_compare(address_of_a_passing_buffer(SIZE), ==, first);
    test_compare(test_address(filled(NULL, SIZE, 2)), >, test_address(kept));
    test_verify(kept, 1);
}

/* Together the buffers take more addresses than the process may have. */
static void ulimit_v_only_makes_the_round_shorter(void)
{
    const size_t size = 512 * TEST_MIB, most = 128 * size;
    struct rlimit limit;

    if (TEST_SANITIZED) {
        test_skip("a sanitizer's own memory needs terabytes of addresses");
    }

    if (access("/dev/nvidiactl", F_OK) == 0) {
        test_skip("NVIDIA's driver reserves more addresses than the limit");
    }

    test_check(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = most;
    test_check(setrlimit(RLIMIT_AS, &limit) == 0);
    for (size_t taken = 0; taken < (2 * most); taken += size) {
        address_of_a_passing_buffer(size);
    }
}

TEST_MAIN(TEST_CASE(a_put_with_an_old_key_ends_the_owner),
          TEST_CASE_WITH(so_does_a_message_for_a_freed_buffer, eager),
          TEST_CASE_WITH(so_does_a_message_for_a_freed_buffer, pipelined),
          TEST_CASE_WITH(so_does_an_overrun, inside),
          TEST_CASE_WITH(so_does_an_overrun, at_the_end),
          TEST_CASE_WITH(so_does_an_overrun, beyond),
          TEST_CASE_IN(addresses_rise_and_come_round_past_live_buffers, plain),
          TEST_CASE_IN(ulimit_v_only_makes_the_round_shorter, cramped))
