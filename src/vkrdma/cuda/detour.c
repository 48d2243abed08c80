/*
 * The rule for the detour through host memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/detour.h"

/* A first guess, for PCIe 5. The bandwidth is then measured. */
#define VKRDMA_CUDA_DETOUR_LATENCY   12e-6
#define VKRDMA_CUDA_DETOUR_BANDWIDTH 25e9

/* Smaller loads say little about bandwidth. */
#define VKRDMA_CUDA_DETOUR_SAMPLE (512 * UCS_KBYTE)

/* Trying the direct way again costs two waits, spread over this many. */
#define VKRDMA_CUDA_DETOUR_CREDIT 1024

void vkrdma_cuda_detour_init(vkrdma_cuda_detour_t *detour)
{
    *detour = (vkrdma_cuda_detour_t){
            .cost = {VKRDMA_CUDA_DETOUR_LATENCY, VKRDMA_CUDA_DETOUR_BANDWIDTH}};
}

static double vkrdma_cuda_detour_time(const vkrdma_cuda_detour_t *detour,
                                      const vkrdma_cuda_load_t *load)
{
    return ((double)load->copies * detour->cost.latency) +
           ((double)load->bytes / detour->cost.bandwidth);
}

int vkrdma_cuda_detour_choose(vkrdma_cuda_detour_t *detour,
                              const vkrdma_cuda_load_t *load)
{
    if ((detour->credit == 0) || (load->bytes > VKRDMA_CUDA_DETOUR_SIZE) ||
        (vkrdma_cuda_detour_time(detour, load) >= detour->wait)) {
        return 0;
    }

    if (--detour->credit == 0) {
        detour->wait = 0;
    }

    return 1;
}

void vkrdma_cuda_detour_learn(vkrdma_cuda_detour_t *detour,
                              const vkrdma_cuda_load_t *load, int taken,
                              double seconds)
{
    double expected = vkrdma_cuda_detour_time(detour, load);

    if (taken) {
        /* In small steps, so that one interruption does little harm. */
        if (load->bytes >= VKRDMA_CUDA_DETOUR_SAMPLE) {
            detour->cost.bandwidth *= (seconds > expected) ? 0.95 : 1.01;
        }
    } else if (seconds > (expected + detour->cost.latency)) {
        /* One wait may be for a process that has since left the GPU alone. */
        if (detour->wait > 0) {
            detour->credit = VKRDMA_CUDA_DETOUR_CREDIT;
            seconds        = ucs_min(seconds, detour->wait);
        }

        detour->wait = seconds;
    } else if (seconds < (detour->wait / 2)) {
        detour->wait   = 0;
        detour->credit = 0;
    }
}
