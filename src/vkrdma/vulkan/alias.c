/*
 * The self-tests of the imports that only NVIDIA's driver allows.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/alias.h"

#include "base/config.h"
#include "base/retry.h"
#include "copy/selftest.h"
#include "mem/driver.h"
#include "vulkan/own_block.h"

#include <unistd.h>

#define VKRDMA_VK_ALIAS_SIZE (2 * UCS_MBYTE)

enum {
    VKRDMA_VK_UNTESTED,
    VKRDMA_VK_PASSED,
    VKRDMA_VK_FAILED
};

typedef struct {
    atomic_int state;
    _Atomic ucs_status_t shortage; /* That kept the last test from a verdict */
    vkrdma_retry_t retry;
} vkrdma_vk_alias_test_t;

/* The test that this thread runs. It makes the very import that it tests. */
static _Thread_local const vkrdma_vk_alias_test_t *vkrdma_vk_alias_running;

static vkrdma_lock_t vkrdma_vk_alias_lock = VKRDMA_LOCK(SELFTEST);
static vkrdma_vk_alias_test_t vkrdma_vk_aliases[VKRDMA_GPU_MAX]
                                               [VKRDMA_VK_ALIAS_LAST];

static ucs_status_t vkrdma_vk_alias_test_undedicated(vkrdma_block_t *block)
{
    vkrdma_handle_t handle = block->handle;
    vkrdma_block_t *twin;
    ucs_status_t status;
    int fd;

    status = block->ops->export_fd(block, &fd);
    if (status != UCS_OK) {
        return status;
    }

    handle.vulkan.dedicated_size = 0;
    status = vkrdma_block_from_handle(block->gpu, &handle, fd, &twin);
    if (status != UCS_OK) {
        close(fd);
        return status;
    }

    status = vkrdma_selftest(block, VKRDMA_ENGINE_QUEUE, twin,
                             VKRDMA_ENGINE_QUEUE);
    vkrdma_block_put(twin);
    return status;
}

static ucs_status_t vkrdma_vk_alias_test_vulkan(vkrdma_gpu_t *gpu,
                                                vkrdma_vk_alias_t alias,
                                                int dedicated)
{
    vkrdma_vk_plan_t plan = {VKRDMA_VK_OPAQUE_FD,
                             VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, dedicated, 1};
    vkrdma_block_t *block;
    ucs_status_t status;

    status = vkrdma_vk_block_allocate(gpu, &plan, VKRDMA_VK_ALIAS_SIZE, &block);
    if (status != UCS_OK) {
        return status;
    }

    status = (alias == VKRDMA_VK_ALIAS_WINDOW) ?
                     vkrdma_selftest(block, VKRDMA_ENGINE_QUEUE, block,
                                     VKRDMA_ENGINE_WINDOW) :
                     vkrdma_vk_alias_test_undedicated(block);
    vkrdma_block_put(block);
    return status;
}

