/*
 * The stream engine's costs, and its last look at an operation.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/cost.h"

#include "base/config.h"
#include "copy/tune.h"
#include "cuda/channel.h"
#include "cuda/hold.h"
#include "cuda/module.h"
#include "cuda/pack.h"
#include "cuda/reduce.h"

/* At most this many copies of a backlog share one context switch. */
#define VKRDMA_CUDA_SWITCH_SHARE 32

/* In a context that is running, a copy starts a little sooner than a queue's.
 */
#define VKRDMA_CUDA_LATENCY_SHARE 0.9

/* A reduction passes over three ranges, and a copy over two. */
#define VKRDMA_CUDA_KERNEL_GAIN (VKRDMA_STREAM_GAIN * 2.0 / 3)

/* Whether it needs no context but that in which the application works. */
static int vkrdma_cuda_is_at_home(const vkrdma_block_t *block)
{
    return (block == NULL) ||
           ((block->native == VKRDMA_ENGINE_STREAM) && !block->imported);
}

static int vkrdma_cuda_is_array(const vkrdma_block_t *block)
{
    return block->kind == VKRDMA_KIND_CUDA_ARRAY;
}

static int vkrdma_cuda_queue_may_reach(const vkrdma_block_t *block)
{
    return (block != NULL) && (block->host == NULL) &&
           ((block->handle.type == VKRDMA_HANDLE_VULKAN_FD) ||
            (block->handle.type == VKRDMA_HANDLE_CUDA_FD)) &&
           !(vkrdma_views(block)->refused & VKRDMA_BIT(VKRDMA_ENGINE_QUEUE));
}

int vkrdma_cuda_has_rival(const vkrdma_block_t *dst, const vkrdma_block_t *src)
{
    return vkrdma_cuda_queue_may_reach(dst) &&
           vkrdma_cuda_queue_may_reach(src) && (dst->gpu == src->gpu) &&
           !(vkrdma_cuda_is_at_home(dst) && vkrdma_cuda_is_at_home(src)) &&
           (vkrdma_config.engines & VKRDMA_BIT(VKRDMA_ENGINE_QUEUE));
}

double vkrdma_cuda_rival_time(const vkrdma_gpu_t *gpu, size_t length)
{
    return vkrdma_cost_of(vkrdma_tuning_of(gpu)->queue_device, length);
}

/* The part of a context switch that falls to an operation. */
static double
vkrdma_cuda_switch_share(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    return ucs_max((double)op->src.length /
                           (double)(op->src.length + load->backlog),
                   1.0 / VKRDMA_CUDA_SWITCH_SHARE);
}

static double
vkrdma_cuda_reduce_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    vkrdma_cost_t cost = {VKRDMA_CUDA_KERNEL_LATENCY,
                          load->queue.bandwidth * VKRDMA_CUDA_KERNEL_GAIN};

    if (!vkrdma_op_suits_kernel(op) || vkrdma_cuda_is_array(op->dst.block) ||
        vkrdma_cuda_is_array(op->src.block) ||
        vkrdma_cuda_is_array(op->other.block)) {
        return VKRDMA_COST_DECLINED;
    }

    if (!vkrdma_cuda_is_at_home(op->dst.block) ||
        !vkrdma_cuda_is_at_home(op->src.block) ||
        !vkrdma_cuda_is_at_home(op->other.block)) {
        cost.latency += VKRDMA_CONTEXT_SWITCH *
                        vkrdma_cuda_switch_share(op, load);
    }
    return vkrdma_cost_of(cost, op->src.length);
}

