/*
 * Peers that are stopped by a signal, for a while or for good.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "fault/peers.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#define SIZE  (2 * TEST_MIB)
#define BOUND 12.0 /* Both time-outs, and a busy machine */
#define LONG  2.5  /* More than it takes to notice a stop of 1 s */

#define NODE(_name, _flags, _stop_timeout) \
    static test_node_t _name = {#_name, \
                                _flags, \
                                {"UCX_VK_RDMA_PEER_TIMEOUT=1s", \
                                 "UCX_VK_RDMA_STOP_TIMEOUT=" _stop_timeout}}

NODE(hasty, TEST_NODE_PEER_ERRORS, "1s");
NODE(sleeper, TEST_NODE_PEER_ERRORS | TEST_NODE_WAKEUP, "1s");
NODE(patient, TEST_NODE_PEER_ERRORS, "inf");
NODE(victim, TEST_NODE_PEER_ERRORS, "inf");
NODE(bystander, TEST_NODE_PEER_ERRORS, "inf");
NODE(plain, 0, "1s");
NODE(plain_victim, 0, "1s");

/* Its messages are eager, so no rendezvous tells it of the error handling. */
static test_node_t watchful = {"watchful",
                               TEST_NODE_PEER_ERRORS,
                               {"UCX_VK_RDMA_WATCH_ALL=y",
                                "UCX_VK_RDMA_STOP_TIMEOUT=1s",
                                "UCX_RNDV_THRESH=inf"}};

static const test_op_t put = TEST_OP_PUT;
static const test_op_t get = TEST_OP_GET;

static test_range_t filled(test_node_t *node, uint64_t seed)
{
    return test_filled(node, &test_memory_vulkan, SIZE, seed);
}

static void resume(const test_node_t *node)
{
    test_check(kill(node->pid, SIGCONT) == 0);
}

static void expect_others_go_on(test_range_t mine)
{
    expect_zero_copy(TEST_OP_TAG, mine, filled(&bystander, 0));
}

static void expect_timed_out(test_request_t request, test_range_t mine)
{
    test_node_t *node = request.node;
    double start      = test_now();

    test_status(test_wait(request), UCS_ERR_ENDPOINT_TIMEOUT);
    test_check(test_now() - start < BOUND);
    test_expect_output(node, "ERROR +vk_rdma: .*stopped.*STOP_TIMEOUT");
    expect_others_go_on(mine);

    /* The peer goes on, but no longer reaches the buffer */
    resume(&victim);
    expect_others_go_on(mine);

    test_node_kill(&victim);
    test_node_kill(node);
}

/* It has made no rendezvous, so only the silence at the socket tells it. */
static void a_first_put_or_get_times_out(void)
{
    test_range_t mine = filled(&hasty, 1);
    test_key_t key    = test_key_pack(filled(&victim, 2));

    test_connect(&hasty, &victim);
    test_node_suspend(&victim);
    expect_timed_out(test_rma(*(test_op_t *)test_arg(), mine, &key), mine);
}

static void a_send_times_out(void)
{
    test_node_t *node = (test_node_t *)test_arg();
    test_range_t mine = filled(node, 1);

    test_connect(node, &victim);
    test_node_suspend(&victim);
    expect_timed_out(test_send(TEST_OP_TAG, mine, &victim), mine);
}

static void a_receive_times_out(void)
{
    test_range_t mine      = filled(&hasty, 1);
    test_request_t receive = receive_unanswered(mine, &victim);

    test_node_suspend(&victim);
    test_set_progress(&hasty, 1);
    expect_timed_out(receive, mine);
}

