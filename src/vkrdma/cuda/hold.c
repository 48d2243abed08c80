/*
 * The calls that are put off while a stream is held.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/hold.h"

#define VKRDMA_CUDA_DEFERRED_MAX 8

atomic_uint vkrdma_cuda_holds, vkrdma_cuda_copy_ticks;

static vkrdma_cuda_deferred_t *_Atomic vkrdma_cuda_deferred;
static atomic_uint vkrdma_cuda_deferred_count;

void vkrdma_cuda_defer(vkrdma_cuda_deferred_t *deferred)
{
    if (vkrdma_cuda_holds == 0) {
        deferred->run(deferred);
        return;
    }

    ++vkrdma_cuda_deferred_count;
    deferred->next = vkrdma_cuda_deferred;
    while (!atomic_compare_exchange_weak(&vkrdma_cuda_deferred, &deferred->next,
                                         deferred)) {
    }
}

void vkrdma_cuda_run_deferred(void)
{
    vkrdma_cuda_deferred_t *next, *deferred;

    for (deferred = atomic_exchange(&vkrdma_cuda_deferred, NULL);
         deferred != NULL; deferred = next) {
        next = deferred->next;
        --vkrdma_cuda_deferred_count;
        vkrdma_cuda_defer(deferred);
    }
}

int vkrdma_cuda_needs_pause(void)
{
    return vkrdma_cuda_deferred_count >= VKRDMA_CUDA_DEFERRED_MAX;
}
