/*
 * CUDA memory of every kind. The driver is loaded on first use.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <cuda.h>
#include <dlfcn.h>

/* The extra level lets cuda.h turn a name into that of its latest version */
#define CUDA_QUOTE(_name) #_name
#define CUDA_TRY(_function, ...) \
    ({ \
        static __typeof__(_function) *entry; \
        if (entry == NULL) { \
            entry = cuda_symbol(CUDA_QUOTE(_function)); \
        } \
        entry(__VA_ARGS__); \
    })
#define CUDA_CALL(_function, ...) \
    cuda_check(CUDA_TRY(_function, __VA_ARGS__), #_function)

/* Sets flags[0], then spins until flags[1] is set or the time has passed */
static const char cuda_busy_ptx[] =
        ".version 6.0\n.target sm_50\n.address_size 64\n"
        ".visible .entry busy(.param .u64 flags, .param .u64 ns) {\n"
        "  .reg .u64 p, end, now; .reg .u32 stop; .reg .pred go;\n"
        "  ld.param.u64 p, [flags];\n"
        "  ld.param.u64 end, [ns];\n"
        "  mov.u64 now, %globaltimer;\n"
        "  add.u64 end, end, now;\n"
        "  st.volatile.u32 [p], 1;\n"
        "again:\n"
        "  ld.volatile.u32 stop, [p+4];\n"
        "  mov.u64 now, %globaltimer;\n"
        "  setp.eq.u32 go, stop, 0;\n"
        "  setp.lt.and.u64 go, now, end, go;\n"
        "  @go bra again;\n"
        "  ret;\n"
        "}\n";

static struct {
    void *library;
    char name[BENCH_NAME_MAX];
    CUdevice device;
    CUstream stream, busy_stream;
    CUmemoryPool pool;
    CUfunction busy;
    void *scratch;
    volatile uint32_t *flags;
} cuda;

static void *cuda_symbol(const char *name)
{
    void *symbol = dlsym(cuda.library, name);

    if (symbol == NULL) {
        worker_quit(OUTCOME_ABSENT, "the CUDA driver has no %s", name);
    }

    return symbol;
}

static void cuda_check(CUresult result, const char *function)
{
    if (result != CUDA_SUCCESS) {
        worker_quit((result == CUDA_ERROR_NOT_SUPPORTED) ? OUTCOME_ABSENT :
                                                           OUTCOME_FAILED,
                    "%s returned CUresult %d", function, result);
    }
}

static const char *cuda_open(void)
{
    CUcontext context;

    if (cuda.library == NULL) {
        cuda.library = dlopen("libcuda.so.1", RTLD_NOW);
        if ((cuda.library == NULL) || (CUDA_TRY(cuInit, 0) != CUDA_SUCCESS)) {
            worker_quit(OUTCOME_NO_DRIVER, "there is no CUDA driver or GPU");
        }

        CUDA_CALL(cuDeviceGet, &cuda.device, bench_max(worker_role.gpu, 0));
        CUDA_CALL(cuDeviceGetName, cuda.name, sizeof(cuda.name), cuda.device);
        CUDA_CALL(cuDevicePrimaryCtxRetain, &context, cuda.device);
        CUDA_CALL(cuCtxSetCurrent, context);
        CUDA_CALL(cuStreamCreate, &cuda.stream, CU_STREAM_NON_BLOCKING);
        CUDA_CALL(cuMemHostAlloc, &cuda.scratch, BUFFER_SCRATCH, 0);
    }

    return cuda.name;
}

static void cuda_close(void)
{
    if (cuda.library != NULL) {
        CUDA_CALL(cuMemFreeHost, cuda.scratch);
        CUDA_CALL(cuStreamDestroy, cuda.stream);
    }
}

static CUdeviceptr cuda_alloc_vmm(size_t length, CUmemAllocationHandleType type)
{
    CUmemLocation location   = {.type = CU_MEM_LOCATION_TYPE_DEVICE,
                                .id   = cuda.device};
    CUmemAllocationProp prop = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .requestedHandleTypes = type,
                                .location             = location};
    CUmemAccessDesc access   = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr pointer;

    CUDA_CALL(cuMemCreate, &handle, length, &prop, 0);
    CUDA_CALL(cuMemAddressReserve, &pointer, length, 0, 0, 0);
    CUDA_CALL(cuMemMap, pointer, length, 0, handle, 0);
    CUDA_CALL(cuMemSetAccess, pointer, length, &access, 1);
    CUDA_CALL(cuMemRelease, handle);
    return pointer;
}

