/*
 * Two processes whose sequences carry every step of a pipe, by UCP.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"
#include "order/pipe.h"

#include <math.h>
#include <stdlib.h>
#include <vkrdma_ucp.h>

#define TCP "UCX_TLS=tcp,self,vk_rdma", "UCX_VK_RDMA_PEER=n"

enum {
    TAG_DATA = 0x5e0,
    TAG_MEET
};

/* Every message is to go by rendezvous, whatever the timings. */
static test_node_t near[] = {
        {"alice", TEST_NODE_THREADS, {"UCX_RNDV_THRESH=4K"}},
        {"bob", TEST_NODE_THREADS, {"UCX_RNDV_THRESH=4K"}}};
static test_node_t far[] = {
        {"carol", TEST_NODE_THREADS | TEST_NODE_PEER_ERRORS, {TCP}},
        {"dave", TEST_NODE_THREADS | TEST_NODE_PEER_ERRORS, {TCP}}};

typedef struct {
    test_op_t op;
    int over_tcp;
    uint32_t runs, words, delay;
    int without_wait;
    int overrun; /* The receive is too short */
} plan_t;

/* What a node is told, and what it answers */
typedef struct {
    plan_t plan;
    unsigned own, peer_index;
    test_key_t key;
    uint32_t wrong;
    ucs_status_t status;
} order_t;

static pipe_t own_pipe;
static vkrdma_sequence_h sequence;
static test_key_t own_key;
static ucp_rkey_h rkey;

static void open_command(void *arg)
{
    order_t *order = arg;
    test_buffer_t both;

    own_pipe   = pipe_open(&(pipe_params_t){order->plan.words, order->own,
                                            !order->own, 1, order->plan.delay});
    both       = (test_buffer_t){.size    = 2 * own_pipe.length,
                                 .address = own_pipe.out};
    own_key    = test_key_pack(test_whole(&both));
    order->key = own_key;
    test_ok(vkrdma_sequence_create(&sequence));
}

static void record_meeting(ucp_worker_h worker, ucp_ep_h ep)
{
    test_ok(vkrdma_sequence_start_recv(sequence, worker, ep, NULL, 0, TAG_MEET,
                                       UINT64_MAX));
    test_ok(vkrdma_sequence_start_send(sequence, worker, ep, NULL, 0,
                                       TAG_MEET));
    test_ok(vkrdma_sequence_wait_operations(sequence));
}

static void
record_one_sided(const order_t *order, ucp_worker_h worker, ucp_ep_h ep)
{
    const uint64_t remote = (uintptr_t)order->key.address;
    const size_t length   = own_pipe.length;

    test_ok(ucp_ep_rkey_unpack(ep, order->key.packed, &rkey));
    record_meeting(worker, ep);
    test_ok((order->plan.op == TEST_OP_PUT) ?
                    vkrdma_sequence_start_put(sequence, worker, ep,
                                              own_pipe.out, length,
                                              remote + length, rkey) :
                    vkrdma_sequence_start_get(sequence, worker, ep, own_pipe.in,
                                              length, remote, rkey));
    test_ok(vkrdma_sequence_wait_operations(sequence));
    record_meeting(worker, ep);
}

static void submit_command(void *arg)
{
    const order_t *order = arg;
    const plan_t *plan   = &order->plan;
    ucp_worker_h worker  = test_ucp()->worker;
    ucp_ep_h ep          = test_ucp()->eps[order->peer_index];

    if (!plan->without_wait) {
        test_ok(pipe_wait(&own_pipe, sequence));
    }

    /* After a receive that fails at once, the send would be skipped. */
    if (plan->op == TEST_OP_TAG) {
        test_ok(vkrdma_sequence_start_send(sequence, worker, ep, own_pipe.out,
                                           own_pipe.length, TAG_DATA));
        test_ok(vkrdma_sequence_start_recv(sequence, worker, ep, own_pipe.in,
                                           own_pipe.length - plan->overrun,
                                           TAG_DATA, UINT64_MAX));
    } else {
        record_one_sided(order, worker, ep);
    }

    test_ok(pipe_signal(&own_pipe, sequence));
    test_ok(pipe_start(&own_pipe, sequence, plan->runs));
}

static void finish_command(void *arg)
{
    order_t *order = arg;

    order->status = vkrdma_sequence_synchronize(sequence, INFINITY);
    order->wrong  = pipe_finish(&own_pipe);
}

static void close_all(void)
{
    vkrdma_sequence_destroy(sequence);
    if (rkey != NULL) {
        ucp_rkey_destroy(rkey);
        rkey = NULL;
    }

    test_key_release(&own_key);
    pipe_close(&own_pipe);
    pipe_gpu_close();
}

static void
call_both(test_node_t *nodes, test_command_t command, order_t *orders)
{
    for (int i = 0; i < 2; ++i) {
        test_call_begin(&nodes[i], command, &orders[i], sizeof(*orders));
    }
    for (int i = 0; i < 2; ++i) {
        test_call_end(&nodes[i], &orders[i], sizeof(*orders));
    }
}

