/*
 * The Vulkan boilerplate that the examples share. Only gpu_open(),
 * gpu_acquire() and gpu_release() have anything to do with vk_rdma.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "gpu.h"

#include <err.h>
#include <stdlib.h>

#define GPU_FAMILIES_MAX 16

#define GPU_ANY_ACCESS (VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT)

void gpu_check(VkResult result, const char *call)
{
    if (result != VK_SUCCESS) {
        errx(EXIT_FAILURE, "%s failed with VkResult %d", call, result);
    }
}

void gpu_check_status(ucs_status_t status, const char *call)
{
    if (status != UCS_OK) {
        errx(EXIT_FAILURE, "%s failed: %s", call, ucs_status_string(status));
    }
}

/* The first queue family with all of "with" and none of "without". */
static uint32_t gpu_family(const gpu_t *gpu, VkQueueFlags with,
                           VkQueueFlags without, uint32_t fallback)
{
    VkQueueFamilyProperties families[GPU_FAMILIES_MAX];
    uint32_t i, count = GPU_FAMILIES_MAX;

    vkGetPhysicalDeviceQueueFamilyProperties(gpu->physical, &count, families);
    for (i = 0; i < count; ++i) {
        if ((families[i].queueFlags & (with | without)) == with) {
            return i;
        }
    }

    return fallback;
}

static void gpu_open_instance(gpu_t *gpu)
{
    const VkQueueFlags shaders = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
    VkApplicationInfo app      = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                  .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info  = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pApplicationInfo = &app};

    GPU_CHECK(vkCreateInstance(&info, NULL, &gpu->instance));
    RDMA_CHECK(vkrdma_vk_default_device(gpu->instance, &gpu->physical));
    vkGetPhysicalDeviceProperties(gpu->physical, &gpu->properties);

    gpu->main.family     = gpu_family(gpu, VK_QUEUE_COMPUTE_BIT, 0, 0);
    gpu->main.family     = gpu_family(gpu, shaders, 0, gpu->main.family);
    gpu->transfer.family = gpu_family(gpu, VK_QUEUE_TRANSFER_BIT, shaders,
                                      gpu->main.family);
}

static void gpu_open_queue(const gpu_t *gpu, gpu_queue_t *queue)
{
    VkCommandPoolCreateInfo info = {
            .sType            = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
            .flags            = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            .queueFamilyIndex = queue->family};

    vkGetDeviceQueue(gpu->device, queue->family, 0, &queue->queue);
    GPU_CHECK(vkCreateCommandPool(gpu->device, &info, NULL, &queue->pool));
}

/* Ask for one queue of a family, unless it is the first, the main one, again.
 */
static void gpu_want_queue(VkDeviceCreateInfo *info,
                           VkDeviceQueueCreateInfo *queues, uint32_t family)
{
    static const float priority = 1;

    if ((info->queueCreateInfoCount == 0) ||
        (family != queues[0].queueFamilyIndex)) {
        queues[info->queueCreateInfoCount++] = (VkDeviceQueueCreateInfo){
                .sType            = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                .queueFamilyIndex = family,
                .queueCount       = 1,
                .pQueuePriorities = &priority};
    }
}

/* On a queue that it is lent, the library's shaders cost no context switch. */
static void
gpu_attach(gpu_t *gpu, const VkDeviceCreateInfo *info, uint32_t compute_family)
{
    vkrdma_vk_device_params_t params = {.instance        = gpu->instance,
                                        .physical_device = gpu->physical,
                                        .device          = gpu->device,
                                        .create_info     = info};

    if (compute_family != gpu->main.family) {
        params.field_mask   = VKRDMA_VK_DEVICE_FIELD_QUEUE;
        params.queue_family = compute_family;
        vkGetDeviceQueue(gpu->device, compute_family, 0, &params.queue);
    }

    RDMA_CHECK(vkrdma_vk_device_attach(&params, &gpu->rdma));
}

