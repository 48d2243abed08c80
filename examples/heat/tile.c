/*
 * The commands of which every method makes its steps.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "heat.h"

void tile_compute(const tile_t *tile, gpu_job_t *job, long step, part_t part)
{
    uint32_t constants[] = {tile->columns, tile->rows, tile_grid(tile, step),
                            tile_grid(tile, step + 1), part};
    size_t across        = tile->columns;

    if ((part == PART_EDGES) && (tile->rows > across)) {
        across = tile->rows;
    }
    gpu_dispatch(job, &tile->kernel, constants, sizeof(constants),
                 (across + 63) / 64, (part == PART_EDGES) ? SIDES : tile->rows);
}

size_t tile_slot(const tile_t *tile, int slot)
{
    size_t cells = 0;

    for (int i = 0; i < slot; ++i) {
        cells += tile->sides[i % SIDES].count;
    }
    return cells;
}

void tile_stage(const tile_t *tile, gpu_job_t *job, VkBuffer mailbox,
                size_t grid, int halos)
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

            gpu_copy(job, halos ? tile->buffer : mailbox,
                     halos ? in_grid : in_mailbox,
                     halos ? mailbox : tile->buffer,
                     halos ? in_mailbox : in_grid, cells * sizeof(float));
        }
    }
    gpu_barrier(job);
}
