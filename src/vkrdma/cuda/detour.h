/*
 * Timing copies within a GPU, made directly or by a detour through host memory.
 *
 * CUDA copies within a GPU on the compute engine. While another process holds
 * that, a copy waits for a context switch (150 us on an H100) or for a time
 * slice. Copies to and from the host do not. Nothing reports who holds the GPU,
 * so each channel times its own copies.
 *
 * Two processes do best if just one takes the detour, since the other then has
 * the compute engine to itself. So they try the direct way again at different
 * times, and the one that has been winning is the slower to give up.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_DETOUR_H_
#define VKRDMA_CUDA_DETOUR_H_

#include "copy/engine.h"

/* The host memory that a channel keeps for it. */
#define VKRDMA_CUDA_DETOUR_SIZE (4 * UCS_MBYTE)

typedef struct vkrdma_cuda_detour {
    vkrdma_cost_t cost; /* Of one copy down and up again */
    double wait;     /* The quickest of the latest direct batches that lost */
    double expiry;   /* When that says nothing any more */
    unsigned losses; /* How many have lost in a row */
    unsigned losses_allowed; /* Before the detour is offered */
    unsigned credit;         /* Detours until the direct way is tried again */
    unsigned backoff;        /* The least that the next credit will be */
} vkrdma_cuda_detour_t;

/* What a channel starts at one time. */
typedef struct vkrdma_cuda_burst {
    size_t copies;
    size_t bytes;
} vkrdma_cuda_burst_t;

void vkrdma_cuda_detour_init(vkrdma_cuda_detour_t *detour);

/* What a direct copy is known to wait at present, or 0. */
static inline double vkrdma_cuda_detour_wait(const vkrdma_cuda_detour_t *detour)
{
    return ((detour->credit != 0) && (vkrdma_now() < detour->expiry)) ?
                   detour->wait :
                   0;
}

/* Learn from a burst on an idle channel, which still ran after "seconds". */
void vkrdma_cuda_detour_learn(vkrdma_cuda_detour_t *detour,
                              const vkrdma_cuda_burst_t *burst, int taken,
                              double seconds);

#endif
