/*
 * Peers that are killed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/peers.h"

#include <pthread.h>
#include <signal.h>

#define SIZE    (8 * TEST_MIB)
#define TIMEOUT 2.0 /* UCX_VK_RDMA_PEER_TIMEOUT */
#define BOUND   (TIMEOUT + 8.0)

#define NODE(_name) \
    static test_node_t _name = {.name  = #_name, \
                                .flags = TEST_NODE_PEER_ERRORS, \
                                .env   = {"UCX_VK_RDMA_PEER_TIMEOUT=2s", \
                                          "UCX_VK_RDMA_ENGINES=queue", \
                                          "UCX_KEEPALIVE_INTERVAL=200ms"}}

NODE(survivor);
NODE(bystander);
NODE(victim);

static const test_op_t put = TEST_OP_PUT;
static const test_op_t get = TEST_OP_GET;

static test_range_t filled(test_node_t *node, uint64_t seed)
{
    return test_filled(node, &test_memory_vulkan, SIZE, seed);
}

static void expect_others_go_on(test_range_t mine)
{
    /* The plugin says why it failed an operation */
    test_claim_output(&survivor, "ERROR +vk_rdma: .*(freed|ended)");
    expect_zero_copy(TEST_OP_TAG, mine, filled(&bystander, 0));
}

static ucs_status_t wait_bounded(test_request_t request)
{
    double start        = test_now();
    ucs_status_t status = test_wait(request);

    test_check(test_now() - start < BOUND);
    return status;
}

static void peer_error_handling_keeps_zero_copy(void)
{
    test_range_t mine = filled(&survivor, 1), theirs = filled(&victim, 2);

    expect_zero_copy(TEST_OP_TAG, mine, theirs);
    expect_zero_copy(TEST_OP_AM, theirs, mine);
    expect_zero_copy(TEST_OP_PUT, mine, theirs);

    /* Before 1.19, UCP has no zero-copy get in this mode, on any transport */
    if (UCP_API_VERSION >= UCP_VERSION(1, 19)) {
        expect_zero_copy(TEST_OP_GET, theirs, mine);
    } else {
        test_transfer(TEST_OP_GET, theirs, mine);
    }
}

static void killed_before_a_transfer(void)
{
    test_range_t mine = filled(&survivor, 1);
    test_key_t key    = test_key_pack(filled(&victim, 2));

    test_connect(&survivor, &victim);
    test_node_kill(&victim);
    test_check(wait_bounded(test_rma(*(test_op_t *)test_arg(), mine, &key)) !=
               UCS_OK);
    test_check(wait_bounded(test_send(TEST_OP_TAG, mine, &victim)) != UCS_OK);
    test_verify(mine, 1);
    expect_others_go_on(mine);
}

static void killed_while_a_send_waits_for_it(void)
{
    test_range_t mine = filled(&survivor, 1);
    test_request_t send;

    filled(&victim, 2);
    send = test_send(TEST_OP_TAG, mine, &victim);
    test_node_kill(&victim);
    test_check(wait_bounded(send) != UCS_OK);
    expect_others_go_on(mine);
}

static void killed_after_announcing_a_message(void)
{
    test_range_t mine      = filled(&survivor, 1);
    test_request_t receive = receive_unanswered(mine, &victim);

    test_node_kill(&victim);
    test_check(wait_bounded(receive) != UCS_OK);
    test_set_progress(&survivor, 1);
    expect_others_go_on(mine);
}

/* The copy has the memory already, and may as well finish. */
static void killed_during_a_copy(void)
{
    test_op_t op      = *(test_op_t *)test_arg();
    test_range_t mine = filled(&survivor, 1);
    test_key_t key    = test_key_pack(filled(&victim, 2));
    test_request_t request;

    test_connect(&survivor, &victim);
    test_set_progress(&survivor, 0);
    request = test_rma(op, mine, &key);
    test_node_kill(&victim);
    if ((wait_bounded(request) == UCS_OK) && (op == TEST_OP_GET)) {
        test_verify(mine, 2);
    }

    test_set_progress(&survivor, 1);
    expect_others_go_on(mine);
}

static void killed_after_a_transfer(void)
{
    test_range_t mine = filled(&survivor, 1);
    test_key_t key    = test_key_pack(filled(&victim, 2));
    test_op_t op      = *(test_op_t *)test_arg();

    test_ok(test_wait(test_rma(op, mine, &key)));
    test_node_kill(&victim);
    test_eventually(wait_bounded(test_rma(op, mine, &key)) != UCS_OK, BOUND);
    expect_others_go_on(mine);
}

static void *kill_soon(void *pid)
{
    test_sleep(0.3);
    kill((pid_t)(intptr_t)pid, SIGKILL);
    return NULL;
}

static void killed_during_the_hand_over(void)
{
    test_range_t mine = filled(&survivor, 1);
    test_key_t key    = test_key_pack(filled(&victim, 2));
    test_request_t request;
    pthread_t killer;

    test_connect(&survivor, &victim);
    test_node_suspend(&victim);
    test_check(!pthread_create(&killer, NULL, kill_soon,
                               (void *)(intptr_t)victim.pid));
    request = test_rma(TEST_OP_GET, mine, &key);
    pthread_join(killer, NULL);
    test_node_kill(&victim);

    test_check(wait_bounded(request) != UCS_OK);
    test_verify(mine, 1);
    expect_others_go_on(mine);
}

static void the_survivor_cleans_up(void)
{
    expect_others_go_on(filled(&survivor, 1));
    test_node_end(&survivor);

    /* UCP miscounts a get that it emulated, if the peer was dead */
    test_claim_output(&survivor, "WARN .* pending operations were not flushed");
}

TEST_MAIN(TEST_CASE(peer_error_handling_keeps_zero_copy),
          TEST_CASE_WITH(killed_before_a_transfer, put),
          TEST_CASE_WITH(killed_before_a_transfer, get),
          TEST_CASE(killed_while_a_send_waits_for_it),
          TEST_CASE(killed_after_announcing_a_message),
          TEST_CASE_WITH(killed_during_a_copy, put),
          TEST_CASE_WITH(killed_during_a_copy, get),
          TEST_CASE_WITH(killed_after_a_transfer, put),
          TEST_CASE_WITH(killed_after_a_transfer, get),
          TEST_CASE(killed_during_the_hand_over),
          TEST_CASE(the_survivor_cleans_up))
