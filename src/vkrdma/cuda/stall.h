/*
 * Keeping copies off the stream while a long shader holds the GPU.
 *
 * A stream's copy within a GPU then waits for a time slice or for the shader's
 * end, and cannot be taken back; a transfer queue's does not wait. A channel
 * times the copies that either could make. Where it has cause for doubt it
 * first sends a probe, a tiny copy that nothing depends on. The probe pays the
 * context switch in place of the copy, unless yet another process is waiting
 * for the GPU, so a program that keeps its rhythm is spared it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_STALL_H_
#define VKRDMA_CUDA_STALL_H_

#include "cuda/device.h"

#define VKRDMA_CUDA_STALL_GAPS 8

/* It starts as zeros. Times are seconds. */
typedef struct vkrdma_cuda_stall {
    double wait;     /* Of the latest stall */
    double expiry;   /* When the stream is worth another try */
    double lifetime; /* Of that belief; it grows while stalls recur */
    unsigned doubts; /* Probes to send whatever the rhythm */
    double last_start;
    double gaps[VKRDMA_CUDA_STALL_GAPS]; /* Between the latest starts */
    unsigned starts;
} vkrdma_cuda_stall_t;

/* What a copy is known to wait at present, or 0. */
static inline double vkrdma_cuda_stall_wait(const vkrdma_cuda_stall_t *stall)
{
    return ((stall->wait != 0) && (vkrdma_now() < stall->expiry)) ?
                   stall->wait :
                   0;
}

/* Note that a copy is to start on an idle channel. True if it needs a probe. */
int vkrdma_cuda_stall_suspect(vkrdma_cuda_stall_t *stall);

/* Send a probe on a stream that has no other use, and wait for about as long as
 * the queue would take. False if that found a stall. In a scope. */
int vkrdma_cuda_stall_probe(vkrdma_cuda_stall_t *stall,
                            vkrdma_cuda_device_t *device,
                            unsigned long long epoch, CUstream stream,
                            double by_queue);

/* Learn from copies that still ran after "seconds". */
void vkrdma_cuda_stall_learn(vkrdma_cuda_stall_t *stall, double seconds,
                             double by_queue);

#endif
