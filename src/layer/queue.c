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

/* The program cannot know that its vkDeviceWaitIdle uses the spare queue. */
static void layer_queue_lock(layer_device_t *device, VkQueue queue)
{
    if (queue == device->super.spare_queue) {
        pthread_mutex_lock(&device->spare_lock);
    }
}

static void layer_queue_unlock(layer_device_t *device, VkQueue queue)
{
    if (queue == device->super.spare_queue) {
        pthread_mutex_unlock(&device->spare_lock);
    }
}

static VkResult layer_QueueSubmit(VkQueue queue, uint32_t count,
                                  const VkSubmitInfo *submits, VkFence fence)
{
    layer_device_t *device = layer_device_of(queue);
    VkResult result;

    layer_queue_lock(device, queue);
    result = device->QueueSubmit(queue, count, submits, fence);
    layer_queue_unlock(device, queue);
    return result;
}

static VkResult layer_QueueWaitIdle(VkQueue queue)
{
    layer_device_t *device = layer_device_of(queue);
    VkResult result;

    layer_queue_lock(device, queue);
    result = device->QueueWaitIdle(queue);
    layer_queue_unlock(device, queue);
    return result;
}

VkResult layer_DeviceWaitIdle(VkDevice handle)
{
    layer_device_t *device = layer_device_of(handle);
    VkResult result;

    pthread_mutex_lock(&device->spare_lock);
    result = device->DeviceWaitIdle(handle);
    pthread_mutex_unlock(&device->spare_lock);
    return result;
}

static PFN_vkVoidFunction
layer_queue_get_proc(VkDevice handle, const char *name)
{
#define LAYER_HOOK(_name) \
    if (!strcmp(name, "vk" #_name)) { \
        return (PFN_vkVoidFunction)layer_##_name; \
    }

    LAYER_LIBRARY_HOOKS(LAYER_HOOK)
    return layer_device_of(handle)->get_proc(handle, name);
}

void layer_queue_open(layer_device_t *device)
{
    const VkDeviceQueueCreateInfo *spare = &device->spare_family;
    VkDevice handle                      = device->super.handle;
    PFN_vkGetDeviceQueue get_queue;
    VkQueue queue;

    device->super.get_proc = layer_queue_get_proc;
    if (spare->queueCount == 0) {
        return;
    }

    get_queue = (PFN_vkGetDeviceQueue)device->get_proc(handle,
                                                       "vkGetDeviceQueue");
    get_queue(handle, spare->queueFamilyIndex, 0, &queue);
    if (device->set_loader_data(handle, queue) == VK_SUCCESS) {
        device->super.spare_queue = queue;
    }
}
