/*
 * The barriers with which the application hands a range over, and takes it
 * back.
 *
 * The library may copy a small message with the CPU. A barrier that transfers
 * ownership may not name the host stage, so each of the two takes a second one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/app.h"

#define VKRDMA_VK_ALL_COMMANDS VK_PIPELINE_STAGE_ALL_COMMANDS_BIT
#define VKRDMA_VK_ANY_ACCESS \
    (VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT)

static VkBufferMemoryBarrier
vkrdma_vk_barrier_of(const vkrdma_vk_range_t *range)
{
    return (VkBufferMemoryBarrier){
            .sType               = VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
            .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .buffer              = range->buffer,
            .offset              = range->offset,
            .size                = range->size};
}

static ucs_status_t vkrdma_vk_range_check(vkrdma_vk_device_h device,
                                          VkCommandBuffer commands,
                                          const vkrdma_vk_range_t *range)
{
    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(commands);
    VKRDMA_CHECK_ARG(range);
    VKRDMA_CHECK_ARG(range->buffer);
    VKRDMA_CHECK_ARG(range->size);
    if ((range->queue_family != VK_QUEUE_FAMILY_IGNORED) &&
        !vkrdma_vk_family_flags(device->super.physical, range->queue_family)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "%s has no queue family %u: pass that of the "
                           "command buffer's pool",
                           device->super.physical->gpu->name,
                           range->queue_family);
    }
    return UCS_OK;
}

static void vkrdma_vk_barrier_record(vkrdma_vk_device_h device,
                                     VkCommandBuffer commands,
                                     VkPipelineStageFlags before,
                                     VkPipelineStageFlags after,
                                     const VkBufferMemoryBarrier *barrier)
{
    device->super.vk.CmdPipelineBarrier(commands, before, after, 0, 0, NULL, 1,
                                        barrier, 0, NULL);
}

ucs_status_t vkrdma_vk_cmd_release(vkrdma_vk_device_h device,
                                   VkCommandBuffer commands,
                                   const vkrdma_vk_range_t *range)
{
    ucs_status_t status = vkrdma_vk_range_check(device, commands, range);
    VkBufferMemoryBarrier to_host, release;

    if (status != UCS_OK) {
        return status;
    }

    to_host               = vkrdma_vk_barrier_of(range);
    to_host.srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT;
    release               = to_host;
    to_host.dstAccessMask = VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
    vkrdma_vk_barrier_record(device, commands, VKRDMA_VK_ALL_COMMANDS,
                             VK_PIPELINE_STAGE_HOST_BIT, &to_host);

    release.srcQueueFamilyIndex = range->queue_family;
    release.dstQueueFamilyIndex = device->super.outside_family;
    vkrdma_vk_barrier_record(device, commands, VKRDMA_VK_ALL_COMMANDS,
                             VKRDMA_VK_ALL_COMMANDS, &release);
    return UCS_OK;
}

ucs_status_t vkrdma_vk_cmd_acquire(vkrdma_vk_device_h device,
                                   VkCommandBuffer commands,
                                   const vkrdma_vk_range_t *range)
{
    ucs_status_t status = vkrdma_vk_range_check(device, commands, range);
    VkBufferMemoryBarrier acquire, from_host;

    if (status != UCS_OK) {
        return status;
    }

    acquire                     = vkrdma_vk_barrier_of(range);
    acquire.dstAccessMask       = VKRDMA_VK_ANY_ACCESS;
    from_host                   = acquire;
    acquire.srcQueueFamilyIndex = device->super.outside_family;
    acquire.dstQueueFamilyIndex = range->queue_family;
    vkrdma_vk_barrier_record(device, commands, VKRDMA_VK_ALL_COMMANDS,
                             VKRDMA_VK_ALL_COMMANDS, &acquire);

    /* A submission covers only the host's writes that came before it. */
    from_host.srcAccessMask = VK_ACCESS_HOST_WRITE_BIT;
    vkrdma_vk_barrier_record(device, commands, VK_PIPELINE_STAGE_HOST_BIT,
                             VKRDMA_VK_ALL_COMMANDS, &from_host);
    return UCS_OK;
}
