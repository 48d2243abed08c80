/*
 * A 2-D heat solver in a Vulkan compute shader. Each rank holds a band of rows
 * and exchanges its halos with MPI, straight from device memory.
 *
 *   glslangValidator -V --vn heat_comp -o heat.comp.h heat.comp
 *   mpicc -I. heat.c ../common/gpu.c ../common/output.c -o heat \
 *       $(pkg-config --cflags --libs vkrdma vulkan)
 *   mpirun -n 2 vkrdma-run ./heat [--staged] [--steps=N] [PICTURE.ppm]
 *
 * --staged copies the halos through host memory by hand, for comparison.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../common/gpu.h"
#include "../common/output.h"

#include <err.h>
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heat.comp.h"

/* Rows are long, since UCX copies short messages through the host */
#define WIDTH  8192
#define HEIGHT 64
#define FOLD   1024 /* The picture shows the plate in pieces of this width */

typedef float row_t[WIDTH];

typedef struct {
    int above, below;  /* Neighbouring ranks */
    size_t rows;       /* Without the two halos */
    VkBuffer buffer;   /* Two grids of rows + 2, used in turn */
    row_t *grids;      /* Its address: for MPI, never for the CPU */
    gpu_buffer_t host; /* With --staged: halo, edge, edge, halo */
    gpu_kernel_t kernel;
    gpu_job_t job;
} band_t;

/* The whole plate, with a fixed row above and below */
static long steps = 100;
static row_t plate[HEIGHT + 2], expected[2][HEIGHT + 2];

static void heat_plate(row_t *grid)
{
    for (int y = 0; y < HEIGHT + 2; ++y) {
        for (int x = 0; x < WIDTH; ++x) {
            int dx = x % 128 - 64, dy = y - HEIGHT / 2;
            int radius = 8 + x / 200;

            grid[y][x] = (dx * dx + dy * dy < radius * radius) ?
                                 1 :
                                 (float)(x / 32 % 2) / 4;
        }
    }
}

