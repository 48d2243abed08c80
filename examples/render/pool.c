/*
 * The recipe for Vulkan Memory Allocator: allocate as the library advises,
 * register each block on first use, and deregister it when VMA frees it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pool.h"

#include <err.h>
#include <stdlib.h>

#define POOL_BLOCK_SIZE (16 << 20)

static VkDeviceSize pool_round_up(const pool_t *pool, VkDeviceSize size)
{
    VkDeviceSize unit = pool->attr.granularity;

    return (size + unit - 1) / unit * unit;
}

static int pool_find(const pool_t *pool, VkDeviceMemory memory)
{
    for (int i = 0; i < POOL_BLOCKS_MAX; ++i) {
        if (pool->blocks[i].memory == memory) {
            return i;
        }
    }

    return -1;
}

/* VMA calls this before every vkFreeMemory. */
static void pool_on_free(VmaAllocator allocator, uint32_t type,
                         VkDeviceMemory memory, VkDeviceSize size, void *arg)
{
    pool_t *pool = arg;
    int i        = pool_find(pool, memory);

    if (i >= 0) {
        RDMA_CHECK(vkrdma_deregister(pool->blocks[i].address));
        pool->blocks[i].memory = VK_NULL_HANDLE;
    }
}

void pool_open(pool_t *pool, const gpu_t *gpu, VkBufferUsageFlags usage)
{
    VmaDeviceMemoryCallbacks callbacks = {.pfnFree   = pool_on_free,
                                          .pUserData = pool};
    VmaAllocatorCreateInfo allocator   = {.physicalDevice         = gpu->physical,
                                          .device                 = gpu->device,
                                          .pDeviceMemoryCallbacks = &callbacks,
                                          .instance               = gpu->instance,
                                          .vulkanApiVersion = VK_API_VERSION_1_1};
    VmaPoolCreateInfo info             = {0};

    /* Dedicated memory can be copied only as its buffer allows */
    usage |= VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
             VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    *pool                 = (pool_t){.device = gpu->rdma, .usage = usage};
    pool->attr.field_mask = VKRDMA_VK_POOL_ATTR_FIELD_MEMORY_TYPE |
                            VKRDMA_VK_POOL_ATTR_FIELD_CHAINS |
                            VKRDMA_VK_POOL_ATTR_FIELD_NIC_RULES;
    RDMA_CHECK(vkrdma_vk_pool_query(pool->device, usage, &pool->attr));

    /* VMA makes dedicated allocations only in a pool with no block size */
    info.memoryTypeIndex     = pool->attr.memory_type_index;
    info.pMemoryAllocateNext = pool->attr.allocate_next;
    if (!pool->attr.dedicated) {
        info.blockSize = pool_round_up(pool, POOL_BLOCK_SIZE);
    }

    GPU_CHECK(vmaCreateAllocator(&allocator, &pool->allocator));
    GPU_CHECK(vmaCreatePool(pool->allocator, &info, &pool->pool));
}

void pool_close(pool_t *pool)
{
    vmaDestroyPool(pool->allocator, pool->pool);
    vmaDestroyAllocator(pool->allocator);
}

/* Tell the library how VMA has allocated the block that holds a buffer. */
static void *pool_register(const pool_t *pool, const VmaAllocationInfo2 *where,
                           VkBuffer buffer, const VkBufferCreateInfo *info)
{
    VkMemoryDedicatedAllocateInfo dedicated = {
            .sType  = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
            .pNext  = pool->attr.allocate_next,
            .buffer = buffer};
    VkMemoryAllocateInfo allocate = {
            .sType           = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
            .pNext           = pool->attr.allocate_next,
            .allocationSize  = where->blockSize,
            .memoryTypeIndex = where->allocationInfo.memoryType};
    vkrdma_vk_memory_params_t params = {
            .memory        = where->allocationInfo.deviceMemory,
            .allocate_info = &allocate};
    void *address;

    if (where->dedicatedMemory) {
        allocate.pNext          = &dedicated;
        params.field_mask       = VKRDMA_VK_MEMORY_FIELD_DEDICATED_BUFFER;
        params.dedicated_buffer = info;
    }

    RDMA_CHECK(vkrdma_vk_register(pool->device, &params, &address));
    return address;
}

pool_buffer_t pool_buffer_create(pool_t *pool, VkDeviceSize size)
{
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .pNext = pool->attr.buffer_next,
                               .size  = size,
                               .usage = pool->usage};
    VmaAllocationCreateInfo wish = {.pool = pool->pool};
    VmaAllocationInfo2 where;
    pool_buffer_t result;
    int i;

    if (pool->attr.dedicated) {
        wish.flags = VMA_ALLOCATION_CREATE_DEDICATED_MEMORY_BIT;
        info.size  = pool_round_up(pool, size);
    }

    GPU_CHECK(vmaCreateBuffer(pool->allocator, &info, &wish, &result.buffer,
                              &result.allocation, NULL));
    vmaGetAllocationInfo2(pool->allocator, result.allocation, &where);

    i = pool_find(pool, where.allocationInfo.deviceMemory);
    if (i < 0) {
        i = pool_find(pool, VK_NULL_HANDLE);
        if (i < 0) {
            errx(EXIT_FAILURE, "the pool is full: raise POOL_BLOCKS_MAX");
        }
        pool->blocks[i].memory  = where.allocationInfo.deviceMemory;
        pool->blocks[i].address = pool_register(pool, &where, result.buffer,
                                                &info);
    }

    result.address = (char *)pool->blocks[i].address +
                     where.allocationInfo.offset;
    return result;
}

void pool_buffer_destroy(pool_t *pool, pool_buffer_t *buffer)
{
    vmaDestroyBuffer(pool->allocator, buffer->buffer, buffer->allocation);
}