void gpu_open(gpu_t *gpu, int attach)
{
    vkrdma_vk_requirements_t needs = {
            .field_mask = VKRDMA_VK_REQUIREMENTS_FIELD_EXTENSIONS |
                          VKRDMA_VK_REQUIREMENTS_FIELD_FEATURES};
    VkPhysicalDeviceTimelineSemaphoreFeatures timeline = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES,
            .timelineSemaphore = VK_TRUE};
    VkDeviceQueueCreateInfo queues[3];
    uint32_t compute_family;
    VkDeviceCreateInfo info;

    *gpu = (gpu_t){0};
    gpu_open_instance(gpu);
    compute_family = gpu_family(gpu, VK_QUEUE_COMPUTE_BIT,
                                VK_QUEUE_GRAPHICS_BIT, gpu->main.family);

    /* Enable what the library needs for every route that this GPU has */
    RDMA_CHECK(
            vkrdma_vk_requirements_query(gpu->instance, gpu->physical, &needs));
    timeline.pNext = (void *)needs.features;
    info = (VkDeviceCreateInfo){.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &timeline,
                                .pQueueCreateInfos     = queues,
                                .enabledExtensionCount = needs.extension_count,
                                .ppEnabledExtensionNames = needs.extensions};
    gpu_want_queue(&info, queues, gpu->main.family);
    gpu_want_queue(&info, queues, gpu->transfer.family);
    if (attach) {
        gpu_want_queue(&info, queues, compute_family);
    }

    GPU_CHECK(vkCreateDevice(gpu->physical, &info, NULL, &gpu->device));
    gpu_open_queue(gpu, &gpu->main);
    gpu_open_queue(gpu, &gpu->transfer);
    if (attach) {
        gpu_attach(gpu, &info, compute_family);
    }
}

void gpu_close(gpu_t *gpu)
{
    if (gpu->rdma != NULL) {
        RDMA_CHECK(vkrdma_vk_device_detach(gpu->rdma));
    }

    vkDestroyCommandPool(gpu->device, gpu->main.pool, NULL);
    vkDestroyCommandPool(gpu->device, gpu->transfer.pool, NULL);
    vkDestroyDevice(gpu->device, NULL);
    vkDestroyInstance(gpu->instance, NULL);
}

gpu_job_t gpu_job_create(const gpu_t *gpu, const gpu_queue_t *queue)
{
    VkCommandBufferAllocateInfo commands = {
            .sType       = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandPool = queue->pool,
            .commandBufferCount = 1};
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO,
                               .flags = VK_FENCE_CREATE_SIGNALED_BIT};
    gpu_job_t job           = {gpu->device, gpu->rdma, *queue};

    GPU_CHECK(vkAllocateCommandBuffers(job.device, &commands, &job.commands));
    GPU_CHECK(vkCreateFence(job.device, &fence, NULL, &job.fence));
    return job;
}

void gpu_job_destroy(gpu_job_t *job)
{
    gpu_job_wait(job);
    vkDestroyFence(job->device, job->fence, NULL);
    vkFreeCommandBuffers(job->device, job->queue.pool, 1, &job->commands);
}

VkCommandBuffer gpu_job_begin(gpu_job_t *job)
{
    VkCommandBufferBeginInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
            .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};

    gpu_job_wait(job);
    GPU_CHECK(vkBeginCommandBuffer(job->commands, &info));
    return job->commands;
}

void gpu_job_submit(gpu_job_t *job)
{
    VkSubmitInfo info = {.sType              = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .commandBufferCount = 1,
                         .pCommandBuffers    = &job->commands};

    GPU_CHECK(vkEndCommandBuffer(job->commands));
    GPU_CHECK(vkResetFences(job->device, 1, &job->fence));
    GPU_CHECK(vkQueueSubmit(job->queue.queue, 1, &info, job->fence));
}

void gpu_job_wait(gpu_job_t *job)
{
    /* Asking is much cheaper than waiting, even if the fence is signalled */
    if (vkGetFenceStatus(job->device, job->fence) != VK_SUCCESS) {
        GPU_CHECK(vkWaitForFences(job->device, 1, &job->fence, VK_TRUE,
                                  UINT64_MAX));
    }
}

void gpu_job_record(gpu_job_t *job)
{
    VkCommandBufferBeginInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
            .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT};

    GPU_CHECK(vkBeginCommandBuffer(job->commands, &info));
}

void gpu_job_end(gpu_job_t *job)
{
    GPU_CHECK(vkEndCommandBuffer(job->commands));
}

void gpu_job_run(const gpu_job_t *job, gpu_point_t wait, gpu_point_t signal)
{
    const VkPipelineStageFlags stage     = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkTimelineSemaphoreSubmitInfo values = {
            .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
            .waitSemaphoreValueCount   = wait.semaphore != VK_NULL_HANDLE,
            .pWaitSemaphoreValues      = &wait.value,
            .signalSemaphoreValueCount = signal.semaphore != VK_NULL_HANDLE,
            .pSignalSemaphoreValues    = &signal.value};
    VkSubmitInfo info = {.sType              = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext              = &values,
                         .waitSemaphoreCount = values.waitSemaphoreValueCount,
                         .pWaitSemaphores    = &wait.semaphore,
                         .pWaitDstStageMask  = &stage,
                         .commandBufferCount = 1,
                         .pCommandBuffers    = &job->commands,
                         .signalSemaphoreCount =
                                 values.signalSemaphoreValueCount,
                         .pSignalSemaphores = &signal.semaphore};

    GPU_CHECK(vkQueueSubmit(job->queue.queue, 1, &info, VK_NULL_HANDLE));
}

