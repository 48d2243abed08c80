/*
 * Copies to and from write-combined memory, such as a mapping of video memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_WC_H_
#define VKRDMA_WC_H_

#include "copy/layout.h"

/* May read, but not copy, the rest of the first and last 64-byte lines. */
void vkrdma_wc_read(void *dst, const void *src, size_t length);

/* The bytes have left the CPU when it returns. */
void vkrdma_wc_write(void *dst, const void *src, size_t length);

/* Both sides are write-combined. */
void vkrdma_wc_move(void *dst, const void *src, size_t length);

/* As those of layout.h, where the strided side is write-combined. */
void vkrdma_wc_gather(void *packed, const void *origin,
                      const vkrdma_layout_t *layout, size_t position,
                      size_t length);
void vkrdma_wc_scatter(void *origin, const void *packed,
                       const vkrdma_layout_t *layout, size_t position,
                       size_t length);

#endif
