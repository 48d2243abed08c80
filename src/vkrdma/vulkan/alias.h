/*
 * Imports that NVIDIA's driver allows but the Vulkan specification does not
 * promise.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_ALIAS_H_
#define VKRDMA_VK_ALIAS_H_

#include "mem/block.h"
#include "vulkan/physical.h"

typedef enum {
    VKRDMA_VK_ALIAS_UNDEDICATED, /* Dedicated memory, for any buffer */
    VKRDMA_VK_ALIAS_WINDOW,      /* Video memory, as another type of it */
    VKRDMA_VK_ALIAS_CUDA,        /* CUDA's fd, as Vulkan's */
    VKRDMA_VK_ALIAS_LAST
} vkrdma_vk_alias_t;

/* UCS_OK only on that driver, with UCX_VK_RDMA_ALIAS, and once a self-test has
 * compared the bytes. UCS_ERR_UNSUPPORTED is final; a shortage is not. */
ucs_status_t vkrdma_vk_alias_verdict(const vkrdma_vk_physical_t *physical,
                                     vkrdma_vk_alias_t alias);

/* These run self-tests, which take milliseconds, so no block may be locked. */

/* Whether an alias works. */
int vkrdma_vk_may_alias(const vkrdma_vk_physical_t *physical,
                        vkrdma_vk_alias_t alias);

/* Get the verdicts that an import of this block may need. */
void vkrdma_vk_alias_prepare(vkrdma_block_t *block);

#endif
