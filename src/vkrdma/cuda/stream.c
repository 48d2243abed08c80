/*
 * The stream engine. A channel's moves start in batches, and are counted in
 * order as those end. An event follows each batch but a lone one, whose latency
 * it would add to.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/array.h"
#include "cuda/channel.h"
#include "cuda/copy.h"
#include "cuda/cost.h"
#include "cuda/hold.h"
#include "cuda/host.h"
#include "cuda/pack.h"
#include "cuda/reduce.h"
#include "cuda/selftest.h"

/* A batch ends with the copy that reaches either, so that its first moves do
 * not wait long to be counted. The bytes do not end a chain. */
#define VKRDMA_CUDA_BATCH_BYTES  (128 * UCS_KBYTE)
#define VKRDMA_CUDA_BATCH_COPIES 16

/* Longer moves gain nothing as rows of one copy. */
#define VKRDMA_CUDA_ROW_MAX (32 * UCS_KBYTE)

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
        (first->type != VKRDMA_OP_COPY) || vkrdma_cuda_move_has_array(first)) {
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
            (move->type != VKRDMA_OP_COPY) || move->follows ||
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

    channel->timed.start = vkrdma_now();
    channel->last_seen   = channel->timed.start;
}

static CUstream vkrdma_cuda_pick_stream(vkrdma_cuda_channel_t *channel)
{
    const vkrdma_move_t *move = vkrdma_cuda_move_at(channel,
                                                    channel->moves_started);

    if (move->follows && (channel->batches_started != channel->batches_ended)) {
        return vkrdma_cuda_batch_at(channel, channel->batches_started - 1)
                ->stream;
    }

    /* The pieces of one pipelined copy should end one after the other. */
    if ((move->src->host != NULL) ||
        (channel->batches_started == channel->batches_ended)) {
        return channel->streams[move->dst->host != NULL];
    } else if (move->dst->host != NULL) {
        return channel->streams[1];
    }

    return channel->streams[channel->batches_started % VKRDMA_CUDA_STREAMS];
}

