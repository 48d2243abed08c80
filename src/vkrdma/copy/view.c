/*
 * Opening and closing views.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/view.h"

#include "base/service.h"

const vkrdma_engine_ops_t *vkrdma_engines[VKRDMA_ENGINE_LAST];

static void vkrdma_view_close_all(vkrdma_block_t *block)
{
    const vkrdma_views_t *views = vkrdma_views(block);
    unsigned engine;

    for (engine = 0; engine < VKRDMA_ENGINE_LAST; ++engine) {
        if (views->of[engine] != NULL) {
            vkrdma_engines[engine]->detach(block, views->of[engine]);
        }
    }
}

void vkrdma_view_lock(vkrdma_block_t *block, vkrdma_engine_t engine)
{
    if ((vkrdma_engines[engine] != NULL) &&
        (vkrdma_engines[engine]->prepare != NULL)) {
        vkrdma_engines[engine]->prepare(block);
    }
    vkrdma_lock(&block->lock);
}

ucs_status_t vkrdma_view_attach(vkrdma_block_t *block, vkrdma_engine_t engine)
{
    static atomic_int has_run[VKRDMA_ENGINE_LAST];
    vkrdma_views_t *views = vkrdma_views(block);
    ucs_status_t status   = UCS_ERR_UNSUPPORTED;
    void *view;

    if (views->of[engine] != NULL) {
        return UCS_OK;
    } else if (vkrdma_engines[engine] != NULL) {
        status = vkrdma_engines[engine]->attach(block, &view);
    }

    if (status == UCS_OK) {
        views->of[engine]                       = view;
        block->slots[VKRDMA_SLOT_VIEWS].release = vkrdma_view_close_all;
        /* The service thread closes views, and may be older than the driver. */
        if (!atomic_exchange(&has_run[engine], 1)) {
            vkrdma_service_stop_first();
        }
    } else if (status == UCS_ERR_UNSUPPORTED) {
        views->refused |= VKRDMA_BIT(engine);
    }
    return status;
}

ucs_status_t
vkrdma_block_view(vkrdma_block_t *block, vkrdma_engine_t engine, void **view_p)
{
    const vkrdma_views_t *views = vkrdma_views(block);
    ucs_status_t status;

    if (ucs_unlikely(views->of[engine] == NULL)) {
        if (views->refused & VKRDMA_BIT(engine)) {
            return UCS_ERR_UNSUPPORTED;
        }

        vkrdma_view_lock(block, engine);
        status = vkrdma_view_attach(block, engine);
        vkrdma_unlock(&block->lock);
        if (status != UCS_OK) {
            return status;
        }
    }

    *view_p = views->of[engine];
    return UCS_OK;
}
