/*
 * Sort-last rendering. Each rank draws some of the spheres over the whole
 * picture; the ranks then exchange colour and depth from device memory, so that
 * each composites one stripe. Rank 0 gathers the stripes, and compares them
 * with the picture that it draws alone.
 *
 *   mpirun -n 4 vkrdma-run ./render [PICTURE.ppm]
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../common/output.h"
#include "pool.h"
#include "scene.h"

#include <err.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "composite.comp.h"

#define PIXELS (SCENE_SIZE * SCENE_SIZE)

/* What this rank drew, every rank's part of its stripe, and the stripe */
enum {
    COLOUR,
    DEPTH,
    COLOURS,
    DEPTHS,
    STRIPE,
    BUFFERS
};

typedef struct {
    gpu_t gpu;
    gpu_job_t job;
    pool_t pool;
    scene_t scene;
    pool_buffer_t buffers[BUFFERS];
    int rank, ranks;
    int stripe; /* In pixels; the last may pass the picture's end */
} render_t;

/* The buffers rest with the library, except while a job runs. */
static void job_begin(render_t *r)
{
    gpu_job_begin(&r->job);
    for (int i = 0; i < BUFFERS; ++i) {
        gpu_acquire(&r->job, r->buffers[i].buffer);
    }
}

static void job_run(render_t *r)
{
    for (int i = 0; i < BUFFERS; ++i) {
        gpu_release(&r->job, r->buffers[i].buffer);
    }
    gpu_job_submit(&r->job);
    gpu_job_wait(&r->job);
}

static void draw(render_t *r, int part, int parts)
{
    uint32_t first = part * SCENE_SPHERES / parts;
    uint32_t end   = (part + 1) * SCENE_SPHERES / parts;

    job_begin(r);
    scene_draw(&r->scene, &r->job, first, end - first,
               r->buffers[COLOUR].buffer, r->buffers[DEPTH].buffer);
    job_run(r);
}

static void composite(render_t *r)
{
    VkBuffer buffers[] = {r->buffers[COLOURS].buffer, r->buffers[DEPTHS].buffer,
                          r->buffers[STRIPE].buffer};
    uint32_t shape[]   = {r->stripe, r->ranks};
    gpu_kernel_t kernel = gpu_kernel_create(&r->gpu, composite_comp,
                                            sizeof(composite_comp), buffers, 3);

    MPI_Alltoall(r->buffers[COLOUR].address, r->stripe, MPI_UINT32_T,
                 r->buffers[COLOURS].address, r->stripe, MPI_UINT32_T,
                 MPI_COMM_WORLD);
    MPI_Alltoall(r->buffers[DEPTH].address, r->stripe, MPI_FLOAT,
                 r->buffers[DEPTHS].address, r->stripe, MPI_FLOAT,
                 MPI_COMM_WORLD);

    job_begin(r);
    gpu_dispatch(&r->job, &kernel, shape, sizeof(shape), (r->stripe + 63) / 64,
                 1);
    job_run(r);
    gpu_kernel_destroy(&r->gpu, &kernel);
}

/* Count the pixels that differ from the picture that one rank draws. */
static int check(render_t *r, const uint32_t *picture)
{
    static uint32_t alone[PIXELS];
    int wrong = 0, drawn = 0;

    draw(r, 0, 1);
    RDMA_CHECK(vkrdma_memcpy(alone, r->buffers[COLOUR].address, sizeof(alone)));
    for (int i = 0; i < PIXELS; ++i) {
        wrong += (picture[i] != alone[i]);
        drawn += (alone[i] != alone[0]);
    }

    printf("check:  %s, %d pixels differ from one rank's, which drew %d\n",
           (wrong || !drawn) ? "FAILED" : "passed", wrong, drawn);
    return wrong || !drawn;
}

int main(int argc, char **argv)
{
    static uint32_t picture[2 * PIXELS]; /* With room for the last stripe */
    int failed = 0;
    render_t r;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &r.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &r.ranks);
    if ((argc > 2) || ((argc == 2) && (argv[1][0] == '-'))) {
        errx(2, "usage: render [PICTURE.ppm]");
    }

    gpu_open(&r.gpu, 1);
    pool_open(&r.pool, &r.gpu, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
    r.job    = gpu_job_create(&r.gpu, &r.gpu.main);
    r.scene  = scene_create(&r.gpu, r.pool.allocator);
    r.stripe = (PIXELS + r.ranks - 1) / r.ranks;
    for (int i = 0; i < BUFFERS; ++i) {
        r.buffers[i] = pool_buffer_create(&r.pool, sizeof(*picture) * r.stripe *
                                                           r.ranks);
    }

    draw(&r, r.rank, r.ranks);
    composite(&r);
    MPI_Gather(r.buffers[STRIPE].address, r.stripe, MPI_UINT32_T, picture,
               r.stripe, MPI_UINT32_T, 0, MPI_COMM_WORLD);

    output_route(r.buffers[COLOUR].address);
    if (r.rank == 0) {
        failed = check(&r, picture);
        output_picture((argc > 1) ? argv[1] : "render.ppm", picture, SCENE_SIZE,
                       SCENE_SIZE);
    }

    for (int i = 0; i < BUFFERS; ++i) {
        pool_buffer_destroy(&r.pool, &r.buffers[i]);
    }
    scene_destroy(&r.scene);
    gpu_job_destroy(&r.job);
    pool_close(&r.pool);
    gpu_close(&r.gpu);
    MPI_Finalize();
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
