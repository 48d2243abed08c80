/*
 * Importing a block, by its fd, into any device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_IMPORT_H_
#define VKRDMA_VK_IMPORT_H_

#include "vulkan/memory.h"

static inline int vkrdma_vk_is_dedicated(const vkrdma_block_t *block)
{
    return (block->handle.type == VKRDMA_HANDLE_VULKAN_FD) &&
           (block->handle.vulkan.dedicated_size != 0);
}

/* All of these come after vkrdma_vk_alias_prepare(), and log no error. On
 * failure they may leave a part made, which vkrdma_vk_memory_free() takes away.
 */

/* The handle type of a block's fd, if this device may import it. */
ucs_status_t vkrdma_vk_import_fd_type(const vkrdma_vk_context_t *context,
                                      const vkrdma_block_t *block,
                                      uint32_t *fd_type_p);

/* Import as memory->type, and dedicated to memory->buffer if so asked. */
ucs_status_t vkrdma_vk_import_memory(vkrdma_vk_context_t *context,
                                     vkrdma_block_t *block,
                                     VkBufferUsageFlags usage, int dedicated,
                                     vkrdma_vk_memory_t *memory);

/* Import the way the block was exported, with a buffer over all that one can
 * cover: like the exporter's if it is dedicated, or else for transfers. */
ucs_status_t vkrdma_vk_import_whole(vkrdma_vk_context_t *context,
                                    vkrdma_block_t *block,
                                    vkrdma_vk_memory_t *memory);

/* The same with a buffer for shaders too. Memory that is dedicated to any other
 * needs the verdict on VKRDMA_VK_ALIAS_UNDEDICATED. */
ucs_status_t vkrdma_vk_import_storage(vkrdma_vk_context_t *context,
                                      vkrdma_block_t *block,
                                      vkrdma_vk_memory_t *memory);

/* The type to import a block as, among "types", or VKRDMA_VK_NO_TYPE. */
uint32_t vkrdma_vk_import_type(const vkrdma_vk_context_t *context,
                               const vkrdma_block_t *block, uint32_t types);

#endif
