/*
 * The steps of a sequence that wait for a stream and release one, and the watch
 * that ends a hold under which the driver makes no copies.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/service.h"
#include "cuda/hold.h"
#include "cuda/mark.h"
#include "order/sequence.h"

#include <unistd.h>

/* Seconds for which a submit waits on the host, when it does */
#define VKRDMA_CUDA_PAUSE         2.0
#define VKRDMA_CUDA_PAUSE_POLL_US 50

/* Ten seconds, counted so that a suspended process is not charged */
#define VKRDMA_CUDA_STUCK_TICKS (10 * VKRDMA_SERVICE_RATE)

typedef struct vkrdma_cuda_step {
    vkrdma_step_t super;
    CUstream stream;
    vkrdma_cuda_mark_t *mark;
    uint64_t first;    /* The mark's value for run 0 */
    atomic_int broken; /* The stream will not write the mark */
    int is_holding;    /* And so is in the list */
    ucs_list_link_t link;
} vkrdma_cuda_step_t;

/* Guards the list, and the marks of steps that release. */
static vkrdma_lock_t vkrdma_cuda_step_lock = VKRDMA_LOCK(LEAF);
static UCS_LIST_HEAD(vkrdma_cuda_holders);

static vkrdma_cuda_step_t *vkrdma_cuda_step(vkrdma_step_t *step)
{
    return ucs_derived_of(step, vkrdma_cuda_step_t);
}

static ucs_status_t
vkrdma_cuda_step_break(vkrdma_cuda_step_t *self, ucs_status_t status)
{
    if (vkrdma_runner_fail(&self->super.sequence->runner, status)) {
        vkrdma_error("a sequence cannot use stream %p: %s",
                     (void *)self->stream,
                     (status == UCS_ERR_UNSUPPORTED) ?
                             "it is being captured; submit outside a graph" :
                             "it was destroyed, or its context has failed or "
                             "was reset");
    }

    self->broken = 1;
    return status;
}

/* Give the stream a write of the mark, or a wait for it. */
static ucs_status_t
vkrdma_cuda_step_tell(vkrdma_cuda_step_t *self, uint64_t value, int is_wait)
{
    const CUdeviceptr pointer = self->mark->pointer;
    CUstreamCaptureStatus capture;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    status = vkrdma_cuda_mark_enter(self->mark, &scope);
    if (status != UCS_OK) {
        return status;
    }

    status = VKRDMA_CUDA_TRY(cuStreamIsCapturing, self->stream, &capture);
    if ((status == UCS_OK) && (capture != CU_STREAM_CAPTURE_STATUS_NONE)) {
        status = UCS_ERR_UNSUPPORTED;
    } else if ((status == UCS_OK) && is_wait) {
        status = VKRDMA_CUDA_TRY(cuStreamWaitValue64, self->stream, pointer,
                                 value, CU_STREAM_WAIT_VALUE_GEQ);
    } else if (status == UCS_OK) {
        status = VKRDMA_CUDA_TRY(cuStreamWriteValue64, self->stream, pointer,
                                 value, CU_STREAM_WRITE_VALUE_DEFAULT);
    }

    vkrdma_cuda_leave(&scope);
    return status;
}

static ucs_status_t vkrdma_cuda_step_ask(vkrdma_step_t *step, uint64_t run)
{
    vkrdma_cuda_step_t *self = vkrdma_cuda_step(step);
    ucs_status_t status = vkrdma_cuda_step_tell(self, self->first + run, 0);

    if (status != UCS_OK) {
        return vkrdma_cuda_step_break(self, status);
    }

    self->mark->last = self->first + run;
    return UCS_OK;
}

