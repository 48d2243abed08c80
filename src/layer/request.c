/*
 * Adding extensions and a queue to a VkDeviceCreateInfo.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"

#include <unistd.h>

#define LAYER_FAMILIES_MAX  32
#define LAYER_VENDOR_NVIDIA 0x10de

static const char layer_no_memory[] =
        "the layer had no host memory when it was created";

/* The handle types whose extensions the GPU has. */
static VkExternalMemoryHandleTypeFlags
layer_request_offered(const layer_device_t *device)
{
    PFN_vkEnumerateDeviceExtensionProperties enumerate =
            device->instance->EnumerateDeviceExtensionProperties;
    VkExternalMemoryHandleTypeFlags types = 0;
    VkExtensionProperties *list;
    uint32_t count = 0;

    if ((enumerate(device->super.physical, NULL, &count, NULL) < VK_SUCCESS) ||
        ((list = calloc(count + 1, sizeof(*list))) == NULL)) {
        return 0;
    }

    if (enumerate(device->super.physical, NULL, &count, list) < VK_SUCCESS) {
        count = 0;
    }

    for (uint32_t i = 0; i < count; ++i) {
        if (!strcmp(list[i].extensionName,
                    VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME)) {
            types |= LAYER_OPAQUE_FD;
        } else if (!strcmp(list[i].extensionName,
                           VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME)) {
            types |= LAYER_DMA_BUF;
        }
    }
    free(list);
    return types;
}

/* What memory with this handle type can be exported as; 0 if not at all. */
static VkExternalMemoryHandleTypeFlags
layer_request_compatible(const layer_device_t *device,
                         VkExternalMemoryHandleTypeFlagBits type)
{
    const VkPhysicalDeviceExternalBufferInfo info = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
            .usage = VKRDMA_VK_TRANSFER | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
            .handleType = type,
    };
    VkExternalBufferProperties result = {
            VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};

    device->instance->GetPhysicalDeviceExternalBufferProperties(
            device->super.physical, &info, &result);
    return layer_is_shareable(&result.externalMemoryProperties) ?
                   (type |
                    (result.externalMemoryProperties.compatibleHandleTypes &
                     LAYER_OPAQUE_FD)) :
                   0;
}

/* A NIC needs a dma-buf, but refuses those of NVIDIA's Vulkan driver. Without a
 * NIC, a dma-buf is not worth the loss of the opaque fd. */
static VkExternalMemoryHandleTypeFlags
layer_request_handle_types(const layer_device_t *device, uint32_t vendor,
                           VkExternalMemoryHandleTypeFlags offered)
{
    VkExternalMemoryHandleTypeFlags types = 0;

    if ((offered & LAYER_DMA_BUF) && (vendor != LAYER_VENDOR_NVIDIA)) {
        types = layer_request_compatible(device, LAYER_DMA_BUF);
    }

    return ((types & LAYER_OPAQUE_FD) ||
            ((types != 0) && (access("/dev/infiniband", F_OK) == 0))) ?
                   types :
                   layer_request_compatible(device, LAYER_OPAQUE_FD);
}

static int layer_request_has(const VkDeviceCreateInfo *info, const char *name)
{
    uint32_t i = info->enabledExtensionCount;

    while ((i > 0) &&
           (strcmp(info->ppEnabledExtensionNames[i - 1], name) != 0)) {
        --i;
    }
    return i > 0;
}

/* Enable an extension unless the program has, and tell the library of it. */
static void layer_request_enable(layer_device_t *device,
                                 layer_request_t *request, const char *name)
{
    device->extensions[device->super.info.enabledExtensionCount++] = name;
    if (!layer_request_has(&request->info, name)) {
        request->extensions[request->info.enabledExtensionCount++] = name;
    }
}

static int layer_request_add_extensions(layer_device_t *device,
                                        layer_request_t *request,
                                        VkExternalMemoryHandleTypeFlags offered)
{
    static const char foreign[] = VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME;
    VkDeviceCreateInfo *info    = &request->info;

    request->extensions = (const char **)calloc(info->enabledExtensionCount + 2,
                                                sizeof(char *));
    if (request->extensions == NULL) {
        return 0;
    }

    for (uint32_t i = 0; i < info->enabledExtensionCount; ++i) {
        request->extensions[i] = info->ppEnabledExtensionNames[i];
    }

    info->ppEnabledExtensionNames = request->extensions;
    layer_request_enable(device, request,
                         VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME);
    if (offered & LAYER_DMA_BUF) {
        layer_request_enable(device, request,
                             VK_EXT_EXTERNAL_MEMORY_DMA_BUF_EXTENSION_NAME);
    }
    if (layer_request_has(info, foreign)) {
        layer_request_enable(device, request, foreign);
    }
    return 1;
}

/* A family that computes and that the program leaves alone, without graphics if
 * there is one; or LAYER_FAMILIES_MAX. On NVIDIA's driver the first queues of
 * two families take turns quickly, but a second queue of one family costs a
 * switch. */
