/*
 * Cutting copies into jobs, and reporting their ends in order.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/copier.h"

#include "copy/cpu_window.h"
#include "copy/tune.h"

/* The most that is copied with the region table locked */
#define VKRDMA_COPIER_SMALL 1024

void vkrdma_copier_init(vkrdma_copier_t *copier, vkrdma_copier_done_t done)
{
    *copier = (vkrdma_copier_t){.done = done};
    ucs_list_head_init(&copier->jobs);
    vkrdma_dispatch_init(&copier->dispatcher);
}

void vkrdma_copier_cleanup(vkrdma_copier_t *copier)
{
    vkrdma_dispatch_drain(&copier->dispatcher);
    ucs_list_splice_tail(&copier->dispatcher.spare_jobs, &copier->jobs);
    vkrdma_dispatch_cleanup(&copier->dispatcher);
}

/* Post the piece of a copy that starts at *done_p, and move past it. */
static UCS_F_ALWAYS_INLINE ucs_status_t vkrdma_copier_post_piece(
        vkrdma_copier_t *copier, vkrdma_place_t dst, vkrdma_place_t src,
        size_t length, size_t *done_p, ucs_list_link_t *jobs)
{
    size_t rest = length - *done_p;
    ucs_status_t status;
    vkrdma_op_t op;

    op.type    = VKRDMA_OP_COPY;
    op.follows = copier->dispatcher.in_order;
    status     = vkrdma_place_resolve(src, *done_p, rest, &op.src);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_place_resolve(dst, *done_p, rest, &op.dst);
    if (status != UCS_OK) {
        vkrdma_span_put(&op.src);
        return status;
    }

    op.dst.length = op.src.length = ucs_min(op.dst.length, op.src.length);
    if (ucs_unlikely(op.src.length < length) && (*done_p == 0)) {
        /* More pieces follow. Nothing may be written if one of them is bad. */
        status = vkrdma_place_check(src, length);
        if (status == UCS_OK) {
            status = vkrdma_place_check(dst, length);
        }
    }

    if ((status == UCS_OK) &&
        ((op.dst.block != op.src.block) || (op.dst.offset != op.src.offset))) {
        status = vkrdma_dispatch(&copier->dispatcher, &op, jobs);
    }

    *done_p += op.src.length;
    vkrdma_op_put(&op);
    return status;
}

ucs_status_t vkrdma_copier_post(vkrdma_copier_t *copier, vkrdma_place_t dst,
                                vkrdma_place_t src, size_t length,
                                ucs_list_link_t *jobs)
{
    ucs_status_t status = UCS_OK;
    size_t done         = 0;

    if (ucs_unlikely(copier->fenced)) {
        vkrdma_dispatch_drain(&copier->dispatcher);
        copier->fenced = 0;
    }

    while ((done < length) && (status == UCS_OK)) {
        status = vkrdma_copier_post_piece(copier, dst, src, length, &done,
                                          jobs);
    }
    return status;
}

ucs_status_t vkrdma_copier_run(vkrdma_copier_t *copier, vkrdma_place_t dst,
                               vkrdma_place_t src, size_t length)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t posted = vkrdma_copier_post(copier, dst, src, length, &jobs);
    ucs_status_t ended  = vkrdma_dispatch_wait(&copier->dispatcher, &jobs);

    return (posted != UCS_OK) ? posted : ended;
}

int vkrdma_copier_run_small(vkrdma_copier_t *copier, const void *address,
                            void *host, size_t length, int is_write)
{
    const vkrdma_tuning_t *tuning;
    const vkrdma_region_t *region;
    vkrdma_shard_t *shard;
    int done;

    if ((length > VKRDMA_COPIER_SMALL) || copier->fenced || (host == NULL) ||
        !(copier->dispatcher.ways & VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)) ||
        vkrdma_region_is_ours(host) ||
        ((region = vkrdma_region_peek(address, length, &shard)) == NULL)) {
        return 0;
    }

    tuning = vkrdma_tuning_of(region->block->gpu);
    done   = (length <=
            (is_write ? tuning->window_write_max : tuning->window_read_max)) &&
           (is_write || !region->block->needs_flush) &&
           vkrdma_cpu_window_copy_mapped(region->block,
                                         vkrdma_region_offset(region, address),
                                         host, length, is_write);
    vkrdma_shard_unlock(shard);
    if (done) {
        vkrdma_counters_add(&copier->dispatcher.counters, VKRDMA_COUNTER_WINDOW,
                            length);
    }
    return done;
}