static test_node_t *open_both(plan_t plan, order_t *orders)
{
    test_node_t *nodes = plan.over_tcp ? far : near;
    test_key_t key;

    test_connect(&nodes[0], &nodes[1]);
    for (int i = 0; i < 2; ++i) {
        orders[i] = (order_t){plan, i, nodes[!i].index};
    }

    call_both(nodes, open_command, orders);
    key           = orders[0].key;
    orders[0].key = orders[1].key;
    orders[1].key = key;
    return nodes;
}

static test_counters_t run(plan_t plan, order_t *orders)
{
    test_node_t *nodes   = open_both(plan, orders);
    test_counters_t then = test_counters(&nodes[0], &nodes[1]);

    call_both(nodes, submit_command, orders);
    call_both(nodes, finish_command, orders);
    then = test_counters_since(&nodes[0], &nodes[1], &then);
    test_run(&nodes[0], close_all);
    test_run(&nodes[1], close_all);
    return then;
}

/* clang-format off */
static const plan_t messages      = {TEST_OP_TAG, 0, 0, 2048},
                    tcp_messages  = {TEST_OP_TAG, 1, 0, 2048},
                    large         = {TEST_OP_TAG, 0, 12, 1 << 20},
                    tcp_large     = {TEST_OP_TAG, 1, 6, 1 << 19},
                    puts_         = {TEST_OP_PUT, 0, 50, 1 << 15},
                    tcp_puts      = {TEST_OP_PUT, 1, 20, 1 << 15},
                    gets_         = {TEST_OP_GET, 0, 50, 1 << 15},
                    tcp_gets      = {TEST_OP_GET, 1, 20, 1 << 15},
                    slow_shader   = {TEST_OP_TAG, 0, 6, 2048, 60000};
/* clang-format on */

static void every_step_is_exact(void)
{
    const char *runs = getenv("TEST_RUNS");
    plan_t plan      = *(const plan_t *)test_arg();
    test_counters_t moved;
    order_t orders[2];

    if (plan.runs == 0) {
        plan.runs = (runs != NULL) ? strtoul(runs, NULL, 10) : 50;
    }

    moved = run(plan, orders);
    for (int i = 0; i < 2; ++i) {
        test_ok(orders[i].status);
        test_compare(orders[i].wrong, ==, 0);
    }

    (plan.over_tcp ? test_expect_staged : test_expect_zero_copy)(
            &moved, sizeof(uint32_t) * 2 * plan.runs * plan.words);
}

static void without_its_wait_a_slow_shader_is_overtaken(void)
{
    plan_t plan = slow_shader;
    order_t orders[2];

    plan.without_wait = 1;
    run(plan, orders);
    test_compare(orders[0].wrong + orders[1].wrong, >, 0);
}

static void a_failed_transfer_releases_the_gpu(void)
{
    order_t orders[2];

    run((plan_t){TEST_OP_TAG, 0, 30, 2048, .overrun = 4}, orders);
    for (int i = 0; i < 2; ++i) {
        test_status(orders[i].status, UCS_ERR_MESSAGE_TRUNCATED);
        test_expect_output(&near[i],
                           "ERROR +vk_rdma: an operation of a sequence");
    }
    test_stop_nodes();
}

/* The peer never answers, so only a receive is active when it dies. */
static void a_dead_peer_releases_the_gpu(void)
{
    order_t orders[2];

    open_both((plan_t){TEST_OP_TAG, 1, 30, 64}, orders);
    TEST_CALL(&far[0], submit_command, &orders[0]);
    test_sleep(0.3);
    test_node_kill(&far[1]);
    TEST_CALL(&far[0], finish_command, &orders[0]);
    test_compare(orders[0].status, <, UCS_OK);
    test_expect_output(&far[0], "ERROR +vk_rdma: an operation of a sequence");
    test_run(&far[0], close_all);
    test_node_kill(&far[0]);
}

TEST_MAIN(TEST_CASE_WITH(every_step_is_exact, messages),
          TEST_CASE_WITH(every_step_is_exact, tcp_messages),
          TEST_CASE_WITH(every_step_is_exact, large),
          TEST_CASE_WITH(every_step_is_exact, tcp_large),
          TEST_CASE_WITH(every_step_is_exact, puts_),
          TEST_CASE_WITH(every_step_is_exact, tcp_puts),
          TEST_CASE_WITH(every_step_is_exact, gets_),
          TEST_CASE_WITH(every_step_is_exact, tcp_gets),
          TEST_CASE_WITH(every_step_is_exact, slow_shader),
          TEST_CASE(without_its_wait_a_slow_shader_is_overtaken),
          TEST_CASE(a_failed_transfer_releases_the_gpu),
          TEST_CASE(a_dead_peer_releases_the_gpu))
