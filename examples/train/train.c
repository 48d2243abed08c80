/*
 * Data-parallel training of a linear layer in a Vulkan compute shader. Each
 * rank has the whole model and a batch of its own, and MPI_Allreduce sums the
 * gradients in device memory.
 *
 *   glslangValidator -V --vn train_comp -o train.comp.h train.comp
 *   mpicc -O2 -I. train.c ../common/gpu.c ../common/output.c -o train \
 *       $(pkg-config --cflags --libs vkrdma vulkan)
 *   mpirun -n 2 vkrdma-run ./train [--staged] [--steps=N] [--mib=N]
 *
 * --mib is the size of the model, and so of the gradient. --staged copies the
 * gradient through host memory by hand, for comparison.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "../common/gpu.h"
#include "../common/output.h"

#include <err.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "train.comp.h"

#define INPUTS      4096 /* As in the shader */
#define BATCH       4    /* Samples of each rank */
#define RANKS_MAX   64
#define SAMPLES_MAX (RANKS_MAX * BATCH)
#define STEPS_MAX   1000 /* With more, rounding could fail the check */
#define MIB_MAX     1023 /* A dispatch may have 65535 workgroups */

typedef struct {
    gpu_buffer_t weights, batch;
    VkBuffer gradient;
    void *address;     /* The gradient's: for MPI, never for the CPU */
    gpu_buffer_t host; /* For loading and saving, and for --staged */
    gpu_kernel_t kernel;
    gpu_job_t job;
} model_t;

static int rank, ranks, staged;
static long steps = 20, mib = 4;
static size_t outputs, bytes;
static float rate;

/* The training data: a sample is INPUTS inputs and then the outputs wanted. */
static float datum(size_t sample, size_t i)
{
    uint32_t hash = (uint32_t)((i * SAMPLES_MAX) + sample + 1) * 0x9e3779b1;

    hash = (hash ^ (hash >> 15)) * 0x85ebca6b;
    hash = (hash ^ (hash >> 13)) * 0xc2b2ae35;
    return (hash >> 31) ? 1 : -1;
}

/* Record the gradient's way back from MPI. */
static void take_gradient(model_t *model)
{
    if (staged) {
        gpu_copy(&model->job, model->gradient, 0, model->host.buffer, 0, bytes);
        gpu_barrier(&model->job);
    } else {
        gpu_acquire(&model->job, model->gradient);
    }
}

/* Record the gradient's way to MPI. */
static void give_gradient(model_t *model)
{
    if (staged) {
        gpu_barrier(&model->job);
        gpu_copy(&model->job, model->host.buffer, 0, model->gradient, 0, bytes);
        gpu_barrier(&model->job);
    } else {
        gpu_release(&model->job, model->gradient);
    }
}

static void run_job(model_t *model)
{
    gpu_job_submit(&model->job);
    gpu_job_wait(&model->job);
}

/* The shader begins with the update that the step before has left to do, so
 * that a step takes one submission and not two. */
