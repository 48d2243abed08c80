/*
 * Listing the CUDA devices and entering their contexts.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/device.h"

#include "base/config.h"
#include "base/service.h"

#include <stdio.h>

static struct {
    unsigned count;
    vkrdma_cuda_device_t devices[VKRDMA_GPU_MAX];
    vkrdma_gpu_t *gpus[VKRDMA_GPU_MAX];
} vkrdma_cuda_list;

int vkrdma_cuda_device_attr(const vkrdma_cuda_device_t *device,
                            CUdevice_attribute attribute)
{
    int value = 0;

    VKRDMA_CUDA_TRY(cuDeviceGetAttribute, &value, attribute, device->handle);
    return value;
}

static int vkrdma_cuda_device_init(vkrdma_cuda_device_t *device, int ordinal)
{
    char name[sizeof(device->gpu->name)];
    char pci[sizeof(device->gpu->pci)];
    CUuuid uuid;

    if ((VKRDMA_CUDA_TRY(cuDeviceGet, &device->handle, ordinal) != UCS_OK) ||
        (VKRDMA_CUDA_TRY(cuDeviceGetUuid, &uuid, device->handle) != UCS_OK) ||
        (VKRDMA_CUDA_TRY(cuDeviceGetName, name, sizeof(name), device->handle) !=
         UCS_OK)) {
        return 0;
    }

    snprintf(pci, sizeof(pci), "%04x:%02x:%02x.0",
             (uint16_t)vkrdma_cuda_device_attr(
                     device, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
             (uint8_t)vkrdma_cuda_device_attr(device,
                                              CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
             (uint8_t)vkrdma_cuda_device_attr(
                     device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID));
    device->ordinal              = ordinal;
    device->rdma_writes_ordering = vkrdma_cuda_device_attr(
            device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING);
    device->flushes_rdma_writes =
            vkrdma_cuda_device_attr(
                    device,
                    CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
            CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST;

    device->gpu = vkrdma_gpu_add((const uint8_t *)uuid.bytes, name, pci);
    return device->gpu != NULL;
}

static void vkrdma_cuda_list_once(void)
{
    vkrdma_cuda_device_t *device;
    int count, ordinal;

    if (!vkrdma_cuda_load() || (VKRDMA_CUDA_TRY(cuInit, 0) != UCS_OK) ||
        (VKRDMA_CUDA_TRY(cuDeviceGetCount, &count) != UCS_OK)) {
        return;
    }

    for (ordinal = 0; ordinal < ucs_min(count, VKRDMA_GPU_MAX); ++ordinal) {
        device = &vkrdma_cuda_list.devices[ordinal];
        if (!vkrdma_cuda_device_init(device, ordinal)) {
            return;
        }

        vkrdma_cuda_list.gpus[vkrdma_cuda_list.count++] = device->gpu;
    }
}

static unsigned vkrdma_cuda_device_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_cuda_list_once);
    return vkrdma_cuda_list.count;
}

int vkrdma_cuda_has_context(void)
{
    CUcontext context = NULL;
    int ordinal, active = 0;
    CUdevice device;
    unsigned flags;

    /* These fail until somebody starts the driver. */
    for (ordinal = 0;
         !active && (vkrdma_cuda.cuDeviceGet(&device, ordinal) == CUDA_SUCCESS);
         ++ordinal) {
        vkrdma_cuda.cuDevicePrimaryCtxGetState(device, &flags, &active);
    }

    vkrdma_cuda.cuCtxGetCurrent(&context);
    return active || (context != NULL);
}

ucs_status_t vkrdma_cuda_start(const char *function)
{
    ucs_status_t status = vkrdma_config_load();

    if ((status == UCS_OK) && (vkrdma_cuda_device_count() == 0)) {
        return vkrdma_cuda_no_driver(function);
    }

    return status;
}

unsigned vkrdma_cuda_list_gpus(vkrdma_gpu_t *const **gpus_p)
{
    *gpus_p = vkrdma_cuda_list.gpus;
    return vkrdma_cuda_device_count();
}