ucs_status_t vkrdma_copier_adopt(vkrdma_copier_t *copier, ucs_list_link_t *jobs,
                                 ucs_status_t status,
                                 const vkrdma_copier_params_t *params)
{
    vkrdma_job_t *last;

    if (ucs_list_is_empty(jobs)) {
        return status;
    }

    if (ucs_unlikely(status != UCS_OK)) {
        (void)vkrdma_dispatch_wait(&copier->dispatcher, jobs);
        return status;
    }

    last         = ucs_list_tail(jobs, vkrdma_job_t, link);
    last->cookie = params->cookie;
    last->owner  = params->owner;
    ucs_list_splice_tail(&copier->jobs, jobs);
    ++copier->outstanding;
    return UCS_INPROGRESS;
}

ucs_status_t vkrdma_copier_start(vkrdma_copier_t *copier, vkrdma_place_t dst,
                                 vkrdma_place_t src, size_t length,
                                 const vkrdma_copier_params_t *params)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t status;

    copier->burst += length;
    copier->dispatcher.batch    = copier->burst;
    copier->dispatcher.locked   = params->locked;
    copier->dispatcher.in_order = params->in_order;
    status = vkrdma_copier_post(copier, dst, src, length, &jobs);
    copier->dispatcher.batch    = 0;
    copier->dispatcher.locked   = NULL;
    copier->dispatcher.in_order = 0;
    return vkrdma_copier_adopt(copier, &jobs, status, params);
}

void vkrdma_copier_disown(vkrdma_copier_t *copier, const void *owner)
{
    vkrdma_job_t *job;

    ucs_list_for_each (job, &copier->jobs, link) {
        if (job->owner == owner) {
            job->owner = NULL;
        }
    }
}

ucs_status_t vkrdma_copier_mark(vkrdma_copier_t *copier, void *cookie,
                                void *owner, ucs_status_t status)
{
    vkrdma_job_t *job = vkrdma_dispatch_new_job(&copier->dispatcher);

    if (job == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    job->cookie        = cookie;
    job->owner         = owner;
    job->status        = status;
    job->op.src.length = 0;
    ucs_list_add_tail(&copier->jobs, &job->link);
    ++copier->outstanding;
    return UCS_INPROGRESS;
}

ucs_status_t
vkrdma_copier_flush(vkrdma_copier_t *copier, void *cookie, void *owner)
{
    ucs_status_t status = copier->unreported;

    if (copier->outstanding != 0) {
        return (cookie != NULL) ?
                       vkrdma_copier_mark(copier, cookie, owner, UCS_OK) :
                       UCS_INPROGRESS;
    }

    copier->unreported = UCS_OK;
    return status;
}

static void vkrdma_copier_report(vkrdma_copier_t *copier,
                                 const vkrdma_job_t *job, ucs_status_t status)
{
    if (job->cookie == VKRDMA_COPIER_UNREPORTED) {
        copier->unreported = (status != UCS_OK) ? status : copier->unreported;
        return;
    }

    if ((job->op.src.length == 0) && (status == UCS_OK)) { /* A flush's mark */
        status             = copier->unreported;
        copier->unreported = UCS_OK;
    }
    copier->done(job->cookie, job->owner, status);
}

unsigned vkrdma_copier_progress(vkrdma_copier_t *copier)
{
    unsigned count = 0;
    ucs_status_t status;
    vkrdma_job_t *job;

    vkrdma_dispatch_advance(&copier->dispatcher);
    while (!ucs_list_is_empty(&copier->jobs)) {
        job = ucs_list_head(&copier->jobs, vkrdma_job_t, link);
        if (job->left != 0) {
            break;
        }

        ucs_list_del(&job->link);
        ucs_list_add_head(&copier->dispatcher.spare_jobs, &job->link);
        status = (copier->status == UCS_OK) ? job->status : copier->status;
        if (job->cookie == NULL) {
            copier->status = status;
        } else {
            copier->status = UCS_OK;
            --copier->outstanding;
            ++count;
            vkrdma_copier_report(copier, job, status);
        }
    }
    return count;
}
