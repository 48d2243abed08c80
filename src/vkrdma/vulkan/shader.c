/*
 * The shader engine: packing, reductions, and the copies that follow those, on
 * a queue that the application has lent or else on one of the library's device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/engine.h"
#include "copy/view.h"
#include "vulkan/batch.h"
#include "vulkan/storage.h"

/* How much faster than a transfer queue it writes. It is as fast as a CUDA
 * stream, but passes over three ranges where a copy has two. */
#define VKRDMA_VK_SHADER_GAIN (VKRDMA_STREAM_GAIN * 2.0 / 3)

typedef struct {
    vkrdma_gpu_t *gpu;
    vkrdma_vk_batcher_t batcher;
} vkrdma_vk_shader_channel_t;

typedef struct {
    vkrdma_vk_batcher_t *batcher;
    void *views[VKRDMA_VK_OPERANDS];
    vkrdma_vk_launch_t launch;
} vkrdma_vk_shader_move_t;

/* A copy is src | src, which is faster than vkCmdCopyBuffer. */
static const vkrdma_arith_t vkrdma_vk_shader_copy = {VKRDMA_TYPE_UINT8,
                                                     VKRDMA_OPERATOR_BOR};

static int vkrdma_vk_shader_reaches(const vkrdma_span_t *span)
{
    return (span->block != NULL) && ((span->offset + span->length) <=
                                     vkrdma_vk_storage_size(span->block));
}

/* Its arithmetic has 32 bits, and each side must fit in one binding. */
static int vkrdma_vk_shader_packs(const vkrdma_op_t *op)
{
    const vkrdma_span_t *strided = vkrdma_op_strided(op);
    const vkrdma_span_t extent   = {strided->block,
                                    strided->offset + op->walk.low,
                                    op->walk.high - op->walk.low};
    const vkrdma_vk_physical_t *physical;

    if (!vkrdma_vk_shader_reaches(&extent) ||
        !vkrdma_vk_shader_reaches(vkrdma_op_packed(op)) ||
        (extent.block->kind != VKRDMA_KIND_VULKAN) ||
        (vkrdma_layout_size(op->walk.layout) > INT32_MAX) ||
        ((op->walk.layout->runs != NULL) && (op->walk.table == NULL))) {
        return 0;
    }

    physical = vkrdma_vk_physical_of(extent.block->gpu);
    return (physical != NULL) &&
           (physical->byte_access ||
            (vkrdma_op_unit(op) >= sizeof(uint32_t))) &&
           (ucs_max(ucs_max(extent.length, strided->length),
                    (op->walk.table != NULL) ? op->walk.table->length : 0) <
            (physical->max_storage_range - UCS_KBYTE));
}

static int vkrdma_vk_shader_takes(const vkrdma_op_t *op)
{
    if (vkrdma_op_is_strided(op->type)) {
        return vkrdma_vk_shader_packs(op);
    }

    return ((op->type == VKRDMA_OP_REDUCE) ?
                    (vkrdma_op_suits_kernel(op) &&
                     vkrdma_vk_shader_reaches(&op->other)) :
                    ((op->type == VKRDMA_OP_COPY) && op->follows)) &&
           !op->via_host && vkrdma_vk_shader_reaches(&op->dst) &&
           vkrdma_vk_shader_reaches(&op->src);
}

/* The wait for a shader to start. */
static double
vkrdma_vk_shader_latency(const vkrdma_op_t *op, const vkrdma_tuning_t *tuning)
{
    const vkrdma_block_t *other = vkrdma_op_other(op);
    const double submission     = tuning->queue_host.latency;

    /* The GPU turns from the application's context to ours, and back. */
    if (!vkrdma_vk_compute_is_lent(op->dst.block->gpu)) {
        return submission + (2 * tuning->context_switch);
    }

    /* A peer whose memory this is takes turns on the GPU with this process. */
    return (op->dst.block->imported || op->src.block->imported ||
            ((other != NULL) && other->imported)) ?
                   ucs_max(tuning->context_switch, 2 * submission) :
                   (2 * submission);
}

static double
vkrdma_vk_shader_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    if (!vkrdma_vk_shader_takes(op)) {
        return VKRDMA_COST_DECLINED;
    }

    /* A software GPU has no contexts. It spares a relay two copies of three. */
    if (op->dst.block->gpu->is_cpu) {
        return vkrdma_cost_of(load->dst->queue_host, op->src.length);
    }

    return vkrdma_vk_shader_latency(op, load->dst) +
           ((double)op->src.length /
            (load->queue.bandwidth * VKRDMA_VK_SHADER_GAIN));
}

