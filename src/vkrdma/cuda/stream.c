/*
 * The stream engine. A channel's moves start in batches, each followed by an
 * event, and are counted in order as the events pass.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/array.h"
#include "cuda/copy.h"
#include "cuda/detour.h"
#include "cuda/host.h"
#include "cuda/selftest.h"

#include <stdlib.h>

/* With two, one copy is set up while the last one runs, and the link to the
 * host carries both directions at once. */
#define VKRDMA_CUDA_STREAMS 2
#define VKRDMA_CUDA_BATCHES 32

/* A batch ends with the copy that reaches either, so that its first moves do
 * not wait long to be counted. */
#define VKRDMA_CUDA_BATCH_BYTES  (128 * UCS_KBYTE)
#define VKRDMA_CUDA_BATCH_COPIES 16

/* Longer moves gain nothing as rows of one copy. */
#define VKRDMA_CUDA_ROW_MAX (32 * UCS_KBYTE)

/* At most this many copies of a backlog share one context switch. */
#define VKRDMA_CUDA_SWITCH_SHARE 32

/* In a context that is running, a copy starts a little sooner than a queue's.
 */
#define VKRDMA_CUDA_LATENCY_SHARE 0.9

typedef struct vkrdma_cuda_batch {
    CUevent event;
    unsigned count;      /* Of its moves */
    ucs_status_t status; /* Of starting them */
} vkrdma_cuda_batch_t;

typedef struct vkrdma_cuda_channel {
    vkrdma_cuda_device_t *device;
    unsigned long long epoch; /* Of the streams and events; 0 if none */
    CUstream streams[VKRDMA_CUDA_STREAMS];

    /* Two rings, by counters that only grow */
    vkrdma_cuda_batch_t batches[VKRDMA_CUDA_BATCHES];
    unsigned batches_started, batches_ended;
    vkrdma_move_t moves[VKRDMA_CHANNEL_DEPTH];
    unsigned moves_taken, moves_started;

    vkrdma_cuda_detour_t detour;
    vkrdma_block_t *detour_block; /* Made when it is first worth it */

    /* The oldest batch, if it copies within the GPU and started alone */
    struct {
        int active, detoured;
        vkrdma_cuda_burst_t burst;
        double start, last_seen;
    } timed;
} vkrdma_cuda_channel_t;

/* Whether it needs no context but that in which the application works. */
static int vkrdma_cuda_is_at_home(const vkrdma_block_t *block)
{
    return (block == NULL) ||
           ((block->native == VKRDMA_ENGINE_STREAM) && !block->imported);
}

static double vkrdma_cuda_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    const vkrdma_cuda_channel_t *channel = load->channel;
    const int on_gpu    = (load->dst != NULL) && (load->src != NULL);
    const size_t length = op->src.length, total = length + load->backlog;
    vkrdma_cost_t cost = load->queue;
    double wait        = 0;

    if (on_gpu && (channel != NULL) && (total <= VKRDMA_CUDA_DETOUR_SIZE)) {
        wait = vkrdma_cuda_detour_wait(&channel->detour);
    }

    if ((op->type != VKRDMA_OP_COPY) || (op->via_host && (wait == 0))) {
        return VKRDMA_COST_DECLINED;
    } else if (wait != 0) {
        return op->via_host ? vkrdma_cost_of(channel->detour.cost, total) :
                              wait;
    }

    cost.bandwidth *= on_gpu ? VKRDMA_STREAM_GAIN : 1;
    if (vkrdma_cuda_is_at_home(op->dst.block) &&
        vkrdma_cuda_is_at_home(op->src.block)) {
        cost.latency *= VKRDMA_CUDA_LATENCY_SHARE;
    } else if (on_gpu) {
        cost.latency += load->dst->context_switch *
                        ucs_max((double)length / (double)total,
                                1.0 / VKRDMA_CUDA_SWITCH_SHARE);
    }
    return vkrdma_cost_of(cost, length);
}

static void vkrdma_cuda_channel_release(vkrdma_cuda_channel_t *channel)
{
    unsigned i;

    for (i = 0; (i < VKRDMA_CUDA_BATCHES) && channel->batches[i].event; ++i) {
        VKRDMA_CUDA_TRY(cuEventDestroy, channel->batches[i].event);
    }

    for (i = 0; (i < VKRDMA_CUDA_STREAMS) && channel->streams[i]; ++i) {
        VKRDMA_CUDA_TRY(cuStreamDestroy, channel->streams[i]);
    }
}