static uint32_t layer_request_spare_family(const layer_device_t *device,
                                           const VkDeviceCreateInfo *info)
{
    VkQueueFamilyProperties families[LAYER_FAMILIES_MAX] = {0};
    uint32_t family, count = LAYER_FAMILIES_MAX, best = LAYER_FAMILIES_MAX;

    device->instance->GetPhysicalDeviceQueueFamilyProperties(
            device->super.physical, &count, families);
    for (uint32_t i = 0; i < info->queueCreateInfoCount; ++i) {
        family = info->pQueueCreateInfos[i].queueFamilyIndex;
        if (family < count) {
            families[family].queueFlags = 0;
        }
    }

    for (family = 0; family < count; ++family) {
        if (!(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) {
            continue;
        } else if (!(families[family].queueFlags & VK_QUEUE_GRAPHICS_BIT)) {
            return family;
        }
        best = (best < family) ? best : family;
    }
    return best;
}

static int
layer_request_add_queue(layer_device_t *device, layer_request_t *request)
{
    static const float priority = 1;
    VkDeviceCreateInfo *info    = &request->info;
    const uint32_t family       = layer_request_spare_family(device, info);

    if (family == LAYER_FAMILIES_MAX) {
        return 1;
    }

    request->queues = calloc(info->queueCreateInfoCount + 1,
                             sizeof(*request->queues));
    if (request->queues == NULL) {
        return 0;
    }

    for (uint32_t i = 0; i < info->queueCreateInfoCount; ++i) {
        request->queues[i] = info->pQueueCreateInfos[i];
    }

    device->spare_family = (VkDeviceQueueCreateInfo){
            .sType            = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = family,
            .queueCount       = 1,
            .pQueuePriorities = &priority,
    };
    device->super.info.queueCreateInfoCount       = 1;
    request->queues[info->queueCreateInfoCount++] = device->spare_family;
    info->pQueueCreateInfos                       = request->queues;
    return 1;
}

/* The program's structures are gone by the time that the library needs them. */
static void layer_request_note_features(layer_device_t *device,
                                        const VkDeviceCreateInfo *info)
{
    VkPhysicalDeviceVulkan12Features *later = &device->later_features;
    union {
        const VkBaseInStructure *base;
        const VkPhysicalDeviceFeatures2 *basic;
        const VkPhysicalDeviceVulkan12Features *later;
        const VkPhysicalDeviceBufferDeviceAddressFeatures *address;
        const VkPhysicalDeviceTimelineSemaphoreFeatures *timeline;
    } item;

    if (info->pEnabledFeatures != NULL) {
        device->features = *info->pEnabledFeatures;
    }

    later->sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES;
    for (item.base = info->pNext; item.base != NULL;
         item.base = item.base->pNext) {
        switch (item.base->sType) {
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2:
            device->features = item.basic->features;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES:
            later->bufferDeviceAddress = item.later->bufferDeviceAddress;
            later->timelineSemaphore   = item.later->timelineSemaphore;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES:
            later->bufferDeviceAddress = item.address->bufferDeviceAddress;
            break;
        case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES:
            later->timelineSemaphore = item.timeline->timelineSemaphore;
            break;
        default:
            break;
        }
    }
}

const char *layer_request_make(layer_device_t *device,
                               const VkDeviceCreateInfo *info,
                               layer_request_t *request)
{
    const VkDeviceGroupDeviceCreateInfo *group = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO);
    VkExternalMemoryHandleTypeFlags offered;
    VkPhysicalDeviceProperties properties;

    if (device->instance->is_own) {
        return "it is the library's own";
    } else if (device->instance->is_old) {
        return "its instance could not be raised to Vulkan 1.1; update the "
               "loader and the driver";
    } else if ((group != NULL) && (group->physicalDeviceCount > 1)) {
        return "it is a group of GPUs, whose memory no single GPU imports; "
               "create one device for each";
    }

    device->instance->GetPhysicalDeviceProperties(device->super.physical,
                                                  &properties);
    offered = layer_request_offered(device);
    if ((properties.apiVersion >= VK_API_VERSION_1_2) &&
        (offered & LAYER_OPAQUE_FD)) {
        device->handle_types = layer_request_handle_types(device,
                                                          properties.vendorID,
                                                          offered);
    }
    if (device->handle_types == 0) {
        return "its driver needs Vulkan 1.2, and must export buffers by "
               "VK_KHR_external_memory_fd; choose a GPU that vkrdma-info lists";
    }

    request->info      = *info;
    device->super.info = (VkDeviceCreateInfo){
            .sType                   = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
            .pNext                   = &device->later_features,
            .pQueueCreateInfos       = &device->spare_family,
            .ppEnabledExtensionNames = device->extensions,
            .pEnabledFeatures        = &device->features,
    };
    layer_request_note_features(device, info);
    return (layer_request_add_extensions(device, request, offered) &&
            layer_request_add_queue(device, request)) ?
                   NULL :
                   layer_no_memory;
}

void layer_request_free(layer_request_t *request)
{
    free((void *)request->extensions);
    free(request->queues);
}
