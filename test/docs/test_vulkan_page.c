/*
 * Runs the fragments of docs/vulkan.md, each with the variables that it takes
 * for granted, so that the validation layer sees them. Rank 1 is their peer, on
 * the host, and returns what it receives under another tag.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/gpu.h"

#include "double.comp.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vk_mem_alloc.h>

#define COUNT 1024

#include "fragments.h"
_Static_assert(FRAGMENTS == 5, "each fragment of the page needs a case here");

static gpu_t gpu;
static VkBuffer shared;
static void *shared_address;
static const int peer = 1;

/* What the peer received. */
static void receive_echo(float *values)
{
    MPI_Recv(values, COUNT, MPI_FLOAT, peer, 1, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
}

static void serve(void)
{
    float values[COUNT];

    for (int round = 0; round < 2; ++round) {
        if (round == 1) {
            for (int i = 0; i < COUNT; ++i) {
                values[i] = (float)i;
            }
            MPI_Send(values, COUNT, MPI_FLOAT, 0, 0, MPI_COMM_WORLD);
        }

        MPI_Recv(values, COUNT, MPI_FLOAT, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
        MPI_Send(values, COUNT, MPI_FLOAT, 0, 1, MPI_COMM_WORLD);
    }
}

static int a_device_is_attached_and_keeps_its_own_extensions(void)
{
    const char *push                   = VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME;
    VkPhysicalDeviceFeatures2 features = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    const float priority          = 1;
    VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo create   = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount       = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info       = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .pNext                   = &features,
                                     .queueCreateInfoCount    = 1,
                                     .pQueueCreateInfos       = &queue,
                                     .enabledExtensionCount   = 1,
                                     .ppEnabledExtensionNames = &push};
    VkCommandPoolCreateInfo commands = {
            VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
            .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    VkInstance instance;

    GPU_CHECK(vkCreateInstance(&create, NULL, &instance));
#include "fragment-1.h"

    gpu = (gpu_t){instance, params.physical_device, .device = params.device,
                  .rdma = rdma};
    vkGetDeviceQueue(gpu.device, 0, 0, &gpu.main.queue);
    GPU_CHECK(vkCreateCommandPool(gpu.device, &commands, NULL, &gpu.main.pool));
    return (info.pNext == &features) &&
           (vkGetDeviceProcAddr(gpu.device, "vkCmdPushDescriptorSetKHR") !=
            NULL);
}

static int a_created_buffer_is_sent(void)
{
    vkrdma_vk_device_h rdma = gpu.rdma;
    float held[COUNT], received[COUNT];

#include "fragment-2.h"

    receive_echo(received);
    shared         = buffer;
    shared_address = address;
    RDMA_CHECK(vkrdma_memcpy(held, (char *)address + 4096, sizeof(held)));
    return memcmp((char *)held, (char *)received, sizeof(held)) == 0;
}

static void receive_compute_and_send(const gpu_job_t *job)
{
    vkrdma_vk_device_h rdma  = gpu.rdma;
    VkDevice device          = job->device;
    VkQueue queue            = job->queue.queue;
    uint32_t family          = job->queue.family;
    VkFence fence            = job->fence;
    VkCommandBuffer commands = job->commands;
    VkBuffer buffer          = shared;
    void *address            = shared_address;
    int count                = COUNT;

#include "fragment-3.h"
}

static int a_shader_works_between_two_messages(void)
{
    gpu_kernel_t kernel = gpu_kernel_create(&gpu, double_comp,
                                            sizeof(double_comp), &shared, 1);
    gpu_job_t job       = gpu_job_create(&gpu, &gpu.main);
    float received[COUNT];
    int is_right = 1;

    /* The examples' barriers come first */
    gpu_job_begin(&job);
    gpu_acquire(&job, shared);
    gpu_release(&job, shared);
    gpu_job_submit(&job);

    gpu_job_begin(&job);
    GPU_CHECK(vkResetFences(gpu.device, 1, &job.fence));
    vkCmdBindPipeline(job.commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                      kernel.pipeline);
    vkCmdBindDescriptorSets(job.commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                            kernel.layout, 0, 1, &kernel.set, 0, NULL);
    receive_compute_and_send(&job);

    receive_echo(received);
    for (int i = 0; i < COUNT; ++i) {
        is_right &= (received[i] == (float)(2 * i));
    }

    gpu_job_destroy(&job);
    gpu_kernel_destroy(&gpu, &kernel);
    return is_right;
}

static VmaPool make_pool(VmaAllocator allocator, VkBufferCreateInfo *buffer)
{
    vkrdma_vk_device_h rdma  = gpu.rdma;
    VkBufferUsageFlags usage = buffer->usage;

#include "fragment-4.h"

    buffer->pNext = attr.buffer_next;
    return pool;
}

static int a_pool_gives_a_buffer(void)
{
    VmaAllocatorCreateInfo create = {.instance         = gpu.instance,
                                     .physicalDevice   = gpu.physical,
                                     .device           = gpu.device,
                                     .vulkanApiVersion = VK_API_VERSION_1_1};
    VkBufferCreateInfo info       = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                     .size  = 2 << 20,
                                     .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    VmaAllocationCreateInfo from  = {0};
    VmaAllocation allocation;
    VmaAllocator allocator;
    VkBuffer buffer;

    GPU_CHECK(vmaCreateAllocator(&create, &allocator));
    from.pool = make_pool(allocator, &info);
    GPU_CHECK(vmaCreateBuffer(allocator, &info, &from, &buffer, &allocation,
                              NULL));
    vmaDestroyBuffer(allocator, buffer, allocation);
    vmaDestroyPool(allocator, from.pool);
    vmaDestroyAllocator(allocator);
    return from.pool != NULL;
}

static int a_queue_is_lent_and_given_back(void)
{
    const char *extension = VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME;
    const uint32_t family = 0, index = 0;
    const float priority          = 1;
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount       = 1,
                                     .pQueuePriorities = &priority};
    VkDeviceCreateInfo info       = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                     .queueCreateInfoCount    = 1,
                                     .pQueueCreateInfos       = &queue,
                                     .enabledExtensionCount   = 1,
                                     .ppEnabledExtensionNames = &extension};
    vkrdma_vk_device_params_t params = {.instance        = gpu.instance,
                                        .physical_device = gpu.physical,
                                        .create_info     = &info};
    int is_given_back;

    GPU_CHECK(vkCreateDevice(gpu.physical, &info, NULL, &params.device));
#include "fragment-5.h"

    is_given_back = (vkrdma_vk_device_detach(rdma) == UCS_OK);
    vkDestroyDevice(params.device, NULL);
    return is_given_back;
}

#define CHECK(_number, _case) \
    printf("%sok %d - %s\n", _case() ? "" : "not ", _number, #_case)

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == peer) {
        serve();
    } else {
        printf("1..%d\n", FRAGMENTS);
        CHECK(1, a_device_is_attached_and_keeps_its_own_extensions);
        CHECK(2, a_created_buffer_is_sent);
        CHECK(3, a_shader_works_between_two_messages);
        CHECK(4, a_pool_gives_a_buffer);
        CHECK(5, a_queue_is_lent_and_given_back);
        RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu.rdma, shared));
        gpu_close(&gpu);
    }

    return MPI_Finalize();
}
