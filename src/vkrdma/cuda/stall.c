/*
 * When to doubt the stream, the probe, and for how long a stall is believed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/stall.h"

#include "base/lock.h"

/* Above the turns of a few processes that only copy, and below a time slice */
#define VKRDMA_CUDA_STALL_MIN 1e-3

/* For a probe that has not ended: longer than any queue's copy */
#define VKRDMA_CUDA_STALL_UNKNOWN 10.0

#define VKRDMA_CUDA_STALL_LIFETIME_MIN 2e-3
#define VKRDMA_CUDA_STALL_LIFETIME_MAX 1.0

#define VKRDMA_CUDA_STALL_DOUBTS 16

/* A gap keeps the rhythm if it is within this factor of a recent one. */
#define VKRDMA_CUDA_STALL_JITTER 1.5

/* Beside a longer gap, a probe's cost is too small to save. */
#define VKRDMA_CUDA_STALL_GAP_MAX 10e-3

#define VKRDMA_CUDA_PROBE_BYTES ((size_t)16)

int vkrdma_cuda_stall_suspect(vkrdma_cuda_stall_t *stall)
{
    const double now = vkrdma_now(), gap = now - stall->last_start;
    int usual = 0;

    for (unsigned i = 0; i < VKRDMA_CUDA_STALL_GAPS; ++i) {
        usual |= (gap < (VKRDMA_CUDA_STALL_JITTER * stall->gaps[i])) &&
                 (stall->gaps[i] < (VKRDMA_CUDA_STALL_JITTER * gap));
    }

    stall->gaps[stall->starts++ % VKRDMA_CUDA_STALL_GAPS] = gap;
    stall->last_start                                     = now;

    /* A copy that has chosen the stream for all its wait has no other way. */
    return (vkrdma_cuda_stall_wait(stall) == 0) &&
           ((stall->doubts != 0) || !usual ||
            (gap > VKRDMA_CUDA_STALL_GAP_MAX));
}

static void vkrdma_cuda_stall_note(vkrdma_cuda_stall_t *stall, double wait)
{
    if (vkrdma_cuda_stall_wait(stall) == 0) {
        stall->lifetime = ucs_min((4 * stall->lifetime) +
                                          VKRDMA_CUDA_STALL_LIFETIME_MIN,
                                  VKRDMA_CUDA_STALL_LIFETIME_MAX);
    }

    stall->wait   = wait;
    stall->expiry = vkrdma_now() + stall->lifetime;
    stall->doubts = VKRDMA_CUDA_STALL_DOUBTS;
}

void vkrdma_cuda_stall_learn(vkrdma_cuda_stall_t *stall, double seconds,
                             double by_queue)
{
    if (seconds > (by_queue + VKRDMA_CUDA_STALL_MIN)) {
        vkrdma_cuda_stall_note(stall, seconds);
    } else if (vkrdma_cuda_stall_wait(stall) == 0) {
        stall->wait = 0;
        stall->lifetime /= 2;
    }
}

/* The probes' memory, or 0. It ends with the context, since cuMemFree would
 * wait for the application's kernels. */
static CUdeviceptr
vkrdma_cuda_probe_memory(vkrdma_cuda_device_t *device, unsigned long long epoch)
{
    static vkrdma_lock_t lock = VKRDMA_LOCK(SELFTEST);
    CUdeviceptr pointer;

    if (!vkrdma_trylock(&lock)) {
        return 0;
    }

    if ((device->probe_epoch != epoch) &&
        (VKRDMA_CUDA_TRY(cuMemAlloc, &device->probe_memory,
                         2 * VKRDMA_CUDA_PROBE_BYTES) == UCS_OK)) {
        device->probe_epoch = epoch;
    }

    pointer = (device->probe_epoch == epoch) ? device->probe_memory : 0;
    vkrdma_unlock(&lock);
    return pointer;
}

static int vkrdma_cuda_outlasts(CUstream stream, double seconds)
{
    const double deadline = vkrdma_now() + seconds;
    int late;

    /* The clock is read first, since this thread may be kept from running. */
    do {
        late = (vkrdma_now() >= deadline);
        if (vkrdma_cuda.cuStreamQuery(stream) != CUDA_ERROR_NOT_READY) {
            return 0;
        }
    } while (!late);

    return 1;
}

int vkrdma_cuda_stall_probe(vkrdma_cuda_stall_t *stall,
                            vkrdma_cuda_device_t *device,
                            unsigned long long epoch, CUstream stream,
                            double by_queue)
{
    const CUdeviceptr memory = vkrdma_cuda_probe_memory(device, epoch);

    /* While the last probe is still waiting, no copy need wait for another. */
    if (vkrdma_cuda_outlasts(stream, 0) ||
        ((memory != 0) &&
         (VKRDMA_CUDA_TRY(cuMemcpyAsync, memory,
                          memory + VKRDMA_CUDA_PROBE_BYTES,
                          VKRDMA_CUDA_PROBE_BYTES, stream) == UCS_OK) &&
         vkrdma_cuda_outlasts(stream,
                              ucs_max(by_queue, VKRDMA_CUDA_STALL_MIN)))) {
        vkrdma_cuda_stall_note(stall, VKRDMA_CUDA_STALL_UNKNOWN);
        return 0;
    }

    stall->doubts -= (stall->doubts != 0);
    return 1;
}
