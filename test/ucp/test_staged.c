/*
 * UCP where the peer domain cannot serve, and within one process.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ucp/matrix.h"

#define LIMIT (6 * TEST_MIB)

/* One side's settings decide for both. */
static test_node_t alice     = {.name = "alice", .env = {"UCX_VK_RDMA_PEER=n"}};
static test_node_t bob       = {.name = "bob"};
static test_node_t carol     = {.name = "carol",
                                .env  = {"UCX_TLS=tcp,vk_rdma",
                                         "UCX_VK_RDMA_PEER=n"}};
static test_node_t queue_a   = {.name = "queue_a",
                                .env  = {"UCX_VK_RDMA_PEER=n",
                                         "UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t queue_b   = {.name = "queue_b",
                                .env  = {"UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t plain     = {.name = "plain", .flags = TEST_NODE_NO_PLUGIN};
static test_node_t plain_tcp = {.name  = "plain_tcp",
                                .flags = TEST_NODE_NO_PLUGIN,
                                .env   = {"UCX_TLS=tcp"}};
static test_node_t no_driver = {.name = "no_driver",
                                .env  = {"UCX_TLS=all",
                                         "VK_DRIVER_FILES=/dev/null/none.json"}};

static void judge_self(test_op_t op, test_range_t src, test_range_t dst,
                       const test_counters_t *moved)
{
    test_compare(moved->bytes[VKRDMA_COUNTER_STAGED] +
                         moved->bytes[VKRDMA_COUNTER_PEER],
                 >=, src.length);
    test_compare(moved->operations[VKRDMA_COUNTER_IMPORT], ==, 0);
}

static const matrix_t shared_memory = {&alice, &bob, LIMIT,
                                       matrix_judge_staged};
static const matrix_t tcp    = {&bob, &carol, LIMIT, matrix_judge_staged};
static const matrix_t queues = {&queue_a, &queue_b};
static const matrix_t self   = {&bob, &bob, LIMIT, judge_self};

static void a_64_mib_message_is_staged(void)
{
    const matrix_t *matrix = test_arg();
    const size_t length    = 64 * TEST_MIB;
    test_buffer_t *a       = test_alloc(matrix->from, &test_memory_vulkan,
                                        length + 9);
    test_buffer_t *b = test_alloc(matrix->to, &test_memory_vulkan, length + 9);
    test_counters_t moved;

    moved = test_transfer(TEST_OP_TAG, test_range(a, 7, length),
                          test_range(b, 5, length));
    test_expect_staged(&moved, 2 * length);

    if (matrix == &queues) {
        /* Each copy is a submission, so the fragments must be large */
        test_compare(moved.operations[VKRDMA_COUNTER_STAGED], <=,
                     2 * length / (128 * TEST_KIB));
    }
}

/* The hint is that of MPI_Send, which makes large host messages rendezvous. */
static void exchange_with_host(test_node_t *gpu, test_node_t *host)
{
    const matrix_t to       = {gpu, host, 2 * TEST_MIB, matrix_judge_staged};
    const matrix_t from     = {host, gpu, 2 * TEST_MIB, matrix_judge_staged};
    const unsigned messages = (1u << TEST_OP_TAG) | (1u << TEST_OP_AM) |
                              (1u << TEST_OP_STREAM);

    for (int fast = 1; fast >= 0; --fast) {
        test_op_hints = fast ? UCP_OP_ATTR_FLAG_FAST_CMPL : 0;
        matrix_run(&to, messages | (1u << TEST_OP_PUT), &test_memory_vulkan,
                   &test_memory_host);
        matrix_run(&from, messages | (1u << TEST_OP_GET), &test_memory_host,
                   &test_memory_vulkan);
    }
}

static void a_peer_without_the_plugin_is_served_with_a_warning(void)
{
    test_node_t *peer = (test_node_t *)test_arg();

    test_stop_nodes();
    exchange_with_host(&queue_b, peer);
    test_expect_output(&queue_b, "WARN .*without the plugin.*vkrdma-run");
}

static void zero_copy_returns_when_that_peer_has_gone(void)
{
    test_buffer_t *src = test_alloc(&bob, &test_memory_vulkan, TEST_MIB);
    test_buffer_t *dst = test_alloc(&queue_b, &test_memory_vulkan, TEST_MIB);
    test_counters_t moved;

    test_connect(&queue_b, &plain);
    moved = test_transfer(TEST_OP_TAG, test_whole(src), test_whole(dst));
    test_compare(moved.bytes[VKRDMA_COUNTER_STAGED], >=, TEST_MIB);
    test_claim_output(&queue_b, "WARN .*without the plugin");

    test_node_stop(&plain);
    test_node_stop(&plain_tcp);
    moved = test_transfer(TEST_OP_TAG, test_whole(src), test_whole(dst));
    test_expect_zero_copy(&moved, TEST_MIB);
}

static void connect_a_second_worker_and_destroy_it(void *address)
{
    ucp_worker_h worker = test_worker_create(test_ucp()->context);

    test_ep_create(worker, address);
    ucp_worker_destroy(worker);
}

static void read_address(void *address)
{
    test_worker_address(test_ucp()->worker, address);
}

static void and_when_its_worker_has(void)
{
    test_buffer_t *src = test_alloc(&bob, &test_memory_vulkan, TEST_MIB);
    test_buffer_t *dst = test_alloc(&queue_b, &test_memory_vulkan, TEST_MIB);
    uint8_t address[TEST_ADDRESS_MAX];
    test_counters_t moved;

    TEST_CALL(&plain, read_address, &address);
    TEST_CALL(&queue_b, connect_a_second_worker_and_destroy_it, &address);
    moved = test_transfer(TEST_OP_TAG, test_whole(src), test_whole(dst));
    test_expect_zero_copy(&moved, TEST_MIB);
}

#define GREETING 99

static void expect_greeting(void *request)
{
    *(void **)request = ucp_tag_recv_nbx(test_ucp()->worker, NULL, 0, GREETING,
                                         UINT64_MAX, &(ucp_request_param_t){0});
}

/* A synchronous send makes UCP create the other side's endpoint. */
static void greet(void *address)
{
    ucp_ep_h ep = test_ep_create(test_ucp()->worker, address);

    test_ok(test_worker_wait(test_ucp()->worker,
                             ucp_tag_send_sync_nbx(ep, NULL, 0, GREETING,
                                                   &(ucp_request_param_t){0})));
}

static void end_greeting(void *request)
{
    test_ok(test_worker_wait(test_ucp()->worker, *(void **)request));
}

/* Nothing then tells whether it has the plugin, so there is no warning. */
static void one_that_connected_first_receives_too(void)
{
    const matrix_t to = {&queue_b, &plain, 2 * TEST_MIB, matrix_judge_staged};
    uint8_t address[TEST_ADDRESS_MAX];
    void *request = NULL;

    test_stop_nodes();
    TEST_CALL(&queue_b, read_address, &address);
    TEST_CALL(&queue_b, expect_greeting, &request);
    TEST_CALL(&plain, greet, &address);
    TEST_CALL(&queue_b, end_greeting, &request);
    matrix_run(&to, 1u << TEST_OP_TAG, &test_memory_vulkan, &test_memory_host);
    test_stop_nodes();
}

static void a_peer_with_no_driver_is_served_quietly(void)
{
    test_stop_nodes();
    exchange_with_host(&queue_b, &no_driver);
}

/* UCP starts no put or get whose target has a type that it cannot rate. */
static void a_peer_without_the_plugin_cannot_start_a_put(void)
{
    test_range_t gpu  = test_whole(test_alloc(&bob, &test_memory_vulkan, 1000));
    test_range_t host = test_whole(test_alloc(&plain, &test_memory_host, 1000));
    test_key_t key    = test_key_pack(gpu);

    /* Before UCX 1.21 it says so only once a rendezvous has wired it up */
    test_op_hints = UCP_OP_ATTR_FLAG_FAST_CMPL;
    test_transfer(TEST_OP_TAG,
                  test_whole(test_alloc(&plain, &test_memory_host, TEST_MIB)),
                  test_whole(test_alloc(&bob, &test_memory_host, TEST_MIB)));
    test_op_hints = 0;

    test_fill(gpu, 1);
    test_fill(host, 2);
    test_check(test_wait(test_rma(TEST_OP_PUT, host, &key)) != UCS_OK);
    test_expect_output(&plain, "ERROR +cannot find remote protocol");
    test_verify(gpu, 1);
    test_key_release(&key);
}

static void without_a_driver_host_traffic_is_untouched(void)
{
    test_buffer_t *a = test_alloc(&no_driver, &test_memory_host, LIMIT);
    test_buffer_t *b = test_alloc(&plain, &test_memory_host, LIMIT);

    for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
        test_transfer(op, test_range(a, 1, 8), test_range(b, 3, 8));
        test_transfer(op, test_whole(b), test_whole(a));
    }
}

TEST_MAIN(MATRIX_CASES(shared_memory),
          TEST_CASE_WITH(a_64_mib_message_is_staged, shared_memory),
          MATRIX_CASES(tcp), TEST_CASE_WITH(a_64_mib_message_is_staged, tcp),
          TEST_CASE_WITH(a_64_mib_message_is_staged, queues),
          MATRIX_CASES(self),
          TEST_CASE_WITH(a_peer_without_the_plugin_is_served_with_a_warning,
                         plain),
          TEST_CASE_WITH(a_peer_without_the_plugin_is_served_with_a_warning,
                         plain_tcp),
          TEST_CASE(zero_copy_returns_when_that_peer_has_gone),
          TEST_CASE(and_when_its_worker_has),
          TEST_CASE(one_that_connected_first_receives_too),
          TEST_CASE(a_peer_without_the_plugin_cannot_start_a_put),
          TEST_CASE(a_peer_with_no_driver_is_served_quietly),
          TEST_CASE(without_a_driver_host_traffic_is_untouched))
