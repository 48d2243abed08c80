/*
 * GPU memory for packed data and partial results. It is kept for reuse, since
 * allocating it, and a peer's import of it, cost more than a message.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SCRATCH_H_
#define VKRDMA_SCRATCH_H_

#include "mem/region.h"

typedef struct vkrdma_scratch {
    void *address;
    size_t length;
    vkrdma_span_t span;
    vkrdma_region_t *region; /* That its address had at first */
    ucs_list_link_t link;
} vkrdma_scratch_t;

/* Memory of the same driver and GPU as a block's; NULL if there is none to
 * have, or if too much is in use. */
VKRDMA_PRIVATE vkrdma_scratch_t *
vkrdma_scratch_get(const vkrdma_block_t *near, size_t length);

/* The same for the block at an address; NULL for the host. */
VKRDMA_PRIVATE vkrdma_scratch_t *
vkrdma_scratch_get_at(const void *near, size_t length);

VKRDMA_PRIVATE void vkrdma_scratch_put(vkrdma_scratch_t *scratch);

/* Free what is not in use. */
VKRDMA_PRIVATE void vkrdma_scratch_cleanup(void);

/* Such memory outside the pool. To free it, retire the span's region if it has
 * one, and put the span. It logs no error. */
ucs_status_t vkrdma_scratch_alloc(const vkrdma_block_t *near, size_t length,
                                  vkrdma_span_t *span, void **address_p);

static inline int
vkrdma_scratch_suits(const vkrdma_block_t *block, const vkrdma_block_t *near)
{
    return (block->gpu == near->gpu) && ((block->kind == VKRDMA_KIND_VULKAN) ==
                                         (near->kind == VKRDMA_KIND_VULKAN));
}

#endif
