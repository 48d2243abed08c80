/*
 * A zero-copy rendezvous that fails on one side. UCP sends the other no word,
 * so only the endpoint's failure ends its request. And a put or get that fails
 * with no request, where only the flush can say so.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/layer.h"
#include "fault/peers.h"

#define SIZE    (2 * TEST_MIB)
#define BOUND   12.0
#define MESSAGE "UCX +ERROR +vk_rdma: "

/* Nothing is staged, as the manual advises for outliving a GPU. */
#define NODE(_name, _scheme) \
    { \
        _name, TEST_NODE_PEER_ERRORS, \
        { \
            "UCX_RNDV_THRESH=0", "UCX_RNDV_SCHEME=" _scheme, \
                    "UCX_VK_RDMA_ENGINES=queue", "UCX_KEEPALIVE_INTERVAL=1s" \
        } \
    }

static test_node_t sender    = NODE("sender", "get_zcopy");
static test_node_t getter    = NODE("getter", "get_zcopy");
static test_node_t bystander = NODE("bystander", "get_zcopy");
static test_node_t putter    = NODE("putter", "put_zcopy");
static test_node_t target    = NODE("target", "put_zcopy");

static const size_t tiny = 8, large = SIZE;

static test_range_t filled(test_node_t *node, uint64_t seed)
{
    return test_filled(node, &test_memory_vulkan, *(const size_t *)test_arg(),
                       seed);
}

/* "copier" is the side that makes the copy. It lives on, with host memory. */
static void expect_both_fail(test_request_t send, test_request_t receive,
                             test_node_t *copier)
{
    double start = test_now();

    test_check(test_wait((copier == send.node) ? send : receive) != UCS_OK);
    test_check(test_wait((copier == send.node) ? receive : send) != UCS_OK);
    test_check(test_now() - start < BOUND);
    test_compare(test_claim_output(copier, MESSAGE), >, 0);
    test_transfer(TEST_OP_TAG, test_filled(copier, &test_memory_host, SIZE, 3),
                  test_filled(&bystander, &test_memory_host, SIZE, 4));
    test_node_kill(send.node);
    test_node_kill(receive.node);
    test_node_kill(&bystander);
}

static void lose_under(test_node_t *from, test_node_t *to, test_node_t *copier)
{
    test_range_t src = filled(from, 1), dst = filled(to, 2);
    test_request_t send;

    expect_zero_copy(TEST_OP_TAG, src, dst);
    test_run(copier, lose_the_device);
    send = test_send(TEST_OP_TAG, src, to);
    expect_both_fail(send, test_recv(TEST_OP_TAG, dst, from), copier);
}

static void the_receiver_loses_its_device(void)
{
    lose_under(&sender, &getter, &getter);
}

static void the_sender_loses_its_device(void)
{
    lose_under(&putter, &target, &putter);
}

static void the_source_is_freed(void)
{
    test_range_t src = filled(&sender, 1), dst = filled(&getter, 2);
    test_request_t send;

    expect_zero_copy(TEST_OP_TAG, src, dst);
    send = test_send(TEST_OP_TAG, src, &getter);
    test_free((test_buffer_t *)src.buffer);
    expect_both_fail(send, test_recv(TEST_OP_TAG, dst, &sender), &getter);
}

static void the_destination_is_freed(void)
{
    test_range_t src = filled(&putter, 1), dst = filled(&target, 2);
    test_request_t send, receive;

    expect_zero_copy(TEST_OP_TAG, src, dst);
    test_set_progress(&putter, 0);
    send    = test_send(TEST_OP_TAG, src, &target);
    receive = test_recv(TEST_OP_TAG, dst, &putter);
    test_sleep(0.3); /* For the target to answer */
    test_free((test_buffer_t *)dst.buffer);
    test_set_progress(&putter, 1);
    expect_both_fail(send, receive, &putter);
}

typedef struct {
    test_key_t key;
    void *local;
    unsigned peer;
} forgotten_t;

static ucs_status_t flush_endpoint(unsigned peer)
{
    return test_worker_wait(test_ucp()->worker,
                            ucp_ep_flush_nbx(test_ucp()->eps[peer],
                                             &(ucp_request_param_t){0}));
}

static void get_and_flush(void *arg)
{
    const forgotten_t *get = arg;
    ucp_ep_h ep            = test_ucp()->eps[get->peer];
    ucp_rkey_h rkey;

    test_ok(ucp_ep_rkey_unpack(ep, get->key.packed, &rkey));
    lose_the_device();
    test_status(ucp_get_nbi(ep, get->local, get->key.length,
                            (uintptr_t)get->key.address, rkey),
                UCS_INPROGRESS);
    test_status(flush_endpoint(get->peer), UCS_ERR_IO_ERROR);
    test_ok(flush_endpoint(get->peer));
    ucp_rkey_destroy(rkey);
}

static void a_flush_fails_for_a_get_that_has_no_request(void)
{
    static test_node_t origin = {"origin", 0, {"UCX_VK_RDMA_ENGINES=queue"}};
    static test_node_t window = {.name = "window"};
    test_range_t mine = filled(&origin, 1), theirs = filled(&window, 2);
    forgotten_t get = {test_key_pack(theirs), test_address(mine), window.index};

    expect_zero_copy(TEST_OP_GET, theirs, mine);
    TEST_CALL(&origin, get_and_flush, &get);
    test_node_kill(&origin);
    test_node_kill(&window);
}

#define FOR_EACH_SIZE(_run) \
    TEST_CASE_WITH(_run, tiny), TEST_CASE_WITH(_run, large)

TEST_MAIN(FOR_EACH_SIZE(the_receiver_loses_its_device),
          FOR_EACH_SIZE(the_sender_loses_its_device),
          FOR_EACH_SIZE(the_source_is_freed),
          FOR_EACH_SIZE(the_destination_is_freed),
          TEST_CASE_WITH(a_flush_fails_for_a_get_that_has_no_request, large))
