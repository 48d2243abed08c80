/*
 * Vulkan memory, allocated on a device of the worker's own as a program would.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include "busy.comp.h"

#define VULKAN_USAGE \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT)

/* What it takes to allocate a buffer, and then to register it */
typedef struct {
    VkBufferCreateInfo buffer;
    VkMemoryDedicatedAllocateInfo dedicated;
    VkMemoryAllocateInfo allocate;
} vulkan_recipe_t;

static struct {
    gpu_t gpu;
    gpu_job_t jobs[2]; /* On the transfer queue, and on the main one */
    gpu_buffer_t scratch, flags;
    gpu_kernel_t busy;
    uint32_t busy_turns;
    vulkan_recipe_t recipes[2]; /* Of the last two buffers */
    unsigned allocated;
} vulkan;

static const char *vulkan_open(void)
{
    gpu_t *gpu     = &vulkan.gpu;
    unsigned count = 0;

    if (gpu->device == VK_NULL_HANDLE) {
        if ((vkrdma_gpu_count(&count) != UCS_OK) || (count == 0)) {
            worker_quit(OUTCOME_NO_DRIVER, "there is no Vulkan driver");
        }

        gpu_open(gpu, (worker_role.workers != WORKERS_PAIR) ||
                              (worker_role.contender == CONTENDER_VK_RDMA) ||
                              (worker_role.contender == CONTENDER_FLOOR));
        vulkan.jobs[0] = gpu_job_create(gpu, &gpu->transfer);
        vulkan.jobs[1] = gpu_job_create(gpu, &gpu->main);
        vulkan.scratch = gpu_buffer_create(gpu, BUFFER_SCRATCH,
                                           GPU_HOST_MEMORY);
    }

    return gpu->properties.deviceName;
}

static void vulkan_close(void)
{
    if (vulkan.gpu.device != VK_NULL_HANDLE) {
        gpu_job_destroy(&vulkan.jobs[0]);
        gpu_job_destroy(&vulkan.jobs[1]);
        gpu_kernel_destroy(&vulkan.gpu, &vulkan.busy);
        gpu_buffer_destroy(&vulkan.gpu, &vulkan.flags);
        gpu_buffer_destroy(&vulkan.gpu, &vulkan.scratch);
        gpu_close(&vulkan.gpu);
    }
}

const gpu_t *vulkan_gpu(void)
{
    vulkan_open();
    return &vulkan.gpu;
}

void vulkan_wait(gpu_job_t *job)
{
    unsigned turns = 0;

    /* A software driver needs the core that polling would take */
    while ((vulkan.gpu.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) &&
           (vkGetFenceStatus(job->device, job->fence) == VK_NOT_READY)) {
        worker_idle(&turns);
    }

    gpu_job_wait(job);
}

static void vulkan_alloc_as(buffer_t *buffer, const vkrdma_vk_pool_attr_t *attr)
{
    vulkan_recipe_t *recipe = &vulkan.recipes[vulkan.allocated++ % 2];
    VkDevice device         = vulkan.gpu.device;
    gpu_buffer_t *own       = &buffer->vulkan;
    VkMemoryRequirements needs;

    recipe->buffer = (VkBufferCreateInfo){
            .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
            .pNext = attr->buffer_next,
            .size  = bench_round_up(buffer->length,
                                    bench_max(attr->granularity, 1)),
            .usage = VULKAN_USAGE};
    GPU_CHECK(vkCreateBuffer(device, &recipe->buffer, NULL, &own->buffer));
    vkGetBufferMemoryRequirements(device, own->buffer, &needs);

    recipe->dedicated = (VkMemoryDedicatedAllocateInfo){
            .sType  = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
            .pNext  = attr->allocate_next,
            .buffer = own->buffer};
    recipe->allocate = (VkMemoryAllocateInfo){
            .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
            .pNext = attr->dedicated ? &recipe->dedicated : attr->allocate_next,
            .allocationSize  = needs.size,
            .memoryTypeIndex = attr->memory_type_index};
    GPU_CHECK(vkAllocateMemory(device, &recipe->allocate, NULL, &own->memory));
    GPU_CHECK(vkBindBufferMemory(device, own->buffer, own->memory, 0));
    buffer->handle = recipe;
}

