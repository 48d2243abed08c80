/*
 * Steps that the tests of failing peers share.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_FAULT_PEERS_H_
#define TEST_FAULT_PEERS_H_

#include "common/fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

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

static inline void expect_success(pid_t child)
{
    int status = -1;

    test_eventually(waitpid(child, &status, WNOHANG) == child, test_timeout());
    test_compare(status, ==, 0);
}

static inline void have_children(void)
{
    pid_t child = test_fork();

    if (child == 0) {
        execlp("true", "true", (char *)NULL);
        _exit(EXIT_FAILURE);
    }

    expect_success(child);
    /* NOLINTNEXTLINE(cert-env33-c): it is what is tested */
    test_compare(system("true"), ==, 0);
}

static inline void expect_abort(test_node_t *node, const char *message)
{
    test_compare(WTERMSIG(test_node_wait(node)), ==, SIGABRT);
    test_expect_output(node, message);
}

typedef struct {
    void *address;
    size_t length;
} receive_t;

static inline void receive_and_wait(void *arg)
{
    const receive_t *receive        = arg;
    ucp_worker_h worker             = test_ucp()->worker;
    const ucp_request_param_t plain = {0};

    test_worker_wait(worker, ucp_tag_recv_nbx(worker, receive->address,
                                              receive->length, 0, 0, &plain));
}

/* test_recv() would fail the case when the node ends inside the call. */
static inline void
expect_receive_aborts(test_node_t *node, receive_t receive, const char *message)
{
    test_call_begin(node, receive_and_wait, &receive, sizeof(receive));
    expect_abort(node, message);
}

#endif
