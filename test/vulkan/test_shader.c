/*
 * Reductions by the shader engine, on the library's queue and on a lent one.
 * tests.list runs the long cases, "every_...", apart from the others, "a_...".
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "share/remote.h"
#include "shader.h"

#include <sched.h>
#include <string.h>

#define GPU (&test_memory_vulkan)

static test_node_t node = {.name = "node", .env = {FORCE_SHADER}};
static test_node_t peer = {.name = "peer"};

/* The CPU copies single bytes, where it can. */
static test_node_t beside_cpu = {.name = "beside_cpu",
                                 .env  = {"UCX_VK_RDMA_STREAM_MIN=0",
                                          "UCX_VK_RDMA_WINDOW_READ_MAX=1",
                                          "UCX_VK_RDMA_WINDOW_WRITE_MAX=1",
                                          "UCX_VK_RDMA_ENGINES=window,queue,"
                                           "shader"}};

static const loan_t own = LEND_NOTHING, only_queue = LEND_ONLY_QUEUE,
                    compute_queue = LEND_COMPUTE_QUEUE;

static const test_memory_t *const kinds[] = {&test_memory_vulkan,
                                             &test_memory_vk_buffer,
                                             &test_memory_vk_opened,
                                             &test_memory_vk_memory,
                                             &test_memory_vk_fd,
                                             &test_memory_vk_dedicated};

static void lend_as_asked(void)
{
    lend(*(const loan_t *)test_arg());
}

static void nothing(void)
{
}

static void every_type_and_operator_is_exact(void)
{
    test_counters_t then;

    lend_as_asked();
    for (size_t i = 0; i < TEST_COUNT(kinds); ++i) {
        /* Another device changes the arithmetic, and the memory does not. */
        if ((test_arg() == &own) || (kinds[i] == &test_memory_vk_memory)) {
            then = test_counters(NULL, NULL);
            expect_shader(&then, test_reduce_every_way(kinds[i]));
            test_free_all();
        }
    }
    test_ok(take_back());
}

/* Enough of them to meet each way of rounding, and each recovery of Annex G */
static void every_real_is_rounded_as_on_the_cpu(void)
{
    const test_counters_t then = test_counters(NULL, NULL);
    const size_t length        = 4 * TEST_MIB;
    test_range_t ranges[3];

    lend_as_asked();
    for (size_t i = 0; i < TEST_COUNT(ranges); ++i) {
        ranges[i] = test_whole(test_alloc(NULL, GPU, length));
    }

    for (vkrdma_type_t type = VKRDMA_TYPE_FLOAT;
         type <= VKRDMA_TYPE_DOUBLE_COMPLEX; ++type) {
        test_reduce(ranges[0], ranges[1], ranges[2], type, VKRDMA_OPERATOR_SUM);
        test_reduce(ranges[0], ranges[1], ranges[2], type,
                    VKRDMA_OPERATOR_PROD);
    }
    expect_shader(&then, 8 * length);
    test_ok(take_back());
}

/* Longer than the least maxStorageBufferRange, and ragged at each end */
static void every_byte_of_a_long_range_is_reduced(void)
{
    const size_t length = (129 * TEST_MIB) + 6, size = length + 1024;
    const test_buffer_t *a = test_alloc(NULL, GPU, size);
    const test_buffer_t *b = test_alloc(NULL, GPU, size);
    uint8_t *x = malloc(2 * size), *y = x + size;
    char *dst            = (char *)a->address + 257;
    test_counters_t then = test_counters(NULL, NULL);

    test_check(x != NULL);
    test_pattern(x, 2 * size, test_seed());
    GPU->write(a, 0, x, size);
    GPU->write(b, 0, y, size);
    for (size_t at = 0; at < length; ++at) {
        x[257 + at] += y[2 + at];
    }

    test_ok(vkrdma_reduce(dst, dst, (char *)b->address + 2, length,
                          VKRDMA_TYPE_UINT8, VKRDMA_OPERATOR_SUM));
    expect_shader(&then, length);
    GPU->read(a, 0, y, size);
    test_check(!memcmp(x, y, size));
    free(x);
}

static void a_shader_reaches_each_kind_of_memory(void)
{
    lend_as_asked();
    for (size_t i = 0; i < TEST_COUNT(kinds); ++i) {
        add_floats(kinds[i]);
    }
    test_ok(take_back());
}

static void a_chain_keeps_its_order(void)
{
    lend_as_asked();
    run_chain(GPU, 4, 4, nothing);
    run_chain(&test_memory_vk_dedicated, 2, 3, nothing);
    run_chain(GPU, 70, 10, nothing); /* More than one batch */
    test_ok(take_back());
}

