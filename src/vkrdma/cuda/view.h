/*
 * How CUDA addresses a block: the stream engine's view.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_VIEW_H_
#define VKRDMA_CUDA_VIEW_H_

#include "core/block.h"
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
    uint64_t owner; /* vkrdma_cuda_process_id() */
    uint64_t pointer;
    uint64_t buffer_id;
    uint64_t mapping_base;
    uint64_t mapping_size;
    uint64_t block_id;
    union {
        CUipcMemHandle ipc;
        CUmemPoolPtrExportData pool;
    };
} vkrdma_cuda_handle_t;

/* A shareable handle, imported and mapped. */
typedef struct vkrdma_cuda_mapping {
    CUdeviceptr pointer;
    size_t size;
} vkrdma_cuda_mapping_t;

/* Tells this process from every other, in any PID namespace. */
uint64_t vkrdma_cuda_process_id(void);

/* Start a zeroed block with one reference. */
void vkrdma_cuda_block_init(vkrdma_cuda_block_t *block,
                            const vkrdma_block_ops_t *ops,
                            vkrdma_cuda_device_t *device, vkrdma_kind_t kind,
                            CUdeviceptr pointer, size_t size);

/* The stream engine's attach and detach. */
ucs_status_t vkrdma_cuda_attach(vkrdma_block_t *block, void **view_p);
void vkrdma_cuda_detach(vkrdma_block_t *block, void *view);

/* Import a block's fd by cuMemImportFromShareableHandle. Call it in a scope. */
ucs_status_t vkrdma_cuda_map(vkrdma_block_t *block,
                             vkrdma_cuda_device_t *device,
                             vkrdma_cuda_mapping_t *mapping);
void vkrdma_cuda_unmap(vkrdma_cuda_mapping_t *mapping);

/* That mapping for the view of a Vulkan block, which keeps it. In a scope. */
ucs_status_t vkrdma_cuda_view_alias(vkrdma_block_t *block,
                                    vkrdma_cuda_view_t *view,
                                    CUdeviceptr *pointer_p);

#endif
