/*
 * The CUDA driver, loaded on first use, and the macro that calls it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_LOADER_H_
#define VKRDMA_CUDA_LOADER_H_

#include "base/base.h"
#include "vkrdma_cuda.h"

#include <ucs/sys/preprocessor.h>

/* Each has the same symbol and arguments in CUDA 12.0 and in CUDA 13. */
/* clang-format off */
#define VKRDMA_CUDA_FUNCTIONS(_each) \
    _each(cuArray3DGetDescriptor) \
    _each(cuArrayGetSparseProperties) \
    _each(cuCtxEnablePeerAccess) \
    _each(cuCtxGetCurrent) \
    _each(cuCtxGetDevice) \
    _each(cuCtxGetFlags) \
    _each(cuCtxGetId) \
    _each(cuCtxPopCurrent) \
    _each(cuCtxPushCurrent) \
    _each(cuCtxSynchronize) \
    _each(cuDestroyExternalMemory) \
    _each(cuDeviceCanAccessPeer) \
    _each(cuDeviceGet) \
    _each(cuDeviceGetAttribute) \
    _each(cuDeviceGetCount) \
    _each(cuDeviceGetName) \
    _each(cuDeviceGetUuid) \
    _each(cuDevicePrimaryCtxGetState) \
    _each(cuDevicePrimaryCtxRetain) \
    _each(cuEventCreate) \
    _each(cuEventDestroy) \
    _each(cuEventQuery) \
    _each(cuEventRecord) \
    _each(cuExternalMemoryGetMappedBuffer) \
    _each(cuFlushGPUDirectRDMAWrites) \
    _each(cuGetErrorName) \
    _each(cuImportExternalMemory) \
    _each(cuInit) \
    _each(cuIpcCloseMemHandle) \
    _each(cuIpcGetMemHandle) \
    _each(cuIpcOpenMemHandle) \
    _each(cuLaunchKernel) \
    _each(cuMemAddressFree) \
    _each(cuMemAddressReserve) \
    _each(cuMemAlloc) \
    _each(cuMemAllocManaged) \
    _each(cuMemCreate) \
    _each(cuMemExportToShareableHandle) \
    _each(cuMemFree) \
    _each(cuMemGetAllocationPropertiesFromHandle) \
    _each(cuMemGetHandleForAddressRange) \
    _each(cuMemHostGetDevicePointer) \
    _each(cuMemHostRegister) \
    _each(cuMemHostUnregister) \
    _each(cuMemImportFromShareableHandle) \
    _each(cuMemMap) \
    _each(cuMemPoolDestroy) \
    _each(cuMemPoolExportPointer) \
    _each(cuMemPoolExportToShareableHandle) \
    _each(cuMemPoolImportFromShareableHandle) \
    _each(cuMemPoolImportPointer) \
    _each(cuMemPoolSetAccess) \
    _each(cuMemRelease) \
    _each(cuMemRetainAllocationHandle) \
    _each(cuMemSetAccess) \
    _each(cuMemUnmap) \
    _each(cuMemcpy2DAsync) \
    _each(cuMemcpy3DAsync) \
    _each(cuMemcpyAsync) \
    _each(cuMemcpyPeerAsync) \
    _each(cuMipmappedArrayGetLevel) \
    _each(cuMipmappedArrayGetSparseProperties) \
    _each(cuModuleGetFunction) \
    _each(cuModuleLoadData) \
    _each(cuModuleUnload) \
    _each(cuPointerGetAttributes) \
    _each(cuPointerSetAttribute) \
    _each(cuStreamCreate) \
    _each(cuStreamDestroy) \
    _each(cuStreamGetCtx) \
    _each(cuStreamIsCapturing) \
    _each(cuStreamQuery) \
    _each(cuStreamSynchronize) \
    _each(cuStreamWaitEvent) \
    _each(cuStreamWaitValue64) \
    _each(cuStreamWriteValue64) \
    _each(cuThreadExchangeStreamCaptureMode)
/* clang-format on */

#define VKRDMA_CUDA_MEMBER(_name) __typeof__(_name) *(_name);

typedef struct vkrdma_cuda_api {
    void *library;
    VKRDMA_CUDA_FUNCTIONS(VKRDMA_CUDA_MEMBER)
    CUresult (*cuCtxSetFlags)(unsigned flags); /* NULL before CUDA 12.1 */
} vkrdma_cuda_api_t;

/* Valid once vkrdma_cuda_load() has returned true. */
extern vkrdma_cuda_api_t vkrdma_cuda;

/* Load the driver without starting it. Logs no error. */
int vkrdma_cuda_load(void);

/* The error of a public call that needs the driver and finds none. */
ucs_status_t vkrdma_cuda_no_driver(const char *function);

/* Log a failed call and convert its result. */
ucs_status_t vkrdma_cuda_failed(ucs_log_level_t level, const char *function,
                                CUresult result);

#define VKRDMA_CUDA_CALL_AT(_level, _name, ...) \
    ({ \
        CUresult _result = vkrdma_cuda._name(__VA_ARGS__); \
        ucs_likely(_result == CUDA_SUCCESS) ? \
                UCS_OK : \
                vkrdma_cuda_failed(_level, #_name, _result); \
    })

/* Call the driver where a failure is the user's error... */
#define VKRDMA_CUDA_CALL(...) \
    VKRDMA_CUDA_CALL_AT(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)

/* ...and where something else may serve, or nobody is left to tell. */
#define VKRDMA_CUDA_TRY(...) \
    VKRDMA_CUDA_CALL_AT(UCS_LOG_LEVEL_DEBUG, __VA_ARGS__)

#endif
