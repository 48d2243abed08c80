/*
 * The queues of all families, which are lavapipe's only one underneath. So work
 * on one must not wait for work that is submitted to another later.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "kernel.h"
#include "manner.h"

#include <pthread.h>
#include <stdlib.h>

#define FAULTS_QUEUE_MAX 256

/* A queue needs a handle of its own, or the validation layer mixes them up. */
typedef struct {
    void *loader_data;
    VkQueue real;
    uint32_t family;
} faults_queue_t;

static pthread_mutex_t faults_queue_lock = PTHREAD_MUTEX_INITIALIZER;
static faults_queue_t faults_queues[FAULTS_QUEUE_MAX];

void faults_GetDeviceQueue(VkDevice device, uint32_t family, uint32_t index,
                           VkQueue *queue_p)
{
    faults_queue_t *queue = faults_queues;

    faults_below.GetDeviceQueue(device, 0, index, queue_p);
    if (family == 0) {
        return;
    }

    pthread_mutex_lock(&faults_queue_lock);
    while ((queue->real != NULL) &&
           ((queue->real != *queue_p) || (queue->family != family))) {
        if (++queue == (faults_queues + FAULTS_QUEUE_MAX)) {
            abort();
        }
    }

    *queue = (faults_queue_t){*(void **)device, *queue_p, family};
    pthread_mutex_unlock(&faults_queue_lock);
    *queue_p = (VkQueue)queue;
}

/* Lavapipe's queue behind a handle, for the caller alone until it leaves. */
static VkQueue faults_queue_enter(VkQueue queue)
{
    if (faults_mesa() != NULL) {
        pthread_mutex_lock(&faults_queue_lock);
    }

    return (((uintptr_t)queue - (uintptr_t)faults_queues) <
            sizeof(faults_queues)) ?
                   ((faults_queue_t *)queue)->real :
                   queue;
}

static VkResult faults_queue_leave(VkResult result)
{
    if (faults_mesa() != NULL) {
        pthread_mutex_unlock(&faults_queue_lock);
    }

    return result;
}

VkResult faults_QueueWaitIdle(VkQueue queue)
{
    return faults_queue_leave(
            faults_below.QueueWaitIdle(faults_queue_enter(queue)));
}

VkResult faults_QueueSubmit(VkQueue queue, uint32_t count,
                            const VkSubmitInfo *submits, VkFence fence)
{
    VkResult result;
    int is_expanded;

    if (faults.device_lost) {
        return VK_ERROR_DEVICE_LOST;
    } else if (faults_strike("vkQueueSubmit")) {
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }

    ++faults.submissions;
    faults.last_queue = queue;

    queue       = faults_queue_enter(queue);
    is_expanded = faults_kernel_expand();
    result      = faults_below.QueueSubmit(queue, count, submits, fence);
    if (is_expanded) {
        faults_below.QueueWaitIdle(queue);
        faults_kernel_compress();
    }

    return faults_queue_leave(result);
}

VkResult faults_CreateCommandPool(VkDevice device,
                                  const VkCommandPoolCreateInfo *info,
                                  const VkAllocationCallbacks *allocator,
                                  VkCommandPool *pool_p)
{
    VkCommandPoolCreateInfo real = *info;
    VkResult result;

    if (faults_strike("vkCreateCommandPool")) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }

    real.queueFamilyIndex = 0;
    result = faults_below.CreateCommandPool(device, &real, allocator, pool_p);
    faults.objects += (result == VK_SUCCESS);
    return result;
}

/* The validation layer misses this when the mask names other stages too. */
void faults_CmdPipelineBarrier(
        VkCommandBuffer commands, VkPipelineStageFlags src,
        VkPipelineStageFlags dst, VkDependencyFlags flags, uint32_t count,
        const VkMemoryBarrier *barriers, uint32_t buffer_count,
        const VkBufferMemoryBarrier *buffers, uint32_t image_count,
        const VkImageMemoryBarrier *images)
{
    for (uint32_t i = 0; i < buffer_count; ++i) {
        if (((src | dst) & VK_PIPELINE_STAGE_HOST_BIT) &&
            (buffers[i].srcQueueFamilyIndex !=
             buffers[i].dstQueueFamilyIndex)) {
            faults_invalid("VUID-vkCmdPipelineBarrier-srcStageMask-09634: a "
                           "transfer of ownership names the host stage");
        }
    }

    faults_below.CmdPipelineBarrier(commands, src, dst, flags, count, barriers,
                                    buffer_count, buffers, image_count, images);
}
