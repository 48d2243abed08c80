/*
 * The blocking operations that the public header does not have.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MEMCPY_H_
#define VKRDMA_MEMCPY_H_

#include "mem/block.h"

/* Fill a range of the library's own Vulkan memory with zeros. The offset and
 * the length are multiples of 4. It needs no other memory on the GPU. */
ucs_status_t vkrdma_clear(vkrdma_block_t *block, size_t offset, size_t length);

#endif
