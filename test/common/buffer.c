/*
 * Buffers, their patterns, and the two kinds of memory that need no VkDevice.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/private.h"

#include <ucs/sys/math.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Patterns are written and compared in pieces of this size. */
#define TEST_PIECE (4 * TEST_MIB)

/* A buffer as its node sees it, with a range of it. */
typedef struct {
    test_buffer_t buffer;
    size_t offset;
    size_t length;
    uint64_t seed;
} test_buffer_order_t;

static _Thread_local test_buffer_t *test_buffers;

static const test_memory_t *test_memory_of(const test_buffer_t *buffer)
{
    return (buffer->node == NULL) ? buffer->memory : test_here(buffer->memory);
}

static void test_alloc_command(void *arg)
{
    test_memory_of(arg)->alloc(arg);
}

static void test_free_command(void *arg)
{
    test_memory_of(arg)->free(arg);
}

test_buffer_t *
test_alloc(test_node_t *node, const test_memory_t *memory, size_t size)
{
    test_buffer_t made = {.node = node, .memory = memory, .size = size};
    test_buffer_t *buffer;

    TEST_CALL(node, test_alloc_command, &made);
    buffer = malloc(sizeof(*buffer));
    test_check(buffer != NULL);

    *buffer      = made;
    buffer->next = test_buffers;
    test_buffers = buffer;
    return buffer;
}

void test_free(test_buffer_t *buffer)
{
    test_buffer_t **link = &test_buffers;
    test_buffer_t copy   = *buffer;

    while (*link != buffer) {
        link = &(*link)->next;
    }

    *link = buffer->next;
    free(buffer);
    if (copy.memory != NULL) {
        TEST_CALL(copy.node, test_free_command, &copy);
    }
}

void test_free_all(void)
{
    while (test_buffers != NULL) {
        test_free(test_buffers);
    }
}

void test_free_all_in(const test_node_t *node)
{
    test_buffer_t *next;

    for (test_buffer_t *buffer = test_buffers; buffer != NULL; buffer = next) {
        next = buffer->next;
        if (buffer->node == node) {
            test_free(buffer);
        }
    }
}

void test_forget_buffers(const test_node_t *node)
{
    for (test_buffer_t *buffer = test_buffers; buffer != NULL;
         buffer                = buffer->next) {
        if (buffer->node == node) {
            buffer->memory = NULL;
        }
    }
}

test_range_t
test_range(const test_buffer_t *buffer, size_t offset, size_t length)
{
    test_compare(offset + length, <=, buffer->size);
    return (test_range_t){buffer, offset, length};
}

uint64_t test_seed(void)
{
    static atomic_uint count;

    return ((uint64_t)getpid() << 32) | ++count;
}

/* "position" is a multiple of 8. No two words of a pattern are the same. */
__attribute__((no_sanitize("address", "thread", "undefined"))) static void
test_pattern_at(uint8_t *data, size_t length, uint64_t seed, size_t position)
{
    const uint64_t step = test_random(&seed) | 1;
    uint64_t word       = test_random(&seed) + (step * (position / 8));

    for (; length >= 8; length -= 8, data += 8, word += step) {
        memcpy(data, &word, 8);
    }

    memcpy(data, &word, length);
}

void test_pattern(void *data, size_t length, uint64_t seed)
{
    test_pattern_at(data, length, seed, 0);
}

/* Make what belongs at one piece of a range, with the guards that touch it.
 * Returns its size, and its offset in the buffer. */
static size_t test_piece_make(const test_buffer_order_t *order, size_t position,
                              uint8_t *data, size_t *offset_p)
{
    uint64_t guard = (uintptr_t)order->buffer.address ^
                     ((uint64_t)getpid() << 40);
    size_t length = ucs_min(order->length - position, TEST_PIECE);
    size_t room   = order->buffer.size - order->offset - order->length;
    size_t before = (position == 0) ? ucs_min(order->offset, TEST_GUARD) : 0;
    size_t after  = (position + length == order->length) ?
                            ucs_min(room, TEST_GUARD) :
                            0;

    test_pattern(data, before, guard + order->offset);
    test_pattern_at(data + before, length, order->seed, position);
    test_pattern(data + before + length, after, ~guard + order->offset);
    *offset_p = order->offset + position - before;
    return before + length + after;
}

