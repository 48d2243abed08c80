/*
 * The layer's place in the loader's chain: which calls it takes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "state.h"

/* Whether a call has this name, in the core or from an extension. */
static int layer_is_named(const char *name, const char *core)
{
    size_t length = strlen(core);

    return !strncmp(name, core, length) &&
           ((name[length] == '\0') || !strcmp(name + length, "KHR") ||
            !strcmp(name + length, "EXT"));
}

#define LAYER_HOOK(_name) \
    if (layer_is_named(name, "vk" #_name)) { \
        return (PFN_vkVoidFunction)layer_##_name; \
    }

static PFN_vkVoidFunction
layer_GetDeviceProcAddr(VkDevice handle, const char *name)
{
    const layer_device_t *device = layer_device_of(handle);
    PFN_vkVoidFunction below;

    LAYER_HOOK(GetDeviceProcAddr)
    LAYER_HOOK(DestroyDevice)
    below = device->get_proc(handle, name);
    if ((below != NULL) && (device->super.refusal == NULL)) {
        LAYER_DEVICE_HOOKS(LAYER_HOOK)
    }
    return below;
}

static PFN_vkVoidFunction
layer_GetInstanceProcAddr(VkInstance handle, const char *name)
{
    const layer_instance_t *instance;

    LAYER_HOOK(GetInstanceProcAddr)
    LAYER_HOOK(GetDeviceProcAddr)
    LAYER_HOOK(CreateInstance)
    LAYER_HOOK(DestroyInstance)
    LAYER_HOOK(CreateDevice)
    instance = (handle != NULL) ? layer_instance_of(handle) : NULL;
    return (instance != NULL) ? instance->get_proc(handle, name) : NULL;
}

VKRDMA_LAYER_API VkResult vkNegotiateLoaderLayerInterfaceVersion(
        VkNegotiateLayerInterface *pVersionStruct)
{
    if (pVersionStruct->loaderLayerInterfaceVersion < 2) {
        return VK_ERROR_INITIALIZATION_FAILED;
    }

    pVersionStruct->loaderLayerInterfaceVersion  = 2;
    pVersionStruct->pfnGetInstanceProcAddr       = layer_GetInstanceProcAddr;
    pVersionStruct->pfnGetDeviceProcAddr         = layer_GetDeviceProcAddr;
    pVersionStruct->pfnGetPhysicalDeviceProcAddr = NULL;
    return VK_SUCCESS;
}