static void vulkan_alloc(buffer_t *buffer)
{
    vkrdma_vk_pool_attr_t attr = {
            .field_mask = VKRDMA_VK_POOL_ATTR_FIELD_MEMORY_TYPE |
                          VKRDMA_VK_POOL_ATTR_FIELD_CHAINS |
                          VKRDMA_VK_POOL_ATTR_FIELD_NIC_RULES};

    if (vulkan.gpu.rdma == NULL) {
        buffer->vulkan = gpu_buffer_create(&vulkan.gpu, buffer->length,
                                           VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
    } else {
        RDMA_CHECK(vkrdma_vk_pool_query(vulkan.gpu.rdma, VULKAN_USAGE, &attr));
        vulkan_alloc_as(buffer, &attr);
    }
}

int vulkan_alloc_exported(buffer_t *buffer)
{
    const gpu_t *gpu                          = vulkan_gpu();
    VkExternalMemoryBufferCreateInfo external = {
            .sType       = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
            .handleTypes = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    VkExportMemoryAllocateInfo export = {
            .sType       = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
            .handleTypes = external.handleTypes};
    vkrdma_vk_pool_attr_t attr = {.memory_type_index = gpu_memory_type(
                                          gpu, UINT32_MAX,
                                          VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT),
                                  .buffer_next   = &external,
                                  .allocate_next = &export};
    VkMemoryGetFdInfoKHR info  = {
             .sType      = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
             .handleType = VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT};
    PFN_vkGetMemoryFdKHR get_fd = (PFN_vkGetMemoryFdKHR)
            vkGetDeviceProcAddr(gpu->device, "vkGetMemoryFdKHR");
    int fd;

    vulkan_alloc_as(buffer, &attr);
    info.memory = buffer->vulkan.memory;
    GPU_CHECK(get_fd(gpu->device, &info, &fd));
    return fd;
}

static void vulkan_publish(buffer_t *buffer)
{
    const vulkan_recipe_t *recipe    = buffer->handle;
    vkrdma_vk_memory_params_t params = {.memory = buffer->vulkan.memory};

    if (vulkan.gpu.rdma == NULL) {
        return;
    }

    params.allocate_info = &recipe->allocate;
    if (recipe->allocate.pNext == &recipe->dedicated) {
        params.field_mask       = VKRDMA_VK_MEMORY_FIELD_DEDICATED_BUFFER;
        params.dedicated_buffer = &recipe->buffer;
    }

    RDMA_CHECK(vkrdma_vk_register(vulkan.gpu.rdma, &params,
                                  (void **)&buffer->address));
}

static void vulkan_free(buffer_t *buffer)
{
    if (buffer->address != NULL) {
        RDMA_CHECK(vkrdma_deregister(buffer->address));
    }

    gpu_buffer_destroy(&vulkan.gpu, &buffer->vulkan);
}

static void *vulkan_scratch(void)
{
    return vulkan.scratch.mapped;
}

static void
vulkan_access(const buffer_t *buffer, size_t offset, size_t length, int writing)
{
    VkBuffer device = buffer->vulkan.buffer, host = vulkan.scratch.buffer;
    gpu_job_t *job = &vulkan.jobs[0];

    gpu_job_begin(job);
    if (buffer->address != NULL) {
        gpu_acquire(job, device);
    }

    if (writing) {
        gpu_copy(job, device, offset, host, 0, length);
    } else {
        gpu_copy(job, host, 0, device, offset, length);
    }

    gpu_barrier(job);
    if (buffer->address != NULL) {
        gpu_release(job, device);
    }

    gpu_job_submit(job);
    vulkan_wait(job);
}

static void vulkan_write(const buffer_t *buffer, size_t offset, size_t length)
{
    vulkan_access(buffer, offset, length, 1);
}

static void vulkan_read(const buffer_t *buffer, size_t offset, size_t length)
{
    vulkan_access(buffer, offset, length, 0);
}

static void vulkan_copy(traffic_t *traffic, unsigned count, unsigned method)
{
    gpu_job_t *job = &vulkan.jobs[method];
    unsigned i;

    gpu_job_begin(job);
    gpu_acquire(job, traffic->send.vulkan.buffer);
    gpu_acquire(job, traffic->recv.vulkan.buffer);
    for (i = 0; i < count; ++i) {
        if ((i > 0) && (i % traffic->slots == 0)) {
            gpu_barrier(job); /* The slots come round again */
        }
        gpu_copy(job, traffic->recv.vulkan.buffer, traffic_next_recv(traffic),
                 traffic->send.vulkan.buffer, traffic_next_send(traffic),
                 traffic->bytes);
    }

    gpu_release(job, traffic->send.vulkan.buffer);
    gpu_release(job, traffic->recv.vulkan.buffer);
    gpu_job_submit(job);
    vulkan_wait(job);
}

static int vulkan_is_busy(void)
{
    return vkGetFenceStatus(vulkan.gpu.device, vulkan.jobs[1].fence) ==
           VK_NOT_READY;
}

static void vulkan_busy_start(void)
{
    volatile uint32_t *flags = vulkan.flags.mapped;
    gpu_job_t *job           = &vulkan.jobs[1];
    unsigned turns           = 0;

    flags[0] = flags[1] = 0;
    gpu_job_begin(job);
    gpu_dispatch(job, &vulkan.busy, &vulkan.busy_turns,
                 sizeof(vulkan.busy_turns), 1, 1);
    gpu_job_submit(job);
    while (!flags[0] && vulkan_is_busy()) {
        worker_idle(&turns);
    }
}

/* A shader has no clock, so find how many turns of its loop fill the time. */
static const char *vulkan_busy_prepare(void)
{
    const gpu_t *gpu = &vulkan.gpu;
    double seconds   = 0;

    if (gpu->transfer.family == gpu->main.family) {
        return "this GPU has no copy engine to run beside a shader";
    }

    if (vulkan.busy_turns == 0) {
        vulkan.flags = gpu_buffer_create(gpu, 2 * sizeof(uint32_t),
                                         GPU_HOST_MEMORY);
        vulkan.busy  = gpu_kernel_create(gpu, busy_comp, sizeof(busy_comp),
                                         &vulkan.flags.buffer, 1);
        for (vulkan.busy_turns = 1024;
             (seconds < BUSY_SECONDS / 64) &&
             (vulkan.busy_turns < UINT32_MAX / 256);) {
            vulkan.busy_turns *= 2;
            vulkan_busy_start();
            seconds = bench_now();
            vulkan_wait(&vulkan.jobs[1]);
            seconds = bench_now() - seconds;
        }
        vulkan.busy_turns *= (uint32_t)
                bench_max(1, bench_min(BUSY_SECONDS / seconds, 64));
    }

    return NULL;
}

static int vulkan_busy_stop(void)
{
    int lasted = vulkan_is_busy();

    ((volatile uint32_t *)vulkan.flags.mapped)[1] = 1;
    gpu_job_wait(&vulkan.jobs[1]);
    return lasted;
}

const memory_ops_t vulkan_ops = {.open         = vulkan_open,
                                 .close        = vulkan_close,
                                 .alloc        = vulkan_alloc,
                                 .publish      = vulkan_publish,
                                 .free         = vulkan_free,
                                 .scratch      = vulkan_scratch,
                                 .write        = vulkan_write,
                                 .read         = vulkan_read,
                                 .copy         = vulkan_copy,
                                 .copy_methods = {"transfer-queue",
                                                  "main-queue"},
                                 .busy_prepare = vulkan_busy_prepare,
                                 .busy_start   = vulkan_busy_start,
                                 .busy_stop    = vulkan_busy_stop};
