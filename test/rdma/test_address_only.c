/*
 * The route rdma-address over Soft-RoCE, where its handle type excludes an fd.
 * Only the NIC then reaches the application's memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/copier.h"
#include "doubles/rdma/nic_double.h"
#include "rig.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

const vkrdma_route_t rig_route = VKRDMA_ROUTE_RDMA_ADDRESS;

static test_node_t efa = {.name = "efa",
                          .env  = {RIG_TLS, "UCX_NET_DEVICES=rxe0:1",
                                   "NIC_DOUBLE_NO_ATOMICS=all",
                                   "NIC_DOUBLE_NO_RC=1"}};

static void the_nic_copies_in_and_out(void)
{
    static char data[RIG_LENGTH], back[RIG_LENGTH];
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_address_only,
                                       2 * RIG_LENGTH + 9000);
    test_range_t first    = test_range(buffer, 1, RIG_LENGTH);
    test_range_t second   = test_range(buffer, RIG_LENGTH + 4097, RIG_LENGTH);
    uint64_t seed         = test_seed();
    test_counters_t before, moved;

    test_fill(first, ~seed);
    test_fill(second, ~seed);
    test_pattern(data, sizeof(data), seed);

    before = test_counters(NULL, NULL);
    test_ok(vkrdma_memcpy(test_address(first), data, RIG_LENGTH));
    test_ok(vkrdma_memcpy(test_address(second), test_address(first),
                          RIG_LENGTH));
    test_ok(vkrdma_memcpy(back, test_address(second), RIG_LENGTH));
    moved = test_counters_since(NULL, NULL, &before);

    test_expect_engine(&moved, VKRDMA_ENGINE_NIC, 3 * RIG_LENGTH);
    test_verify(first, seed);
    test_verify(second, seed);
    test_check(!memcmp(back, data, sizeof(data)));
}

static void the_nic_copies_to_other_gpu_memory(void)
{
    test_range_t only = test_whole(
            test_alloc(NULL, &test_memory_address_only, 70001));
    test_range_t other = test_whole(
            test_alloc(NULL, &test_memory_vk_memory, 70001));
    uint64_t seed = test_seed();

    test_fill(only, seed);
    test_fill(other, ~seed);
    test_ok(vkrdma_memcpy(test_address(other), test_address(only),
                          only.length));
    test_verify(other, seed);

    test_fill(only, ~seed);
    test_ok(vkrdma_memcpy(test_address(only), test_address(other),
                          only.length));
    test_verify(only, seed);
}

static void a_broken_completion_queue_is_replaced(void)
{
    test_range_t range = test_whole(
            test_alloc(NULL, &test_memory_address_only, 4099));
    uint64_t seed = test_seed();
    char data[4099];

    test_fill(range, ~seed);
    test_pattern(data, sizeof(data), seed);
    nic_double_find()->break_queues(1);
    test_ok(vkrdma_memcpy(test_address(range), data, sizeof(data)));
    test_expect_output(NULL, "ERROR .*completion queue is broken");
    test_claim_output(NULL, "ERROR +vk_rdma: ");
    test_verify(range, seed);
}

/* What the NIC answers when it is asked for a queue to replace a broken one */
static const int another_broken_one = 0;
static const int try_again          = EAGAIN;

static void a_copy_fails_while_no_queue_works(void)
{
    test_range_t range = test_whole(
            test_alloc(NULL, &test_memory_address_only, 4099));
    static char data[4099];

    test_ok(vkrdma_memcpy(test_address(range), data, sizeof(data)));
    nic_double_find()->break_queues(2);
    nic_double_find()->refuse_queues(*(const int *)test_arg());
    test_check(vkrdma_memcpy(test_address(range), data, sizeof(data)) !=
               UCS_OK);
    test_compare(test_claim_output(NULL, "ERROR .*queue is broken"), >, 0);
    test_claim_output(NULL, "ERROR +vk_rdma: ");

    nic_double_find()->break_queues(0);
    nic_double_find()->refuse_queues(0);
    test_pattern(data, sizeof(data), 5);
    test_ok(vkrdma_memcpy(test_address(range), data, sizeof(data)));
    test_verify(range, 5);
}

