/*
 * Creating the library's own VkDevice.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/device.h"

#define VKRDMA_VK_FAMILIES 32

static pthread_mutex_t vkrdma_vk_own_lock = PTHREAD_MUTEX_INITIALIZER;
static vkrdma_vk_own_t vkrdma_vk_owns[VKRDMA_GPU_MAX];
static atomic_int vkrdma_vk_own_ready[VKRDMA_GPU_MAX];

/* A family that only transfers is a copy engine. It runs beside the shaders of
 * any process, with no context switch. Video families come last. */
static uint32_t vkrdma_vk_own_family(const vkrdma_vk_physical_t *physical)
{
    const VkQueueFlags usual = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT |
                               VK_QUEUE_TRANSFER_BIT;
    VkQueueFamilyProperties families[VKRDMA_VK_FAMILIES];
    uint32_t i, score, best = 0, best_score = 0, count = VKRDMA_VK_FAMILIES;
    VkQueueFlags flags;

    physical->instance->GetPhysicalDeviceQueueFamilyProperties(physical->handle,
                                                               &count,
                                                               families);
    for (i = 0; i < count; ++i) {
        flags = families[i].queueFlags &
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

static ucs_status_t
vkrdma_vk_own_create(const vkrdma_vk_physical_t *physical, vkrdma_vk_own_t *own)
{
    const float priority          = 1;
    VkDeviceQueueCreateInfo queue = {
            .sType            = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = vkrdma_vk_own_family(physical),
            .queueCount       = 1,
            .pQueuePriorities = &priority,
    };
    /* Memory dedicated to a buffer with a device address is imported so. */
    VkPhysicalDeviceVulkan12Features features = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
            .pNext = (void *)vkrdma_vk_physical_features(physical),
            .timelineSemaphore   = VK_TRUE,
            .bufferDeviceAddress = physical->device_address,
    };
    VkDeviceCreateInfo info = {
            .sType                   = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
            .pNext                   = &features,
            .queueCreateInfoCount    = 1,
            .pQueueCreateInfos       = &queue,
            .enabledExtensionCount   = physical->extension_count,
            .ppEnabledExtensionNames = physical->extensions,
    };
    vkrdma_vk_context_t *context = &own->super;
    ucs_status_t status;

    status = vkrdma_vk_check(physical->instance->CreateDevice(physical->handle,
                                                              &info, NULL,
                                                              &context->handle),
                             "vkCreateDevice");
    if (status != UCS_OK) {
        return status;
    }

    context->physical     = physical;
    context->handle_types = physical->handle_types;
    vkrdma_vk_functions_load(physical->instance, context->handle, &context->vk);
    own->family = queue.queueFamilyIndex;
    context->vk.GetDeviceQueue(context->handle, own->family, 0, &own->queue);
    pthread_mutex_init(&own->queue_lock, NULL);
    vkrdma_debug("opened %s with queue family %u", physical->gpu->name,
                 own->family);
    return UCS_OK;
}

ucs_status_t vkrdma_vk_own_get(const vkrdma_gpu_t *gpu, vkrdma_vk_own_t **own_p)
{
    const vkrdma_vk_physical_t *physical = vkrdma_vk_physical_of(gpu);
    ucs_status_t status                  = UCS_OK;

    if (physical == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (!vkrdma_vk_own_ready[gpu->index]) {
        pthread_mutex_lock(&vkrdma_vk_own_lock);
        if (!vkrdma_vk_own_ready[gpu->index]) {
            status                          = vkrdma_vk_own_create(physical,
                                                                   &vkrdma_vk_owns[gpu->index]);
            vkrdma_vk_own_ready[gpu->index] = (status == UCS_OK);
        }
        pthread_mutex_unlock(&vkrdma_vk_own_lock);
    }

    *own_p = &vkrdma_vk_owns[gpu->index];
    return status;
}

const char *vkrdma_vk_cure(ucs_status_t status)
{
    switch (status) {
    case UCS_ERR_NO_MEMORY:
        return "out of memory; free some, or ask for less";
    case UCS_ERR_EXCEEDS_LIMIT:
        return "the process is at its limit of open files or allocations; "
               "raise ulimit -n, or use fewer and larger allocations";
    case UCS_ERR_UNSUPPORTED:
        return "the driver refuses it; check that the GPU, driver, size, "
               "memory type and dedication are the exporter's";
    default:
        return "the driver failed or the device is lost; UCX_LOG_LEVEL=diag "
               "names the call";
    }
}
