/*
 * How CUDA addresses a block: the stream engine's view.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_VIEW_H_
#define VKRDMA_CUDA_VIEW_H_

#include "copy/view.h"
#include "cuda/device.h"

/* Of cuMemMap, on every GPU so far. */
#define VKRDMA_CUDA_GRANULARITY (2 * UCS_MBYTE)

typedef struct vkrdma_cuda_view {
    vkrdma_cuda_device_t *device;
    CUdeviceptr pointer; /* 0 for an array */
    /* Of the scope that imported it; 0 if it does not end with that context */
    _Atomic unsigned long long epoch;
} vkrdma_cuda_view_t;

/* A block that this driver made, which is its own view. */
typedef struct vkrdma_cuda_block {
    vkrdma_block_t super;
    vkrdma_cuda_view_t view;
} vkrdma_cuda_block_t;

/* The "cuda" bytes of a handle. */
typedef struct vkrdma_cuda_handle {
    uint64_t owner; /* Names its process */
    uint64_t mapping_base;
    uint64_t mapping_size;
    uint64_t block_id;
    union {
        CUipcMemHandle ipc;
        CUmemPoolPtrExportData pool;
    };
} vkrdma_cuda_handle_t;

/* Start a zeroed block with one reference. */
void vkrdma_cuda_block_init(vkrdma_cuda_block_t *block,
                            const vkrdma_block_ops_t *ops,
                            vkrdma_cuda_device_t *device, vkrdma_kind_t kind,
                            CUdeviceptr pointer, size_t size);

/* The stream engine's attach and detach. */
ucs_status_t vkrdma_cuda_attach(vkrdma_block_t *block, void **view_p);
void vkrdma_cuda_detach(vkrdma_block_t *block, void *view);

/* Whether an import is still open, given the epoch of a device's scope. */
int vkrdma_cuda_view_is_live(const vkrdma_cuda_view_t *view,
                             const vkrdma_cuda_device_t *device,
                             unsigned long long epoch);

/* Whether a device other than the view's own can address it, which an import
 * is made to allow. For devices that have passed vkrdma_cuda_can_cross(). */
int vkrdma_cuda_view_admit(vkrdma_block_t *block, vkrdma_cuda_view_t *view,
                           const vkrdma_cuda_device_t *device);

/* A Vulkan block mapped as a VMM handle, which its view keeps. In a scope. */
ucs_status_t vkrdma_cuda_view_alias(vkrdma_block_t *block,
                                    vkrdma_cuda_view_t *view,
                                    CUdeviceptr *pointer_p);

#endif
