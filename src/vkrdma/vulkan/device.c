/*
 * Describing a VkDevice, and creating the library's own.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/device.h"

#include <string.h>

static vkrdma_lock_t vkrdma_vk_own_lock = VKRDMA_LOCK(VK_DEVICES);
static vkrdma_vk_own_t vkrdma_vk_owns[VKRDMA_GPU_MAX];

static VkBool32 vkrdma_vk_enables_device_address(const VkDeviceCreateInfo *info)
{
    const VkPhysicalDeviceVulkan12Features *core = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    const VkPhysicalDeviceBufferDeviceAddressFeatures *alone;

    alone = vkrdma_vk_chain_find(
            info->pNext,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES);
    return ((core != NULL) && core->bufferDeviceAddress) ||
           ((alone != NULL) && alone->bufferDeviceAddress);
}

static VkBool32 vkrdma_vk_enables_timeline(const VkDeviceCreateInfo *info)
{
    const VkPhysicalDeviceVulkan12Features *core = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    const VkPhysicalDeviceTimelineSemaphoreFeatures *alone;

    alone = vkrdma_vk_chain_find(
            info->pNext,
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES);
    return ((core != NULL) && core->timelineSemaphore) ||
           ((alone != NULL) && alone->timelineSemaphore);
}

/* The foreign family includes the external one, and NICs too. */
static uint32_t vkrdma_vk_outside_family(const VkDeviceCreateInfo *info)
{
    for (uint32_t i = 0; i < info->enabledExtensionCount; ++i) {
        if (!strcmp(info->ppEnabledExtensionNames[i],
                    VK_EXT_QUEUE_FAMILY_FOREIGN_EXTENSION_NAME)) {
            return VK_QUEUE_FAMILY_FOREIGN_EXT;
        }
    }
    return VK_QUEUE_FAMILY_EXTERNAL;
}

static VkBool32 vkrdma_vk_enables_float64(const VkDeviceCreateInfo *info)
{
    const VkPhysicalDeviceFeatures2 *chained = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2);
    const VkPhysicalDeviceFeatures *features = (chained != NULL) ?
                                                       &chained->features :
                                                       info->pEnabledFeatures;

    return (features != NULL) && features->shaderFloat64;
}

void vkrdma_vk_context_init(vkrdma_vk_context_t *context,
                            const vkrdma_vk_physical_t *physical,
                            const vkrdma_vk_instance_t *instance,
                            VkDevice handle, const VkDeviceCreateInfo *info)
{
    context->physical     = physical;
    context->handle       = handle;
    context->handle_types = vkrdma_vk_enabled_types(info) &
                            physical->handle_types;
    context->device_address = vkrdma_vk_enables_device_address(info);
    context->float64        = vkrdma_vk_enables_float64(info);
    context->timeline       = vkrdma_vk_enables_timeline(info);
    context->outside_family = vkrdma_vk_outside_family(info);
    vkrdma_vk_functions_load(instance, handle, &context->vk);
}

/* A family that only transfers is a copy engine. It runs beside the shaders of
 * any process, with no context switch. Video families come last. */
uint32_t vkrdma_vk_own_family(const vkrdma_vk_physical_t *physical)
{
    const VkQueueFlags usual = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT |
                               VK_QUEUE_TRANSFER_BIT;
    uint32_t i, score, best = 0, best_score = 0;
    VkQueueFlags flags;

    for (i = 0; i < VKRDMA_VK_FAMILIES; ++i) {
        flags = physical->families[i] &
                ~(VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT);
        score = !(flags & usual)                ? 0 :
                (flags & ~usual)                ? 1 :
                (flags & VK_QUEUE_GRAPHICS_BIT) ? 2 :
                (flags & VK_QUEUE_COMPUTE_BIT)  ? 3 :
                                                  4;
        if (score > best_score) {
            best       = i;
            best_score = score;
        }
    }
    return best;
}

