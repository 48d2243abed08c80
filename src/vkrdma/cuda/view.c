/*
 * Opening Vulkan's blocks and other processes' blocks as CUDA pointers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/view.h"

#include "cuda/hold.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An epoch that no scope has. */
#define VKRDMA_CUDA_EPOCH_CLOSED (~0ull)

_Static_assert(sizeof(vkrdma_cuda_handle_t) <=
                       sizeof(((vkrdma_handle_t *)NULL)->cuda),
               "the CUDA handle must fit the wire format");

_Static_assert(VKRDMA_GPU_MAX <= 64, "a mask must have a bit for each device");

/* A shareable handle, imported and mapped. */
typedef struct vkrdma_cuda_mapping {
    CUdeviceptr pointer;
    size_t size;
} vkrdma_cuda_mapping_t;

typedef struct vkrdma_cuda_import {
    vkrdma_cuda_view_t super;
    vkrdma_cuda_handle_t handle;
    vkrdma_cuda_mapping_t mapping; /* VMM memory, or Vulkan's alias */
    CUexternalMemory external;
    CUmemoryPool pool;
    _Atomic uint64_t admitted; /* The other devices that it is open to */
    int ipc_open;
    ucs_list_link_t ipc_link;
    vkrdma_cuda_deferred_t closing;
} vkrdma_cuda_import_t;

/* Guards the list, ipc_open and the making of aliases. */
static vkrdma_lock_t vkrdma_cuda_import_lock = VKRDMA_LOCK(CUDA_IMPORTS);
static UCS_LIST_HEAD(vkrdma_cuda_ipc_imports);

void vkrdma_cuda_block_init(vkrdma_cuda_block_t *block,
                            const vkrdma_block_ops_t *ops,
                            vkrdma_cuda_device_t *device, vkrdma_kind_t kind,
                            CUdeviceptr pointer, size_t size)
{
    vkrdma_block_init(&block->super, ops, device->gpu, kind, size,
                      VKRDMA_ENGINE_STREAM);
    block->view.device  = device;
    block->view.pointer = pointer;
}