/* Their pattern cancels ours, which leaves the third. */
static void reduce_with_a_peer(void *arg)
{
    const test_ticket_t *ticket = arg;
    const test_range_t ours     = test_filled(NULL, GPU, ticket->length, 1);
    const test_range_t third    = test_filled(NULL, GPU, ticket->length, 2);
    const test_counters_t then  = test_counters(NULL, NULL);
    vkrdma_remote_t remote;
    const vkrdma_place_t local  = vkrdma_place_local(test_address(ours));
    const vkrdma_place_t theirs = {&remote.super, ticket->address};
    flight_t flight;

    lend_as_asked();
    test_ok(vkrdma_remote_open(ticket->key, &remote));
    flight_start(&flight,
                 &(vkrdma_reduction_t){
                         {VKRDMA_TYPE_UINT8, VKRDMA_OPERATOR_BXOR},
                         ticket->length,
                         (vkrdma_place_t[]){theirs, local,
                                            vkrdma_place_local(
                                                    test_address(third))},
                         (vkrdma_place_t[]){local, theirs},
                         3,
                         2});
    test_ok(flight_end(&flight));
    expect_shader(&then, 3 * ticket->length);
    test_verify(ours, 2);
    vkrdma_remote_close(&remote);
    test_free_all();
    test_ok(take_back());
}

static void a_peers_memory_is_read_and_written(void)
{
    test_range_t theirs = test_range(test_alloc(&peer, GPU, TEST_MIB), 1001,
                                     100002);
    test_ticket_t ticket;

    test_fill(theirs, 1);
    ticket = test_ticket_issue(TEST_DOMAIN_PEER, theirs);
    TEST_CALL(&node, reduce_with_a_peer, &ticket);
    test_verify(theirs, 2);
    test_ticket_withdraw(&ticket);
}

typedef struct {
    char *address;
    atomic_int stops;
    unsigned errors;
} neighbour_t;

/* It owns bytes 0 and 15. */
static void *write_the_neighbours(void *arg)
{
    neighbour_t *self = arg;
    uint8_t found;

    for (uint8_t value = 0; !self->stops; ++value) {
        char *byte = self->address + ((value & 1) ? 15 : 0);

        self->errors += (vkrdma_memcpy(byte, &value, 1) != UCS_OK);
        sched_yield();
        self->errors += (vkrdma_memcpy(&found, byte, 1) != UCS_OK) ||
                        (found != value);
    }
    return NULL;
}

static void a_neighbouring_byte_may_change_meanwhile(void)
{
    neighbour_t neighbour = {
            test_alloc(NULL, &test_memory_vk_memory, 4096)->address};
    const test_counters_t then = test_counters(NULL, NULL);
    char *dst                  = neighbour.address + 1;
    const size_t rounds        = 200;
    pthread_t thread;

    test_check(pthread_create(&thread, NULL, write_the_neighbours,
                              &neighbour) == 0);
    for (size_t i = 0; i < rounds; ++i) {
        test_ok(vkrdma_reduce(dst, dst, dst + 1024, 14, VKRDMA_TYPE_UINT8,
                              VKRDMA_OPERATOR_SUM));
    }

    neighbour.stops = 1;
    pthread_join(thread, NULL);
    test_compare(neighbour.errors, ==, 0);
    expect_shader(&then, rounds * 14);
}

static int is_nvidia(void)
{
    const char *manner = getenv("FAULTS_GPU");

    return (test_device()->properties.vendorID == 0x10de) ||
           ((manner != NULL) && !strcmp(manner, "nvidia"));
}

/* The host takes a range whose last word is cut off, and on other drivers than
 * NVIDIA's all of a buffer that is not for shaders. */
static void a_dedicated_buffer_of_any_shape_is_reduced(void)
{
    static const unsigned usages[] = {0, TEST_VK_TRANSFER_ONLY};
    test_counters_t moved;
    test_vk_memory_t memory;
    test_buffer_t buffer = {.memory = &test_memory_vk_dedicated,
                            .size   = 4099,
                            .state  = &memory};

    for (size_t i = 0; i < TEST_COUNT(usages); ++i) {
        test_vk_memory_create(&memory, buffer.size,
                              TEST_VK_EXPORTABLE | TEST_VK_DEDICATED |
                                      usages[i]);
        test_ok(vkrdma_vk_register(test_device()->attached, &memory.params,
                                   &buffer.address));
        moved = test_counters(NULL, NULL);
        for (size_t length = 1024; length <= 1027; length += 3) {
            test_reduce(test_range(&buffer, 3072, length),
                        test_range(&buffer, 0, length),
                        test_range(&buffer, 1400, length), VKRDMA_TYPE_INT8,
                        VKRDMA_OPERATOR_MAX);
        }

        moved = test_counters_since(NULL, NULL, &moved);
        test_compare(moved.bytes[VKRDMA_COUNTER_SHADER], ==,
                     ((usages[i] == 0) || is_nvidia()) ? 1024 : 0);
        test_ok(vkrdma_deregister(buffer.address));
        test_vk_memory_destroy(&memory);
    }
}

