/*
 * Random allocations, frees, transfers, forks and stops across three processes,
 * against a copy of every buffer that the conductor keeps, and within bounds on
 * memory and fds. VKRDMA_TEST_SEED chooses the sequence; with VKRDMA_TEST_SOAK
 * it runs for that many seconds.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/peers.h"

#include <ucs/sys/math.h>

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SLOTS       24
#define BATCH       6 /* Transfers in flight together, at most */
#define SIZE_BITS   23
#define QUICK_STEPS 400
#define LINGERERS   256 /* Small buffers that live much longer than the rest */
#define RARELY      40  /* One step in so many has a fork, and one a stop */

#define FD_BOUND 300
#define DEVICE_SLACK \
    (96 * TEST_MIB)                  /* A block for each small class and node \
                                      */
#define HOST_SLACK   (48 * TEST_MIB) /* For malloc's spare */
#define CUDA_CONTEXT (1024 * TEST_MIB) /* Made for a first large copy */

/* A stop may outlast it, and the transfer is then staged. */
#define HASTY "UCX_VK_RDMA_PEER_TIMEOUT=100ms"

static test_node_t nodes[] = {
        {.name = "plain"},
        {.name = "queued", .env = {"UCX_VK_RDMA_ENGINES=queue,stream", HASTY}},
        {.name = "cramped",
         .env  = {"UCX_VK_RDMA_IMPORT_CACHE=2", "UCX_VK_RDMA_WINDOW_SIZE=8M",
                  "UCX_VK_RDMA_BOUNCE_SIZE=64K", "UCX_VK_RDMA_PIN_SIZE=4M"}}};

static const test_memory_t *const memories[] = {
        &test_memory_vulkan,       &test_memory_vulkan,
        &test_memory_vulkan,       &test_memory_host,
        &test_memory_host,         &test_memory_vk_buffer,
        &test_memory_vk_opened,    &test_memory_vk_memory,
        &test_memory_vk_dedicated, &test_memory_vk_fd};

typedef struct {
    test_buffer_t *buffer;
    uint8_t *model;
} slot_t;

typedef struct {
    slot_t *src, *dst;
    test_op_t op;
    test_key_t key;
    test_request_t requests[2];
} transfer_t;

typedef struct {
    test_buffer_t buffer;
    uint64_t digest;
} digest_order_t;

static slot_t slots[SLOTS], lingerers[LINGERERS];
static uint64_t state;

static size_t below(size_t limit)
{
    return test_random(&state) % limit;
}

/* From 1 to the limit, with each magnitude as likely as any other. */
static size_t some_size(size_t limit)
{
    size_t scale = (size_t)2 << below(SIZE_BITS);

    return 1 + below(ucs_min(scale, limit));
}

static uint64_t digest(const uint8_t *data, size_t length)
{
    uint64_t hash = 0, word;

    for (size_t i = 0; i < length; i += 8) {
        word = 0;
        memcpy(&word, data + i, ucs_min(length - i, 8));
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }

    return hash;
}

static void read_digest(void *arg)
{
    digest_order_t *order       = arg;
    const test_memory_t *memory = test_here(order->buffer.memory);
    uint8_t *data               = malloc(order->buffer.size);

    test_check(data != NULL);
    memory->read(&order->buffer, 0, data, order->buffer.size);
    order->digest = digest(data, order->buffer.size);
    free(data);
}

static void compare(const slot_t *slot)
{
    digest_order_t order = {*slot->buffer};

    TEST_CALL(slot->buffer->node, read_digest, &order);
    if (order.digest != digest(slot->model, slot->buffer->size)) {
        test_fail("%zu bytes of %s memory in %s differ from the model",
                  slot->buffer->size, slot->buffer->memory->name,
                  slot->buffer->node->name);
    }
}

static void empty(slot_t *slot)
{
    if (slot->buffer != NULL) {
        compare(slot);
        test_free(slot->buffer);
        free(slot->model);
        slot->buffer = NULL;
    }
}

