/*
 * Asking each engine what an operation would cost.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/choose.h"

#include "base/config.h"
#include "copy/cpu_window.h"
#include "copy/relay.h"
#include "copy/tune.h"

/* Bytes of results that the CPU reduces in a second */
#define VKRDMA_CHOOSE_CPU_RATE 8e9

/* Seconds that it takes to pack a row, beside its bytes */
#define VKRDMA_CHOOSE_CPU_ROW 1e-9

typedef struct {
    double cost;
    unsigned way;
    int via_host;
} vkrdma_choice_t;

/* Of equal costs, the first one stays. */
static UCS_F_ALWAYS_INLINE void
vkrdma_choose_weigh(vkrdma_choice_t *best, vkrdma_choice_t other)
{
    if (other.cost < best->cost) {
        *best = other;
    }
}

static uint64_t vkrdma_choose_refused(const vkrdma_block_t *block)
{
    return (block != NULL) ? vkrdma_views(block)->refused : 0;
}

static vkrdma_choice_t vkrdma_choose_engine(vkrdma_op_t *op, uint64_t ways,
                                            const vkrdma_feed_t *feeds,
                                            size_t batch)
{
    const void *channels[VKRDMA_ENGINE_LAST] = {NULL};
    vkrdma_choice_t best = {VKRDMA_COST_DECLINED, VKRDMA_WAY_NONE};
    vkrdma_block_t *dst = op->dst.block, *src = op->src.block;
    vkrdma_block_t *other = vkrdma_op_other(op);
    vkrdma_load_t load    = {
               .dst   = (dst != NULL) ? vkrdma_tune(dst) : NULL,
               .src   = (src != NULL) ? vkrdma_tune(src) : NULL,
               .other = (other != NULL) ? vkrdma_tune(other) : NULL,
               .batch = batch,
    };
    const int on_gpu        = (dst != NULL) && (src != NULL);
    const vkrdma_gpu_t *gpu = vkrdma_op_gpu(op);
    unsigned engine;

    load.queue = on_gpu ? load.dst->queue_device :
                          vkrdma_tuning_of(gpu)->queue_host;
    for (; feeds != NULL; feeds = feeds->next) {
        load.backlog += feeds->backlog;
        if (feeds->gpu == gpu) {
            channels[feeds->engine] = feeds->channel;
        }
    }

    ways &= ~(op->refused | vkrdma_choose_refused(dst) |
              vkrdma_choose_refused(src) | vkrdma_choose_refused(other));
    for (engine = 0; engine < VKRDMA_ENGINE_LAST; ++engine) {
        if (!(ways & VKRDMA_BIT(engine)) || (vkrdma_engines[engine] == NULL)) {
            continue;
        }

        load.channel = channels[engine];
        for (op->via_host = 0;
             op->via_host <= (on_gpu && (op->type == VKRDMA_OP_COPY));
             ++op->via_host) {
            vkrdma_choose_weigh(
                    &best,
                    (vkrdma_choice_t){vkrdma_engines[engine]->cost(op, &load),
                                      engine, op->via_host});
        }
    }
    return best;
}

/* Of a copy to or from the host; nothing for a span that is there already. */
static double vkrdma_choose_leg_cost(vkrdma_span_t span, int is_up,
                                     uint64_t ways, size_t batch)
{
    vkrdma_span_t host = {.length = span.length};
    vkrdma_op_t op = {VKRDMA_OP_COPY, is_up ? span : host, is_up ? host : span};

    return (span.block != NULL) ?
                   vkrdma_choose_engine(&op, ways, NULL, batch).cost :
                   0;
}

static UCS_F_NOINLINE double
vkrdma_choose_relay_cost(const vkrdma_op_t *op, uint64_t ways, size_t batch)
{
    vkrdma_span_t extent = op->src;

    if (vkrdma_relay_reads_gaps(op)) {
        extent.length = op->walk.high - op->walk.low;
        return vkrdma_choose_leg_cost(extent, 0, ways, batch) +
               vkrdma_choose_leg_cost(op->dst, 1, ways, batch) +
               ((double)extent.length / VKRDMA_CHOOSE_CPU_RATE) +
               ((double)vkrdma_layout_rows(op->walk.layout, op->src.length) *
                VKRDMA_CHOOSE_CPU_ROW);
    } else if (vkrdma_op_is_strided(op->type)) {
        return 4 * VKRDMA_COST_LAST_RESORT;
    }

    return vkrdma_choose_leg_cost(op->src, 0, ways, batch) +
           vkrdma_choose_leg_cost(op->dst, 1, ways, batch) +
           ((op->type == VKRDMA_OP_REDUCE) ?
                    (vkrdma_choose_leg_cost(op->other, 0, ways, batch) +
                     ((double)op->src.length / VKRDMA_CHOOSE_CPU_RATE)) :
                    VKRDMA_COST_BLOCKING);
}

static UCS_F_ALWAYS_INLINE vkrdma_choice_t
vkrdma_choose_way(vkrdma_op_t *op, uint64_t ways, const vkrdma_feed_t *feeds,
                  size_t batch)
{
    vkrdma_choice_t best = vkrdma_choose_engine(op, ways, feeds, batch);

    /* A copy is relayed only for want of an engine that reaches both sides. */
    if (ucs_unlikely((op->type == VKRDMA_OP_REDUCE) ||
                     vkrdma_op_is_strided(op->type) ||
                     ((best.cost > VKRDMA_COST_BLOCKING) &&
                      (op->dst.block != NULL) && (op->src.block != NULL))) &&
        (ways & ~op->refused & VKRDMA_BIT(VKRDMA_WAY_RELAY))) {
        vkrdma_choose_weigh(&best,
                            (vkrdma_choice_t){vkrdma_choose_relay_cost(op, ways,
                                                                       batch),
                                              VKRDMA_WAY_RELAY});
    }
    return best;
}

unsigned vkrdma_choose(vkrdma_op_t *op, uint64_t ways,
                       const vkrdma_feed_t *feeds, size_t batch)
{
    vkrdma_choice_t best = vkrdma_choose_way(op, ways, feeds, batch);

    op->via_host = best.via_host;
    return best.way;
}

double vkrdma_choose_cost(vkrdma_op_t op, uint64_t ways)
{
    return vkrdma_choose_way(&op, ways, NULL, 0).cost;
}

ucs_status_t vkrdma_block_try(vkrdma_block_t *block, vkrdma_engine_t engine)
{
    void *view;

    if (!(vkrdma_config.engines & VKRDMA_BIT(engine))) {
        return UCS_ERR_UNSUPPORTED;
    }

    return (engine == VKRDMA_ENGINE_WINDOW) ?
                   vkrdma_cpu_window_try(block) :
                   vkrdma_block_view(block, engine, &view);
}

ucs_status_t vkrdma_block_reach(vkrdma_block_t *block)
{
    ucs_status_t status = vkrdma_block_try(block, block->native);
    unsigned engine;

    for (engine = 0;
         (engine < VKRDMA_ENGINE_LAST) && (status == UCS_ERR_UNSUPPORTED);
         ++engine) {
        if (vkrdma_engine_copies(engine)) {
            status = vkrdma_block_try(block, engine);
        }
    }
    return status;
}
