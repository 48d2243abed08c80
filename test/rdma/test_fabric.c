/*
 * UCP's choices over Soft-RoCE with no setting of its protocols: at each rate
 * of the NICs, and with the GPU nearer to one of them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/cable.h"
#include "rig.h"

#define FABRIC_NODE(_name, ...) \
    { \
        .name = (_name), .env = { RIG_TLS, "UCX_VK_RDMA_PEER=n", __VA_ARGS__ } \
    }

#define FABRIC_PAIR(_name, ...) \
    static test_node_t _name[] = { \
            FABRIC_NODE(#_name "_0", "UCX_NET_DEVICES=rxe0:1", __VA_ARGS__), \
            FABRIC_NODE(#_name "_1", "UCX_NET_DEVICES=rxe1:1", __VA_ARGS__)}

FABRIC_PAIR(at_10_gbps, "FABRIC_GBPS");
FABRIC_PAIR(at_25_gbps, "FABRIC_GBPS=25");
FABRIC_PAIR(at_100_gbps, "FABRIC_GBPS=100");
FABRIC_PAIR(at_400_gbps, "FABRIC_GBPS=400");
FABRIC_PAIR(across_a_host_bridge, "FABRIC_GBPS=400", "FABRIC_GPU=3");
FABRIC_PAIR(forced_gets, "UCX_RNDV_THRESH=0", "UCX_RNDV_SCHEME=get_zcopy");
FABRIC_PAIR(forced_puts, "UCX_RNDV_THRESH=0", "UCX_RNDV_SCHEME=put_zcopy");

/* Each has both NICs, and a GPU beside one of them. */
static test_node_t ranks[] = {FABRIC_NODE("near_0", "UCX_NET_DEVICES",
                                          "FABRIC_GBPS=400", "FABRIC_GPU=0"),
                              FABRIC_NODE("near_1", "UCX_NET_DEVICES",
                                          "FABRIC_GBPS=400", "FABRIC_GPU=1")};

static test_node_t plain = {.name  = "plain",
                            .flags = TEST_NODE_NO_PLUGIN,
                            .env   = {"UCX_TLS=rc_verbs,ud_verbs",
                                      "UCX_NET_DEVICES=rxe1:1"}};

static void large_messages_are_not_copied(void)
{
    test_node_t *pair = (test_node_t *)test_arg();

    cable_expect_direct(&pair[0], &pair[1], &test_memory_vulkan);
    test_stop_nodes();
}

/* A rendezvous would cost a short message a round trip. */
static void short_messages_stay_eager(void)
{
    test_buffer_t *src  = test_alloc(&at_10_gbps[0], &test_memory_vulkan, 512);
    test_buffer_t *host = test_alloc(&at_10_gbps[0], &test_memory_host,
                                     64 * TEST_KIB);
    test_buffer_t *dst  = test_alloc(&at_10_gbps[1], &test_memory_vulkan,
                                     64 * TEST_KIB);
    test_counters_t moved;

    moved = test_transfer(TEST_OP_TAG, test_whole(src),
                          test_range(dst, 0, 512));
    test_expect_staged(&moved, 512);
    moved = test_transfer(TEST_OP_TAG, test_whole(host), test_whole(dst));
    test_expect_staged(&moved, 64 * TEST_KIB);
}

/* It warns of nothing, which the fixture would take for a failure. */
static void a_peer_without_the_plugin_is_served_directly(void)
{
    test_buffer_t *gpu  = test_alloc(&at_10_gbps[0], &test_memory_vulkan,
                                     RIG_LENGTH);
    test_buffer_t *host = test_alloc(&plain, &test_memory_host, RIG_LENGTH);
    test_counters_t moved;

    moved = test_transfer(TEST_OP_TAG, test_whole(gpu), test_whole(host));
    cable_expect_no_copy(&moved);
    test_op_hints = UCP_OP_ATTR_FLAG_FAST_CMPL;
    moved = test_transfer(TEST_OP_TAG, test_whole(host), test_whole(gpu));
    test_op_hints = 0;
    cable_expect_no_copy(&moved);
    test_stop_nodes();
}

static test_counters_t send_one_byte(test_node_t *pair)
{
    test_counters_t moved = test_transfer(
            TEST_OP_TAG,
            test_whole(test_alloc(&pair[0], &test_memory_vulkan, 1)),
            test_whole(test_alloc(&pair[1], &test_memory_vulkan, 1)));

    test_stop_nodes();
    return moved;
}

/* The manual's way to rule staging out. An RC get has a least size. */
static void only_puts_are_zero_copy_at_every_size(void)
{
    test_counters_t moved = send_one_byte(forced_puts);

    cable_expect_no_copy(&moved);
    moved = send_one_byte(forced_gets);
    test_expect_staged(&moved, 1);
}

/* Each NIC's lane leads to the same NIC of the other rank. */
static void expect_nearest(test_op_t op, int from_gpu)
{
    const uint64_t packets = TEST_MIB / CABLE_MTU;

    for (unsigned near = 0; near < TEST_COUNT(ranks); ++near) {
        test_range_t gpu = test_whole(
                test_alloc(&ranks[near], &test_memory_vulkan, TEST_MIB));
        test_range_t host = test_whole(
                test_alloc(&ranks[!near], &test_memory_host, TEST_MIB));
        uint64_t by_near = cable_packets(near, "sent");
        uint64_t by_far  = cable_packets(!near, "sent");
        test_counters_t moved;

        moved = test_transfer(op, from_gpu ? gpu : host, from_gpu ? host : gpu);
        cable_expect_no_copy(&moved);
        test_eventually(cable_packets(near, "sent") - by_near >= packets, 5);
        test_compare(cable_packets(!near, "sent") - by_far, <, packets / 4);
    }
}

static void each_rank_takes_the_nic_nearest_its_gpu(void)
{
    expect_nearest(TEST_OP_TAG, 0);
    expect_nearest(TEST_OP_PUT, 1);
    expect_nearest(TEST_OP_GET, 0);
}

static void a_receiver_takes_the_nic_nearest_the_senders_gpu(void)
{
    if (UCP_API_VERSION >= UCP_VERSION(1, 20)) {
        test_skip("from 1.20, UCX's rendezvous omits the sender's device");
    }
    expect_nearest(TEST_OP_TAG, 1);
}

TEST_MAIN(TEST_CASE(short_messages_stay_eager),
          TEST_CASE(a_peer_without_the_plugin_is_served_directly),
          TEST_CASE_WITH(large_messages_are_not_copied, at_10_gbps),
          TEST_CASE_WITH(large_messages_are_not_copied, at_25_gbps),
          TEST_CASE_WITH(large_messages_are_not_copied, at_100_gbps),
          TEST_CASE_WITH(large_messages_are_not_copied, at_400_gbps),
          TEST_CASE_WITH(large_messages_are_not_copied, across_a_host_bridge),
          TEST_CASE(only_puts_are_zero_copy_at_every_size),
          TEST_CASE(each_rank_takes_the_nic_nearest_its_gpu),
          TEST_CASE(a_receiver_takes_the_nic_nearest_the_senders_gpu))
