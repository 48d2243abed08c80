/*
 * Streams that wait for a value. What such a stream is given meanwhile is kept,
 * and a thread does it once the value is there.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "double.h"

typedef struct double_work {
    CUstream stream;
    enum {
        DOUBLE_WAIT,
        DOUBLE_WRITE,
        DOUBLE_COPY
    } kind;
    CUdeviceptr dst, src;
    uint64_t value; /* Or the size */
    struct double_work *next;
} double_work_t;

#define DOUBLE_HELD_MAX 8

static struct {
    CUstream stream;
    double_work_t *first, *last;
} queues[DOUBLE_HELD_MAX];

static atomic_uint pending;
static int pumping;

atomic_int cuda_double_loading, double_copies_blocked;

static int double_work_try(const double_work_t *work)
{
    _Atomic uint64_t *word = (_Atomic uint64_t *)work->dst;

    if (work->kind == DOUBLE_COPY) {
        double_copy(work->dst, work->src, work->value);
    } else if (work->kind == DOUBLE_WRITE) {
        *word = work->value;
    }
    return (work->kind != DOUBLE_WAIT) || (*word >= work->value);
}

static int double_pump_once(void)
{
    double_work_t *work;

    DOUBLE_LOCK();
    for (unsigned i = 0; i < DOUBLE_HELD_MAX; ++i) {
        while (((work = queues[i].first) != NULL) && double_work_try(work)) {
            queues[i].first = work->next;
            free(work);
            --pending;
        }
    }

    pumping = (pending != 0);
    return pumping;
}

static void *double_pump(void *arg)
{
    while (double_pump_once()) {
        usleep(20);
    }
    return NULL;
}

static int double_queue_of(CUstream stream)
{
    for (int i = 0; (pending != 0) && (i < DOUBLE_HELD_MAX); ++i) {
        if ((queues[i].first != NULL) && (queues[i].stream == stream)) {
            return i;
        }
    }
    return -1;
}

static CUresult double_work_add(double_work_t work)
{
    int i = double_queue_of(work.stream);
    double_work_t *kept;
    pthread_t thread;

    if ((i < 0) && double_work_try(&work)) {
        return CUDA_SUCCESS;
    }

    kept = memcpy(malloc(sizeof(work)), &work, sizeof(work));
    if (i >= 0) {
        queues[i].last->next = kept;
    } else {
        for (i = 0; queues[i].first != NULL; ++i) {
            DOUBLE_INSIST((i + 1) < DOUBLE_HELD_MAX);
        }
        queues[i].stream = work.stream;
        queues[i].first  = kept;
    }

    queues[i].last = kept;
    ++pending;
    if (!pumping) {
        pumping = 1;
        DOUBLE_INSIST(pthread_create(&thread, NULL, double_pump, NULL) == 0);
        pthread_detach(thread);
    }
    return CUDA_SUCCESS;
}

int double_is_held(CUstream stream)
{
    return double_queue_of(stream) >= 0;
}

CUresult double_copy_later(CUdeviceptr dst, CUdeviceptr src, size_t size,
                           CUstream stream)
{
    return double_work_add(
            (double_work_t){stream, DOUBLE_COPY, dst, src, size});
}

void double_wait_for_holds(int blocks_copies)
{
    double_copies_blocked += blocks_copies;
    while (pending != 0) {
        usleep(100);
    }
    double_copies_blocked -= blocks_copies;
}

int double_copies_stall(void)
{
    if (pending == 0) {
        cuda_double_loading = 0;
    }
    return cuda_double_loading;
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr pointer,
                             cuuint64_t value, unsigned flags)
{
    DOUBLE_ENTER();
    DOUBLE_VALID((flags == CU_STREAM_WAIT_VALUE_GEQ) && double_find(pointer));
    return double_work_add(
            (double_work_t){stream, DOUBLE_WAIT, pointer, 0, value});
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr pointer,
                              cuuint64_t value, unsigned flags)
{
    DOUBLE_ENTER();
    DOUBLE_VALID(double_find(pointer) != NULL);
    return double_work_add(
            (double_work_t){stream, DOUBLE_WRITE, pointer, 0, value});
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context_p)
{
    DOUBLE_ENTER();
    *context_p = double_context();
    return CUDA_SUCCESS;
}

CUresult
cuMemHostGetDevicePointer(CUdeviceptr *pointer_p, void *address, unsigned flags)
{
    DOUBLE_ENTER();
    DOUBLE_VALID(double_find((uintptr_t)address) != NULL);
    *pointer_p = (uintptr_t)address;
    return CUDA_SUCCESS;
}
