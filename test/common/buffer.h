/*
 * Buffers in any kind of memory and in any node, and the patterns that show
 * whether every byte arrived and no other changed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_BUFFER_H_
#define TEST_BUFFER_H_

#include "common/case.h"

/* Bytes watched on each side of a range, as far as the buffer has them. */
#define TEST_GUARD 256

typedef struct test_buffer test_buffer_t;

/* A kind of memory: a static object, whose functions run in the node. */
typedef struct test_memory {
    const char *name;
    /* Set buffer->address for buffer->size bytes, and buffer->state at will */
    void (*alloc)(test_buffer_t *buffer);
    void (*free)(test_buffer_t *buffer);
    void (*write)(const test_buffer_t *buffer, size_t offset, const void *data,
                  size_t length);
    void (*read)(const test_buffer_t *buffer, size_t offset, void *data,
                 size_t length);
} test_memory_t;

struct test_buffer {
    test_node_t *node;
    const test_memory_t *memory;
    size_t size;
    void *address; /* In the node */
    void *state;   /* In the node */
    test_buffer_t *next;
};

typedef struct test_range {
    const test_buffer_t *buffer;
    size_t offset;
    size_t length;
} test_range_t;

extern const test_memory_t test_memory_host;
/* From vkrdma_alloc(); filled and read with vkrdma_memcpy() */
extern const test_memory_t test_memory_vulkan;

/* These are filled and read through the test's own VkDevice. */
extern const test_memory_t test_memory_vk_buffer; /* vkrdma_vk_buffer_create */
extern const test_memory_t test_memory_vk_opened; /* vkrdma_vk_buffer_open */
extern const test_memory_t test_memory_vk_memory; /* vkrdma_vk_register */
extern const test_memory_t test_memory_vk_dedicated; /* The same, dedicated */
extern const test_memory_t test_memory_vk_fd;        /* vkrdma_vk_register_fd */

/* A buffer lasts until test_free(), the end of the case or that of its node. */
test_buffer_t *
test_alloc(test_node_t *node, const test_memory_t *memory, size_t size);
void test_free(test_buffer_t *buffer);

/* Have a node's next Vulkan buffers take the lowest addresses that are free. */
void test_reuse_addresses(test_node_t *node);

/* Free those that this thread asked for. */
void test_free_all(void);

test_range_t
test_range(const test_buffer_t *buffer, size_t offset, size_t length);

static inline test_range_t test_whole(const test_buffer_t *buffer)
{
    return test_range(buffer, 0, buffer->size);
}

static inline void *test_address(test_range_t range)
{
    return (char *)range.buffer->address + range.offset;
}

/* A seed that this process has not used yet. */
uint64_t test_seed(void);

/* Bytes that depend on the seed and on their position. */
void test_pattern(void *data, size_t length, uint64_t seed);

/* Write the pattern into a range, and guards of its own on both sides. */
void test_fill(test_range_t range, uint64_t seed);

/* A new buffer, all of which is filled. */
test_range_t test_filled(test_node_t *node, const test_memory_t *memory,
                         size_t size, uint64_t seed);

/* The range, filled before, must hold this pattern between intact guards. */
void test_verify(test_range_t range, uint64_t seed);

#endif
