/*
 * The test's own VkDevice, and copies on its queue.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "common/node.h"

#include <ucs/sys/math.h>

#include <stdlib.h>
#include <string.h>

#define TEST_STAGING_SIZE (5 * TEST_MIB)

static struct {
    test_device_t super;
    VkDeviceQueueCreateInfo queue_info;
    VkDeviceCreateInfo create_info;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    test_vk_memory_t staging;
    void *mapped;
} test_gpu;

static uint32_t test_memory_type(uint32_t bits, VkMemoryPropertyFlags wanted)
{
    VkPhysicalDeviceMemoryProperties memory;

    vkGetPhysicalDeviceMemoryProperties(test_gpu.super.params.physical_device,
                                        &memory);
    for (uint32_t i = 0; i < memory.memoryTypeCount; ++i) {
        if ((bits & (1u << i)) &&
            ((memory.memoryTypes[i].propertyFlags & wanted) == wanted)) {
            return i;
        }
    }

    test_fail("no memory type has the properties 0x%x", wanted);
}

static void test_vk_memory_make(test_vk_memory_t *memory, size_t size,
                                unsigned flags, VkMemoryPropertyFlags wanted)
{
    const VkFlags opaque = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT;
    VkMemoryRequirements needs;

    *memory = (test_vk_memory_t){
            .external_info =
                    {VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL,
                     opaque},
            .buffer_info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                            .size  = size,
                            .usage = TEST_VK_USAGE},
            .export_info = {VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO, NULL,
                            opaque},
            .dedicated_info =
                    {.sType = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO},
            .allocate_info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO},
            .params        = {.allocate_info = &memory->allocate_info}};

    if (flags & TEST_VK_TRANSFER_ONLY) {
        memory->buffer_info.usage &= ~VK_BUFFER_USAGE_STORAGE_BUFFER_BIT;
    }

    if (flags & TEST_VK_EXPORTABLE) {
        memory->buffer_info.pNext   = &memory->external_info;
        memory->allocate_info.pNext = &memory->export_info;
    }

    test_vk(vkCreateBuffer(test_gpu.device, &memory->buffer_info, NULL,
                           &memory->buffer));
    if (flags & TEST_VK_DEDICATED) {
        memory->dedicated_info.pNext  = memory->allocate_info.pNext;
        memory->dedicated_info.buffer = memory->buffer;
        memory->allocate_info.pNext   = &memory->dedicated_info;
        memory->params.field_mask     = VKRDMA_VK_MEMORY_FIELD_DEDICATED_BUFFER;
        memory->params.dedicated_buffer = &memory->buffer_info;
    }

    vkGetBufferMemoryRequirements(test_gpu.device, memory->buffer, &needs);
    memory->allocate_info.allocationSize = needs.size;
    memory->allocate_info.memoryTypeIndex =
            test_memory_type(needs.memoryTypeBits, wanted);
    test_vk(vkAllocateMemory(test_gpu.device, &memory->allocate_info, NULL,
                             &memory->params.memory));
    test_vk(vkBindBufferMemory(test_gpu.device, memory->buffer,
                               memory->params.memory, 0));
}

void test_vk_memory_create(test_vk_memory_t *memory, size_t size,
                           unsigned flags)
{
    test_device();
    test_vk_memory_make(memory, size, flags,
                        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

void test_vk_memory_destroy(test_vk_memory_t *memory)
{
    vkDestroyBuffer(test_gpu.device, memory->buffer, NULL);
    vkFreeMemory(test_gpu.device, memory->params.memory, NULL);
}

vkrdma_vk_fd_params_t test_vk_memory_export(const test_vk_memory_t *memory)
{
    PFN_vkGetMemoryFdKHR get_fd = (PFN_vkGetMemoryFdKHR)
            vkGetDeviceProcAddr(test_gpu.device, "vkGetMemoryFdKHR");
    VkMemoryGetFdInfoKHR info = {VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR, NULL,
                                 memory->params.memory,
                                 VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    vkrdma_vk_fd_params_t params = {
            .size              = memory->allocate_info.allocationSize,
            .memory_type_index = memory->allocate_info.memoryTypeIndex,
            .dedicated_buffer  = memory->params.dedicated_buffer};

    if (params.dedicated_buffer != NULL) {
        params.field_mask = VKRDMA_VK_FD_FIELD_DEDICATED_BUFFER;
    }

    test_vk(get_fd(test_gpu.device, &info, &params.fd));
    return params;
}

static void test_device_create(vkrdma_vk_device_params_t *params)
{
    static const float priority   = 1.0f;
    VkApplicationInfo application = {.sType =
                                             VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo instance = {
            .sType            = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
            .pApplicationInfo = &application};
    vkrdma_vk_requirements_t needs = {
            .field_mask = VKRDMA_VK_REQUIREMENTS_FIELD_EXTENSIONS |
                          VKRDMA_VK_REQUIREMENTS_FIELD_FEATURES};

    test_vk(vkCreateInstance(&instance, NULL, &params->instance));
    test_ok(vkrdma_vk_default_device(params->instance,
                                     &params->physical_device));
    test_ok(vkrdma_vk_requirements_query(params->instance,
                                         params->physical_device, &needs));

    /* Family 0 draws or computes on every driver, and so it copies */
    test_gpu.queue_info = (VkDeviceQueueCreateInfo){
            .sType            = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueCount       = 1,
            .pQueuePriorities = &priority};
    test_gpu.create_info =
            (VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 .pNext = needs.features,
                                 .queueCreateInfoCount  = 1,
                                 .pQueueCreateInfos     = &test_gpu.queue_info,
                                 .enabledExtensionCount = needs.extension_count,
                                 .ppEnabledExtensionNames = needs.extensions};
    params->create_info = &test_gpu.create_info;
    test_vk(vkCreateDevice(params->physical_device, params->create_info, NULL,
                           &params->device));
}