VkSemaphore gpu_timeline(const gpu_t *gpu)
{
    VkSemaphoreTypeCreateInfo type = {
            VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                  &type};
    VkSemaphore semaphore;

    GPU_CHECK(vkCreateSemaphore(gpu->device, &info, NULL, &semaphore));
    return semaphore;
}

void gpu_reach(const gpu_t *gpu, gpu_point_t point)
{
    VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                .semaphoreCount = 1,
                                .pSemaphores    = &point.semaphore,
                                .pValues        = &point.value};

    GPU_CHECK(vkWaitSemaphores(gpu->device, &info, UINT64_MAX));
}

void gpu_acquire(gpu_job_t *job, VkBuffer buffer)
{
    vkrdma_vk_range_t range = {buffer, 0, VK_WHOLE_SIZE, job->queue.family};

    RDMA_CHECK(vkrdma_vk_cmd_acquire(job->rdma, job->commands, &range));
}

void gpu_release(gpu_job_t *job, VkBuffer buffer)
{
    vkrdma_vk_range_t range = {buffer, 0, VK_WHOLE_SIZE, job->queue.family};

    RDMA_CHECK(vkrdma_vk_cmd_release(job->rdma, job->commands, &range));
}

void gpu_barrier(gpu_job_t *job)
{
    VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                               .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                               .dstAccessMask = GPU_ANY_ACCESS};

    vkCmdPipelineBarrier(job->commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT |
                                 VK_PIPELINE_STAGE_HOST_BIT,
                         0, 1, &barrier, 0, NULL, 0, NULL);
}

void gpu_copy(gpu_job_t *job, VkBuffer dst, VkDeviceSize dst_offset,
              VkBuffer src, VkDeviceSize src_offset, VkDeviceSize size)
{
    VkBufferCopy range = {src_offset, dst_offset, size};

    vkCmdCopyBuffer(job->commands, src, dst, 1, &range);
}

int gpu_memory_type(const gpu_t *gpu, uint32_t types,
                    VkMemoryPropertyFlags flags)
{
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t i;

    vkGetPhysicalDeviceMemoryProperties(gpu->physical, &memory);
    for (i = 0; i < memory.memoryTypeCount; ++i) {
        if ((types & (1u << i)) &&
            ((memory.memoryTypes[i].propertyFlags & flags) == flags)) {
            return (int)i;
        }
    }

    return -1;
}

gpu_buffer_t gpu_buffer_create(const gpu_t *gpu, VkDeviceSize size,
                               VkMemoryPropertyFlags flags)
{
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size  = size,
                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkMemoryAllocateInfo allocate = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO};
    gpu_buffer_t result           = {0};
    int type                      = -1;
    VkMemoryRequirements needs;

    GPU_CHECK(vkCreateBuffer(gpu->device, &info, NULL, &result.buffer));
    vkGetBufferMemoryRequirements(gpu->device, result.buffer, &needs);
    if (flags == GPU_HOST_MEMORY) {
        type = gpu_memory_type(gpu, needs.memoryTypeBits,
                               flags | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    }
    if (type < 0) {
        type = gpu_memory_type(gpu, needs.memoryTypeBits, flags);
    }
    if (type < 0) {
        errx(EXIT_FAILURE, "no memory type has the properties 0x%x", flags);
    }

    allocate.allocationSize  = needs.size;
    allocate.memoryTypeIndex = (uint32_t)type;
    GPU_CHECK(vkAllocateMemory(gpu->device, &allocate, NULL, &result.memory));
    GPU_CHECK(vkBindBufferMemory(gpu->device, result.buffer, result.memory, 0));
    if (flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT) {
        GPU_CHECK(vkMapMemory(gpu->device, result.memory, 0, VK_WHOLE_SIZE, 0,
                              &result.mapped));
    }

    return result;
}

void gpu_buffer_destroy(const gpu_t *gpu, gpu_buffer_t *buffer)
{
    vkDestroyBuffer(gpu->device, buffer->buffer, NULL);
    vkFreeMemory(gpu->device, buffer->memory, NULL);
}