static CUmemAccessDesc vkrdma_cuda_access(const vkrdma_cuda_device_t *device)
{
    return (CUmemAccessDesc){{CU_MEM_LOCATION_TYPE_DEVICE, device->ordinal},
                             CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
}

static ucs_status_t vkrdma_cuda_map(vkrdma_block_t *block,
                                    vkrdma_cuda_device_t *device,
                                    vkrdma_cuda_mapping_t *mapping)
{
    CUmemAccessDesc access = vkrdma_cuda_access(device);
    CUmemGenericAllocationHandle handle;
    CUdeviceptr pointer;
    ucs_status_t status;
    int fd;

    status = block->ops->export_fd(block, &fd);
    if (status != UCS_OK) {
        return status;
    }

    status = VKRDMA_CUDA_TRY(cuMemImportFromShareableHandle, &handle,
                             (void *)(intptr_t)fd,
                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    close(fd);
    if (status != UCS_OK) {
        return status;
    }

    status = VKRDMA_CUDA_TRY(cuMemAddressReserve, &pointer, block->size, 0, 0,
                             0);
    if (status != UCS_OK) {
        goto out_release;
    }

    status = VKRDMA_CUDA_TRY(cuMemMap, pointer, block->size, 0, handle, 0);
    if (status != UCS_OK) {
        goto err_free;
    }

    status = VKRDMA_CUDA_TRY(cuMemSetAccess, pointer, block->size, &access, 1);
    if (status != UCS_OK) {
        goto err_unmap;
    }

    mapping->pointer = pointer;
    mapping->size    = block->size;
    goto out_release;

err_unmap:
    VKRDMA_CUDA_TRY(cuMemUnmap, pointer, block->size);
err_free:
    VKRDMA_CUDA_TRY(cuMemAddressFree, pointer, block->size);
out_release:
    VKRDMA_CUDA_TRY(cuMemRelease, handle);
    return status;
}

static void vkrdma_cuda_unmap(vkrdma_cuda_mapping_t *mapping)
{
    if (mapping->pointer != 0) {
        VKRDMA_CUDA_TRY(cuMemUnmap, mapping->pointer, mapping->size);
        VKRDMA_CUDA_TRY(cuMemAddressFree, mapping->pointer, mapping->size);
    }
}

ucs_status_t vkrdma_cuda_view_alias(vkrdma_block_t *block,
                                    vkrdma_cuda_view_t *view,
                                    CUdeviceptr *pointer_p)
{
    vkrdma_cuda_import_t *import = ucs_derived_of(view, vkrdma_cuda_import_t);
    ucs_status_t status          = UCS_OK;

    vkrdma_lock(&vkrdma_cuda_import_lock);
    if (import->mapping.pointer == 0) {
        status = vkrdma_cuda_map(block, view->device, &import->mapping);
    }

    *pointer_p = import->mapping.pointer;
    vkrdma_unlock(&vkrdma_cuda_import_lock);
    return status;
}

static ucs_status_t
vkrdma_cuda_open_vulkan(vkrdma_block_t *block, vkrdma_cuda_import_t *import)
{
    CUDA_EXTERNAL_MEMORY_BUFFER_DESC buffer = {.size = block->size};
    CUDA_EXTERNAL_MEMORY_HANDLE_DESC memory = {
            .type  = CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
            .size  = block->size,
            .flags = (block->handle.vulkan.dedicated_size != 0) ?
                             CUDA_EXTERNAL_MEMORY_DEDICATED :
                             0};
    ucs_status_t status;

    if (block->handle.vulkan.fd_type != VKRDMA_HANDLE_VULKAN_OPAQUE_FD) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = block->ops->export_fd(block, &memory.handle.fd);
    if (status != UCS_OK) {
        return status;
    }

    /* The driver takes the fd if it succeeds. */
    status = VKRDMA_CUDA_TRY(cuImportExternalMemory, &import->external,
                             &memory);
    if (status != UCS_OK) {
        close(memory.handle.fd);
        return status;
    }

    status = VKRDMA_CUDA_TRY(cuExternalMemoryGetMappedBuffer,
                             &import->super.pointer, import->external, &buffer);
    if (status != UCS_OK) {
        VKRDMA_CUDA_TRY(cuDestroyExternalMemory, import->external);
    }

    return status;
}

static void vkrdma_cuda_close_ipc(vkrdma_cuda_import_t *import)
{
    vkrdma_cuda_scope_t scope;

    if (vkrdma_cuda_reenter(import->super.device, import->super.epoch,
                            &scope)) {
        VKRDMA_CUDA_TRY(cuIpcCloseMemHandle, import->super.pointer);
        vkrdma_cuda_leave(&scope);
    }

    import->super.epoch = VKRDMA_CUDA_EPOCH_CLOSED;
    import->ipc_open    = 0;
    ucs_list_del(&import->ipc_link);
}

/* Whether the owner must have freed one allocation to make another. */
static int vkrdma_cuda_handle_replaces(const vkrdma_cuda_handle_t *handle,
                                       const vkrdma_cuda_handle_t *old)
{
    return (handle->owner == old->owner) &&
           (handle->block_id > old->block_id) &&
           (handle->mapping_base < (old->mapping_base + old->mapping_size)) &&
           (old->mapping_base < (handle->mapping_base + handle->mapping_size));
}

static ucs_status_t vkrdma_cuda_open_ipc(vkrdma_cuda_import_t *import)
{
    vkrdma_cuda_import_t *old, *next;
    ucs_status_t status;

    /* The driver refuses a handle while the address's last user is open. */
    vkrdma_lock(&vkrdma_cuda_import_lock);
    ucs_list_for_each_safe (old, next, &vkrdma_cuda_ipc_imports, ipc_link) {
        if (vkrdma_cuda_handle_replaces(&import->handle, &old->handle)) {
            vkrdma_cuda_close_ipc(old);
        }
    }

    status = VKRDMA_CUDA_TRY(cuIpcOpenMemHandle, &import->super.pointer,
                             import->handle.ipc,
                             CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    if (status == UCS_OK) {
        import->ipc_open = 1;
        ucs_list_add_tail(&vkrdma_cuda_ipc_imports, &import->ipc_link);
    }

    vkrdma_unlock(&vkrdma_cuda_import_lock);
    return status;
}

static ucs_status_t
vkrdma_cuda_open_pool(vkrdma_block_t *block, vkrdma_cuda_import_t *import)
{
    CUmemAccessDesc access = vkrdma_cuda_access(import->super.device);
    ucs_status_t status;
    int fd;

    status = block->ops->export_fd(block, &fd);
    if (status != UCS_OK) {
        return status;
    }

    /* Not shared between blocks: a pool that still holds a freed allocation
     * cannot import the next one in its place. */
    status = VKRDMA_CUDA_TRY(cuMemPoolImportFromShareableHandle, &import->pool,
                             (void *)(intptr_t)fd,
                             CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0);
    close(fd);
    if (status != UCS_OK) {
        return status;
    }

    status = VKRDMA_CUDA_TRY(cuMemPoolSetAccess, import->pool, &access, 1);
    if (status == UCS_OK) {
        status = VKRDMA_CUDA_TRY(cuMemPoolImportPointer, &import->super.pointer,
                                 import->pool, &import->handle.pool);
    }

    if (status != UCS_OK) {
        VKRDMA_CUDA_TRY(cuMemPoolDestroy, import->pool);
    }

    return status;
}

static ucs_status_t
vkrdma_cuda_open_handle(vkrdma_block_t *block, vkrdma_cuda_import_t *import)
{
    ucs_status_t status;

    if (block->handle.type == VKRDMA_HANDLE_VULKAN_FD) {
        return vkrdma_cuda_open_vulkan(block, import);
    }

    memcpy(&import->handle, block->handle.cuda, sizeof(import->handle));
    switch (block->handle.type) {
    case VKRDMA_HANDLE_CUDA_FD:
        status = vkrdma_cuda_map(block, import->super.device, &import->mapping);
        import->super.pointer = import->mapping.pointer;
        import->super.epoch   = 0;
        return status;
    case VKRDMA_HANDLE_CUDA_IPC:
        return vkrdma_cuda_open_ipc(import);
    case VKRDMA_HANDLE_CUDA_POOL:
        return vkrdma_cuda_open_pool(block, import);
    default:
        return UCS_ERR_UNSUPPORTED;
    }
}

/* Whether it is a vkrdma_cuda_block_t: a pointer, an array or host memory. */
static int vkrdma_cuda_block_is_own(vkrdma_block_t *block)
{
    return (block->native == VKRDMA_ENGINE_STREAM) &&
           !vkrdma_block_is_from_handle(block);
}

ucs_status_t vkrdma_cuda_attach(vkrdma_block_t *block, void **view_p)
{
    vkrdma_cuda_device_t *device;
    vkrdma_cuda_import_t *import;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    if (vkrdma_cuda_block_is_own(block)) {
        *view_p = &ucs_derived_of(block, vkrdma_cuda_block_t)->view;
        return UCS_OK;
    }

    if ((block->handle.type == VKRDMA_HANDLE_NONE) ||
        ((device = vkrdma_cuda_device_of(block->gpu)) == NULL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    import = calloc(1, sizeof(*import));
    if (import == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_cuda_enter(device, &scope);
    if (status == UCS_OK) {
        import->super.device = device;
        import->super.epoch  = scope.epoch;
        status               = vkrdma_cuda_open_handle(block, import);
        vkrdma_cuda_leave(&scope);
    }

    if (status != UCS_OK) {
        free(import);
        return (status == UCS_ERR_INVALID_PARAM) ? UCS_ERR_UNSUPPORTED : status;
    }

    *view_p = &import->super;
    return UCS_OK;
}

int vkrdma_cuda_view_is_live(const vkrdma_cuda_view_t *view,
                             const vkrdma_cuda_device_t *device,
                             unsigned long long epoch)
{
    const unsigned long long view_epoch = view->epoch;

    if ((view_epoch != 0) && (view->device != device)) {
        vkrdma_cuda.cuCtxGetId(view->device->primary, &epoch);
    }

    return (view_epoch == 0) || (view_epoch == epoch);
}

int vkrdma_cuda_view_admit(vkrdma_block_t *block, vkrdma_cuda_view_t *view,
                           const vkrdma_cuda_device_t *device)
{
    CUmemAccessDesc access = vkrdma_cuda_access(device);
    vkrdma_cuda_import_t *import;
    ucs_status_t status;

    /* Peer access between two contexts opens all but these kinds. */
    if ((block->kind != VKRDMA_KIND_CUDA_VMM) &&
        (block->kind != VKRDMA_KIND_CUDA_POOL)) {
        return 1;
    }

    /* Who may reach the application's memory is for it to say. */
    if (vkrdma_cuda_block_is_own(block)) {
        return 0;
    }

    import = ucs_derived_of(view, vkrdma_cuda_import_t);
    if (import->admitted & UCS_BIT(device->ordinal)) {
        return 1;
    }

    if (import->pool != NULL) {
        status = VKRDMA_CUDA_TRY(cuMemPoolSetAccess, import->pool, &access, 1);
    } else {
        status = VKRDMA_CUDA_TRY(cuMemSetAccess, import->mapping.pointer,
                                 import->mapping.size, &access, 1);
    }

    if (status == UCS_OK) {
        import->admitted |= UCS_BIT(device->ordinal);
    }

    return status == UCS_OK;
}

static void vkrdma_cuda_import_close(vkrdma_cuda_deferred_t *closing)
{
    vkrdma_cuda_import_t *import = ucs_container_of(closing,
                                                    vkrdma_cuda_import_t,
                                                    closing);
    vkrdma_cuda_scope_t scope;

    vkrdma_lock(&vkrdma_cuda_import_lock);
    if (import->ipc_open) {
        vkrdma_cuda_close_ipc(import);
    }
    vkrdma_unlock(&vkrdma_cuda_import_lock);

    vkrdma_cuda_unmap(&import->mapping);
    if (((import->external != NULL) || (import->pool != NULL)) &&
        vkrdma_cuda_reenter(import->super.device, import->super.epoch,
                            &scope)) {
        VKRDMA_CUDA_TRY(cuMemFree, import->super.pointer);
        if (import->external != NULL) {
            VKRDMA_CUDA_TRY(cuDestroyExternalMemory, import->external);
        } else {
            VKRDMA_CUDA_TRY(cuMemPoolDestroy, import->pool);
        }

        vkrdma_cuda_leave(&scope);
    }

    free(import);
}

void vkrdma_cuda_detach(vkrdma_block_t *block, void *view)
{
    vkrdma_cuda_import_t *import = view;

    if (!vkrdma_cuda_block_is_own(block)) {
        import->closing.run = vkrdma_cuda_import_close;
        vkrdma_cuda_defer(&import->closing);
    }
}
