/*
 * UCP transfers between the buffers of nodes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <stdlib.h>
#include <string.h>

#define TEST_AM_ID 0

/* A request, in its node. */
typedef struct {
    ucs_status_ptr_t operation;
    ucs_status_ptr_t flush;
    ucp_rkey_h rkey;
    size_t received;
    void *address;
    size_t length;
    int awaits_am; /* "operation" starts with the message */
} test_pending_t;

typedef struct {
    test_op_t op;
    unsigned self, peer; /* Indices of nodes; a sender's is its tag */
    ucp_request_param_t param;
    void *address;
    size_t length;
    test_pending_t *pending;
    test_key_t key;
} test_post_order_t;

typedef struct {
    test_pending_t *pending;
    ucs_status_t status;
} test_wait_order_t;

const char *const test_op_names[TEST_OP_LAST] = {"tag", "active message",
                                                 "stream", "put", "get"};

uint32_t test_op_hints;

static const ucp_request_param_t test_plain;
static test_pending_t *test_am_receiver;

static ucs_status_t
test_am_arrived(void *worker, const void *header, size_t header_length,
                void *data, size_t length, const ucp_am_recv_param_t *param)
{
    test_pending_t *pending = test_am_receiver;

    test_check(pending != NULL);
    test_check(param->recv_attr &
               (UCP_AM_RECV_ATTR_FLAG_DATA | UCP_AM_RECV_ATTR_FLAG_RNDV));
    test_compare(length, ==, pending->length);

    test_am_receiver   = NULL;
    pending->awaits_am = 0;
    pending->operation = ucp_am_recv_data_nbx(worker, data, pending->address,
                                              length, &test_plain);
    return UCS_INPROGRESS;
}

void test_transfer_listen(ucp_worker_h worker)
{
    ucp_am_handler_param_t param = {.field_mask =
                                            UCP_AM_HANDLER_PARAM_FIELD_ID |
                                            UCP_AM_HANDLER_PARAM_FIELD_CB |
                                            UCP_AM_HANDLER_PARAM_FIELD_ARG |
                                            UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                    .id    = TEST_AM_ID,
                                    .flags = UCP_AM_FLAG_PERSISTENT_DATA,
                                    .cb    = test_am_arrived,
                                    .arg   = worker};

    test_ok(ucp_worker_set_am_recv_handler(worker, &param));
}

static test_pending_t *test_pending_new(test_post_order_t *order)
{
    order->pending = calloc(1, sizeof(*order->pending));
    test_check(order->pending != NULL);
    order->pending->address = order->address;
    order->pending->length  = order->length;
    return order->pending;
}

static void test_send_command(void *arg)
{
    test_post_order_t *order = arg;
    test_pending_t *pending  = test_pending_new(order);
    ucp_ep_h ep              = test_ucp()->eps[order->peer];

    if (order->op == TEST_OP_TAG) {
        pending->operation = ucp_tag_send_nbx(ep, order->address, order->length,
                                              order->self, &order->param);
    } else if (order->op == TEST_OP_AM) {
        pending->operation = ucp_am_send_nbx(ep, TEST_AM_ID, NULL, 0,
                                             order->address, order->length,
                                             &order->param);
    } else {
        pending->operation = ucp_stream_send_nbx(ep, order->address,
                                                 order->length, &test_plain);
    }
}

static void test_recv_command(void *arg)
{
    ucp_request_param_t all  = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                .flags        = UCP_STREAM_RECV_FLAG_WAITALL};
    test_post_order_t *order = arg;
    test_pending_t *pending  = test_pending_new(order);

    if (order->op == TEST_OP_TAG) {
        pending->operation = ucp_tag_recv_nbx(test_ucp()->worker,
                                              order->address, order->length,
                                              order->peer, UINT64_MAX,
                                              &test_plain);
    } else if (order->op == TEST_OP_AM) {
        pending->awaits_am = 1;
        test_am_receiver   = pending;
    } else if (order->length > 0) {
        pending->operation = ucp_stream_recv_nbx(test_ucp()->eps[order->peer],
                                                 order->address, order->length,
                                                 &pending->received, &all);
    }
}

static void test_rma_command(void *arg)
{
    test_post_order_t *order = arg;
    test_pending_t *pending  = test_pending_new(order);
    ucp_ep_h ep              = test_ucp()->eps[order->peer];
    uintptr_t remote         = (uintptr_t)order->key.address;
    ucs_status_t status;

    status = ucp_ep_rkey_unpack(ep, order->key.packed, &pending->rkey);
    if (status != UCS_OK) {
        pending->operation = UCS_STATUS_PTR(status);
        return;
    }

    if (order->op == TEST_OP_PUT) {
        pending->operation = ucp_put_nbx(ep, order->address, order->length,
                                         remote, pending->rkey, &order->param);
        pending->flush     = ucp_ep_flush_nbx(ep, &test_plain);
    } else {
        pending->operation = ucp_get_nbx(ep, order->address, order->length,
                                         remote, pending->rkey, &order->param);
    }
}

