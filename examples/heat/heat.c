/*
 * A 2-D heat solver in a Vulkan compute shader. Each rank holds a tile of the
 * plate, and exchanges its edges with MPI: in direct.c by default, or in the
 * file that an option names.
 *
 *   glslangValidator -V --vn heat_comp -o heat.comp.h heat.comp
 *   mpicc -I. *.c ../common/gpu.c ../common/output.c -o heat \
 *       $(pkg-config --cflags --libs vkrdma vulkan)
 *   mpirun -n 2 vkrdma-run ./heat [OPTION...] [PICTURE.ppm]
 *
 * --ordered submits all steps ahead, and --staged copies the halos through host
 * memory by hand. --no-exchange only times the shaders of --ordered. --across=N
 * puts N ranks side by side; --width, --height and --steps set the rest.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "heat.h"
#include "../common/output.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define USAGE \
    "usage: heat [--ordered|--staged|--no-exchange] [--across=N] [--width=N] " \
    "[--height=N] [--steps=N] [PICTURE.ppm]"

/* Rows are long, since UCX copies short messages through the host */
static long width = 8192, height = 64, steps = 100, across;
static const method_t *method = &direct;
static const char *path       = "heat.ppm";

/* The part of the plate that a rank holds. */
static tile_t tile_of(MPI_Comm comm, int rank)
{
    int dims[2], periods[2], at[2];
    tile_t tile = {comm};

    MPI_Cart_get(comm, 2, dims, periods, at);
    MPI_Cart_coords(comm, rank, 2, at);
    tile.y       = at[0] * height / dims[0];
    tile.x       = at[1] * width / dims[1];
    tile.rows    = (at[0] + 1) * height / dims[0] - tile.y;
    tile.columns = (at[1] + 1) * width / dims[1] - tile.x;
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
}

/* Copy a tile of the plate into a grid with its halos, or back without. */
static void
copy_tile(const plate_t *plate, const tile_t *tile, size_t grid, int back)
{
    float *host       = plate_at(plate, tile->x + back, tile->y + back);
    float *device     = tile->grids + grid + (back ? tile->pitch + 1 : 0);
    size_t pitch      = tile->pitch * sizeof(float);
    size_t host_pitch = (plate->width + 2) * sizeof(float);
    vkrdma_strided_copy_t copy = {.dst    = back ? host : device,
                                  .src    = back ? device : host,
                                  .width  = back ? tile->columns *
                                                           sizeof(float) :
                                                   pitch,
                                  .rows   = back ? tile->rows : tile->rows + 2,
                                  .planes = 1,
                                  .dst_row_pitch = back ? host_pitch : pitch,
                                  .src_row_pitch = back ? pitch : host_pitch};

    RDMA_CHECK(vkrdma_memcpy_strided(&copy));
}

/* Returns the seconds of a step. The first half warms up. */
static double run_steps(tile_t *tile)
{
    long warm = steps / 2;
    double seconds;

    method->open(tile);
    method->advance(tile, 0, warm);
    MPI_Barrier(tile->comm);
    seconds = MPI_Wtime();
    method->advance(tile, warm, steps - warm);
    MPI_Barrier(tile->comm);
    seconds = MPI_Wtime() - seconds;
    method->close(tile);
    return seconds / (double)(steps - warm);
}

/* Advance a tile of the plate by all the steps. */
static double solve(const plate_t *plate, tile_t *tile)
{
    vkrdma_vk_buffer_params_t params = {
            .size  = 2 * tile->cells * sizeof(float),
            .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    gpu_t *gpu = tile->gpu;
    double seconds;

    if (params.size > gpu->properties.limits.maxStorageBufferRange) {
        errx(2, "a tile is too large for this GPU's shaders: use more ranks");
    }

    RDMA_CHECK(vkrdma_vk_buffer_create(gpu->rdma, &params, &tile->buffer,
                                       (void **)&tile->grids));
    copy_tile(plate, tile, 0, 0);
    copy_tile(plate, tile, tile->cells, 0);
    tile->job = gpu_job_create(gpu, &gpu->main);
    find_sides(tile);

    seconds = run_steps(tile);
    copy_tile(plate, tile, tile_grid(tile, steps), 1);
    output_route(tile->grids);

    gpu_job_destroy(&tile->job);
    gpu_kernel_destroy(gpu, &tile->kernel);
    RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu->rdma, tile->buffer));
    return seconds;
}