/* Make the streams and events: at first, and after a reset has taken them. */
static ucs_status_t vkrdma_cuda_channel_equip(vkrdma_cuda_channel_t *channel,
                                              const vkrdma_cuda_scope_t *scope)
{
    ucs_status_t status = UCS_OK;
    unsigned i;

    for (i = 0; i < VKRDMA_CUDA_STREAMS; ++i) {
        channel->streams[i] = NULL;
        if (status == UCS_OK) {
            status = VKRDMA_CUDA_CALL(cuStreamCreate, &channel->streams[i],
                                      CU_STREAM_NON_BLOCKING);
        }
    }

    for (i = 0; i < VKRDMA_CUDA_BATCHES; ++i) {
        channel->batches[i].event  = NULL;
        channel->batches[i].status = UCS_ERR_IO_ERROR;
        if (status == UCS_OK) {
            status = VKRDMA_CUDA_CALL(cuEventCreate, &channel->batches[i].event,
                                      CU_EVENT_DISABLE_TIMING);
        }
    }

    if (status != UCS_OK) {
        vkrdma_cuda_channel_release(channel);
    }

    channel->epoch = (status == UCS_OK) ? scope->epoch : 0;
    return status;
}

static ucs_status_t vkrdma_cuda_channel_enter(vkrdma_cuda_channel_t *channel,
                                              vkrdma_cuda_scope_t *scope)
{
    ucs_status_t status = UCS_OK;

    if (vkrdma_cuda_enter(channel->device, scope) != UCS_OK) {
        return vkrdma_cuda_no_context(channel->device->gpu);
    }

    if (ucs_unlikely(scope->epoch != channel->epoch)) {
        status = vkrdma_cuda_channel_equip(channel, scope);
        if (status != UCS_OK) {
            vkrdma_cuda_leave(scope);
        }
    }

    return status;
}

static ucs_status_t
vkrdma_cuda_channel_open(vkrdma_gpu_t *gpu, void **channel_p)
{
    vkrdma_cuda_device_t *device = vkrdma_cuda_device_of(gpu);
    vkrdma_cuda_channel_t *channel;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    if (device == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    channel = calloc(1, sizeof(*channel));
    if (channel == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "out of host memory for a CUDA channel");
    }

    channel->device = device;
    vkrdma_cuda_detour_init(&channel->detour);
    status = vkrdma_cuda_channel_enter(channel, &scope);
    if (status != UCS_OK) {
        free(channel);
        return status;
    }

    vkrdma_cuda_leave(&scope);
    *channel_p = channel;
    return UCS_OK;
}

static void vkrdma_cuda_channel_close(void *arg)
{
    vkrdma_cuda_channel_t *channel = arg;
    vkrdma_cuda_scope_t scope;

    if (vkrdma_cuda_reenter(channel->device, channel->epoch, &scope)) {
        vkrdma_cuda_channel_release(channel);
        vkrdma_cuda_leave(&scope);
    }

    vkrdma_block_put(channel->detour_block);
    free(channel);
}

static vkrdma_move_t *
vkrdma_cuda_move_at(vkrdma_cuda_channel_t *channel, unsigned index)
{
    return &channel->moves[index % VKRDMA_CHANNEL_DEPTH];
}

static vkrdma_cuda_batch_t *
vkrdma_cuda_batch_at(vkrdma_cuda_channel_t *channel, unsigned index)
{
    return &channel->batches[index % VKRDMA_CUDA_BATCHES];
}

static ucs_status_t vkrdma_cuda_enqueue(void *arg, const vkrdma_move_t *move)
{
    vkrdma_cuda_channel_t *channel = arg;

    if ((channel->moves_taken - channel->moves_started) ==
        VKRDMA_CHANNEL_DEPTH) {
        return UCS_ERR_NO_RESOURCE;
    }

    *vkrdma_cuda_move_at(channel, channel->moves_taken++) = *move;
    return UCS_OK;
}

static int vkrdma_cuda_move_has_array(const vkrdma_move_t *move)
{
    return (move->dst->kind == VKRDMA_KIND_CUDA_ARRAY) ||
           (move->src->kind == VKRDMA_KIND_CUDA_ARRAY);
}

/* Describe the waiting moves from "index" on as one copy, as far as they go. */
static void vkrdma_cuda_gather(vkrdma_cuda_channel_t *channel, unsigned index,
                               vkrdma_cuda_copy_t *copy)
{
    const vkrdma_move_t *first = vkrdma_cuda_move_at(channel, index);

    vkrdma_cuda_copy_init(copy, first);
    if ((first->length > VKRDMA_CUDA_ROW_MAX) ||
        vkrdma_cuda_move_has_array(first)) {
        return;
    }

    do {
        ++index;
    } while ((index != channel->moves_taken) &&
             vkrdma_cuda_copy_extend(copy, first,
                                     vkrdma_cuda_move_at(channel, index)));
}

/* Measure the waiting moves. False unless all of them could take the detour.
 * If one goes directly they all do, since its wait is then paid anyway. */
