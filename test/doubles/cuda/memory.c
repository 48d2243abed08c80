/*
 * The double's allocators and pointer attributes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "double.h"

#include <fcntl.h>

#define DOUBLE_TOTAL     ((size_t)8 << 30)
#define DOUBLE_RANGE_MAX 4096

static double_mapping_t *mappings;
static size_t used;

/* Reserved addresses. One that is freed goes to the next request of its size.
 */
static struct double_range {
    CUdeviceptr base;
    size_t size;
    int taken;
} ranges[DOUBLE_RANGE_MAX];

static struct double_range *double_range_at(CUdeviceptr pointer)
{
    struct double_range *range;

    for (range = ranges; range->size != 0; ++range) {
        if (range->taken && ((pointer - range->base) < range->size)) {
            return range;
        }
    }

    return NULL;
}

CUresult cuMemAddressReserve(CUdeviceptr *pointer_p, size_t size,
                             size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    struct double_range *range = ranges;
    void *address;

    DOUBLE_LOCK();
    DOUBLE_VALID((size % DOUBLE_PAGE) == 0);
    while ((range->size != 0) && (range->taken || (range->size != size))) {
        ++range;
    }

    if (range->size == 0) {
        address = mmap(NULL, size + DOUBLE_PAGE, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        DOUBLE_NEED((address != MAP_FAILED) &&
                            (range < &ranges[DOUBLE_RANGE_MAX - 1]),
                    OUT_OF_MEMORY);
        range->base = DOUBLE_ROUND((uintptr_t)address, DOUBLE_PAGE);
        range->size = size;
    }

    range->taken = 1;
    *pointer_p   = range->base;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr pointer, size_t size)
{
    DOUBLE_LOCK();
    DOUBLE_VALID(double_range_at(pointer) != NULL);
    double_range_at(pointer)->taken = 0;
    return CUDA_SUCCESS;
}

double_pages_t *
double_pages_open(int device, int fd, size_t offset, size_t size)
{
    double_pages_t *pages = calloc(1, sizeof(*pages));

    if (fd < 0) {
        fd = memfd_create("cuda-double", MFD_CLOEXEC | MFD_ALLOW_SEALING);
        if ((ftruncate(fd, (off_t)size) != 0) ||
            (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0)) {
            abort();
        }
    }

    *pages       = (double_pages_t){1, double_new_id(), fd, offset, size};
    pages->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                        (off_t)offset);
    pages->properties.location.id = device;
    used += size;
    return pages;
}

void double_pages_put(double_pages_t *pages)
{
    if (--pages->references == 0) {
        used -= pages->size;
        munmap(pages->bytes, pages->size);
        close(pages->fd);
        free(pages);
    }
}

double_mapping_t *double_map(double_kind_t kind, double_pages_t *pages,
                             CUdeviceptr base, size_t size)
{
    double_mapping_t *mapping = calloc(1, sizeof(*mapping));
    int has_context           = (kind != DOUBLE_VMM) && (kind != DOUBLE_POOL);

    if ((base == 0) &&
        (cuMemAddressReserve(&base, DOUBLE_ROUND(size, DOUBLE_PAGE), 0, 0, 0) !=
         CUDA_SUCCESS)) {
        abort();
    }

    *mapping = (double_mapping_t){
            .kind        = kind,
            .base        = base,
            .size        = size,
            .bytes       = (pages != NULL) ? pages->bytes : (char *)base,
            .pages       = pages,
            .id          = double_new_id(),
            .context     = has_context ? double_context() : NULL,
            .device      = (pages != NULL) ? pages->properties.location.id : 0,
            .access      = (kind == DOUBLE_VMM) ? 0 :
                                                  CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
            .sync_memops = (kind == DOUBLE_MANAGED),
            .next        = mappings,
    };
    mappings = mapping;
    return mapping;
}

double_mapping_t *double_mappings(void)
{
    return mappings;
}

double_mapping_t *double_find(CUdeviceptr pointer)
{
    double_mapping_t *mapping = mappings;

    while ((mapping != NULL) && ((pointer - mapping->base) >= mapping->size)) {
        mapping = mapping->next;
    }

    return mapping;
}

void double_unmap(double_mapping_t *mapping)
{
    double_mapping_t **link = &mappings;

    double_drain();
    while (*link != mapping) {
        link = &(*link)->next;
    }

    *link = mapping->next;
    if ((mapping->kind != DOUBLE_VMM) &&
        (mapping->base != (uintptr_t)mapping->bytes)) {
        cuMemAddressFree(mapping->base, 0);
    }

    if (mapping->pages != NULL) {
        double_pages_put(mapping->pages);
    }

    free(mapping);
}

static CUresult double_alloc(double_kind_t kind, CUmemoryPool pool, size_t size,
                             CUdeviceptr *pointer_p)
{
    int on_host = (kind == DOUBLE_MANAGED) || (kind == DOUBLE_PINNED);
    double_mapping_t *mapping;
    double_pages_t *pages;

    DOUBLE_ENTER();
    double_disturb_capture();
    DOUBLE_VALID(size > 0);
    DOUBLE_NEED(size <= (DOUBLE_TOTAL - used), OUT_OF_MEMORY);
    pages   = double_pages_open(double_context()->device, -1, 0,
                                DOUBLE_ROUND(size, DOUBLE_PAGE));
    mapping = double_map(kind, pages, on_host ? (uintptr_t)pages->bytes : 0,
                         size);
    mapping->pool = pool;
    *pointer_p    = mapping->base;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *pointer_p, size_t size)
{
    return double_alloc(DOUBLE_MALLOC, NULL, size, pointer_p);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer_p, size_t size, unsigned flags)
{
    return double_alloc(DOUBLE_MANAGED, NULL, size, pointer_p);
}

