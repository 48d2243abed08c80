/*
 * Allocating, filling and reading each kind of CUDA memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"

#include "common/device.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static int device_ordinal(void)
{
    const char *setting = getenv("TEST_CUDA_DEVICE");

    return (setting != NULL) ? (int)strtol(setting, NULL, 10) : 0;
}

CUcontext test_cuda_start(void)
{
    CUcontext context;
    CUdevice device;

    test_cu(cuInit(0));
    test_cu(cuDeviceGet(&device, device_ordinal()));
    test_cu(cuDevicePrimaryCtxRetain(&context, device));
    test_cu(cuCtxSetCurrent(context));
    return context;
}

int test_cuda_is_double(void)
{
    return getenv("CUDA_DOUBLE") != NULL;
}

int test_cuda_is_ours(void)
{
    const char *setting = getenv("UCX_VK_RDMA_CUDA");

    return !test_beside_stock() ||
           ((setting != NULL) && (strcmp(setting, "on") == 0));
}

void test_cuda_need_ours(const char *reason)
{
    if (!test_cuda_is_ours()) {
        test_skip("UCX's own transports %s", reason);
    }
}

int test_cuda_can_send(const test_kind_t *kind)
{
    return test_cuda_is_ours() || (kind != &test_external);
}

void test_cuda_expect_direct(const test_counters_t *moved, size_t length)
{
    test_expect_zero_copy(moved, test_cuda_is_ours() ? length : 0);
}

CUmemGenericAllocationHandle
test_cuda_create(size_t size, CUmemAllocationProp how)
{
    CUmemGenericAllocationHandle handle;

    how.type          = CU_MEM_ALLOCATION_TYPE_PINNED;
    how.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    how.location.id   = device_ordinal();
    test_cu(cuMemCreate(&handle, size, &how, 0));
    return handle;
}

void test_cuda_protect(CUdeviceptr pointer, size_t size,
                       CUmemAccess_flags flags)
{
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, device_ordinal()},
                              flags};

    test_cu(cuMemSetAccess(pointer, size, &access, 1));
}

void test_cuda_map(CUdeviceptr pointer, size_t size, CUmemAllocationProp how)
{
    CUmemGenericAllocationHandle handle = test_cuda_create(size, how);

    test_cu(cuMemMap(pointer, size, 0, handle, 0));
    test_cu(cuMemRelease(handle));
    test_cuda_protect(pointer, size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}

static void nic_wrote(void *device_p)
{
    void (*tell)(int) = dlsym(RTLD_DEFAULT, "cuda_double_nic_wrote");

    tell(*(int *)device_p);
}

void test_cuda_nic_wrote(test_node_t *node, int device)
{
    TEST_CALL(node, nic_wrote, &device);
}

/* Start an allocator; it stores the pointer where this returns. */
static CUdeviceptr *pointer_of(test_buffer_t *buffer)
{
    test_cuda_start();
    return (CUdeviceptr *)&buffer->address;
}

static void alloc_malloc(test_buffer_t *buffer)
{
    test_cu(cuMemAlloc(pointer_of(buffer), buffer->size));
}

static void alloc_managed(test_buffer_t *buffer)
{
    test_cu(cuMemAllocManaged(pointer_of(buffer), buffer->size,
                              CU_MEM_ATTACH_GLOBAL));
}

static void alloc_pinned(test_buffer_t *buffer)
{
    test_cu(cuMemHostAlloc((void **)pointer_of(buffer), buffer->size, 0));
}

static void alloc_pool(test_buffer_t *buffer)
{
    test_cu(cuMemAllocAsync(pointer_of(buffer), buffer->size, NULL));
    test_cu(cuCtxSynchronize());
}

static void alloc_shared_pool(test_buffer_t *buffer)
{
    CUdeviceptr *pointer_p    = pointer_of(buffer);
    CUmemPoolProps properties = {
            .allocType   = CU_MEM_ALLOCATION_TYPE_PINNED,
            .handleTypes = TEST_CUDA_FD,
            .location    = {CU_MEM_LOCATION_TYPE_DEVICE, device_ordinal()},
    };
    static CUmemoryPool pool;

    if (pool == NULL) {
        test_cu(cuMemPoolCreate(&pool, &properties));
    }

    test_cu(cuMemAllocFromPoolAsync(pointer_p, buffer->size, pool, NULL));
    test_cu(cuCtxSynchronize());
}

static size_t mapped_size(const test_buffer_t *buffer)
{
    return (buffer->size + TEST_CUDA_PAGE - 1) & ~(TEST_CUDA_PAGE - 1);
}

