/*
 * Steps that the tests of killed and of stopped peers share.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_FAULT_PEERS_H_
#define TEST_FAULT_PEERS_H_

#include "common/fixture.h"

static inline void
expect_zero_copy(test_op_t op, test_range_t src, test_range_t dst)
{
    test_counters_t moved = test_transfer(op, src, dst);

    test_expect_zero_copy(&moved, src.length);
}

/* Post a receive and have a peer announce its message. The receiver is left
 * without progress, so it has not yet answered. */
static inline test_request_t
receive_unanswered(test_range_t mine, test_node_t *peer)
{
    const test_memory_t *memory = &test_memory_vulkan;
    test_range_t theirs         = test_filled(peer, memory, mine.length, 2);
    test_node_t *node           = mine.buffer->node;
    test_request_t receive;

    /* The first rendezvous would wait for the receiver's half of the wire-up */
    expect_zero_copy(TEST_OP_TAG, test_filled(peer, memory, mine.length, 3),
                     mine);
    receive = test_recv(TEST_OP_TAG, mine, peer);
    test_set_progress(node, 0);
    test_send(TEST_OP_TAG, theirs, node);
    return receive;
}

#endif
