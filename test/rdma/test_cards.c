/*
 * The route vulkan-dmabuf on the cards of Mesa's drivers, whose kernel may move
 * a buffer for a NIC, or give the NIC its compressed form. It runs in the guest
 * under with-gpu.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"
#include "nic/placement.h"
#include "memory.h"

#include <stdlib.h>
#include <string.h>

#define ROUTE   VKRDMA_ROUTE_VULKAN_DMABUF
#define DMA_BUF VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
#define VIDEO   VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT

/* The message is the first part of a buffer that is larger than the probe. */
#define SIZE   (3 * TEST_MIB)
#define LENGTH (300 * TEST_KIB)

#define CARD(_name, _flags, ...) \
    test_node_t _name = {#_name, \
                         _flags, \
                         {"UCX_TLS=rc_verbs,ud_verbs,vk_rdma", \
                          "UCX_VK_RDMA_PEER=n", __VA_ARGS__}}
#define SENDER(_name, ...) CARD(_name, 0, "UCX_NET_DEVICES=rxe0:1", __VA_ARGS__)
#define LONER(_name, ...) \
    CARD(_name, TEST_NODE_NO_PLUGIN, "UCX_NET_DEVICES", __VA_ARGS__)

static CARD(reader, 0, "UCX_NET_DEVICES=rxe1:1");
static SENDER(large_bar, "FAULTS_BAR");
static SENDER(small_bar, "FAULTS_BAR=small");
static SENDER(compressing, "FAULTS_COMPRESS=all");
static SENDER(no_p2p, "FAULTS_NO_P2P=all");
static LONER(far_nic, "FAULTS_NO_P2P=rxe1", "FAULTS_FDINFO=legacy",
             "FAULTS_DISTURB=y");
static LONER(old_kernel, "FAULTS_FDINFO=none");
static LONER(integrated, "FAULTS_NO_P2P=all", "FAULTS_INTEGRATED=y");

static void unmappable_alloc(test_buffer_t *buffer)
{
    test_register_as(buffer, DMA_BUF, VIDEO);
}