static ucs_status_t
vkrdma_cuda_step_wait(vkrdma_step_t *step, uint64_t run, double seconds)
{
    vkrdma_cuda_step_t *self = vkrdma_cuda_step(step);
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    if (*self->mark->word >= (self->first + run)) {
        return UCS_OK;
    } else if (self->broken) {
        return UCS_ERR_IO_ERROR;
    } else if (seconds == 0) {
        return UCS_INPROGRESS;
    }

    status = vkrdma_cuda_mark_enter(self->mark, &scope);
    if (status == UCS_OK) {
        status = VKRDMA_CUDA_TRY(cuEventQuery, self->mark->event);
        vkrdma_cuda_leave(&scope);
    }
    return (status == UCS_OK) ? UCS_INPROGRESS :
                                vkrdma_cuda_step_break(self, status);
}

/* With the lock, after the mark's word or "last" has risen to these. */
static void
vkrdma_cuda_step_raise(vkrdma_cuda_step_t *self, uint64_t word, uint64_t last)
{
    vkrdma_cuda_mark_t *mark = self->mark;

    mark->last  = ucs_max(mark->last, last);
    *mark->word = ucs_max(*mark->word, word);
    if (self->is_holding == (*mark->word < mark->last)) {
        return;
    }

    self->is_holding = !self->is_holding;
    if (self->is_holding) {
        ucs_list_add_tail(&vkrdma_cuda_holders, &self->link);
        ++vkrdma_cuda_holds;
    } else {
        ucs_list_del(&self->link);
        --vkrdma_cuda_holds;
    }
}

static ucs_status_t vkrdma_cuda_step_release(vkrdma_step_t *step, uint64_t run)
{
    vkrdma_cuda_step_t *self = vkrdma_cuda_step(step);

    vkrdma_lock(&vkrdma_cuda_step_lock);
    vkrdma_cuda_step_raise(self, self->first + run, 0);
    vkrdma_unlock(&vkrdma_cuda_step_lock);
    return UCS_OK;
}

static ucs_status_t vkrdma_cuda_step_hold(vkrdma_step_t *step, uint64_t run)
{
    vkrdma_cuda_step_t *self = vkrdma_cuda_step(step);
    const uint64_t value     = self->first + run;
    ucs_status_t status;
    double deadline;

    /* What is done once, by the library or the application, may need the
     * context to be idle. */
    if (!step->sequence->has_held || vkrdma_cuda_needs_pause()) {
        step->sequence->has_held = 1;
        deadline                 = vkrdma_now() + VKRDMA_CUDA_PAUSE;
        while ((*self->mark->word < value) && (vkrdma_now() < deadline)) {
            usleep(VKRDMA_CUDA_PAUSE_POLL_US);
        }
        vkrdma_cuda_run_deferred();
    }

    vkrdma_lock(&vkrdma_cuda_step_lock);
    vkrdma_cuda_step_raise(self, 0, value);
    vkrdma_unlock(&vkrdma_cuda_step_lock);
    status = vkrdma_cuda_step_tell(self, value, 1);
    return (status == UCS_OK) ? UCS_OK : vkrdma_cuda_step_break(self, status);
}

/* Count a tick, unless the count is 0, and tell whether it has been too long.
 */
static int vkrdma_cuda_ticks_on(atomic_uint *ticks)
{
    unsigned seen = *ticks;

    return (seen != 0) &&
           atomic_compare_exchange_strong(ticks, &seen, seen + 1) &&
           (seen >= VKRDMA_CUDA_STUCK_TICKS);
}

/* Whether a step is the first in the list of those of its sequence. */
static int vkrdma_cuda_step_leads(const vkrdma_cuda_step_t *self)
{
    const vkrdma_cuda_step_t *other;

    ucs_list_for_each (other, &vkrdma_cuda_holders, link) {
        if (other->super.sequence == self->super.sequence) {
            break;
        }
    }
    return other == self;
}