static ucs_status_t vkrdma_vk_shader_open(vkrdma_gpu_t *gpu, void **channel_p)
{
    vkrdma_vk_shader_channel_t *channel = calloc(1, sizeof(*channel));

    if (channel == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    channel->gpu = gpu;
    *channel_p   = channel;
    return UCS_OK;
}

static void vkrdma_vk_shader_close(void *arg)
{
    vkrdma_vk_shader_channel_t *channel = arg;

    vkrdma_lock(vkrdma_vk_compute_lock(channel->gpu));
    vkrdma_vk_tenant_leave(&channel->batcher.super);
    vkrdma_unlock(vkrdma_vk_compute_lock(channel->gpu));
    free(channel);
}

static ucs_status_t
vkrdma_vk_shader_ready(vkrdma_vk_compute_t *compute, void *arg)
{
    vkrdma_vk_shader_move_t *move = arg;
    ucs_status_t status           = UCS_OK;
    unsigned i;

    if ((move->launch.walk != NULL) && (move->launch.unit < sizeof(uint32_t)) &&
        !compute->context->byte_access) {
        return UCS_ERR_UNSUPPORTED;
    }

    for (i = 0; (i < VKRDMA_VK_OPERANDS) && (status == UCS_OK); ++i) {
        status = vkrdma_vk_storage_get(move->views[i], compute,
                                       &move->launch.memories[i]);
    }

    if (status == UCS_OK) {
        status = vkrdma_vk_batcher_use(move->batcher, compute);
    }
    return (status == UCS_OK) ?
                   vkrdma_vk_kernel_compile(compute, &move->launch) :
                   status;
}

/* Describe a move as a launch, and try something with it on a queue. */
static ucs_status_t vkrdma_vk_shader_try(
        vkrdma_vk_shader_channel_t *channel, const vkrdma_move_t *move,
        ucs_status_t (*attempt)(vkrdma_vk_compute_t *compute, void *arg))
{
    const int reduces            = (move->type == VKRDMA_OP_REDUCE);
    vkrdma_span_t spans[]        = {vkrdma_move_reach(move, 1),
                                    vkrdma_move_reach(move, 0),
                                    vkrdma_move_reach(move, 0)};
    vkrdma_vk_shader_move_t ours = {
            .batcher = &channel->batcher,
            .launch = {.arith = reduces ? move->arith : vkrdma_vk_shader_copy}};
    ucs_status_t status;

    if (reduces) {
        spans[2] = (vkrdma_span_t){move->other, move->other_offset,
                                   move->length};
    } else if (vkrdma_op_is_strided(move->type)) {
        ours.launch.walk     = move->walk;
        ours.launch.position = move->position;
        ours.launch.unit     = vkrdma_move_unit(move);
        ours.launch.unpacks  = (move->type == VKRDMA_OP_UNPACK);
        spans[2] = (move->walk->table != NULL) ? *move->walk->table : spans[2];
    }

    for (unsigned i = 0; i < VKRDMA_VK_OPERANDS; ++i) {
        ours.launch.offsets[i] = spans[i].offset;
        ours.launch.lengths[i] = spans[i].length;
        status = vkrdma_block_view(spans[i].block, VKRDMA_ENGINE_SHADER,
                                   &ours.views[i]);
        if (status != UCS_OK) {
            return status;
        }
    }

    vkrdma_lock(vkrdma_vk_compute_lock(channel->gpu));
    status = vkrdma_vk_compute_try(channel->gpu, attempt, &ours);
    vkrdma_unlock(vkrdma_vk_compute_lock(channel->gpu));
    return status;
}

/* Import and compile now, while a failure leaves the work to another engine. */
static ucs_status_t
vkrdma_vk_shader_admit(void *channel, const vkrdma_op_t *op, size_t backlog)
{
    const vkrdma_move_t whole = vkrdma_op_move(op, 0);
    ucs_status_t status       = vkrdma_vk_shader_try(channel, &whole,
                                                     vkrdma_vk_shader_ready);

    /* The channel changes to another device once its moves have ended. */
    return (status == UCS_ERR_NO_RESOURCE) ? UCS_OK : status;
}

static ucs_status_t
vkrdma_vk_shader_place(vkrdma_vk_compute_t *compute, void *arg)
{
    vkrdma_vk_shader_move_t *move = arg;
    ucs_status_t status           = vkrdma_vk_shader_ready(compute, move);

    return (status == UCS_OK) ?
                   vkrdma_vk_batcher_add(move->batcher, move->launch) :
                   status;
}

static ucs_status_t
vkrdma_vk_shader_report(const vkrdma_vk_shader_channel_t *channel,
                        ucs_status_t status)
{
    if (ucs_unlikely(vkrdma_is_driver_failure(status))) {
        vkrdma_error("a shader on %s failed: %s", channel->gpu->name,
                     vkrdma_vk_cure(status));
    }
    return status;
}

static ucs_status_t
vkrdma_vk_shader_enqueue(void *channel, const vkrdma_move_t *move)
{
    return vkrdma_vk_shader_report(
            channel,
            vkrdma_vk_shader_try(channel, move, vkrdma_vk_shader_place));
}

static ucs_status_t vkrdma_vk_shader_progress(void *arg, unsigned *count_p)
{
    vkrdma_vk_shader_channel_t *channel = arg;

    return vkrdma_vk_shader_report(channel,
                                   vkrdma_vk_batcher_progress(&channel->batcher,
                                                              count_p));
}

static const vkrdma_engine_ops_t vkrdma_vk_shader_ops = {
        .counter       = VKRDMA_COUNTER_SHADER,
        .keeps_order   = 1,
        .only_computes = 1,
        .cost          = vkrdma_vk_shader_cost,
        .prepare       = vkrdma_vk_storage_prepare,
        .attach        = vkrdma_vk_storage_attach,
        .detach        = vkrdma_vk_storage_detach,
        .channel_open  = vkrdma_vk_shader_open,
        .channel_close = vkrdma_vk_shader_close,
        .admit         = vkrdma_vk_shader_admit,
        .enqueue       = vkrdma_vk_shader_enqueue,
        .progress      = vkrdma_vk_shader_progress,
};

VKRDMA_ENGINE_REGISTER(VKRDMA_ENGINE_SHADER, &vkrdma_vk_shader_ops)
