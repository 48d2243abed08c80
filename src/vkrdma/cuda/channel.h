/*
 * A channel of the stream engine: its streams, its events and its moves.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_CHANNEL_H_
#define VKRDMA_CUDA_CHANNEL_H_

#include "cuda/detour.h"
#include "cuda/stall.h"

/* With two, one copy is set up while the last one runs, and the link to the
 * host carries both directions at once. */
#define VKRDMA_CUDA_STREAMS 2
#define VKRDMA_CUDA_BATCHES 32

typedef struct vkrdma_cuda_batch {
    CUevent event;
    int recorded;        /* Or else it is alone, and its stream tells its end */
    unsigned count;      /* Of its moves */
    ucs_status_t status; /* Of starting them */
    CUstream stream;
    size_t rivalled; /* Its bytes, if a queue could have copied all; or 0 */
    double start;    /* When it was started, or else became the oldest */
} vkrdma_cuda_batch_t;

typedef struct vkrdma_cuda_channel {
    vkrdma_cuda_device_t *device;
    unsigned long long epoch; /* Of the streams and events; 0 if none */
    CUstream streams[VKRDMA_CUDA_STREAMS];
    CUstream probe_stream;

    /* Two rings, by counters that only grow */
    vkrdma_cuda_batch_t batches[VKRDMA_CUDA_BATCHES];
    unsigned batches_started, batches_ended;
    vkrdma_move_t moves[VKRDMA_CHANNEL_DEPTH];
    unsigned moves_taken, moves_started;

    vkrdma_cuda_detour_t detour;
    vkrdma_block_t *detour_block; /* Made when it is first worth it */
    vkrdma_cuda_stall_t stall;
    double last_seen; /* When a batch was last found to be running */

    /* The oldest batch, if it copies within the GPU and started alone */
    struct {
        int active, detoured;
        vkrdma_cuda_burst_t burst;
        double start;
    } timed;
} vkrdma_cuda_channel_t;

/* The engine's operations of the same names. */
ucs_status_t vkrdma_cuda_channel_open(vkrdma_gpu_t *gpu, void **channel_p);
void vkrdma_cuda_channel_close(void *arg);

/* Enter the channel's context, with streams and events of that epoch. */
ucs_status_t vkrdma_cuda_channel_enter(vkrdma_cuda_channel_t *channel,
                                       vkrdma_cuda_scope_t *scope);

#endif
