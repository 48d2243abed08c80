/*
 * The plain Vulkan program's boilerplate.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "app.h"

#include <err.h>
#include <stdlib.h>

uint32_t app_family;

void app_check(VkResult result, const char *call)
{
    if (result < VK_SUCCESS) {
        errx(EXIT_FAILURE, "%s failed with VkResult %d", call, result);
    }
}

static void
app_open_device(app_t *app, uint32_t version, const char *const *extension)
{
    static const float priority = 1;
    VkPhysicalDeviceFeatures offered;

    vkGetPhysicalDeviceFeatures(app->physical, &offered);
    vkGetPhysicalDeviceMemoryProperties(app->physical, &app->memory);
    app->features.sparseBinding = offered.sparseBinding;
    app->later_features         = (VkPhysicalDeviceVulkan12Features){
                    VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                    .timelineSemaphore = VK_TRUE, .bufferDeviceAddress = VK_TRUE};
    app->queue_info = (VkDeviceQueueCreateInfo){
            VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = app_family, .queueCount = 1,
            .pQueuePriorities = &priority};
    app->info = (VkDeviceCreateInfo){
            .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
            .pNext = (version >= VK_API_VERSION_1_2) ? &app->later_features :
                                                       NULL,
            .queueCreateInfoCount    = 1,
            .pQueueCreateInfos       = &app->queue_info,
            .enabledExtensionCount   = (extension != NULL),
            .ppEnabledExtensionNames = extension,
            .pEnabledFeatures        = &app->features};
    APP_CHECK(vkCreateDevice(app->physical, &app->info, NULL, &app->device));
    vkGetDeviceQueue(app->device, app_family, 0, &app->queue);
}

void app_open(app_t *app, uint32_t version, const char *const *extension)
{
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .apiVersion = version};
    const VkInstanceCreateInfo instance = {
            VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
            .pApplicationInfo = (version > VK_API_VERSION_1_0) ? &application :
                                                                 NULL};
    const VkCommandPoolCreateInfo pool = {
            VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
            .flags            = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            .queueFamilyIndex = app_family};
    VkCommandBufferAllocateInfo commands = {
            VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandBufferCount = 1};
    uint32_t count = 1;

    *app = (app_t){0};
    APP_CHECK(vkCreateInstance(&instance, NULL, &app->instance));
    APP_CHECK(
            vkEnumeratePhysicalDevices(app->instance, &count, &app->physical));
    app_open_device(app, version, extension);
    APP_CHECK(vkCreateCommandPool(app->device, &pool, NULL, &app->pool));
    commands.commandPool = app->pool;
    APP_CHECK(vkAllocateCommandBuffers(app->device, &commands, &app->commands));

    app->host = app_buffer(app, APP_HOST_SIZE, APP_TRANSFER,
                           VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                   VK_MEMORY_PROPERTY_HOST_COHERENT_BIT |
                                   VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
                           0);
    APP_CHECK(vkMapMemory(app->device, app->host.memory, 0, VK_WHOLE_SIZE, 0,
                          (void **)&app->mapped));
}

void app_close(app_t *app)
{
    APP_CHECK(vkDeviceWaitIdle(app->device));
    app_destroy(app, app->host);
    vkDestroyCommandPool(app->device, app->pool, NULL);
    vkDestroyDevice(app->device, NULL);
    vkDestroyInstance(app->instance, NULL);
}

int app_type(const app_t *app, uint32_t types, VkMemoryPropertyFlags wanted,
             VkMemoryPropertyFlags unwanted)
{
    for (int i = 0; i < (int)app->memory.memoryTypeCount; ++i) {
        if ((types & (1u << i)) && ((app->memory.memoryTypes[i].propertyFlags &
                                     (wanted | unwanted)) == wanted)) {
            return i;
        }
    }
    return -1;
}

VkBuffer app_unbound(const app_t *app, size_t size, VkBufferUsageFlags usage,
                     VkBufferCreateFlags flags)
{
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, NULL,
                                     flags, size, usage};
    VkBuffer buffer;

    APP_CHECK(vkCreateBuffer(app->device, &info, NULL, &buffer));
    return buffer;
}

VkDeviceMemory app_allocate(const app_t *app, const VkMemoryRequirements *needs,
                            VkMemoryPropertyFlags wanted, const void *chain)
{
    const int type = app_type(app, needs->memoryTypeBits, wanted, 0);
    const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                       chain, needs->size, type};
    VkDeviceMemory memory;

    if (type < 0) {
        errx(EXIT_FAILURE, "no memory type has the properties 0x%x", wanted);
    }

    APP_CHECK(vkAllocateMemory(app->device, &info, NULL, &memory));
    return memory;
}

app_buffer_t app_buffer(const app_t *app, size_t size, VkBufferUsageFlags usage,
                        VkMemoryPropertyFlags wanted, int is_dedicated)
{
    app_buffer_t made = {app_unbound(app, size, usage, 0)};
    const VkMemoryDedicatedAllocateInfo dedicated = {
            VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
            .buffer = made.buffer};
    const VkMemoryAllocateFlagsInfo flags = {
            VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
            is_dedicated ? &dedicated : NULL,
            VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryRequirements needs;

    vkGetBufferMemoryRequirements(app->device, made.buffer, &needs);
    made.memory = app_allocate(app, &needs, wanted,
                               (usage &
                                VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT) ?
                                       &flags :
                                       flags.pNext);
    APP_CHECK(vkBindBufferMemory(app->device, made.buffer, made.memory, 0));
    return made;
}

void app_destroy(const app_t *app, app_buffer_t buffer)
{
    vkDestroyBuffer(app->device, buffer.buffer, NULL);
    vkFreeMemory(app->device, buffer.memory, NULL);
}

VkImageCreateInfo app_image_info(VkFormat format, VkExtent3D extent)
{
    return (VkImageCreateInfo){VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                               .imageType   = (extent.depth > 1) ?
                                                      VK_IMAGE_TYPE_3D :
                                                      VK_IMAGE_TYPE_2D,
                               .format      = format,
                               .extent      = extent,
                               .mipLevels   = 1,
                               .arrayLayers = 1,
                               .samples     = VK_SAMPLE_COUNT_1_BIT,
                               .usage       = VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                        VK_IMAGE_USAGE_TRANSFER_DST_BIT};
}

void app_begin(const app_t *app)
{
    const VkCommandBufferBeginInfo info = {
            VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};

    APP_CHECK(vkBeginCommandBuffer(app->commands, &info));
}

void app_run(const app_t *app)
{
    const VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                     VK_ACCESS_TRANSFER_WRITE_BIT,
                                     VK_ACCESS_HOST_READ_BIT};
    const VkSubmitInfo submit     = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                     .commandBufferCount = 1,
                                     .pCommandBuffers    = &app->commands};

    vkCmdPipelineBarrier(app->commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0,
                         NULL);
    APP_CHECK(vkEndCommandBuffer(app->commands));
    APP_CHECK(vkQueueSubmit(app->queue, 1, &submit, VK_NULL_HANDLE));
    APP_CHECK(vkQueueWaitIdle(app->queue));
}

static void app_copy(const app_t *app, VkBuffer dst, VkBuffer src, size_t size)
{
    app_begin(app);
    vkCmdCopyBuffer(app->commands, src, dst, 1, &(VkBufferCopy){.size = size});
    app_run(app);
}

void app_upload(const app_t *app, VkBuffer buffer, size_t size)
{
    app_copy(app, buffer, app->host.buffer, size);
}

void app_download(const app_t *app, VkBuffer buffer, size_t size)
{
    app_copy(app, app->host.buffer, buffer, size);
}
