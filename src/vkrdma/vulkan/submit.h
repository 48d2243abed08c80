/*
 * What the batches of the transfer queue and of the shaders have in common.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_SUBMIT_H_
#define VKRDMA_VK_SUBMIT_H_

#include "vulkan/memory.h"

/* What a batch does to its ranges, on a queue of some family */
typedef struct vkrdma_vk_use {
    VkPipelineStageFlags stages;
    VkAccessFlags writes, access;
} vkrdma_vk_use_t;

extern const vkrdma_vk_use_t vkrdma_vk_transfers;

ucs_status_t
vkrdma_vk_begin(const vkrdma_vk_context_t *context, VkCommandBuffer commands);

/* A range that other devices share, ready to be acquired. */
VkBufferMemoryBarrier vkrdma_vk_shared_range(const vkrdma_vk_use_t *use,
                                             uint32_t family, VkBuffer buffer,
                                             size_t offset, size_t length);

/* Order what follows after all earlier uses, and acquire some ranges. */
void vkrdma_vk_barrier(const vkrdma_vk_context_t *context,
                       VkCommandBuffer commands, const vkrdma_vk_use_t *use,
                       uint32_t count, const VkBufferMemoryBarrier *ranges);

/* Show the bytes to the host, release those ranges, and end the commands. */
ucs_status_t vkrdma_vk_end(const vkrdma_vk_context_t *context,
                           VkCommandBuffer commands, const vkrdma_vk_use_t *use,
                           uint32_t count, VkBufferMemoryBarrier *ranges);

/* A lost device may never tell of a batch's end. Only a wait is sure to end,
 * and only then may its memory be freed. Returns UCS_ERR_IO_ERROR. */
ucs_status_t vkrdma_vk_wait_lost(const vkrdma_vk_context_t *context,
                                 VkQueue queue, vkrdma_lock_t *lock);

#endif
