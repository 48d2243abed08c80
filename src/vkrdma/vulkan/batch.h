/*
 * Batches of launches, from one thread at a time to one compute queue.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_BATCH_H_
#define VKRDMA_VK_BATCH_H_

#include "vulkan/kernel.h"

#define VKRDMA_VK_BATCH_RING     4
#define VKRDMA_VK_BATCH_LAUNCHES 64

/* Its end is told by a fence, since a lender may lack timeline semaphores. */
typedef struct {
    VkCommandBuffer commands;
    VkFence fence;
    VkDescriptorSet sets[VKRDMA_VK_BATCH_LAUNCHES];
    unsigned moves;
    ucs_status_t status; /* Of the submission */
} vkrdma_vk_launch_batch_t;

/* It starts as zeros, and ends by vkrdma_vk_tenant_leave() while idle. */
typedef struct vkrdma_vk_batcher {
    vkrdma_vk_tenant_t super;
    VkCommandPool command_pool;
    VkDescriptorPool descriptor_pool;

    /* Submitted batches: a ring that counts up for ever */
    unsigned head, tail;
    vkrdma_vk_launch_batch_t batches[VKRDMA_VK_BATCH_RING];

    /* The next batch */
    unsigned move_count, launch_count;
    vkrdma_vk_launch_t launches[VKRDMA_VK_BATCH_LAUNCHES];
} vkrdma_vk_batcher_t;

/* These two need the lock of the queue's GPU, and log no error. */

/* Turn to a queue. UCS_ERR_NO_RESOURCE while it has moves on another. */
ucs_status_t
vkrdma_vk_batcher_use(vkrdma_vk_batcher_t *self, vkrdma_vk_compute_t *compute);

/* Take a move, which runs after all earlier ones. It may be longer than a
 * launch. UCS_ERR_NO_RESOURCE means full for now. */
ucs_status_t
vkrdma_vk_batcher_add(vkrdma_vk_batcher_t *self, vkrdma_vk_launch_t move);

/* As an engine's progress. */
ucs_status_t
vkrdma_vk_batcher_progress(vkrdma_vk_batcher_t *self, unsigned *count_p);

#endif
