/*
 * What only the double can stage: a second GPU, and a GPU in demand.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"

#include <dlfcn.h>

#define SIZE TEST_MIB

#define PAIR(_name, _peers) \
    static test_node_t _name[] = { \
            {.name = #_name "0", .env = {"CUDA_DOUBLE_PEERS=" _peers}}, \
            {.name = #_name "1", \
             .env  = {"CUDA_DOUBLE_PEERS=" _peers, "TEST_CUDA_DEVICE=1"}}, \
    }

PAIR(linked, "yes");
PAIR(apart, "none");
PAIR(miswired, "broken");

static test_node_t busy = {.name = "busy", .env = {"CUDA_DOUBLE_SWITCH=y"}};

static test_counters_t send_between(test_node_t *pair, const test_kind_t *kind)
{
    test_buffer_t *a = test_alloc(&pair[0], &kind->memory, SIZE);
    test_buffer_t *b = test_alloc(&pair[1], &kind->memory, SIZE);

    test_transfer(TEST_OP_TAG, test_whole(b), test_whole(a));
    return test_transfer(TEST_OP_TAG, test_whole(a), test_whole(b));
}

static void gpus_with_peer_access_copy_directly(void)
{
    test_counters_t moved = send_between(linked, test_arg());

    test_expect_zero_copy(&moved, SIZE);
    test_compare(moved.bytes[VKRDMA_COUNTER_BOUNCE], ==, 0);
}

static void expect_through_the_host(test_node_t *pair)
{
    test_counters_t moved = send_between(pair, &test_malloc);

    test_compare(moved.bytes[VKRDMA_COUNTER_BOUNCE], >=, SIZE);
}

static void gpus_without_it_go_through_the_host(void)
{
    expect_through_the_host(apart);
}

static void gpus_that_fail_the_self_test_go_through_the_host(void)
{
    expect_through_the_host(miswired);
}

static void copies_stop_waiting_for_context_switches(void)
{
    const unsigned *switches = dlsym(RTLD_DEFAULT, "cuda_double_switches");
    test_buffer_t *a         = test_alloc(NULL, &test_malloc.memory, SIZE);
    test_buffer_t *b         = test_alloc(NULL, &test_malloc.memory, SIZE);
    const unsigned rounds    = 100;
    test_range_t src, dst;
    unsigned round;

    for (round = 1; round <= rounds; ++round) {
        src = test_range(a, round, 1 + ((size_t)round * round * 7));
        dst = test_range(b, 3, src.length);
        test_fill(src, round);
        test_fill(dst, 0);
        test_ok(vkrdma_memcpy(test_address(dst), test_address(src),
                              src.length));
        test_verify(dst, round);
    }

    test_compare(*switches, >, 0);
    test_compare(*switches, <, rounds / 2);
}

TEST_MAIN(TEST_CASE_WITH(gpus_with_peer_access_copy_directly, test_malloc),
          TEST_CASE_WITH(gpus_with_peer_access_copy_directly, test_shared_vmm),
          TEST_CASE(gpus_without_it_go_through_the_host),
          TEST_CASE(gpus_that_fail_the_self_test_go_through_the_host),
          TEST_CASE_IN(copies_stop_waiting_for_context_switches, busy))