static void step(model_t *model)
{
    gpu_job_begin(&model->job);
    take_gradient(model);
    gpu_dispatch(&model->job, &model->kernel, &rate, sizeof(rate), outputs, 1);
    give_gradient(model);
    run_job(model);

    MPI_Allreduce(MPI_IN_PLACE, staged ? model->host.mapped : model->address,
                  (int)(outputs * INPUTS), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

/* A model of zeros, with this rank's batch. */
static void model_create(const gpu_t *gpu, model_t *model)
{
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    vkrdma_vk_buffer_params_t params =
            {.size = bytes, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    size_t batch_bytes = (INPUTS + outputs) * BATCH * sizeof(float);
    VkCommandBuffer commands;
    float *values;

    /* Only the buffer that MPI sees has to come from the library */
    RDMA_CHECK(vkrdma_vk_buffer_create(gpu->rdma, &params, &model->gradient,
                                       &model->address));
    model->weights = gpu_buffer_create(gpu, bytes, local);
    model->batch   = gpu_buffer_create(gpu, batch_bytes, local);
    model->host    = gpu_buffer_create(gpu, bytes, GPU_HOST_MEMORY);
    model->job     = gpu_job_create(gpu, &gpu->main);
    model->kernel  = gpu_kernel_create(gpu, train_comp, sizeof(train_comp),
                                       (VkBuffer[]){model->weights.buffer,
                                                    model->gradient,
                                                    model->batch.buffer},
                                       3);

    values = model->host.mapped;
    for (size_t i = 0; i < batch_bytes / sizeof(float); ++i) {
        values[i] = datum(((size_t)rank * BATCH) + (i % BATCH), i / BATCH);
    }

    commands = gpu_job_begin(&model->job);
    gpu_copy(&model->job, model->batch.buffer, 0, model->host.buffer, 0,
             batch_bytes);
    vkCmdFillBuffer(commands, model->weights.buffer, 0, bytes, 0);
    gpu_acquire(&model->job, model->gradient);
    vkCmdFillBuffer(commands, model->gradient, 0, bytes, 0);
    give_gradient(model);
    run_job(model);
}

/* Make the last update, and bring the weights to the host. */
static const float *model_save(model_t *model)
{
    gpu_job_begin(&model->job);
    take_gradient(model);
    gpu_dispatch(&model->job, &model->kernel, &rate, sizeof(rate), outputs, 1);
    gpu_barrier(&model->job);
    gpu_copy(&model->job, model->host.buffer, 0, model->weights.buffer, 0,
             bytes);
    gpu_barrier(&model->job);
    run_job(model);
    return model->host.mapped;
}

static void model_destroy(const gpu_t *gpu, model_t *model)
{
    gpu_job_destroy(&model->job);
    gpu_kernel_destroy(gpu, &model->kernel);
    gpu_buffer_destroy(gpu, &model->host);
    gpu_buffer_destroy(gpu, &model->batch);
    gpu_buffer_destroy(gpu, &model->weights);
    RDMA_CHECK(vkrdma_vk_buffer_destroy(gpu->rdma, model->gradient));
}

/*
 * Train one row again on the CPU. A gradient is a weighted sum of the samples'
 * inputs, and therefore the row is too. So it is enough to follow the share of
 * each sample in it, given the dot products of the inputs.
 */
static void
train_row(size_t row, double (*products)[SAMPLES_MAX], double *shares)
{
    int samples = ranks * BATCH;
    double errors[SAMPLES_MAX];

    for (long i = 0; i < steps; ++i) {
        for (int s = 0; s < samples; ++s) {
            errors[s] = -datum(s, INPUTS + row);
            for (int t = 0; t < samples; ++t) {
                errors[s] += shares[t] * products[s][t];
            }
        }
        for (int s = 0; s < samples; ++s) {
            shares[s] -= rate * errors[s];
        }
    }
}

/* Count this rank's weights that differ from the CPU's. */
static long check(const float *weights)
{
    static double products[SAMPLES_MAX][SAMPLES_MAX];
    static float x[INPUTS][SAMPLES_MAX];
    int samples      = ranks * BATCH;
    double tolerance = 2e-5 * samples / INPUTS;
    long wrong       = 0;

    for (int i = 0; i < INPUTS; ++i) {
        for (int s = 0; s < samples; ++s) {
            x[i][s] = datum(s, i);
            for (int t = 0; t <= s; ++t) {
                products[t][s] = products[s][t] += x[i][s] * x[i][t];
            }
        }
    }

    for (size_t row = 0; row < outputs; ++row) {
        double shares[SAMPLES_MAX] = {0};

        train_row(row, products, shares);
        for (int i = 0; i < INPUTS; ++i) {
            double difference = *weights++;

            for (int s = 0; s < samples; ++s) {
                difference -= shares[s] * x[i][s];
            }
            wrong += !(fabs(difference) < tolerance);
        }
    }

    return wrong;
}

/* Whether an argument is "name" and then a number from 1 to "max". */
static int
parse_number(const char *argument, const char *name, long max, long *value_p)
{
    char *end;

    if (strncmp(argument, name, strlen(name)) != 0) {
        return 0;
    }

    *value_p = strtol(argument + strlen(name), &end, 10);
    return (*end == '\0') && (*value_p >= 1) && (*value_p <= max);
}

static void parse(int argc, char **argv)
{
    int bad = (ranks > RANKS_MAX);

    for (int i = 1; i < argc; ++i) {
        if (strcmp(argv[i], "--staged") == 0) {
            staged = 1;
        } else {
            bad |= !parse_number(argv[i], "--steps=", STEPS_MAX, &steps) &&
                   !parse_number(argv[i], "--mib=", MIB_MAX, &mib);
        }
    }

    if (bad) {
        errx(2,
             "usage: train [--staged] [--steps=1..%d] [--mib=1..%d], on 1 to "
             "%d ranks",
             STEPS_MAX, MIB_MAX, RANKS_MAX);
    }

    bytes   = (size_t)mib << 20;
    outputs = bytes / sizeof(float) / INPUTS;
    /* So slow that the last steps still count, and hide no earlier mistake */
    rate = 1 / (float)(steps * INPUTS);
}

int main(int argc, char **argv)
{
    double seconds = 0;
    long warm, wrong;
    model_t model;
    gpu_t gpu;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    parse(argc, argv);
    gpu_open(&gpu, 1);
    if (bytes > gpu.properties.limits.maxStorageBufferRange) {
        errx(2, "a shader of this GPU reaches only %u MiB: lower --mib",
             gpu.properties.limits.maxStorageBufferRange >> 20);
    }

    model_create(&gpu, &model);
    warm = steps / 2;
    for (long i = 0; i < steps; ++i) {
        if (i == warm) {
            seconds = MPI_Wtime(); /* The first half warms up */
        }
        step(&model);
    }
    seconds = (MPI_Wtime() - seconds) / (double)(steps - warm);

    output_route(model.address);
    wrong = check(model_save(&model));
    model_destroy(&gpu, &model);
    gpu_close(&gpu);

    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("time:   %.1f us a step on %d ranks, a gradient of %ld MiB %s\n",
               1e6 * seconds, ranks, mib,
               staged ? "staged by hand" : "in device memory");
        printf("check:  %s, %ld of %zu weights differ from the CPU's\n",
               wrong ? "FAILED" : "passed", wrong, ranks * outputs * INPUTS);
    }

    MPI_Finalize();
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
