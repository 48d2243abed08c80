/*
 * Blocks whose memory is on the library's own device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_OWN_BLOCK_H_
#define VKRDMA_VK_OWN_BLOCK_H_

#include "vulkan/memory.h"

/* None of these logs an error. */

ucs_status_t vkrdma_vk_block_allocate(vkrdma_gpu_t *gpu,
                                      const vkrdma_vk_plan_t *plan, size_t size,
                                      vkrdma_block_t **block_p);

/* The queue engine's alloc_bounce and pin. */
ucs_status_t vkrdma_vk_block_alloc_bounce(vkrdma_gpu_t *gpu, size_t size,
                                          vkrdma_block_t **block_p);
ucs_status_t vkrdma_vk_block_pin(vkrdma_gpu_t *gpu, void *address,
                                 size_t length, vkrdma_block_t **block_p);

/* The memory of such a block; NULL for any other. */
vkrdma_vk_memory_t *vkrdma_vk_block_memory(vkrdma_block_t *block);

#endif
