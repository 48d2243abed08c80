/*
 * Issuing and finishing the moves of a lane.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "core/lane.h"

#include "core/config.h"

#include <stdlib.h>
#include <string.h>

/* Some drivers count a copy's bytes in 32 bits. */
#define VKRDMA_LANE_MOVE_MAX UCS_GBYTE

/* A smaller piece costs more to submit than its overlap with memcpy saves. */
#define VKRDMA_LANE_PIECE_MIN (64 * UCS_KBYTE)

ucs_status_t vkrdma_lane_open(vkrdma_engine_t engine, vkrdma_gpu_t *gpu,
                              vkrdma_lane_t **lane_p)
{
    vkrdma_lane_t *lane = calloc(1, sizeof(*lane));
    ucs_status_t status;

    if (lane == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    lane->engine = engine;
    lane->gpu    = gpu;
    lane->ops    = vkrdma_engines[engine];
    ucs_list_head_init(&lane->waiting);

    status = lane->ops->channel_open(gpu, &lane->channel);
    if (status != UCS_OK) {
        free(lane);
        return status;
    }

    *lane_p = lane;
    return UCS_OK;
}

void vkrdma_lane_close(vkrdma_lane_t *lane)
{
    lane->ops->channel_close(lane->channel);
    vkrdma_block_put(lane->bounce);
    free(lane);
}

static int vkrdma_job_bounces(const vkrdma_job_t *job)
{
    return (job->dst.block == NULL) || (job->src.block == NULL);
}

static ucs_status_t vkrdma_lane_open_bounce(vkrdma_lane_t *lane)
{
    size_t size = vkrdma_align_up(vkrdma_config.bounce_size,
                                  VKRDMA_LANE_PIECE_MIN);
    vkrdma_block_t *block;
    ucs_status_t status;

    status = lane->ops->alloc_bounce(lane->gpu, size, &block);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_block_view(block, lane->engine, &lane->bounce_view);
    if (status != UCS_OK) {
        vkrdma_block_put(block);
        return status;
    }

    lane->bounce      = block;
    lane->bounce_size = size;
    return UCS_OK;
}

ucs_status_t vkrdma_lane_add(vkrdma_lane_t *lane, vkrdma_job_t *job)
{
    ucs_status_t status;

    if (ucs_unlikely(lane->bounce == NULL) && vkrdma_job_bounces(job)) {
        status = vkrdma_lane_open_bounce(lane);
        if (status != UCS_OK) {
            return status;
        }
    }

    if (lane->backlog == 0) {
        /* The start of the buffer is the likeliest to be in the CPU's cache. */
        lane->bounce_head = lane->bounce_tail = 0;
    }

    job->engine = lane->engine;
    job->issued = 0;
    job->left   = job->src.length;
    job->status = UCS_OK;
    lane->backlog += job->left;
    ucs_list_add_tail(&lane->waiting, &job->waiting);
    return UCS_OK;
}

static void vkrdma_lane_finish(vkrdma_lane_t *lane, vkrdma_job_t *job,
                               size_t length, ucs_status_t status)
{
    if (status != UCS_OK) {
        job->status = status;
    }

    lane->backlog -= length;
    job->left -= length;
    if (job->left != 0) {
        return;
    }

    if (ucs_unlikely(job->status != UCS_OK) && (job->failed != NULL) &&
        vkrdma_is_driver_failure(job->status) && !lane->gpu->lost) {
        ucs_list_add_tail(job->failed, &job->waiting);
    } else {
        vkrdma_span_put(&job->dst);
        vkrdma_span_put(&job->src);
    }
}

static size_t vkrdma_lane_bounce_extent(size_t length)
{
    return vkrdma_align_up(length, VKRDMA_CACHE_LINE);
}

static void vkrdma_lane_poll(vkrdma_lane_t *lane)
{
    const vkrdma_lane_move_t *move;
    ucs_status_t status;
    unsigned count = 0;
    size_t position;

    status = lane->ops->progress(lane->channel, &count);
    while (count-- > 0) {
        move = &lane->moves[lane->tail++ % VKRDMA_CHANNEL_DEPTH];
        if ((move->job->dst.block == NULL) && (status == UCS_OK)) {
            position = (move->bounce_end -
                        vkrdma_lane_bounce_extent(move->length)) %
                       lane->bounce_size;
            memcpy((void *)(move->job->dst.offset + move->offset),
                   UCS_PTR_BYTE_OFFSET(lane->bounce->host, position),
                   move->length);
        }

        lane->bounce_tail = move->bounce_end;
        vkrdma_lane_finish(lane, move->job, move->length, status);
    }
}

/* Put the next piece of the bounce buffer in place of the move's host side. */
static int vkrdma_lane_take_bounce(vkrdma_lane_t *lane, const vkrdma_job_t *job,
                                   vkrdma_move_t *move)
{
    size_t position = lane->bounce_head % lane->bounce_size;
    size_t piece    = ucs_min(job->src.length / 4, lane->bounce_size / 8);

    piece = ucs_max(vkrdma_align_down(piece, 4096), VKRDMA_LANE_PIECE_MIN);
    move->length = ucs_min(move->length, piece);
    move->length = ucs_min(move->length, lane->bounce_size - position);
    if ((lane->bounce_head - lane->bounce_tail + move->length) >
        lane->bounce_size) {
        return 0;
    }

    if (move->dst == NULL) {
        move->dst        = lane->bounce;
        move->dst_view   = lane->bounce_view;
        move->dst_offset = position;
    } else {
        memcpy(UCS_PTR_BYTE_OFFSET(lane->bounce->host, position),
               (const void *)move->src_offset, move->length);
        move->src        = lane->bounce;
        move->src_view   = lane->bounce_view;
        move->src_offset = position;
    }
    return 1;
}

/* Give the engine the next move of a job. Returns 0 if there is no room. */
static int vkrdma_lane_issue(vkrdma_lane_t *lane, vkrdma_job_t *job)
{
    size_t rest        = job->src.length - job->issued;
    vkrdma_move_t move = {
            .dst        = job->dst.block,
            .src        = job->src.block,
            .dst_view   = job->dst_view,
            .src_view   = job->src_view,
            .dst_offset = job->dst.offset + job->issued,
            .src_offset = job->src.offset + job->issued,
            .length     = ucs_min(rest, VKRDMA_LANE_MOVE_MAX),
    };
    ucs_status_t status;

    if (((lane->head - lane->tail) == VKRDMA_CHANNEL_DEPTH) ||
        (vkrdma_job_bounces(job) &&
         !vkrdma_lane_take_bounce(lane, job, &move))) {
        return 0;
    }

    status = (job->status != UCS_OK) ? job->status :
                                       lane->ops->enqueue(lane->channel, &move);
    if (status == UCS_ERR_NO_RESOURCE) {
        return 0;
    } else if (status != UCS_OK) {
        ucs_list_del(&job->waiting);
        vkrdma_lane_finish(lane, job, rest, status);
        return 1;
    }

    if (vkrdma_job_bounces(job)) {
        lane->bounce_head += vkrdma_lane_bounce_extent(move.length);
    }

    lane->moves[lane->head++ % VKRDMA_CHANNEL_DEPTH] = (vkrdma_lane_move_t){
            job, job->issued, move.length, lane->bounce_head};
    job->issued += move.length;
    if (move.length == rest) {
        ucs_list_del(&job->waiting);
    } else {
        /* Let this piece travel while the CPU copies the next. */
        vkrdma_lane_poll(lane);
    }
    return 1;
}

void vkrdma_lane_progress(vkrdma_lane_t *lane)
{
    size_t stop = lane->bounce_head + lane->bounce_size;

    /* One turn of the bounce buffer at most, so that the call is short. */
    while (!ucs_list_is_empty(&lane->waiting) && (lane->bounce_head <= stop) &&
           vkrdma_lane_issue(lane, ucs_list_head(&lane->waiting, vkrdma_job_t,
                                                 waiting))) {
    }

    if (lane->head != lane->tail) {
        vkrdma_lane_poll(lane);
    }
}