/* A grid is a halo, "rows" rows and another halo. */
static void exchange_halos(const band_t *band, row_t *grid, size_t rows)
{
    MPI_Request requests[4];

    MPI_Irecv(grid, WIDTH, MPI_FLOAT, band->above, 0, MPI_COMM_WORLD,
              &requests[0]);
    MPI_Irecv(grid + rows + 1, WIDTH, MPI_FLOAT, band->below, 0, MPI_COMM_WORLD,
              &requests[1]);
    MPI_Isend(grid + 1, WIDTH, MPI_FLOAT, band->above, 0, MPI_COMM_WORLD,
              &requests[2]);
    MPI_Isend(grid + rows, WIDTH, MPI_FLOAT, band->below, 0, MPI_COMM_WORLD,
              &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

/* Record one step from the grid at row "from" to the grid at row "to". */
static void compute(band_t *band, size_t from, size_t to)
{
    uint32_t constants[] = {WIDTH, from * WIDTH, to * WIDTH};

    gpu_dispatch(&band->job, &band->kernel, constants, sizeof(constants),
                 WIDTH / 64, band->rows);
}

static void step(band_t *band, size_t from, size_t to)
{
    gpu_job_begin(&band->job);
    gpu_acquire(&band->job, band->buffer);
    compute(band, from, to);
    gpu_release(&band->job, band->buffer);
    gpu_job_submit(&band->job);
    gpu_job_wait(&band->job);

    exchange_halos(band, band->grids + to, band->rows);
}

/* The same step as a program without vk_rdma has to write it. */
static void step_staged(band_t *band, size_t from, size_t to, int number)
{
    const size_t row = sizeof(row_t);
    VkBuffer device = band->buffer, host = band->host.buffer;
    gpu_job_t *job = &band->job;

    gpu_job_begin(job);
    if (number == 0) {
        gpu_acquire(job, device);
    }
    gpu_copy(job, device, from * row, host, 0, row);
    gpu_copy(job, device, (from + band->rows + 1) * row, host, 3 * row, row);
    gpu_barrier(job);
    compute(band, from, to);
    gpu_barrier(job);
    gpu_copy(job, host, row, device, (to + 1) * row, row);
    gpu_copy(job, host, 2 * row, device, (to + band->rows) * row, row);
    gpu_barrier(job);
    if (number == steps - 1) {
        gpu_release(job, device);
    }
    gpu_job_submit(job);
    gpu_job_wait(job);

    exchange_halos(band, band->host.mapped, 2);
}

/* Advance a band of the plate, which starts with its halo, by all the steps. */
static double solve(gpu_t *gpu, band_t *band, row_t *start, int staged)
{
    size_t height                    = band->rows + 2;
    vkrdma_vk_buffer_params_t params = {
            .size  = 2 * height * sizeof(row_t),
            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    long warm = steps / 2;
    double seconds;

    RDMA_CHECK(vkrdma_vk_buffer_create(gpu->rdma, &params, &band->buffer,
                                       (void **)&band->grids));
    RDMA_CHECK(vkrdma_memcpy(band->grids, start, params.size / 2));
    RDMA_CHECK(vkrdma_memcpy(band->grids + height, start, params.size / 2));
    band->kernel = gpu_kernel_create(gpu, heat_comp, sizeof(heat_comp),
                                     &band->buffer, 1);
    band->job    = gpu_job_create(gpu, &gpu->main);
    band->host   = gpu_buffer_create(gpu, 4 * sizeof(row_t), GPU_HOST_MEMORY);
    memcpy(band->host.mapped, start, sizeof(row_t));
    memcpy((row_t *)band->host.mapped + 3, start + height - 1, sizeof(row_t));

    seconds = 0;
    for (int i = 0; i < steps; ++i) {
        size_t from = (i % 2) * height, to = height - from;

        if (i == warm) {
            seconds = MPI_Wtime(); /* The first half warms up */
        }
        if (staged) {
            step_staged(band, from, to, i);
        } else {
            step(band, from, to);
        }
    }
    seconds = (MPI_Wtime() - seconds) / (double)(steps - warm);

    RDMA_CHECK(vkrdma_memcpy(start + 1, band->grids + (steps % 2) * height + 1,
                             band->rows * sizeof(row_t)));
    output_route(band->grids);

    gpu_buffer_destroy(gpu, &band->host);
    gpu_job_destroy(&band->job);
    gpu_kernel_destroy(gpu, &band->kernel);
    RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu->rdma, band->buffer));
    return seconds;
}

/* Solve it again on the CPU, count the cells that differ, draw the plate. */
static int check_and_draw(const char *path)
{
    static uint32_t pixels[WIDTH / FOLD][HEIGHT][FOLD];
    int wrong = 0;

    heat_plate(expected[0]);
    heat_plate(expected[1]);
    for (int i = 0; i < steps; ++i) {
        row_t *from = expected[i % 2], *to = expected[1 - i % 2];

        for (int y = 1; y <= HEIGHT; ++y) {
            for (int x = 1; x < WIDTH - 1; ++x) {
                to[y][x] = 0.25f * (from[y][x - 1] + from[y][x + 1] +
                                    from[y - 1][x] + from[y + 1][x]);
            }
        }
    }

    for (int y = 1; y <= HEIGHT; ++y) {
        for (int x = 0; x < WIDTH; ++x) {
            float t = plate[y][x];

            wrong += !(fabsf(t - expected[steps % 2][y][x]) < 1e-5f);
            pixels[x / FOLD][y - 1][x % FOLD] = (uint32_t)(255 * t) |
                                                (uint32_t)(220 * t * t) << 8 |
                                                (uint32_t)(120 * (1 - t)) << 16;
        }
    }

    printf("check:  %s, %d of %d cells differ from the CPU's\n",
           wrong ? "FAILED" : "passed", wrong, WIDTH * HEIGHT);
    output_picture(path, pixels[0][0], FOLD, WIDTH / FOLD * HEIGHT);
    return wrong;
}

/* Returns whether --staged is given. */
static int parse(int argc, char **argv, int ranks, const char **path_p)
{
    int staged = 0, bad = (ranks > HEIGHT);
    char *end;

    for (int i = 1; i < argc; ++i) {
        if (strcmp(argv[i], "--staged") == 0) {
            staged = 1;
        } else if (strncmp(argv[i], "--steps=", 8) == 0) {
            steps = strtol(argv[i] + 8, &end, 10);
            bad |= (*end != '\0') || (steps < 1) || (steps > INT_MAX);
        } else {
            *path_p = argv[i];
            bad |= (argv[i][0] == '-') || (i != argc - 1);
        }
    }

    if (bad) {
        errx(2,
             "usage: heat [--staged] [--steps=N] [PICTURE.ppm], on 1 to %d "
             "ranks",
             HEIGHT);
    }
    return staged;
}

int main(int argc, char **argv)
{
    const char *path   = "heat.ppm";
    int counts[HEIGHT] = {0}, offsets[HEIGHT] = {0};
    int rank, ranks, staged, wrong = 0;
    double seconds;
    band_t band;
    gpu_t gpu;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    staged = parse(argc, argv, ranks, &path);

    for (int i = 0; i < ranks; ++i) {
        offsets[i] = i * HEIGHT / ranks * WIDTH;
        counts[i]  = (i + 1) * HEIGHT / ranks * WIDTH - offsets[i];
    }

    band.above = (rank > 0) ? rank - 1 : MPI_PROC_NULL;
    band.below = (rank < ranks - 1) ? rank + 1 : MPI_PROC_NULL;
    band.rows  = counts[rank] / WIDTH;
    heat_plate(plate);
    gpu_open(&gpu, 1);
    seconds = solve(&gpu, &band, plate + offsets[rank] / WIDTH, staged);
    gpu_close(&gpu);

    MPI_Gatherv((rank == 0) ? MPI_IN_PLACE : plate + 1 + offsets[rank] / WIDTH,
                counts[rank], MPI_FLOAT, plate + 1, counts, offsets, MPI_FLOAT,
                0, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("time:   %.1f us a step on %d ranks, halos %s\n", 1e6 * seconds,
               ranks, staged ? "staged by hand" : "from device memory");
        wrong = check_and_draw(path);
    }

    MPI_Finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