/* One without graphics if there is one; VKRDMA_VK_FAMILIES if none computes. */
static uint32_t
vkrdma_vk_own_compute_family(const vkrdma_vk_physical_t *physical)
{
    uint32_t i, best = VKRDMA_VK_FAMILIES;

    for (i = 0; i < VKRDMA_VK_FAMILIES; ++i) {
        if (physical->families[i] & VK_QUEUE_COMPUTE_BIT) {
            if (!(physical->families[i] & VK_QUEUE_GRAPHICS_BIT)) {
                return i;
            }
            best = ucs_min(best, i);
        }
    }
    return best;
}

/* Choose the families, and ask for a queue of each. Returns how many. */
static uint32_t vkrdma_vk_own_ask_queues(const vkrdma_vk_physical_t *physical,
                                         vkrdma_vk_own_t *own,
                                         VkDeviceQueueCreateInfo *queues)
{
    static const float priority = 1;

    own->family         = vkrdma_vk_own_family(physical);
    own->compute_family = vkrdma_vk_own_compute_family(physical);

    queues[0] = queues[1] = (VkDeviceQueueCreateInfo){
            .sType            = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = own->family,
            .queueCount       = 1,
            .pQueuePriorities = &priority,
    };
    queues[1].queueFamilyIndex = own->compute_family;
    return ((own->compute_family == own->family) ||
            (own->compute_family == VKRDMA_VK_FAMILIES)) ?
                   1 :
                   2;
}

static ucs_status_t
vkrdma_vk_own_create(const vkrdma_vk_physical_t *physical, vkrdma_vk_own_t *own)
{
    const VkPhysicalDeviceFeatures basic = {.shaderFloat64 = physical->float64};
    VkDeviceQueueCreateInfo queues[2];
    /* Memory dedicated to a buffer with a device address is imported so. */
    VkPhysicalDeviceVulkan12Features features = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
            .pNext = (void *)vkrdma_vk_physical_features(physical),
            .timelineSemaphore       = VK_TRUE,
            .bufferDeviceAddress     = physical->device_address,
            .storageBuffer8BitAccess = physical->byte_access,
    };
    VkDeviceCreateInfo info = {
            .sType                   = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
            .pNext                   = &features,
            .queueCreateInfoCount    = vkrdma_vk_own_ask_queues(physical, own,
                                                                queues),
            .pQueueCreateInfos       = queues,
            .enabledExtensionCount   = physical->extension_count,
            .ppEnabledExtensionNames = physical->extensions,
            .pEnabledFeatures        = &basic,
    };
    const vkrdma_vk_instance_t *instance = physical->instance;
    ucs_status_t status;
    VkDevice handle;

    status = vkrdma_vk_check(instance->CreateDevice(physical->handle, &info,
                                                    NULL, &handle),
                             "vkCreateDevice");
    if (status != UCS_OK) {
        return status;
    }

    vkrdma_vk_context_init(&own->super, physical, instance, handle, &info);
    own->super.byte_access = physical->byte_access;
    own->super.vk.GetDeviceQueue(handle, own->family, 0, &own->queue);
    if (own->compute_family != VKRDMA_VK_FAMILIES) {
        own->super.vk.GetDeviceQueue(handle, own->compute_family, 0,
                                     &own->compute_queue);
    }

    own->queue_lock = (vkrdma_lock_t)VKRDMA_LOCK(LEAF);
    vkrdma_vk_guard_exit(physical);
    vkrdma_debug("opened %s with queue family %u", physical->gpu->name,
                 own->family);
    return UCS_OK;
}

ucs_status_t vkrdma_vk_own_get(const vkrdma_gpu_t *gpu, vkrdma_vk_own_t **own_p)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(gpu);
    vkrdma_vk_own_t *own                 = &vkrdma_vk_owns[gpu->index];
    ucs_status_t status                  = UCS_OK;

    if (physical == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (!own->ready) {
        vkrdma_lock(&vkrdma_vk_own_lock);
        if (!own->ready) {
            status     = vkrdma_vk_own_create(physical, own);
            own->ready = (status == UCS_OK);
        }
        vkrdma_unlock(&vkrdma_vk_own_lock);
    }

    *own_p = own;
    return status;
}
