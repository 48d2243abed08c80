/*
 * The commands of which every method makes its steps.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "heat.h"

#include "heat.comp.h"

void tile_bind(tile_t *tile, VkBuffer mailbox)
{
    tile->kernel = gpu_kernel_create(tile->gpu, heat_comp, sizeof(heat_comp),
                                     (VkBuffer[]){tile->buffer, mailbox}, 2);
}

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
