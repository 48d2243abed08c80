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
#define VKRDMA_CPU_WINDOW_WAIT 10

/* How many more copies a queue makes in the time that it takes for one */
#define VKRDMA_CPU_WINDOW_BATCH_GAIN 8

/* A row costs as much as this many bytes more: a read is a trip over the link,
 * and a write a packet of its own. */
#define VKRDMA_CPU_WINDOW_ROW_READ  1024
#define VKRDMA_CPU_WINDOW_ROW_WRITE 32

typedef struct {
    vkrdma_block_t *block; /* While it is on the list of mapped ones */
    ucs_list_link_t link;
    atomic_int users;
    atomic_int recent;
    atomic_int pause; /* Uses to skip after a failure to map */
} vkrdma_mapping_t;

typedef struct {
    atomic_size_t mapped; /* Or being mapped */
    size_t limit;         /* 0 until a view has told it */
} vkrdma_cpu_window_budget_t;

static vkrdma_lock_t vkrdma_cpu_window_lock = VKRDMA_LOCK(CPU_WINDOW);
static UCS_LIST_HEAD(vkrdma_cpu_window_blocks);
static vkrdma_cpu_window_budget_t vkrdma_cpu_window_budgets[VKRDMA_GPU_MAX];

static vkrdma_mapping_t *vkrdma_mapping_of(const vkrdma_block_t *block)
{
    return VKRDMA_BLOCK_STATE(block, VKRDMA_SLOT_CPU_WINDOW, vkrdma_mapping_t);
}

static const vkrdma_cpu_window_view_t *
vkrdma_cpu_window_view(const vkrdma_block_t *block)
{
    return vkrdma_views(block)->of[VKRDMA_ENGINE_WINDOW];
}

static void vkrdma_cpu_window_leave(const vkrdma_block_t *block)
{
    if (block != NULL) {
        atomic_fetch_sub_explicit(&vkrdma_mapping_of(block)->users, 1,
                                  memory_order_release);
    }
}

/* Called with the window's lock. */
static void vkrdma_cpu_window_unlist(vkrdma_block_t *block)
{
    vkrdma_mapping_t *mapping = vkrdma_mapping_of(block);

    if (mapping->block != NULL) {
        vkrdma_cpu_window_budgets[block->gpu->index].mapped -= block->size;
        ucs_list_del(&mapping->link);
        mapping->block = NULL;
    }
}

static void vkrdma_cpu_window_forget(vkrdma_block_t *block)
{
    vkrdma_lock(&vkrdma_cpu_window_lock);
    vkrdma_cpu_window_unlist(block);
    vkrdma_unlock(&vkrdma_cpu_window_lock);
}

static void vkrdma_cpu_window_try_evict(vkrdma_block_t *block)
{
    atomic_int *users = &vkrdma_mapping_of(block)->users;
    int idle          = 0;

    if (!vkrdma_trylock(&block->lock)) {
        return;
    }

    if (atomic_compare_exchange_strong(users, &idle,
                                       VKRDMA_CPU_WINDOW_EVICTING)) {
        vkrdma_cpu_window_unlist(block);
        vkrdma_engines[VKRDMA_ENGINE_WINDOW]->detach(
                block,
                atomic_exchange(&vkrdma_views(block)->of[VKRDMA_ENGINE_WINDOW],
                                NULL));
        *users -= VKRDMA_CPU_WINDOW_EVICTING;
    }
    vkrdma_unlock(&block->lock);
}

/* Unmap blocks that were not used since the last call until at most "target"
 * bytes are mapped. Sparing the others keeps a large working set from
 * thrashing: what does not fit goes to another engine. */
