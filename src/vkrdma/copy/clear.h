/*
 * Filling the library's own Vulkan memory with zeros.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CLEAR_H_
#define VKRDMA_CLEAR_H_

#include "mem/block.h"

/* Clear a range and wait. The offset and the length are multiples of 4. */
ucs_status_t vkrdma_clear(vkrdma_block_t *block, size_t offset, size_t length);

#endif