static int
vkrdma_cuda_weigh(vkrdma_cuda_channel_t *channel, vkrdma_cuda_burst_t *burst)
{
    const vkrdma_move_t *move;
    vkrdma_cuda_copy_t copy;
    unsigned index;

    *burst                  = (vkrdma_cuda_burst_t){0};
    channel->timed.detoured = 1;
    for (index = channel->moves_started; index != channel->moves_taken;
         index += copy.height) {
        move = vkrdma_cuda_move_at(channel, index);
        vkrdma_cuda_gather(channel, index, &copy);
        channel->timed.detoured &=
                vkrdma_cuda_move_at(channel, index + copy.height - 1)->via_host;
        burst->bytes += copy.width * copy.height;
        if ((++burst->copies > VKRDMA_CUDA_BATCH_COPIES) ||
            (burst->bytes > VKRDMA_CUDA_DETOUR_SIZE) ||
            (move->dst->host != NULL) || (move->src->host != NULL) ||
            vkrdma_cuda_move_has_array(move)) {
            return 0;
        }
    }

    return 1;
}

/* On an idle channel: get ready for a detour, and start the clock. */
static void vkrdma_cuda_plan(vkrdma_cuda_channel_t *channel)
{
    channel->timed.active = vkrdma_cuda_weigh(channel, &channel->timed.burst);
    if (!channel->timed.active) {
        return;
    }

    if (channel->timed.detoured && (channel->detour_block == NULL) &&
        (vkrdma_cuda_alloc_bounce(channel->device->gpu, VKRDMA_CUDA_DETOUR_SIZE,
                                  &channel->detour_block) != UCS_OK)) {
        vkrdma_cuda_detour_init(&channel->detour);
        channel->timed.detoured = 0;
    }

    channel->timed.start     = vkrdma_now();
    channel->timed.last_seen = channel->timed.start;
}

static CUstream vkrdma_cuda_pick_stream(vkrdma_cuda_channel_t *channel)
{
    const vkrdma_move_t *move = vkrdma_cuda_move_at(channel,
                                                    channel->moves_started);

    /* The pieces of one pipelined copy should end one after the other. */
    if ((move->src->host != NULL) ||
        (channel->batches_started == channel->batches_ended)) {
        return channel->streams[move->dst->host != NULL];
    } else if (move->dst->host != NULL) {
        return channel->streams[1];
    }

    return channel->streams[channel->batches_started % VKRDMA_CUDA_STREAMS];
}

static ucs_status_t vkrdma_cuda_start_copy(vkrdma_cuda_channel_t *channel,
                                           const vkrdma_cuda_copy_t *copy,
                                           int detoured, CUstream stream)
{
    const vkrdma_move_t *move = vkrdma_cuda_move_at(channel,
                                                    channel->moves_started);
    ucs_status_t status;
    int admitted;

    status = vkrdma_cuda_move_check(move, channel->device, channel->epoch);
    if (status != UCS_OK) {
        return status;
    }

    admitted = vkrdma_cuda_move_admit(move, channel->device);
    if (vkrdma_cuda_move_has_array(move)) {
        return vkrdma_cuda_array_move(move, stream);
    } else if (!admitted) {
        return vkrdma_cuda_copy_start_peer(copy, move, stream);
    } else if (detoured) {
        /* The stream runs the copies in turn, so they can share the memory. */
        return vkrdma_cuda_copy_start_via(copy, channel->detour_block->host,
                                          stream);
    }

    return vkrdma_cuda_copy_start(copy, stream);
}

/* Close a batch over the moves that have started since "first". */
static void vkrdma_cuda_seal(vkrdma_cuda_channel_t *channel, unsigned first,
                             ucs_status_t status, CUstream stream)
{
    vkrdma_cuda_batch_t *batch;

    if (first == channel->moves_started) {
        return;
    }

    batch         = vkrdma_cuda_batch_at(channel, channel->batches_started++);
    batch->count  = channel->moves_started - first;
    batch->status = (status == UCS_OK) ?
                            VKRDMA_CUDA_CALL(cuEventRecord, batch->event,
                                             stream) :
                            status;

    /* A failed batch is counted at once, so no part of it may be running. */
    if (batch->status != UCS_OK) {
        VKRDMA_CUDA_TRY(cuStreamSynchronize, stream);
    }
}

