/*
 * The steps in the GPU's own order: all are submitted ahead, and a sequence
 * sends each step's edges while the GPU computes the interior.
 *
 *   queue:     edges 0, interior 0,             edges 1, interior 1, ...
 *                     | ready 1      arrived 2 |       | ready 2
 *   sequence:          ------ exchange 1 ------         ---- exchange 2 ...
 *
 * The GPU owns the grids meanwhile, so the edges' shader uses a small mailbox
 * in device memory, which changes hands.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "heat.h"

#include <math.h>
#include <vkrdma_mpi.h>

static VkBuffer mailbox;
static float *slots;                     /* Its address */
static gpu_job_t edges[2], interiors[2]; /* For even steps and for odd ones */
static VkSemaphore ready, arrived;
static MPI_Request requests[2 * SIDES];
static vkrdma_sequence_h sequence;

static void ordered_record_step(tile_t *tile, int step)
{
    gpu_job_t *job = &edges[step];

    *job = gpu_job_create(tile->gpu, &tile->gpu->main);
    gpu_job_record(job);
    gpu_acquire(job, mailbox);
    tile_compute(tile, job, step, PART_EDGES);
    gpu_release(job, mailbox);
    gpu_job_end(job);

    job  = &interiors[step];
    *job = gpu_job_create(tile->gpu, &tile->gpu->main);
    gpu_job_record(job);
    tile_compute(tile, job, step, PART_INTERIOR);
    gpu_barrier(job);
    gpu_job_end(job);
}

/* Copy the first grid's edges to the mailbox, for exchange 0; and its halos,
 * which stay as they are where there is no neighbour. */
static void ordered_fill(const tile_t *tile)
{
    for (int i = 0; i < 2 * SIDES; ++i) {
        const side_t *side         = &tile->sides[i % SIDES];
        vkrdma_strided_copy_t copy = {
                .dst    = slots + tile_slot(tile, i),
                .src    = tile->grids + ((i < SIDES) ? side->edge : side->halo),
                .width  = sizeof(float),
                .rows   = side->count,
                .planes = 1,
                .dst_row_pitch = sizeof(float),
                .src_row_pitch = side->stride * sizeof(float)};

        RDMA_CHECK(vkrdma_memcpy_strided(&copy));
    }
}

static void ordered_open_gpu(tile_t *tile)
{
    vkrdma_vk_buffer_params_t params = {
            .size  = tile_slot(tile, 2 * SIDES) * sizeof(float),
            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};

    RDMA_CHECK(vkrdma_vk_buffer_create(tile->gpu->rdma, &params, &mailbox,
                                       (void **)&slots));
    ordered_fill(tile);
    tile_bind(tile, mailbox);
    ready   = gpu_timeline(tile->gpu);
    arrived = gpu_timeline(tile->gpu);
    ordered_record_step(tile, 0);
    ordered_record_step(tile, 1);

    gpu_job_begin(&tile->job);
    gpu_acquire(&tile->job, tile->buffer);
    gpu_job_submit(&tile->job);
    gpu_job_wait(&tile->job);
}

static void ordered_open(tile_t *tile)
{
    vkrdma_vk_device_h rdma = tile->gpu->rdma;

    ordered_open_gpu(tile);
    RDMA_CHECK(vkrdma_sequence_create(&sequence));
    RDMA_CHECK(vkrdma_sequence_wait_semaphore(sequence, rdma, ready, 0, 1));
    for (int i = 0; i < SIDES; ++i) {
        const side_t *side = &tile->sides[i];

        MPI_Recv_init(slots + tile_slot(tile, SIDES + i), (int)side->count,
                      MPI_FLOAT, side->neighbour, 0, tile->comm, &requests[i]);
        MPI_Send_init(slots + tile_slot(tile, i), (int)side->count, MPI_FLOAT,
                      side->neighbour, 0, tile->comm, &requests[SIDES + i]);
    }
    for (int i = 0; i < 2 * SIDES; ++i) {
        RDMA_CHECK(vkrdma_sequence_start_mpi(sequence, &requests[i]));
    }
    RDMA_CHECK(vkrdma_sequence_signal_semaphore(sequence, rdma, arrived, 1, 1));
}

/* With no semaphore to wait for, the same shaders run with no exchange. */
static void
ordered_submit(tile_t *tile, long first, long count, VkSemaphore halos)
{
    const gpu_point_t none = {VK_NULL_HANDLE};

    for (long step = first; step < first + count; ++step) {
        gpu_job_run(&edges[step % 2], (gpu_point_t){halos, step + 1},
                    (gpu_point_t){ready, step + 1});
        gpu_job_run(&interiors[step % 2], none, none);
    }
    GPU_CHECK(vkQueueWaitIdle(tile->gpu->main.queue));
}

static void ordered_advance(tile_t *tile, long first, long count)
{
    RDMA_CHECK(vkrdma_sequence_submit(sequence, count));
    ordered_submit(tile, first, count, arrived);
    RDMA_CHECK(vkrdma_sequence_synchronize(sequence, INFINITY));
}

static void ordered_advance_alone(tile_t *tile, long first, long count)
{
    ordered_submit(tile, first, count, VK_NULL_HANDLE);
}

static void ordered_close_gpu(tile_t *tile)
{
    gpu_job_begin(&tile->job);
    gpu_release(&tile->job, tile->buffer);
    gpu_job_submit(&tile->job);
    gpu_job_wait(&tile->job);

    for (int i = 0; i < 2; ++i) {
        gpu_job_destroy(&edges[i]);
        gpu_job_destroy(&interiors[i]);
    }
    vkDestroySemaphore(tile->gpu->device, ready, NULL);
    vkDestroySemaphore(tile->gpu->device, arrived, NULL);
    RDMA_CHECK(vkrdma_vk_buffer_destroy(tile->gpu->rdma, mailbox));
}

static void ordered_close(tile_t *tile)
{
    vkrdma_sequence_destroy(sequence);
    for (int i = 0; i < 2 * SIDES; ++i) {
        MPI_Request_free(&requests[i]);
    }
    ordered_close_gpu(tile);
}

const method_t ordered = {"--ordered", "in the GPU's order", ordered_open,
                          ordered_advance, ordered_close};

const method_t no_exchange = {"--no-exchange", "not exchanged",
                              ordered_open_gpu, ordered_advance_alone,
                              ordered_close_gpu};
