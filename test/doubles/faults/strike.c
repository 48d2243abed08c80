/*
 * Fails a chosen driver call, or loses the device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "calls.h"

/* clang-format off */
#define FAULTS_PARAMS_2(_a, _b)         _a a, _b b
#define FAULTS_PARAMS_3(_a, _b, _c)     _a a, _b b, _c c
#define FAULTS_PARAMS_4(_a, _b, _c, _d) _a a, _b b, _c c, _d d
#define FAULTS_ARGS_2                   a, b
#define FAULTS_ARGS_3                   a, b, c
#define FAULTS_ARGS_4                   a, b, c, d

#define FAULTS_DEFINE_FAILING(_name, _error, _made, _count, ...) \
    VkResult faults_##_name(FAULTS_PARAMS_##_count(__VA_ARGS__)) \
    { \
        VkResult result = faults_strike("vk" #_name) ? VK_ERROR_##_error : \
                          faults_below._name(FAULTS_ARGS_##_count); \
        faults.objects += (result == VK_SUCCESS) ? (_made) : 0; \
        return result; \
    }

#define FAULTS_DEFINE_DESTROYING(_name, _type) \
    void faults_##_name(VkDevice device, _type object, \
                        const VkAllocationCallbacks *allocator) \
    { \
        faults.objects -= (object != VK_NULL_HANDLE); \
        faults_below._name(device, object, allocator); \
    }

FAULTS_FAILING(FAULTS_DEFINE_FAILING)
FAULTS_DESTROYING(FAULTS_DEFINE_DESTROYING)
/* clang-format on */

/* Even a failure ends the recording. */
VkResult faults_EndCommandBuffer(VkCommandBuffer commands)
{
    VkResult result = faults_below.EndCommandBuffer(commands);

    return faults_strike("vkEndCommandBuffer") ? VK_ERROR_OUT_OF_HOST_MEMORY :
                                                 result;
}

VkResult faults_CreateComputePipelines(VkDevice device, VkPipelineCache cache,
                                       uint32_t count,
                                       const VkComputePipelineCreateInfo *infos,
                                       const VkAllocationCallbacks *allocator,
                                       VkPipeline *pipelines)
{
    VkResult result = VK_ERROR_OUT_OF_HOST_MEMORY;

    for (uint32_t i = 0; i < count; ++i) {
        pipelines[i] = VK_NULL_HANDLE;
    }

    if (!faults_strike("vkCreateComputePipelines")) {
        result = faults_below.CreateComputePipelines(device, cache, count,
                                                     infos, allocator,
                                                     pipelines);
    }

    faults.objects += (result == VK_SUCCESS) ? (int)count : 0;
    return result;
}

VkResult faults_DeviceWaitIdle(VkDevice device)
{
    return faults_below.DeviceWaitIdle(device);
}

/* A lost device has stopped work. Lavapipe has not, so it must finish first. */
VkResult faults_GetSemaphoreCounterValue(VkDevice device, VkSemaphore semaphore,
                                         uint64_t *value_p)
{
    if (faults.stalled) {
        *value_p = 0;
        return VK_SUCCESS;
    }

    if (faults.device_lost) {
        faults_below.DeviceWaitIdle(device);
        return VK_ERROR_DEVICE_LOST;
    }

    return faults_strike("vkGetSemaphoreCounterValue") ?
                   VK_ERROR_OUT_OF_HOST_MEMORY :
                   faults_below.GetSemaphoreCounterValue(device, semaphore,
                                                         value_p);
}

VkResult faults_GetFenceStatus(VkDevice device, VkFence fence)
{
    if (faults.stalled) {
        return VK_NOT_READY;
    }

    if (faults.device_lost) {
        faults_below.DeviceWaitIdle(device);
        return VK_ERROR_DEVICE_LOST;
    }

    return faults_strike("vkGetFenceStatus") ?
                   VK_ERROR_OUT_OF_HOST_MEMORY :
                   faults_below.GetFenceStatus(device, fence);
}
