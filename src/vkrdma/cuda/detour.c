/*
 * What a channel learns from the time that its copies take.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/detour.h"

/* A first guess, for PCIe 5. The bandwidth is then measured. */
#define VKRDMA_CUDA_DETOUR_LATENCY   12e-6
#define VKRDMA_CUDA_DETOUR_BANDWIDTH 25e9

/* Smaller bursts say little about bandwidth. */
#define VKRDMA_CUDA_DETOUR_SAMPLE (512 * UCS_KBYTE)

/* One loss may be to a process that has since left the GPU alone. */
#define VKRDMA_CUDA_LOSSES_TRYING  2
#define VKRDMA_CUDA_LOSSES_WINNING 4

/* Seconds for which a wait is believed, if the credit is not used up sooner */
#define VKRDMA_CUDA_WAIT_LIFETIME 1.0

#define VKRDMA_CUDA_BACKOFF_MIN 8u
#define VKRDMA_CUDA_BACKOFF_MAX 1024u

void vkrdma_cuda_detour_init(vkrdma_cuda_detour_t *detour)
{
    *detour = (vkrdma_cuda_detour_t){
            .cost = {VKRDMA_CUDA_DETOUR_LATENCY, VKRDMA_CUDA_DETOUR_BANDWIDTH},
            .losses_allowed = VKRDMA_CUDA_LOSSES_TRYING,
            .backoff        = VKRDMA_CUDA_BACKOFF_MIN,
    };
}

static double vkrdma_cuda_detour_time(const vkrdma_cuda_detour_t *detour,
                                      const vkrdma_cuda_burst_t *burst)
{
    return ((double)burst->copies * detour->cost.latency) +
           ((double)burst->bytes / detour->cost.bandwidth);
}

static void
vkrdma_cuda_detour_lose(vkrdma_cuda_detour_t *detour, double seconds)
{
    unsigned noise = (unsigned)(seconds * 1e9);

    detour->wait = (detour->losses == 0) ? seconds :
                                           ucs_min(seconds, detour->wait);
    if (++detour->losses < detour->losses_allowed) {
        return;
    }

    detour->expiry  = vkrdma_now() + VKRDMA_CUDA_WAIT_LIFETIME;
    detour->credit  = detour->backoff + (noise % (2 * detour->backoff));
    detour->backoff = ucs_min(4 * detour->backoff, VKRDMA_CUDA_BACKOFF_MAX);
    detour->losses_allowed = VKRDMA_CUDA_LOSSES_TRYING;
    detour->losses         = 0;
}

static void vkrdma_cuda_detour_win(vkrdma_cuda_detour_t *detour)
{
    detour->backoff = ucs_max(detour->backoff / 2, VKRDMA_CUDA_BACKOFF_MIN);
    detour->losses_allowed = VKRDMA_CUDA_LOSSES_WINNING;
    detour->credit         = 0;
    detour->losses         = 0;
}

void vkrdma_cuda_detour_learn(vkrdma_cuda_detour_t *detour,
                              const vkrdma_cuda_burst_t *burst, int taken,
                              double seconds)
{
    double expected = vkrdma_cuda_detour_time(detour, burst);

    if (taken) {
        detour->credit -= (detour->credit != 0);

        /* In small steps, so that one interruption does little harm. */
        if (burst->bytes >= VKRDMA_CUDA_DETOUR_SAMPLE) {
            detour->cost.bandwidth *= (seconds > expected) ? 0.95 : 1.01;
        }
    } else if (seconds > (expected + detour->cost.latency)) {
        vkrdma_cuda_detour_lose(detour, seconds);
    } else if (seconds < (detour->wait / 2)) {
        vkrdma_cuda_detour_win(detour);
    }
}
