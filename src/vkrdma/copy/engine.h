/*
 * Operations, and the engines that carry them out. Each engine registers its
 * table from a static initializer, which must not load anything.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_ENGINE_H_
#define VKRDMA_ENGINE_H_

#include "copy/arith.h"
#include "copy/layout.h"
#include "mem/driver.h"
#include "mem/region.h"

#include <math.h>

typedef enum {
    VKRDMA_OP_COPY,
    VKRDMA_OP_ZERO,   /* Its source is only a length, a multiple of 4 */
    VKRDMA_OP_REDUCE, /* Of whole elements; dst may be src or other */
    VKRDMA_OP_PACK,   /* Its source is strided, and of a block */
    VKRDMA_OP_UNPACK  /* Its destination is. It writes no byte of a gap. */
} vkrdma_op_type_t;

typedef struct vkrdma_op {
    vkrdma_op_type_t type;
    vkrdma_span_t dst, src; /* Of equal length */
    int via_host;     /* The engine passes it through host memory of its own */
    int follows;      /* It may start only when all earlier ones have ended */
    uint64_t refused; /* VKRDMA_BIT(way) of those that have not taken it */

    /* Only for a reduction, whose "a" is src, and whose "b" is this */
    vkrdma_span_t other;
    vkrdma_arith_t arith;

    /* Only to pack or unpack. The strided span's offset is then the layout's
     * origin, which may lie outside the block, and its length the data's. */
    vkrdma_walk_t walk;
} vkrdma_op_t;

/* The time that a copy takes: latency + length / bandwidth. */
typedef struct vkrdma_cost {
    double latency;   /* Seconds */
    double bandwidth; /* Bytes per second */
} vkrdma_cost_t;

/* What a CUDA stream's copy within a GPU waits while that leaves another
 * process's context. One process cannot measure it. */
#define VKRDMA_CONTEXT_SWITCH 120e-6

/* How much faster than a transfer queue that copy then is */
#define VKRDMA_STREAM_GAIN 4

/* What the engines cost on one GPU. The last three follow from the others,
 * unless the user has set the sizes at which the engines take over. */
typedef struct vkrdma_tuning {
    vkrdma_cost_t window_read;
    vkrdma_cost_t window_write;
    vkrdma_cost_t queue_device; /* Device to device */
    vkrdma_cost_t queue_host;   /* To or from pinned host memory */
    size_t window_read_max;
    size_t window_write_max;
    double context_switch;
} vkrdma_tuning_t;

/* What an engine knows, beside an operation, when it gives its cost. */
typedef struct vkrdma_load {
    /* Of each span's GPU; NULL for the host, or if there is no such span */
    const vkrdma_tuning_t *dst, *src, *other;
    vkrdma_cost_t queue; /* Of a transfer queue, in that direction */
    size_t backlog;      /* Bytes that the caller has outstanding */
    size_t batch;        /* Bytes that it is posting together, or 0 */
    const void *channel; /* Its channel of this engine, or NULL */
} vkrdma_load_t;

/* Costs are seconds. These lie above every true one: for a way that blocks the
 * caller, for one to take only if all others fail, and for none at all. */
#define VKRDMA_COST_BLOCKING    1e3
#define VKRDMA_COST_LAST_RESORT 2e3
#define VKRDMA_COST_DECLINED    INFINITY

/* A piece of an operation, between blocks that outlive it. Host memory comes as
 * a block of kind HOST from alloc_bounce or pin. */
typedef struct vkrdma_move {
    vkrdma_op_type_t type;
    int via_host, follows;
    vkrdma_block_t *dst, *src, *other;
    void *dst_view, *src_view, *other_view;
    size_t dst_offset, src_offset, other_offset;
    size_t length;
    vkrdma_arith_t arith;
    const vkrdma_walk_t *walk; /* Of the whole operation, */
    size_t position;           /* and where in its layout this starts */
} vkrdma_move_t;

