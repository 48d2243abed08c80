/*
 * A driver that fails while UCP stages a transfer. UCP takes no status from
 * those copies: it aborts, or carries on with the wrong bytes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/layer.h"
#include "fault/peers.h"

#include <stdio.h>

#define SIZE    (2 * TEST_MIB)
#define MESSAGE "UCX +ERROR +vk_rdma: "

/* Small messages go by short copies, and large ones through fragments. */
#define STAGES \
    "UCX_VK_RDMA_PEER=n", "UCX_RNDV_SCHEME=put_ppln", "UCX_RNDV_THRESH=64K"

static test_node_t steady = {"steady", 0, {STAGES}};

/* Its copies can only be tried again, where the next has another engine. */
static test_node_t queue_only = {"queue_only",
                                 0,
                                 {STAGES, "UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t both       = {"both",
                                 0,
                                 {STAGES, "UCX_VK_RDMA_WINDOW_READ_MAX=0",
                                  "UCX_VK_RDMA_WINDOW_WRITE_MAX=0"}};

/* The receiver gets into its fragments. */
#define GETS "UCX_RNDV_SCHEME=get_ppln", "UCX_RNDV_THRESH=64K"
static test_node_t giver  = {"giver", 0, {GETS}};
static test_node_t getter = {"getter", 0, {GETS}};

/* It fills its fragments through the window, and puts them by the queue. */
#define PIPELINE "UCX_RNDV_THRESH=64K"
static test_node_t putter = {"putter",
                             0,
                             {PIPELINE, "UCX_RNDV_SCHEME=put_ppln",
                              "UCX_VK_RDMA_WINDOW_READ_MAX=inf",
                              "UCX_VK_RDMA_WINDOW_WRITE_MAX=0"}};
static test_node_t target = {"target",
                             0,
                             {PIPELINE, "UCX_RNDV_SCHEME=put_zcopy"}};

/* UCP's older protocols give a fragment no handle. */
#define OLDER PIPELINE, "UCX_PROTO_ENABLE=n", "UCX_VK_RDMA_PEER=n"
static test_node_t old_giver  = {"old_giver", 0, {OLDER}};
static test_node_t old_getter = {"old_getter",
                                 0,
                                 {OLDER, "UCX_VK_RDMA_ENGINES=queue"}};

static test_node_t alone = {"alone", 0, {"UCX_VK_RDMA_ENGINES=queue"}};

static test_range_t filled(test_node_t *node, size_t size, uint64_t seed)
{
    return test_filled(node, &test_memory_vulkan, size, seed);
}

static void fail_on_path(void *path)
{
    layer()->fail_path = *(unsigned *)path;
}

static void stop_failing(void *failed)
{
    layer()->fail_path = 0;
    *(int *)failed     = (layer()->failed_call != NULL);
}

/* Returns whether there was such a path. */
static int exchange_with_a_failure(test_node_t *shaky, unsigned path)
{
    static const size_t sizes[] = {100, SIZE};
    test_range_t out[2], far[2], back[2];
    int i, failed;

    for (i = 0; i < 2; ++i) {
        out[i]  = filled(shaky, sizes[i], path);
        far[i]  = filled(&steady, sizes[i], 0);
        back[i] = filled(shaky, sizes[i], 0);
    }

    TEST_CALL(shaky, fail_on_path, &path);
    for (i = 0; i < 2; ++i) {
        test_move(TEST_OP_TAG, out[i], far[i]);
        test_move(TEST_OP_TAG, far[i], back[i]);
    }

    TEST_CALL(shaky, stop_failing, &failed);
    for (i = 0; i < 2; ++i) {
        test_verify(far[i], path);
        test_verify(back[i], path);
    }

    test_claim_output(shaky, "UCX +(ERROR|WARN) +vk_rdma: ");
    test_free_all();
    test_node_stop(shaky);
    return failed;
}

static void no_one_failure_changes_a_byte(void)
{
    unsigned path = 0;

    do {
        test_context("path %u", ++path);
    } while (exchange_with_a_failure((test_node_t *)test_arg(), path));

    printf("# %u paths failed\n", path - 1);
    test_compare(path, >, 10);
}

/* The sender cannot copy what it has announced. */
static void expect_sender_aborts(test_node_t *from, test_range_t dst)
{
    test_recv(TEST_OP_TAG, dst, from);
    expect_abort(from, MESSAGE "a staging copy failed");
    test_verify(dst, 2);
    test_node_kill(from);
    test_node_kill(dst.buffer->node);
}

static void
expect_receiver_aborts(test_node_t *from, test_range_t dst, const char *message)
{
    expect_receive_aborts(dst.buffer->node,
                          (receive_t){test_address(dst), SIZE}, message);
    test_node_kill(dst.buffer->node);
    test_node_kill(from);
}

/* Announce a message, after one that wires the endpoints up. */
static test_range_t announce(test_range_t src, test_node_t *to)
{
    test_range_t dst = filled(to, SIZE, 0);

    test_transfer(TEST_OP_TAG, src, dst);
    test_fill(dst, 2);
    test_send(TEST_OP_TAG, src, to);
    return dst;
}

static void a_lost_device_delivers_no_wrong_bytes(void)
{
    test_range_t dst = announce(filled(&queue_only, SIZE, 1), &steady);

    test_run(&queue_only, lose_the_device);
    expect_sender_aborts(&queue_only, dst);
}

static void a_freed_source_delivers_no_wrong_bytes(void)
{
    test_range_t src = filled(&queue_only, SIZE, 1);
    test_range_t dst = announce(src, &steady);

    test_free((test_buffer_t *)src.buffer);
    expect_sender_aborts(&queue_only, dst);
}

static void a_refused_get_into_a_fragment_is_not_taken_for_done(void)
{
    test_range_t src = filled(&giver, SIZE, 1);
    test_range_t dst = announce(src, &getter);

    test_free((test_buffer_t *)src.buffer);
    expect_receiver_aborts(&giver, dst, MESSAGE ".*is stale");
}

static void a_failed_put_from_a_fragment_is_not_taken_for_done(void)
{
    test_range_t dst = announce(filled(&putter, SIZE, 1), &target);

    test_run(&putter, lose_the_device);
    expect_sender_aborts(&putter, dst);
}

/* UCP would complete the send with success. */
static void nor_is_one_to_a_freed_buffer(void)
{
    test_range_t src = filled(&putter, SIZE, 1), dst = filled(&target, SIZE, 0);

    test_transfer(TEST_OP_TAG, src, dst);
    test_set_progress(&putter, 0);
    test_send(TEST_OP_TAG, src, &target);
    test_recv(TEST_OP_TAG, dst, &putter);
    test_sleep(0.3); /* For the target to answer */
    test_free((test_buffer_t *)dst.buffer);
    test_set_progress(&putter, 1);
    expect_abort(&putter, MESSAGE "a staging copy failed");
    test_node_kill(&putter);
    test_node_kill(&target);
}

static void nor_is_a_copy_of_the_older_protocols(void)
{
    test_range_t dst = announce(filled(&old_giver, SIZE, 1), &old_getter);

    test_run(&old_getter, lose_the_device);

    /* From 1.19 they make a short copy here, on which UCP itself aborts */
    expect_receiver_aborts(&old_giver, dst,
                           (UCP_API_VERSION < UCP_VERSION(1, 19)) ?
                                   MESSAGE "a staging copy failed" :
                                   "mem type unpack failed");
}

/* It has no key either, but UCP does take its status. */
static void a_copy_to_oneself_fails_its_request(void)
{
    test_range_t dst = announce(filled(&alone, SIZE, 1), &alone);

    test_run(&alone, lose_the_device);
    test_status(test_wait(test_recv(TEST_OP_TAG, dst, &alone)),
                UCS_ERR_IO_ERROR);
    test_node_kill(&alone);
}

static void meet_the_loss(void *address)
{
    char byte;

    lose_the_device();
    test_status(vkrdma_memcpy(&byte, *(void **)address, 1), UCS_ERR_IO_ERROR);
}

static void a_send_after_the_loss_is_refused(void)
{
    test_range_t mine;
    void *address;

    if (UCP_API_VERSION < UCP_VERSION(1, 21)) {
        test_skip("UCP fails a request in every state only from 1.21");
    }

    mine    = filled(&queue_only, SIZE, 1);
    address = test_address(mine);
    test_connect(&queue_only, &steady);
    TEST_CALL(&queue_only, meet_the_loss, &address);
    for (size_t length = 8; length <= SIZE; length *= 512) {
        test_check(test_wait(test_send(TEST_OP_TAG,
                                       test_range(mine.buffer, 0, length),
                                       &steady)) != UCS_OK);
        test_compare(test_claim_output(&queue_only, MESSAGE ".*is lost"), >, 0);
    }

    test_node_kill(&queue_only);
}

TEST_MAIN(TEST_CASE_WITH(no_one_failure_changes_a_byte, queue_only),
          TEST_CASE_WITH(no_one_failure_changes_a_byte, both),
          TEST_CASE(a_lost_device_delivers_no_wrong_bytes),
          TEST_CASE(a_freed_source_delivers_no_wrong_bytes),
          TEST_CASE(a_refused_get_into_a_fragment_is_not_taken_for_done),
          TEST_CASE(a_failed_put_from_a_fragment_is_not_taken_for_done),
          TEST_CASE(nor_is_one_to_a_freed_buffer),
          TEST_CASE(nor_is_a_copy_of_the_older_protocols),
          TEST_CASE(a_copy_to_oneself_fails_its_request),
          TEST_CASE(a_send_after_the_loss_is_refused))
