/*
 * Sets up UCP in a node, and connects nodes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <string.h>

typedef struct {
    unsigned index;
    uint8_t address[TEST_ADDRESS_MAX];
} test_connect_order_t;

static test_ucp_t test_own;

ucp_context_h test_context_create(void)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES |
                                         UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM |
                                       UCP_FEATURE_STREAM | UCP_FEATURE_RMA,
                           .mt_workers_shared = !!(test_node_flags() &
                                                   TEST_NODE_THREADS)};
    ucp_context_h context;

    if (test_node_flags() & TEST_NODE_WAKEUP) {
        params.features |= UCP_FEATURE_WAKEUP;
    }

    test_ok(ucp_init(&params, NULL, &context));
    return context;
}

ucp_worker_h test_worker_create(ucp_context_h context)
{
    ucp_worker_params_t params = {
            .field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
            .thread_mode = (test_node_flags() & TEST_NODE_THREADS) ?
                                   UCS_THREAD_MODE_MULTI :
                                   UCS_THREAD_MODE_SINGLE};
    ucp_worker_h worker;

    test_ok(ucp_worker_create(context, &params, &worker));
    return worker;
}

void test_worker_address(ucp_worker_h worker, uint8_t address[TEST_ADDRESS_MAX])
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    test_ok(ucp_worker_query(worker, &attr));
    test_compare(attr.address_length, <=, TEST_ADDRESS_MAX);
    memcpy(address, attr.address, attr.address_length);
    ucp_worker_release_address(worker, attr.address);
}

/* The requests tell the tests of a failure. */
static void test_ep_failed(void *arg, ucp_ep_h ep, ucs_status_t status)
{
}

ucp_ep_h test_ep_create(ucp_worker_h worker, const void *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address    = address};
    ucp_ep_h ep;

    if (test_node_flags() & TEST_NODE_PEER_ERRORS) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                             UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode       = UCP_ERR_HANDLING_MODE_PEER;
        params.err_handler.cb = test_ep_failed;
    }

    test_ok(ucp_ep_create(worker, &params, &ep));
    return ep;
}

ucs_status_t test_worker_wait(ucp_worker_h worker, ucs_status_ptr_t request)
{
    double deadline = test_now() + test_timeout();
    unsigned idle   = 0;
    ucs_status_t status;
    unsigned work;

    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    for (;;) {
        work   = ucp_worker_progress(worker);
        status = ucp_request_check_status(request);
        if (status != UCS_INPROGRESS) {
            ucp_request_free(request);
            return status;
        }

        if (test_now() > deadline) {
            test_fail("a request did not end in %.0f s", test_timeout());
        }

        if ((work == 0) && (test_node_flags() & TEST_NODE_WAKEUP)) {
            test_ok(ucp_worker_wait(worker));
        } else {
            test_relax(work, &idle);
        }
    }
}

static unsigned test_own_progress(void)
{
    return ucp_worker_progress(test_own.worker);
}

static void test_ep_close(unsigned index, uint32_t flags)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags        = flags};
    ucp_ep_h ep               = test_own.eps[index];

    /* It may fail: the other side can be the first to close, or be dead */
    test_own.eps[index] = NULL;
    test_worker_wait(test_own.worker, ucp_ep_close_nbx(ep, &param));
}

static void test_own_destroy(void)
{
    ucp_worker_destroy(test_own.worker);
    ucp_cleanup(test_own.context);
}

test_ucp_t *test_ucp(void)
{
    if (test_own.worker == NULL) {
        test_own.context = test_context_create();
        test_own.worker  = test_worker_create(test_own.context);
        test_transfer_listen(test_own.worker);
        test_node_idle(test_own_progress);
        test_node_atexit(test_own_destroy);
    }

    return &test_own;
}

static void test_address_command(void *arg)
{
    test_worker_address(test_ucp()->worker,
                        ((test_connect_order_t *)arg)->address);
}

static void test_connect_command(void *arg)
{
    const test_connect_order_t *order = arg;

    /* One to a node that was killed, whose index this one has taken */
    if ((test_own.eps[order->index] != NULL) &&
        (test_node_flags() & TEST_NODE_PEER_ERRORS)) {
        test_ep_close(order->index, UCP_EP_CLOSE_FLAG_FORCE);
    }

    test_own.eps[order->index] = test_ep_create(test_own.worker,
                                                order->address);
}

static void test_flush_command(void *arg)
{
    ucp_request_param_t param = {0};
    ucp_ep_h ep               = test_own.eps[*(unsigned *)arg];

    test_ok(test_worker_wait(test_own.worker, ucp_ep_flush_nbx(ep, &param)));
}

void test_connect(test_node_t *a, test_node_t *b)
{
    test_connect_order_t to_a = {0}, to_b = {0};

    if ((b->pid != 0) && (a->connected & (1u << b->index))) {
        return;
    }

    test_call_begin(a, test_address_command, &to_a, sizeof(to_a));
    if (b != a) {
        TEST_CALL(b, test_address_command, &to_b);
    }

    test_call_end(a, &to_a, sizeof(to_a));
    to_a.index = a->index;
    to_b.index = b->index;

    TEST_CALL(b, test_connect_command, &to_a);
    if (b != a) {
        TEST_CALL(a, test_connect_command, &to_b);
    }

    TEST_CALL(a, test_flush_command, &to_b.index);
    TEST_CALL(b, test_flush_command, &to_a.index);
    a->connected |= 1u << b->index;
    b->connected |= 1u << a->index;
}

static void test_close_command(void *arg)
{
    test_ep_close(*(unsigned *)arg, 0);
}

void test_disconnect(test_node_t *node)
{
    unsigned index = node->index;

    for (unsigned i = 0; i < TEST_NODE_MAX; ++i) {
        if (node->connected & (1u << i)) {
            test_nodes[i]->connected &= ~(1u << index);
            TEST_CALL(node, test_close_command, &i);
            if (i != index) {
                TEST_CALL(test_nodes[i], test_close_command, &index);
            }
        }
    }

    node->connected = 0;
}

static void test_set_progress_command(void *arg)
{
    test_ucp();
    test_node_idle(*(int *)arg ? test_own_progress : NULL);
}

void test_set_progress(test_node_t *node, int enable)
{
    TEST_CALL(node, test_set_progress_command, &enable);
}