typedef struct vkrdma_engine_ops {
    vkrdma_counter_t counter;
    int keeps_order;   /* It obeys "follows", and is given such copies too */
    int only_computes; /* It takes no other copy, so it spares no engine */

    /* Quick, and calls no driver: attach finds whether a block is in reach. */
    double (*cost)(const vkrdma_op_t *op, const vkrdma_load_t *load);

    /* Optional: slow work that attach depends on, done with no lock held. */
    void (*prepare)(vkrdma_block_t *block);

    /* Open a view, which is never NULL. UCS_ERR_UNSUPPORTED is remembered for
     * the block; other failures are tried again. Logs no error, since another
     * engine may serve. Called with the block's lock held. */
    ucs_status_t (*attach)(vkrdma_block_t *block, void **view_p);
    void (*detach)(vkrdma_block_t *block, void *view);

    /* For an engine that is the CPU, in place of all that follows: carry out
     * an operation now. It has no effect if it fails. */
    ucs_status_t (*run)(const vkrdma_op_t *op);

    /* Optional: whether it copies between two different GPUs. */
    int (*can_cross)(vkrdma_gpu_t *a, vkrdma_gpu_t *b);

    /* Host memory that both the CPU and the engine reach quickly. */
    ucs_status_t (*alloc_bounce)(vkrdma_gpu_t *gpu, size_t size,
                                 vkrdma_block_t **block_p);

    /* Optional: a block over whole pages of the application's host memory. */
    ucs_status_t (*pin)(vkrdma_gpu_t *gpu, void *address, size_t length,
                        vkrdma_block_t **block_p);

    /* One thread uses a channel at a time, and closes it idle. */
    ucs_status_t (*channel_open)(vkrdma_gpu_t *gpu, void **channel_p);
    void (*channel_close)(void *channel);

    /* Optional: a last look at an operation whose views are open, before any
     * of it starts. It may call the driver. The channel has "backlog" bytes
     * outstanding. After UCS_ERR_BUSY the costs are weighed again, once; any
     * other failure leaves the operation to another way. */
    ucs_status_t (*admit)(void *channel, const vkrdma_op_t *op, size_t backlog);

    /* Take a move, which need not start before progress. UCS_ERR_NO_RESOURCE
     * means full for now. Moves are independent of each other, but for
     * "follows" where the engine keeps order. */
    ucs_status_t (*enqueue)(void *channel, const vkrdma_move_t *move);

    /* Start what was enqueued, and count the oldest moves that have ended and
     * were not counted before. The result is their status. Never blocks. */
    ucs_status_t (*progress)(void *channel, unsigned *count_p);
} vkrdma_engine_ops_t;

/* The most moves that a channel is given at a time. */
#define VKRDMA_CHANNEL_DEPTH 1024

/* NULL where the library was built without one. */
extern const vkrdma_engine_ops_t *vkrdma_engines[VKRDMA_ENGINE_LAST];

#define VKRDMA_ENGINE_REGISTER(_id, _ops) \
    UCS_STATIC_INIT \
    { \
        vkrdma_engines[_id] = (_ops); \
    }

static inline double vkrdma_cost_of(vkrdma_cost_t cost, size_t length)
{
    return cost.latency + ((double)length / cost.bandwidth);
}

static inline int vkrdma_op_is_strided(vkrdma_op_type_t type)
{
    return (type == VKRDMA_OP_PACK) || (type == VKRDMA_OP_UNPACK);
}

static inline const vkrdma_span_t *vkrdma_op_strided(const vkrdma_op_t *op)
{
    return (op->type == VKRDMA_OP_PACK) ? &op->src : &op->dst;
}

static inline const vkrdma_span_t *vkrdma_op_packed(const vkrdma_op_t *op)
{
    return (op->type == VKRDMA_OP_PACK) ? &op->dst : &op->src;
}

/* The widest access that suits a strided operation. A bounce buffer, which
 * takes the place of host memory, suits any. */
