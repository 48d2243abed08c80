/*
 * Loading kernels beside the application's.
 *
 * The driver loads a module only when all of the context's work has ended, and
 * meanwhile holds up every other call. That work may be a kernel which waits
 * for this very operation. cuCtxSynchronize holds up nothing, so a thread of
 * its own calls that first, and goes on to load only if the caller is still
 * waiting, and so has launched nothing new. cuMemFree would spare a stream
 * capture, but it holds up other calls as loading does.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/module.h"

#include "base/retry.h"
#include "cuda/hold.h"
#include "cuda/memory.h"
#include "cuda/ptx.h"

#include <stdlib.h>
#include <unistd.h>

/* Seconds that a caller waits for an idle context */
#define VKRDMA_CUDA_IDLE_WAIT 1.0

/* And for the compiler, which the driver may first have to read from disk */
#define VKRDMA_CUDA_LOAD_WAIT 10.0

#define VKRDMA_CUDA_LOAD_POLL_US 50

typedef enum {
    VKRDMA_CUDA_LOADER_FREE,
    VKRDMA_CUDA_LOADER_DRAINING,
    VKRDMA_CUDA_LOADER_ABANDONED, /* Still draining, with nobody waiting */
    VKRDMA_CUDA_LOADER_LOADING,
    VKRDMA_CUDA_LOADER_UNABLE /* For good */
} vkrdma_cuda_loader_state_t;

/* A module ends with its context: unloading would wait as loading does. */
typedef struct vkrdma_cuda_kernel {
    CUfunction function;
    _Atomic unsigned long long epoch; /* Written last */
} vkrdma_cuda_kernel_t;

typedef struct vkrdma_cuda_loader {
    vkrdma_cuda_kernel_t kernels[VKRDMA_CUDA_KERNEL_LAST];
    atomic_int state;

    /* For whoever has taken the state from FREE, and then for its thread */
    vkrdma_cuda_device_t *device;
    vkrdma_cuda_source_t source;
    vkrdma_retry_t retry;
} vkrdma_cuda_loader_t;

static vkrdma_cuda_loader_t vkrdma_cuda_loaders[VKRDMA_GPU_MAX];

CUfunction vkrdma_cuda_module_find(const vkrdma_cuda_device_t *device,
                                   unsigned long long epoch,
                                   const vkrdma_cuda_source_t *source)
{
    const vkrdma_cuda_kernel_t *kernel =
            &vkrdma_cuda_loaders[device->ordinal].kernels[source->number];

    return (kernel->epoch == epoch) ? kernel->function : NULL;
}

static int vkrdma_cuda_loader_step(vkrdma_cuda_loader_t *loader, int from,
                                   vkrdma_cuda_loader_state_t to)
{
    return atomic_compare_exchange_strong(&loader->state, &from, to);
}

static int vkrdma_cuda_cannot_compile(CUresult result)
{
    return (result == CUDA_ERROR_JIT_COMPILER_NOT_FOUND) ||
           (result == CUDA_ERROR_JIT_COMPILATION_DISABLED) ||
           (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) ||
           (result == CUDA_ERROR_NO_BINARY_FOR_GPU) ||
           (result == CUDA_ERROR_INVALID_PTX);
}

/* In a scope. Finding the function also loads it, where the driver is lazy. */
static CUresult vkrdma_cuda_loader_compile(vkrdma_cuda_loader_t *loader,
                                           unsigned long long epoch)
{
    vkrdma_cuda_kernel_t *kernel = &loader->kernels[loader->source.number];
    CUmodule module;
    CUresult result;
    char *text;

    if (kernel->epoch == epoch) {
        return CUDA_SUCCESS;
    }

    text = loader->source.write(loader->source.arith);
    if (text == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    result = vkrdma_cuda.cuModuleLoadData(&module, text);
    free(text);
    if (result != CUDA_SUCCESS) {
        return result;
    }

    result = vkrdma_cuda.cuModuleGetFunction(&kernel->function, module,
                                             VKRDMA_CUDA_PTX_ENTRY);
    if (result != CUDA_SUCCESS) {
        VKRDMA_CUDA_TRY(cuModuleUnload, module);
        return result;
    }

    kernel->epoch = epoch;
    return CUDA_SUCCESS;
}

/* In a scope. No call tells beforehand of a non-blocking stream's capture. */
static int vkrdma_cuda_loader_drain(void)
{
    const CUresult result = vkrdma_cuda.cuCtxSynchronize();

    if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
        vkrdma_error("the first reduction of a type and operator, or the first "
                     "strided copy, has ended the capture of a CUDA graph: "
                     "make one before the capture begins");
    }

    return result == CUDA_SUCCESS;
}

