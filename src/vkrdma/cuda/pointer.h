/*
 * What the driver says about a pointer, and the kind of memory that follows.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_POINTER_H_
#define VKRDMA_CUDA_POINTER_H_

#include "cuda/device.h"

/* Enough to tell the host's memory, and one allocation from the next. */
typedef struct vkrdma_cuda_identity {
    unsigned memory_type; /* 0 if CUDA does not know the address */
    int device;
    CUcontext context;
    unsigned long long buffer_id;
    unsigned long long block_id;
} vkrdma_cuda_identity_t;

/* The quick look. It starts nothing; the driver must be loaded. */
void vkrdma_cuda_identify(CUdeviceptr pointer, vkrdma_cuda_identity_t *id);

/* Enter the context that owns memory, or else its device's primary one. */
ucs_status_t vkrdma_cuda_enter_owner(CUcontext context, int ordinal,
                                     vkrdma_cuda_scope_t *scope);

/* Fill every field but field_mask. The access flags and the device pointer are
 * those of the current context. */
void vkrdma_cuda_classify(CUdeviceptr pointer, vkrdma_cuda_attr_t *attr);

/* The driver's host_kind. */
vkrdma_kind_t vkrdma_cuda_host_kind(const void *address);

/* Set SYNC_MEMOPS on an allocation. Returns false if the driver refuses. */
int vkrdma_cuda_sync_pointer(CUdeviceptr pointer);

#endif
