/*
 * Handing one pair of spans to the first engine that reaches both, and to
 * another if that one fails.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/choose.h"
#include "base/config.h"
#include "copy/copier.h"
#include "copy/pin.h"
#include "copy/cpu_window.h"

#include <stdlib.h>

/* The most that is copied with the region table locked */
#define VKRDMA_DISPATCH_SMALL 1024

/* Smaller copies lie side by side in the bounce buffer, and start as one. */
#define VKRDMA_DISPATCH_LOCKED_MIN (4 * UCS_KBYTE)

static const vkrdma_counter_t vkrdma_engine_counters[] = {
        [VKRDMA_ENGINE_WINDOW] = VKRDMA_COUNTER_WINDOW,
        [VKRDMA_ENGINE_QUEUE]  = VKRDMA_COUNTER_QUEUE,
        [VKRDMA_ENGINE_STREAM] = VKRDMA_COUNTER_STREAM,
        [VKRDMA_ENGINE_NIC]    = VKRDMA_COUNTER_NIC,
};

static ucs_status_t
vkrdma_dispatch_feed(vkrdma_copier_t *copier, vkrdma_engine_t engine,
                     vkrdma_gpu_t *gpu, vkrdma_feed_t **feed_p)
{
    vkrdma_feed_t *feed = copier->feeds;
    ucs_status_t status;

    while ((feed != NULL) && ((feed->engine != engine) || (feed->gpu != gpu))) {
        feed = feed->next;
    }

    if (feed == NULL) {
        status = vkrdma_feed_open(engine, gpu, &feed);
        if (status != UCS_OK) {
            return status;
        }

        feed->next    = copier->feeds;
        copier->feeds = feed;
    }

    *feed_p = feed;
    return UCS_OK;
}

/* Whether an engine is worth trying. Opening a view of one side can start a
 * driver, so what is already known of the other comes first. */
static int vkrdma_dispatch_may_reach(vkrdma_engine_t engine,
                                     const vkrdma_block_t *a,
                                     const vkrdma_block_t *b)
{
    const vkrdma_engine_ops_t *ops = vkrdma_engines[engine];

    if ((ops == NULL) || ((a != NULL) && (a->refused & VKRDMA_BIT(engine))) ||
        ((b != NULL) && (b->refused & VKRDMA_BIT(engine)))) {
        return 0;
    }

    return (a == NULL) || (b == NULL) || (a->gpu == b->gpu) ||
           (engine == VKRDMA_ENGINE_WINDOW) ||
           ((ops->can_cross != NULL) && ops->can_cross(a->gpu, b->gpu));
}

static ucs_status_t vkrdma_dispatch_view(const vkrdma_span_t *span,
                                         vkrdma_engine_t engine, void **view_p)
{
    return (span->block == NULL) ?
                   UCS_OK :
                   vkrdma_block_view(span->block, engine, view_p);
}

static int vkrdma_dispatch_pin(const vkrdma_copier_t *copier,
                               const vkrdma_feed_t *feed, vkrdma_span_t *span)
{
    vkrdma_block_t *locked = copier->locked;
    size_t offset          = (locked != NULL) ?
                                     (span->offset - (uintptr_t)locked->host) :
                                     0;

    if ((locked == NULL) || (span->length < VKRDMA_DISPATCH_LOCKED_MIN) ||
        (locked->native != feed->engine) || (locked->gpu != feed->gpu) ||
        (offset > locked->size) || (span->length > (locked->size - offset))) {
        return !copier->internal && vkrdma_pin(feed->engine, feed->gpu, span);
    }

    span->block  = vkrdma_block_hold(locked);
    span->offset = offset;
    return 1;
}

/* Give a job its own reference to one side, pinning it if it is the host's. */
static void vkrdma_dispatch_hold(const vkrdma_copier_t *copier,
                                 const vkrdma_feed_t *feed,
                                 const vkrdma_span_t *span, vkrdma_span_t *held,
                                 void **view_p)
{
    *held = *span;
    if (span->block != NULL) {
        vkrdma_span_hold(span);
    } else if (vkrdma_dispatch_pin(copier, feed, held) &&
               (vkrdma_dispatch_view(held, feed->engine, view_p) != UCS_OK)) {
        vkrdma_block_put(held->block);
        *held = *span;
    }
}

