/*
 * UCP transfers between the buffers of nodes, whole or step by step.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_TRANSFER_H_
#define TEST_TRANSFER_H_

#include "common/buffer.h"
#include "common/counters.h"
#include "common/worker.h"

#define TEST_KEY_MAX 4096

typedef enum {
    TEST_OP_TAG,
    TEST_OP_AM,
    TEST_OP_STREAM,
    TEST_OP_PUT,
    TEST_OP_GET,
    TEST_OP_LAST
} test_op_t;

/* A range that is mapped for put and get, and its packed key. */
typedef struct test_key {
    test_node_t *node;
    void *address;
    size_t length;
    ucp_mem_h memh;
    size_t size;
    uint8_t packed[TEST_KEY_MAX];
} test_key_t;

typedef struct test_request {
    test_node_t *node;
    void *state;
} test_request_t;

extern const char *const test_op_names[TEST_OP_LAST];

/* In the conductor: UCP_OP_ATTR_FLAG_* for the sends, puts and gets to come. */
extern uint32_t test_op_hints;

/* Fill two ranges of one length, move the bytes from "src" to "dst" and verify
 * both. Returns what the two nodes counted during the move. */
test_counters_t test_transfer(test_op_t op, test_range_t src, test_range_t dst);

/* The move alone. */
test_counters_t test_move(test_op_t op, test_range_t src, test_range_t dst);

/* Its steps. A node has one active message under way at a time. */
test_request_t test_send(test_op_t op, test_range_t src, test_node_t *to);
test_request_t test_recv(test_op_t op, test_range_t dst, test_node_t *from);

test_key_t test_key_pack(test_range_t range);
void test_key_release(test_key_t *key);

/* Unpack a key, put or get at its address, and flush. */
test_request_t
test_rma(test_op_t op, test_range_t local, const test_key_t *key);

ucs_status_t test_wait(test_request_t request);

#endif
