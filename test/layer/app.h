/*
 * A plain Vulkan program, which knows nothing of external memory or vk_rdma.
 * Any failure ends the process.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_LAYER_APP_H_
#define TEST_LAYER_APP_H_

#include <vulkan/vulkan_core.h>

#define APP_CHECK(_call) app_check(_call, #_call)

#define APP_LOCAL VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT
#define APP_TRANSFER \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT)
#define APP_STORAGE (APP_TRANSFER | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)

#define APP_HOST_SIZE ((size_t)8 << 20)

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
} app_buffer_t;

typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceFeatures features;
    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceCreateInfo info;
    VkDeviceQueueCreateInfo queue_info;
    VkPhysicalDeviceVulkan12Features later_features;
    VkDevice device;
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands;
    app_buffer_t host;
    uint8_t *mapped; /* APP_HOST_SIZE bytes of "host" */
} app_t;

/* The queue family of the devices that are opened from now on; at first 0. */
extern uint32_t app_family;

void app_check(VkResult result, const char *call);

/* From version 1.2, with device addresses and timeline semaphores. The one
 * extension may be NULL. */
void app_open(app_t *app, uint32_t version, const char *const *extension);
void app_close(app_t *app);

/* The first of "types" that has "wanted" and lacks "unwanted", or -1. */
int app_type(const app_t *app, uint32_t types, VkMemoryPropertyFlags wanted,
             VkMemoryPropertyFlags unwanted);

VkBuffer app_unbound(const app_t *app, size_t size, VkBufferUsageFlags usage,
                     VkBufferCreateFlags flags);
VkDeviceMemory app_allocate(const app_t *app, const VkMemoryRequirements *needs,
                            VkMemoryPropertyFlags wanted, const void *chain);

/* A buffer with memory of its own. */
app_buffer_t app_buffer(const app_t *app, size_t size, VkBufferUsageFlags usage,
                        VkMemoryPropertyFlags wanted, int is_dedicated);
void app_destroy(const app_t *app, app_buffer_t buffer);

/* An image for transfers, with one mip level and one layer. */
VkImageCreateInfo app_image_info(VkFormat format, VkExtent3D extent);

/* Record app->commands between these two; the second waits for them. */
void app_begin(const app_t *app);
void app_run(const app_t *app);

/* Copy between the start of a buffer and app->mapped, on app->queue. */
void app_upload(const app_t *app, VkBuffer buffer, size_t size);
void app_download(const app_t *app, VkBuffer buffer, size_t size);

#endif
