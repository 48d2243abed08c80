/*
 * The Vulkan loader, opened on first use, and its functions.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_LOADER_H_
#define VKRDMA_VK_LOADER_H_

#define VK_NO_PROTOTYPES

#include "base/base.h"
#include "layer/rules.h"
#include "vkrdma_vulkan.h"

#define VKRDMA_VK_INSTANCE_FUNCTIONS(_X) \
    _X(CreateDevice) \
    _X(EnumerateDeviceExtensionProperties) \
    _X(EnumeratePhysicalDevices) \
    _X(GetDeviceProcAddr) \
    _X(GetPhysicalDeviceExternalBufferProperties) \
    _X(GetPhysicalDeviceFeatures2) \
    _X(GetPhysicalDeviceMemoryProperties) \
    _X(GetPhysicalDeviceProperties2) \
    _X(GetPhysicalDeviceQueueFamilyProperties)

/* Those that the device's version and extensions lack stay NULL. */
#define VKRDMA_VK_DEVICE_FUNCTIONS(_X) \
    _X(AllocateCommandBuffers) \
    _X(AllocateDescriptorSets) \
    _X(AllocateMemory) \
    _X(BeginCommandBuffer) \
    _X(BindBufferMemory) \
    _X(BindImageMemory) \
    _X(CmdBindDescriptorSets) \
    _X(CmdBindPipeline) \
    _X(CmdCopyBuffer) \
    _X(CmdCopyBufferToImage) \
    _X(CmdCopyImageToBuffer) \
    _X(CmdDispatch) \
    _X(CmdFillBuffer) \
    _X(CmdPipelineBarrier) \
    _X(CmdPushConstants) \
    _X(CreateBuffer) \
    _X(CreateCommandPool) \
    _X(CreateComputePipelines) \
    _X(CreateDescriptorPool) \
    _X(CreateDescriptorSetLayout) \
    _X(CreateFence) \
    _X(CreateImage) \
    _X(CreatePipelineLayout) \
    _X(CreateSemaphore) \
    _X(CreateShaderModule) \
    _X(DestroyBuffer) \
    _X(DestroyCommandPool) \
    _X(DestroyDescriptorPool) \
    _X(DestroyDescriptorSetLayout) \
    _X(DestroyFence) \
    _X(DestroyImage) \
    _X(DestroyPipeline) \
    _X(DestroyPipelineLayout) \
    _X(DestroySemaphore) \
    _X(DestroyShaderModule) \
    _X(EndCommandBuffer) \
    _X(FreeMemory) \
    _X(GetBufferMemoryRequirements) \
    _X(GetDeviceQueue) \
    _X(GetFenceStatus) \
    _X(GetImageMemoryRequirements) \
    _X(GetImageSparseMemoryRequirements) \
    _X(GetMemoryFdKHR) \
    _X(GetMemoryHostPointerPropertiesEXT) \
    _X(GetMemoryRemoteAddressNV) \
    _X(MapMemory) \
    _X(QueueSubmit) \
    _X(QueueWaitIdle) \
    _X(ResetFences) \
    _X(UnmapMemory) \
    _X(UpdateDescriptorSets) \
    VKRDMA_VK_TIMELINE_FUNCTIONS(_X)

/* Before Vulkan 1.2 their names end in KHR. */
#define VKRDMA_VK_TIMELINE_FUNCTIONS(_X) \
    _X(GetSemaphoreCounterValue) \
    _X(SignalSemaphore) \
    _X(WaitSemaphores)

#define VKRDMA_VK_DECLARE(_name) PFN_vk##_name _name;

typedef struct vkrdma_vk_instance {
    VkInstance handle;
    VKRDMA_VK_INSTANCE_FUNCTIONS(VKRDMA_VK_DECLARE)
} vkrdma_vk_instance_t;

typedef struct vkrdma_vk_functions {
    VKRDMA_VK_DEVICE_FUNCTIONS(VKRDMA_VK_DECLARE)
} vkrdma_vk_functions_t;

/* Call a function of a device that returns VkResult. A failure is logged as a
 * diagnostic: whoever gives up on it logs the error, with the cure. */
#define VKRDMA_VK_CALL(_context, _name, ...) \
    vkrdma_vk_check((_context)->vk._name((_context)->handle, __VA_ARGS__), \
                    "vk" #_name)

/* vkCreate_Type, whose output a failure leaves undefined; here, as it was. */
#define VKRDMA_VK_CREATE(_context, _Type, _info, _object_p) \
    ({ \
        Vk##_Type _made; \
        ucs_status_t _status = VKRDMA_VK_CALL(_context, Create##_Type, _info, \
                                              NULL, &_made); \
        if (_status == UCS_OK) { \
            *(_object_p) = _made; \
        } \
        _status; \
    })

ucs_status_t vkrdma_vk_failed(VkResult result, const char *call);

static inline ucs_status_t vkrdma_vk_check(VkResult result, const char *call)
{
    return ucs_likely(result >= VK_SUCCESS) ? UCS_OK :
                                              vkrdma_vk_failed(result, call);
}

/* The cure for a status that a Vulkan call led to. */
const char *vkrdma_vk_cure(ucs_status_t status);

/* Whether a loader and a driver are installed. It loads no driver. */
int vkrdma_vk_is_installed(void);

/* Whether a driver's manifest is installed. Asking the loader would load every
 * driver, which takes tens of milliseconds even in a process that uses none. */
int vkrdma_vk_manifest_exists(const char *loader_path);

/* Create the library's own instance. */
ucs_status_t vkrdma_vk_instance_create(vkrdma_vk_instance_t *instance);

/* Load the functions of an instance that exists. */
ucs_status_t
vkrdma_vk_instance_load(VkInstance handle, vkrdma_vk_instance_t *instance);

void vkrdma_vk_functions_load(const vkrdma_vk_instance_t *instance,
                              VkDevice device, vkrdma_vk_functions_t *vk);

/* Put a structure into the chain of another, right after it. */
void vkrdma_vk_chain_add(void *head, void *structure);

#endif
