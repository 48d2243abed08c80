/*
 * Describing a CUDA allocation as a block, with the handle that peers import.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/memory.h"

#include "cuda/pointer.h"
#include "mem/region.h"
#include "nic/peermem.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define VKRDMA_CUDA_FD_TYPE CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static uint64_t vkrdma_cuda_nonce;

static void vkrdma_cuda_nonce_once(void)
{
    if (getrandom(&vkrdma_cuda_nonce, sizeof(vkrdma_cuda_nonce), 0) < 0) {
        vkrdma_cuda_nonce = (uintptr_t)&vkrdma_cuda_nonce * time(NULL);
    }
}

/* Tells this process from every other, in any PID namespace. */
static uint64_t vkrdma_cuda_process_id(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_cuda_nonce_once);
    return vkrdma_cuda_nonce + getpid();
}

int vkrdma_cuda_memory_is_live(const vkrdma_cuda_memory_t *memory)
{
    vkrdma_cuda_identity_t id;

    vkrdma_cuda_identify(memory->sample, &id);
    return (id.memory_type != 0) && (id.buffer_id == memory->attr.buffer_id);
}

static ucs_status_t
vkrdma_cuda_export_and_release(CUmemGenericAllocationHandle handle, int *fd_p)
{
    ucs_status_t status;

    status = VKRDMA_CUDA_TRY(cuMemExportToShareableHandle, fd_p, handle,
                             VKRDMA_CUDA_FD_TYPE, 0);
    if (status == UCS_OK) {
        fcntl(*fd_p, F_SETFD, FD_CLOEXEC);
    }

    VKRDMA_CUDA_TRY(cuMemRelease, handle);
    return status;
}

/* The handle is not kept, so the application's release frees the memory. */
static ucs_status_t vkrdma_cuda_export_vmm(CUdeviceptr pointer, int *fd_p)
{
    CUmemGenericAllocationHandle handle;
    ucs_status_t status;

    status = VKRDMA_CUDA_TRY(cuMemRetainAllocationHandle, &handle,
                             (void *)pointer);
    return (status == UCS_OK) ? vkrdma_cuda_export_and_release(handle, fd_p) :
                                status;
}

static ucs_status_t vkrdma_cuda_export_fd(vkrdma_block_t *block, int *fd_p)
{
    vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(block);
    ucs_status_t status;
    int fd;

    if (!vkrdma_cuda_memory_is_live(memory)) {
        return UCS_ERR_INVALID_ADDR;
    } else if (block->handle.type == VKRDMA_HANDLE_CUDA_FD) {
        status = vkrdma_cuda_export_vmm(memory->pointer, &fd);
    } else if (block->handle.type == VKRDMA_HANDLE_CUDA_POOL) {
        status = VKRDMA_CUDA_TRY(cuMemPoolExportToShareableHandle, &fd,
                                 memory->attr.pool, VKRDMA_CUDA_FD_TYPE, 0);
    } else {
        *fd_p = -1;
        return UCS_OK;
    }

    if (status != UCS_OK) {
        return status;
    }

    /* Another thread may have put other memory at the address meanwhile. */
    if (!vkrdma_cuda_memory_is_live(memory)) {
        close(fd);
        return UCS_ERR_INVALID_ADDR;
    }

    fcntl(fd, F_SETFD, FD_CLOEXEC);
    *fd_p = fd;
    return UCS_OK;
}

static void vkrdma_cuda_memory_destroy(vkrdma_block_t *block)
{
    vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(block);
    vkrdma_cuda_scope_t scope;

    if (memory->owned && vkrdma_cuda_memory_is_live(memory) &&
        (vkrdma_cuda_enter_context(memory->attr.context, &scope) == UCS_OK)) {
        VKRDMA_CUDA_TRY(cuMemFree, memory->pointer);
        vkrdma_cuda_leave(&scope);
    }

    free(memory);
}

static const vkrdma_block_ops_t vkrdma_cuda_memory_ops = {
        .export_fd = vkrdma_cuda_export_fd,
        .destroy   = vkrdma_cuda_memory_destroy};

