/*
 * The double's streams, events and linear copies. A stream copies at once.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "double.h"

#include <time.h>

#define DOUBLE_SWITCH_SECONDS 5e-3

/* Both a stream and an event. */
typedef struct {
    unsigned long long context_id;
    double ready;         /* When its work seems to have ended */
    int computes;         /* That work waits for the shader too */
    int blocking;         /* Of a stream */
    double_point_t point; /* Of an event */
} double_timeline_t;

/* A blocking copy from pageable memory returns before its bytes have landed. */
static struct {
    CUdeviceptr dst;
    void *bytes;
    size_t size;
} late;

/* How many copies have waited for a context switch. */
unsigned cuda_double_switches;

/* How many have been left to the driver to route between two GPUs. */
unsigned cuda_double_peer_copies;

_Atomic double cuda_double_shader_end, cuda_double_kernel_end;

static CUstreamCaptureStatus capture;
static _Atomic CUstream captured;
static _Atomic int capture_blocks;
static __thread CUstreamCaptureMode capture_mode;

static double double_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec * 1e-9);
}

void double_wait_for_kernel(void)
{
    while (double_now() < cuda_double_kernel_end) {
        usleep(1000);
    }
}

/* Where the CPU finds a pointer's bytes. Shortens *size_p to the mapping. */
static char *
double_resolve(CUdeviceptr pointer, unsigned access, size_t *size_p)
{
    const double_mapping_t *mapping = double_find(pointer);
    size_t offset;

    if (mapping == NULL) {
        return (char *)pointer;
    }

    offset = pointer - mapping->base;
    if (*size_p > (mapping->size - offset)) {
        *size_p = mapping->size - offset;
    }

    return ((mapping->access & access) == access) ? (mapping->bytes + offset) :
                                                    NULL;
}

CUresult double_copy(CUdeviceptr dst, CUdeviceptr src, size_t size)
{
    size_t done, length;
    char *to, *from;

    for (done = 0; done < size; done += length) {
        length = size - done;
        to     = double_resolve(dst + done, CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
                                &length);
        from   = double_resolve(src + done, CU_MEM_ACCESS_FLAGS_PROT_READ,
                                &length);
        DOUBLE_VALID((to != NULL) && (from != NULL));
        memcpy(to, from, length);
    }

    return CUDA_SUCCESS;
}

void double_drain(void)
{
    if (late.bytes != NULL) {
        double_copy(late.dst, (uintptr_t)late.bytes, late.size);
        free(late.bytes);
        late.bytes = NULL;
    }
}

CUresult cuMemcpyHtoD(CUdeviceptr dst, const void *src, size_t size)
{
    const double_mapping_t *mapping;

    DOUBLE_ENTER();
    double_drain();
    mapping = double_find(dst);
    DOUBLE_VALID(mapping != NULL);
    if (mapping->sync_memops ||
        (double_context()->flags & CU_CTX_SYNC_MEMOPS)) {
        return double_copy(dst, (uintptr_t)src, size);
    }

    late.dst   = dst;
    late.size  = size;
    late.bytes = memcpy(malloc(size), src, size);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void *dst, CUdeviceptr src, size_t size)
{
    DOUBLE_ENTER();
    double_drain();
    return double_copy((uintptr_t)dst, src, size);
}

/* It waits without the lock, and ends a capture in any mode. */
CUresult cuCtxSynchronize(void)
{
    double_wait_for_kernel();
    double_wait_for_holds(0);
    DOUBLE_ENTER();
    if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
        capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }

    double_drain();
    return CUDA_SUCCESS;
}

/* The real driver crashes on a stream or an event that a reset has destroyed.
 */
static double_timeline_t *double_timeline(void *handle)
{
    double_timeline_t *timeline = handle;

    if (timeline->context_id != double_context()->id) {
        abort();
    }

    return timeline;
}

static int double_on_device(const double_mapping_t *mapping)
{
    return (mapping != NULL) && (mapping->base != (uintptr_t)mapping->bytes);
}

/* Peer access between contexts does not extend to VMM memory and pools. */
static int double_is_open(const double_mapping_t *mapping)
{
    int device = double_context()->device;

    if ((mapping != NULL) && (mapping->kind == DOUBLE_VMM)) {
        return (mapping->devices & (1u << device)) != 0;
    }

    return (mapping == NULL) || (mapping->pool == NULL) ||
           ((mapping->owner == 0) && (mapping->device == device)) ||
           (mapping->pool->devices & (1u << device));
}

int double_kernel_may(const double_mapping_t *mapping, int writes)
{
    const unsigned access = writes ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE :
                                     CU_MEM_ACCESS_FLAGS_PROT_READ;

    return (mapping != NULL) && double_is_open(mapping) &&
           ((mapping->access & access) == access) &&
           ((mapping->device == double_context()->device) ||
            !double_setting_is("CUDA_DOUBLE_PEERS", "none"));
}

void double_compute(CUstream stream)
{
    double_timeline_t *timeline = double_timeline(stream);

    timeline->computes = (double_now() < cuda_double_shader_end);
    if (double_setting_is("CUDA_DOUBLE_SWITCH", "y")) {
        timeline->ready = double_now() + DOUBLE_SWITCH_SECONDS;
        ++cuda_double_switches;
    }
}

