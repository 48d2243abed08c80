/*
 * The steps as a program without vk_rdma has to write them, through a mailbox
 * in host memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "heat.h"

static gpu_buffer_t mailbox;

static void staged_open(tile_t *tile)
{
    mailbox = gpu_buffer_create(tile->gpu,
                                tile_slot(tile, 2 * SIDES) * sizeof(float),
                                GPU_HOST_MEMORY);
    tile_bind(tile, mailbox.buffer);
}

/* Record the copies of a grid's edges to the mailbox, or of its halos back. */
static void
staged_copy(const tile_t *tile, gpu_job_t *job, size_t grid, int halos)
{
    for (int i = 0; i < SIDES; ++i) {
        const side_t *side = &tile->sides[i];
        size_t cells       = (side->stride == 1) ? side->count : 1;
        size_t slot        = tile_slot(tile, halos ? SIDES + i : i);
        size_t first       = grid + (halos ? side->halo : side->edge);

        for (size_t j = 0;
             (j < side->count) && (side->neighbour != MPI_PROC_NULL);
             j += cells) {
            size_t in_mailbox = (slot + j) * sizeof(float);
            size_t in_grid    = (first + j * side->stride) * sizeof(float);

            gpu_copy(job, halos ? tile->buffer : mailbox.buffer,
                     halos ? in_grid : in_mailbox,
                     halos ? mailbox.buffer : tile->buffer,
                     halos ? in_mailbox : in_grid, cells * sizeof(float));
        }
    }
    gpu_barrier(job);
}

static void staged_exchange(const tile_t *tile)
{
    float *slots = mailbox.mapped;
    MPI_Request requests[2 * SIDES];

    for (int i = 0; i < SIDES; ++i) {
        const side_t *side = &tile->sides[i];

        MPI_Irecv(slots + tile_slot(tile, SIDES + i), (int)side->count,
                  MPI_FLOAT, side->neighbour, 0, tile->comm, &requests[i]);
        MPI_Isend(slots + tile_slot(tile, i), (int)side->count, MPI_FLOAT,
                  side->neighbour, 0, tile->comm, &requests[SIDES + i]);
    }
    MPI_Waitall(2 * SIDES, requests, MPI_STATUSES_IGNORE);
}

static void staged_advance(tile_t *tile, long first, long count)
{
    gpu_job_t *job = &tile->job;

    for (long step = first; step < first + count; ++step) {
        gpu_job_begin(job);
        if (step == 0) {
            gpu_acquire(job, tile->buffer);
        } else {
            staged_copy(tile, job, tile_grid(tile, step), 1);
        }
        tile_compute(tile, job, step, PART_ALL);
        gpu_barrier(job);
        staged_copy(tile, job, tile_grid(tile, step + 1), 0);
        gpu_job_submit(job);
        gpu_job_wait(job);

        staged_exchange(tile);
    }
}

static void staged_close(tile_t *tile)
{
    gpu_job_begin(&tile->job);
    gpu_release(&tile->job, tile->buffer);
    gpu_job_submit(&tile->job);
    gpu_job_wait(&tile->job);
    gpu_buffer_destroy(tile->gpu, &mailbox);
}

const method_t staged = {"--staged", "staged by hand", staged_open,
                         staged_advance, staged_close};
