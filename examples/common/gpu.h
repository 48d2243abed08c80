/*
 * The Vulkan boilerplate that the examples share. Any failure ends the program.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EXAMPLES_GPU_H_
#define EXAMPLES_GPU_H_

#include <vkrdma_vulkan.h>

#define GPU_CHECK(_call)  gpu_check(_call, #_call)
#define RDMA_CHECK(_call) gpu_check_status(_call, #_call)
#define GPU_BINDINGS_MAX  4

#define GPU_HOST_MEMORY \
    (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

typedef struct {
    VkQueue queue;
    uint32_t family;
    VkCommandPool pool;
} gpu_queue_t;

typedef struct {
    VkInstance instance;
    VkPhysicalDevice physical;
    VkPhysicalDeviceProperties properties;
    VkDevice device;
    gpu_queue_t main;     /* Compute, and graphics if any */
    gpu_queue_t transfer; /* A copy engine, or main's queue */
    vkrdma_vk_device_h rdma;
} gpu_t;

/* A command buffer, with the fence that tells when it has run */
typedef struct {
    VkDevice device;
    vkrdma_vk_device_h rdma;
    gpu_queue_t queue;
    VkCommandBuffer commands;
    VkFence fence;
} gpu_job_t;

/* A value of a timeline semaphore; with no semaphore, nothing */
typedef struct {
    VkSemaphore semaphore;
    uint64_t value;
} gpu_point_t;

/* A buffer that the library does not know */
typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    void *mapped; /* If it is host-visible */
} gpu_buffer_t;

/* A compute shader, bound to its storage buffers */
typedef struct {
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool pool;
    VkDescriptorSet set;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} gpu_kernel_t;

void gpu_check(VkResult result, const char *call);
void gpu_check_status(ucs_status_t status, const char *call);

/* Create a device on the default GPU. "attach" introduces it to the library,
 * and lends that a compute-only queue if the GPU has one. */
void gpu_open(gpu_t *gpu, int attach);
void gpu_close(gpu_t *gpu);

gpu_job_t gpu_job_create(const gpu_t *gpu, const gpu_queue_t *queue);
void gpu_job_destroy(gpu_job_t *job);
/* Wait for the job's last run, then start recording the next. */
VkCommandBuffer gpu_job_begin(gpu_job_t *job);
void gpu_job_submit(gpu_job_t *job);
void gpu_job_wait(gpu_job_t *job);

/* Record commands once, between these two, to be run many times. */
void gpu_job_record(gpu_job_t *job);
void gpu_job_end(gpu_job_t *job);
/* Submit those, to run once "wait" is reached and to signal "signal". */
void gpu_job_run(const gpu_job_t *job, gpu_point_t wait, gpu_point_t signal);

/* A timeline semaphore that starts at 0, and the host's wait for one. */
VkSemaphore gpu_timeline(const gpu_t *gpu);
void gpu_reach(const gpu_t *gpu, gpu_point_t point);

/* Take a buffer back from the library, after MPI has finished with it. */
void gpu_acquire(gpu_job_t *job, VkBuffer buffer);
/* Hand a buffer to the library; MPI may use it once the job has run. */
void gpu_release(gpu_job_t *job, VkBuffer buffer);
/* Order all earlier commands before all later ones, and before host reads. */
void gpu_barrier(gpu_job_t *job);
void gpu_copy(gpu_job_t *job, VkBuffer dst, VkDeviceSize dst_offset,
              VkBuffer src, VkDeviceSize src_offset, VkDeviceSize size);

/* The first of "types" that has all of "flags", or -1. */
int gpu_memory_type(const gpu_t *gpu, uint32_t types,
                    VkMemoryPropertyFlags flags);
/* With GPU_HOST_MEMORY as "flags", the memory is cached where possible. */
gpu_buffer_t gpu_buffer_create(const gpu_t *gpu, VkDeviceSize size,
                               VkMemoryPropertyFlags flags);
void gpu_buffer_destroy(const gpu_t *gpu, gpu_buffer_t *buffer);

VkShaderModule gpu_shader(const gpu_t *gpu, const uint32_t *code, size_t size);
gpu_kernel_t gpu_kernel_create(const gpu_t *gpu, const uint32_t *code,
                               size_t size, const VkBuffer *buffers,
                               uint32_t count);
void gpu_kernel_destroy(const gpu_t *gpu, gpu_kernel_t *kernel);
/* Record x by y workgroups, with up to 128 bytes of push constants. */
void gpu_dispatch(gpu_job_t *job, const gpu_kernel_t *kernel,
                  const void *constants, uint32_t size, uint32_t x, uint32_t y);

#endif