static CUmemoryPool cuda_shared_pool(void)
{
    CUmemPoolProps props = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .handleTypes =
                                    CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR};

    if (cuda.pool == NULL) {
        props.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
        props.location.id   = cuda.device;
        CUDA_CALL(cuMemPoolCreate, &cuda.pool, &props);
    }

    return cuda.pool;
}

static CUdeviceptr cuda_alloc_external(buffer_t *buffer)
{
    CUDA_EXTERNAL_MEMORY_HANDLE_DESC import = {
            .type      = CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
            .handle.fd = vulkan_alloc_exported(buffer),
            .size      = buffer->length};
    CUDA_EXTERNAL_MEMORY_BUFFER_DESC range = {.size = buffer->length};
    CUexternalMemory memory;
    CUdeviceptr pointer;

    CUDA_CALL(cuImportExternalMemory, &memory, &import);
    CUDA_CALL(cuExternalMemoryGetMappedBuffer, &pointer, memory, &range);
    buffer->handle = memory;
    return pointer;
}

static void cuda_alloc(buffer_t *buffer)
{
    size_t length = buffer->length;
    CUdeviceptr pointer;

    switch (buffer->kind) {
    case MEMORY_CUDA_VMM:
        pointer = cuda_alloc_vmm(length,
                                 CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
        break;
    case MEMORY_CUDA_VMM_PRIVATE:
        pointer = cuda_alloc_vmm(length, CU_MEM_HANDLE_TYPE_NONE);
        break;
    case MEMORY_CUDA_POOL:
        CUDA_CALL(cuMemAllocAsync, &pointer, length, cuda.stream);
        break;
    case MEMORY_CUDA_POOL_SHARED:
        CUDA_CALL(cuMemAllocFromPoolAsync, &pointer, length, cuda_shared_pool(),
                  cuda.stream);
        break;
    case MEMORY_CUDA_MANAGED:
        CUDA_CALL(cuMemAllocManaged, &pointer, length, CU_MEM_ATTACH_GLOBAL);
        break;
    case MEMORY_CUDA_PINNED:
        CUDA_CALL(cuMemHostAlloc, (void **)&buffer->address, length, 0);
        return;
    case MEMORY_CUDA_EXTERNAL:
        pointer = cuda_alloc_external(buffer);
        break;
    default:
        CUDA_CALL(cuMemAlloc, &pointer, length);
    }

    CUDA_CALL(cuStreamSynchronize, cuda.stream);
    buffer->address = (char *)(uintptr_t)pointer;
}

static void cuda_free(buffer_t *buffer)
{
    CUdeviceptr pointer = (uintptr_t)buffer->address;

    switch (buffer->kind) {
    case MEMORY_CUDA_VMM:
    case MEMORY_CUDA_VMM_PRIVATE:
        CUDA_CALL(cuMemUnmap, pointer, buffer->length);
        CUDA_CALL(cuMemAddressFree, pointer, buffer->length);
        break;
    case MEMORY_CUDA_POOL:
    case MEMORY_CUDA_POOL_SHARED:
        CUDA_CALL(cuMemFreeAsync, pointer, cuda.stream);
        CUDA_CALL(cuStreamSynchronize, cuda.stream);
        break;
    case MEMORY_CUDA_PINNED:
        CUDA_CALL(cuMemFreeHost, buffer->address);
        break;
    default:
        CUDA_CALL(cuMemFree, pointer);
    }

    if (buffer->kind == MEMORY_CUDA_EXTERNAL) {
        CUDA_CALL(cuDestroyExternalMemory, buffer->handle);
        gpu_buffer_destroy(vulkan_gpu(), &buffer->vulkan);
    }
}

static void *cuda_scratch(void)
{
    return cuda.scratch;
}

static void cuda_enqueue(void *dst, const void *src, size_t length)
{
    CUDA_CALL(cuMemcpyAsync, (uintptr_t)dst, (uintptr_t)src, length,
              cuda.stream);
}

static void cuda_write(const buffer_t *buffer, size_t offset, size_t length)
{
    cuda_enqueue(buffer->address + offset, cuda.scratch, length);
    CUDA_CALL(cuStreamSynchronize, cuda.stream);
}

static void cuda_read(const buffer_t *buffer, size_t offset, size_t length)
{
    cuda_enqueue(cuda.scratch, buffer->address + offset, length);
    CUDA_CALL(cuStreamSynchronize, cuda.stream);
}

static void cuda_copy(traffic_t *traffic, unsigned count, unsigned method)
{
    while (count-- > 0) {
        cuda_enqueue(traffic->recv.address + traffic_next_recv(traffic),
                     traffic->send.address + traffic_next_send(traffic),
                     traffic->bytes);
    }

    CUDA_CALL(cuStreamSynchronize, cuda.stream);
}

static int cuda_is_busy(void)
{
    return CUDA_TRY(cuStreamQuery, cuda.busy_stream) == CUDA_ERROR_NOT_READY;
}

static const char *cuda_busy_prepare(void)
{
    CUmodule module;

    if (cuda.busy == NULL) {
        if ((dlsym(cuda.library, "cuModuleLoadData") == NULL) ||
            (CUDA_TRY(cuModuleLoadData, &module, cuda_busy_ptx) !=
             CUDA_SUCCESS)) {
            return "this CUDA driver cannot compile a kernel";
        }

        CUDA_CALL(cuModuleGetFunction, &cuda.busy, module, "busy");
        CUDA_CALL(cuStreamCreate, &cuda.busy_stream, CU_STREAM_NON_BLOCKING);
        CUDA_CALL(cuMemHostAlloc, (void **)&cuda.flags, 2 * sizeof(*cuda.flags),
                  CU_MEMHOSTALLOC_DEVICEMAP);
    }

    return NULL;
}

static void cuda_busy_start(void)
{
    uint64_t ns       = (uint64_t)(1e9 * BUSY_SECONDS);
    void *arguments[] = {(void *)&cuda.flags, &ns};
    unsigned turns    = 0;

    cuda.flags[0] = cuda.flags[1] = 0;
    CUDA_CALL(cuLaunchKernel, cuda.busy, 1, 1, 1, 1, 1, 1, 0, cuda.busy_stream,
              arguments, NULL);
    while (!cuda.flags[0] && cuda_is_busy()) {
        worker_idle(&turns);
    }
}

static int cuda_busy_stop(void)
{
    int lasted = cuda_is_busy();

    cuda.flags[1] = 1;
    CUDA_CALL(cuStreamSynchronize, cuda.busy_stream);
    return lasted;
}

const memory_ops_t cuda_ops = {.open         = cuda_open,
                               .close        = cuda_close,
                               .alloc        = cuda_alloc,
                               .free         = cuda_free,
                               .scratch      = cuda_scratch,
                               .write        = cuda_write,
                               .read         = cuda_read,
                               .copy         = cuda_copy,
                               .copy_methods = {"cuMemcpyAsync"},
                               .busy_prepare = cuda_busy_prepare,
                               .busy_start   = cuda_busy_start,
                               .busy_stop    = cuda_busy_stop};
