/*
 * Timing the window and the transfer queue, and deriving the thresholds.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/tune.h"

#include "base/config.h"
#include "base/retry.h"
#include "copy/feed.h"

#include <ucs/sys/string.h>

#include <float.h>

#define VKRDMA_TUNE_SMALL  64
#define VKRDMA_TUNE_HALF   (2 * UCS_MBYTE) /* Of the scratch block */
#define VKRDMA_TUNE_ROUNDS 12

/* The window gives way early: it is timed on lines that are in the GPU's cache,
 * which a message's seldom are, and it takes the CPU's whole time. */
#define VKRDMA_TUNE_WINDOW_SHARE 0.7

typedef struct {
    atomic_int claimed;  /* By the thread that measures */
    atomic_int measured; /* The figures are constant from then on */
    vkrdma_tuning_t tuning;
    vkrdma_retry_t retry;
} vkrdma_tune_state_t;

static vkrdma_tune_state_t vkrdma_tune_states[VKRDMA_GPU_MAX];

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
    double saving;

    tuning->window_read_max = vkrdma_tune_setting(vkrdma_config.window_read_max,
                                                  is_cpu ? SIZE_MAX : read);
    tuning->window_write_max = vkrdma_tune_setting(
            vkrdma_config.window_write_max, is_cpu ? SIZE_MAX : write);
    tuning->context_switch = VKRDMA_CONTEXT_SWITCH;
    if (vkrdma_config.stream_min != UCS_MEMUNITS_AUTO) {
        /* The wait that the stream makes up for from that size on */
        saving = (1 - (1.0 / VKRDMA_STREAM_GAIN)) /
                 tuning->queue_device.bandwidth;
        tuning->context_switch = ucs_min(
                ucs_max((double)vkrdma_config.stream_min - 0.5, 0.0) * saving,
                VKRDMA_COST_BLOCKING / 2);
    }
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

const vkrdma_tuning_t *vkrdma_tuning_of(const vkrdma_gpu_t *gpu)
{
    const vkrdma_tune_state_t *state = &vkrdma_tune_states[gpu->index];

    return state->measured ? &state->tuning : vkrdma_tune_guess();
}

const vkrdma_tuning_t *vkrdma_tune_current(void)
{
    const vkrdma_gpu_t *gpu;
    unsigned i;

    for (i = 0; (gpu = vkrdma_gpu_at(i)) != NULL; ++i) {
        if (gpu->in_use) {
            return vkrdma_tuning_of(gpu);
        }
    }
    return vkrdma_tune_guess();
}

/* The best of a few rounds, since noise only adds. */
static ucs_status_t vkrdma_tune_time(vkrdma_feed_t **feed_p,
                                     vkrdma_engine_t engine, vkrdma_span_t dst,
                                     vkrdma_span_t src, size_t length,
                                     double *seconds_p)
{
    double start, best = DBL_MAX;
    ucs_status_t status;
    unsigned round;

    dst.length = src.length = length;
    for (round = 0; round < VKRDMA_TUNE_ROUNDS; ++round) {
        start  = vkrdma_now();
        status = vkrdma_feed_copy(feed_p, engine, dst, src);
        if (status != UCS_OK) {
            return status;
        }
        best = ucs_min(best, vkrdma_now() - start);
    }

    *seconds_p = best;
    return UCS_OK;
}