static void alloc_mapped(test_buffer_t *buffer, size_t handle_size,
                         CUmemAllocationHandleType types)
{
    CUdeviceptr *pointer_p = pointer_of(buffer);
    size_t offset;

    test_cu(cuMemAddressReserve(pointer_p, mapped_size(buffer), 0, 0, 0));
    for (offset = 0; offset < buffer->size; offset += handle_size) {
        test_cuda_map(*pointer_p + offset, handle_size,
                      (CUmemAllocationProp){.requestedHandleTypes = types});
    }
}

static void alloc_vmm(test_buffer_t *buffer)
{
    alloc_mapped(buffer, mapped_size(buffer), CU_MEM_HANDLE_TYPE_NONE);
}

static void alloc_shared_vmm(test_buffer_t *buffer)
{
    alloc_mapped(buffer, mapped_size(buffer), TEST_CUDA_FD);
}

static void alloc_many_handles(test_buffer_t *buffer)
{
    alloc_mapped(buffer, TEST_CUDA_PAGE, TEST_CUDA_FD);
}

static void alloc_external(test_buffer_t *buffer)
{
    CUDA_EXTERNAL_MEMORY_BUFFER_DESC range = {.size = buffer->size};
    CUDA_EXTERNAL_MEMORY_HANDLE_DESC file  = {
             .type = CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
    };
    CUdeviceptr *pointer_p = pointer_of(buffer);
    vkrdma_vk_fd_params_t exported;
    CUexternalMemory external;
    test_vk_memory_t memory;

    test_vk_memory_create(&memory, buffer->size, TEST_VK_EXPORTABLE);
    exported       = test_vk_memory_export(&memory);
    file.handle.fd = exported.fd;
    file.size      = exported.size;
    test_cu(cuImportExternalMemory(&external, &file));
    test_cu(cuExternalMemoryGetMappedBuffer(pointer_p, external, &range));
    test_vk_memory_destroy(&memory);
    buffer->state = external;
}

static void free_linear(test_buffer_t *buffer)
{
    test_cu(cuMemFree(*pointer_of(buffer)));
}

static void free_pinned(test_buffer_t *buffer)
{
    test_cu(cuMemFreeHost(buffer->address));
}

static void free_mapped(test_buffer_t *buffer)
{
    test_cu(cuMemUnmap(*pointer_of(buffer), mapped_size(buffer)));
    test_cu(cuMemAddressFree(*pointer_of(buffer), mapped_size(buffer)));
}

static void free_external(test_buffer_t *buffer)
{
    free_linear(buffer);
    test_cu(cuDestroyExternalMemory(buffer->state));
}

static void write_bytes(const test_buffer_t *buffer, size_t offset,
                        const void *data, size_t length)
{
    test_cu(cuMemcpyHtoD((uintptr_t)buffer->address + offset, data, length));
    test_cu(cuCtxSynchronize());
}

static void read_bytes(const test_buffer_t *buffer, size_t offset, void *data,
                       size_t length)
{
    test_cu(cuMemcpyDtoH(data, (uintptr_t)buffer->address + offset, length));
}

#define KIND(_name, _free, _kind, _peer_route, _has_dmabuf, _type, ...) \
    const test_kind_t test_##_name = { \
            {#_name, alloc_##_name, free_##_free, write_bytes, read_bytes}, \
            VKRDMA_KIND_CUDA_##_kind, \
            VKRDMA_PEER_ROUTE_##_peer_route, \
            _has_dmabuf, \
            {CU_MEMORYTYPE_##_type, __VA_ARGS__}, \
    }

KIND(malloc, linear, MALLOC, CUDA_IPC, 1, DEVICE, .has_context = 1,
     .legacy_ipc = 1, .gpudirect_rdma = 1);
KIND(pool, linear, POOL, STAGED, 1, DEVICE, .has_pool = 1);
KIND(shared_pool, linear, POOL, CUDA_POOL, 1, DEVICE, .has_pool = 1,
     .has_fd = 1);
KIND(vmm, mapped, VMM, STAGED, 1, DEVICE);
KIND(shared_vmm, mapped, VMM, FD, 1, DEVICE, .has_fd = 1);
KIND(many_handles, mapped, VMM, FD, 1, DEVICE, .has_fd = 1);
KIND(managed, linear, MANAGED, STAGED, 0, DEVICE, .has_context = 1,
     .is_managed = 1, .has_host_pointer = 1);
KIND(pinned, pinned, PINNED, STAGED, 0, HOST, .has_context = 1,
     .has_host_pointer = 1);
KIND(external, external, EXTERNAL, STAGED, 0, DEVICE, .has_context = 1);

const test_kind_t *const test_kinds[] = {
        &test_malloc,  &test_pool,       &test_shared_pool,
        &test_vmm,     &test_shared_vmm, &test_many_handles,
        &test_managed, &test_pinned,     &test_external,
        NULL,
};
