/*
 * Blocking copies between any two layouts, here or in a peer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_STRIDED_H_
#define VKRDMA_STRIDED_H_

#include "copy/layout.h"
#include "mem/space.h"

typedef struct vkrdma_strided {
    vkrdma_place_t origin;
    const vkrdma_layout_t *layout; /* NULL for plain bytes */
} vkrdma_strided_t;

/* Copy the first "length" bytes of the data. Each side lies in one allocation,
 * or on the host. Nothing is written if a GPU's range is bad. */
VKRDMA_PRIVATE ucs_status_t vkrdma_strided_copy(vkrdma_strided_t dst,
                                                vkrdma_strided_t src,
                                                size_t length);

#endif
