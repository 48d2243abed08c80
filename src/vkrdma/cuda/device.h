/*
 * The CUDA devices, and the contexts in which the library works on them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_DEVICE_H_
#define VKRDMA_CUDA_DEVICE_H_

#include "base/gpu.h"
#include "cuda/loader.h"

typedef struct vkrdma_cuda_device {
    vkrdma_gpu_t *gpu;
    int ordinal;
    CUdevice handle;
    int rdma_writes_ordering;  /* Who sees a NIC's writes with no flush */
    int flushes_rdma_writes;   /* The host can make others see them */
    CUcontext _Atomic primary; /* Retained on first use, for good */
    _Atomic unsigned long long ordered_epoch; /* Private to order.c */
    unsigned long long probe_epoch; /* These two are private to stall.c */
    CUdeviceptr probe_memory;
} vkrdma_cuda_device_t;

/* A stretch of code that runs in a context. */
typedef struct vkrdma_cuda_scope {
    /* Changes when cudaDeviceReset() destroys all that the context held */
    unsigned long long epoch;
    CUstreamCaptureMode capture_mode;
    int pushed; /* The context was not the current one */
} vkrdma_cuda_scope_t;

/* Begin a public call that needs the settings and a device. */
ucs_status_t vkrdma_cuda_start(const char *function);

/* Whether this thread has a context, or a primary one is active. */
int vkrdma_cuda_has_context(void);

/* These three start the driver, but no context. They log no error. */
unsigned vkrdma_cuda_list_gpus(vkrdma_gpu_t *const **gpus_p);
vkrdma_cuda_device_t *vkrdma_cuda_device_at(int ordinal);
vkrdma_cuda_device_t *vkrdma_cuda_device_of(const vkrdma_gpu_t *gpu);

/* An attribute, or 0 if the driver does not know it. */
int vkrdma_cuda_device_attr(const vkrdma_cuda_device_t *device,
                            CUdevice_attribute attribute);

/* Whether one device can address the memory of another, or is that one. */
int vkrdma_cuda_device_reaches(const vkrdma_cuda_device_t *device,
                               const vkrdma_cuda_device_t *other);

/* Make a context current, until vkrdma_cuda_leave(). Logs no error. */
ucs_status_t
vkrdma_cuda_enter_context(CUcontext context, vkrdma_cuda_scope_t *scope);

/* The same for a device's primary context, which it starts if need be. */
ucs_status_t
vkrdma_cuda_enter(vkrdma_cuda_device_t *device, vkrdma_cuda_scope_t *scope);

/* The same to release what was made in an earlier scope. Returns false, having
 * entered nothing, if a reset or the driver's shutdown has done that. */
int vkrdma_cuda_reenter(vkrdma_cuda_device_t *device, unsigned long long epoch,
                        vkrdma_cuda_scope_t *scope);

void vkrdma_cuda_leave(vkrdma_cuda_scope_t *scope);

/* Start a thread that nobody waits for, for a call that may wait for the
 * application. False if none can be had. */
int vkrdma_cuda_spawn(void *(*run)(void *arg), void *arg);

/* The error for a GPU whose context cannot be entered. */
ucs_status_t vkrdma_cuda_no_context(const vkrdma_gpu_t *gpu);

#endif
