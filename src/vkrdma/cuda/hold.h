/*
 * What the library must keep in mind while a sequence holds a stream.
 *
 * The context is then never idle. A call that waits for that, such as cuMemFree
 * or the loading of a kernel, also holds up every copy in the context, and so
 * the transfer that would release the stream. The application may make such a
 * call at any time, and so the library prefers its other engines, and makes
 * none itself.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_HOLD_H_
#define VKRDMA_CUDA_HOLD_H_

#include "base/base.h"

/* How many holds have been placed and not yet released. */
extern atomic_uint vkrdma_cuda_holds;

/* 1 when a copy is found running under a hold, and 0 when one ends. */
extern atomic_uint vkrdma_cuda_copy_ticks;

typedef struct vkrdma_cuda_deferred {
    void (*run)(struct vkrdma_cuda_deferred *deferred);
    struct vkrdma_cuda_deferred *next;
} vkrdma_cuda_deferred_t;

/* Run a call that waits for the context: now, or once no stream is held. */
void vkrdma_cuda_defer(vkrdma_cuda_deferred_t *deferred);

/* Run those that wait, unless a stream is held. */
void vkrdma_cuda_run_deferred(void);

/* Whether so many wait that a sequence should pause for them. */
int vkrdma_cuda_needs_pause(void);

#endif
