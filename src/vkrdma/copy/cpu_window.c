/*
 * Mapping and evicting blocks in the CPU window.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/cpu_window.h"

#include "base/config.h"
#include "copy/wc.h"

#include <ucs/sys/string.h>

#include <limits.h>
#include <sched.h>
#include <string.h>

/* Added to the count of users while a block is being unmapped */
#define VKRDMA_CPU_WINDOW_EVICTING (INT_MIN / 2)

/* Mapping costs about as much as this many copies by another engine. */
#define VKRDMA_CPU_WINDOW_PAUSE 256

/* Seconds that a copy with no other engine waits for others to end */
#define VKRDMA_CPU_WINDOW_PATIENCE 10

typedef struct {
    atomic_size_t mapped; /* Or being mapped */
    size_t limit;         /* 0 until a view has told it */
} vkrdma_cpu_window_budget_t;

static pthread_mutex_t vkrdma_cpu_window_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(vkrdma_cpu_window_blocks);
static vkrdma_cpu_window_budget_t vkrdma_cpu_window_budgets[VKRDMA_GPU_MAX];

static void vkrdma_cpu_window_unlist(vkrdma_block_t *block)
{
    vkrdma_cpu_window_budgets[block->gpu->index].mapped -= block->size;
    ucs_list_del(&block->window.link);
    ucs_list_head_init(&block->window.link);
}

void vkrdma_cpu_window_forget(vkrdma_block_t *block)
{
    pthread_mutex_lock(&vkrdma_cpu_window_lock);
    if (!ucs_list_is_empty(&block->window.link)) {
        vkrdma_cpu_window_unlist(block);
    }
    pthread_mutex_unlock(&vkrdma_cpu_window_lock);
}

static void vkrdma_cpu_window_try_evict(vkrdma_block_t *block)
{
    int idle = 0;

    if (pthread_mutex_trylock(&block->lock) != 0) {
        return;
    }

    if (atomic_compare_exchange_strong(&block->window.users, &idle,
                                       VKRDMA_CPU_WINDOW_EVICTING)) {
        vkrdma_cpu_window_unlist(block);
        vkrdma_engines[VKRDMA_ENGINE_WINDOW]->detach(
                block,
                atomic_exchange(&block->views[VKRDMA_ENGINE_WINDOW], NULL));
        block->window.users -= VKRDMA_CPU_WINDOW_EVICTING;
    }
    pthread_mutex_unlock(&block->lock);
}

/* Unmap blocks that were not used since the last call until at most "target"
 * bytes are mapped. Sparing the others keeps a large working set from
 * thrashing: what does not fit goes to another engine. */
static int vkrdma_cpu_window_shrink(const vkrdma_gpu_t *gpu, size_t target)
{
    const vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[gpu->index];
    vkrdma_block_t *block, *next;

    ucs_list_for_each_safe (block, next, &vkrdma_cpu_window_blocks,
                            window.link) {
        if (budget->mapped <= target) {
            break;
        }

        if ((block->gpu == gpu) && !atomic_exchange(&block->window.recent, 0)) {
            vkrdma_cpu_window_try_evict(block);
        }
    }
    return budget->mapped <= target;
}

static size_t vkrdma_cpu_window_limit(const vkrdma_cpu_window_budget_t *budget)
{
    if (vkrdma_config.window_size != UCS_MEMUNITS_AUTO) {
        return vkrdma_config.window_size;
    }
    return (budget->limit != 0) ? budget->limit : SIZE_MAX;
}

/* Take room for a block within the budget; or, if the driver has just refused
 * it, free as much as it needs. */
static ucs_status_t
vkrdma_cpu_window_reserve(vkrdma_block_t *block, int refused)
{
    vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[block->gpu->index];
    ucs_status_t status = UCS_ERR_NO_MEMORY;
    size_t limit, mapped;

    pthread_mutex_lock(&vkrdma_cpu_window_lock);
    limit  = vkrdma_cpu_window_limit(budget);
    mapped = budget->mapped;
    if (block->size > limit) {
        block->refused |= VKRDMA_BIT(VKRDMA_ENGINE_WINDOW);
        status = UCS_ERR_UNSUPPORTED;
    } else if (!refused || (mapped > 0)) {
        limit = refused ? ucs_max(mapped, block->size) : limit;
        if (vkrdma_cpu_window_shrink(block->gpu, limit - block->size)) {
            budget->mapped += block->size;
            status = UCS_OK;
        }
    }
    pthread_mutex_unlock(&vkrdma_cpu_window_lock);
    return status;
}

