/*
 * UCP's host fragments are page-locked while they exist, and nothing else is.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"

#include <stdio.h>
#include <stdlib.h>

/* Too small for the cache of pins, so it would go through a bounce buffer */
#define SIZE (32 * TEST_KIB)

/* Whatever the GPU's costs */
#define FRAGMENTS "UCX_RNDV_FRAG_MEM_TYPES=host", "UCX_RNDV_THRESH=16K"

static test_node_t alice = {.name = "alice", .env = {FRAGMENTS}};
static test_node_t bob   = {.name = "bob", .env = {FRAGMENTS}};

static test_range_t
range_of(test_node_t *node, const test_memory_t *memory, size_t size)
{
    test_cuda_need_ours("carry CUDA memory");
    return test_whole(test_alloc(node, memory, size));
}

static int is_locked(const void *address)
{
    vkrdma_cuda_attr_t attr = {.field_mask = VKRDMA_CUDA_ATTR_FIELD_TYPE};

    test_ok(vkrdma_cuda_query(address, &attr));
    return attr.kind == VKRDMA_KIND_CUDA_PINNED;
}

static void each_side_copies_once(void)
{
    test_counters_t moved = test_transfer(
            TEST_OP_TAG, range_of(&alice, &test_pool.memory, SIZE),
            range_of(&bob, &test_pool.memory, SIZE));

    test_expect_staged(&moved, 2 * SIZE);
    test_compare(moved.operations[VKRDMA_COUNTER_STAGED], ==, 2);
    test_compare(moved.bytes[VKRDMA_COUNTER_BOUNCE], ==, 0);
}

static void expect_pageable(void *address)
{
    test_check(!is_locked(*(void **)address));
}

static void the_applications_pages_stay_as_they_are(void)
{
    test_range_t host = range_of(&bob, &test_memory_host, TEST_MIB);
    void *address     = test_address(host);

    test_transfer(TEST_OP_TAG, range_of(&alice, &test_pool.memory, TEST_MIB),
                  host);
    test_transfer(TEST_OP_TAG, host,
                  range_of(&bob, &test_pool.memory, TEST_MIB));
    TEST_CALL(&bob, expect_pageable, &address);
}

/* The middle of a locked mapping as large as a pool of fragments, or NULL. */
static const char *find_fragments(void)
{
    FILE *maps        = fopen("/proc/self/maps", "re");
    const char *found = NULL;
    char line[512], *dash;
    uintptr_t start, end;

    test_check(maps != NULL);
    while ((found == NULL) && (fgets(line, sizeof(line), maps) != NULL)) {
        start = strtoul(line, &dash, 16);
        end   = strtoul(dash + 1, NULL, 16);
        if ((end >= start + (32 * TEST_MIB)) &&
            is_locked((char *)start + TEST_MIB)) {
            found = (char *)start + TEST_MIB;
        }
    }

    fclose(maps);
    return found;
}

static void unlocked_with_the_worker(void)
{
    char *base = test_address(range_of(NULL, &test_pool.memory, 2 * SIZE));
    ucp_context_h context           = test_context_create();
    ucp_worker_h worker             = test_worker_create(context);
    const ucp_request_param_t plain = {0};
    uint8_t address[TEST_ADDRESS_MAX];
    ucs_status_ptr_t send, receive;
    const char *fragments;

    test_check(find_fragments() == NULL);
    test_worker_address(worker, address);
    send = ucp_tag_send_nbx(test_ep_create(test_ucp()->worker, address), base,
                            SIZE, 0, &plain);
    receive = ucp_tag_recv_nbx(worker, base + SIZE, SIZE, 0, 0, &plain);
    test_eventually((ucp_worker_progress(worker),
                     ucp_worker_progress(test_ucp()->worker),
                     ucp_request_check_status(receive) == UCS_OK),
                    60);
    test_ok(test_worker_wait(worker, receive));
    test_ok(test_worker_wait(test_ucp()->worker, send));

    fragments = find_fragments();
    test_check(fragments != NULL);
    ucp_worker_destroy(worker);
    test_check(!is_locked(fragments));
    ucp_cleanup(context);
}

TEST_MAIN(TEST_CASE_IN(unlocked_with_the_worker, alice),
          TEST_CASE(each_side_copies_once),
          TEST_CASE(the_applications_pages_stay_as_they_are))
