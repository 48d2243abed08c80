/*
 * Cases for any kind of memory that peers copy directly, which is their
 * argument: a process forks, is stopped, or communicates while it exits.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_FAULT_INTERRUPTIONS_H_
#define TEST_FAULT_INTERRUPTIONS_H_

#include "common/domain.h"
#include "fault/peers.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INTERRUPTED_SIZE (2 * TEST_MIB)
#define STOP_SECONDS     2.5 /* Well past the hand-over's time-out */
#define HASTY            "UCX_VK_RDMA_PEER_TIMEOUT=1s"

static inline test_range_t filled(test_node_t *node, uint64_t seed)
{
    return test_filled(node,
                       (test_arg() != NULL) ? test_arg() : &test_memory_vulkan,
                       INTERRUPTED_SIZE, seed);
}

/* It leaves idle registrations in UCX's cache, which UCX drops at a fork. */
static inline void exchange_in_every_way(test_range_t a, test_range_t b)
{
    static const test_op_t ops[] = {TEST_OP_PUT, TEST_OP_GET, TEST_OP_AM,
                                    TEST_OP_TAG};

    for (size_t i = 0; i < TEST_COUNT(ops); ++i) {
        expect_zero_copy(ops[i], a, b);
        expect_zero_copy(ops[i], b, a);
    }
}

static inline void have_a_child_that_exits(void)
{
    pid_t child = test_fork();

    if (child == 0) {
        exit(EXIT_SUCCESS);
    }

    /* Lavapipe's exit handlers crash a child once there is a second device. */
    if ((access("/dev/nvidiactl", F_OK) != 0) && (test_arg() != NULL) &&
        !strncmp(((const test_memory_t *)test_arg())->name, "vk_", 3)) {
        test_eventually(waitpid(child, NULL, WNOHANG) == child, test_timeout());
    } else {
        expect_success(child);
    }

    /* UCX's, on what is still open */
    test_claim_output(NULL, "UCX +WARN +[^v]");
}

static inline void children_follow_zero_copy_traffic(void)
{
    static test_node_t forker = {.name = "forker"};
    static test_node_t peer   = {.name = "forker's peer"};
    test_range_t mine = filled(&forker, 1), theirs = filled(&peer, 2);

    exchange_in_every_way(mine, theirs);
    test_run(&forker, have_children);
    exchange_in_every_way(mine, theirs);
    test_run(&forker, have_a_child_that_exits);
    exchange_in_every_way(mine, theirs);
}

/* In the node that exits */
static test_range_t last_message;
static unsigned last_peer;

static inline void send_the_last_message(void)
{
    const ucp_request_param_t plain = {0};

    test_ok(test_worker_wait(test_ucp()->worker,
                             ucp_tag_send_nbx(test_ucp()->eps[last_peer],
                                              test_address(last_message),
                                              last_message.length, 0, &plain)));
    _exit(EXIT_SUCCESS);
}

static inline void plan_the_last_message(void)
{
    test_check(atexit(send_the_last_message) == 0);
}

static inline void leave_for(void *peer)
{
    last_peer    = *(unsigned *)peer;
    last_message = test_filled(NULL, test_arg(), INTERRUPTED_SIZE, 7);
    exit(EXIT_SUCCESS);
}

/* The handler is older than the background thread, and so runs after its end.
 * The driver is older still. A wait for that thread would never end. */
static inline void an_exit_handler_can_send(void)
{
    static test_node_t leaver = {.name = "leaver"};
    static test_node_t stayer = {.name = "stayer",
                                 .env  = {"UCX_VK_RDMA_PEER_TIMEOUT=inf"}};
    test_range_t mine = filled(&leaver, 1), theirs = filled(&stayer, 2);
    receive_t receive = {test_address(theirs), theirs.length};

    test_connect(&leaver, &stayer);
    test_run(&leaver, plan_the_last_message);
    expect_zero_copy(TEST_OP_TAG, mine, theirs);
    test_call_begin(&leaver, leave_for, &stayer.index, sizeof(stayer.index));
    TEST_CALL(&stayer, receive_and_wait, &receive);
    test_verify(theirs, 7);
    test_compare(test_node_wait(&leaver), ==, 0);
    test_node_kill(&leaver);
    test_node_kill(&stayer);
}