static void every_request_times_out_if_asked_to(void)
{
    /* More than the transport's buffers hold */
    test_range_t mine = test_filled(&watchful, &test_memory_vulkan, 16 * SIZE,
                                    1);
    test_key_t key    = test_key_pack(
               test_filled(&victim, &test_memory_host, SIZE, 2));
    test_request_t requests[3];
    double start;

    test_connect(&watchful, &victim);
    test_node_suspend(&victim);
    start       = test_now();
    requests[0] = test_send(TEST_OP_TAG, mine, &victim);
    requests[1] = test_rma(TEST_OP_PUT, test_range(mine.buffer, 0, 8), &key);
    requests[2] = test_rma(TEST_OP_GET, test_range(mine.buffer, 8, 8), &key);
    for (size_t i = 0; i < TEST_COUNT(requests); ++i) {
        test_context("request %zu", i);
        test_status(test_wait(requests[i]), UCS_ERR_ENDPOINT_TIMEOUT);
    }

    test_check(test_now() - start < BOUND);
    test_transfer(TEST_OP_TAG, test_range(mine.buffer, 0, SIZE),
                  filled(&bystander, 0));
    test_node_kill(&victim);
    test_node_kill(&watchful);
}

static void a_stopped_owner_is_declined_in_time(void)
{
    test_range_t mine    = filled(&patient, 1);
    test_ticket_t ticket = test_ticket_issue(TEST_DOMAIN_PEER,
                                             filled(&victim, 2));
    double start;

    test_node_suspend(&victim);
    start = test_now();
    test_status(test_ticket_use(&ticket, TEST_GET_ZCOPY, mine),
                UCS_ERR_UNREACHABLE);
    test_check(test_now() - start < BOUND);
    expect_others_go_on(mine);

    resume(&victim);
    test_eventually(test_ticket_use(&ticket, TEST_GET_ZCOPY, mine) == UCS_OK,
                    BOUND);
    test_verify(mine, 2);
    test_ticket_withdraw(&ticket);
}

static void a_get_outlasts_a_stop_if_asked_to(void)
{
    test_range_t mine = filled(&patient, 1);
    test_key_t key    = test_key_pack(filled(&victim, 2));
    test_request_t request;

    test_connect(&patient, &victim);
    test_node_suspend(&victim);
    request = test_rma(TEST_OP_GET, mine, &key);
    expect_others_go_on(filled(&patient, 3));
    test_sleep(LONG);
    resume(&victim);
    test_ok(test_wait(request));
    test_verify(mine, 2);
    test_key_release(&key);
}

static void outlast(test_node_t *from, test_node_t *to,
                    void (*halt)(const test_node_t *node),
                    void (*go_on)(const test_node_t *node))
{
    test_range_t mine = filled(from, 1), theirs = filled(to, 2);
    test_request_t send, receive = test_recv(TEST_OP_TAG, theirs, from);

    halt(to);
    send = test_send(TEST_OP_TAG, mine, to);
    test_sleep(LONG);
    go_on(to);
    test_ok(test_wait(send));
    test_ok(test_wait(receive));
    test_verify(theirs, 1);
}

static void without_error_handling_a_send_outlasts_a_stop(void)
{
    outlast(&plain, &plain_victim, test_node_suspend, resume);
}

static void attach(const test_node_t *node)
{
    if (ptrace(PTRACE_ATTACH, node->pid, NULL, NULL) != 0) {
        test_skip("a process may not trace its child here");
    }

    test_compare(waitpid(node->pid, NULL, 0), ==, node->pid);
}

static void detach(const test_node_t *node)
{
    test_check(ptrace(PTRACE_DETACH, node->pid, NULL, NULL) == 0);
}

static void a_debugger_may_take_its_time(void)
{
    outlast(&hasty, &victim, attach, detach);
}

TEST_MAIN(TEST_CASE_WITH(a_first_put_or_get_times_out, put),
          TEST_CASE_WITH(a_first_put_or_get_times_out, get),
          TEST_CASE_WITH(a_send_times_out, hasty),
          TEST_CASE_WITH(a_send_times_out, sleeper),
          TEST_CASE(a_receive_times_out),
          TEST_CASE(every_request_times_out_if_asked_to),
          TEST_CASE(a_stopped_owner_is_declined_in_time),
          TEST_CASE(a_get_outlasts_a_stop_if_asked_to),
          TEST_CASE(without_error_handling_a_send_outlasts_a_stop),
          TEST_CASE(a_debugger_may_take_its_time))
