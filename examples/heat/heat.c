/*
 * A 2-D heat solver in a Vulkan compute shader. Each rank holds a tile of the
 * plate, and exchanges its edges with MPI straight from device memory: the rows
 * as they are, and the columns as a datatype.
 *
 *   glslangValidator -V --vn heat_comp -o heat.comp.h heat.comp
 *   mpicc -I. heat.c ../common/gpu.c ../common/output.c -o heat \
 *       $(pkg-config --cflags --libs vkrdma vulkan)
 *   mpirun -n 2 vkrdma-run ./heat [OPTION...] [PICTURE.ppm]
 *
 * --staged copies the halos through host memory by hand, for comparison.
 * --across=N puts N ranks side by side, and --steps=N sets the steps.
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

#define SIDES 4
#define USAGE "usage: heat [--staged] [--across=N] [--steps=N] [PICTURE.ppm]"

/* The plate has a border that stays as it is. */
typedef float row_t[WIDTH + 2];

/* Where an edge of a grid lies, and the halo beside it, in cells */
typedef struct {
    int neighbour;
    size_t edge, halo, count, stride;
    MPI_Datatype type;
} side_t;

typedef struct {
    MPI_Comm comm;
    size_t x, y, columns, rows; /* Without the halos */
    size_t pitch, cells;        /* Of a grid, with them */
    side_t sides[SIDES];
    VkBuffer buffer;   /* Two grids, used in turn */
    float *grids;      /* Its address: for MPI, never for the CPU */
    gpu_buffer_t host; /* With --staged: a row_t for each edge, then halo */
    gpu_kernel_t kernel;
    gpu_job_t job;
} tile_t;

static long steps = 100, across;
static int staged;
static row_t plate[HEIGHT + 2], expected[2][HEIGHT + 2];

static void heat_plate(row_t *grid)
{
    for (int y = 0; y < HEIGHT + 2; ++y) {
        for (int x = 0; x < WIDTH + 2; ++x) {
            int dx = x % 128 - 64, dy = y - HEIGHT / 2;
            int radius = 8 + x / 200;

            grid[y][x] = (dx * dx + dy * dy < radius * radius) ?
                                 1 :
                                 (float)(x / 32 % 2) / 4;
        }
    }
}

/* The part of the plate that a rank holds. */
static tile_t tile_of(MPI_Comm comm, int rank)
{
    int dims[2], periods[2], at[2];
    tile_t tile = {comm};

    MPI_Cart_get(comm, 2, dims, periods, at);
    MPI_Cart_coords(comm, rank, 2, at);
    tile.y       = at[0] * HEIGHT / dims[0];
    tile.x       = at[1] * WIDTH / dims[1];
    tile.rows    = (at[0] + 1) * HEIGHT / dims[0] - tile.y;
    tile.columns = (at[1] + 1) * WIDTH / dims[1] - tile.x;
    tile.pitch   = tile.columns + 2;
    tile.cells   = tile.pitch * (tile.rows + 2);
    return tile;
}

/* Above, below, left and right. */
static void find_sides(tile_t *tile)
{
    const size_t pitch = tile->pitch, first = pitch + 1;
    side_t *sides = tile->sides;

    sides[0] = (side_t){0, first, 1, tile->columns, 1};
    sides[1] = (side_t){0, tile->rows * pitch + 1, (tile->rows + 1) * pitch + 1,
                        tile->columns, 1};
    sides[2] = (side_t){0, first, pitch, tile->rows, pitch};
    sides[3] = (side_t){0, pitch + tile->columns, first + tile->columns,
                        tile->rows, pitch};
    MPI_Cart_shift(tile->comm, 0, 1, &sides[0].neighbour, &sides[1].neighbour);
    MPI_Cart_shift(tile->comm, 1, 1, &sides[2].neighbour, &sides[3].neighbour);
    for (side_t *side = sides; side < sides + SIDES; ++side) {
        MPI_Type_vector((int)side->count, 1, staged ? 1 : (int)side->stride,
                        MPI_FLOAT, &side->type);
        MPI_Type_commit(&side->type);
    }
}

