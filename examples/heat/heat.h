/*
 * What the parts of the heat solver share.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef HEAT_H_
#define HEAT_H_

#include "../common/gpu.h"

#include <mpi.h>

#define SIDES 4

/* The whole plate, in host memory, with a border that stays as it is */
typedef struct {
    size_t width, height; /* Without the border */
    float *cells;
} plate_t;

/* Where an edge of a grid lies, and the halo beside it, in cells */
typedef struct {
    int neighbour;
    size_t edge, halo, count, stride;
    MPI_Datatype type;
} side_t;

/* The part of the plate that a rank holds */
typedef struct {
    MPI_Comm comm;
    size_t x, y, columns, rows; /* Without the halos */
    size_t pitch, cells;        /* Of a grid, with them */
    side_t sides[SIDES];
    gpu_t *gpu;
    VkBuffer buffer; /* Two grids, used in turn */
    float *grids;    /* Its address: for MPI, never for the CPU */
    gpu_kernel_t kernel;
    gpu_job_t job;
} tile_t;

typedef enum {
    PART_ALL,
    PART_EDGES,
    PART_INTERIOR
} part_t;

/* A way to make the steps. "advance" makes some, and waits for the last. */
typedef struct {
    const char *option, *halos;
    void (*open)(tile_t *tile);
    void (*advance)(tile_t *tile, long first, long count);
    void (*close)(tile_t *tile);
} method_t;

extern const method_t direct, staged, ordered, no_exchange;

plate_t plate_create(size_t width, size_t height);

static inline float *plate_at(const plate_t *plate, size_t x, size_t y)
{
    return plate->cells + y * (plate->width + 2) + x;
}

/* Solve it again on the CPU, and count the cells that differ. */
size_t plate_check(const plate_t *plate, long steps);
void plate_draw(const plate_t *plate, const char *path);

/* Where the grid starts that a step reads. */
static inline size_t tile_grid(const tile_t *tile, long step)
{
    return (size_t)(step % 2) * tile->cells;
}

/* Make the kernel. Only PART_EDGES touches the mailbox. */
void tile_bind(tile_t *tile, VkBuffer mailbox);

/* Record a part of a step. */
void tile_compute(const tile_t *tile, gpu_job_t *job, long step, part_t part);

/* A mailbox has a slot for each edge, and then one for each halo. This gives a
 * slot's first cell, and for 2 * SIDES the size. */
size_t tile_slot(const tile_t *tile, int slot);

#endif