static void mappable_alloc(test_buffer_t *buffer)
{
    test_register_as(buffer, DMA_BUF,
                     VIDEO | VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
}

static void required_alloc(test_buffer_t *buffer)
{
    vkrdma_vk_buffer_params_t params = {VKRDMA_VK_BUFFER_FIELD_ROUTES,
                                        buffer->size, TEST_VK_USAGE,
                                        VKRDMA_BIT(ROUTE)};

    buffer->state = calloc(1, sizeof(test_vk_memory_t));
    test_ok(vkrdma_vk_buffer_create(test_device()->attached, &params,
                                    buffer->state, &buffer->address));
}

static void required_free(test_buffer_t *buffer)
{
    test_memory_vk_buffer.free(buffer);
}

static const test_memory_t unmappable = {"unmappable", unmappable_alloc,
                                         test_registered_free, test_vk_write,
                                         test_vk_read};
static const test_memory_t mappable   = {"mappable", mappable_alloc,
                                         test_registered_free, test_vk_write,
                                         test_vk_read};
static const test_memory_t required   = {"required", required_alloc,
                                         required_free, test_vk_write,
                                         test_vk_read};

static void placement_command(void *arg)
{
    vkrdma_gpu_t gpu = {.pci = "0000:00:01.0"};

    test_ok(vkrdma_placement_read(&gpu, arg));
}

static vkrdma_placement_t placement(test_node_t *node)
{
    vkrdma_placement_t bytes = {0, 0};

    TEST_CALL(node, placement_command, &bytes);
    return bytes;
}

static char zeros[LENGTH];

static void clear_command(void *arg)
{
    const test_buffer_t *buffer = arg;
    const test_memory_t *memory = test_here(buffer->memory);

    memory->write(buffer, 0, zeros, LENGTH);
}

/* Gives its answer in the size. */
static void is_clear_command(void *arg)
{
    test_buffer_t *buffer = arg;

    buffer->size = (memcmp(buffer->address, zeros, LENGTH) == 0);
}

/* Have the reader get noise, which must be right, and then zeros, which a GPU
 * compresses. Returns whether they were right too. */
static int zeros_arrive(const test_buffer_t *buffer, vkrdma_route_t route)
{
    test_buffer_t *host = test_alloc(&reader, &test_memory_host, LENGTH);
    test_range_t from   = test_range(buffer, 0, LENGTH);
    test_buffer_t copy  = *buffer;
    test_counters_t moved;

    test_transfer(TEST_OP_GET, from, test_whole(host));
    TEST_CALL(buffer->node, clear_command, &copy);
    moved = test_move(TEST_OP_GET, from, test_whole(host));
    copy  = *host;
    TEST_CALL(&reader, is_clear_command, &copy);
    if (copy.size) {
        test_compare(moved.bytes[VKRDMA_COUNTER_STAGED], ==,
                     (route == VKRDMA_ROUTE_STAGED) ? LENGTH : 0);
        test_expect_route(buffer, route);
    }

    return (int)copy.size;
}

/* Its blocks may be larger than the buffer, but none is there without it. */
static void expect_on_the_gpu(const test_buffer_t *buffer)
{
    test_compare(placement(buffer->node).video, >=, buffer->size);
}

static void with_a_large_bar_memory_is_direct_and_stays(void)
{
    test_buffer_t *buffer = test_alloc(&large_bar, test_arg(), SIZE);

    test_check(zeros_arrive(buffer, ROUTE));
    expect_on_the_gpu(buffer);
}

/* The double has two fds for the one client, and amdgpu two keys for a sum. */
static void a_buffer_counts_once(void)
{
    vkrdma_placement_t before;
    test_vk_memory_t memory;

    test_device();
    before = placement(NULL);
    test_vk_memory_create(&memory, SIZE + 4096, 0);
    test_compare(placement(NULL).video, ==, before.video + SIZE + 4096);
    test_compare(placement(NULL).system, ==, before.system);
    test_compare(before.system, >, 0); /* The device's staging buffer */
    test_vk_memory_destroy(&memory);
}

static void unmappable_memory_is_staged(void)
{
    test_buffer_t *buffer = test_alloc(&large_bar, &unmappable, SIZE);

    test_check(zeros_arrive(buffer, VKRDMA_ROUTE_STAGED));
    test_expect_refusal(buffer, ROUTE, "compress");
    test_expect_refusal(buffer, ROUTE, "vkrdma_vk_pool_query()");
}

static void with_a_small_bar_memory_is_staged(void)
{
    test_buffer_t *buffer = test_alloc(&small_bar, test_arg(), SIZE);

    test_check(zeros_arrive(buffer, VKRDMA_ROUTE_STAGED));
    test_expect_refusal(buffer, ROUTE, "Resizable BAR");
}

static void a_required_route_takes_the_small_bar(void)
{
    test_check(zeros_arrive(test_alloc(&small_bar, &required, SIZE), ROUTE));
}

static void the_small_bar_is_the_limit_of_that_route(void)
{
    vkrdma_alloc_params_t params = {.field_mask = VKRDMA_ALLOC_FIELD_ROUTES,
                                    .length     = 257 * TEST_MIB,
                                    .routes     = VKRDMA_BIT(ROUTE)};
    void *address;

    test_refused(vkrdma_alloc_with(&params, &address), UCS_ERR_EXCEEDS_LIMIT,
                 "268435456.*Resizable BAR");
}

/* The library cannot know of this; it shows that the cases above can fail. */
static void a_nic_reads_compressed_zeros_wrongly(void)
{
    test_buffer_t *buffer = test_alloc(&compressing, &test_memory_vulkan, SIZE);

    test_check(!zeros_arrive(buffer, ROUTE));
    test_node_stop(&compressing);
}

static void memory_that_a_nic_would_move_is_staged_and_stays(void)
{
    test_buffer_t *buffer = test_alloc(&no_p2p, test_arg(), SIZE);

    expect_on_the_gpu(buffer);
    test_check(zeros_arrive(buffer, VKRDMA_ROUTE_STAGED));
    expect_on_the_gpu(buffer);
    test_expect_refusal(buffer, ROUTE, "rxe0 moved a probe buffer");
    test_expect_refusal(buffer, ROUTE, "to system memory");
    test_expect_refusal(buffer, ROUTE, "peer-to-peer");
}

static void a_required_route_that_would_move_is_refused(void)
{
    vkrdma_alloc_params_t params = {.field_mask = VKRDMA_ALLOC_FIELD_ROUTES,
                                    .length     = SIZE,
                                    .routes     = VKRDMA_BIT(ROUTE)};
    void *address;

    test_refused(vkrdma_alloc_with(&params, &address), UCS_ERR_UNSUPPORTED,
                 "not vulkan-dmabuf: .*moved");
}

static void each_nic_is_probed_past_a_disturbance(void)
{
    test_buffer_t *buffer = test_alloc(&far_nic, &test_memory_vulkan, SIZE);

    test_expect_route(buffer, VKRDMA_ROUTE_STAGED);
    test_expect_refusal(buffer, ROUTE, "rxe1 moved");
    test_node_stop(&far_nic);
}

static void a_kernel_that_does_not_tell_is_not_trusted(void)
{
    test_buffer_t *buffer = test_alloc(&old_kernel, &test_memory_vulkan, SIZE);

    test_expect_route(buffer, VKRDMA_ROUTE_STAGED);
    test_expect_refusal(buffer, ROUTE, "does not tell");
    test_node_stop(&old_kernel);
}

static void an_integrated_gpu_has_nothing_to_lose(void)
{
    test_expect_route(test_alloc(&integrated, &test_memory_vulkan, SIZE),
                      ROUTE);
    test_node_stop(&integrated);
}

TEST_MAIN(TEST_CASE_IN(a_buffer_counts_once, large_bar),
          TEST_CASE_WITH(with_a_large_bar_memory_is_direct_and_stays,
                         test_memory_vulkan),
          TEST_CASE_WITH(with_a_large_bar_memory_is_direct_and_stays,
                         test_memory_vk_buffer),
          TEST_CASE_WITH(with_a_large_bar_memory_is_direct_and_stays,
                         test_memory_pool),
          TEST_CASE(unmappable_memory_is_staged),
          TEST_CASE_WITH(with_a_small_bar_memory_is_staged, test_memory_vulkan),
          TEST_CASE_WITH(with_a_small_bar_memory_is_staged, test_memory_pool),
          TEST_CASE(a_required_route_takes_the_small_bar),
          TEST_CASE_IN(the_small_bar_is_the_limit_of_that_route, small_bar),
          TEST_CASE(a_nic_reads_compressed_zeros_wrongly),
          TEST_CASE_WITH(memory_that_a_nic_would_move_is_staged_and_stays,
                         test_memory_vulkan),
          TEST_CASE_WITH(memory_that_a_nic_would_move_is_staged_and_stays,
                         mappable),
          TEST_CASE_IN(a_required_route_that_would_move_is_refused, no_p2p),
          TEST_CASE(each_nic_is_probed_past_a_disturbance),
          TEST_CASE(a_kernel_that_does_not_tell_is_not_trusted),
          TEST_CASE(an_integrated_gpu_has_nothing_to_lose))