static void exchange_halos(const tile_t *tile, size_t grid)
{
    row_t *host = tile->host.mapped;
    MPI_Request requests[2 * SIDES];

    for (int i = 0; i < SIDES; ++i) {
        const side_t *side = &tile->sides[i];

        MPI_Irecv(staged ? host[SIDES + i] : tile->grids + grid + side->halo, 1,
                  side->type, side->neighbour, 0, tile->comm, &requests[i]);
        MPI_Isend(staged ? host[i] : tile->grids + grid + side->edge, 1,
                  side->type, side->neighbour, 0, tile->comm,
                  &requests[SIDES + i]);
    }
    MPI_Waitall(2 * SIDES, requests, MPI_STATUSES_IGNORE);
}

/* Record one step from the grid at cell "from" to the grid at cell "to". */
static void compute(tile_t *tile, size_t from, size_t to)
{
    uint32_t constants[] = {tile->columns, from, to};

    gpu_dispatch(&tile->job, &tile->kernel, constants, sizeof(constants),
                 (tile->columns + 63) / 64, tile->rows);
}

static void step(tile_t *tile, size_t from, size_t to)
{
    gpu_job_begin(&tile->job);
    gpu_acquire(&tile->job, tile->buffer);
    compute(tile, from, to);
    gpu_release(&tile->job, tile->buffer);
    gpu_job_submit(&tile->job);
    gpu_job_wait(&tile->job);

    exchange_halos(tile, to);
}

/* Record the copies of a grid's edges to the host, or of its halos from there.
 */
static void stage(tile_t *tile, size_t grid, int halos)
{
    for (size_t i = 0; i < SIDES; ++i) {
        const side_t *side = &tile->sides[i];
        size_t cells       = (side->stride == 1) ? side->count : 1;

        for (size_t j = 0;
             (j < side->count) && (side->neighbour != MPI_PROC_NULL);
             j += cells) {
            size_t host = (i + (halos ? SIDES : 0)) * sizeof(row_t) +
                          j * sizeof(float);
            size_t device = (grid + (halos ? side->halo : side->edge) +
                             j * side->stride) *
                            sizeof(float);

            gpu_copy(&tile->job, halos ? tile->buffer : tile->host.buffer,
                     halos ? device : host,
                     halos ? tile->host.buffer : tile->buffer,
                     halos ? host : device, cells * sizeof(float));
        }
    }
    gpu_barrier(&tile->job);
}

/* The same step as a program without vk_rdma has to write it. */
static void step_staged(tile_t *tile, size_t from, size_t to, int number)
{
    gpu_job_t *job = &tile->job;

    gpu_job_begin(job);
    if (number == 0) {
        gpu_acquire(job, tile->buffer);
    } else {
        stage(tile, from, 1);
    }
    compute(tile, from, to);
    gpu_barrier(job);
    stage(tile, to, 0);
    if (number == steps - 1) {
        gpu_release(job, tile->buffer);
    }
    gpu_job_submit(job);
    gpu_job_wait(job);

    exchange_halos(tile, to);
}

/* Copy a tile of the plate into a grid with its halos, or back without. */
static void copy_tile(const tile_t *tile, size_t grid, int back)
{
    float *host   = &plate[tile->y + back][tile->x + back];
    float *device = tile->grids + grid + (back ? tile->pitch + 1 : 0);
    size_t pitch  = tile->pitch * sizeof(float);
    vkrdma_strided_copy_t copy = {
            .dst           = back ? host : device,
            .src           = back ? device : host,
            .width         = back ? tile->columns * sizeof(float) : pitch,
            .rows          = back ? tile->rows : tile->rows + 2,
            .planes        = 1,
            .dst_row_pitch = back ? sizeof(row_t) : pitch,
            .src_row_pitch = back ? pitch : sizeof(row_t)};

    RDMA_CHECK(vkrdma_memcpy_strided(&copy));
}

/* Returns the seconds of a step. */
static double run_steps(tile_t *tile)
{
    long warm      = steps / 2; /* The first half warms up */
    double seconds = 0;

    for (int i = 0; i < steps; ++i) {
        size_t from = (i % 2) * tile->cells, to = tile->cells - from;

        if (i == warm) {
            seconds = MPI_Wtime();
        }
        if (staged) {
            step_staged(tile, from, to, i);
        } else {
            step(tile, from, to);
        }
    }
    return (MPI_Wtime() - seconds) / (double)(steps - warm);
}