/* The context becomes idle only when every stream is released. */
static void vkrdma_cuda_watch(vkrdma_service_task_t *task)
{
    vkrdma_cuda_step_t *step, *next;
    int stuck;

    vkrdma_lock(&vkrdma_cuda_step_lock);
    if (vkrdma_cuda_holds == 0) {
        vkrdma_cuda_copy_ticks = 0;
    }

    stuck = vkrdma_cuda_ticks_on(&vkrdma_cuda_copy_ticks);
    ucs_list_for_each (step, &vkrdma_cuda_holders, link) {
        stuck |= vkrdma_cuda_step_leads(step) &&
                 vkrdma_cuda_ticks_on(&step->super.sequence->runner.call_ticks);
    }

    if (stuck) {
        vkrdma_error("a sequence's transfer has waited 10 s for CUDA, which "
                     "waits for the stream that the sequence holds. It fails, "
                     "and the stream goes on without its data: call "
                     "vkrdma_sequence_synchronize() before freeing CUDA memory "
                     "or first using a kernel, or transfer Vulkan memory");
        ucs_list_for_each_safe (step, next, &vkrdma_cuda_holders, link) {
            vkrdma_runner_fail(&step->super.sequence->runner,
                               UCS_ERR_TIMED_OUT);
            vkrdma_cuda_step_raise(step, step->mark->last, 0);
        }
    }
    vkrdma_unlock(&vkrdma_cuda_step_lock);
    vkrdma_cuda_run_deferred();
}

static void vkrdma_cuda_step_destroy(vkrdma_step_t *step)
{
    vkrdma_assert(!vkrdma_cuda_step(step)->is_holding);
    vkrdma_cuda_mark_put(vkrdma_cuda_step(step)->mark);
}

static ucs_status_t
vkrdma_cuda_step_record(const char *call, vkrdma_sequence_h sequence,
                        CUstream stream, const vkrdma_step_ops_t *ops)
{
    static vkrdma_service_task_t watch = {.run = vkrdma_cuda_watch};
    vkrdma_cuda_step_t step            = {{ops}, stream};
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;
    CUcontext context;

    status = vkrdma_cuda_start(call);
    if (status != UCS_OK) {
        return status;
    }

    if ((VKRDMA_CUDA_TRY(cuStreamGetCtx, stream, &context) != UCS_OK) ||
        (vkrdma_cuda_enter_context(context, &scope) != UCS_OK)) {
        return vkrdma_fail(
                UCS_ERR_INVALID_PARAM,
                "stream %p has no context: pass one that exists, and "
                "for a default stream make its context current",
                (void *)stream);
    }

    status = vkrdma_cuda_mark_get(context, scope.epoch, &step.mark);
    vkrdma_cuda_leave(&scope);
    if (status != UCS_OK) {
        return status;
    }

    step.first = *step.mark->word + 1;
    status     = vkrdma_service_repeat(&watch);
    status     = (status == UCS_OK) ?
                         vkrdma_sequence_record(sequence, &step.super,
                                                sizeof(step)) :
                         vkrdma_fail(status,
                                     "cannot start a thread: raise ulimit -n "
                                         "or -u");
    if (status != UCS_OK) {
        vkrdma_cuda_mark_put(step.mark);
    }
    return status;
}

ucs_status_t
vkrdma_sequence_wait_stream(vkrdma_sequence_h sequence, CUstream stream)
{
    static const vkrdma_step_ops_t ops = {.wait    = vkrdma_cuda_step_wait,
                                          .enqueue = vkrdma_cuda_step_ask,
                                          .destroy = vkrdma_cuda_step_destroy};

    VKRDMA_CHECK_ARG(sequence);
    return vkrdma_cuda_step_record(__func__, sequence, stream, &ops);
}

ucs_status_t
vkrdma_sequence_release_stream(vkrdma_sequence_h sequence, CUstream stream)
{
    static const vkrdma_step_ops_t ops = {.signal  = vkrdma_cuda_step_release,
                                          .enqueue = vkrdma_cuda_step_hold,
                                          .destroy = vkrdma_cuda_step_destroy};

    VKRDMA_CHECK_ARG(sequence);
    return vkrdma_cuda_step_record(__func__, sequence, stream, &ops);
}
