/*
 * What only the double can stage: a second GPU, a GPU in demand, and an address
 * that is sure to be used again.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "cuda/kinds.h"

#include <dlfcn.h>
#include <stdlib.h>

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

static test_node_t exclusive[] = {
        {.name = "exclusive0", .env = {"CUDA_DOUBLE_TAKEN=1"}},
        {.name = "exclusive1",
         .env  = {"CUDA_DOUBLE_TAKEN=0", "TEST_CUDA_DEVICE=1"}},
};

static test_node_t alone = {.name = "alone"};
static test_node_t mover = {.name = "mover"};
static test_node_t busy  = {.name = "busy", .env = {"CUDA_DOUBLE_SWITCH=y"}};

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

static void gpus_that_give_no_context_go_through_the_host(void)
{
    expect_through_the_host(exclusive);
}

static void move_to_second_gpu(void)
{
    setenv("TEST_CUDA_DEVICE", "1", 1);
}

static void expect_direct_access(void)
{
    const unsigned *copies = dlsym(RTLD_DEFAULT, "cuda_double_peer_copies");

    test_compare(*copies, ==, 0);
}

static void a_gpu_used_later_reaches_an_import(void)
{
    const test_kind_t *kind = test_arg();
    test_buffer_t *a        = test_alloc(&linked[0], &kind->memory, SIZE);
    test_counters_t moved;
    test_buffer_t *b;

    test_node_stop(&mover);
    b = test_alloc(&mover, &test_malloc.memory, SIZE);
    test_transfer(TEST_OP_GET, test_whole(a), test_whole(b));

    test_run(&mover, move_to_second_gpu);
    b     = test_alloc(&mover, &test_malloc.memory, SIZE);
    moved = test_transfer(TEST_OP_GET, test_whole(a), test_whole(b));
    test_expect_zero_copy(&moved, SIZE);
    test_compare(moved.operations[VKRDMA_COUNTER_IMPORT], ==, 0);
    test_run(&mover, expect_direct_access);
}

static void copy_both_ways(void)
{
    const test_kind_t *kind = test_arg();
    test_range_t ends[2];
    unsigned i;

    ends[0] = test_range(test_alloc(NULL, &kind->memory, SIZE), 3, SIZE / 2);
    move_to_second_gpu();
    ends[1] = test_range(test_alloc(NULL, &kind->memory, SIZE), 8, SIZE / 2);
    for (i = 0; i < 2; ++i) {
        test_fill(ends[i], i + 1);
        test_fill(ends[!i], 0);
        test_ok(vkrdma_memcpy(test_address(ends[!i]), test_address(ends[i]),
                              SIZE / 2));
        test_verify(ends[!i], i + 1);
    }
}

static void memory_that_only_its_own_gpu_may_use_crosses(void)
{
    test_node_stop(&mover);
    test_run(&mover, copy_both_ways);
}

static void copy_after_the_nic(void)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE};
    test_range_t ends[2];
    unsigned i, src;

    ends[0] = test_whole(test_alloc(NULL, &test_malloc.memory, SIZE));
    move_to_second_gpu();
    ends[1] = test_whole(test_alloc(NULL, &test_malloc.memory, SIZE));

    /* The first two copies leave the self-test between the GPUs behind. */
    for (i = 0; i < 4; ++i) {
        src = i % 2;
        test_ok(vkrdma_query(test_address(ends[src]), &attr));
        test_compare(attr.route, ==, VKRDMA_ROUTE_CUDA_DMABUF);
        test_fill(ends[src], i + 1);
        test_fill(ends[!src], 0);
        if (i >= 2) {
            test_cuda_nic_wrote(NULL, (int)src);
        }

        test_ok(vkrdma_memcpy(test_address(ends[!src]), test_address(ends[src]),
                              SIZE));
        test_verify(ends[!src], i + 1);
    }
}

static void a_second_gpu_sees_what_a_nic_wrote(void)
{
    test_node_stop(&mover);
    test_run(&mover, copy_after_the_nic);
}

/* One put is waiting for progress at the free, and another comes after it. */
static void an_own_key_spares_the_next_owner_of_its_address(void)
{
    const test_kind_t *kind = test_arg();
    test_buffer_t *src      = test_alloc(NULL, &test_malloc.memory, SIZE);
    test_buffer_t *dst      = test_alloc(NULL, &kind->memory, SIZE);
    test_ticket_t ticket = test_ticket_issue(TEST_DOMAIN_PEER, test_whole(dst));
    test_completion_t completion = test_completion();
    test_link_t link;

    test_fill(test_whole(src), 1);
    test_ok(test_link_open(&ticket, &link));
    test_status(test_link_post(&link, TEST_PUT_ZCOPY, src->address, SIZE,
                               ticket.address, &completion),
                UCS_INPROGRESS);
    test_free(dst);
    dst = test_alloc(NULL, &kind->memory, SIZE);
    test_compare(dst->address, ==, ticket.address);
    test_fill(test_whole(dst), 2);

    test_refused(test_completion_wait(link.domain, UCS_INPROGRESS, &completion),
                 UCS_ERR_INVALID_ADDR, "freed before its copy");
    test_refused(test_link_move(&link, TEST_PUT_ZCOPY, src->address, SIZE,
                                ticket.address),
                 UCS_ERR_INVALID_ADDR, "stale");
    test_verify(test_whole(dst), 2);
    test_link_close(&link);
    test_ticket_withdraw(&ticket);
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
          TEST_CASE_WITH(gpus_with_peer_access_copy_directly, test_shared_pool),
          TEST_CASE(gpus_without_it_go_through_the_host),
          TEST_CASE(gpus_that_fail_the_self_test_go_through_the_host),
          TEST_CASE(gpus_that_give_no_context_go_through_the_host),
          TEST_CASE_WITH(a_gpu_used_later_reaches_an_import, test_shared_vmm),
          TEST_CASE_WITH(a_gpu_used_later_reaches_an_import, test_shared_pool),
          TEST_CASE_WITH(memory_that_only_its_own_gpu_may_use_crosses,
                         test_vmm),
          TEST_CASE_WITH(memory_that_only_its_own_gpu_may_use_crosses,
                         test_pool),
          TEST_CASE(a_second_gpu_sees_what_a_nic_wrote),
          TEST_CASE_IN_WITH(an_own_key_spares_the_next_owner_of_its_address,
                            alone, test_malloc),
          TEST_CASE_IN_WITH(an_own_key_spares_the_next_owner_of_its_address,
                            alone, test_shared_vmm),
          TEST_CASE_IN(copies_stop_waiting_for_context_switches, busy))
