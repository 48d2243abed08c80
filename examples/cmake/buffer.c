/*
 * A buffer as any Vulkan 1.0 program or library makes it. Nothing here knows of
 * vk_rdma or of external memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "buffer.h"

#include <err.h>
#include <stdlib.h>

#define CHECK(_call) \
    do { \
        if ((_call) < VK_SUCCESS) { \
            errx(EXIT_FAILURE, "%s failed", #_call); \
        } \
    } while (0)

static VkPhysicalDevice buffer_open_device(buffer_t *self)
{
    const float priority          = 1;
    VkInstanceCreateInfo instance = {
            .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO};
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount       = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo device     = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .queueCreateInfoCount = 1,
                                     .pQueueCreateInfos    = &queue};
    VkPhysicalDevice physical;
    uint32_t count = 1;

    CHECK(vkCreateInstance(&instance, NULL, &self->instance));
    CHECK(vkEnumeratePhysicalDevices(self->instance, &count, &physical));
    if (count == 0) {
        errx(EXIT_FAILURE, "Vulkan has no device");
    }

    CHECK(vkCreateDevice(physical, &device, NULL, &self->device));
    return physical;
}

buffer_t buffer_create(VkDeviceSize size)
{
    VkBufferCreateInfo info     = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                   .size  = size,
                                   .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    VkMemoryAllocateInfo memory = {
            .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO};
    VkPhysicalDeviceMemoryProperties types;
    VkMemoryRequirements needs;
    buffer_t self;

    vkGetPhysicalDeviceMemoryProperties(buffer_open_device(&self), &types);
    CHECK(vkCreateBuffer(self.device, &info, NULL, &self.handle));
    vkGetBufferMemoryRequirements(self.device, self.handle, &needs);

    /* Vulkan promises a device-local type for such a buffer. */
    while (!(needs.memoryTypeBits & (1u << memory.memoryTypeIndex)) ||
           !(types.memoryTypes[memory.memoryTypeIndex].propertyFlags &
             VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT)) {
        ++memory.memoryTypeIndex;
    }

    memory.allocationSize = needs.size;
    CHECK(vkAllocateMemory(self.device, &memory, NULL, &self.memory));
    CHECK(vkBindBufferMemory(self.device, self.handle, self.memory, 0));
    return self;
}

void buffer_destroy(const buffer_t *self)
{
    vkDestroyBuffer(self->device, self->handle, NULL);
    vkFreeMemory(self->device, self->memory, NULL);
    vkDestroyDevice(self->device, NULL);
    vkDestroyInstance(self->instance, NULL);
}
