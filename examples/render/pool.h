/*
 * A Vulkan Memory Allocator pool whose buffers have addresses for MPI.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EXAMPLES_POOL_H_
#define EXAMPLES_POOL_H_

#include "../common/gpu.h"

#include <vk_mem_alloc.h>

#define POOL_BLOCKS_MAX 32

typedef struct {
    vkrdma_vk_device_h device;
    vkrdma_vk_pool_attr_t attr;
    VkBufferUsageFlags usage;
    VmaAllocator allocator; /* Fit for the program's images too */
    VmaPool pool;
    struct {
        VkDeviceMemory memory; /* VK_NULL_HANDLE in a free entry */
        void *address;
    } blocks[POOL_BLOCKS_MAX];
} pool_t;

typedef struct {
    VkBuffer buffer;
    VmaAllocation allocation;
    void *address;
} pool_buffer_t;

/* The pool must not move while it is open. */
void pool_open(pool_t *pool, const gpu_t *gpu, VkBufferUsageFlags usage);
void pool_close(pool_t *pool);
pool_buffer_t pool_buffer_create(pool_t *pool, VkDeviceSize size);
void pool_buffer_destroy(pool_t *pool, pool_buffer_t *buffer);

#endif
