/*
 * Peers that are stopped by a signal for a while.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/interruptions.h"

static test_node_t careful   = {"careful", TEST_NODE_PEER_ERRORS, {HASTY}};
static test_node_t victim    = {"victim", TEST_NODE_PEER_ERRORS};
static test_node_t bystander = {"bystander", TEST_NODE_PEER_ERRORS};

static void it_is_waited_for_under_error_handling_too(void)
{
    outlast_a_stop(&careful, &victim);
}

static void a_receive_outlasts_its_senders_stop(void)
{
    test_range_t mine      = filled(&careful, 1);
    test_request_t receive = receive_unanswered(mine, &victim);
    pthread_t resumer      = suspend_for_a_while(&victim);

    test_set_progress(&careful, 1);
    pthread_join(resumer, NULL);
    test_ok(test_wait(receive));
    test_verify(mine, 2);
    test_node_kill(&victim);
    test_node_kill(&careful);
}

static void a_stopped_owner_is_declined_and_holds_up_nobody(void)
{
    test_range_t mine    = filled(&careful, 1);
    test_ticket_t ticket = test_ticket_issue(TEST_DOMAIN_PEER,
                                             filled(&victim, 2));

    test_node_suspend(&victim);
    test_status(test_ticket_use(&ticket, TEST_GET_ZCOPY, mine),
                UCS_ERR_UNREACHABLE);
    expect_zero_copy(TEST_OP_TAG, mine, filled(&bystander, 0));

    test_node_resume(&victim);
    test_eventually(test_ticket_use(&ticket, TEST_GET_ZCOPY, mine) == UCS_OK,
                    test_timeout());
    test_verify(mine, 2);
    test_ticket_withdraw(&ticket);
}

/* In the node that imports */
static test_ticket_t slow_ticket;
static pthread_t importer;

static void *import_slowly(void *arg)
{
    uct_component_h component = test_component(TEST_DOMAIN_PEER);
    uct_rkey_bundle_t key;

    test_ok(uct_rkey_unpack(component, slow_ticket.key, &key));
    test_ok(uct_rkey_release(component, &key));
    return NULL;
}

static void start_importer(void *ticket)
{
    slow_ticket = *(test_ticket_t *)ticket;
    test_check(!pthread_create(&importer, NULL, import_slowly, NULL));
    test_sleep(0.3);
}

static void join_importer(void)
{
    pthread_join(importer, NULL);
}

static void an_import_does_not_hold_up_the_owners_other_blocks(void)
{
    static test_node_t user = {.name = "user",
                               .env  = {"UCX_VK_RDMA_PEER_TIMEOUT=inf"}};
    test_range_t mine       = filled(&user, 1);
    test_ticket_t known     = test_ticket_issue(TEST_DOMAIN_PEER,
                                                filled(&victim, 2));
    test_ticket_t new = test_ticket_issue(TEST_DOMAIN_PEER, filled(&victim, 3));

    test_ok(test_ticket_use(&known, TEST_GET_ZCOPY, mine));
    test_fill(mine, 1);
    test_node_suspend(&victim);
    TEST_CALL(&user, start_importer, &new);
    test_ok(test_ticket_use(&known, TEST_GET_ZCOPY, mine));
    test_verify(mine, 2);

    test_node_resume(&victim);
    test_run(&user, join_importer);
    test_ticket_withdraw(&known);
    test_ticket_withdraw(&new);
}

TEST_MAIN(TEST_CASE(an_import_does_not_hold_up_the_owners_other_blocks),
          TEST_CASE(a_stopped_peer_is_waited_for),
          TEST_CASE(it_is_waited_for_under_error_handling_too),
          TEST_CASE(a_receive_outlasts_its_senders_stop),
          TEST_CASE(a_second_import_waits_for_a_stopped_owner),
          TEST_CASE(a_stopped_owner_is_declined_and_holds_up_nobody))
