/*
 * The fault layer's place in the loader's chain.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "kernel.h"

#include <string.h>

faults_calls_t faults_below;

static _Atomic(PFN_vkGetInstanceProcAddr) faults_instance_lookup;
static _Atomic(PFN_vkGetDeviceProcAddr) faults_device_lookup;

/* Put our function, if we have one, in place of the one below. */
static PFN_vkVoidFunction
faults_hook(const char *name, PFN_vkVoidFunction below)
{
#define FAULTS_HOOK(_name, ...) \
    if ((below != NULL) && !strcmp(name, "vk" #_name)) { \
        faults_below._name = (PFN_vk##_name)below; \
        return (PFN_vkVoidFunction)faults_##_name; \
    }

    FAULTS_ALL(FAULTS_HOOK)
    return below;
}

/* Step the loader's list past this layer, and return the entry that was ours.
 * The instance's structures and the device's begin alike. */
static const VkLayerDeviceLink *
faults_step(const void *info, VkStructureType type)
{
    VkLayerDeviceCreateInfo *entry = (void *)info;
    const VkLayerDeviceLink *link;

    while ((entry->sType != type) || (entry->function != VK_LAYER_LINK_INFO)) {
        entry = (void *)entry->pNext;
    }

    link                = entry->u.pLayerInfo;
    entry->u.pLayerInfo = link->pNext;
    return link;
}

static VkResult faults_CreateInstance(const VkInstanceCreateInfo *info,
                                      const VkAllocationCallbacks *allocator,
                                      VkInstance *instance_p)
{
    PFN_vkGetInstanceProcAddr lookup =
            faults_step(info, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO)
                    ->pfnNextGetInstanceProcAddr;
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)
            lookup(NULL, "vkCreateInstance");

    faults_instance_lookup = lookup;
    return faults_strike("vkCreateInstance") ?
                   VK_ERROR_INITIALIZATION_FAILED :
                   create(info, allocator, instance_p);
}

VkResult
faults_CreateDevice(VkPhysicalDevice gpu, const VkDeviceCreateInfo *info,
                    const VkAllocationCallbacks *allocator, VkDevice *device_p)
{
    VkDeviceQueueCreateInfo queue = info->pQueueCreateInfos[0];
    VkDeviceCreateInfo real       = *info;

    faults_device_lookup =
            faults_step(info, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO)
                    ->pfnNextGetDeviceProcAddr;
    faults_kernel_open();
    queue.queueFamilyIndex    = 0;
    real.queueCreateInfoCount = 1;
    real.pQueueCreateInfos    = &queue;
    return faults_strike("vkCreateDevice") ?
                   VK_ERROR_INITIALIZATION_FAILED :
                   faults_below.CreateDevice(gpu, &real, allocator, device_p);
}

static PFN_vkVoidFunction
faults_GetDeviceProcAddr(VkDevice device, const char *name)
{
    if (!strcmp(name, "vkGetDeviceProcAddr")) {
        return (PFN_vkVoidFunction)faults_GetDeviceProcAddr;
    }

    return faults_hook(name, faults_device_lookup(device, name));
}

static PFN_vkVoidFunction
faults_GetInstanceProcAddr(VkInstance instance, const char *name)
{
    PFN_vkVoidFunction below;

    if (!strcmp(name, "vkGetInstanceProcAddr")) {
        return (PFN_vkVoidFunction)faults_GetInstanceProcAddr;
    } else if (!strcmp(name, "vkCreateInstance")) {
        return (PFN_vkVoidFunction)faults_CreateInstance;
    } else if (instance == NULL) {
        return NULL;
    }

    below = faults_instance_lookup(instance, name);
    return (strstr(name, "PhysicalDevice") || strstr(name, "Enumerate") ||
            !strcmp(name, "vkCreateDevice")) ?
                   faults_hook(name, below) :
                   below;
}

FAULTS_EXPORT VkResult vkNegotiateLoaderLayerInterfaceVersion(
        VkNegotiateLayerInterface *pVersionStruct)
{
    *pVersionStruct = (VkNegotiateLayerInterface){
            .sType                       = LAYER_NEGOTIATE_INTERFACE_STRUCT,
            .loaderLayerInterfaceVersion = 2,
            .pfnGetInstanceProcAddr      = faults_GetInstanceProcAddr,
            .pfnGetDeviceProcAddr        = faults_GetDeviceProcAddr};
    return VK_SUCCESS;
}