static void test_device_prepare_copies(void)
{
    VkCommandPoolCreateInfo pool = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
            .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    VkCommandBufferAllocateInfo commands = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandBufferCount = 1};

    vkGetDeviceQueue(test_gpu.device, 0, 0, &test_gpu.queue);
    test_vk(vkCreateCommandPool(test_gpu.device, &pool, NULL, &test_gpu.pool));
    commands.commandPool = test_gpu.pool;
    test_vk(vkAllocateCommandBuffers(test_gpu.device, &commands,
                                     &test_gpu.commands));

    test_vk_memory_make(&test_gpu.staging, TEST_STAGING_SIZE, 0,
                        VK_MEMORY_PROPERTY_HOST_COHERENT_BIT |
                                VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    test_vk(vkMapMemory(test_gpu.device, test_gpu.staging.params.memory, 0,
                        VK_WHOLE_SIZE, 0, &test_gpu.mapped));
}

static void test_device_destroy(void)
{
    test_ok(vkrdma_vk_device_detach(test_gpu.super.attached));
    test_vk_memory_destroy(&test_gpu.staging);
    vkDestroyCommandPool(test_gpu.device, test_gpu.pool, NULL);
    vkDestroyDevice(test_gpu.device, NULL);
    vkDestroyInstance(test_gpu.super.params.instance, NULL);
}

const test_device_t *test_device(void)
{
    test_device_t *device = &test_gpu.super;

    if (test_gpu.device == VK_NULL_HANDLE) {
        test_device_create(&device->params);
        test_gpu.device = device->params.device;
        vkGetPhysicalDeviceProperties(device->params.physical_device,
                                      &device->properties);
        test_ok(vkrdma_vk_device_attach(&device->params, &device->attached));
        test_device_prepare_copies();
        test_node_atexit(test_device_destroy);
    }

    return device;
}

void test_need_validation(void)
{
    VkLayerProperties layers[64];
    uint32_t count = TEST_COUNT(layers);

    test_check(vkEnumerateInstanceLayerProperties(&count, layers) >= 0);
    for (uint32_t i = 0; i < count; ++i) {
        if (!strcmp(layers[i].layerName, "VK_LAYER_KHRONOS_validation")) {
            return;
        }
    }

    test_skip("Vulkan's validation layers are not installed");
}

/* Acquire a buffer, copy, release it and wait, as an application must. */
static void
test_device_copy(VkBuffer shared, VkBuffer dst, VkBuffer src, VkBufferCopy copy)
{
    const VkFlags access = VK_ACCESS_TRANSFER_READ_BIT |
                           VK_ACCESS_TRANSFER_WRITE_BIT;
    VkCommandBufferBeginInfo begin = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkBufferMemoryBarrier acquire = {VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                     NULL,
                                     0,
                                     access,
                                     VK_QUEUE_FAMILY_EXTERNAL,
                                     0,
                                     shared,
                                     0,
                                     VK_WHOLE_SIZE};
    VkBufferMemoryBarrier release = {VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
                                     NULL,
                                     access,
                                     0,
                                     0,
                                     VK_QUEUE_FAMILY_EXTERNAL,
                                     shared,
                                     0,
                                     VK_WHOLE_SIZE};
    VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, access,
                               VK_ACCESS_HOST_READ_BIT};
    VkSubmitInfo submit     = {.sType              = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                               .commandBufferCount = 1,
                               .pCommandBuffers    = &test_gpu.commands};

    test_vk(vkBeginCommandBuffer(test_gpu.commands, &begin));
    vkCmdPipelineBarrier(test_gpu.commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 1,
                         &acquire, 0, NULL);
    vkCmdCopyBuffer(test_gpu.commands, src, dst, 1, &copy);
    vkCmdPipelineBarrier(test_gpu.commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0,
                         NULL);
    vkCmdPipelineBarrier(test_gpu.commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, 0, 0, NULL, 1,
                         &release, 0, NULL);
    test_vk(vkEndCommandBuffer(test_gpu.commands));
    test_vk(vkQueueSubmit(test_gpu.queue, 1, &submit, VK_NULL_HANDLE));
    test_vk(vkQueueWaitIdle(test_gpu.queue));
}

void test_vk_write(const test_buffer_t *buffer, size_t offset, const void *data,
                   size_t length)
{
    VkBuffer shared = *(VkBuffer *)buffer->state;
    size_t step;

    for (size_t done = 0; done < length; done += step) {
        step = ucs_min(length - done, TEST_STAGING_SIZE);
        memcpy(test_gpu.mapped, (const char *)data + done, step);
        test_device_copy(shared, shared, test_gpu.staging.buffer,
                         (VkBufferCopy){0, offset + done, step});
    }
}

void test_vk_read(const test_buffer_t *buffer, size_t offset, void *data,
                  size_t length)
{
    VkBuffer shared = *(VkBuffer *)buffer->state;
    size_t step;

    for (size_t done = 0; done < length; done += step) {
        step = ucs_min(length - done, TEST_STAGING_SIZE);
        test_device_copy(shared, test_gpu.staging.buffer, shared,
                         (VkBufferCopy){offset + done, 0, step});
        memcpy((char *)data + done, test_gpu.mapped, step);
    }
}
