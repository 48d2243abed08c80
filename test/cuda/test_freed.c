/*
 * Transfers that outlive their CUDA buffer, whose address the driver gives to
 * the next one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"
#include "fault/peers.h"

#define FREED "ERROR +vk_rdma: .*was freed"

#define EAGER "UCX_VK_RDMA_PEER=n", "UCX_RNDV_THRESH=inf"
#define PIPELINED \
    "UCX_VK_RDMA_PEER=n", "UCX_RNDV_SCHEME=put_ppln", "UCX_RNDV_THRESH=64K"

static test_node_t eager[] = {{"sender", 0, {EAGER}}, {"owner", 0, {EAGER}}};
static test_node_t pipelined[] = {{"piped_sender", 0, {PIPELINED}},
                                  {"piped_owner", 0, {PIPELINED}}};
static test_node_t direct[]    = {{"direct_sender"}, {"direct_owner"}};
static test_node_t alone       = {"alone"};

static const test_op_t put = TEST_OP_PUT, get = TEST_OP_GET;

static void need_ours(void)
{
    test_cuda_need_ours("UCX's own transports do not look for a freed buffer");
}

static test_range_t filled(test_node_t *node, size_t size, uint64_t seed)
{
    test_run(node, need_ours);
    return test_filled(node, &test_malloc.memory, size, seed);
}

static test_range_t replace(test_range_t old)
{
    test_node_t *node = old.buffer->node;
    void *address     = test_address(old);
    test_range_t next;

    test_free((test_buffer_t *)old.buffer);
    next = filled(node, old.length, 3);
    if (test_address(next) != address) {
        test_skip("the driver has chosen another address");
    }
    return next;
}

static void expect_owner_ends(test_node_t *nodes)
{
    expect_abort(&nodes[1], FREED);
    test_node_kill(&nodes[1]);
    test_node_kill(&nodes[0]);
}

static void a_staged_message_ends_the_owner(void)
{
    test_node_t *nodes = (test_node_t *)test_arg();
    size_t size        = (nodes == eager) ? 4096 : (2 * TEST_MIB);
    test_range_t src   = filled(&nodes[0], size, 1);
    test_range_t dst   = filled(&nodes[1], size, 2);

    test_transfer(TEST_OP_TAG, src, dst);
    test_recv(TEST_OP_TAG, dst, &nodes[0]);
    replace(dst);
    test_send(TEST_OP_TAG, src, &nodes[1]);
    expect_owner_ends(nodes);
}

static void a_direct_message_fails_its_receive(void)
{
    test_range_t src = filled(&direct[0], 2 * TEST_MIB, 1);
    test_range_t dst = filled(&direct[1], 2 * TEST_MIB, 2);
    test_request_t receive;

    test_transfer(TEST_OP_TAG, src, dst);
    receive = test_recv(TEST_OP_TAG, dst, &direct[0]);
    dst     = replace(dst);
    test_send(TEST_OP_TAG, src, &direct[1]);
    test_status(test_wait(receive), UCS_ERR_INVALID_ADDR);
    test_expect_output(&direct[1], FREED);
    test_verify(dst, 3);
    test_node_kill(&direct[1]);
    test_node_kill(&direct[0]);
}

/* The new buffer is mapped too, so only the key can tell them apart. */
static void a_staged_access_with_an_old_key_ends_the_owner(void)
{
    test_range_t mine   = filled(&eager[0], 64, 1);
    test_range_t theirs = filled(&eager[1], 64, 2);
    test_key_t key      = test_key_pack(theirs);

    test_connect(&eager[0], &eager[1]);
    test_key_release(&key);
    test_key_pack(replace(theirs));
    test_rma(*(const test_op_t *)test_arg(), mine, &key);
    expect_owner_ends(eager);
}

static void a_key_outlasts_other_buffers(void)
{
    test_range_t src = filled(&eager[0], 64, 1), dst = filled(&eager[1], 64, 2);
    test_key_t key     = test_key_pack(dst);
    test_range_t other = filled(&eager[1], 64, 3);

    for (unsigned i = 0; i < 3; ++i) {
        for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
            test_transfer(op, src, other);
            test_transfer(op, other, src);
        }
        other = replace(other);
    }

    test_fill(src, 4);
    test_ok(test_wait(test_rma(TEST_OP_PUT, src, &key)));
    test_verify(dst, 4);
    test_key_release(&key);
}

static void unreachable(void *request, ucs_status_t status,
                        const ucp_tag_recv_info_t *info, void *user_data)
{
    test_fail("the callback of a freed request was called");
}

static void send_to_self(ucp_ep_h ep, test_range_t src, test_range_t dst)
{
    const ucp_request_param_t plain = {0};
    ucp_worker_h worker             = test_ucp()->worker;
    void *request = ucp_tag_send_nbx(ep, test_address(src), src.length, 0,
                                     &plain);

    test_ok(test_worker_wait(worker, request));
    while (ucp_worker_progress(worker) != 0) {
    }
    test_verify(dst, 2);
}

/* One is freed before its message comes, and one cancelled after its buffer. */
static void ended_requests_leave_the_address_usable(void)
{
    const ucp_request_param_t param = {.op_attr_mask =
                                               UCP_OP_ATTR_FIELD_CALLBACK,
                                       .cb.recv = unreachable};
    const ucp_request_param_t plain = {0};
    test_range_t range              = filled(NULL, 64, 1);
    test_range_t host   = test_filled(NULL, &test_memory_host, 64, 2);
    ucp_worker_h worker = test_ucp()->worker;
    void *address       = test_address(range), *request;
    uint8_t self[TEST_ADDRESS_MAX];
    ucp_ep_h ep;

    test_worker_address(worker, self);
    ep = test_ep_create(worker, self);
    ucp_request_free(ucp_tag_recv_nbx(worker, address, 64, 0, 0, &param));
    send_to_self(ep, host, range);

    request = ucp_tag_recv_nbx(worker, address, 64, 0, 0, &plain);
    range   = replace(range);
    ucp_request_free(ucp_tag_recv_nbx(worker, address, 64, 0, 0, &param));
    ucp_request_cancel(worker, request);
    test_status(test_worker_wait(worker, request), UCS_ERR_CANCELED);
    send_to_self(ep, host, range);
    test_ok(test_worker_wait(worker, ucp_ep_close_nbx(ep, &plain)));
}

TEST_MAIN(TEST_CASE_WITH(a_staged_message_ends_the_owner, eager),
          TEST_CASE_WITH(a_staged_message_ends_the_owner, pipelined),
          TEST_CASE(a_direct_message_fails_its_receive),
          TEST_CASE_WITH(a_staged_access_with_an_old_key_ends_the_owner, put),
          TEST_CASE_WITH(a_staged_access_with_an_old_key_ends_the_owner, get),
          TEST_CASE(a_key_outlasts_other_buffers),
          TEST_CASE_IN(ended_requests_leave_the_address_usable, alone))