/* Map a block into the room that it has taken, or give that back. */
static ucs_status_t vkrdma_cpu_window_attach(vkrdma_block_t *block)
{
    vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[block->gpu->index];
    ucs_status_t status = vkrdma_block_attach(block, VKRDMA_ENGINE_WINDOW);
    const vkrdma_cpu_window_view_t *view = block->views[VKRDMA_ENGINE_WINDOW];

    pthread_mutex_lock(&vkrdma_cpu_window_lock);
    if (status == UCS_OK) {
        budget->limit = view->limit;
        ucs_list_add_tail(&vkrdma_cpu_window_blocks, &block->window.link);
    } else {
        budget->mapped -= block->size;
    }
    pthread_mutex_unlock(&vkrdma_cpu_window_lock);
    return status;
}

/* Called with the block's lock. */
static ucs_status_t vkrdma_cpu_window_map(vkrdma_block_t *block)
{
    ucs_status_t status = vkrdma_cpu_window_reserve(block, 0);

    if (status != UCS_OK) {
        return status;
    }

    /* Other processes use the same window, so it can fill before the budget. */
    status = vkrdma_cpu_window_attach(block);
    if ((status == UCS_ERR_NO_MEMORY) &&
        (vkrdma_cpu_window_reserve(block, 1) == UCS_OK)) {
        status = vkrdma_cpu_window_attach(block);
    }
    return status;
}

static ucs_status_t vkrdma_cpu_window_map_and_enter(vkrdma_block_t *block)
{
    ucs_status_t status = UCS_OK;

    pthread_mutex_lock(&block->lock);
    if (block->views[VKRDMA_ENGINE_WINDOW] == NULL) {
        status = vkrdma_cpu_window_map(block);
    }

    if (status == UCS_OK) {
        ++block->window.users;
        block->window.recent = 1;
    }
    pthread_mutex_unlock(&block->lock);
    return status;
}

static int vkrdma_cpu_window_is_only_way(vkrdma_block_t *block)
{
    unsigned engine;

    if (vkrdma_block_try(block, block->native) == UCS_OK) {
        return 0;
    }

    for (engine = 0; engine < VKRDMA_ENGINE_LAST; ++engine) {
        if ((engine != VKRDMA_ENGINE_WINDOW) &&
            (vkrdma_block_try(block, engine) == UCS_OK)) {
            return 0;
        }
    }
    return 1;
}

/* A failed try has aged the other blocks, so the next evicts the idle ones.
 * Go on for as long as this process has any mapping to give up. */
static ucs_status_t
vkrdma_cpu_window_insist(vkrdma_block_t *block, double patience)
{
    const vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[block->gpu->index];
    double deadline = vkrdma_now() + patience;
    ucs_status_t status;
    size_t before;

    for (;;) {
        before = budget->mapped;
        status = vkrdma_cpu_window_map_and_enter(block);
        if ((status != UCS_ERR_NO_MEMORY) ||
            ((before == 0) && (budget->mapped == 0)) ||
            (vkrdma_now() >= deadline)) {
            return status;
        }
        sched_yield();
    }
}

