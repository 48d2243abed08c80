/*
 * The simplest method: wait for each step, and exchange the edges where they
 * lie, the rows as they are and the columns as a datatype.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "heat.h"

static void direct_open(tile_t *tile)
{
    tile_bind(tile, tile->buffer);
    for (side_t *side = tile->sides; side < tile->sides + SIDES; ++side) {
        MPI_Type_vector((int)side->count, 1, (int)side->stride, MPI_FLOAT,
                        &side->type);
        MPI_Type_commit(&side->type);
    }
}

static void direct_exchange(const tile_t *tile, float *grid)
{
    MPI_Request requests[2 * SIDES];

    for (int i = 0; i < SIDES; ++i) {
        const side_t *side = &tile->sides[i];

        MPI_Irecv(grid + side->halo, 1, side->type, side->neighbour, 0,
                  tile->comm, &requests[i]);
        MPI_Isend(grid + side->edge, 1, side->type, side->neighbour, 0,
                  tile->comm, &requests[SIDES + i]);
    }
    MPI_Waitall(2 * SIDES, requests, MPI_STATUSES_IGNORE);
}

static void direct_advance(tile_t *tile, long first, long count)
{
    for (long step = first; step < first + count; ++step) {
        gpu_job_begin(&tile->job);
        gpu_acquire(&tile->job, tile->buffer);
        tile_compute(tile, &tile->job, step, PART_ALL);
        gpu_release(&tile->job, tile->buffer);
        gpu_job_submit(&tile->job);
        gpu_job_wait(&tile->job);

        direct_exchange(tile, tile->grids + tile_grid(tile, step + 1));
    }
}

static void direct_close(tile_t *tile)
{
    for (int i = 0; i < SIDES; ++i) {
        MPI_Type_free(&tile->sides[i].type);
    }
}

const method_t direct = {NULL, "from device memory", direct_open,
                         direct_advance, direct_close};
