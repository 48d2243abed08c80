/*
 * The operations through which the lower layers reach Vulkan and CUDA. Each
 * registers its table from a static initializer, which must not load anything.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_DRIVER_H_
#define VKRDMA_DRIVER_H_

#include "mem/block.h"

typedef enum {
    VKRDMA_DRIVER_VULKAN,
    VKRDMA_DRIVER_CUDA,
    VKRDMA_DRIVER_LAST
} vkrdma_driver_id_t;

typedef struct vkrdma_driver {
    /* Whether it is installed. Quick: it starts nothing and logs no error. */
    int (*is_present)(void);

    /* Its GPUs, in its own order; none, quietly, if it does not work. */
    unsigned (*list_gpus)(vkrdma_gpu_t *const **gpus_p);

    /* Vulkan's only, for vkrdma-info: a GPU's extensions, and a lasting
     * string with its driver's name and version. */
    int (*has_extension)(vkrdma_gpu_t *gpu, const char *name);
    const char *(*version)(vkrdma_gpu_t *gpu);

    /* Allocate at least "size" bytes that one of "routes" serves, if it can.
     * CUDA's is for UCX's allocator: kind is CUDA_MALLOC or CUDA_MANAGED, and
     * *address_p gets the pointer. Vulkan's leaves *address_p alone. */
    ucs_status_t (*alloc)(vkrdma_gpu_t *gpu, vkrdma_kind_t kind, size_t size,
                          uint64_t routes, vkrdma_block_t **block_p,
                          void **address_p);

    /* Memory with an fd, for a measurement or a self-test. Logs no error. */
    ucs_status_t (*alloc_scratch)(vkrdma_gpu_t *gpu, size_t size,
                                  vkrdma_block_t **block_p);

    /* Vulkan's only, for probe.h: whether the kernel may move a block off the
     * GPU for a NIC, and memory that would fare alike. They log no error. */
    int (*may_move)(const vkrdma_block_t *block);
    ucs_status_t (*alloc_probe)(vkrdma_gpu_t *gpu, size_t size,
                                vkrdma_block_t **block_p);

    /* Optional: whether small regions on this GPU may share one block. */
    int (*can_suballocate)(vkrdma_gpu_t *gpu, uint64_t routes);

    /* Optional, for memory that is its own address. "cached" is the table's
     * region there, marked VKRDMA_REGION_DETECTED, or NULL. Give back a
     * reference to it if it still describes the memory; otherwise retire it,
     * and publish and give back a new one. UCS_ERR_NO_ELEM for the host.
     * Called for every operation on an address that may be the driver's. */
    ucs_status_t (*detect)(const void *address, struct vkrdma_region *cached,
                           struct vkrdma_region **region_p);

    /* Optional: name host memory that the driver has page-locked. */
    vkrdma_kind_t (*host_kind)(const void *address);

    /* CUDA's only: page-lock host memory until the block is put, which must be
     * before it is unmapped. Logs no error. */
    ucs_status_t (*lock_host)(vkrdma_gpu_t *gpu, void *address, size_t length,
                              vkrdma_block_t **block_p);

    /* CUDA's only: whether the process has a context. It starts nothing. */
    int (*has_context)(void);

    /* Export a dma-buf, by this driver's route, that covers "length" bytes
     * from "offset" in the block; in a region that continues, they may run on
     * past its end. Returns NULL, a new fd, and where the bytes start in it;
     * or a lasting string with the cause and the cure. Logs no error. */
    const char *(*export_dmabuf)(vkrdma_block_t *block, size_t offset,
                                 size_t length, int *fd_p, size_t *fd_offset_p);

    /* CUDA's only: the same, mapped for the GPU's Direct NIC and no other. */
    const char *(*export_pcie_dmabuf)(vkrdma_block_t *block, size_t offset,
                                      size_t length, int *fd_p,
                                      size_t *fd_offset_p);

    /* Optional: the cause and cure for a block that has no rdma_address. */
    const char *(*explain_no_address)(vkrdma_block_t *block);

    /* Optional: make what a NIC wrote to a block visible to a later copy, whose
     * destination is NULL for host memory. */
    ucs_status_t (*flush_rdma_writes)(const vkrdma_block_t *src,
                                      const vkrdma_block_t *dst);
} vkrdma_driver_t;

/* NULL where the library was built without one. */
VKRDMA_PRIVATE extern const vkrdma_driver_t *vkrdma_drivers[VKRDMA_DRIVER_LAST];

#define VKRDMA_DRIVER_REGISTER(_id, _driver) \
    UCS_STATIC_INIT \
    { \
        vkrdma_drivers[_id] = (_driver); \
    }

#endif
