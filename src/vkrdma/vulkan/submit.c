/*
 * The barriers around a batch.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/submit.h"

const vkrdma_vk_use_t vkrdma_vk_transfers = {
        VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT,
        VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT};

ucs_status_t
vkrdma_vk_begin(const vkrdma_vk_context_t *context, VkCommandBuffer commands)
{
    static const VkCommandBufferBeginInfo begin = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
            .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
    };

    return vkrdma_vk_check(context->vk.BeginCommandBuffer(commands, &begin),
                           "vkBeginCommandBuffer");
}

VkBufferMemoryBarrier vkrdma_vk_shared_range(const vkrdma_vk_use_t *use,
                                             uint32_t family, VkBuffer buffer,
                                             size_t offset, size_t length)
{
    return (VkBufferMemoryBarrier){
            .sType               = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
            .dstAccessMask       = use->access,
            .srcQueueFamilyIndex = VK_QUEUE_FAMILY_EXTERNAL,
            .dstQueueFamilyIndex = family,
            .buffer              = buffer,
            .offset              = offset,
            .size                = length,
    };
}

void vkrdma_vk_barrier(const vkrdma_vk_context_t *context,
                       VkCommandBuffer commands, const vkrdma_vk_use_t *use,
                       uint32_t count, const VkBufferMemoryBarrier *ranges)
{
    const VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                 use->writes, use->access};

    context->vk.CmdPipelineBarrier(commands, use->stages, use->stages, 0, 1,
                                   &all, count, ranges, 0, NULL);
}

/* It takes two barriers, since one that transfers ownership may not name the
 * host stage. */
ucs_status_t vkrdma_vk_end(const vkrdma_vk_context_t *context,
                           VkCommandBuffer commands, const vkrdma_vk_use_t *use,
                           uint32_t count, VkBufferMemoryBarrier *ranges)
{
    const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     use->writes, VK_ACCESS_HOST_READ_BIT};

    for (VkBufferMemoryBarrier *range = ranges; range < (ranges + count);
         ++range) {
        range->srcAccessMask       = use->writes;
        range->dstAccessMask       = 0;
        range->srcQueueFamilyIndex = range->dstQueueFamilyIndex;
        range->dstQueueFamilyIndex = VK_QUEUE_FAMILY_EXTERNAL;
    }

    context->vk.CmdPipelineBarrier(commands, use->stages,
                                   VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host,
                                   0, NULL, 0, NULL);
    if (count != 0) {
        context->vk.CmdPipelineBarrier(commands, use->stages,
                                       VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 0,
                                       0, NULL, count, ranges, 0, NULL);
    }
    return vkrdma_vk_check(context->vk.EndCommandBuffer(commands),
                           "vkEndCommandBuffer");
}

ucs_status_t vkrdma_vk_wait_lost(const vkrdma_vk_context_t *context,
                                 VkQueue queue, vkrdma_lock_t *lock)
{
    vkrdma_lock(lock);
    (void)context->vk.QueueWaitIdle(queue);
    vkrdma_unlock(lock);
    return UCS_ERR_IO_ERROR;
}