VkShaderModule gpu_shader(const gpu_t *gpu, const uint32_t *code, size_t size)
{
    VkShaderModuleCreateInfo info = {
            .sType    = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
            .codeSize = size,
            .pCode    = code};
    VkShaderModule shader;

    GPU_CHECK(vkCreateShaderModule(gpu->device, &info, NULL, &shader));
    return shader;
}

static void
gpu_kernel_layout(const gpu_t *gpu, gpu_kernel_t *kernel, uint32_t count)
{
    VkDescriptorSetLayoutBinding bindings[GPU_BINDINGS_MAX];
    VkDescriptorSetLayoutCreateInfo set = {
            .sType        = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .bindingCount = count,
            .pBindings    = bindings};
    VkPushConstantRange constants     = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 128};
    VkPipelineLayoutCreateInfo layout = {
            .sType          = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
            .setLayoutCount = 1,
            .pSetLayouts    = &kernel->set_layout,
            .pushConstantRangeCount = 1,
            .pPushConstantRanges    = &constants};
    uint32_t i;

    for (i = 0; i < count; ++i) {
        bindings[i] = (VkDescriptorSetLayoutBinding){
                i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                VK_SHADER_STAGE_COMPUTE_BIT};
    }

    GPU_CHECK(vkCreateDescriptorSetLayout(gpu->device, &set, NULL,
                                          &kernel->set_layout));
    GPU_CHECK(vkCreatePipelineLayout(gpu->device, &layout, NULL,
                                     &kernel->layout));
}

static void gpu_kernel_bind(const gpu_t *gpu, gpu_kernel_t *kernel,
                            const VkBuffer *buffers, uint32_t count)
{
    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, count};
    VkDescriptorPoolCreateInfo pool = {
            .sType         = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
            .maxSets       = 1,
            .poolSizeCount = 1,
            .pPoolSizes    = &size};
    VkDescriptorSetAllocateInfo set = {
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
            .descriptorSetCount = 1,
            .pSetLayouts        = &kernel->set_layout};
    VkDescriptorBufferInfo range = {.range = VK_WHOLE_SIZE};
    VkWriteDescriptorSet write   = {
              .sType           = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
              .descriptorCount = 1,
              .descriptorType  = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
              .pBufferInfo     = &range};

    GPU_CHECK(vkCreateDescriptorPool(gpu->device, &pool, NULL, &kernel->pool));
    set.descriptorPool = kernel->pool;
    GPU_CHECK(vkAllocateDescriptorSets(gpu->device, &set, &kernel->set));

    write.dstSet = kernel->set;
    for (; write.dstBinding < count; ++write.dstBinding) {
        range.buffer = buffers[write.dstBinding];
        vkUpdateDescriptorSets(gpu->device, 1, &write, 0, NULL);
    }
}

gpu_kernel_t gpu_kernel_create(const gpu_t *gpu, const uint32_t *code,
                               size_t size, const VkBuffer *buffers,
                               uint32_t count)
{
    VkComputePipelineCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .stage = {
                    .sType =
                            VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                    .stage  = VK_SHADER_STAGE_COMPUTE_BIT,
                    .module = gpu_shader(gpu, code, size),
                    .pName  = "main"}};
    gpu_kernel_t kernel;

    gpu_kernel_layout(gpu, &kernel, count);
    gpu_kernel_bind(gpu, &kernel, buffers, count);
    info.layout = kernel.layout;
    GPU_CHECK(vkCreateComputePipelines(gpu->device, VK_NULL_HANDLE, 1, &info,
                                       NULL, &kernel.pipeline));
    vkDestroyShaderModule(gpu->device, info.stage.module, NULL);
    return kernel;
}

void gpu_kernel_destroy(const gpu_t *gpu, gpu_kernel_t *kernel)
{
    vkDestroyPipeline(gpu->device, kernel->pipeline, NULL);
    vkDestroyPipelineLayout(gpu->device, kernel->layout, NULL);
    vkDestroyDescriptorPool(gpu->device, kernel->pool, NULL);
    vkDestroyDescriptorSetLayout(gpu->device, kernel->set_layout, NULL);
}

void gpu_dispatch(gpu_job_t *job, const gpu_kernel_t *kernel,
                  const void *constants, uint32_t size, uint32_t x, uint32_t y)
{
    vkCmdBindPipeline(job->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                      kernel->pipeline);
    vkCmdBindDescriptorSets(job->commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                            kernel->layout, 0, 1, &kernel->set, 0, NULL);
    vkCmdPushConstants(job->commands, kernel->layout,
                       VK_SHADER_STAGE_COMPUTE_BIT, 0, size, constants);
    vkCmdDispatch(job->commands, x, y, 1);
}
