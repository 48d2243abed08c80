/*
 * The byte tests for Vulkan's alias and for copies between two GPUs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/selftest.h"

#include "cuda/view.h"
#include "mem/driver.h"

#include <stdlib.h>
#include <string.h>

#define VKRDMA_CUDA_TEST_SIZE VKRDMA_CUDA_GRANULARITY

enum {
    VKRDMA_CUDA_UNTESTED,
    VKRDMA_CUDA_PASSED,
    VKRDMA_CUDA_FAILED
};

/* A test and its verdict. */
typedef struct vkrdma_cuda_trial {
    const char *name;
    int (*run)(vkrdma_cuda_device_t *a, vkrdma_cuda_device_t *b);
    vkrdma_lock_t lock;
    atomic_char verdicts[VKRDMA_GPU_MAX][VKRDMA_GPU_MAX];
} vkrdma_cuda_trial_t;

/* Write a pattern at "in", copy it on from "from" to "to" if those are not 0,
 * and compare what "out" shows. In a scope. */
static int vkrdma_cuda_bytes_cross(CUdeviceptr in, CUdeviceptr from,
                                   CUdeviceptr to, CUdeviceptr out)
{
    const size_t size = VKRDMA_CUDA_TEST_SIZE;
    uint64_t *words   = calloc(2, size);
    CUstream stream;
    int passed;
    size_t i;

    if ((words == NULL) ||
        (VKRDMA_CUDA_TRY(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING) !=
         UCS_OK)) {
        free(words);
        return 0;
    }

    for (i = 0; i < (size / sizeof(*words)); ++i) {
        words[i] = (in + i) * UINT64_C(0x9e3779b97f4a7c15);
    }

    passed = (VKRDMA_CUDA_TRY(cuMemcpyAsync, in, (uintptr_t)words, size,
                              stream) == UCS_OK) &&
             ((from == 0) || (VKRDMA_CUDA_TRY(cuMemcpyAsync, to, from, size,
                                              stream) == UCS_OK)) &&
             (VKRDMA_CUDA_TRY(cuMemcpyAsync, (uintptr_t)words + size, out, size,
                              stream) == UCS_OK);
    passed = (VKRDMA_CUDA_TRY(cuStreamSynchronize, stream) == UCS_OK) &&
             passed && (memcmp(words, (char *)words + size, size) == 0);

    VKRDMA_CUDA_TRY(cuStreamDestroy, stream);
    free(words);
    return passed;
}

static int
vkrdma_cuda_test_alias(vkrdma_cuda_device_t *device, vkrdma_cuda_device_t *same)
{
    const vkrdma_driver_t *vulkan = vkrdma_drivers[VKRDMA_DRIVER_VULKAN];
    int passed                    = 0;
    vkrdma_cuda_scope_t scope;
    vkrdma_cuda_view_t *view;
    vkrdma_block_t *block;
    CUdeviceptr alias;

    if ((vulkan == NULL) ||
        (vulkan->alloc_scratch(device->gpu, VKRDMA_CUDA_TEST_SIZE, &block) !=
         UCS_OK)) {
        return 0;
    }

    if ((vkrdma_block_view(block, VKRDMA_ENGINE_STREAM, (void **)&view) ==
         UCS_OK) &&
        (vkrdma_cuda_enter(device, &scope) == UCS_OK)) {
        passed = (vkrdma_cuda_view_alias(block, view, &alias) == UCS_OK) &&
                 vkrdma_cuda_bytes_cross(view->pointer, 0, 0, alias) &&
                 vkrdma_cuda_bytes_cross(alias, 0, 0, view->pointer);
        vkrdma_cuda_leave(&scope);
    }

    vkrdma_block_put(block);
    return passed;
}

