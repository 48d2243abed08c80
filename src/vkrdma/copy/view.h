/*
 * Each engine opens its own view of a block on first use, from its handle.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VIEW_H_
#define VKRDMA_VIEW_H_

#include "copy/engine.h"

typedef struct vkrdma_views {
    void *_Atomic of[VKRDMA_ENGINE_LAST];
    atomic_uint refused; /* VKRDMA_BIT(engine) of those that cannot reach it */
} vkrdma_views_t;

static inline vkrdma_views_t *vkrdma_views(const vkrdma_block_t *block)
{
    return VKRDMA_BLOCK_STATE(block, VKRDMA_SLOT_VIEWS, vkrdma_views_t);
}

/* Prepare an engine for a block, and take the block's lock. */
void vkrdma_view_lock(vkrdma_block_t *block, vkrdma_engine_t engine);

/* Open an engine's view, unless it is open. The caller holds that lock. */
ucs_status_t vkrdma_view_attach(vkrdma_block_t *block, vkrdma_engine_t engine);

/* An engine's view, which lasts as long as the block. The CPU window, whose
 * views can be evicted, has cpu_window.h instead. */
ucs_status_t
vkrdma_block_view(vkrdma_block_t *block, vkrdma_engine_t engine, void **view_p);

#endif