static void *vkrdma_cuda_loader_run(void *arg)
{
    vkrdma_cuda_loader_t *loader = arg;
    CUresult result              = CUDA_ERROR_NOT_READY;
    const char *name             = "an unknown error";
    vkrdma_cuda_scope_t scope;
    CUstreamCaptureStatus capture;

    if (vkrdma_cuda_enter_context(loader->device->primary, &scope) == UCS_OK) {
        /* The first fails while a blocking stream is captured. */
        if ((VKRDMA_CUDA_TRY(cuStreamIsCapturing, CU_STREAM_LEGACY, &capture) ==
             UCS_OK) &&
            vkrdma_cuda_loader_drain() &&
            vkrdma_cuda_loader_step(loader, VKRDMA_CUDA_LOADER_DRAINING,
                                    VKRDMA_CUDA_LOADER_LOADING)) {
            result = vkrdma_cuda_loader_compile(loader, scope.epoch);
        }

        vkrdma_cuda_leave(&scope);
    }

    vkrdma_cuda.cuGetErrorName(result, &name);
    if (vkrdma_cuda_cannot_compile(result)) {
        vkrdma_diag(
                "CUDA runs no kernels of ours on %s, since its driver cannot "
                "compile PTX (%s): install libnvidia-ptxjitcompiler, and "
                "unset CUDA_DISABLE_PTX_JIT",
                loader->device->gpu->name, name);
        loader->state = VKRDMA_CUDA_LOADER_UNABLE;
        return NULL;
    }

    vkrdma_debug("loading kernel %u: %s", loader->source.number, name);
    if (result == CUDA_SUCCESS) {
        loader->retry = (vkrdma_retry_t){0};
    } else {
        vkrdma_retry_postpone(&loader->retry);
    }

    loader->state = VKRDMA_CUDA_LOADER_FREE;
    return NULL;
}

static void vkrdma_cuda_loader_wait(const vkrdma_cuda_loader_t *loader,
                                    int state, double seconds)
{
    const double deadline = vkrdma_now() + seconds;

    while ((loader->state == state) && (vkrdma_now() < deadline)) {
        usleep(VKRDMA_CUDA_LOAD_POLL_US);
    }
}

static void vkrdma_cuda_module_load(vkrdma_cuda_device_t *device,
                                    const vkrdma_cuda_source_t *source)
{
    vkrdma_cuda_loader_t *loader = &vkrdma_cuda_loaders[device->ordinal];

    if (!vkrdma_cuda_loader_step(loader, VKRDMA_CUDA_LOADER_FREE,
                                 VKRDMA_CUDA_LOADER_DRAINING)) {
        return;
    }

    loader->device = device;
    loader->source = *source;
    if (!vkrdma_retry_is_due(&loader->retry) ||
        !vkrdma_cuda_spawn(vkrdma_cuda_loader_run, loader)) {
        loader->state = VKRDMA_CUDA_LOADER_FREE;
        return;
    }

    vkrdma_cuda_loader_wait(loader, VKRDMA_CUDA_LOADER_DRAINING,
                            VKRDMA_CUDA_IDLE_WAIT);
    if (!vkrdma_cuda_loader_step(loader, VKRDMA_CUDA_LOADER_DRAINING,
                                 VKRDMA_CUDA_LOADER_ABANDONED)) {
        vkrdma_cuda_loader_wait(loader, VKRDMA_CUDA_LOADER_LOADING,
                                VKRDMA_CUDA_LOAD_WAIT);
    }
}

CUfunction vkrdma_cuda_module_get(vkrdma_cuda_device_t *device,
                                  unsigned long long epoch,
                                  const vkrdma_cuda_source_t *source)
{
    if ((vkrdma_cuda_module_find(device, epoch, source) == NULL) &&
        (vkrdma_cuda_holds == 0)) {
        vkrdma_cuda_module_load(device, source);
    }
    return vkrdma_cuda_module_find(device, epoch, source);
}

/* Ask the driver, since cuMemSetAccess may have been called at any time. */
static int vkrdma_cuda_context_may(CUdeviceptr pointer, unsigned access)
{
    static CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                          CU_POINTER_ATTRIBUTE_ACCESS_FLAGS};
    CUdeviceptr here                   = 0;
    unsigned long long flags           = 0;
    void *outputs[]                    = {&here, &flags};

    return (VKRDMA_CUDA_TRY(cuPointerGetAttributes,
                            ucs_static_array_size(names), names, outputs,
                            pointer) == UCS_OK) &&
           (here == pointer) && ((flags & access) == access);
}

int vkrdma_cuda_kernel_reaches(vkrdma_block_t *block, vkrdma_cuda_view_t *view,
                               size_t offset, int writes,
                               const vkrdma_cuda_device_t *device)
{
    const vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(block);
    const unsigned access              = writes ?
                                                 CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE :
                                                 CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ;

    if (block->host != NULL) {
        return vkrdma_cuda_context_may(view->pointer + offset, 0);
    }

    /* Another context has addresses of its own, even on the same GPU. */
    if ((memory != NULL) && (memory->attr.context != NULL) &&
        (memory->attr.context != view->device->primary)) {
        return 0;
    }

    if (view->device != device) {
        return vkrdma_cuda_view_admit(block, view, device) &&
               vkrdma_cuda_context_may(view->pointer + offset, access);
    }

    return (memory == NULL) || (block->kind != VKRDMA_KIND_CUDA_VMM) ||
           vkrdma_cuda_context_may(view->pointer + offset, access);
}