/* Advance a tile of the plate by all the steps. */
static double solve(gpu_t *gpu, tile_t *tile)
{
    vkrdma_vk_buffer_params_t params = {
            .size  = 2 * tile->cells * sizeof(float),
            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    double seconds;

    RDMA_CHECK(vkrdma_vk_buffer_create(gpu->rdma, &params, &tile->buffer,
                                       (void **)&tile->grids));
    copy_tile(tile, 0, 0);
    copy_tile(tile, tile->cells, 0);
    tile->kernel = gpu_kernel_create(gpu, heat_comp, sizeof(heat_comp),
                                     &tile->buffer, 1);
    tile->job    = gpu_job_create(gpu, &gpu->main);
    tile->host   = gpu_buffer_create(gpu, sizeof(row_t) * 2 * SIDES,
                                     GPU_HOST_MEMORY);
    find_sides(tile);

    seconds = run_steps(tile);
    copy_tile(tile, (steps % 2) * tile->cells, 1);
    output_route(tile->grids);

    for (int i = 0; i < SIDES; ++i) {
        MPI_Type_free(&tile->sides[i].type);
    }
    gpu_buffer_destroy(gpu, &tile->host);
    gpu_job_destroy(&tile->job);
    gpu_kernel_destroy(gpu, &tile->kernel);
    RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu->rdma, tile->buffer));
    return seconds;
}

/* Bring the other ranks' tiles into rank 0's plate. */
static void gather(MPI_Comm comm, int rank, int ranks)
{
    for (int from = 1; from < ranks; ++from) {
        tile_t tile  = tile_of(comm, from);
        float *first = &plate[tile.y + 1][tile.x + 1];
        MPI_Datatype type;

        MPI_Type_vector((int)tile.rows, (int)tile.columns, WIDTH + 2, MPI_FLOAT,
                        &type);
        MPI_Type_commit(&type);
        if (rank == from) {
            MPI_Send(first, 1, type, 0, 1, comm);
        } else if (rank == 0) {
            MPI_Recv(first, 1, type, from, 1, comm, MPI_STATUS_IGNORE);
        }
        MPI_Type_free(&type);
    }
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
            for (int x = 1; x <= WIDTH; ++x) {
                to[y][x] = 0.25f * (from[y][x - 1] + from[y][x + 1] +
                                    from[y - 1][x] + from[y + 1][x]);
            }
        }
    }

    for (int y = 1; y <= HEIGHT; ++y) {
        for (int x = 0; x < WIDTH; ++x) {
            float t = plate[y][x + 1];

            wrong += !(fabsf(t - expected[steps % 2][y][x + 1]) < 1e-5f);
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

static long number(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);

    if ((*end != '\0') || (value < 1) || (value > INT_MAX)) {
        errx(2, USAGE);
    }
    return value;
}

/* Returns the picture's path. */
static const char *parse(int argc, char **argv, int ranks)
{
    const char *path = "heat.ppm";

    for (int i = 1; i < argc; ++i) {
        if (strcmp(argv[i], "--staged") == 0) {
            staged = 1;
        } else if (strncmp(argv[i], "--steps=", 8) == 0) {
            steps = number(argv[i] + 8);
        } else if (strncmp(argv[i], "--across=", 9) == 0) {
            across = number(argv[i] + 9);
        } else if ((argv[i][0] == '-') || (i != argc - 1)) {
            errx(2, USAGE);
        } else {
            path = argv[i];
        }
    }

    if ((ranks > HEIGHT) || ((across != 0) && (ranks % across != 0))) {
        errx(2, USAGE ", on 1 to %d ranks, which --across must divide", HEIGHT);
    }
    return path;
}

int main(int argc, char **argv)
{
    int rank, ranks, dims[2] = {0}, wrong = 0;
    const char *path;
    double seconds;
    MPI_Comm comm;
    tile_t tile;
    gpu_t gpu;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    path    = parse(argc, argv, ranks);
    dims[1] = (int)across;
    MPI_Dims_create(ranks, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, (int[]){0, 0}, 0, &comm);

    tile = tile_of(comm, rank);
    heat_plate(plate);
    gpu_open(&gpu, 1);
    seconds = solve(&gpu, &tile);
    gpu_close(&gpu);

    gather(comm, rank, ranks);
    if (rank == 0) {
        printf("time:   %.1f us a step on %d ranks, halos %s\n", 1e6 * seconds,
               ranks, staged ? "staged by hand" : "from device memory");
        wrong = check_and_draw(path);
    }

    MPI_Comm_free(&comm);
    MPI_Finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
