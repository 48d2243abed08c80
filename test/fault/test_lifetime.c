/*
 * Memory that is freed while a copy or a peer still has it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "common/domain.h"
#include "common/fixture.h"

/* More buffers of a kind than one block holds, for the kinds that share one */
#define HEIRS 5

static test_node_t owner = {.name = "owner"};
static test_node_t user  = {.name = "user",
                            .env  = {"UCX_VK_RDMA_ENGINES=queue"}};

typedef struct {
    const test_memory_t *memory;
    size_t size;
} kind_t;

static const kind_t small      = {&test_memory_vulkan, 600000};
static const kind_t tiny       = {&test_memory_vulkan, 8};
static const kind_t unused     = {&test_memory_vulkan,
                                  2 * TEST_MIB}; /* Its owner is never met */
static const kind_t large      = {&test_memory_vulkan, 8 * TEST_MIB};
static const kind_t registered = {&test_memory_vk_memory, 8 * TEST_MIB};
static const kind_t created    = {&test_memory_vk_buffer, 600000};

typedef struct {
    test_ticket_t ticket;
    void *local;
    ucs_status_t status;
} order_t;

/* In the user */
static test_link_t link;
static test_completion_t completion;

static test_buffer_t *filled(test_node_t *node, uint64_t seed)
{
    const kind_t *kind = test_arg();
    test_buffer_t *buffer;

    /* A new buffer takes the address of the old. */
    test_reuse_addresses(node);
    buffer = test_alloc(node, kind->memory, kind->size);
    test_fill(test_whole(buffer), seed);
    return buffer;
}

static void open_link(void *arg)
{
    test_ok(test_link_open(&((order_t *)arg)->ticket, &link));
}

static void close_link(void)
{
    test_link_close(&link);
}

static void post(order_t *order, test_uct_op_t op)
{
    completion    = test_completion();
    order->status = test_link_post(&link, op, order->local,
                                   order->ticket.length, order->ticket.address,
                                   &completion);
}

static void post_put(void *arg)
{
    post(arg, TEST_PUT_ZCOPY);
}

static void post_get(void *arg)
{
    post(arg, TEST_GET_ZCOPY);
}

static void finish(void *arg)
{
    order_t *order = arg;

    order->status = test_completion_wait(link.domain, order->status,
                                         &completion);
}

static order_t link_to(test_buffer_t *theirs, test_buffer_t *mine)
{
    order_t order = {test_ticket_issue(TEST_DOMAIN_PEER, test_whole(theirs)),
                     mine->address};

    TEST_CALL(&user, open_link, &order);
    return order;
}

/* The library cannot keep the application out of its own memory. */
static void free_in_flight(test_buffer_t *buffer)
{
    test_node_t *node = buffer->node;

    test_free(buffer);
    test_compare(test_claim_output(node, "WARN +vk_rdma: .*during a copy"), ==,
                 test_arg() == &registered);
}

/* One of them would get the room of a buffer that was just freed. */
static void make_heirs(test_node_t *node, test_buffer_t **heirs)
{
    for (unsigned i = 0; i < HEIRS; ++i) {
        heirs[i] = filled(node, 10 + i);
    }
}

static void expect_intact(test_buffer_t *const *heirs)
{
    for (unsigned i = 0; i < HEIRS; ++i) {
        test_verify(test_whole(heirs[i]), 10 + i);
    }
}

static void a_put_in_flight_never_reaches_the_next_owner(void)
{
    test_buffer_t *mine = filled(&user, 1), *theirs = filled(&owner, 2);
    order_t order = link_to(theirs, mine);
    test_buffer_t *heirs[HEIRS];

    TEST_CALL(&user, post_put, &order);
    test_status(order.status, UCS_INPROGRESS);
    free_in_flight(theirs);
    test_ticket_withdraw(&order.ticket);
    make_heirs(&owner, heirs);

    TEST_CALL(&user, finish, &order);
    expect_intact(heirs);
    test_run(&user, close_link);
}

static void a_get_in_flight_keeps_both_sides_alive(void)
{
    test_buffer_t *mine = filled(&user, 1), *theirs = filled(&owner, 2);
    order_t order = link_to(theirs, mine);
    test_buffer_t *heirs[HEIRS];

    TEST_CALL(&user, post_get, &order);
    test_status(order.status, UCS_INPROGRESS);
    test_run(&user, close_link);
    test_ticket_withdraw(&order.ticket);
    free_in_flight(theirs);
    free_in_flight(mine);
    make_heirs(&user, heirs);

    /* Long enough for the background thread to drop its import */
    test_sleep(0.6);
    TEST_CALL(&user, finish, &order);
    test_ok(order.status);
    expect_intact(heirs);
}

static void a_killed_peers_copy_holds_no_memory(void)
{
    size_t before       = test_device_usage(&owner);
    test_buffer_t *mine = filled(&user, 1), *theirs = filled(&owner, 2);
    order_t order = link_to(theirs, mine);

    TEST_CALL(&user, post_put, &order);
    test_status(order.status, UCS_INPROGRESS);
    test_ticket_withdraw(&order.ticket);
    test_free(theirs);
    test_compare(test_device_usage(&owner), >, before + (large.size / 2));

    test_node_kill(&user);
    test_eventually(test_device_usage(&owner) < (before + (large.size / 2)),
                    test_timeout());
}

