/*
 * A test double: a layer below ours, in the manner of a driver that refuses
 * what ours adds. REFUSE names the call: instance, device, buffer, image or
 * memory. With "mappable" it gives external buffers no mappable video memory,
 * as NVIDIA's does. It serves one driver and one thread, and says what it has
 * refused.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REFUSE_MAPPABLE_TYPES 0x4u /* Of the fault layer's discrete GPU */

#define REFUSE_BELOW(_name) \
    ((PFN_vk##_name)refuse_device_proc(device, "vk" #_name))

#define REFUSE_HOOK(_name) \
    if (!strcmp(name, "vk" #_name)) { \
        return (PFN_vkVoidFunction)refuse_##_name; \
    }

static PFN_vkGetInstanceProcAddr refuse_instance_proc;
static PFN_vkGetDeviceProcAddr refuse_device_proc;
static VkInstance refuse_instance;
static int refuse_was_chained; /* The last buffer, image or allocation */

static int refuses(const char *call, int is_changed)
{
    const char *setting = getenv("REFUSE");

    if (!is_changed || (setting == NULL) || (strcmp(setting, call) != 0)) {
        return 0;
    }

    printf("# refused: %s\n", call);
    return 1;
}

/* Even a refusal steps the loader's list, as a real layer's does. */
static const VkLayerDeviceLink *
refuse_step(const void *chain, VkStructureType type)
{
    for (VkLayerDeviceCreateInfo *item = (void *)chain;;
         item                          = (void *)item->pNext) {
        if ((item->sType == type) && (item->function == VK_LAYER_LINK_INFO)) {
            const VkLayerDeviceLink *link = item->u.pLayerInfo;

            item->u.pLayerInfo = link->pNext;
            return link;
        }
    }
}

static VkResult refuse_CreateInstance(const VkInstanceCreateInfo *info,
                                      const VkAllocationCallbacks *allocator,
                                      VkInstance *instance_p)
{
    VkResult result;

    refuse_instance_proc =
            refuse_step(info->pNext,
                        VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                    ->pfnNextGetInstanceProcAddr;
    if (refuses("instance", info->pApplicationInfo != NULL)) {
        return VK_ERROR_INCOMPATIBLE_DRIVER;
    }

    result          = ((PFN_vkCreateInstance)refuse_instance_proc(
                     NULL, "vkCreateInstance"))(info, allocator, instance_p);
    refuse_instance = *instance_p;
    return result;
}

static VkResult
refuse_CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo *info,
                    const VkAllocationCallbacks *allocator, VkDevice *device_p)
{
    refuse_device_proc =
            refuse_step(info->pNext,
                        VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
                    ->pfnNextGetDeviceProcAddr;
    return refuses("device", info->enabledExtensionCount != 0) ?
                   VK_ERROR_EXTENSION_NOT_PRESENT :
                   ((PFN_vkCreateDevice)refuse_instance_proc(refuse_instance,
                                                             "vkCreateDevice"))(
                           gpu, info, allocator, device_p);
}

#define REFUSE_CHAINS(_name, _call, _Info, _Object) \
    static VkResult refuse_##_name(VkDevice device, const _Info *info, \
                                   const VkAllocationCallbacks *allocator, \
                                   __typeof__(_Object) *object_p) \
    { \
        refuse_was_chained = (info->pNext != NULL); \
        return refuses(_call, refuse_was_chained) ? \
                       VK_ERROR_OUT_OF_DEVICE_MEMORY : \
                       REFUSE_BELOW(_name)(device, info, allocator, object_p); \
    }

REFUSE_CHAINS(CreateBuffer, "buffer", VkBufferCreateInfo, VkBuffer)
REFUSE_CHAINS(CreateImage, "image", VkImageCreateInfo, VkImage)
REFUSE_CHAINS(AllocateMemory, "memory", VkMemoryAllocateInfo, VkDeviceMemory)

static void refuse_GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer,
                                               VkMemoryRequirements *needs)
{
    REFUSE_BELOW(GetBufferMemoryRequirements)(device, buffer, needs);
    if (refuses("mappable", refuse_was_chained)) {
        needs->memoryTypeBits &= ~REFUSE_MAPPABLE_TYPES;
    }
}

PFN_vkVoidFunction refuse_GetDeviceProcAddr(VkDevice device, const char *name)
{
    REFUSE_HOOK(GetDeviceProcAddr)
    REFUSE_HOOK(CreateBuffer)
    REFUSE_HOOK(CreateImage)
    REFUSE_HOOK(AllocateMemory)
    REFUSE_HOOK(GetBufferMemoryRequirements)
    return refuse_device_proc(device, name);
}

PFN_vkVoidFunction
refuse_GetInstanceProcAddr(VkInstance instance, const char *name)
{
    REFUSE_HOOK(GetInstanceProcAddr)
    REFUSE_HOOK(CreateInstance)
    REFUSE_HOOK(CreateDevice)
    return (instance != NULL) ? refuse_instance_proc(instance, name) : NULL;
}
