/*
 * The self-tests of those imports.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/alias.h"

#include "core/config.h"
#include "core/driver.h"
#include "core/selftest.h"
#include "vulkan/own_block.h"

#include <unistd.h>

#define VKRDMA_VK_ALIAS_SIZE (2 * UCS_MBYTE)

enum {
    VKRDMA_VK_UNTESTED,
    VKRDMA_VK_TESTING,
    VKRDMA_VK_PASSED,
    VKRDMA_VK_FAILED
};

/* Recursive: a test makes the very import that it tests. */
static pthread_mutex_t vkrdma_vk_alias_lock =
        PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static atomic_int vkrdma_vk_aliases[VKRDMA_GPU_MAX][VKRDMA_VK_ALIAS_LAST];

static int vkrdma_vk_alias_test_undedicated(vkrdma_block_t *block)
{
    vkrdma_handle_t handle = block->handle;
    vkrdma_block_t *twin;
    int fd, passed;

    handle.vulkan.dedicated_size = 0;
    if (block->ops->export_fd(block, &fd) != UCS_OK) {
        return 0;
    }

    if (vkrdma_block_from_handle(block->gpu, &handle, fd, &twin) != UCS_OK) {
        close(fd);
        return 0;
    }

    passed = vkrdma_selftest(block, VKRDMA_ENGINE_QUEUE, twin,
                             VKRDMA_ENGINE_QUEUE);
    vkrdma_block_put(twin);
    return passed;
}

/* Memory that is not dedicated may be compressed, so both sorts are tried. */
static int vkrdma_vk_alias_test_vulkan(vkrdma_gpu_t *gpu,
                                       vkrdma_vk_alias_t alias, int dedicated)
{
    vkrdma_vk_plan_t plan = {VKRDMA_VK_OPAQUE_FD,
                             VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, dedicated, 1};
    vkrdma_block_t *block;
    int passed;

    if (vkrdma_vk_block_allocate(gpu, &plan, VKRDMA_VK_ALIAS_SIZE, &block) !=
        UCS_OK) {
        return 0;
    }

    passed = (alias == VKRDMA_VK_ALIAS_WINDOW) ?
                     vkrdma_selftest(block, VKRDMA_ENGINE_QUEUE, block,
                                     VKRDMA_ENGINE_WINDOW) :
                     vkrdma_vk_alias_test_undedicated(block);
    vkrdma_block_put(block);
    return passed;
}

static int vkrdma_vk_alias_test_cuda(const vkrdma_vk_physical_t *physical)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];
    vkrdma_block_t *block;
    int passed;

    if ((cuda == NULL) || (cuda->alloc_scratch == NULL) ||
        (cuda->alloc_scratch(physical->gpu, VKRDMA_VK_ALIAS_SIZE, &block) !=
         UCS_OK)) {
        return 0;
    }

    passed = vkrdma_selftest(block, VKRDMA_ENGINE_STREAM, block,
                             VKRDMA_ENGINE_QUEUE) &&
             (!vkrdma_vk_may_alias(physical, VKRDMA_VK_ALIAS_WINDOW) ||
              vkrdma_selftest(block, VKRDMA_ENGINE_STREAM, block,
                              VKRDMA_ENGINE_WINDOW));
    vkrdma_block_put(block);
    return passed;
}

static int vkrdma_vk_alias_test(const vkrdma_vk_physical_t *physical,
                                vkrdma_vk_alias_t alias)
{
    static const char *const names[] = {
            [VKRDMA_VK_ALIAS_UNDEDICATED] = "sharing dedicated memory",
            [VKRDMA_VK_ALIAS_WINDOW]      = "mapping video memory",
            [VKRDMA_VK_ALIAS_CUDA]        = "importing CUDA memory into Vulkan",
    };
    int passed = (alias == VKRDMA_VK_ALIAS_CUDA) ?
                         vkrdma_vk_alias_test_cuda(physical) :
                         vkrdma_vk_alias_test_vulkan(physical->gpu, alias, 1);

    if (passed && (alias == VKRDMA_VK_ALIAS_WINDOW)) {
        passed = vkrdma_vk_alias_test_vulkan(physical->gpu, alias, 0);
    }

    vkrdma_log(passed ? UCS_LOG_LEVEL_DEBUG : UCS_LOG_LEVEL_DIAG,
               "%s: the self-test of %s %s", physical->gpu->name, names[alias],
               passed ? "passed" : "failed, so a slower way is used");
    return passed;
}

int vkrdma_vk_may_alias(const vkrdma_vk_physical_t *physical,
                        vkrdma_vk_alias_t alias)
{
    atomic_int *state = &vkrdma_vk_aliases[physical->gpu->index][alias];
    int allowed;

    if (!vkrdma_config.alias || !vkrdma_vk_is_nvidia(physical)) {
        return 0;
    }

    if (*state >= VKRDMA_VK_PASSED) {
        return *state == VKRDMA_VK_PASSED;
    }

    pthread_mutex_lock(&vkrdma_vk_alias_lock);
    if (*state == VKRDMA_VK_UNTESTED) {
        *state = VKRDMA_VK_TESTING;
        *state = vkrdma_vk_alias_test(physical, alias) ? VKRDMA_VK_PASSED :
                                                         VKRDMA_VK_FAILED;
    }
    allowed = (*state != VKRDMA_VK_FAILED);
    pthread_mutex_unlock(&vkrdma_vk_alias_lock);
    return allowed;
}