static CUresult
double_start(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream)
{
    const double_mapping_t *to   = double_find(dst);
    const double_mapping_t *from = double_find(src);
    CUresult result;

    double_timeline(stream);
    DOUBLE_VALID(double_is_open(to) && double_is_open(from));
    double_note_use(&(double_use_t){stream, src, src + size});
    double_note_use(&(double_use_t){stream, dst, dst + size, .writes = 1});
    result = double_copy(dst, src, size);
    if ((result == CUDA_SUCCESS) && double_on_device(from) &&
        double_misses_nic_writes(double_context()->device, from->device)) {
        *double_resolve(dst, 0, &size) ^= 1;
    }

    if (!double_on_device(to) || !double_on_device(from)) {
        return result;
    }

    if ((to->device != from->device) &&
        double_setting_is("CUDA_DOUBLE_PEERS", "broken")) {
        to->bytes[dst - to->base] ^= 1;
    }

    double_compute(stream);
    return result;
}

CUresult
cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream)
{
    while (double_copies_blocked) {
        usleep(100);
    }

    DOUBLE_ENTER();
    return double_is_held(stream) ? double_copy_later(dst, src, size, stream) :
                                    double_start(dst, src, size, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dst, CUcontext dst_context,
                           CUdeviceptr src, CUcontext src_context, size_t size,
                           CUstream stream)
{
    DOUBLE_ENTER();
    DOUBLE_NEED((dst_context != NULL) && (src_context != NULL) &&
                        (dst_context != src_context),
                INVALID_CONTEXT);
    double_timeline(stream);
    ++cuda_double_peer_copies;
    return double_copy(dst, src, size);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream)
{
    CUdeviceptr dst = (copy->dstMemoryType == CU_MEMORYTYPE_HOST) ?
                              (uintptr_t)copy->dstHost :
                              copy->dstDevice;
    CUdeviceptr src = (copy->srcMemoryType == CU_MEMORYTYPE_HOST) ?
                              (uintptr_t)copy->srcHost :
                              copy->srcDevice;
    CUresult result = CUDA_SUCCESS;
    size_t row;

    DOUBLE_ENTER();
    DOUBLE_VALID((copy->WidthInBytes <= copy->dstPitch) &&
                 (copy->WidthInBytes <= copy->srcPitch));
    for (row = 0; (row < copy->Height) && (result == CUDA_SUCCESS); ++row) {
        result = double_start(dst + (row * copy->dstPitch),
                              src + (row * copy->srcPitch), copy->WidthInBytes,
                              stream);
    }

    return result;
}

CUresult cuStreamCreate(CUstream *stream_p, unsigned flags)
{
    /* Never freed, so that the use of a destroyed one is seen. */
    static double_timeline_t timelines[1 << 16];
    static size_t count;

    DOUBLE_ENTER();
    DOUBLE_NEED(count < (sizeof(timelines) / sizeof(*timelines)),
                OUT_OF_MEMORY);
    timelines[count].context_id = double_context()->id;
    timelines[count].blocking   = !(flags & CU_STREAM_NON_BLOCKING);
    *stream_p                   = (CUstream)&timelines[count++];
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    DOUBLE_ENTER();
    double_timeline(stream)->context_id = 0;
    double_await(double_point_of(stream), NULL);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status_p)
{
    *status_p = (stream == captured) ? capture : CU_STREAM_CAPTURE_STATUS_NONE;
    DOUBLE_NEED(!capture_blocks, STREAM_CAPTURE_IMPLICIT);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode_p)
{
    const CUstreamCaptureMode old = capture_mode;

    capture_mode = *mode_p;
    *mode_p      = old;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    DOUBLE_ENTER();
    capture        = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    captured       = stream;
    capture_blocks = double_timeline(stream)->blocking;
    return CUDA_SUCCESS;
}

void double_disturb_capture(void)
{
    if ((capture != CU_STREAM_CAPTURE_STATUS_NONE) &&
        (capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)) {
        capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    }
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph_p)
{
    CUstreamCaptureStatus status;

    DOUBLE_ENTER();
    status         = capture;
    capture        = CU_STREAM_CAPTURE_STATUS_NONE;
    captured       = NULL;
    capture_blocks = 0;
    *graph_p       = NULL;
    DOUBLE_NEED(status == CU_STREAM_CAPTURE_STATUS_ACTIVE,
                STREAM_CAPTURE_INVALIDATED);
    return CUDA_SUCCESS;
}

static int double_is_busy(CUstream stream)
{
    double_timeline_t *timeline = double_timeline(stream);
    const double now            = double_now();

    timeline->computes &= (now < cuda_double_shader_end);
    if (timeline->computes || (now < timeline->ready) ||
        double_is_held(stream) || double_copies_stall()) {
        return 1;
    }

    double_await((timeline->point.stream != NULL) ? timeline->point :
                                                    double_point_of(stream),
                 NULL);
    return 0;
}

CUresult cuStreamQuery(CUstream stream)
{
    int busy;

    DOUBLE_ENTER();
    if (stream != CU_STREAM_LEGACY) {
        busy = double_is_busy(stream);
    } else {
        busy = late.bytes != NULL;
        double_drain();
    }

    return busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event_p, unsigned flags)
{
    return cuStreamCreate((CUstream *)event_p, flags);
}

CUresult cuEventDestroy(CUevent event)
{
    return cuStreamDestroy((CUstream)event);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    DOUBLE_ENTER();
    *double_timeline(event)       = *double_timeline(stream);
    double_timeline(event)->point = double_point_of(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    DOUBLE_ENTER();
    double_timeline(stream);
    double_await(double_timeline(event)->point, stream);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    return cuStreamQuery((CUstream)event);
}

CUresult cuStreamSynchronize(CUstream stream)
{
    DOUBLE_LOCK();
    double_await(double_point_of(stream), NULL);
    return CUDA_SUCCESS;
}

DOUBLE_NOTHING(cuGraphDestroy, CUgraph graph)
