/*
 * Marks: words of host memory through which a stream and a sequence tell each
 * other how far they are. The sequence's side needs no call of the driver,
 * which may be held up.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_MARK_H_
#define VKRDMA_CUDA_MARK_H_

#include "cuda/device.h"

/* Its value only rises, also from one user to the next, since a stream may yet
 * reach a wait for an earlier one. */
typedef struct vkrdma_cuda_mark {
    _Atomic uint64_t *word;
    CUdeviceptr pointer; /* To that word */
    CUcontext context;
    unsigned long long epoch;
    CUevent event; /* Never recorded: it tells of the context's faults */
    _Atomic uint64_t
            last; /* That a stream has been told to write or wait for */
    struct vkrdma_cuda_mark *next;
} vkrdma_cuda_mark_t;

/* In a scope of the context. */
ucs_status_t vkrdma_cuda_mark_get(CUcontext context, unsigned long long epoch,
                                  vkrdma_cuda_mark_t **mark_p);

/* It is used again once its word has reached "last". */
void vkrdma_cuda_mark_put(vkrdma_cuda_mark_t *mark);

/* Enter its context. It fails, and logs no error, if that has been reset. */
ucs_status_t vkrdma_cuda_mark_enter(const vkrdma_cuda_mark_t *mark,
                                    vkrdma_cuda_scope_t *scope);

#endif