/* Of two GPUs, the one with this process's own memory does the work. */
static vkrdma_gpu_t *
vkrdma_dispatch_gpu(const vkrdma_block_t *dst, const vkrdma_block_t *src)
{
    return ((dst == NULL) || (dst->imported && (src != NULL))) ? src->gpu :
                                                                 dst->gpu;
}

static ucs_status_t
vkrdma_dispatch_job(vkrdma_copier_t *copier, vkrdma_engine_t engine,
                    const vkrdma_span_t *dst, const vkrdma_span_t *src,
                    ucs_list_link_t *jobs)
{
    vkrdma_job_t *job = vkrdma_copier_new_job(copier);
    vkrdma_feed_t *feed;
    ucs_status_t status;

    if (job == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_dispatch_view(src, engine, &job->src_view);
    if (status == UCS_OK) {
        status = vkrdma_dispatch_view(dst, engine, &job->dst_view);
    }
    if (status == UCS_OK) {
        status = vkrdma_dispatch_feed(copier, engine,
                                      vkrdma_dispatch_gpu(dst->block,
                                                          src->block),
                                      &feed);
    }
    if (status != UCS_OK) {
        goto err_spare;
    }

    vkrdma_dispatch_hold(copier, feed, dst, &job->dst, &job->dst_view);
    vkrdma_dispatch_hold(copier, feed, src, &job->src, &job->src_view);
    job->failed = (copier->redoing || copier->internal) ? NULL :
                                                          &copier->failed;
    status      = vkrdma_feed_add(feed, job);
    if (status != UCS_OK) {
        goto err_put;
    }

    if ((job->dst.block == NULL) || (job->src.block == NULL)) {
        vkrdma_counters_add(&copier->counters, VKRDMA_COUNTER_BOUNCE,
                            src->length);
    }
    ucs_list_add_tail(jobs, &job->link);
    return UCS_OK;

err_put:
    vkrdma_span_put(&job->dst);
    vkrdma_span_put(&job->src);
err_spare:
    ucs_list_add_head(&copier->spare_jobs, &job->link);
    return status;
}

/* Try the ways in the chosen order. Returns UCS_INPROGRESS on reaching the
 * relay, if that is allowed. */
static UCS_F_ALWAYS_INLINE ucs_status_t vkrdma_dispatch_engines(
        vkrdma_copier_t *copier, const vkrdma_span_t *dst,
        const vkrdma_span_t *src, int may_relay, ucs_list_link_t *jobs)
{
    const uint8_t *order = vkrdma_choose(dst, src,
                                         vkrdma_copier_backlog(copier),
                                         copier->batch);
    ucs_status_t status, worst = UCS_ERR_UNSUPPORTED;
    unsigned i, engine;

    for (i = 0; i < VKRDMA_ORDER_LENGTH; ++i) {
        engine = order[i];
        if (engine == VKRDMA_ENGINE_RELAY) {
            if (may_relay) {
                return UCS_INPROGRESS;
            }
        } else if ((copier->engines & VKRDMA_BIT(engine)) &&
                   vkrdma_dispatch_may_reach(engine, dst->block, src->block)) {
            status = (engine == VKRDMA_ENGINE_WINDOW) ?
                             vkrdma_cpu_window_copy(dst, src) :
                             vkrdma_dispatch_job(copier, engine, dst, src,
                                                 jobs);
            if (ucs_likely(status == UCS_OK)) {
                vkrdma_counters_add(&copier->counters,
                                    vkrdma_engine_counters[engine],
                                    src->length);
                return UCS_OK;
            }

            worst = (worst == UCS_ERR_UNSUPPORTED) ? status : worst;
        }
    }
    return worst;
}

static ucs_status_t vkrdma_dispatch_leg(vkrdma_copier_t *copier,
                                        const vkrdma_span_t *dst,
                                        const vkrdma_span_t *src)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t status = vkrdma_dispatch_engines(copier, dst, src, 0, &jobs);

    return (status == UCS_OK) ? vkrdma_copier_wait(copier, &jobs) : status;
}

/* For two blocks that no one engine reaches. It blocks, but it is rare: keys
 * from such memory are declined, and UCP stages those transfers itself. */
