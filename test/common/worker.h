/*
 * A node's UCP context, worker and endpoints, for commands that run in it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_WORKER_H_
#define TEST_WORKER_H_

#include "common/node.h"

#include <ucp/api/ucp.h>

#define TEST_ADDRESS_MAX 4096

typedef struct test_ucp {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h eps[TEST_NODE_MAX]; /* By the index of the other node */
} test_ucp_t;

/* The node's own, made on first use and progressed between commands. */
test_ucp_t *test_ucp(void);

/* Further ones, set up as the node's flags say. */
ucp_context_h test_context_create(void);
ucp_worker_h test_worker_create(ucp_context_h context);

void test_worker_address(ucp_worker_h worker,
                         uint8_t address[TEST_ADDRESS_MAX]);
ucp_ep_h test_ep_create(ucp_worker_h worker, const void *address);

/* Wait for what a UCP call returned, free it and give its status. */
ucs_status_t test_worker_wait(ucp_worker_h worker, ucs_status_ptr_t request);

/* In the conductor: give two nodes, or one, endpoints to each other. */
void test_connect(test_node_t *a, test_node_t *b);

/* In the conductor: close the endpoints from and to a node. */
void test_disconnect(test_node_t *node);

/* In the conductor: whether a node calls progress between commands. */
void test_set_progress(test_node_t *node, int enable);

#endif
