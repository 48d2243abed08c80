/*
 * Timing the window and the transfer queue, and deriving the thresholds.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/tune.h"

#include "base/config.h"
#include "copy/copier.h"
#include "base/retry.h"

#include <ucs/sys/string.h>

#include <float.h>

#define VKRDMA_TUNE_SMALL  64
#define VKRDMA_TUNE_HALF   (2 * UCS_MBYTE) /* Of the scratch block */
#define VKRDMA_TUNE_ROUNDS 12

/* What a stream copy may wait while the GPU leaves another process's context.
 * One process cannot measure it, and it does not depend on the copy's size. */
#define VKRDMA_TUNE_CONTEXT_SWITCH 160e-6

/* The window gives way early: it is timed on lines that are in the GPU's cache,
 * which a message's seldom are, and it takes the CPU's whole time. */
#define VKRDMA_TUNE_WINDOW_SHARE 0.7

static vkrdma_tuning_t vkrdma_tunings[VKRDMA_GPU_MAX];
static vkrdma_retry_t vkrdma_tune_retries[VKRDMA_GPU_MAX];

static const vkrdma_cost_t vkrdma_tune_memcpy = {100e-9, 8e9};

static vkrdma_tuning_t vkrdma_tuning_guess = {
        .window_read  = {1e-6, 1e9},
        .window_write = {0.2e-6, 12e9},
        .queue_device = {18e-6, 80e9},
        .queue_host   = {18e-6, 24e9},
};

/* The size above which the queue is faster than the window. */
static size_t vkrdma_tune_crossover(vkrdma_cost_t window, vkrdma_cost_t queue)
{
    double lead = (queue.latency - window.latency) * VKRDMA_TUNE_WINDOW_SHARE;
    double loss = (1 / window.bandwidth) - (1 / queue.bandwidth);

    if (lead <= 0) {
        return 0;
    }
    return ((loss * (double)UCS_GBYTE) <= lead) ? SIZE_MAX :
                                                  (size_t)(lead / loss);
}

static size_t vkrdma_tune_setting(size_t configured, size_t derived)
{
    return (configured == UCS_MEMUNITS_AUTO) ? derived : configured;
}

static void vkrdma_tune_thresholds(vkrdma_tuning_t *tuning, int is_cpu)
{
    size_t read  = vkrdma_tune_crossover(tuning->window_read,
                                         tuning->queue_host);
    size_t write = vkrdma_tune_crossover(tuning->window_write,
                                         tuning->queue_host);

    tuning->window_read_max = vkrdma_tune_setting(vkrdma_config.window_read_max,
                                                  is_cpu ? SIZE_MAX : read);
    tuning->window_write_max = vkrdma_tune_setting(
            vkrdma_config.window_write_max, is_cpu ? SIZE_MAX : write);
    tuning->stream_min = vkrdma_tune_setting(
            vkrdma_config.stream_min, (size_t)(VKRDMA_TUNE_CONTEXT_SWITCH *
                                               tuning->queue_device.bandwidth));
}

static void vkrdma_tune_guess_once(void)
{
    vkrdma_tune_thresholds(&vkrdma_tuning_guess, 0);
}

const vkrdma_tuning_t *vkrdma_tune_guess(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_tune_guess_once);
    return &vkrdma_tuning_guess;
}

const vkrdma_tuning_t *vkrdma_tune_current(void)
{
    const vkrdma_gpu_t *gpu;
    unsigned i;

    for (i = 0; (gpu = vkrdma_gpu_at(i)) != NULL; ++i) {
        if (gpu->in_use) {
            return gpu->tuning;
        }
    }
    return vkrdma_tune_guess();
}

/* The best of a few rounds, since noise only adds. */
static ucs_status_t vkrdma_tune_time(vkrdma_copier_t *copier, vkrdma_span_t dst,
                                     vkrdma_span_t src, size_t length,
                                     double *seconds_p)
{
    UCS_LIST_HEAD(jobs);
    double start, best = DBL_MAX;
    ucs_status_t status;
    unsigned round;

    dst.length = src.length = length;
    for (round = 0; round < VKRDMA_TUNE_ROUNDS; ++round) {
        start  = vkrdma_now();
        status = vkrdma_copier_dispatch(copier, &dst, &src, &jobs);
        if (status == UCS_OK) {
            status = vkrdma_copier_wait(copier, &jobs);
        }
        if (status != UCS_OK) {
            return status;
        }
        best = ucs_min(best, vkrdma_now() - start);
    }

    *seconds_p = best;
    return UCS_OK;
}

