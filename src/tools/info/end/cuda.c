/*
 * A buffer from cuMemAlloc(), which the library first meets in a UCP call.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "end.h"

#include <ucs/sys/preprocessor.h>

#include <cuda.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

/* cuda.h turns a name into that of its latest version before it is quoted. */
#define INFO_CU_FIND(_name) \
    ((__typeof__(_name) *)dlsym(info_cu.library, UCS_PP_MAKE_STRING(_name)))
#define INFO_CU_TRY(_name, ...) \
    ((INFO_CU_FIND(_name) != NULL) ? INFO_CU_FIND(_name)(__VA_ARGS__) : \
                                     CUDA_ERROR_NOT_FOUND)
#define INFO_CU(_name, ...) \
    info_cu_require(INFO_CU_TRY(_name, __VA_ARGS__), #_name)

/* Writes a smooth pattern of pattern.c: a run for each block, and a word for
 * each thread. */
static const char info_cu_paint_ptx[] =
        ".version 6.0\n"
        ".target sm_50\n"
        ".address_size 64\n"
        ".visible .entry paint(.param .u64 base, .param .u32 seed,\n"
        "                      .param .u32 keep, .param .u32 ones) {\n"
        "  .reg .b32 run, word, x, y;\n"
        "  .reg .b64 p;\n"
        "  mov.u32 run, %ctaid.x;\n"
        "  ld.param.u32 x, [seed];\n"
        "  add.u32 x, x, run;\n"
        "  mul.lo.u32 x, x, 2654435761;\n"
        "  shr.u32 y, x, 15;\n"
        "  xor.b32 x, x, y;\n"
        "  mul.lo.u32 x, x, 2246822519;\n"
        "  shr.u32 y, x, 13;\n"
        "  xor.b32 x, x, y;\n"
        "  ld.param.u32 y, [keep];\n"
        "  and.b32 x, x, y;\n"
        "  ld.param.u32 y, [ones];\n"
        "  or.b32 x, x, y;\n"
        "  mov.u32 word, %tid.x;\n"
        "  mov.u32 y, %ntid.x;\n"
        "  mad.lo.u32 word, run, y, word;\n"
        "  ld.param.u64 p, [base];\n"
        "  mad.wide.u32 p, word, 4, p;\n"
        "  st.u32 [p], x;\n"
        "  ret;\n"
        "}\n";

static struct {
    void *library;
    CUfunction paint;
    CUdeviceptr buffer;
    void *staging;
} info_cu;


static void info_cu_require(CUresult result, const char *call)
{
    const char *name = "an unknown error";

    if (result != CUDA_SUCCESS) {
        (void)INFO_CU_TRY(cuGetErrorName, result, &name);
        info_give_up(call, name);
    }
}

static void info_cu_upload(size_t length)
{
    INFO_CU(cuMemcpyHtoD, info_cu.buffer, info_cu.staging, length);
    INFO_CU(cuCtxSynchronize);
}

static void info_cu_download(size_t length)
{
    INFO_CU(cuMemcpyDtoH, info_cu.staging, info_cu.buffer, length);
}

static void info_cu_paint(const info_pattern_t *pattern, size_t length)
{
    info_pattern_t copy = *pattern;
    void *arguments[]   = {&info_cu.buffer, &copy.seed, &copy.keep, &copy.set};

    INFO_CU(cuLaunchKernel, info_cu.paint, length / INFO_RUN_SIZE, 1, 1,
            INFO_RUN_SIZE / sizeof(uint32_t), 1, 1, 0, NULL, arguments, NULL);
    INFO_CU(cuCtxSynchronize);
}

static void info_cu_close(void)
{
    INFO_CU(cuMemFree, info_cu.buffer);
    free(info_cu.staging);
}

static CUdevice info_cu_find_device(void)
{
    CUdevice device;
    CUuuid uuid;
    int ordinal = 0;

    do {
        INFO_CU(cuDeviceGet, &device, ordinal++);
        INFO_CU(cuDeviceGetUuid, &uuid, device);
    } while (memcmp(&uuid, info_record->order.uuid, sizeof(uuid)) != 0);

    return device;
}

void info_cuda_open(info_memory_t *memory)
{
    CUcontext context;
    CUmodule module;

    info_cu.library = dlopen("libcuda.so.1", RTLD_NOW);
    if (info_cu.library == NULL) {
        info_give_up("dlopen", dlerror());
    }

    INFO_CU(cuInit, 0);
    INFO_CU(cuDevicePrimaryCtxRetain, &context, info_cu_find_device());
    INFO_CU(cuCtxSetCurrent, context);

    memory->staging = info_cu.staging = info_host_alloc(memory->size);
    memory->upload                    = info_cu_upload;
    memory->download                  = info_cu_download;
    memory->close                     = info_cu_close;

    /* A container may have the driver without its compiler */
    if (INFO_CU_TRY(cuModuleLoadData, &module, info_cu_paint_ptx) ==
        CUDA_SUCCESS) {
        INFO_CU(cuModuleGetFunction, &info_cu.paint, module, "paint");
        memory->paint = info_cu_paint;
    }

    INFO_CU(cuMemAlloc, &info_cu.buffer, memory->size);
    memory->address = (void *)info_cu.buffer;
}