static UCS_F_NOINLINE ucs_status_t
vkrdma_cpu_window_enter_slow(vkrdma_block_t *block, double patience)
{
    ucs_status_t status;

    if (block->refused & VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (block->gpu->lost) {
        return UCS_ERR_IO_ERROR;
    }

    if (block->window.pause > 0) {
        --block->window.pause;
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_cpu_window_map_and_enter(block);
    if ((status == UCS_OK) || (status == UCS_ERR_UNSUPPORTED)) {
        return status;
    }

    if (vkrdma_cpu_window_is_only_way(block)) {
        return vkrdma_cpu_window_insist(block, patience);
    }

    block->window.pause = VKRDMA_CPU_WINDOW_PAUSE;
    return status;
}

/* The view of a block that is mapped already; or NULL. */
static UCS_F_ALWAYS_INLINE const vkrdma_cpu_window_view_t *
vkrdma_cpu_window_try_enter(vkrdma_block_t *block)
{
    const vkrdma_cpu_window_view_t *view =
            (block->window.users++ >= 0) ? block->views[VKRDMA_ENGINE_WINDOW] :
                                           NULL;

    /* The mapping of a lost device would work, but its bytes are undefined. */
    if (ucs_unlikely((view == NULL) || block->gpu->lost)) {
        vkrdma_cpu_window_leave(block);
        return NULL;
    }

    atomic_store_explicit(&block->window.recent, 1, memory_order_relaxed);
    return view;
}

static UCS_F_ALWAYS_INLINE ucs_status_t
vkrdma_cpu_window_enter_span(const vkrdma_span_t *span, double patience,
                             const vkrdma_cpu_window_view_t **view_p)
{
    static const vkrdma_cpu_window_view_t host = {.address = NULL, .cached = 1};
    ucs_status_t status;

    *view_p = (span->block != NULL) ? vkrdma_cpu_window_try_enter(span->block) :
                                      &host;
    if (ucs_likely(*view_p != NULL)) {
        return UCS_OK;
    }

    status = vkrdma_cpu_window_enter_slow(span->block, patience);
    if (status == UCS_OK) {
        *view_p = span->block->views[VKRDMA_ENGINE_WINDOW];
    }
    return status;
}

ucs_status_t vkrdma_cpu_window_enter(vkrdma_block_t *block,
                                     const vkrdma_cpu_window_view_t **view_p)
{
    return vkrdma_cpu_window_enter_span(&(vkrdma_span_t){block},
                                        VKRDMA_CPU_WINDOW_PATIENCE, view_p);
}

static UCS_F_ALWAYS_INLINE void
vkrdma_cpu_window_leave_span(const vkrdma_span_t *span)
{
    if (span->block != NULL) {
        vkrdma_cpu_window_leave(span->block);
    }
}

ucs_status_t
vkrdma_cpu_window_copy(const vkrdma_span_t *dst, const vkrdma_span_t *src)
{
    const vkrdma_cpu_window_view_t *dst_view, *src_view;
    ucs_status_t status;
    void *to, *from;

    status = vkrdma_cpu_window_enter_span(src, VKRDMA_CPU_WINDOW_PATIENCE,
                                          &src_view);
    if (status != UCS_OK) {
        return status;
    }

    /* Threads that each held a block and waited for room would deadlock. */
    status = vkrdma_cpu_window_enter_span(dst,
                                          (src->block == NULL) ?
                                                  VKRDMA_CPU_WINDOW_PATIENCE :
                                                  0,
                                          &dst_view);
    if (status != UCS_OK) {
        goto out_leave_src;
    }

    to   = (void *)((uintptr_t)dst_view->address + dst->offset);
    from = (void *)((uintptr_t)src_view->address + src->offset);
    if (src_view->cached && dst_view->cached) {
        memmove(to, from, src->length);
    } else if (src_view->cached) {
        vkrdma_wc_write(to, from, src->length);
    } else if (dst_view->cached) {
        vkrdma_wc_read(to, from, src->length);
    } else {
        vkrdma_wc_move(to, from, src->length);
    }

    vkrdma_cpu_window_leave_span(dst);
out_leave_src:
    vkrdma_cpu_window_leave_span(src);
    return status;
}

int vkrdma_cpu_window_copy_mapped(vkrdma_block_t *block, size_t offset,
                                  void *host, size_t length, int is_write)
{
    const vkrdma_cpu_window_view_t *view = vkrdma_cpu_window_try_enter(block);
    void *device;

    if (view == NULL) {
        return 0;
    }

    device = UCS_PTR_BYTE_OFFSET(view->address, offset);
    if (view->cached) {
        memcpy(is_write ? device : host, is_write ? host : device, length);
    } else if (is_write) {
        vkrdma_wc_write(device, host, length);
    } else {
        vkrdma_wc_read(host, device, length);
    }

    vkrdma_cpu_window_leave(block);
    return 1;
}