/* Needs room for two batches, since a copy that fails gets one to itself. */
static void vkrdma_cuda_start_batch(vkrdma_cuda_channel_t *channel)
{
    CUstream stream           = vkrdma_cuda_pick_stream(channel);
    unsigned first            = channel->moves_started;
    vkrdma_cuda_burst_t burst = {0};
    ucs_status_t status       = UCS_OK;
    vkrdma_cuda_copy_t copy;
    int timed = 0;

    if (channel->batches_started == channel->batches_ended) {
        vkrdma_cuda_plan(channel);
        timed = channel->timed.active;
    }

    do {
        vkrdma_cuda_gather(channel, channel->moves_started, &copy);
        status = vkrdma_cuda_start_copy(channel, &copy,
                                        timed && channel->timed.detoured,
                                        stream);
        if (status != UCS_OK) {
            vkrdma_cuda_seal(channel, first, UCS_OK, stream);
            first = channel->moves_started;
        }

        channel->moves_started += copy.height;
        burst.bytes += copy.width * copy.height;
    } while ((status == UCS_OK) &&
             (channel->moves_started != channel->moves_taken) &&
             (++burst.copies < VKRDMA_CUDA_BATCH_COPIES) &&
             (timed || (burst.bytes < VKRDMA_CUDA_BATCH_BYTES)));

    vkrdma_cuda_seal(channel, first, status, stream);
}

/* UCS_INPROGRESS, or how the oldest batch ended. */
static ucs_status_t vkrdma_cuda_poll(vkrdma_cuda_channel_t *channel)
{
    vkrdma_cuda_batch_t *batch = vkrdma_cuda_batch_at(channel,
                                                      channel->batches_ended);
    double now                 = channel->timed.active ? vkrdma_now() : 0;
    CUresult result;

    if (batch->status == UCS_OK) {
        result = vkrdma_cuda.cuEventQuery(batch->event);
        if (result == CUDA_ERROR_NOT_READY) {
            channel->timed.last_seen = now;
            return UCS_INPROGRESS;
        } else if (result != CUDA_SUCCESS) {
            batch->status = vkrdma_cuda_failed(UCS_LOG_LEVEL_ERROR,
                                               "a copy on the GPU", result);
        }
    }

    if (channel->timed.active) {
        channel->timed.active = 0;
        vkrdma_cuda_detour_learn(&channel->detour, &channel->timed.burst,
                                 channel->timed.detoured,
                                 channel->timed.last_seen -
                                         channel->timed.start);
    }

    return batch->status;
}

/* Count the oldest batches that have ended, while they ended well. */
static ucs_status_t
vkrdma_cuda_reap(vkrdma_cuda_channel_t *channel, unsigned *count_p)
{
    ucs_status_t status = UCS_OK;

    while ((status == UCS_OK) &&
           (channel->batches_ended != channel->batches_started)) {
        status = vkrdma_cuda_poll(channel);
        if ((status == UCS_INPROGRESS) ||
            ((status != UCS_OK) && (*count_p > 0))) {
            return UCS_OK;
        }

        *count_p +=
                vkrdma_cuda_batch_at(channel, channel->batches_ended++)->count;
    }

    return status;
}

/* Count every move, when the context is lost. */
static unsigned vkrdma_cuda_abandon(vkrdma_cuda_channel_t *channel)
{
    unsigned count = channel->moves_taken - channel->moves_started;

    while (channel->batches_ended != channel->batches_started) {
        count += vkrdma_cuda_batch_at(channel, channel->batches_ended++)->count;
    }

    channel->moves_started = channel->moves_taken;
    channel->timed.active  = 0;
    return count;
}

static ucs_status_t vkrdma_cuda_progress(void *arg, unsigned *count_p)
{
    vkrdma_cuda_channel_t *channel = arg;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    *count_p = 0;
    if ((channel->moves_started == channel->moves_taken) &&
        (channel->batches_ended == channel->batches_started)) {
        return UCS_OK;
    }

    status = vkrdma_cuda_channel_enter(channel, &scope);
    if (status != UCS_OK) {
        *count_p = vkrdma_cuda_abandon(channel);
        return status;
    }

    while ((channel->moves_started != channel->moves_taken) &&
           ((channel->batches_started - channel->batches_ended) <
            (VKRDMA_CUDA_BATCHES - 1))) {
        vkrdma_cuda_start_batch(channel);
    }

    status = vkrdma_cuda_reap(channel, count_p);
    vkrdma_cuda_leave(&scope);
    return status;
}

static const vkrdma_engine_ops_t vkrdma_cuda_engine = {
        .counter       = VKRDMA_COUNTER_STREAM,
        .cost          = vkrdma_cuda_cost,
        .attach        = vkrdma_cuda_attach,
        .detach        = vkrdma_cuda_detach,
        .can_cross     = vkrdma_cuda_can_cross,
        .alloc_bounce  = vkrdma_cuda_alloc_bounce,
        .pin           = vkrdma_cuda_pin,
        .channel_open  = vkrdma_cuda_channel_open,
        .channel_close = vkrdma_cuda_channel_close,
        .enqueue       = vkrdma_cuda_enqueue,
        .progress      = vkrdma_cuda_progress};

VKRDMA_ENGINE_REGISTER(VKRDMA_ENGINE_STREAM, &vkrdma_cuda_engine)