static void replace(slot_t *slot, const test_memory_t *memory, size_t size)
{
    test_node_t *node = &nodes[below(TEST_COUNT(nodes))];
    uint64_t seed     = test_random(&state);

    empty(slot);
    if (node != nodes) {
        test_reuse_addresses(node);
    }

    slot->buffer = test_alloc(node, memory, size);
    slot->model  = malloc(size);
    test_check(slot->model != NULL);
    test_fill(test_whole(slot->buffer), seed);
    test_pattern(slot->model, size, seed);
}

static void renew(slot_t *slot)
{
    const test_memory_t *memory = memories[below(TEST_COUNT(memories))];

    replace(slot, memory,
            below(2) ? some_size(SIZE_MAX) : (1 + below(4 * TEST_MIB)));
}

static void *resume_soon(void *node)
{
    test_sleep(0.25);
    test_node_resume(node);
    return NULL;
}

static void start(transfer_t *transfer)
{
    test_buffer_t *from = transfer->src->buffer, *to = transfer->dst->buffer;
    size_t room      = ucs_min(from->size, to->size);
    size_t length    = below(3) ? some_size(room) : room;
    test_range_t src = test_range(from, below(from->size - length + 1), length);
    test_range_t dst = test_range(to, below(to->size - length + 1), length);

    memcpy(transfer->dst->model + dst.offset, transfer->src->model + src.offset,
           length);
    if (transfer->op == TEST_OP_PUT) {
        transfer->key         = test_key_pack(dst);
        transfer->requests[0] = test_rma(TEST_OP_PUT, src, &transfer->key);
    } else if (transfer->op == TEST_OP_GET) {
        transfer->key         = test_key_pack(src);
        transfer->requests[0] = test_rma(TEST_OP_GET, dst, &transfer->key);
    } else if ((transfer->op == TEST_OP_TAG) && below(2)) {
        transfer->requests[0] = test_send(transfer->op, src, to->node);
        transfer->requests[1] = test_recv(transfer->op, dst, from->node);
    } else {
        transfer->requests[0] = test_recv(transfer->op, dst, from->node);
        transfer->requests[1] = test_send(transfer->op, src, to->node);
    }
}

static void finish(transfer_t *transfer)
{
    test_ok(test_wait(transfer->requests[0]));
    if (transfer->op >= TEST_OP_PUT) {
        test_key_release(&transfer->key);
    } else {
        test_ok(test_wait(transfer->requests[1]));
    }

    compare(transfer->dst);
}

static void shuffle(void)
{
    slot_t held;
    size_t other;

    for (size_t i = SLOTS - 1; i > 0; --i) {
        other        = below(i + 1);
        held         = slots[i];
        slots[i]     = slots[other];
        slots[other] = held;
    }
}

/* Start some transfers, replace other buffers meanwhile, and finish them. */
static size_t step(void)
{
    static transfer_t transfers[BATCH];
    test_node_t *chosen = &nodes[below(TEST_COUNT(nodes))];
    size_t count = 1 + below(BATCH), stop = below(RARELY * count);
    pthread_t resumer;

    shuffle();
    for (size_t i = 0; i < count; ++i) {
        transfers[i].src = &slots[2 * i];
        transfers[i].dst = &slots[(2 * i) + 1];
        do {
            transfers[i].op = below(TEST_OP_LAST);
        } while ((transfers[i].op == TEST_OP_AM) && (i > 0));
        start(&transfers[i]);
        if (i == stop) {
            test_node_suspend(chosen);
            test_check(!pthread_create(&resumer, NULL, resume_soon, chosen));
        }
    }

    if (below(RARELY) == 0) {
        test_run(chosen, have_children);
    }

    replace(&lingerers[below(LINGERERS)], &test_memory_vulkan,
            some_size(64 * TEST_KIB));
    for (size_t i = below(3); i > 0; --i) {
        renew(&slots[SLOTS - i]);
    }

    for (size_t i = 0; i < count; ++i) {
        finish(&transfers[i]);
    }

    if (stop < count) {
        pthread_join(resumer, NULL);
    }

    return count;
}