static UCS_F_NOINLINE ucs_status_t
vkrdma_dispatch_relay(vkrdma_copier_t *copier, const vkrdma_span_t *dst,
                      const vkrdma_span_t *src)
{
    ucs_status_t status = UCS_OK;
    vkrdma_span_t host, part;
    size_t done, step;

    if (copier->relay == NULL) {
        copier->relay = malloc(vkrdma_config.bounce_size);
        if (copier->relay == NULL) {
            return UCS_ERR_NO_MEMORY;
        }
    }

    for (done = 0; (done < src->length) && (status == UCS_OK); done += step) {
        step   = ucs_min(src->length - done, vkrdma_config.bounce_size);
        host   = (vkrdma_span_t){NULL, (uintptr_t)copier->relay, step};
        part   = (vkrdma_span_t){src->block, src->offset + done, step};
        status = vkrdma_dispatch_leg(copier, &host, &part);
        if (status == UCS_OK) {
            part   = (vkrdma_span_t){dst->block, dst->offset + done, step};
            status = vkrdma_dispatch_leg(copier, &part, &host);
        }
    }
    return status;
}

ucs_status_t
vkrdma_copier_dispatch(vkrdma_copier_t *copier, const vkrdma_span_t *dst,
                       const vkrdma_span_t *src, ucs_list_link_t *jobs)
{
    /* A redo may interrupt a relay, and must leave its buffer alone. */
    int can_relay = (dst->block != NULL) && (src->block != NULL) &&
                    !copier->redoing;
    ucs_status_t status;

    if ((dst->block == NULL) && (src->block == NULL)) {
        return vkrdma_cpu_window_copy(dst, src);
    }

    /* A relay of window copies is only for two blocks that do not fit in the
     * window together. */
    status = vkrdma_dispatch_engines(copier, dst, src,
                                     can_relay &&
                                             (copier->engines !=
                                              VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)),
                                     jobs);
    return ((status == UCS_INPROGRESS) ||
            (can_relay && (status == UCS_ERR_NO_MEMORY))) ?
                   vkrdma_dispatch_relay(copier, dst, src) :
                   status;
}

/* A pin belongs to one engine, so another gets the memory behind it. */
static vkrdma_span_t vkrdma_dispatch_unpinned(vkrdma_span_t span)
{
    if ((span.block != NULL) && (span.block->kind == VKRDMA_KIND_HOST)) {
        span.offset += (uintptr_t)span.block->host;
        span.block = NULL;
    }
    return span;
}

void vkrdma_copier_redo(vkrdma_copier_t *copier)
{
    uint64_t engines = copier->engines;
    vkrdma_span_t dst, src;
    vkrdma_job_t *job;

    copier->redoing = 1;
    while (!ucs_list_is_empty(&copier->failed)) {
        job = ucs_list_extract_head(&copier->failed, vkrdma_job_t, waiting);
        dst = vkrdma_dispatch_unpinned(job->dst);
        src = vkrdma_dispatch_unpinned(job->src);

        copier->engines = engines & ~VKRDMA_BIT(job->engine);
        if (vkrdma_dispatch_leg(copier, &dst, &src) == UCS_OK) {
            job->status = UCS_OK;
        } else {
            copier->engines = VKRDMA_BIT(job->engine);
            job->status     = vkrdma_dispatch_leg(copier, &dst, &src);
        }

        vkrdma_span_put(&job->dst);
        vkrdma_span_put(&job->src);
    }
    copier->engines = engines;
    copier->redoing = 0;
}

int vkrdma_copier_run_small(vkrdma_copier_t *copier, const void *address,
                            void *host, size_t length, int is_write)
{
    const vkrdma_tuning_t *tuning;
    const vkrdma_region_t *region;
    vkrdma_shard_t *shard;
    int done;

    if ((length > VKRDMA_DISPATCH_SMALL) || copier->fenced || (host == NULL) ||
        !(copier->engines & VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)) ||
        vkrdma_region_is_ours(host) ||
        ((region = vkrdma_region_peek(address, length, &shard)) == NULL)) {
        return 0;
    }

    tuning = region->block->gpu->tuning;
    done   = (length <=
            (is_write ? tuning->window_write_max : tuning->window_read_max)) &&
           (is_write || !vkrdma_block_needs_flush(region->block)) &&
           vkrdma_cpu_window_copy_mapped(region->block,
                                         vkrdma_region_offset(region, address),
                                         host, length, is_write);
    vkrdma_shard_unlock(shard);
    if (done) {
        vkrdma_counters_add(&copier->counters, VKRDMA_COUNTER_WINDOW, length);
    }
    return done;
}