static size_t test_piece_room(const test_buffer_order_t *order)
{
    return ucs_min(order->length, TEST_PIECE) + ((size_t)2 * TEST_GUARD);
}

static void test_fill_command(void *arg)
{
    const test_buffer_order_t *order = arg;
    uint8_t *data                    = malloc(test_piece_room(order));
    size_t position                  = 0;
    size_t offset, size;

    test_check(data != NULL);
    do {
        size = test_piece_make(order, position, data, &offset);
        test_memory_of(&order->buffer)
                ->write(&order->buffer, offset, data, size);
        position += TEST_PIECE;
    } while (position < order->length);

    free(data);
}

static void test_verify_command(void *arg)
{
    const test_buffer_order_t *order = arg;
    const test_memory_t *memory      = test_memory_of(&order->buffer);
    size_t room                      = test_piece_room(order);
    uint8_t *wanted                  = malloc(2 * room);
    size_t position                  = 0;
    size_t offset, size, i;
    uint8_t *found;

    test_check(wanted != NULL);
    found = wanted + room;
    do {
        size = test_piece_make(order, position, wanted, &offset);
        memory->read(&order->buffer, offset, found, size);
        if (memcmp(wanted, found, size) != 0) {
            for (i = 0; wanted[i] == found[i]; ++i) {
            }

            free(wanted);
            test_fail("wrong byte at %zd of %zu, from offset %zu in %s memory",
                      (ssize_t)(offset + i - order->offset), order->length,
                      order->offset, memory->name);
        }

        position += TEST_PIECE;
    } while (position < order->length);

    free(wanted);
}

void test_fill(test_range_t range, uint64_t seed)
{
    test_buffer_order_t order = {*range.buffer, range.offset, range.length,
                                 seed};

    TEST_CALL(range.buffer->node, test_fill_command, &order);
}

test_range_t test_filled(test_node_t *node, const test_memory_t *memory,
                         size_t size, uint64_t seed)
{
    test_range_t range = test_whole(test_alloc(node, memory, size));

    test_fill(range, seed);
    return range;
}

void test_verify(test_range_t range, uint64_t seed)
{
    test_buffer_order_t order = {*range.buffer, range.offset, range.length,
                                 seed};

    TEST_CALL(range.buffer->node, test_verify_command, &order);
}

static void test_host_alloc(test_buffer_t *buffer)
{
    buffer->address = malloc(buffer->size);
    test_check(buffer->address != NULL);
}

static void test_host_free(test_buffer_t *buffer)
{
    free(buffer->address);
}

static void test_host_write(const test_buffer_t *buffer, size_t offset,
                            const void *data, size_t length)
{
    memcpy((char *)buffer->address + offset, data, length);
}

static void test_host_read(const test_buffer_t *buffer, size_t offset,
                           void *data, size_t length)
{
    memcpy(data, (char *)buffer->address + offset, length);
}

const test_memory_t test_memory_host = {"host", test_host_alloc, test_host_free,
                                        test_host_write, test_host_read};

static void test_vulkan_alloc(test_buffer_t *buffer)
{
    test_ok(vkrdma_alloc(buffer->size, &buffer->address));
}

static void test_vulkan_free(test_buffer_t *buffer)
{
    test_ok(vkrdma_free(buffer->address));
}

static void test_vulkan_write(const test_buffer_t *buffer, size_t offset,
                              const void *data, size_t length)
{
    test_ok(vkrdma_memcpy((char *)buffer->address + offset, data, length));
}

static void test_vulkan_read(const test_buffer_t *buffer, size_t offset,
                             void *data, size_t length)
{
    test_ok(vkrdma_memcpy(data, (char *)buffer->address + offset, length));
}

const test_memory_t test_memory_vulkan = {"vulkan", test_vulkan_alloc,
                                          test_vulkan_free, test_vulkan_write,
                                          test_vulkan_read};
