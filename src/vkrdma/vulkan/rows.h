/*
 * Packing and unpacking on a transfer queue.
 *
 * A copy between buffers has a region for each row. Only a copy to or from an
 * image takes a pitch, so many rows go to a sheet, an image that serves
 * nothing else, and from there to the other side.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_ROWS_H_
#define VKRDMA_VK_ROWS_H_

#include "copy/engine.h"
#include "vulkan/memory.h"

typedef struct vkrdma_vk_sheet {
    VkImage image;
    vkrdma_vk_memory_t memory;
} vkrdma_vk_sheet_t;

/* It starts as zeros, and each is made on first use. */
typedef struct vkrdma_vk_sheets {
    vkrdma_vk_sheet_t tall, wide;
} vkrdma_vk_sheets_t;

double vkrdma_vk_rows_cost(const vkrdma_op_t *op, const vkrdma_load_t *load);

/* Record a strided move, whose views are of the library's device. The caller
 * puts a barrier on both sides of it. */
void vkrdma_vk_rows_record(vkrdma_vk_own_t *own, vkrdma_vk_sheets_t *sheets,
                           VkCommandBuffer commands, const vkrdma_move_t *move);

void vkrdma_vk_sheets_free(vkrdma_vk_own_t *own, vkrdma_vk_sheets_t *sheets);

#endif