static test_request_t test_post(test_command_t command, test_op_t op,
                                test_range_t range, test_node_t *peer,
                                const test_key_t *key)
{
    test_node_t *node       = range.buffer->node;
    test_post_order_t order = {.op      = op,
                               .param   = {.op_attr_mask = test_op_hints},
                               .address = test_address(range),
                               .length  = range.length};

    /* A peer that has been killed is still the target of its old endpoint */
    if (peer->pid != 0) {
        test_connect(node, peer);
    }

    order.self = node->index;
    order.peer = peer->index;
    if (key != NULL) {
        order.key = *key;
    }

    TEST_CALL(node, command, &order);
    return (test_request_t){node, order.pending};
}

test_request_t test_send(test_op_t op, test_range_t src, test_node_t *to)
{
    return test_post(test_send_command, op, src, to, NULL);
}

test_request_t test_recv(test_op_t op, test_range_t dst, test_node_t *from)
{
    return test_post(test_recv_command, op, dst, from, NULL);
}

test_request_t test_rma(test_op_t op, test_range_t local, const test_key_t *key)
{
    return test_post(test_rma_command, op, local, key->node, key);
}

static void test_wait_command(void *arg)
{
    test_wait_order_t *order = arg;
    test_pending_t *pending  = order->pending;
    ucp_worker_h worker      = test_ucp()->worker;
    unsigned idle            = 0;
    ucs_status_t flushed;

    while (pending->awaits_am) {
        test_relax(ucp_worker_progress(worker), &idle);
    }

    order->status = test_worker_wait(worker, pending->operation);
    flushed       = test_worker_wait(worker, pending->flush);
    if (order->status == UCS_OK) {
        order->status = flushed;
    }

    if (pending->rkey != NULL) {
        ucp_rkey_destroy(pending->rkey);
    }

    free(pending);
}

ucs_status_t test_wait(test_request_t request)
{
    test_wait_order_t order = {.pending = request.state};

    TEST_CALL(request.node, test_wait_command, &order);
    return order.status;
}

static void test_key_pack_command(void *arg)
{
    test_key_t *key          = arg;
    ucp_context_h context    = test_ucp()->context;
    ucp_mem_map_params_t map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                              UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                .address = key->address,
                                .length  = key->length};
    void *packed;

    test_ok(ucp_mem_map(context, &map, &key->memh));
    test_ok(ucp_rkey_pack(context, key->memh, &packed, &key->size));
    test_compare(key->size, <=, sizeof(key->packed));
    memcpy(key->packed, packed, key->size);
    ucp_rkey_buffer_release(packed);
}

test_key_t test_key_pack(test_range_t range)
{
    test_key_t key = {.node    = range.buffer->node,
                      .address = test_address(range),
                      .length  = range.length};

    TEST_CALL(key.node, test_key_pack_command, &key);
    return key;
}

static void test_key_release_command(void *arg)
{
    test_ok(ucp_mem_unmap(test_ucp()->context, *(ucp_mem_h *)arg));
}

void test_key_release(test_key_t *key)
{
    TEST_CALL(key->node, test_key_release_command, &key->memh);
}

test_counters_t test_move(test_op_t op, test_range_t src, test_range_t dst)
{
    test_node_t *from = src.buffer->node, *to = dst.buffer->node;
    test_request_t receive;
    test_counters_t before;
    test_key_t key;

    test_connect(from, to);
    before = test_counters(from, to);
    if ((op == TEST_OP_PUT) || (op == TEST_OP_GET)) {
        key = test_key_pack((op == TEST_OP_PUT) ? dst : src);
        test_ok(test_wait(test_rma(op, (op == TEST_OP_PUT) ? src : dst, &key)));
        test_key_release(&key);
    } else {
        receive = test_recv(op, dst, from);
        test_ok(test_wait(test_send(op, src, to)));
        test_ok(test_wait(receive));
    }

    return test_counters_since(from, to, &before);
}

test_counters_t test_transfer(test_op_t op, test_range_t src, test_range_t dst)
{
    uint64_t seed = test_seed();
    test_counters_t moved;

    test_context("%s of %zu bytes from %s+%zu in %s to %s+%zu in %s, hints %#x",
                 test_op_names[op], src.length, src.buffer->memory->name,
                 src.offset, src.buffer->node->name, dst.buffer->memory->name,
                 dst.offset, dst.buffer->node->name, test_op_hints);
    test_compare(src.length, ==, dst.length);

    test_fill(src, seed);
    test_fill(dst, ~seed);
    moved = test_move(op, src, dst);
    test_verify(dst, seed);
    test_verify(src, seed);
    return moved;
}