static inline size_t vkrdma_op_unit(const vkrdma_op_t *op)
{
    const vkrdma_span_t *packed = vkrdma_op_packed(op);

    return vkrdma_layout_unit(op->walk.layout,
                              vkrdma_op_strided(op)->offset |
                                      ((packed->block != NULL) ?
                                               packed->offset :
                                               0) |
                                      op->walk.position | packed->length);
}

/* What is left of an operation after "done" bytes, with no views. */
static inline vkrdma_move_t vkrdma_op_move(const vkrdma_op_t *op, size_t done)
{
    vkrdma_move_t move = {
            .type       = op->type,
            .via_host   = op->via_host,
            .follows    = op->follows,
            .dst        = op->dst.block,
            .src        = op->src.block,
            .dst_offset = op->dst.offset +
                          ((op->type != VKRDMA_OP_UNPACK) ? done : 0),
            .src_offset = op->src.offset +
                          ((op->type != VKRDMA_OP_PACK) ? done : 0),
            .length = op->src.length - done,
    };

    if (op->type == VKRDMA_OP_REDUCE) {
        move.other        = op->other.block;
        move.other_offset = op->other.offset + done;
        move.arith        = op->arith;
    } else if (vkrdma_op_is_strided(op->type)) {
        move.walk     = &op->walk;
        move.position = op->walk.position + done;
    }
    return move;
}

static inline size_t vkrdma_move_unit(const vkrdma_move_t *move)
{
    return vkrdma_layout_unit(move->walk->layout,
                              move->dst_offset | move->src_offset |
                                      move->position | move->length);
}

/* The bytes of one side that a move may touch. */
static inline vkrdma_span_t
vkrdma_move_reach(const vkrdma_move_t *move, int is_dst)
{
    vkrdma_span_t span = {is_dst ? move->dst : move->src,
                          is_dst ? move->dst_offset : move->src_offset,
                          move->length};

    if (move->type == (is_dst ? VKRDMA_OP_UNPACK : VKRDMA_OP_PACK)) {
        span.offset += move->walk->low;
        span.length = move->walk->high - move->walk->low;
    }
    return span;
}

/* Whether an engine was built, and makes plain copies. */
static inline int vkrdma_engine_copies(vkrdma_engine_t engine)
{
    return (vkrdma_engines[engine] != NULL) &&
           !vkrdma_engines[engine]->only_computes;
}

static inline vkrdma_block_t *vkrdma_op_other(const vkrdma_op_t *op)
{
    return (op->type == VKRDMA_OP_REDUCE) ? op->other.block : NULL;
}

/* Of two GPUs, the one with this process's own memory does the work. */
static inline vkrdma_gpu_t *vkrdma_op_gpu(const vkrdma_op_t *op)
{
    const vkrdma_block_t *dst = op->dst.block;
    const vkrdma_block_t *src = (op->src.block != NULL) ? op->src.block :
                                                          vkrdma_op_other(op);

    return ((dst == NULL) || (dst->imported && (src != NULL))) ? src->gpu :
                                                                 dst->gpu;
}

/* Whether a kernel could take a reduction: all its spans are of blocks, and at
 * offsets that its type allows. */
static inline int vkrdma_op_suits_kernel(const vkrdma_op_t *op)
{
    return (op->dst.block != NULL) && (op->src.block != NULL) &&
           (op->other.block != NULL) &&
           (((op->dst.offset | op->src.offset | op->other.offset) %
             vkrdma_arith_alignment(op->arith)) == 0);
}

static inline void vkrdma_op_hold(const vkrdma_op_t *op)
{
    vkrdma_span_hold(&op->dst);
    vkrdma_span_hold(&op->src);
    if (op->type == VKRDMA_OP_REDUCE) {
        vkrdma_span_hold(&op->other);
    }
}

static inline void vkrdma_op_put(const vkrdma_op_t *op)
{
    vkrdma_span_put(&op->dst);
    vkrdma_span_put(&op->src);
    if (op->type == VKRDMA_OP_REDUCE) {
        vkrdma_span_put(&op->other);
    }
}

#endif