static inline void *resume_later(void *node)
{
    test_sleep(STOP_SECONDS);
    test_node_resume(node);
    return NULL;
}

/* Returns the thread to join. */
static inline pthread_t suspend_for_a_while(test_node_t *node)
{
    pthread_t thread;

    test_node_suspend(node);
    test_check(!pthread_create(&thread, NULL, resume_later, node));
    return thread;
}

/* The owner has handed nothing over, and is too late for that. */
static inline void outlast_a_stop(test_node_t *node, test_node_t *stopped)
{
    test_range_t mine[]   = {filled(node, 1), filled(node, 2), filled(node, 3)};
    test_range_t theirs[] = {filled(stopped, 4), filled(stopped, 5),
                             filled(stopped, 6)};
    test_key_t keys[] = {test_key_pack(theirs[0]), test_key_pack(theirs[1])};
    test_request_t requests[4];
    pthread_t resumer;

    requests[0] = test_recv(TEST_OP_TAG, theirs[2], node);
    resumer     = suspend_for_a_while(stopped);
    requests[1] = test_send(TEST_OP_TAG, mine[2], stopped);
    requests[2] = test_rma(TEST_OP_GET, mine[0], &keys[0]);
    requests[3] = test_rma(TEST_OP_PUT, mine[1], &keys[1]);
    pthread_join(resumer, NULL);
    for (size_t i = 0; i < TEST_COUNT(requests); ++i) {
        test_ok(test_wait(requests[i]));
    }

    test_verify(mine[0], 4);
    test_verify(theirs[1], 2);
    test_verify(theirs[2], 3);
    test_key_release(&keys[0]);
    test_key_release(&keys[1]);
    expect_zero_copy(TEST_OP_TAG, filled(stopped, 7), mine[0]);
}

static inline void a_stopped_peer_is_waited_for(void)
{
    static test_node_t waiter  = {.name = "waiter", .env = {HASTY}};
    static test_node_t stopped = {.name = "stopped"};

    outlast_a_stop(&waiter, &stopped);
}

static test_link_t kept_link;

static inline void keep_link(void *ticket)
{
    test_ok(test_link_open(ticket, &kept_link));
}

static inline void get_by_kept_link(void *arg)
{
    const uint64_t *addresses = arg;

    test_ok(test_link_move(&kept_link, TEST_GET_ZCOPY, (void *)addresses[0],
                           INTERRUPTED_SIZE, addresses[1]));
    test_link_close(&kept_link);
}

/* The key was accepted, so the transfer can no longer be staged. */
static inline void a_second_import_waits_for_a_stopped_owner(void)
{
    static test_node_t user  = {.name = "forgetful",
                                .env  = {HASTY, "UCX_VK_RDMA_IMPORT_CACHE=1"}};
    static test_node_t owner = {.name = "owner"};
    test_range_t mine        = filled(&user, 1);
    test_ticket_t first      = test_ticket_issue(TEST_DOMAIN_PEER,
                                                 filled(&owner, 2));
    test_ticket_t next = test_ticket_issue(TEST_DOMAIN_PEER, filled(&owner, 3));
    uint64_t addresses[] = {(uintptr_t)test_address(mine), first.address};
    test_counters_t moved;
    pthread_t resumer;

    TEST_CALL(&user, keep_link, &first);
    test_ok(test_ticket_use(&next, TEST_GET_ZCOPY, mine));
    moved   = test_counters(&user, &user);
    resumer = suspend_for_a_while(&owner);
    TEST_CALL(&user, get_by_kept_link, &addresses);
    pthread_join(resumer, NULL);

    moved = test_counters_since(&user, &user, &moved);
    test_compare(moved.operations[VKRDMA_COUNTER_IMPORT], ==, 1);
    test_verify(mine, 2);
    test_ticket_withdraw(&first);
    test_ticket_withdraw(&next);
}

#endif