CUresult cuMemHostAlloc(void **pointer_p, size_t size, unsigned flags)
{
    return double_alloc(DOUBLE_PINNED, NULL, size, (CUdeviceptr *)pointer_p);
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer_p, size_t size,
                                 CUmemoryPool pool, CUstream stream)
{
    return double_alloc(DOUBLE_POOL, pool, size, pointer_p);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer_p, size_t size, CUstream stream)
{
    static struct CUmemPoolHandle_st pool;

    return double_alloc(DOUBLE_POOL, &pool, size, pointer_p);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool_p, const CUmemPoolProps *properties)
{
    *pool_p  = malloc(sizeof(**pool_p));
    **pool_p = (struct CUmemPoolHandle_st){properties->location.id,
                                           properties->handleTypes};
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    free(pool);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags)
{
    DOUBLE_ENTER();
    DOUBLE_NEED(double_find((uintptr_t)address) == NULL,
                HOST_MEMORY_ALREADY_REGISTERED);
    double_map(DOUBLE_REGISTERED, NULL, (uintptr_t)address, size);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr pointer)
{
    double_mapping_t *mapping;

    double_wait_for_holds(1);
    DOUBLE_ENTER();
    double_wait_for_kernel();
    double_disturb_capture();
    mapping = double_find(pointer);
    DOUBLE_VALID((mapping != NULL) && (mapping->base == pointer));
    double_unmap(mapping);
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *address)
{
    return cuMemFree((uintptr_t)address);
}

CUresult cuMemHostUnregister(void *address)
{
    return cuMemFree((uintptr_t)address);
}

/* Counts what this process holds, imports included. */
CUresult cuMemGetInfo(size_t *free_p, size_t *total_p)
{
    DOUBLE_ENTER();
    *free_p  = DOUBLE_TOTAL - used;
    *total_p = DOUBLE_TOTAL;
    return CUDA_SUCCESS;
}

static unsigned long long
double_range_attribute(const double_mapping_t *mapping, CUdeviceptr pointer,
                       int size)
{
    const struct double_range *range = double_range_at(pointer);

    if ((mapping != NULL) && (mapping->kind != DOUBLE_VMM)) {
        return size ? mapping->size : mapping->base;
    }

    return (range == NULL) ? 0 : (size ? range->size : range->base);
}

static unsigned long long double_attribute(const double_mapping_t *mapping,
                                           CUdeviceptr pointer,
                                           CUpointer_attribute attribute)
{
    double_kind_t kind = mapping->kind;
    int is_host        = (kind == DOUBLE_PINNED) || (kind == DOUBLE_REGISTERED);
    int current        = (double_context() != NULL);

    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        return (uintptr_t)mapping->context;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return is_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        return (current && (mapping->access != 0)) ? pointer : 0;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        return (is_host || (kind == DOUBLE_MANAGED)) ? pointer : 0;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        return mapping->sync_memops;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        return mapping->id;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return kind == DOUBLE_MANAGED;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        return mapping->device;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
        return kind == DOUBLE_MALLOC;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        return 1;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        return (kind == DOUBLE_POOL) ?
                       mapping->pool->handle_types :
               (kind == DOUBLE_VMM) ?
                       mapping->pages->properties.requestedHandleTypes :
                       0;
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return (current || (kind != DOUBLE_VMM)) ? mapping->access : 0;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        return (uintptr_t)mapping->pool;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        return (mapping->pages != NULL) ? mapping->pages->size : mapping->size;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        return mapping->base;
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        return (mapping->pages != NULL) ? mapping->pages->id : mapping->id;
    default:
        return 0;
    }
}

static size_t double_attribute_size(CUpointer_attribute attribute)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
    case CU_POINTER_ATTRIBUTE_MAPPED:
    case CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE:
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
        return sizeof(unsigned);
    default:
        return sizeof(unsigned long long);
    }
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                void **outputs, CUdeviceptr pointer)
{
    const double_mapping_t *mapping;
    unsigned long long value;
    unsigned i;

    DOUBLE_LOCK();
    DOUBLE_NEED(double_started(), NOT_INITIALIZED);
    mapping = double_find(pointer);
    for (i = 0; i < count; ++i) {
        if ((attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) ||
            (attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)) {
            value = double_range_attribute(
                    mapping, pointer,
                    attributes[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE);
        } else if (mapping != NULL) {
            value = double_attribute(mapping, pointer, attributes[i]);
        } else if (attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
            value = CU_DEVICE_INVALID;
        } else {
            value = (attributes[i] == CU_POINTER_ATTRIBUTE_HOST_POINTER) ?
                            pointer :
                            0;
        }

        memcpy(outputs[i], &value, double_attribute_size(attributes[i]));
    }

    return CUDA_SUCCESS;
}

CUresult cuPointerSetAttribute(const void *value, CUpointer_attribute attribute,
                               CUdeviceptr pointer)
{
    double_mapping_t *mapping;

    DOUBLE_LOCK();
    mapping = double_find(pointer);
    DOUBLE_VALID((mapping != NULL) &&
                 (attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS));
    DOUBLE_NEED(mapping->kind != DOUBLE_VMM, NOT_SUPPORTED);
    mapping->sync_memops = *(const int *)value;
    return CUDA_SUCCESS;
}
