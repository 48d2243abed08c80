/*
 * Memory that is freed while a copy or a peer still has it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "common/fixture.h"

static test_node_t owner = {.name = "owner"};
static test_node_t user  = {.name = "user",
                            .env  = {"UCX_VK_RDMA_ENGINES=queue"}};

typedef struct {
    const test_memory_t *memory;
    size_t size;
} kind_t;

static const kind_t small      = {&test_memory_vulkan, 50000};
static const kind_t tiny       = {&test_memory_vulkan, 8};
static const kind_t unused     = {&test_memory_vulkan,
                                  2 * TEST_MIB}; /* Its owner is never met */
static const kind_t large      = {&test_memory_vulkan, 8 * TEST_MIB};
static const kind_t registered = {&test_memory_vk_memory, 8 * TEST_MIB};
static const kind_t created    = {&test_memory_vk_buffer, 50000};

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

static void a_put_in_flight_never_reaches_the_next_owner(void)
{
    test_buffer_t *mine = filled(&user, 1), *theirs = filled(&owner, 2);
    order_t order = link_to(theirs, mine);

    TEST_CALL(&user, post_put, &order);
    test_status(order.status, UCS_INPROGRESS);
    test_free(theirs);
    test_ticket_withdraw(&order.ticket);
    theirs = filled(&owner, 3);

    TEST_CALL(&user, finish, &order);
    test_verify(test_whole(theirs), 3);
    test_run(&user, close_link);
}

static void a_get_in_flight_keeps_both_sides_alive(void)
{
    test_buffer_t *mine = filled(&user, 1), *theirs = filled(&owner, 2);
    order_t order = link_to(theirs, mine);

    TEST_CALL(&user, post_get, &order);
    test_status(order.status, UCS_INPROGRESS);
    test_run(&user, close_link);
    test_ticket_withdraw(&order.ticket);
    test_free(theirs);
    test_free(mine);
    mine = filled(&user, 3);

    /* Long enough for the background thread to drop its import */
    test_sleep(0.6);
    TEST_CALL(&user, finish, &order);
    test_ok(order.status);
    test_verify(test_whole(mine), 3);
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
          TEST_CASE_WITH(a_get_in_flight_keeps_both_sides_alive, large),
          TEST_CASE_WITH(a_get_in_flight_keeps_both_sides_alive, registered),
          FOR_EACH_KIND(an_old_key_is_refused),
          TEST_CASE_WITH(an_old_ucp_key_never_reaches_the_next_owner, large),
          TEST_CASE_WITH(an_old_ucp_key_never_reaches_the_next_owner, tiny),
          TEST_CASE_WITH(an_old_ucp_key_never_reaches_the_next_owner, unused))