static int vkrdma_cpu_window_shrink(const vkrdma_gpu_t *gpu, size_t target)
{
    const vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[gpu->index];
    vkrdma_mapping_t *mapping, *next;

    ucs_list_for_each_safe (mapping, next, &vkrdma_cpu_window_blocks, link) {
        if (budget->mapped <= target) {
            break;
        }

        if ((mapping->block->gpu == gpu) &&
            !atomic_exchange(&mapping->recent, 0)) {
            vkrdma_cpu_window_try_evict(mapping->block);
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
 * it, free as much as it needs. One that Vulkan cannot map evicts nothing. */
static ucs_status_t
vkrdma_cpu_window_reserve(vkrdma_block_t *block, int refused)
{
    vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[block->gpu->index];
    ucs_status_t status = UCS_ERR_NO_MEMORY;
    size_t limit, mapped;

    vkrdma_lock(&vkrdma_cpu_window_lock);
    limit  = vkrdma_cpu_window_limit(budget);
    mapped = budget->mapped;
    if ((block->size > limit) ||
        ((block->kind != VKRDMA_KIND_VULKAN) &&
         (block->handle.type != VKRDMA_HANDLE_CUDA_FD))) {
        vkrdma_views(block)->refused |= VKRDMA_BIT(VKRDMA_ENGINE_WINDOW);
        status = UCS_ERR_UNSUPPORTED;
    } else if (!refused || (mapped > 0)) {
        limit = refused ? ucs_max(mapped, block->size) : limit;
        if (vkrdma_cpu_window_shrink(block->gpu, limit - block->size)) {
            budget->mapped += block->size;
            status = UCS_OK;
        }
    }
    vkrdma_unlock(&vkrdma_cpu_window_lock);
    return status;
}

/* Map a block into the room that it has taken, or give that back. */
static ucs_status_t vkrdma_cpu_window_attach(vkrdma_block_t *block)
{
    vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[block->gpu->index];
    ucs_status_t status       = vkrdma_view_attach(block, VKRDMA_ENGINE_WINDOW);
    vkrdma_mapping_t *mapping = vkrdma_mapping_of(block);

    vkrdma_lock(&vkrdma_cpu_window_lock);
    if (status == UCS_OK) {
        budget->limit = vkrdma_cpu_window_view(block)->limit;
        block->slots[VKRDMA_SLOT_CPU_WINDOW].release = vkrdma_cpu_window_forget;
        mapping->block                               = block;
        ucs_list_add_tail(&vkrdma_cpu_window_blocks, &mapping->link);
    } else {
        budget->mapped -= block->size;
    }
    vkrdma_unlock(&vkrdma_cpu_window_lock);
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

    vkrdma_view_lock(block, VKRDMA_ENGINE_WINDOW);
    if (vkrdma_cpu_window_view(block) == NULL) {
        status = vkrdma_cpu_window_map(block);
    }

    if (status == UCS_OK) {
        ++vkrdma_mapping_of(block)->users;
        vkrdma_mapping_of(block)->recent = 1;
    }
    vkrdma_unlock(&block->lock);
    return status;
}

static int
vkrdma_cpu_window_is_spared_by(vkrdma_block_t *block, vkrdma_engine_t engine)
{
    void *view;

    return (engine != VKRDMA_ENGINE_WINDOW) && vkrdma_engine_copies(engine) &&
           (vkrdma_config.engines & VKRDMA_BIT(engine)) &&
           (vkrdma_block_view(block, engine, &view) == UCS_OK);
}

static int vkrdma_cpu_window_is_only_way(vkrdma_block_t *block)
{
    int spared = vkrdma_cpu_window_is_spared_by(block, block->native);
    unsigned engine;

    for (engine = 0; (engine < VKRDMA_ENGINE_LAST) && !spared; ++engine) {
        spared = vkrdma_cpu_window_is_spared_by(block, engine);
    }
    return !spared;
}

/* A failed try has aged the other blocks, so the next evicts the idle ones.
 * Go on for as long as this process has any mapping to give up. */
static ucs_status_t
vkrdma_cpu_window_insist(vkrdma_block_t *block, double seconds)
{
    const vkrdma_cpu_window_budget_t *budget =
            &vkrdma_cpu_window_budgets[block->gpu->index];
    double deadline = vkrdma_now() + seconds;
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
vkrdma_cpu_window_enter_slow(vkrdma_block_t *block, double seconds)
{
    ucs_status_t status;

    if (vkrdma_views(block)->refused & VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (block->gpu->lost) {
        return UCS_ERR_IO_ERROR;
    }

    if (vkrdma_mapping_of(block)->pause > 0) {
        --vkrdma_mapping_of(block)->pause;
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_cpu_window_map_and_enter(block);
    if ((status == UCS_OK) || (status == UCS_ERR_UNSUPPORTED)) {
        return status;
    }

    if (vkrdma_cpu_window_is_only_way(block)) {
        return vkrdma_cpu_window_insist(block, seconds);
    }

    vkrdma_mapping_of(block)->pause = VKRDMA_CPU_WINDOW_PAUSE;
    return status;
}

/* The view of a block that is mapped already; or NULL. */
static UCS_F_ALWAYS_INLINE const vkrdma_cpu_window_view_t *
vkrdma_cpu_window_try_enter(vkrdma_block_t *block)
{
    const vkrdma_cpu_window_view_t *view =
            (vkrdma_mapping_of(block)->users++ >= 0) ?
                    vkrdma_cpu_window_view(block) :
                    NULL;

    /* The mapping of a lost device would work, but its bytes are undefined. */
    if (ucs_unlikely((view == NULL) || block->gpu->lost)) {
        vkrdma_cpu_window_leave(block);
        return NULL;
    }

    atomic_store_explicit(&vkrdma_mapping_of(block)->recent, 1,
                          memory_order_relaxed);
    return view;
}

static UCS_F_ALWAYS_INLINE ucs_status_t
vkrdma_cpu_window_enter_span(const vkrdma_span_t *span, double seconds,
                             const vkrdma_cpu_window_view_t **view_p)
{
    static const vkrdma_cpu_window_view_t host = {.address = NULL, .cached = 1};
    ucs_status_t status;

    *view_p = (span->block != NULL) ? vkrdma_cpu_window_try_enter(span->block) :
                                      &host;
    if (ucs_likely(*view_p != NULL)) {
        return UCS_OK;
    }

    status = vkrdma_cpu_window_enter_slow(span->block, seconds);
    if (status == UCS_OK) {
        *view_p = vkrdma_cpu_window_view(span->block);
    }
    return status;
}

ucs_status_t vkrdma_cpu_window_try(vkrdma_block_t *block)
{
    const vkrdma_cpu_window_view_t *view;
    ucs_status_t status = vkrdma_cpu_window_enter_span(&(vkrdma_span_t){block},
                                                       VKRDMA_CPU_WINDOW_WAIT,
                                                       &view);

    if (status == UCS_OK) {
        vkrdma_cpu_window_leave(block);
    }
    return status;
}

static size_t vkrdma_cpu_window_toll(const vkrdma_op_t *op)
{
    return vkrdma_op_gpu(op)->is_cpu ?
                   0 :
                   (vkrdma_layout_rows(op->walk.layout, op->src.length) *
                    ((op->type == VKRDMA_OP_PACK) ?
                             VKRDMA_CPU_WINDOW_ROW_READ :
                             VKRDMA_CPU_WINDOW_ROW_WRITE));
}

double vkrdma_cpu_window_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    const int is_strided = vkrdma_op_is_strided(op->type);
    size_t length        = op->src.length +
                    (is_strided ? vkrdma_cpu_window_toll(op) : 0);
    /* A batch shares the start of a queue, but not its cost for each copy. */
    size_t total = ucs_max(length,
                           ucs_min(load->batch,
                                   length * VKRDMA_CPU_WINDOW_BATCH_GAIN));
    double time  = 0;
    int fits     = 1;

    if (load->dst != NULL) {
        time += vkrdma_cost_of(load->dst->window_write, length);
        fits &= (total <= load->dst->window_write_max);
    }
    if (load->src != NULL) {
        time += vkrdma_cost_of(load->src->window_read, length);
        fits &= (total <= load->src->window_read_max);
    }
    if (load->other != NULL) {
        time += vkrdma_cost_of(load->other->window_read, length);
        fits &= (total <= load->other->window_read_max);
    }

    if (op->via_host) {
        return VKRDMA_COST_DECLINED;
    } else if (!fits) {
        /* Many rows may be slower still by a queue. */
        return is_strided ? time : (VKRDMA_COST_LAST_RESORT + time);
    }

    /* Within its limits it beats a submission, even if the user has set them.
     */
    return ucs_min(time, load->queue.latency / 2);
}

static UCS_F_ALWAYS_INLINE void
vkrdma_cpu_window_move(void *to, int to_cached, void *from, int from_cached,
                       size_t length)
{
    if (from_cached && to_cached) {
        memmove(to, from, length);
    } else if (from_cached) {
        vkrdma_wc_write(to, from, length);
    } else if (to_cached) {
        vkrdma_wc_read(to, from, length);
    } else {
        vkrdma_wc_move(to, from, length);
    }
}

static void vkrdma_cpu_window_zero(char *to, int cached, size_t length)
{
    static char zeros[64 * UCS_KBYTE];
    size_t done;

    for (done = 0; done < length; done += sizeof(zeros)) {
        vkrdma_cpu_window_move(to + done, cached, zeros, 1,
                               ucs_min(length - done, sizeof(zeros)));
    }
}

/* The third side is entered last, and is not waited for. */
static UCS_F_NOINLINE ucs_status_t vkrdma_cpu_window_reduce(
        const vkrdma_op_t *op, char *to, int to_cached, char *a, int a_cached)
{
    char x[4 * UCS_KBYTE], y[sizeof(x)], *b;
    const vkrdma_cpu_window_view_t *other;
    size_t step, done = 0;
    ucs_status_t status;

    status = vkrdma_cpu_window_enter_span(&op->other, 0, &other);
    if (status != UCS_OK) {
        return status;
    }

    b = (char *)((uintptr_t)other->address + op->other.offset);
    if (to_cached && a_cached && other->cached) {
        done = op->src.length;
        vkrdma_arith_apply(op->arith, to, a, b, done);
    }

    for (; done < op->src.length; done += step) {
        step = ucs_min(op->src.length - done, sizeof(x));
        vkrdma_cpu_window_move(x, 1, a + done, a_cached, step);
        vkrdma_cpu_window_move(y, 1, b + done, other->cached, step);
        vkrdma_arith_apply(op->arith, x, x, y, step);
        vkrdma_cpu_window_move(to + done, to_cached, x, 1, step);
    }

    vkrdma_cpu_window_leave(op->other.block);
    return UCS_OK;
}

static UCS_F_NOINLINE void
vkrdma_cpu_window_strided(const vkrdma_op_t *op, char *origin, int cached,
                          char *packed, int packed_cached)
{
    const vkrdma_layout_t *layout = op->walk.layout;
    const int packs               = (op->type == VKRDMA_OP_PACK);
    size_t position = op->walk.position, rest = op->src.length, step;
    char buffer[16 * UCS_KBYTE], *piece;

    for (; rest != 0; rest -= step, position += step, packed += step) {
        step  = packed_cached ? rest : ucs_min(rest, sizeof(buffer));
        piece = packed_cached ? packed : buffer;
        if (!packed_cached && !packs) {
            vkrdma_wc_read(buffer, packed, step);
        }

        if (packs) {
            (cached ? vkrdma_layout_gather :
                      vkrdma_wc_gather)(piece, origin, layout, position, step);
        } else {
            (cached ? vkrdma_layout_scatter :
                      vkrdma_wc_scatter)(origin, piece, layout, position, step);
        }

        if (!packed_cached && packs) {
            vkrdma_wc_write(packed, buffer, step);
        }
    }
}

ucs_status_t vkrdma_cpu_window_run(const vkrdma_op_t *op)
{
    const vkrdma_cpu_window_view_t *dst, *src;
    ucs_status_t status;
    void *to, *from;

    status = vkrdma_cpu_window_enter_span(&op->src, VKRDMA_CPU_WINDOW_WAIT,
                                          &src);
    if (status != UCS_OK) {
        return status;
    }

    /* Threads that each held a block and waited for room would deadlock. */
    status = vkrdma_cpu_window_enter_span(&op->dst,
                                          (op->src.block == NULL) ?
                                                  VKRDMA_CPU_WINDOW_WAIT :
                                                  0,
                                          &dst);
    if (status != UCS_OK) {
        goto out_leave_src;
    }

    to   = (void *)((uintptr_t)dst->address + op->dst.offset);
    from = (void *)((uintptr_t)src->address + op->src.offset);
    if (ucs_likely(op->type == VKRDMA_OP_COPY)) {
        vkrdma_cpu_window_move(to, dst->cached, from, src->cached,
                               op->src.length);
    } else if (op->type == VKRDMA_OP_ZERO) {
        vkrdma_cpu_window_zero(to, dst->cached, op->dst.length);
    } else if (op->type == VKRDMA_OP_PACK) {
        vkrdma_cpu_window_strided(op, from, src->cached, to, dst->cached);
    } else if (op->type == VKRDMA_OP_UNPACK) {
        vkrdma_cpu_window_strided(op, to, dst->cached, from, src->cached);
    } else {
        status = vkrdma_cpu_window_reduce(op, to, dst->cached, from,
                                          src->cached);
    }

    vkrdma_cpu_window_leave(op->dst.block);
out_leave_src:
    vkrdma_cpu_window_leave(op->src.block);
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
    if (is_write) {
        vkrdma_cpu_window_move(device, view->cached, host, 1, length);
    } else {
        vkrdma_cpu_window_move(host, 1, device, view->cached, length);
    }

    vkrdma_cpu_window_leave(block);
    return 1;
}