static void an_open_vk_buffer_keeps_its_memory(void)
{
    vkrdma_vk_buffer_params_t params = {.size  = small.size,
                                        .usage = TEST_VK_USAGE};
    test_buffer_t *freed = filled(NULL, 1), opened = *freed, *heirs[HEIRS];
    test_memory_t through_buffer = {"opened", .read = test_vk_read};
    VkBuffer buffer;

    test_ok(vkrdma_vk_buffer_open(test_device()->attached, freed->address,
                                  &params, &buffer));
    test_free(freed);
    make_heirs(NULL, heirs);

    opened.memory = &through_buffer;
    opened.state  = &buffer;
    test_verify(test_whole(&opened), 1);
    test_ok(vkrdma_vk_buffer_destroy(test_device()->attached, buffer));
}

static void expect_zeros(void *arg)
{
    const test_buffer_t *buffer = arg;

    for (size_t i = 0; i < buffer->size; ++i) {
        test_compare(((const char *)buffer->address)[i], ==, 0);
    }
}

static void new_memory_shows_a_peer_no_old_bytes(void)
{
    const kind_t *kind  = test_arg();
    test_buffer_t *seen = test_alloc(&user, &test_memory_host, kind->size);
    test_ticket_t ticket;
    test_buffer_t *fresh;

    for (unsigned i = 0; i < HEIRS; ++i) {
        fresh  = test_alloc(&owner, kind->memory, kind->size);
        ticket = test_ticket_issue(TEST_DOMAIN_PEER, test_whole(fresh));
        test_fill(test_whole(seen), i);
        test_ok(test_ticket_use(&ticket, TEST_GET_ZCOPY, test_whole(seen)));
        TEST_CALL(&user, expect_zeros, seen);
        test_ticket_withdraw(&ticket);
        test_fill(test_whole(fresh), i);
        test_free(fresh);
    }
}

static void an_old_key_is_refused(void)
{
    test_buffer_t *mine = filled(&user, 1), *theirs = filled(&owner, 2);
    order_t order = link_to(theirs, mine);
    test_ticket_t fresh;

    TEST_CALL(&user, post_put, &order);
    TEST_CALL(&user, finish, &order);
    test_ok(order.status);

    /* Still registered, as in the cache of UCP or MPI */
    test_free(theirs);
    theirs = filled(&owner, 3);
    fresh  = test_ticket_issue(TEST_DOMAIN_PEER, test_whole(theirs));

    TEST_CALL(&user, post_put, &order);
    test_check(UCS_STATUS_IS_ERR(order.status));
    test_expect_output(&user, "ERROR +vk_rdma: .*freed");
    test_run(&user, close_link);

    test_check(test_ticket_use(&order.ticket, TEST_PUT_ZCOPY,
                               test_whole(mine)) != UCS_OK);
    test_claim_output(&user, "ERROR +vk_rdma: .*freed");
    test_verify(test_whole(theirs), 3);

    test_ok(test_ticket_use(&fresh, TEST_GET_ZCOPY, test_whole(mine)));
    test_verify(test_whole(mine), 3);
    test_ticket_withdraw(&order.ticket);
    test_ticket_withdraw(&fresh);
}

static void an_old_ucp_key_never_reaches_the_next_owner(void)
{
    test_buffer_t *mine = filled(&user, 1), *theirs = filled(&owner, 2);
    test_key_t key = test_key_pack(test_whole(theirs));

    if (test_arg() != &unused) {
        test_ok(test_wait(test_rma(TEST_OP_PUT, test_whole(mine), &key)));
    }

    test_key_release(&key);
    test_free(theirs);
    theirs = filled(&owner, 3);

    test_check(test_wait(test_rma(TEST_OP_PUT, test_whole(mine), &key)) !=
               UCS_OK);
    test_expect_output(&user, "ERROR +vk_rdma: .*freed");
    test_verify(test_whole(theirs), 3);

    /* UCP has given up the endpoint */
    test_node_kill(&user);
    test_node_kill(&owner);
}

#define FOR_EACH_KIND(_run) \
    TEST_CASE_WITH(_run, small), TEST_CASE_WITH(_run, large), \
            TEST_CASE_WITH(_run, registered), TEST_CASE_WITH(_run, created)

TEST_MAIN(FOR_EACH_KIND(a_put_in_flight_never_reaches_the_next_owner),
          TEST_CASE_WITH(a_get_in_flight_keeps_both_sides_alive, small),
          TEST_CASE_WITH(a_get_in_flight_keeps_both_sides_alive, large),
          TEST_CASE_WITH(a_get_in_flight_keeps_both_sides_alive, registered),
          TEST_CASE_WITH(a_killed_peers_copy_holds_no_memory, large),
          TEST_CASE_IN_WITH(an_open_vk_buffer_keeps_its_memory, owner, small),
          TEST_CASE_WITH(new_memory_shows_a_peer_no_old_bytes, small),
          TEST_CASE_WITH(new_memory_shows_a_peer_no_old_bytes, large),
          FOR_EACH_KIND(an_old_key_is_refused),
          TEST_CASE_WITH(an_old_ucp_key_never_reaches_the_next_owner, large),
          TEST_CASE_WITH(an_old_ucp_key_never_reaches_the_next_owner, tiny),
          TEST_CASE_WITH(an_old_ucp_key_never_reaches_the_next_owner, unused))