/* Copy both ways from one device, to memory that the other's context made. */
static int
vkrdma_cuda_test_from(vkrdma_cuda_device_t *device, vkrdma_cuda_device_t *other)
{
    vkrdma_cuda_scope_t scope, other_scope;
    CUdeviceptr near, far;
    int passed = 0;

    if (vkrdma_cuda_enter(other, &other_scope) != UCS_OK) {
        return 0;
    }

    if (VKRDMA_CUDA_TRY(cuMemAlloc, &far, VKRDMA_CUDA_TEST_SIZE) != UCS_OK) {
        goto out;
    }

    if (vkrdma_cuda_enter(device, &scope) == UCS_OK) {
        /* It fails harmlessly if the application has enabled it. */
        VKRDMA_CUDA_TRY(cuCtxEnablePeerAccess, other->primary, 0);
        if (VKRDMA_CUDA_TRY(cuMemAlloc, &near, VKRDMA_CUDA_TEST_SIZE) ==
            UCS_OK) {
            passed = vkrdma_cuda_bytes_cross(near, near, far, far) &&
                     vkrdma_cuda_bytes_cross(far, far, near, near);
            VKRDMA_CUDA_TRY(cuMemFree, near);
        }

        vkrdma_cuda_leave(&scope);
    }

    VKRDMA_CUDA_TRY(cuMemFree, far);
out:
    vkrdma_cuda_leave(&other_scope);
    return passed;
}

static int
vkrdma_cuda_test_peers(vkrdma_cuda_device_t *a, vkrdma_cuda_device_t *b)
{
    return vkrdma_cuda_device_reaches(a, b) &&
           vkrdma_cuda_device_reaches(b, a) && vkrdma_cuda_test_from(a, b) &&
           vkrdma_cuda_test_from(b, a);
}

static int vkrdma_cuda_trial_passes(vkrdma_cuda_trial_t *trial,
                                    vkrdma_cuda_device_t *a,
                                    vkrdma_cuda_device_t *b)
{
    atomic_char *verdict = &trial->verdicts[ucs_min(a->ordinal, b->ordinal)]
                                           [ucs_max(a->ordinal, b->ordinal)];

    if (*verdict == VKRDMA_CUDA_UNTESTED) {
        vkrdma_lock(&trial->lock);
        if (*verdict == VKRDMA_CUDA_UNTESTED) {
            *verdict = trial->run(a, b) ? VKRDMA_CUDA_PASSED :
                                          VKRDMA_CUDA_FAILED;
            vkrdma_log((*verdict == VKRDMA_CUDA_PASSED) ? UCS_LOG_LEVEL_DEBUG :
                                                          UCS_LOG_LEVEL_DIAG,
                       "self-test of %s, CUDA device %d to %d: %s", trial->name,
                       a->ordinal, b->ordinal,
                       (*verdict == VKRDMA_CUDA_PASSED) ?
                               "passed" :
                               "failed, so host memory is used instead");
        }

        vkrdma_unlock(&trial->lock);
    }

    return *verdict == VKRDMA_CUDA_PASSED;
}

int vkrdma_cuda_alias_works(vkrdma_cuda_device_t *device)
{
    static vkrdma_cuda_trial_t trial = {"Vulkan memory as a CUDA handle",
                                        vkrdma_cuda_test_alias,
                                        VKRDMA_LOCK(SELFTEST)};

    return vkrdma_cuda_trial_passes(&trial, device, device);
}

int vkrdma_cuda_can_cross(vkrdma_gpu_t *a, vkrdma_gpu_t *b)
{
    static vkrdma_cuda_trial_t trial = {"peer access", vkrdma_cuda_test_peers,
                                        VKRDMA_LOCK(SELFTEST)};
    vkrdma_cuda_device_t *first      = vkrdma_cuda_device_of(a);
    vkrdma_cuda_device_t *second     = vkrdma_cuda_device_of(b);

    return (first != NULL) && (second != NULL) &&
           ((first == second) ||
            vkrdma_cuda_trial_passes(&trial, first, second));
}
