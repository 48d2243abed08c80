/*
 * The calls that the fault layer takes, and the table of those below it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef FAULTS_CALLS_H_
#define FAULTS_CALLS_H_

#include "faults.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vk_layer.h>

#define FAULTS_OPAQUE_FD VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
#define FAULTS_DMA_BUF   VK_EXTERNAL_MEMORY_HANDLE_TYPE_DMA_BUF_BIT_EXT
#define FAULTS_ANY_FD    (FAULTS_OPAQUE_FD | FAULTS_DMA_BUF)

/* clang-format off */

/* Calls that only fail: name, the error, objects made, parameters. */
#define FAULTS_FAILING(_) \
    _(EnumeratePhysicalDevices, INITIALIZATION_FAILED, 0, 3, \
      VkInstance, uint32_t*, VkPhysicalDevice*) \
    _(CreateBuffer, OUT_OF_DEVICE_MEMORY, 1, 4, VkDevice, \
      const VkBufferCreateInfo*, const VkAllocationCallbacks*, VkBuffer*) \
    _(CreateSemaphore, OUT_OF_HOST_MEMORY, 1, 4, VkDevice, \
      const VkSemaphoreCreateInfo*, const VkAllocationCallbacks*, \
      VkSemaphore*) \
    _(CreateFence, OUT_OF_HOST_MEMORY, 1, 4, VkDevice, \
      const VkFenceCreateInfo*, const VkAllocationCallbacks*, VkFence*) \
    _(CreateShaderModule, OUT_OF_HOST_MEMORY, 1, 4, VkDevice, \
      const VkShaderModuleCreateInfo*, const VkAllocationCallbacks*, \
      VkShaderModule*) \
    _(CreateDescriptorSetLayout, OUT_OF_HOST_MEMORY, 1, 4, VkDevice, \
      const VkDescriptorSetLayoutCreateInfo*, const VkAllocationCallbacks*, \
      VkDescriptorSetLayout*) \
    _(CreatePipelineLayout, OUT_OF_HOST_MEMORY, 1, 4, VkDevice, \
      const VkPipelineLayoutCreateInfo*, const VkAllocationCallbacks*, \
      VkPipelineLayout*) \
    _(CreateDescriptorPool, OUT_OF_HOST_MEMORY, 1, 4, VkDevice, \
      const VkDescriptorPoolCreateInfo*, const VkAllocationCallbacks*, \
      VkDescriptorPool*) \
    _(AllocateDescriptorSets, OUT_OF_HOST_MEMORY, 0, 3, VkDevice, \
      const VkDescriptorSetAllocateInfo*, VkDescriptorSet*) \
    _(ResetFences, OUT_OF_DEVICE_MEMORY, 0, 3, VkDevice, uint32_t, \
      const VkFence*) \
    _(BindBufferMemory, OUT_OF_DEVICE_MEMORY, 0, 4, VkDevice, VkBuffer, \
      VkDeviceMemory, VkDeviceSize) \
    _(AllocateCommandBuffers, OUT_OF_HOST_MEMORY, 0, 3, VkDevice, \
      const VkCommandBufferAllocateInfo*, VkCommandBuffer*) \
    _(BeginCommandBuffer, OUT_OF_HOST_MEMORY, 0, 2, VkCommandBuffer, \
      const VkCommandBufferBeginInfo*)

/* Calls that end an object: name, its type. */
#define FAULTS_DESTROYING(_) \
    _(DestroyBuffer, VkBuffer) \
    _(DestroySemaphore, VkSemaphore) \
    _(DestroyFence, VkFence) \
    _(DestroyShaderModule, VkShaderModule) \
    _(DestroyDescriptorSetLayout, VkDescriptorSetLayout) \
    _(DestroyPipelineLayout, VkPipelineLayout) \
    _(DestroyPipeline, VkPipeline) \
    _(DestroyDescriptorPool, VkDescriptorPool) \
    _(DestroyCommandPool, VkCommandPool)

/* Calls with code of their own. */
#define FAULTS_OTHER(_) \
    _(CreateDevice) \
    _(CmdPipelineBarrier) \
    _(CreateCommandPool) \
    _(CreateComputePipelines) \
    _(EnumerateDeviceExtensionProperties) \
    _(GetDeviceQueue) \
    _(GetMemoryFdKHR) \
    _(QueueWaitIdle) \
    _(GetPhysicalDeviceExternalBufferProperties) \
    _(GetPhysicalDeviceQueueFamilyProperties) \
    _(GetPhysicalDeviceQueueFamilyProperties2) \
    _(EndCommandBuffer) \
    _(DeviceWaitIdle) \
    _(QueueSubmit) \
    _(GetSemaphoreCounterValue) \
    _(GetFenceStatus) \
    _(GetPhysicalDeviceProperties) \
    _(GetPhysicalDeviceProperties2) \
    _(GetPhysicalDeviceMemoryProperties) \
    _(GetPhysicalDeviceMemoryProperties2) \
    _(GetBufferMemoryRequirements) \
    _(GetBufferMemoryRequirements2) \
    _(GetMemoryHostPointerPropertiesEXT) \
    _(AllocateMemory) \
    _(FreeMemory) \
    _(MapMemory) \
    _(UnmapMemory)

#define FAULTS_ALL(_) FAULTS_FAILING(_) FAULTS_DESTROYING(_) FAULTS_OTHER(_)

#define FAULTS_FIELD(_name, ...)   _Atomic(PFN_vk##_name) _name;
#define FAULTS_DECLARE(_name, ...) __typeof__(*(PFN_vk##_name)0) faults_##_name;

/* Lavapipe is the only driver below, so one table serves every object. */
typedef struct {
    FAULTS_ALL(FAULTS_FIELD)
} faults_calls_t;

FAULTS_ALL(FAULTS_DECLARE)

/* clang-format on */

extern faults_calls_t faults_below;

#endif
