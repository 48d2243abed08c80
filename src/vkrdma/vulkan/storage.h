/*
 * The shader engine's view of a block: a storage buffer over it, on each device
 * that has needed one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_STORAGE_H_
#define VKRDMA_VK_STORAGE_H_

#include "vulkan/compute.h"
#include "vulkan/import.h"

/* The engine's prepare, attach and detach. */
void vkrdma_vk_storage_prepare(vkrdma_block_t *block);
ucs_status_t vkrdma_vk_storage_attach(vkrdma_block_t *block, void **view_p);
void vkrdma_vk_storage_detach(vkrdma_block_t *block, void *view);

/* A view's buffer on a queue's device. It needs the lock of that queue's GPU,
 * and logs no error. */
ucs_status_t vkrdma_vk_storage_get(void *view, vkrdma_vk_compute_t *compute,
                                   const vkrdma_vk_memory_t **memory_p);

/* The bytes of a block that a shader reaches, since it reads whole words. */
static inline size_t vkrdma_vk_storage_size(const vkrdma_block_t *block)
{
    return vkrdma_align_down(vkrdma_vk_is_dedicated(block) ?
                                     block->handle.vulkan.dedicated_size :
                                     block->size,
                             sizeof(uint32_t));
}

#endif
