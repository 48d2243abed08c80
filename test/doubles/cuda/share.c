/*
 * The double's VMM calls, and its ways of sharing memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "double.h"

#include <fcntl.h>
#include <stdio.h>

/* Where the bytes start in an opaque fd of lavapipe. */
#define DOUBLE_LAVAPIPE_OFFSET 4096

/* Inside a legacy IPC handle, or a pool's export data. */
typedef struct {
    pid_t pid;
    int fd, device;
    CUdeviceptr base;
    size_t size;
} double_ticket_t;

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle_p, size_t size,
                     const CUmemAllocationProp *properties,
                     unsigned long long flags)
{
    double_pages_t *pages;

    DOUBLE_LOCK();
    DOUBLE_VALID((size > 0) && ((size % DOUBLE_PAGE) == 0));
    pages             = double_pages_open(0, -1, 0, size);
    pages->properties = *properties;
    *handle_p         = (uintptr_t)pages;
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    DOUBLE_LOCK();
    double_pages_put((double_pages_t *)handle);
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr pointer, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    double_pages_t *pages = (double_pages_t *)handle;

    DOUBLE_LOCK();
    DOUBLE_NEED((offset == 0) && (size == pages->size), NOT_SUPPORTED);
    DOUBLE_VALID(double_find(pointer) == NULL);
    ++pages->references;
    double_map(DOUBLE_VMM, pages, pointer, size);
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr pointer, size_t size)
{
    CUdeviceptr end = pointer + size;
    double_mapping_t *mapping;

    DOUBLE_LOCK();
    while (pointer < end) {
        mapping = double_find(pointer);
        DOUBLE_VALID((mapping != NULL) && (mapping->kind == DOUBLE_VMM));
        pointer += mapping->size;
        double_unmap(mapping);
    }

    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr pointer, size_t size,
                        const CUmemAccessDesc *access, size_t count)
{
    CUdeviceptr end = pointer + size;
    double_mapping_t *mapping;

    DOUBLE_LOCK();
    for (; pointer < end; pointer += mapping->size) {
        mapping = double_find(pointer);
        DOUBLE_VALID((mapping != NULL) && (count == 1));
        mapping->access = access->flags;
        mapping->devices |= 1u << access->location.id;
    }

    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle_p,
                                     void *address)
{
    double_mapping_t *mapping;

    DOUBLE_LOCK();
    mapping = double_find((uintptr_t)address);
    DOUBLE_VALID((mapping != NULL) && (mapping->kind == DOUBLE_VMM));
    ++mapping->pages->references;
    *handle_p = (uintptr_t)mapping->pages;
    return CUDA_SUCCESS;
}

CUresult
cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                       CUmemGenericAllocationHandle handle)
{
    *properties = ((double_pages_t *)handle)->properties;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *fd_p,
                                      CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type,
                                      unsigned long long flags)
{
    const double_pages_t *pages = (double_pages_t *)handle;

    DOUBLE_VALID(pages->properties.requestedHandleTypes & type);
    *(int *)fd_p = dup(pages->fd);
    return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle_p,
                                        void *os_handle,
                                        CUmemAllocationHandleType type)
{
    int fd        = fcntl((int)(intptr_t)os_handle, F_DUPFD_CLOEXEC, 0);
    size_t size   = lseek(fd, 0, SEEK_END);
    size_t offset = ((size % DOUBLE_PAGE) != 0) ? DOUBLE_LAVAPIPE_OFFSET : 0;

    DOUBLE_LOCK();
    DOUBLE_VALID(fd >= 0);
    *handle_p = (uintptr_t)double_pages_open(0, fd, offset, size - offset);
    return CUDA_SUCCESS;
}

CUresult cuImportExternalMemory(CUexternalMemory *memory_p,
                                const CUDA_EXTERNAL_MEMORY_HANDLE_DESC *desc)
{
    DOUBLE_ENTER();
    *memory_p = (CUexternalMemory)double_pages_open(double_context()->device,
                                                    desc->handle.fd,
                                                    DOUBLE_LAVAPIPE_OFFSET,
                                                    desc->size);
    return CUDA_SUCCESS;
}

