/*
 * Device memory with a buffer bound to it, allocated or imported on any device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_MEMORY_H_
#define VKRDMA_VK_MEMORY_H_

#include "mem/block.h"
#include "vulkan/device.h"

/* The queue engine's view of a block. Either handle may be missing. */
typedef struct vkrdma_vk_memory {
    vkrdma_vk_context_t *context;
    VkDeviceMemory handle;
    VkDeviceSize size;
    uint32_t type;
    VkBuffer buffer;
    VkDeviceSize buffer_size;
    int has_address; /* Its buffers may have device addresses */
    int external;    /* Other devices own it in turns */
} vkrdma_vk_memory_t;

/* How to allocate; see plan.h. */
typedef struct vkrdma_vk_plan {
    VkExternalMemoryHandleTypeFlags handle_types;
    VkMemoryPropertyFlags properties; /* Required of the type */
    int dedicated;
    VkDeviceSize granularity;
} vkrdma_vk_plan_t;

/* Whether a Vulkan block's memory type has these properties. A peer may have
 * named a type that does not exist. */
static inline int vkrdma_vk_block_has(const vkrdma_vk_physical_t *physical,
                                      const vkrdma_block_t *block,
                                      VkMemoryPropertyFlags flags)
{
    uint32_t type = block->handle.vulkan.memory_type;

    return (type < physical->memory.memoryTypeCount) &&
           vkrdma_vk_type_has(physical, type, flags);
}

/* None of these logs an error. On failure they may leave a part made, which
 * vkrdma_vk_memory_free() takes away. */

ucs_status_t vkrdma_vk_buffer_new(const vkrdma_vk_context_t *context,
                                  VkExternalMemoryHandleTypeFlags handle_types,
                                  VkDeviceSize size, VkBufferUsageFlags usage,
                                  VkBuffer *buffer_p,
                                  VkMemoryRequirements *requirements);

/* The best memory type among "types" that has the properties. */
uint32_t vkrdma_vk_memory_type(const vkrdma_vk_physical_t *physical,
                               uint32_t types,
                               VkMemoryPropertyFlags properties);

/* Allocate at least "size" bytes, with a buffer over them. */
ucs_status_t
vkrdma_vk_memory_allocate(vkrdma_vk_context_t *context,
                          const vkrdma_vk_plan_t *plan, VkDeviceSize size,
                          VkBufferUsageFlags usage, vkrdma_vk_memory_t *memory);

/* vkAllocateMemory for memory->context, ->size and ->type, with a pNext chain,
 * for buffers of a usage, and dedicated to memory->buffer if so asked. */
ucs_status_t vkrdma_vk_memory_commit(vkrdma_vk_memory_t *memory,
                                     const void *chain,
                                     VkBufferUsageFlags usage, int dedicated);

/* Bind memory->buffer to the start of the memory. */
ucs_status_t vkrdma_vk_memory_bind(const vkrdma_vk_memory_t *memory);

ucs_status_t
vkrdma_vk_memory_map(const vkrdma_vk_memory_t *memory, void **address_p);

void vkrdma_vk_memory_free(vkrdma_vk_memory_t *memory);

/* A new close-on-exec fd of one handle type. */
ucs_status_t vkrdma_vk_memory_export(const vkrdma_vk_context_t *context,
                                     VkDeviceMemory memory, uint32_t fd_type,
                                     int *fd_p);

/* Fill the handle of a block for memory that has these handle types. */
void vkrdma_vk_memory_describe(vkrdma_block_t *block,
                               const vkrdma_vk_physical_t *physical,
                               VkExternalMemoryHandleTypeFlags handle_types,
                               uint32_t type);

/* Set block->rdma_address if the memory was allocated for one. */
ucs_status_t vkrdma_vk_memory_locate(vkrdma_block_t *block,
                                     const vkrdma_vk_context_t *context,
                                     VkDeviceMemory memory);

#endif
