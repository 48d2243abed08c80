/*
 * Making the application's blocking copies complete before they return.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/order.h"

#include "cuda/pointer.h"

#include <sched.h>

/* CU_CTX_SYNC_MEMOPS, which the header of CUDA 12.0 lacks. */
#define VKRDMA_CUDA_CTX_SYNC_MEMOPS 0x80u

/* Far above what the tail of a copy takes. Longer work is a kernel, which may
 * be waiting for this very transfer. */
#define VKRDMA_CUDA_DRAIN_SECONDS 20e-3

static atomic_int vkrdma_cuda_flagging;

static void *vkrdma_cuda_flag_context(void *context)
{
    vkrdma_cuda_scope_t scope;
    unsigned flags;

    if (vkrdma_cuda_enter_context(context, &scope) == UCS_OK) {
        if (VKRDMA_CUDA_TRY(cuCtxGetFlags, &flags) == UCS_OK) {
            VKRDMA_CUDA_TRY(cuCtxSetFlags, flags | VKRDMA_CUDA_CTX_SYNC_MEMOPS);
        }

        vkrdma_cuda_leave(&scope);
    }

    vkrdma_cuda_flagging = 0;
    return NULL;
}

/* cuCtxSetFlags waits for any thread that is inside a kernel launch, and that
 * thread may be waiting for us. So it gets a thread that nobody waits for. */
static void vkrdma_cuda_flag_context_later(void)
{
    CUcontext context;

    if ((vkrdma_cuda.cuCtxSetFlags == NULL) ||
        (VKRDMA_CUDA_TRY(cuCtxGetCurrent, &context) != UCS_OK) ||
        atomic_exchange(&vkrdma_cuda_flagging, 1)) {
        return;
    }

    if (!vkrdma_cuda_spawn(vkrdma_cuda_flag_context, context)) {
        vkrdma_cuda_flagging = 0;
    }
}

/* Blocking copies run on the current context's default stream. */
static void vkrdma_cuda_drain(void)
{
    double deadline = vkrdma_now() + VKRDMA_CUDA_DRAIN_SECONDS;
    CUstreamCaptureStatus capture;

    /* This fails while a blocking stream is captured into a graph, which any
     * other use of the default stream may break. */
    if (VKRDMA_CUDA_TRY(cuStreamIsCapturing, CU_STREAM_LEGACY, &capture) !=
        UCS_OK) {
        return;
    }

    while ((vkrdma_cuda.cuStreamQuery(CU_STREAM_LEGACY) ==
            CUDA_ERROR_NOT_READY) &&
           (vkrdma_now() < deadline)) {
        sched_yield();
    }
}

void vkrdma_cuda_order(vkrdma_cuda_memory_t *memory)
{
    vkrdma_cuda_device_t *device = memory->super.view.device;
    CUcontext context            = memory->attr.context;
    unsigned flags               = 0;
    vkrdma_cuda_scope_t scope;
    int flagged, synced;

    /* Memory of no context is most likely written from the caller's. */
    if (context == NULL) {
        VKRDMA_CUDA_TRY(cuCtxGetCurrent, &context);
    }

    if (vkrdma_cuda_enter_owner(context, device->ordinal, &scope) != UCS_OK) {
        return;
    }

    VKRDMA_CUDA_TRY(cuCtxGetFlags, &flags);
    flagged = (flags & VKRDMA_CUDA_CTX_SYNC_MEMOPS) != 0;

    /* VMM memory refuses the attribute, and a pool would need a wait for each
     * of its many allocations. */
    synced = (memory->attr.context != NULL) &&
             vkrdma_cuda_sync_pointer(memory->pointer);
    if (!flagged && !synced) {
        vkrdma_cuda_flag_context_later();
    }

    if (!flagged || (device->ordered_epoch != scope.epoch)) {
        vkrdma_cuda_drain();
        device->ordered_epoch = flagged ? scope.epoch : 0;
    }

    memory->ordered = flagged || synced;
    vkrdma_cuda_leave(&scope);
}