CUresult
cuExternalMemoryGetMappedBuffer(CUdeviceptr *pointer_p, CUexternalMemory memory,
                                const CUDA_EXTERNAL_MEMORY_BUFFER_DESC *desc)
{
    double_pages_t *pages = (double_pages_t *)memory;

    DOUBLE_ENTER();
    ++pages->references;
    *pointer_p = double_map(DOUBLE_EXTERNAL, pages, 0, desc->size)->base;
    return CUDA_SUCCESS;
}

CUresult cuDestroyExternalMemory(CUexternalMemory memory)
{
    return cuMemRelease((uintptr_t)memory);
}

static CUresult
double_export(double_kind_t kind, CUdeviceptr pointer, void *data)
{
    const double_mapping_t *mapping;
    double_ticket_t ticket;

    DOUBLE_ENTER();
    mapping = double_find(pointer);
    DOUBLE_VALID((mapping != NULL) && (mapping->kind == kind) &&
                 ((mapping->pool == NULL) || mapping->pool->exported));
    ticket = (double_ticket_t){getpid(), mapping->pages->fd, mapping->device,
                               mapping->base, mapping->size};
    memcpy(data, &ticket, sizeof(ticket));
    return CUDA_SUCCESS;
}

static CUresult
double_import(const void *data, CUmemoryPool pool, CUdeviceptr *pointer_p)
{
    double_mapping_t *mapping;
    double_ticket_t ticket;
    char path[64];
    int fd;

    DOUBLE_ENTER();
    memcpy(&ticket, data, sizeof(ticket));
    DOUBLE_NEED(ticket.pid != getpid(), INVALID_CONTEXT);
    for (mapping = double_mappings(); mapping; mapping = mapping->next) {
        DOUBLE_NEED((mapping->owner != ticket.pid) ||
                            (mapping->owner_base != ticket.base) ||
                            (mapping->pool != pool),
                    ALREADY_MAPPED);
    }

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", ticket.pid, ticket.fd);
    fd = open(path, O_RDWR | O_CLOEXEC);
    DOUBLE_VALID(fd >= 0);
    mapping = double_map((pool != NULL) ? DOUBLE_POOL : DOUBLE_IPC,
                         double_pages_open(ticket.device, fd, 0, ticket.size),
                         0, ticket.size);
    mapping->pool       = pool;
    mapping->owner      = ticket.pid;
    mapping->owner_base = ticket.base;
    *pointer_p          = mapping->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer)
{
    return double_export(DOUBLE_MALLOC, pointer, handle);
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pointer_p, CUipcMemHandle handle,
                            unsigned flags)
{
    return double_import(&handle, NULL, pointer_p);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr pointer)
{
    return cuMemFree(pointer);
}

CUresult
cuMemPoolExportPointer(CUmemPoolPtrExportData *data, CUdeviceptr pointer)
{
    return double_export(DOUBLE_POOL, pointer, data);
}

CUresult cuMemPoolImportPointer(CUdeviceptr *pointer_p, CUmemoryPool pool,
                                CUmemPoolPtrExportData *data)
{
    return double_import(data, pool, pointer_p);
}

CUresult cuMemPoolExportToShareableHandle(void *fd_p, CUmemoryPool pool,
                                          CUmemAllocationHandleType type,
                                          unsigned long long flags)
{
    DOUBLE_VALID(pool->handle_types & type);
    pool->exported = 1;
    *(int *)fd_p   = memfd_create("cuda-double-pool", 0);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolImportFromShareableHandle(CUmemoryPool *pool_p,
                                            void *os_handle,
                                            CUmemAllocationHandleType type,
                                            unsigned long long flags)
{
    const CUmemPoolProps properties = {0};

    DOUBLE_VALID(fcntl((int)(intptr_t)os_handle, F_GETFD) >= 0);
    return cuMemPoolCreate(pool_p, &properties);
}

CUresult cuMemPoolSetAccess(CUmemoryPool pool, const CUmemAccessDesc *access,
                            size_t count)
{
    DOUBLE_LOCK();
    DOUBLE_VALID(count == 1);
    pool->devices |= 1u << access->location.id;
    return CUDA_SUCCESS;
}