/* Make a stream wait for the latest batch of the other one. */
static ucs_status_t
vkrdma_cuda_join(vkrdma_cuda_channel_t *channel, CUstream stream)
{
    const vkrdma_cuda_batch_t *batch;
    unsigned index;

    _Static_assert(VKRDMA_CUDA_STREAMS == 2, "there must be one other");
    for (index = channel->batches_started; index != channel->batches_ended;
         --index) {
        batch = vkrdma_cuda_batch_at(channel, index - 1);
        if ((batch->stream != stream) && (batch->status == UCS_OK)) {
            return VKRDMA_CUDA_CALL(cuStreamWaitEvent, stream, batch->event, 0);
        }
    }

    return UCS_OK;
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
    if ((status == UCS_OK) && move->follows) {
        status = vkrdma_cuda_join(channel, stream);
    }
    if (status != UCS_OK) {
        return status;
    } else if (move->type == VKRDMA_OP_REDUCE) {
        return vkrdma_cuda_reduce_start(move, channel->device, channel->epoch,
                                        stream);
    } else if (vkrdma_op_is_strided(move->type)) {
        return vkrdma_cuda_pack_start(move, channel->device, channel->epoch,
                                      stream);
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

/* The bytes of the moves since "first", if a queue could copy them all. */
static size_t
vkrdma_cuda_rivalled(vkrdma_cuda_channel_t *channel, unsigned first)
{
    const vkrdma_move_t *move;
    size_t bytes = 0;

    for (; first != channel->moves_started; ++first) {
        move = vkrdma_cuda_move_at(channel, first);
        if ((move->type != VKRDMA_OP_COPY) || move->via_host || move->follows ||
            !vkrdma_cuda_has_rival(move->dst, move->src)) {
            return 0;
        }
        bytes += move->length;
    }

    return bytes;
}

/* A failed batch is counted at once, so no part of it may be running. */
static void vkrdma_cuda_record(vkrdma_cuda_batch_t *batch)
{
    if (batch->status == UCS_OK) {
        batch->status = VKRDMA_CUDA_CALL(cuEventRecord, batch->event,
                                         batch->stream);
    }
    if (batch->status != UCS_OK) {
        VKRDMA_CUDA_TRY(cuStreamSynchronize, batch->stream);
    }
    batch->recorded = 1;
}

/* Close a batch over the moves that have started since "first". */
static void vkrdma_cuda_seal(vkrdma_cuda_channel_t *channel, unsigned first,
                             ucs_status_t status, CUstream stream)
{
    vkrdma_cuda_batch_t *batch;

    if (first == channel->moves_started) {
        return;
    }

    batch           = vkrdma_cuda_batch_at(channel, channel->batches_started++);
    batch->count    = channel->moves_started - first;
    batch->status   = status;
    batch->recorded = 0;
    batch->stream   = stream;
    batch->rivalled = vkrdma_cuda_rivalled(channel, first);
    batch->start    = (batch->rivalled != 0) ? vkrdma_now() : 0;

    if ((status != UCS_OK) ||
        ((channel->batches_started - channel->batches_ended) > 1)) {
        vkrdma_cuda_record(batch);
    }
}

/* Needs room for two batches, since a copy that fails gets one to itself. */
static void vkrdma_cuda_start_batch(vkrdma_cuda_channel_t *channel)
{
    CUstream stream             = vkrdma_cuda_pick_stream(channel);
    vkrdma_cuda_batch_t *oldest = vkrdma_cuda_batch_at(channel,
                                                       channel->batches_ended);
    unsigned first              = channel->moves_started;
    vkrdma_cuda_burst_t burst   = {0};
    ucs_status_t status         = UCS_OK;
    vkrdma_cuda_copy_t copy;
    int timed = 0;

    if (channel->batches_started == channel->batches_ended) {
        vkrdma_cuda_plan(channel);
        timed = channel->timed.active;
    } else if (!oldest->recorded) {
        vkrdma_cuda_record(oldest);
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
             (timed || (burst.bytes < VKRDMA_CUDA_BATCH_BYTES) ||
              vkrdma_cuda_move_at(channel, channel->moves_started)->follows));

    vkrdma_cuda_seal(channel, first, status, stream);
}

/* The oldest batch has ended. */
static void vkrdma_cuda_learn(vkrdma_cuda_channel_t *channel,
                              const vkrdma_cuda_batch_t *batch)
{
    vkrdma_cuda_batch_t *next = vkrdma_cuda_batch_at(channel,
                                                     channel->batches_ended +
                                                             1);

    if (channel->timed.active) {
        channel->timed.active = 0;
        vkrdma_cuda_detour_learn(&channel->detour, &channel->timed.burst,
                                 channel->timed.detoured,
                                 channel->last_seen - channel->timed.start);
    }

    if ((batch->rivalled != 0) && (batch->status == UCS_OK)) {
        vkrdma_cuda_stall_learn(&channel->stall,
                                channel->last_seen - batch->start,
                                vkrdma_cuda_rival_time(channel->device->gpu,
                                                       batch->rivalled));
    }

    if (((channel->batches_ended + 1) != channel->batches_started) &&
        (next->rivalled != 0)) {
        next->start = vkrdma_now();
    }
}

/* UCS_INPROGRESS, or how the oldest batch ended. */
static ucs_status_t vkrdma_cuda_poll(vkrdma_cuda_channel_t *channel)
{
    vkrdma_cuda_batch_t *batch = vkrdma_cuda_batch_at(channel,
                                                      channel->batches_ended);
    const int is_timed = channel->timed.active || (batch->rivalled != 0);
    const double now   = is_timed ? vkrdma_now() : 0;
    CUresult result;

    if (batch->status == UCS_OK) {
        result = batch->recorded ? vkrdma_cuda.cuEventQuery(batch->event) :
                                   vkrdma_cuda.cuStreamQuery(batch->stream);
        if (result == CUDA_ERROR_NOT_READY) {
            channel->last_seen = now;
            if ((vkrdma_cuda_holds != 0) && (vkrdma_cuda_copy_ticks == 0)) {
                vkrdma_cuda_copy_ticks = 1;
            }
            return UCS_INPROGRESS;
        } else if (result != CUDA_SUCCESS) {
            batch->status = vkrdma_cuda_failed(UCS_LOG_LEVEL_ERROR,
                                               "a copy on the GPU", result);
        }
    }

    if (vkrdma_cuda_copy_ticks != 0) {
        vkrdma_cuda_copy_ticks = 0;
    }

    vkrdma_cuda_learn(channel, batch);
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
        .keeps_order   = 1,
        .cost          = vkrdma_cuda_cost,
        .admit         = vkrdma_cuda_admit,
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