static double
vkrdma_cuda_copy_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    const vkrdma_cuda_channel_t *channel = load->channel;
    const int on_gpu    = (load->dst != NULL) && (load->src != NULL);
    const size_t length = op->src.length, total = length + load->backlog;
    vkrdma_cost_t cost = load->queue;
    double wait = 0, stall = 0, detour = VKRDMA_COST_DECLINED;

    /* What follows other moves goes the way that they have gone. */
    if (on_gpu && (channel != NULL) && !op->follows) {
        if (total <= VKRDMA_CUDA_DETOUR_SIZE) {
            wait = vkrdma_cuda_detour_wait(&channel->detour);
        }
        if (wait != 0) {
            detour = vkrdma_cost_of(channel->detour.cost, total);
        }
        if ((channel->stall.wait != 0) &&
            vkrdma_cuda_has_rival(op->dst.block, op->src.block)) {
            stall = vkrdma_cuda_stall_wait(&channel->stall);
        }
    }

    if (op->via_host) {
        return detour;
    } else if (wait != 0) {
        return ucs_max(wait, stall);
    }

    cost.bandwidth *= on_gpu ? VKRDMA_STREAM_GAIN : 1;
    if (vkrdma_cuda_is_at_home(op->dst.block) &&
        vkrdma_cuda_is_at_home(op->src.block)) {
        cost.latency *= VKRDMA_CUDA_LATENCY_SHARE;
    } else if (on_gpu) {
        cost.latency += load->dst->context_switch *
                        vkrdma_cuda_switch_share(op, load);
    }
    return stall + vkrdma_cost_of(cost, length);
}

/* Vulkan's own engines are as fast, and need no CUDA context. */
static double
vkrdma_cuda_strided_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    const vkrdma_block_t *strided = vkrdma_op_strided(op)->block;
    const vkrdma_block_t *packed  = vkrdma_op_packed(op)->block;

    if (vkrdma_cuda_is_array(strided) ||
        ((packed != NULL) &&
         (vkrdma_cuda_is_array(packed) || (packed->gpu != strided->gpu)))) {
        return VKRDMA_COST_DECLINED;
    }

    return vkrdma_cuda_pack_cost(op, load) +
           ((strided->kind == VKRDMA_KIND_VULKAN) ? VKRDMA_COST_LAST_RESORT :
                                                    0);
}

static double
vkrdma_cuda_op_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    switch (op->type) {
    case VKRDMA_OP_COPY:
        return vkrdma_cuda_copy_cost(op, load);
    case VKRDMA_OP_REDUCE:
        return vkrdma_cuda_reduce_cost(op, load);
    case VKRDMA_OP_PACK:
    case VKRDMA_OP_UNPACK:
        return vkrdma_cuda_strided_cost(op, load);
    default:
        return VKRDMA_COST_DECLINED;
    }
}

double vkrdma_cuda_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    return vkrdma_cuda_op_cost(op, load) +
           ((vkrdma_cuda_holds != 0) ? VKRDMA_COST_LAST_RESORT : 0);
}

static int vkrdma_cuda_needs_probe(vkrdma_cuda_channel_t *channel,
                                   const vkrdma_op_t *op, size_t backlog)
{
    return (backlog == 0) && !op->via_host &&
           vkrdma_cuda_has_rival(op->dst.block, op->src.block) &&
           vkrdma_cuda_stall_suspect(&channel->stall);
}

ucs_status_t vkrdma_cuda_admit(void *arg, const vkrdma_op_t *op, size_t backlog)
{
    vkrdma_cuda_channel_t *channel = arg;
    vkrdma_cuda_device_t *device   = channel->device;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    if ((op->type == VKRDMA_OP_COPY) &&
        !vkrdma_cuda_needs_probe(channel, op, backlog)) {
        return UCS_OK;
    }

    status = vkrdma_cuda_channel_enter(channel, &scope);
    if (status != UCS_OK) {
        return status;
    }

    if (op->type == VKRDMA_OP_REDUCE) {
        if (!vkrdma_cuda_reduce_admit(op, device, scope.epoch)) {
            status = UCS_ERR_UNSUPPORTED;
        }
    } else if (vkrdma_op_is_strided(op->type)) {
        vkrdma_cuda_pack_admit(op, device, scope.epoch);
    } else if (!vkrdma_cuda_stall_probe(
                       &channel->stall, device, scope.epoch,
                       channel->probe_stream,
                       vkrdma_cuda_rival_time(device->gpu, op->src.length))) {
        status = UCS_ERR_BUSY;
    }

    vkrdma_cuda_leave(&scope);
    return status;
}
