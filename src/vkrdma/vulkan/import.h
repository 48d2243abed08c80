/*
 * Importing a block, by its fd, into any device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_IMPORT_H_
#define VKRDMA_VK_IMPORT_H_

#include "vulkan/memory.h"

/* None of these logs an error. On failure they may leave a part made, which
 * vkrdma_vk_memory_free() takes away. */

/* The handle type of a block's fd; 0 if this device may not import it. */
uint32_t vkrdma_vk_import_fd_type(const vkrdma_vk_context_t *context,
                                  const vkrdma_block_t *block);

/* Import as memory->type, and dedicated to memory->buffer if so asked. */
ucs_status_t vkrdma_vk_import_memory(const vkrdma_vk_context_t *context,
                                     vkrdma_block_t *block,
                                     VkBufferUsageFlags usage, int dedicated,
                                     vkrdma_vk_memory_t *memory);

/* Import the way the block was exported, with a buffer over all that one can
 * cover. "usage" is for a block that is not dedicated to a buffer. */
ucs_status_t vkrdma_vk_import_whole(const vkrdma_vk_context_t *context,
                                    vkrdma_block_t *block,
                                    VkBufferUsageFlags usage,
                                    vkrdma_vk_memory_t *memory);

/* The type to import a block as, among "types", or VKRDMA_VK_NO_TYPE. */
uint32_t vkrdma_vk_import_type(const vkrdma_vk_context_t *context,
                               const vkrdma_block_t *block, uint32_t types);

#endif