vkrdma_cuda_memory_t *vkrdma_cuda_memory_of(vkrdma_block_t *block)
{
    return (block->ops == &vkrdma_cuda_memory_ops) ?
                   (vkrdma_cuda_memory_t *)block :
                   NULL;
}

/* The driver exports a pointer only from a pool that has been exported. */
static int vkrdma_cuda_export_from_pool(const vkrdma_cuda_memory_t *memory,
                                        CUmemPoolPtrExportData *data)
{
    int fd, exported;

    if (VKRDMA_CUDA_TRY(cuMemPoolExportToShareableHandle, &fd,
                        memory->attr.pool, VKRDMA_CUDA_FD_TYPE, 0) != UCS_OK) {
        return 0;
    }

    exported = VKRDMA_CUDA_TRY(cuMemPoolExportPointer, data, memory->pointer) ==
               UCS_OK;
    close(fd);
    return exported;
}

static vkrdma_handle_type_t
vkrdma_cuda_export_handle(const vkrdma_cuda_memory_t *memory,
                          vkrdma_cuda_handle_t *handle)
{
    const vkrdma_cuda_attr_t *attr = &memory->attr;
    int has_fd                     = attr->handle_types & VKRDMA_CUDA_FD_TYPE;

    /* An import is writable, whatever the application has allowed here. */
    if ((attr->access_flags != CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE) ||
        (memory->pointer != memory->super.view.pointer)) {
        return VKRDMA_HANDLE_NONE;
    } else if ((attr->kind == VKRDMA_KIND_CUDA_VMM) && has_fd) {
        return VKRDMA_HANDLE_CUDA_FD;
    } else if ((attr->kind == VKRDMA_KIND_CUDA_POOL) && has_fd &&
               vkrdma_cuda_export_from_pool(memory, &handle->pool)) {
        return VKRDMA_HANDLE_CUDA_POOL;
    } else if (attr->legacy_ipc &&
               (VKRDMA_CUDA_TRY(cuIpcGetMemHandle, &handle->ipc,
                                memory->pointer) == UCS_OK)) {
        return VKRDMA_HANDLE_CUDA_IPC;
    }

    return VKRDMA_HANDLE_NONE;
}

static void vkrdma_cuda_memory_share(vkrdma_cuda_memory_t *memory)
{
    vkrdma_block_t *block       = &memory->super.super;
    vkrdma_cuda_handle_t handle = {.owner        = vkrdma_cuda_process_id(),
                                   .mapping_base = memory->attr.mapping_base,
                                   .mapping_size = memory->attr.mapping_size,
                                   .block_id     = memory->attr.block_id};

    block->handle.type = vkrdma_cuda_export_handle(memory, &handle);
    memcpy(block->handle.cuda, &handle, sizeof(handle));
    if (memory->attr.gpudirect_rdma &&
        (vkrdma_peermem_types() & UCS_BIT(UCS_MEMORY_TYPE_CUDA))) {
        block->rdma_address = (void *)memory->super.view.pointer;
    }
}

ucs_status_t
vkrdma_cuda_memory_create(CUdeviceptr pointer, vkrdma_cuda_memory_t **memory_p)
{
    vkrdma_cuda_device_t *device;
    vkrdma_cuda_memory_t *memory;
    vkrdma_cuda_attr_t attr;
    CUdeviceptr base, start;
    size_t size;

    vkrdma_cuda_classify(pointer, &attr);
    device = vkrdma_cuda_device_at(attr.device);
    if ((attr.kind == VKRDMA_KIND_HOST) || (device == NULL)) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "CUDA memory 0x%llx has gone: do not free or unmap "
                           "it while it is in use",
                           pointer);
    }

    /* The range of VMM memory is the reservation, which may have holes. The
     * mapping of any other holds its neighbours too, or only part of it. */
    base  = (attr.kind == VKRDMA_KIND_CUDA_VMM) ? attr.mapping_base :
                                                  attr.range_start;
    size  = (attr.kind == VKRDMA_KIND_CUDA_VMM) ? attr.mapping_size :
                                                  attr.range_size;
    start = vkrdma_align_down(base, UCS_PGT_ADDR_ALIGN);

    memory = calloc(1, sizeof(*memory));
    if (memory == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "out of host memory to describe CUDA memory");
    }

    vkrdma_cuda_block_init(&memory->super, &vkrdma_cuda_memory_ops, device,
                           attr.kind, start, size + (base - start));
    memory->pointer = base;
    memory->sample  = pointer;
    memory->attr    = attr;
    vkrdma_cuda_memory_share(memory);
    *memory_p = memory;
    return UCS_OK;
}

