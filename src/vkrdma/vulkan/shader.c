/*
 * The shader engine: reductions, and the copies that follow them, on a queue
 * that the application has lent or else on one of the library's device.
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

static int vkrdma_vk_shader_takes(const vkrdma_op_t *op)
{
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

    for (i = 0; (i < VKRDMA_VK_OPERANDS) && (status == UCS_OK); ++i) {
        status = vkrdma_vk_storage_get(move->views[i], compute,
                                       &move->launch.memories[i]);
    }

    if (status == UCS_OK) {
        status = vkrdma_vk_batcher_use(move->batcher, compute);
    }
    return (status == UCS_OK) ?
                   vkrdma_vk_kernel_compile(compute, move->launch.arith) :
                   status;
}

/* Import and compile now, while a failure leaves the work to another engine. */
static ucs_status_t
vkrdma_vk_shader_admit(void *arg, const vkrdma_op_t *op, size_t backlog)
{
    const int reduces                   = (op->type == VKRDMA_OP_REDUCE);
    vkrdma_block_t *const blocks[]      = {op->dst.block, op->src.block,
                                      reduces ? op->other.block :
                                                     op->src.block};
    vkrdma_vk_shader_channel_t *channel = arg;
    vkrdma_vk_shader_move_t ours        = {
                   .batcher = &channel->batcher,
                   .launch  = {.arith = reduces ? op->arith : vkrdma_vk_shader_copy}};
    ucs_status_t status;

    for (unsigned i = 0; i < VKRDMA_VK_OPERANDS; ++i) {
        status = vkrdma_block_view(blocks[i], VKRDMA_ENGINE_SHADER,
                                   &ours.views[i]);
        if (status != UCS_OK) {
            return status;
        }
    }

    vkrdma_lock(vkrdma_vk_compute_lock(channel->gpu));
    status = vkrdma_vk_compute_try(channel->gpu, vkrdma_vk_shader_ready, &ours);
    vkrdma_unlock(vkrdma_vk_compute_lock(channel->gpu));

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
        vkrdma_error("a reduction on %s failed: %s", channel->gpu->name,
                     vkrdma_vk_cure(status));
    }
    return status;
}

static ucs_status_t
vkrdma_vk_shader_enqueue(void *arg, const vkrdma_move_t *move)
{
    const int reduces                   = (move->type == VKRDMA_OP_REDUCE);
    vkrdma_vk_shader_channel_t *channel = arg;

    vkrdma_vk_shader_move_t ours = {
            &channel->batcher,
            {move->dst_view, move->src_view,
             reduces ? move->other_view : move->src_view},
            {.arith   = reduces ? move->arith : vkrdma_vk_shader_copy,
             .offsets = {move->dst_offset, move->src_offset,
                         reduces ? move->other_offset : move->src_offset},
             .length  = move->length},
    };
    ucs_status_t status;

    vkrdma_lock(vkrdma_vk_compute_lock(channel->gpu));
    status = vkrdma_vk_compute_try(channel->gpu, vkrdma_vk_shader_place, &ours);
    vkrdma_unlock(vkrdma_vk_compute_lock(channel->gpu));
    return vkrdma_vk_shader_report(channel, status);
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