static ucs_status_t
vkrdma_vk_alias_test_cuda(const vkrdma_vk_physical_t *physical)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];
    ucs_status_t status, window;
    vkrdma_block_t *block;

    if ((cuda == NULL) || (cuda->alloc_scratch == NULL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = cuda->alloc_scratch(physical->gpu, VKRDMA_VK_ALIAS_SIZE, &block);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_selftest(block, VKRDMA_ENGINE_STREAM, block,
                             VKRDMA_ENGINE_QUEUE);
    if (status == UCS_OK) {
        /* The window will be used on such memory too, unless it is refused. */
        window = vkrdma_vk_alias_verdict(physical, VKRDMA_VK_ALIAS_WINDOW);
        if (window == UCS_OK) {
            status = vkrdma_selftest(block, VKRDMA_ENGINE_STREAM, block,
                                     VKRDMA_ENGINE_WINDOW);
        } else if (window != UCS_ERR_UNSUPPORTED) {
            status = window;
        }
    }
    vkrdma_block_put(block);
    return status;
}

/* Returns the test's new state. */
static int vkrdma_vk_alias_test(const vkrdma_vk_physical_t *physical,
                                vkrdma_vk_alias_t alias,
                                vkrdma_vk_alias_test_t *test)
{
    static const char *const names[] = {
            [VKRDMA_VK_ALIAS_UNDEDICATED] = "sharing dedicated memory",
            [VKRDMA_VK_ALIAS_WINDOW]      = "mapping video memory",
            [VKRDMA_VK_ALIAS_CUDA]        = "importing CUDA memory into Vulkan",
    };
    vkrdma_gpu_t *gpu   = physical->gpu;
    ucs_status_t status = (alias == VKRDMA_VK_ALIAS_CUDA) ?
                                  vkrdma_vk_alias_test_cuda(physical) :
                                  vkrdma_vk_alias_test_vulkan(gpu, alias, 1);

    /* Memory that is not dedicated may be compressed, so it is tried too. */
    if ((status == UCS_OK) && (alias == VKRDMA_VK_ALIAS_WINDOW)) {
        status = vkrdma_vk_alias_test_vulkan(gpu, alias, 0);
    }

    if (status == UCS_OK) {
        vkrdma_debug("%s: the self-test of %s passed", gpu->name, names[alias]);
        return VKRDMA_VK_PASSED;
    }

    vkrdma_diag("%s: the self-test of %s failed (%s), so a slower way is used",
                gpu->name, names[alias], ucs_status_string(status));
    if (!vkrdma_is_shortage(status)) {
        return VKRDMA_VK_FAILED;
    }

    test->shortage = status;
    vkrdma_retry_postpone(&test->retry);
    return VKRDMA_VK_UNTESTED;
}

ucs_status_t vkrdma_vk_alias_verdict(const vkrdma_vk_physical_t *physical,
                                     vkrdma_vk_alias_t alias)
{
    const vkrdma_vk_alias_test_t *test =
            &vkrdma_vk_aliases[physical->gpu->index][alias];

    if (!vkrdma_config.alias || !vkrdma_vk_is_nvidia(physical) ||
        (test->state == VKRDMA_VK_FAILED)) {
        return UCS_ERR_UNSUPPORTED;
    } else if ((test->state == VKRDMA_VK_PASSED) ||
               (test == vkrdma_vk_alias_running)) {
        return UCS_OK;
    }
    return (test->shortage != UCS_OK) ? test->shortage : UCS_ERR_NO_MEMORY;
}

int vkrdma_vk_may_alias(const vkrdma_vk_physical_t *physical,
                        vkrdma_vk_alias_t alias)
{
    vkrdma_vk_alias_test_t *test =
            &vkrdma_vk_aliases[physical->gpu->index][alias];

    if (vkrdma_is_shortage(vkrdma_vk_alias_verdict(physical, alias)) &&
        (vkrdma_vk_alias_running == NULL)) {
        vkrdma_lock(&vkrdma_vk_alias_lock);
        if ((test->state == VKRDMA_VK_UNTESTED) &&
            vkrdma_retry_is_due(&test->retry)) {
            vkrdma_vk_alias_running = test;
            test->state = vkrdma_vk_alias_test(physical, alias, test);
            vkrdma_vk_alias_running = NULL;
        }
        vkrdma_unlock(&vkrdma_vk_alias_lock);
    }
    return vkrdma_vk_alias_verdict(physical, alias) == UCS_OK;
}

void vkrdma_vk_alias_prepare(vkrdma_block_t *block)
{
    int is_cuda = (block->handle.type == VKRDMA_HANDLE_CUDA_FD);
    const vkrdma_vk_physical_t *physical;

    if ((!is_cuda && (block->handle.type != VKRDMA_HANDLE_VULKAN_FD)) ||
        ((physical = vkrdma_vk_physical_of(block->gpu)) == NULL)) {
        return;
    }

    (void)vkrdma_vk_may_alias(physical, VKRDMA_VK_ALIAS_WINDOW);
    if (is_cuda) {
        (void)vkrdma_vk_may_alias(physical, VKRDMA_VK_ALIAS_CUDA);
    }
}
