/*
 * Loading the CUDA driver and converting its errors.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/loader.h"

#include "mem/region.h"

#include <dlfcn.h>

#define VKRDMA_CUDA_LIBRARY "libcuda.so.1"

/* The name is expanded first, so this is the versioned symbol of cuda.h. */
#define VKRDMA_CUDA_SYMBOL(_name) \
    {UCS_PP_MAKE_STRING(_name), (void **)&vkrdma_cuda._name},

vkrdma_cuda_api_t vkrdma_cuda;

static const struct {
    const char *name;
    void **function_p;
} vkrdma_cuda_symbols[] = {VKRDMA_CUDA_FUNCTIONS(VKRDMA_CUDA_SYMBOL){NULL}};

static void vkrdma_cuda_load_once(void)
{
    void *library = dlopen(VKRDMA_CUDA_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
    unsigned i;

    if (library == NULL) {
        vkrdma_debug("no CUDA driver: %s", dlerror());
        return;
    }

    for (i = 0; vkrdma_cuda_symbols[i].name != NULL; ++i) {
        *vkrdma_cuda_symbols[i].function_p = dlsym(library,
                                                   vkrdma_cuda_symbols[i].name);
        if (*vkrdma_cuda_symbols[i].function_p == NULL) {
            vkrdma_diag("CUDA is not used, since its driver lacks %s: install "
                        "a driver for CUDA 12.0 or later",
                        vkrdma_cuda_symbols[i].name);
            dlclose(library);
            return;
        }
    }

    vkrdma_cuda.cuCtxSetFlags = dlsym(library, "cuCtxSetFlags");
    vkrdma_cuda.library       = library;
    vkrdma_region_possible    = 1;
}

int vkrdma_cuda_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_cuda_load_once);
    return vkrdma_cuda.library != NULL;
}

ucs_status_t vkrdma_cuda_no_driver(const char *function)
{
    return vkrdma_fail(UCS_ERR_NO_DEVICE,
                       "%s: there is no working CUDA driver: install one for "
                       "CUDA 12.0 or later, so that " VKRDMA_CUDA_LIBRARY
                       " loads",
                       function);
}

ucs_status_t
vkrdma_cuda_failed(ucs_log_level_t level, const char *function, CUresult result)
{
    const char *name = NULL;
    ucs_status_t status;
    const char *cure;

    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        status = UCS_ERR_NO_MEMORY;
        cure   = "free some GPU memory";
        break;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NOT_PERMITTED:
        status = UCS_ERR_UNSUPPORTED;
        cure   = "this GPU or driver does not offer it";
        break;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_INVALID_HANDLE:
        status = UCS_ERR_INVALID_PARAM;
        cure   = "keep the memory allocated and mapped while it is in use";
        break;
    case CUDA_ERROR_ALREADY_MAPPED:
        status = UCS_ERR_ALREADY_EXISTS;
        cure   = "close the earlier mapping";
        break;
    default:
        status = UCS_ERR_IO_ERROR;
        cure   = "look for an earlier fault on the GPU";
        break;
    }

    vkrdma_cuda.cuGetErrorName(result, &name);
    vkrdma_log(level, "%s failed with %s: %s", function,
               (name != NULL) ? name : "an unknown error", cure);
    return status;
}
