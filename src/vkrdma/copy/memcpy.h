/*
 * The blocking operations that the public header does not have.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MEMCPY_H_
#define VKRDMA_MEMCPY_H_

#include "copy/copier.h"

/* One of the copiers that are kept for any thread to use; NULL if there is no
 * memory. It has no "done", so its copies are VKRDMA_COPIER_UNREPORTED. */
VKRDMA_PRIVATE vkrdma_copier_t *vkrdma_copier_borrow(void);

/* It must have been flushed. */
VKRDMA_PRIVATE void vkrdma_copier_give_back(vkrdma_copier_t *copier);

/* Check a range as vkrdma_memcpy() does. *gpu_p is set if it is a GPU's. */
ucs_status_t
vkrdma_memcpy_check_range(const void *address, size_t length, int *gpu_p);

/* Fill a range of the library's own Vulkan memory with zeros. The offset and
 * the length are multiples of 4. It needs no other memory on the GPU. */
ucs_status_t vkrdma_clear(vkrdma_block_t *block, size_t offset, size_t length);

#endif