/* UCX allocates where the calling thread works, as with its own transports. */
static vkrdma_cuda_device_t *vkrdma_cuda_alloc_device(const vkrdma_gpu_t *gpu)
{
    vkrdma_cuda_device_t *device;
    CUdevice current;
    int ordinal;

    if (VKRDMA_CUDA_TRY(cuCtxGetDevice, &current) == UCS_OK) {
        for (ordinal = 0; (device = vkrdma_cuda_device_at(ordinal)) != NULL;
             ++ordinal) {
            if (device->handle == current) {
                return device;
            }
        }
    }

    return vkrdma_cuda_device_of(gpu);
}

ucs_status_t vkrdma_cuda_alloc(vkrdma_gpu_t *gpu, vkrdma_kind_t kind,
                               size_t size, uint64_t routes,
                               vkrdma_block_t **block_p, void **address_p)
{
    vkrdma_cuda_device_t *device = vkrdma_cuda_alloc_device(gpu);
    vkrdma_cuda_memory_t *memory;
    vkrdma_cuda_scope_t scope;
    CUdeviceptr pointer;
    ucs_status_t status;

    if ((device == NULL) || (vkrdma_cuda_enter(device, &scope) != UCS_OK)) {
        return vkrdma_cuda_no_context(gpu);
    }

    if (kind == VKRDMA_KIND_CUDA_MANAGED) {
        status = VKRDMA_CUDA_CALL(cuMemAllocManaged, &pointer, size,
                                  CU_MEM_ATTACH_GLOBAL);
    } else {
        status = VKRDMA_CUDA_CALL(cuMemAlloc, &pointer, size);
    }

    if (status != UCS_OK) {
        goto out;
    }

    status = vkrdma_cuda_memory_create(pointer, &memory);
    if (status != UCS_OK) {
        VKRDMA_CUDA_TRY(cuMemFree, pointer);
        goto out;
    }

    /* Its region is not DETECTED, so nothing else would set this. */
    vkrdma_cuda_sync_pointer(pointer);
    memory->owned = 1;
    *block_p      = &memory->super.super;
    *address_p    = (void *)pointer;

out:
    vkrdma_cuda_leave(&scope);
    return status;
}

/* Only the fd is kept; each engine imports it as it would a peer's. */
ucs_status_t vkrdma_cuda_alloc_scratch(vkrdma_gpu_t *gpu, size_t size,
                                       vkrdma_block_t **block_p)
{
    vkrdma_cuda_device_t *device   = vkrdma_cuda_device_of(gpu);
    CUmemAllocationProp properties = {
            .type                 = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = VKRDMA_CUDA_FD_TYPE,
            .location.type        = CU_MEM_LOCATION_TYPE_DEVICE,
    };
    vkrdma_handle_t handle = {
            .size = vkrdma_align_up(size, VKRDMA_CUDA_GRANULARITY),
            .type = VKRDMA_HANDLE_CUDA_FD,
            .kind = VKRDMA_KIND_CUDA_VMM,
    };
    CUmemGenericAllocationHandle memory;
    ucs_status_t status;
    int fd;

    if (device == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    properties.location.id = device->ordinal;
    status = VKRDMA_CUDA_TRY(cuMemCreate, &memory, handle.size, &properties, 0);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_cuda_export_and_release(memory, &fd);
    if (status != UCS_OK) {
        return status;
    }

    memcpy(handle.gpu_uuid, gpu->uuid, sizeof(handle.gpu_uuid));
    status = vkrdma_block_from_handle(gpu, &handle, fd, block_p);
    if (status != UCS_OK) {
        close(fd);
    }

    return status;
}
