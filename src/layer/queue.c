/*
 * The library calls the layers below ours directly, since those above know
 * neither the spare queue nor the added extensions. These are the calls that
 * need more than that.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "queue.h"

/* The loader does this for the objects that the program gets. */
static VkResult
layer_AllocateCommandBuffers(VkDevice handle,
                             const VkCommandBufferAllocateInfo *info,
                             VkCommandBuffer *commands)
{
    const layer_device_t *device = layer_device_of(handle);
    VkResult result = device->AllocateCommandBuffers(handle, info, commands);

    for (uint32_t i = 0;
         (result == VK_SUCCESS) && (i < info->commandBufferCount); ++i) {
        result = device->set_loader_data(handle, commands[i]);
    }
    return result;
}

/* It must leave the spare queue to the library, whose reduction may be what the
 * program's queues are waiting for. */
VkResult layer_DeviceWaitIdle(VkDevice handle)
{
    const layer_device_t *device = layer_device_of(handle);
    VkResult result              = VK_SUCCESS;

    if (device->super.spare_queue == NULL) {
        return device->DeviceWaitIdle(handle);
    }

    for (uint32_t i = 0; (i < device->queue_count) && (result == VK_SUCCESS);
         ++i) {
        result = device->QueueWaitIdle(device->queues[i]);
    }
    return result;
}

static PFN_vkVoidFunction
layer_queue_get_proc(VkDevice handle, const char *name)
{
    return !strcmp(name, "vkAllocateCommandBuffers") ?
                   (PFN_vkVoidFunction)layer_AllocateCommandBuffers :
                   layer_device_of(handle)->get_proc(handle, name);
}

/* NULL if the loader refuses it. */
static VkQueue layer_queue_get(const layer_device_t *device,
                               const VkDeviceQueueCreateInfo *family,
                               uint32_t index)
{
    const VkDeviceQueueInfo2 info = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_INFO_2,
                                     NULL, family->flags,
                                     family->queueFamilyIndex, index};
    VkDevice handle               = device->super.handle;
    VkQueue queue;

    if (info.flags == 0) {
        device->GetDeviceQueue(handle, info.queueFamilyIndex, index, &queue);
    } else {
        device->GetDeviceQueue2(handle, &info, &queue);
    }
    return (device->set_loader_data(handle, queue) == VK_SUCCESS) ? queue :
                                                                    NULL;
}

uint32_t layer_queue_count(const VkDeviceCreateInfo *info)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < info->queueCreateInfoCount; ++i) {
        count += info->pQueueCreateInfos[i].queueCount;
    }
    return count;
}

void layer_queue_open(layer_device_t *device, const VkDeviceCreateInfo *info)
{
    const VkDeviceQueueCreateInfo *family = info->pQueueCreateInfos;

    device->super.get_proc = layer_queue_get_proc;
    if (device->spare_family.queueCount == 0) {
        return;
    }

    for (; family < info->pQueueCreateInfos + info->queueCreateInfoCount;
         ++family) {
        for (uint32_t i = 0; i < family->queueCount; ++i) {
            device->queues[device->queue_count] = layer_queue_get(device,
                                                                  family, i);
            if (device->queues[device->queue_count++] == NULL) {
                return;
            }
        }
    }
    device->super.spare_queue = layer_queue_get(device, &device->spare_family,
                                                0);
}