/* Fit a cost through two sizes. */
static ucs_status_t vkrdma_tune_fit(vkrdma_feed_t **feed_p,
                                    vkrdma_engine_t engine, vkrdma_span_t dst,
                                    vkrdma_span_t src, size_t length,
                                    vkrdma_cost_t *cost)
{
    ucs_status_t status;
    double small, large;

    if (!(vkrdma_config.engines & VKRDMA_BIT(engine))) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = vkrdma_tune_time(feed_p, engine, dst, src, VKRDMA_TUNE_SMALL,
                              &small);
    if (status == UCS_OK) {
        status = vkrdma_tune_time(feed_p, engine, dst, src, length, &large);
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
vkrdma_tune_engines(vkrdma_feed_t **feed_p, vkrdma_block_t *block,
                    vkrdma_block_t *pinned, vkrdma_tuning_t *tuning)
{
    vkrdma_span_t host = {NULL, (uintptr_t)pinned->host, 0};
    vkrdma_span_t low  = {block, 0, 0};
    vkrdma_span_t high = {block, VKRDMA_TUNE_HALF, 0};
    ucs_status_t status;

    status = vkrdma_tune_fit(feed_p, VKRDMA_ENGINE_QUEUE, low,
                             (vkrdma_span_t){pinned, 0, 0}, VKRDMA_TUNE_HALF,
                             &tuning->queue_host);
    if (status == UCS_OK) {
        status = vkrdma_tune_fit(feed_p, VKRDMA_ENGINE_QUEUE, low, high,
                                 VKRDMA_TUNE_HALF, &tuning->queue_device);
    }
    if (vkrdma_is_shortage(status)) {
        return status;
    }

    status = vkrdma_tune_fit(feed_p, VKRDMA_ENGINE_WINDOW, low, host,
                             128 * UCS_KBYTE, &tuning->window_write);
    if (status == UCS_OK) {
        status = vkrdma_tune_fit(feed_p, VKRDMA_ENGINE_WINDOW, host, low,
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
    vkrdma_feed_t *feed = NULL;
    ucs_status_t status;

    status = vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->alloc_scratch(
            gpu, 2 * VKRDMA_TUNE_HALF, &block);
    if (status == UCS_OK) {
        status = vkrdma_engines[VKRDMA_ENGINE_QUEUE]->alloc_bounce(
                gpu, VKRDMA_TUNE_HALF, &pinned);
    }
    if (status == UCS_OK) {
        status = vkrdma_tune_engines(&feed, block, pinned, tuning);
    }

    vkrdma_feed_close(feed);
    vkrdma_block_put(pinned);
    vkrdma_block_put(block);
    return status;
}

static void vkrdma_tune_measure(vkrdma_gpu_t *gpu, vkrdma_tune_state_t *state)
{
    vkrdma_tuning_t *tuning = &state->tuning;

    *tuning = *vkrdma_tune_guess();
    if (gpu->is_cpu) {
        /* Its window is memcpy, and timing that would only time the load. */
        tuning->window_read = tuning->window_write = vkrdma_tune_memcpy;
    } else if (vkrdma_is_shortage(vkrdma_tune_hardware(gpu, tuning))) {
        vkrdma_retry_postpone(&state->retry);
        return;
    }

    vkrdma_tune_thresholds(tuning, gpu->is_cpu);
    state->measured = 1;
    vkrdma_debug("%s: window read %.2f us %.1f GB/s to %zu bytes, write %.2f "
                 "us %.1f GB/s to %zu; queue %.1f us %.1f GB/s, with the host "
                 "%.1f us %.1f GB/s",
                 gpu->name, tuning->window_read.latency * 1e6,
                 tuning->window_read.bandwidth / 1e9, tuning->window_read_max,
                 tuning->window_write.latency * 1e6,
                 tuning->window_write.bandwidth / 1e9, tuning->window_write_max,
                 tuning->queue_device.latency * 1e6,
                 tuning->queue_device.bandwidth / 1e9,
                 tuning->queue_host.latency * 1e6,
                 tuning->queue_host.bandwidth / 1e9);
}

const vkrdma_tuning_t *vkrdma_tune(const vkrdma_block_t *block)
{
    vkrdma_tune_state_t *state = &vkrdma_tune_states[block->gpu->index];

    if (ucs_unlikely(!state->measured) &&
        ((block->kind == VKRDMA_KIND_VULKAN) ||
         (block->handle.type == VKRDMA_HANDLE_CUDA_FD)) &&
        !atomic_exchange(&state->claimed, 1)) {
        if (vkrdma_retry_is_due(&state->retry)) {
            vkrdma_tune_measure(block->gpu, state);
        }
        state->claimed = state->measured;
    }
    return vkrdma_tuning_of(block->gpu);
}
