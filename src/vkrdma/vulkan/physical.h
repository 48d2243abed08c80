/*
 * What each GPU offers through Vulkan.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_PHYSICAL_H_
#define VKRDMA_VK_PHYSICAL_H_

#include "base/gpu.h"
#include "base/lock.h"
#include "vulkan/loader.h"

#define VKRDMA_VK_OPAQUE_FD VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
#define VKRDMA_VK_DMA_BUF   VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
#define VKRDMA_VK_RDMA      VK_EXTERNAL_MEMORY_HANDLE_TYPE_RDMA_ADDRESS_BIT_NV
#define VKRDMA_VK_HOST      VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
#define VKRDMA_VK_ANY_FD    (VKRDMA_VK_OPAQUE_FD | VKRDMA_VK_DMA_BUF)
#define VKRDMA_VK_EXPORTED  (VKRDMA_VK_ANY_FD | VKRDMA_VK_RDMA)

#define VKRDMA_VK_STORAGE \
    (VKRDMA_VK_TRANSFER | VK_BUFFER_USAGE_STORAGE_BUFFER_BIT)

#define VKRDMA_VK_MAPPABLE \
    (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

#define VKRDMA_VK_NO_TYPE UINT32_MAX

#define VKRDMA_VK_FAMILIES 32

/* Constant, and never freed. */
typedef struct vkrdma_vk_physical {
    vkrdma_gpu_t *gpu;
    const vkrdma_vk_instance_t *instance; /* The library's */
    VkPhysicalDevice handle;
    VkDriverId driver;
    char version[2 * VK_MAX_DRIVER_INFO_SIZE];
    uint8_t driver_uuid[VK_UUID_SIZE];
    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize max_allocation;
    VkDeviceSize max_buffer;
    uint32_t max_allocation_count;
    VkDeviceSize host_alignment;
    uint32_t max_storage_range;
    VkBool32 device_address, float64, byte_access;
    uint32_t fine_families; /* A bit for each that copies single texels */
    VkQueueFlags families[VKRDMA_VK_FAMILIES];    /* 0 past the last */
    VkExternalMemoryHandleTypeFlags handle_types; /* Of its extensions */
    VkExternalMemoryHandleTypeFlags importable;   /* Of those, the fds */

    /* The extensions for them. The last serves only the library's device. */
    const char *extensions[4];
    uint32_t extension_count, app_extension_count;
} vkrdma_vk_physical_t;

/* The GPUs that can share memory, in Vulkan's order. */
unsigned vkrdma_vk_list_gpus(vkrdma_gpu_t *const **gpus_p);

/* NULL if Vulkan does not offer the GPU. */
const vkrdma_vk_physical_t *vkrdma_vk_physical_of(const vkrdma_gpu_t *gpu);

/* Our record of a physical device of another instance, or NULL. */
const vkrdma_vk_physical_t *
vkrdma_vk_physical_match(const vkrdma_vk_instance_t *instance,
                         VkPhysicalDevice handle);

/* Whether it has an extension, of those that matter to this library. */
int vkrdma_vk_has_extension(vkrdma_gpu_t *gpu, const char *name);

/* The features chain that enables the handle types, or NULL. */
const void *vkrdma_vk_physical_features(const vkrdma_vk_physical_t *physical);

/* The handle types that a device has, given how it was created. */
VkExternalMemoryHandleTypeFlags
vkrdma_vk_enabled_types(const VkDeviceCreateInfo *info);

/* How the library's buffers may use one handle type; all 0 if they may not. */
VkExternalMemoryProperties
vkrdma_vk_physical_external(const vkrdma_vk_physical_t *physical,
                            VkExternalMemoryHandleTypeFlagBits type);

/* The first memory type among "types" with all of "wanted" and none of
 * "unwanted", or VKRDMA_VK_NO_TYPE. */
uint32_t vkrdma_vk_find_type(const vkrdma_vk_physical_t *physical,
                             uint32_t types, VkMemoryPropertyFlags wanted,
                             VkMemoryPropertyFlags unwanted);

static inline int vkrdma_vk_type_has(const vkrdma_vk_physical_t *physical,
                                     uint32_t type, VkMemoryPropertyFlags flags)
{
    return (physical->memory.memoryTypes[type].propertyFlags & flags) == flags;
}

static inline VkQueueFlags
vkrdma_vk_family_flags(const vkrdma_vk_physical_t *physical, uint32_t family)
{
    return (family < VKRDMA_VK_FAMILIES) ? physical->families[family] : 0;
}

static inline VkDeviceSize
vkrdma_vk_heap_size(const vkrdma_vk_physical_t *physical, uint32_t type)
{
    const VkPhysicalDeviceMemoryProperties *memory = &physical->memory;

    return memory->memoryHeaps[memory->memoryTypes[type].heapIndex].size;
}

/* The most that one allocation holds with a buffer over all of it. */
static inline VkDeviceSize
vkrdma_vk_max_size(const vkrdma_vk_physical_t *physical)
{
    return ucs_min(physical->max_allocation, physical->max_buffer);
}

static inline int vkrdma_vk_is_nvidia(const vkrdma_vk_physical_t *physical)
{
    return physical->driver == VK_DRIVER_ID_NVIDIA_PROPRIETARY;
}

/* In the child of a fork, NVIDIA's exit handlers work on the parent's queues,
 * whose later copies are then lost, and crash. After this call a child's exit()
 * ends before it reaches the handlers that exist so far. */
void vkrdma_vk_guard_exit(const vkrdma_vk_physical_t *physical);

#endif