/* Bring the other ranks' tiles into rank 0's plate. */
static void gather(const plate_t *plate, MPI_Comm comm, int rank, int ranks)
{
    for (int from = 1; from < ranks; ++from) {
        tile_t tile  = tile_of(comm, from);
        float *first = plate_at(plate, tile.x + 1, tile.y + 1);
        MPI_Datatype type;

        MPI_Type_vector((int)tile.rows, (int)tile.columns, (int)width + 2,
                        MPI_FLOAT, &type);
        MPI_Type_commit(&type);
        if (rank == from) {
            MPI_Send(first, 1, type, 0, 1, comm);
        } else if (rank == 0) {
            MPI_Recv(first, 1, type, from, 1, comm, MPI_STATUS_IGNORE);
        }
        MPI_Type_free(&type);
    }
}

/* Whether an argument is this option. Its value must lie within the limits. */
static int number(const char *argument, const char *name, long least, long most,
                  long *value_p)
{
    char *end;

    if (strncmp(argument, name, strlen(name)) != 0) {
        return 0;
    }

    *value_p = strtol(argument + strlen(name), &end, 10);
    if ((*end != '\0') || (*value_p < least) || (*value_p > most)) {
        errx(2, USAGE "; %sN takes %ld to %ld", name, least, most);
    }
    return 1;
}

static int option(const char *argument)
{
    const method_t *methods[] = {&staged, &ordered, &no_exchange};

    for (size_t i = 0; i < sizeof(methods) / sizeof(methods[0]); ++i) {
        if (strcmp(argument, methods[i]->option) == 0) {
            method = methods[i];
            return 1;
        }
    }

    return number(argument, "--steps=", 1, 1L << 30, &steps) ||
           number(argument, "--across=", 1, 64, &across) ||
           number(argument, "--width=", 128, 1L << 21, &width) ||
           number(argument, "--height=", 1, 1L << 15, &height);
}

int main(int argc, char **argv)
{
    int rank, ranks, level, dims[2] = {0};
    size_t wrong = 0;
    double seconds;
    plate_t plate;
    MPI_Comm comm;
    tile_t tile;
    gpu_t gpu;

    for (int i = 1; i < argc; ++i) {
        if ((argv[i][0] != '-') && (i == argc - 1)) {
            path = argv[i];
        } else if (!option(argv[i])) {
            errx(2, USAGE);
        }
    }

    MPI_Init_thread(&argc, &argv,
                    (method == &ordered) ? MPI_THREAD_MULTIPLE :
                                           MPI_THREAD_SINGLE,
                    &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if ((ranks > height) || (ranks > 64) ||
        ((across != 0) && (ranks % across != 0))) {
        errx(2, USAGE ", on 1 to 64 ranks, which --across must divide and "
                      "--height must reach");
    }

    dims[1] = (int)across;
    MPI_Dims_create(ranks, 2, dims);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, (int[]){0, 0}, 0, &comm);

    plate    = plate_create(width, height);
    tile     = tile_of(comm, rank);
    tile.gpu = &gpu;
    gpu_open(&gpu, 1);
    seconds = solve(&plate, &tile);
    gpu_close(&gpu);

    gather(&plate, comm, rank, ranks);
    if (rank == 0) {
        printf("time:   %.1f us a step on %d ranks, halos %s\n", 1e6 * seconds,
               ranks, method->halos);
    }
    if ((rank == 0) && (method != &no_exchange)) {
        wrong = plate_check(&plate, steps);
        plate_draw(&plate, path);
    }

    free(plate.cells);
    MPI_Comm_free(&comm);
    MPI_Finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
