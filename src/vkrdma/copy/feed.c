/*
 * Issuing and finishing the moves of a feed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/feed.h"

#include "base/config.h"
#include "copy/view.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Some drivers count a copy's bytes in 32 bits. */
#define VKRDMA_FEED_MOVE_MAX UCS_GBYTE

/* A smaller piece costs more to submit than its overlap with memcpy saves. */
#define VKRDMA_FEED_PIECE_MIN (64 * UCS_KBYTE)

/* Polls before a wait starts to yield; far longer than a small copy takes. */
#define VKRDMA_FEED_SPINS 2000

ucs_status_t vkrdma_feed_open(vkrdma_engine_t engine, vkrdma_gpu_t *gpu,
                              vkrdma_feed_t **feed_p)
{
    vkrdma_feed_t *feed = calloc(1, sizeof(*feed));
    ucs_status_t status;

    if (feed == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    feed->engine = engine;
    feed->gpu    = gpu;
    feed->ops    = vkrdma_engines[engine];
    ucs_list_head_init(&feed->waiting);

    status = feed->ops->channel_open(gpu, &feed->channel);
    if (status != UCS_OK) {
        free(feed);
        return status;
    }

    *feed_p = feed;
    return UCS_OK;
}

void vkrdma_feed_close(vkrdma_feed_t *feed)
{
    if (feed != NULL) {
        feed->ops->channel_close(feed->channel);
        vkrdma_block_put(feed->bounce);
        free(feed);
    }
}

ucs_status_t vkrdma_job_open_views(vkrdma_job_t *job, vkrdma_engine_t engine)
{
    ucs_status_t status = UCS_OK;

    if (job->op.src.block != NULL) {
        status = vkrdma_block_view(job->op.src.block, engine, &job->src_view);
    }
    if ((status == UCS_OK) && (job->op.dst.block != NULL)) {
        status = vkrdma_block_view(job->op.dst.block, engine, &job->dst_view);
    }
    if ((status == UCS_OK) && (vkrdma_op_other(&job->op) != NULL)) {
        status = vkrdma_block_view(job->op.other.block, engine,
                                   &job->other_view);
    }
    return status;
}

static ucs_status_t vkrdma_feed_open_bounce(vkrdma_feed_t *feed)
{
    size_t size = vkrdma_align_up(vkrdma_config.bounce_size,
                                  VKRDMA_FEED_PIECE_MIN);
    vkrdma_block_t *block;
    ucs_status_t status;

    status = feed->ops->alloc_bounce(feed->gpu, size, &block);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_block_view(block, feed->engine, &feed->bounce_view);
    if (status != UCS_OK) {
        vkrdma_block_put(block);
        return status;
    }

    feed->bounce      = block;
    feed->bounce_size = size;
    return UCS_OK;
}

ucs_status_t vkrdma_feed_add(vkrdma_feed_t *feed, vkrdma_job_t *job)
{
    ucs_status_t status;

    if (ucs_unlikely(feed->bounce == NULL) && vkrdma_job_bounces(job)) {
        status = vkrdma_feed_open_bounce(feed);
        if (status != UCS_OK) {
            return status;
        }
    }

    if (feed->backlog == 0) {
        /* The start of the buffer is the likeliest to be in the CPU's cache. */
        feed->bounce_head = feed->bounce_tail = 0;
    }

    vkrdma_op_hold(&job->op);
    job->engine_bit = VKRDMA_BIT(feed->engine);
    job->issued     = 0;
    job->left       = job->op.src.length;
    job->status     = UCS_OK;
    feed->backlog += job->left;
    ucs_list_add_tail(&feed->waiting, &job->waiting);
    return UCS_OK;
}

static void vkrdma_feed_finish(vkrdma_feed_t *feed, vkrdma_job_t *job,
                               size_t length, ucs_status_t status)
{
    if (status != UCS_OK) {
        job->status = status;
    }

    vkrdma_assert((length <= job->left) && (job->left <= feed->backlog));
    feed->backlog -= length;
    job->left -= length;
    if (job->left != 0) {
        return;
    }

    if (ucs_unlikely(job->status != UCS_OK) && (job->failed != NULL) &&
        vkrdma_is_driver_failure(job->status) && !feed->gpu->lost) {
        ucs_list_add_tail(job->failed, &job->waiting);
    } else {
        vkrdma_op_put(&job->op);
    }
}

static size_t vkrdma_feed_bounce_extent(size_t length)
{
    return vkrdma_align_up(length, VKRDMA_CACHE_LINE);
}

static void vkrdma_feed_poll(vkrdma_feed_t *feed)
{
    const vkrdma_feed_move_t *move;
    ucs_status_t status;
    unsigned count = 0;
    size_t position;

    status = feed->ops->progress(feed->channel, &count);
    while (count-- > 0) {
        move = &feed->moves[feed->tail++ % VKRDMA_CHANNEL_DEPTH];
        if ((move->job->op.dst.block == NULL) && (status == UCS_OK)) {
            position = (move->bounce_end -
                        vkrdma_feed_bounce_extent(move->length)) %
                       feed->bounce_size;
            memcpy((void *)(move->job->op.dst.offset + move->offset),
                   UCS_PTR_BYTE_OFFSET(feed->bounce->host, position),
                   move->length);
        }

        feed->bounce_tail = move->bounce_end;
        vkrdma_feed_finish(feed, move->job, move->length, status);
    }
}

/* Put the next piece of the bounce buffer in place of the move's host side. */
static int vkrdma_feed_take_bounce(vkrdma_feed_t *feed, const vkrdma_job_t *job,
                                   vkrdma_move_t *move)
{
    size_t position = feed->bounce_head % feed->bounce_size;
    size_t piece    = ucs_min(job->op.src.length / 4, feed->bounce_size / 8);

    piece = ucs_max(vkrdma_align_down(piece, 4096), VKRDMA_FEED_PIECE_MIN);
    move->length = ucs_min(move->length, piece);
    move->length = ucs_min(move->length, feed->bounce_size - position);
    if ((feed->bounce_head - feed->bounce_tail + move->length) >
        feed->bounce_size) {
        return 0;
    }

    if (move->dst == NULL) {
        move->dst        = feed->bounce;
        move->dst_view   = feed->bounce_view;
        move->dst_offset = position;
    } else {
        memcpy(UCS_PTR_BYTE_OFFSET(feed->bounce->host, position),
               (const void *)move->src_offset, move->length);
        move->src        = feed->bounce;
        move->src_view   = feed->bounce_view;
        move->src_offset = position;
    }
    return 1;
}

/* Give the engine the next move of a job. Returns 0 if there is no room. */
static int vkrdma_feed_issue(vkrdma_feed_t *feed, vkrdma_job_t *job)
{
    vkrdma_move_t move = vkrdma_op_move(&job->op, job->issued);
    const size_t rest  = move.length;
    ucs_status_t status;

    move.dst_view   = job->dst_view;
    move.src_view   = job->src_view;
    move.other_view = job->other_view;
    move.length     = ucs_min(rest, VKRDMA_FEED_MOVE_MAX);
    if (((feed->head - feed->tail) == VKRDMA_CHANNEL_DEPTH) ||
        (vkrdma_job_bounces(job) &&
         !vkrdma_feed_take_bounce(feed, job, &move))) {
        return 0;
    }

    status = (job->status != UCS_OK) ? job->status :
                                       feed->ops->enqueue(feed->channel, &move);
    if (status == UCS_ERR_NO_RESOURCE) {
        return 0;
    } else if (status != UCS_OK) {
        ucs_list_del(&job->waiting);
        vkrdma_feed_finish(feed, job, rest, status);
        return 1;
    }

    if (vkrdma_job_bounces(job)) {
        feed->bounce_head += vkrdma_feed_bounce_extent(move.length);
    }

    feed->moves[feed->head++ % VKRDMA_CHANNEL_DEPTH] = (vkrdma_feed_move_t){
            job, job->issued, move.length, feed->bounce_head};
    job->issued += move.length;
    if (move.length == rest) {
        ucs_list_del(&job->waiting);
    } else {
        /* Let this piece travel while the CPU copies the next. */
        vkrdma_feed_poll(feed);
    }
    return 1;
}

void vkrdma_feed_progress(vkrdma_feed_t *feed)
{
    size_t stop = feed->bounce_head + feed->bounce_size;

    /* One turn of the bounce buffer at most, so that the call is short. */
    while (!ucs_list_is_empty(&feed->waiting) && (feed->bounce_head <= stop) &&
           vkrdma_feed_issue(feed, ucs_list_head(&feed->waiting, vkrdma_job_t,
                                                 waiting))) {
    }

    if (feed->head != feed->tail) {
        vkrdma_feed_poll(feed);
    }
}

void vkrdma_feed_pause(const vkrdma_feed_t *feed, unsigned *spins_p)
{
    if ((++*spins_p > VKRDMA_FEED_SPINS) || feed->gpu->is_cpu) {
        sched_yield();
    }
}

ucs_status_t vkrdma_feed_copy(vkrdma_feed_t **feed_p, vkrdma_engine_t engine,
                              vkrdma_span_t dst, vkrdma_span_t src)
{
    vkrdma_job_t job = {.op = {VKRDMA_OP_COPY, dst, src}};
    ucs_status_t status;
    unsigned spins = 0;

    if (vkrdma_engines[engine]->run != NULL) {
        return vkrdma_engines[engine]->run(&job.op);
    }

    status = vkrdma_job_open_views(&job, engine);
    if ((status == UCS_OK) && (*feed_p == NULL)) {
        status = vkrdma_feed_open(engine, vkrdma_op_gpu(&job.op), feed_p);
    }
    if (status == UCS_OK) {
        status = vkrdma_feed_add(*feed_p, &job);
    }
    if (status != UCS_OK) {
        return status;
    }

    while (job.left != 0) {
        vkrdma_feed_pause(*feed_p, &spins);
        vkrdma_feed_progress(*feed_p);
    }
    return job.status;
}