/* Fit a cost through two sizes. */
static ucs_status_t vkrdma_tune_fit(vkrdma_copier_t *copier,
                                    vkrdma_engine_t engine, vkrdma_span_t dst,
                                    vkrdma_span_t src, size_t length,
                                    vkrdma_cost_t *cost)
{
    ucs_status_t status;
    double small, large;

    copier->engines = vkrdma_config.engines & VKRDMA_BIT(engine);
    status = vkrdma_tune_time(copier, dst, src, VKRDMA_TUNE_SMALL, &small);
    if (status == UCS_OK) {
        status = vkrdma_tune_time(copier, dst, src, length, &large);
    }
    if (status != UCS_OK) {
        return status;
    }

    /* Noise must not pass for unlimited bandwidth. */
    cost->latency   = small;
    cost->bandwidth = (double)length / ucs_max(large - small, large / 8);
    return UCS_OK;
}

static ucs_status_t
vkrdma_tune_engines(vkrdma_copier_t *copier, vkrdma_block_t *block,
                    vkrdma_block_t *pinned, vkrdma_tuning_t *tuning)
{
    vkrdma_span_t host = {NULL, (uintptr_t)pinned->host, 0};
    vkrdma_span_t low  = {block, 0, 0};
    vkrdma_span_t high = {block, VKRDMA_TUNE_HALF, 0};
    ucs_status_t status;

    status = vkrdma_tune_fit(copier, VKRDMA_ENGINE_QUEUE, low,
                             (vkrdma_span_t){pinned, 0, 0}, VKRDMA_TUNE_HALF,
                             &tuning->queue_host);
    if (status == UCS_OK) {
        status = vkrdma_tune_fit(copier, VKRDMA_ENGINE_QUEUE, low, high,
                                 VKRDMA_TUNE_HALF, &tuning->queue_device);
    }
    if (vkrdma_is_shortage(status)) {
        return status;
    }

    status = vkrdma_tune_fit(copier, VKRDMA_ENGINE_WINDOW, low, host,
                             128 * UCS_KBYTE, &tuning->window_write);
    if (status == UCS_OK) {
        status = vkrdma_tune_fit(copier, VKRDMA_ENGINE_WINDOW, host, low,
                                 16 * UCS_KBYTE, &tuning->window_read);
    }
    if (status != UCS_OK) {
        tuning->window_read = tuning->window_write = tuning->queue_host;
    }

    /* A large source is not in the CPU's cache, as this one was. */
    tuning->window_write.bandwidth = ucs_min(tuning->window_write.bandwidth,
                                             vkrdma_tune_memcpy.bandwidth);
    return status;
}

static ucs_status_t
vkrdma_tune_hardware(vkrdma_gpu_t *gpu, vkrdma_tuning_t *tuning)
{
    vkrdma_block_t *block = NULL, *pinned = NULL;
    vkrdma_copier_t copier;
    ucs_status_t status;

    status = vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->alloc_scratch(
            gpu, 2 * VKRDMA_TUNE_HALF, &block);
    if (status == UCS_OK) {
        status = vkrdma_engines[VKRDMA_ENGINE_QUEUE]->alloc_bounce(
                gpu, VKRDMA_TUNE_HALF, &pinned);
    }
    if (status == UCS_OK) {
        vkrdma_copier_init(&copier, NULL);
        copier.internal = 1;
        status          = vkrdma_tune_engines(&copier, block, pinned, tuning);
        vkrdma_copier_cleanup(&copier);
    }

    vkrdma_block_put(pinned);
    vkrdma_block_put(block);
    return status;
}

void vkrdma_tune_measure(vkrdma_gpu_t *gpu)
{
    vkrdma_tuning_t *tuning = &vkrdma_tunings[gpu->index];
    vkrdma_retry_t *retry   = &vkrdma_tune_retries[gpu->index];

    if (!vkrdma_retry_is_due(retry)) {
        gpu->tuned = 0;
        return;
    }

    *tuning = *vkrdma_tune_guess();
    if (gpu->is_cpu) {
        /* Its window is memcpy, and timing that would only time the load. */
        tuning->window_read = tuning->window_write = vkrdma_tune_memcpy;
    } else if (vkrdma_is_shortage(vkrdma_tune_hardware(gpu, tuning))) {
        vkrdma_retry_postpone(retry);
        gpu->tuned = 0;
        return;
    }

    vkrdma_tune_thresholds(tuning, gpu->is_cpu);
    gpu->tuning = tuning;
    vkrdma_debug("%s: window read %.2f us %.1f GB/s to %zu bytes, write %.2f "
                 "us %.1f GB/s to %zu; queue %.1f us %.1f GB/s, with the host "
                 "%.1f us %.1f GB/s; stream from %zu",
                 gpu->name, tuning->window_read.latency * 1e6,
                 tuning->window_read.bandwidth / 1e9, tuning->window_read_max,
                 tuning->window_write.latency * 1e6,
                 tuning->window_write.bandwidth / 1e9, tuning->window_write_max,
                 tuning->queue_device.latency * 1e6,
                 tuning->queue_device.bandwidth / 1e9,
                 tuning->queue_host.latency * 1e6,
                 tuning->queue_host.bandwidth / 1e9, tuning->stream_min);
}