/* Nothing could copy such a buffer's small messages. */
static void efa_gets_no_buffer_that_only_a_nic_reaches(void)
{
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_vk_buffer, 4099);
    char data[4099];

    test_pattern(data, sizeof(data), 7);
    test_fill(test_whole(buffer), 8);
    test_ok(vkrdma_memcpy(buffer->address, data, sizeof(data)));
    test_verify(test_whole(buffer), 7);
    test_expect_refusal(buffer, rig_route, "reliable");
}

static void note_status(void *cookie, void *owner, ucs_status_t status)
{
    *(ucs_status_t *)cookie = status;
}

/* Such a buffer's memory is on the application's device, not the library's. */
static void a_copy_outlasts_its_buffer(void)
{
    vkrdma_vk_buffer_params_t params = {VKRDMA_VK_BUFFER_FIELD_ROUTES,
                                        RIG_LENGTH, TEST_VK_USAGE,
                                        VKRDMA_BIT(VKRDMA_ROUTE_RDMA_ADDRESS)};
    static char data[RIG_LENGTH], back[RIG_LENGTH];
    ucs_status_t status = UCS_INPROGRESS;
    vkrdma_vk_device_h device;
    vkrdma_copier_t copier;
    VkBuffer buffer;
    void *address;

    test_ok(vkrdma_vk_device_attach(&test_device()->params, &device));
    test_ok(vkrdma_vk_buffer_create(device, &params, &buffer, &address));
    test_pattern(data, sizeof(data), test_seed());
    test_ok(vkrdma_memcpy(address, data, sizeof(data)));

    vkrdma_copier_init(&copier, note_status);
    test_compare(vkrdma_copier_start(&copier, vkrdma_place_local(back),
                                     vkrdma_place_local(address), sizeof(back),
                                     &(vkrdma_copier_params_t){&status}),
                 ==, UCS_INPROGRESS);
    test_ok(vkrdma_vk_buffer_destroy(device, buffer));
    test_refused(vkrdma_vk_device_detach(device), UCS_ERR_BUSY, "copies");
    while (status == UCS_INPROGRESS) {
        (void)vkrdma_copier_progress(&copier);
        sched_yield();
    }

    vkrdma_copier_cleanup(&copier);
    test_ok(status);
    test_check(!memcmp(back, data, sizeof(data)));
    test_ok(vkrdma_vk_device_detach(device));
}

TEST_MAIN(TEST_CASE_WITH(large_transfers_copy_nothing,
                         test_memory_address_only),
          TEST_CASE_WITH(large_transfers_copy_nothing,
                         test_memory_required_address),
          TEST_CASE_WITH(small_messages_arrive, test_memory_address_only),
          TEST_CASE_WITH(small_messages_arrive, test_memory_required_address),
          TEST_CASE_WITH(small_messages_arrive, test_memory_vk_buffer),
          TEST_CASE_WITH(a_reused_address_brings_no_old_data,
                         test_memory_address_only),
          TEST_CASE_IN(a_copy_outlasts_its_buffer, alice),
          TEST_CASE_IN(a_broken_completion_queue_is_replaced, alice),
          TEST_CASE_IN_WITH(a_copy_fails_while_no_queue_works, alice,
                            another_broken_one),
          TEST_CASE_IN_WITH(a_copy_fails_while_no_queue_works, alice,
                            try_again),
          TEST_CASE_IN(efa_gets_no_buffer_that_only_a_nic_reaches, efa),
          TEST_CASE_IN(the_nic_copies_in_and_out, alice),
          TEST_CASE_IN(the_nic_copies_to_other_gpu_memory, alice))
