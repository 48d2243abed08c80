/*
 * libvkrdma for CUDA programs. A CUDA pointer needs none of these calls to be
 * sent or received: they bring other memory into CUDA, and arrays into UCX.
 *
 * They work from any thread, with or without a current context, and leave the
 * thread's context as it was. Without a CUDA driver they return
 * UCS_ERR_NO_DEVICE.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_H_
#define VKRDMA_CUDA_H_

#include "vkrdma.h"

#include <cuda.h>

#ifdef __cplusplus
extern "C" {
#endif

enum vkrdma_cuda_attr_field {
    /** kind, memory_type, is_managed, device_pointer, host_pointer */
    VKRDMA_CUDA_ATTR_FIELD_TYPE = 1u << 0,
    /** context, device, pool */
    VKRDMA_CUDA_ATTR_FIELD_OWNER = 1u << 1,
    /** range_start, range_size, mapped, mapping_base, mapping_size */
    VKRDMA_CUDA_ATTR_FIELD_EXTENT = 1u << 2,
    /** buffer_id, block_id */
    VKRDMA_CUDA_ATTR_FIELD_IDS = 1u << 3,
    /** legacy_ipc, handle_types, gpudirect_rdma, access_flags, sync_memops */
    VKRDMA_CUDA_ATTR_FIELD_SHARING = 1u << 4
};

/** The pointer attributes that the library goes by, and its verdict. */
typedef struct vkrdma_cuda_attr {
    uint64_t field_mask; /**< Bits of enum vkrdma_cuda_attr_field */
    vkrdma_kind_t kind;
    unsigned memory_type; /**< A CUmemorytype; 0 if CUDA does not know it */
    int is_managed;
    CUdeviceptr device_pointer;
    void *host_pointer;
    CUcontext context; /**< NULL for pools and cuMemMap */
    int device;        /**< The ordinal; negative if CUDA does not know it */
    CUmemoryPool pool;
    CUdeviceptr range_start; /**< The allocation, or the reserved range */
    size_t range_size;
    int mapped;
    CUdeviceptr mapping_base;
    size_t mapping_size;
    uint64_t buffer_id;
    uint64_t block_id;
    int legacy_ipc;
    uint64_t handle_types; /**< Bits of CUmemAllocationHandleType */
    int gpudirect_rdma;
    unsigned access_flags; /**< For the memory's own device */
    int sync_memops;
} vkrdma_cuda_attr_t;

typedef struct vkrdma_cuda_array_params {
    uint64_t field_mask;            /**< 0: every field is required */
    const CUarrayMapInfo *map_info; /**< As given to cuMemMapArrayAsync */
    unsigned count;                 /**< Of its entries */
} vkrdma_cuda_array_params_t;

/** Tell how the library classifies a pointer; vkrdma_query() has the routes. */
VKRDMA_API ucs_status_t vkrdma_cuda_query(const void *pointer,
                                          vkrdma_cuda_attr_t *attr);

/**
 * Open "length" bytes of Vulkan memory as a CUDA pointer, in the primary
 * context of their GPU. The pointer keeps the memory alive until it is closed,
 * also after the address is freed. A CUDA pointer opens as itself, and stays
 * the application's to free.
 *
 * @param device_p  Gets the ordinal of the CUDA device; may be NULL.
 *
 * @return UCS_ERR_UNSUPPORTED for host memory, an array, or a GPU that CUDA
 *         does not drive.
 */
VKRDMA_API ucs_status_t vkrdma_cuda_open(void *address, size_t length,
                                         CUdeviceptr *pointer_p, int *device_p);

/** Undo one vkrdma_cuda_open(), once the GPU has finished with the pointer. */
VKRDMA_API ucs_status_t vkrdma_cuda_close(CUdeviceptr pointer);

/**
 * Give an address to what a list has mapped of sparse or deferred-mapping
 * arrays. The entries follow each other with no padding. An entry holds its
 * elements with X running fastest, then Y, then Z. A mip tail or a deferred
 * array holds its levels, largest first, and each level its layers.
 *
 * An entry that maps or unmaps all of an earlier one removes that one. The
 * mapping must have completed before a transfer, and must last until
 * vkrdma_deregister().
 *
 * @return UCS_ERR_INVALID_PARAM, with a message that names the entry and the
 *         field, for a list that is not valid or maps nothing;
 *         UCS_ERR_UNSUPPORTED for part of an earlier entry or of a mip tail,
 *         and for planar and block-compressed formats.
 */
VKRDMA_API ucs_status_t
vkrdma_cuda_array_register(const vkrdma_cuda_array_params_t *params,
                           void **address_p, size_t *length_p);

/**
 * Record a step that waits for a stream. Each run waits for the work that the
 * stream had been given when vkrdma_sequence_submit() was called for that run.
 * The stream must not be captured into a graph at that time. A default stream
 * is that of the context which is current now.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_wait_stream(vkrdma_sequence_h sequence,
                                                    CUstream stream);

/**
 * Record a step that waits for the operations and then releases a stream.
 * vkrdma_sequence_submit() holds the stream: work that it is given later waits
 * for this step. The first such submit of a sequence instead waits on the host,
 * for up to two seconds, so that CUDA can load what the transfers need.
 *
 * While a stream is held, CUDA cannot finish a call that waits for the whole
 * context, such as cuMemFree or the loading of a kernel, and meanwhile makes no
 * copy. If a transfer needs one, the sequence fails after ten seconds and
 * releases the stream. Transfers between Vulkan buffers need none.
 */
VKRDMA_API ucs_status_t
vkrdma_sequence_release_stream(vkrdma_sequence_h sequence, CUstream stream);

#ifdef __cplusplus
}
#endif

#endif
