/*
 * Eight threads in each of two processes allocate, exchange and free.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#include <ucs/memory/memtype_cache.h>

#include <pthread.h>

#define THREADS 8
#define ROUNDS  25

#define NODES(_name, _flags, _engines) \
    static test_node_t _name[2] = { \
            {#_name "_0", \
             _flags, \
             {"UCX_TLS=sm,self,vk_rdma", "UCX_NET_DEVICES"}}, \
            {#_name "_1", \
             _flags, \
             {"UCX_TLS=sm,self,vk_rdma", "UCX_NET_DEVICES", _engines}}}

NODES(spinning, TEST_NODE_THREADS, "UCX_VK_RDMA_ENGINES=queue");
NODES(sleeping, TEST_NODE_THREADS | TEST_NODE_WAKEUP,
      "UCX_VK_RDMA_ENGINES=queue");

typedef struct {
    test_node_t *nodes;
    unsigned contexts, workers; /* In each node */
} shape_t;

static const shape_t one_worker       = {spinning, 1, 1};
static const shape_t several_contexts = {spinning, 4, THREADS};
static const shape_t sleeping_workers = {sleeping, 1, THREADS};

typedef struct {
    uint64_t side;
    uint8_t addresses[THREADS][TEST_ADDRESS_MAX];
} order_t;

/* In a node */
static ucp_context_h contexts[THREADS];
static ucp_worker_h workers[THREADS];
static ucp_ep_h eps[THREADS];
static uint64_t side;

static void exchange(unsigned thread, unsigned round)
{
    const shape_t *shape = test_arg();
    unsigned index       = thread % shape->workers;
    uint64_t tag = (thread * ROUNDS) + round, state = tag;
    size_t length = 1 + (test_random(&state) % ((size_t)4 << (round % 20)));
    test_buffer_t *out = test_alloc(NULL, &test_memory_vulkan, length + 99);
    test_buffer_t *in  = test_alloc(NULL, &test_memory_vulkan, length + 99);
    test_range_t src   = test_range(out, 33, length);
    test_range_t dst   = test_range(in, 57, length);
    ucp_request_param_t plain = {0};
    void *receive, *send;

    test_fill(src, (2 * tag) + side);
    test_fill(dst, ~tag);
    receive = ucp_tag_recv_nbx(workers[index], test_address(dst), length, tag,
                               UINT64_MAX, &plain);
    send = ucp_tag_send_nbx(eps[index], test_address(src), length, tag, &plain);
    test_ok(test_worker_wait(workers[index], send));
    test_ok(test_worker_wait(workers[index], receive));
    test_verify(dst, (2 * tag) + !side);
    test_free(out);
    test_free(in);
}

static void *thread_main(void *arg)
{
    for (unsigned round = 0; round < ROUNDS; ++round) {
        exchange((uintptr_t)arg, round);
    }

    return NULL;
}

static void open_workers(void *arg)
{
    const shape_t *shape = test_arg();

    test_check(shape->contexts > 0);
    for (unsigned i = 0; i < shape->contexts; ++i) {
        contexts[i] = test_context_create();
    }

    for (unsigned i = 0; i < shape->workers; ++i) {
        workers[i] = test_worker_create(contexts[i % shape->contexts]);
        test_worker_address(workers[i], ((order_t *)arg)->addresses[i]);
    }
}

static void run_threads(void *arg)
{
    const shape_t *shape = test_arg();
    const order_t *order = arg;
    pthread_t threads[THREADS];
    ucs_memory_info_t info;

    /* UCX makes this cache on first use, and publishes it by a plain store that
     * ThreadSanitizer takes for a race. */
    (void)ucs_memtype_cache_lookup(threads, sizeof(threads), &info);

    side = order->side;
    for (unsigned i = 0; i < shape->workers; ++i) {
        eps[i] = test_ep_create(workers[i], order->addresses[i]);
    }

    for (uintptr_t i = 0; i < THREADS; ++i) {
        test_check(!pthread_create(&threads[i], NULL, thread_main, (void *)i));
    }

    for (unsigned i = 0; i < THREADS; ++i) {
        pthread_join(threads[i], NULL);
    }
}

static void close_workers(void)
{
    const shape_t *shape = test_arg();

    for (unsigned i = 0; i < shape->workers; ++i) {
        ucp_worker_destroy(workers[i]);
    }

    for (unsigned i = 0; i < shape->contexts; ++i) {
        ucp_cleanup(contexts[i]);
    }
}

static void every_thread_gets_its_bytes(void)
{
    test_node_t *nodes    = ((const shape_t *)test_arg())->nodes;
    test_counters_t moved = test_counters(&nodes[0], &nodes[1]);
    static order_t orders[2];

    for (unsigned i = 0; i < 2; ++i) {
        orders[i].side = i;
        TEST_CALL(&nodes[i], open_workers, &orders[i]);
    }

    for (unsigned i = 0; i < 2; ++i) {
        test_call_begin(&nodes[i], run_threads, &orders[!i], sizeof(order_t));
    }

    for (unsigned i = 0; i < 2; ++i) {
        test_call_end(&nodes[i], &orders[!i], sizeof(order_t));
    }

    for (unsigned i = 0; i < 2; ++i) {
        test_run(&nodes[i], close_workers);
    }

    moved = test_counters_since(&nodes[0], &nodes[1], &moved);
    test_compare(moved.operations[VKRDMA_COUNTER_PEER], >=, THREADS);
}

TEST_MAIN(TEST_CASE_WITH(every_thread_gets_its_bytes, one_worker),
          TEST_CASE_WITH(every_thread_gets_its_bytes, several_contexts),
          TEST_CASE_WITH(every_thread_gets_its_bytes, sleeping_workers))