typedef struct {
    size_t device, host;
} usage_t;

static usage_t in_use(void)
{
    usage_t bytes = {0, 0};
    const test_buffer_t *buffer;

    for (size_t i = 0; i < (SLOTS + LINGERERS); ++i) {
        buffer = ((i < SLOTS) ? &slots[i] : &lingerers[i - SLOTS])->buffer;
        if (buffer == NULL) {
            continue;
        } else if (buffer->memory == &test_memory_host) {
            bytes.host += buffer->size;
        } else {
            /* A driver may round each allocation up. */
            bytes.device += ucs_max(buffer->size, (i < SLOTS) ? TEST_MIB : 0);
        }
    }
    return bytes;
}

/* "start" has what the node held on the device before the first step, and on
 * the host once it was warm. It may have imported any buffer. */
static void expect_bounded(test_node_t *node, const usage_t *start)
{
    test_counters_t moved = test_counters(node, node);
    size_t context        = (moved.operations[VKRDMA_COUNTER_STREAM] != 0) ?
                                    CUDA_CONTEXT :
                                    0;
    usage_t used          = in_use();

    test_eventually(test_device_usage(node) <=
                            (start->device + context + (2 * used.device) +
                             DEVICE_SLACK),
                    5);
    test_eventually(test_count_fds(node) < FD_BOUND, 5);
    if (!TEST_SANITIZED && (start->host != 0)) {
        test_compare(test_host_usage(node), <,
                     start->host + context + used.host + HOST_SLACK);
    }
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);

    return (text != NULL) ? strtoull(text, NULL, 0) : otherwise;
}

static void the_buffers_match_the_model(void)
{
    uint64_t seed    = setting("VKRDMA_TEST_SEED", 1);
    uint64_t soak    = setting("VKRDMA_TEST_SOAK", 0);
    double end       = test_now() + (double)soak;
    size_t transfers = 0;
    usage_t start[TEST_COUNT(nodes)];
    test_counters_t moved;

    for (size_t i = 0; i < TEST_COUNT(nodes); ++i) {
        start[i] = (usage_t){test_device_usage(&nodes[i]), 0};
    }

    state = seed;
    for (size_t i = 0; i < SLOTS; ++i) {
        renew(&slots[i]);
    }

    for (size_t i = 0; (soak > 0) ? (test_now() < end) : (i < QUICK_STEPS);
         ++i) {
        test_context("seed %" PRIu64 ", step %zu", seed, i);
        transfers += step();
        test_expect_quiet(&nodes[i % TEST_COUNT(nodes)]);
        for (size_t j = 0; ((i % 100) == 99) && (j < TEST_COUNT(nodes)); ++j) {
            expect_bounded(&nodes[j], &start[j]);
            if (start[j].host == 0) {
                start[j].host = test_host_usage(&nodes[j]);
            }
        }
    }

    for (size_t i = 0; i < SLOTS; ++i) {
        empty(&slots[i]);
    }

    for (size_t i = 0; i < LINGERERS; ++i) {
        empty(&lingerers[i]);
    }

    printf("# seed %" PRIu64 ": %zu transfers\n", seed, transfers);
    for (size_t i = 0; i < TEST_COUNT(nodes); ++i) {
        moved = test_counters(&nodes[i], &nodes[i]);
        test_compare(moved.bytes[VKRDMA_COUNTER_PEER], >, 0);
        test_compare(moved.bytes[VKRDMA_COUNTER_STAGED], >, 0);
        expect_bounded(&nodes[i], &start[i]);
    }
}

TEST_MAIN(TEST_CASE(the_buffers_match_the_model))