static void a_bad_queue_is_refused(void)
{
    vkrdma_vk_device_params_t good = *lend(LEND_COMPUTE_QUEUE), bad = good;
    vkrdma_vk_device_h device;

    bad.queue = VK_NULL_HANDLE;
    test_refused(vkrdma_vk_device_attach(&bad, &device), UCS_ERR_INVALID_PARAM,
                 "not one of this VkDevice's");
    vkGetDeviceQueue(test_device()->params.device, 0, 0, &bad.queue);
    test_refused(vkrdma_vk_device_attach(&bad, &device), UCS_ERR_INVALID_PARAM,
                 "not one of this VkDevice's");

    bad.queue        = good.queue;
    bad.queue_family = VK_QUEUE_FAMILY_IGNORED;
    test_refused(vkrdma_vk_device_attach(&bad, &device), UCS_ERR_INVALID_PARAM,
                 "VK_QUEUE_COMPUTE_BIT");

    /* An older program's structure ends before those fields. */
    bad.field_mask = 0;
    test_ok(vkrdma_vk_device_attach(&bad, &device));
    test_ok(vkrdma_vk_device_detach(device));
    test_ok(take_back());
}

typedef struct {
    char *address;
    pthread_barrier_t turn;
    ucs_status_t statuses[3];
} sleeper_t;

static void *reduce_now_and_then(void *arg)
{
    sleeper_t *self = arg;

    for (size_t i = 0; i < TEST_COUNT(self->statuses); ++i) {
        pthread_barrier_wait(&self->turn);
        self->statuses[i] = vkrdma_reduce(self->address, self->address,
                                          self->address, 1, VKRDMA_TYPE_UINT32,
                                          VKRDMA_OPERATOR_SUM);
        pthread_barrier_wait(&self->turn);
    }
    return NULL;
}

/* Another thread's channel, and the buffer's view, outlast each loan. */
static void a_loan_may_end_and_begin_at_any_time(void)
{
    static const loan_t loans[] = {LEND_COMPUTE_QUEUE, LEND_NOTHING,
                                   LEND_COMPUTE_QUEUE};
    sleeper_t sleeper           = {test_alloc(NULL, GPU, 4096)->address};
    const test_counters_t then  = test_counters(NULL, NULL);
    uint32_t value              = 1;
    pthread_t thread;

    test_ok(vkrdma_memcpy(sleeper.address, &value, sizeof(value)));
    pthread_barrier_init(&sleeper.turn, NULL, 2);
    test_check(pthread_create(&thread, NULL, reduce_now_and_then, &sleeper) ==
               0);
    for (size_t i = 0; i < TEST_COUNT(loans); ++i) {
        lend(loans[i]);
        pthread_barrier_wait(&sleeper.turn);
        pthread_barrier_wait(&sleeper.turn);
        test_ok(sleeper.statuses[i]);
    }

    test_ok(take_back());
    pthread_join(thread, NULL);
    expect_shader(&then, TEST_COUNT(loans) * sizeof(value));
    test_ok(vkrdma_memcpy(&value, sleeper.address, sizeof(value)));
    test_compare(value, ==, 8);
}

TEST_MAIN(TEST_CASE_IN_WITH(every_type_and_operator_is_exact, node, own),
          TEST_CASE_IN_WITH(every_type_and_operator_is_exact, node, only_queue),
          TEST_CASE_IN_WITH(every_real_is_rounded_as_on_the_cpu, node,
                            only_queue),
          TEST_CASE_IN_WITH(every_real_is_rounded_as_on_the_cpu, node,
                            compute_queue),
          TEST_CASE_IN(every_byte_of_a_long_range_is_reduced, node),
          TEST_CASE_IN_WITH(a_shader_reaches_each_kind_of_memory, node, own),
          TEST_CASE_IN_WITH(a_shader_reaches_each_kind_of_memory, node,
                            only_queue),
          TEST_CASE_IN_WITH(a_shader_reaches_each_kind_of_memory, node,
                            compute_queue),
          TEST_CASE_IN_WITH(a_chain_keeps_its_order, node, own),
          TEST_CASE_IN_WITH(a_chain_keeps_its_order, node, compute_queue),
          TEST_CASE_WITH(a_peers_memory_is_read_and_written, own),
          TEST_CASE_WITH(a_peers_memory_is_read_and_written, compute_queue),
          TEST_CASE_IN(a_neighbouring_byte_may_change_meanwhile, beside_cpu),
          TEST_CASE_IN(a_dedicated_buffer_of_any_shape_is_reduced, node),
          TEST_CASE_IN(a_bad_queue_is_refused, node),
          TEST_CASE_IN(a_loan_may_end_and_begin_at_any_time, node))
