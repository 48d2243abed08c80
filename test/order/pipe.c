/*
 * A pipe's buffers, semaphores and commands.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "order/pipe.h"

#include <stdlib.h>

#include "pipe.comp.h"

static gpu_t pipe_own_gpu;

gpu_t *pipe_gpu(void)
{
    if (pipe_own_gpu.device == VK_NULL_HANDLE) {
        gpu_open(&pipe_own_gpu, 1);
    }
    return &pipe_own_gpu;
}

void pipe_gpu_close(void)
{
    if (pipe_own_gpu.device != VK_NULL_HANDLE) {
        gpu_close(&pipe_own_gpu);
        pipe_own_gpu.device = VK_NULL_HANDLE;
    }
}

static void pipe_record(pipe_t *pipe, const pipe_params_t *params)
{
    struct {
        pipe_params_t params;
        uint32_t ending;
    } constants    = {*params, 0};
    gpu_job_t *job = &pipe->job;

    gpu_job_record(job);
    gpu_acquire(job, pipe->buffer);
    gpu_dispatch(job, &pipe->kernel, &constants, sizeof(constants),
                 params->count / 64, 1);
    gpu_barrier(job);
    constants.ending = 1;
    gpu_dispatch(job, &pipe->kernel, &constants, sizeof(constants), 1, 1);
    gpu_barrier(job);
    gpu_release(job, pipe->buffer);
    gpu_job_end(job);
}

pipe_t pipe_open(const pipe_params_t *params)
{
    gpu_t *gpu  = pipe_gpu();
    pipe_t pipe = {gpu, .length = params->count * sizeof(uint32_t)};
    vkrdma_vk_buffer_params_t buffer = {
            .size  = 2 * pipe.length,
            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};

    RDMA_CHECK(vkrdma_vk_buffer_create(gpu->rdma, &buffer, &pipe.buffer,
                                       (void **)&pipe.out));
    pipe.in    = pipe.out + params->count;
    pipe.state = gpu_buffer_create(gpu, sizeof(uint64_t), GPU_HOST_MEMORY);
    *(uint64_t *)pipe.state.mapped = 0;
    pipe.kernel  = gpu_kernel_create(gpu, pipe_comp, sizeof(pipe_comp),
                                     (VkBuffer[]){pipe.buffer,
                                                  pipe.state.buffer},
                                     2);
    pipe.job     = gpu_job_create(gpu, &gpu->main);
    pipe.ready   = gpu_timeline(gpu);
    pipe.arrived = gpu_timeline(gpu);
    pipe_record(&pipe, params);
    return pipe;
}

ucs_status_t pipe_wait(const pipe_t *pipe, vkrdma_sequence_h sequence)
{
    return vkrdma_sequence_wait_semaphore(sequence, pipe->gpu->rdma,
                                          pipe->ready, 1, 1);
}

ucs_status_t pipe_signal(const pipe_t *pipe, vkrdma_sequence_h sequence)
{
    return vkrdma_sequence_signal_semaphore(sequence, pipe->gpu->rdma,
                                            pipe->arrived, 1, 1);
}

/* One more step checks the last run. */
void pipe_submit(pipe_t *pipe, uint32_t runs)
{
    for (; pipe->steps <= runs; ++pipe->steps) {
        gpu_job_run(&pipe->job, (gpu_point_t){pipe->arrived, pipe->steps},
                    (gpu_point_t){pipe->ready, pipe->steps + 1});
    }
}

ucs_status_t pipe_start(pipe_t *pipe, vkrdma_sequence_h sequence, uint32_t runs)
{
    ucs_status_t status;

    if (getenv("VK_INSTANCE_LAYERS") != NULL) {
        pipe_submit(pipe, runs);
    }

    status = vkrdma_sequence_submit(sequence, runs);
    pipe_submit(pipe, runs);
    return status;
}

uint32_t pipe_finish(const pipe_t *pipe)
{
    const uint32_t *state = pipe->state.mapped;

    GPU_CHECK(vkQueueWaitIdle(pipe->gpu->main.queue));
    return state[1] + (pipe->steps - state[0]);
}

void pipe_close(pipe_t *pipe)
{
    gpu_t *gpu = pipe->gpu;

    vkDestroySemaphore(gpu->device, pipe->ready, NULL);
    vkDestroySemaphore(gpu->device, pipe->arrived, NULL);
    gpu_job_destroy(&pipe->job);
    gpu_kernel_destroy(gpu, &pipe->kernel);
    gpu_buffer_destroy(gpu, &pipe->state);
    RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu->rdma, pipe->buffer));
}