vkrdma_cuda_device_t *vkrdma_cuda_device_at(int ordinal)
{
    return ((unsigned)ordinal < vkrdma_cuda_device_count()) ?
                   &vkrdma_cuda_list.devices[ordinal] :
                   NULL;
}

vkrdma_cuda_device_t *vkrdma_cuda_device_of(const vkrdma_gpu_t *gpu)
{
    unsigned count = vkrdma_cuda_device_count();
    unsigned i;

    for (i = 0; i < count; ++i) {
        if (vkrdma_cuda_list.gpus[i] == gpu) {
            return &vkrdma_cuda_list.devices[i];
        }
    }

    return NULL;
}

int vkrdma_cuda_device_reaches(const vkrdma_cuda_device_t *device,
                               const vkrdma_cuda_device_t *other)
{
    int reaches = (device == other);

    if (!reaches) {
        VKRDMA_CUDA_TRY(cuDeviceCanAccessPeer, &reaches, device->handle,
                        other->handle);
    }

    return reaches;
}

ucs_status_t
vkrdma_cuda_enter_context(CUcontext context, vkrdma_cuda_scope_t *scope)
{
    ucs_status_t status;
    CUcontext current;

    status = VKRDMA_CUDA_TRY(cuCtxGetId, context, &scope->epoch);
    if (status != UCS_OK) {
        return status;
    }

    scope->pushed = (vkrdma_cuda.cuCtxGetCurrent(&current) != CUDA_SUCCESS) ||
                    (current != context);
    status = scope->pushed ? VKRDMA_CUDA_TRY(cuCtxPushCurrent, context) :
                             UCS_OK;
    if (status != UCS_OK) {
        return status;
    }

    /* Otherwise our calls would break a graph that any thread is capturing. */
    scope->capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    vkrdma_cuda.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    return UCS_OK;
}

ucs_status_t
vkrdma_cuda_enter(vkrdma_cuda_device_t *device, vkrdma_cuda_scope_t *scope)
{
    CUcontext context = device->primary;
    ucs_status_t status;

    if (ucs_likely(context != NULL) &&
        ucs_likely(vkrdma_cuda_enter_context(context, scope) == UCS_OK)) {
        return UCS_OK;
    }

    /* Retaining also revives a context that has been reset. */
    status = VKRDMA_CUDA_CALL_AT(UCS_LOG_LEVEL_DIAG, cuDevicePrimaryCtxRetain,
                                 &context, device->handle);
    if (status != UCS_OK) {
        return status;
    }

    device->primary = context;
    return vkrdma_cuda_enter_context(context, scope);
}

int vkrdma_cuda_reenter(vkrdma_cuda_device_t *device, unsigned long long epoch,
                        vkrdma_cuda_scope_t *scope)
{
    if (vkrdma_cuda_enter_context(device->primary, scope) != UCS_OK) {
        return 0;
    }

    if (scope->epoch != epoch) {
        vkrdma_cuda_leave(scope);
        return 0;
    }

    return 1;
}

void vkrdma_cuda_leave(vkrdma_cuda_scope_t *scope)
{
    CUcontext context;

    vkrdma_cuda.cuThreadExchangeStreamCaptureMode(&scope->capture_mode);
    if (scope->pushed) {
        VKRDMA_CUDA_TRY(cuCtxPopCurrent, &context);
    }
}

int vkrdma_cuda_spawn(void *(*run)(void *arg), void *arg)
{
    pthread_t thread;

    return (vkrdma_thread_create(&thread, run, arg) == 0) &&
           (pthread_detach(thread) == 0);
}

ucs_status_t vkrdma_cuda_no_context(const vkrdma_gpu_t *gpu)
{
    return vkrdma_fail(UCS_ERR_IO_ERROR,
                       "no CUDA context can be used on %s: check "
                       "CUDA_VISIBLE_DEVICES, the GPU's free memory and its "
                       "compute mode",
                       gpu->name);
}
