/*
 * Cutting copies into jobs, and reporting their ends in order.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/copier.h"

#include "base/config.h"
#include "nic/route.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* Polls before a wait starts to yield; far longer than a small copy takes. */
#define VKRDMA_COPIER_SPINS 2000

void vkrdma_copier_init(vkrdma_copier_t *copier, vkrdma_copier_done_t done)
{
    memset(copier, 0, sizeof(*copier));
    copier->engines = vkrdma_config.engines;
    copier->done    = done;
    ucs_list_head_init(&copier->jobs);
    ucs_list_head_init(&copier->spare_jobs);
    ucs_list_head_init(&copier->failed);
    vkrdma_counters_open(&copier->counters);
}

static void vkrdma_copier_advance(vkrdma_copier_t *copier)
{
    vkrdma_feed_t *feed;

    for (feed = copier->feeds; feed != NULL; feed = feed->next) {
        if (feed->backlog != 0) {
            vkrdma_feed_progress(feed);
        }
    }

    if (ucs_unlikely(!ucs_list_is_empty(&copier->failed)) && !copier->redoing) {
        vkrdma_copier_redo(copier);
    }
}

/* One step of a wait. A software GPU needs the CPU that we would spin on. */
static void vkrdma_copier_spin(vkrdma_copier_t *copier, unsigned *spins_p)
{
    if ((++*spins_p > VKRDMA_COPIER_SPINS) || copier->feeds->gpu->is_cpu) {
        sched_yield();
    }
    vkrdma_copier_advance(copier);
}

static void vkrdma_copier_drain(vkrdma_copier_t *copier)
{
    unsigned spins = 0;

    while (vkrdma_copier_backlog(copier) != 0) {
        vkrdma_copier_spin(copier, &spins);
    }
}

void vkrdma_copier_cleanup(vkrdma_copier_t *copier)
{
    vkrdma_job_t *job, *next;
    vkrdma_feed_t *feed;

    vkrdma_copier_drain(copier);
    while ((feed = copier->feeds) != NULL) {
        copier->feeds = feed->next;
        vkrdma_feed_close(feed);
    }

    ucs_list_splice_tail(&copier->spare_jobs, &copier->jobs);
    ucs_list_for_each_safe (job, next, &copier->spare_jobs, link) {
        free(job);
    }

    free(copier->relay);
    vkrdma_counters_close(&copier->counters, !copier->internal);
}

vkrdma_job_t *vkrdma_copier_new_job(vkrdma_copier_t *copier)
{
    vkrdma_job_t *job;

    if (ucs_unlikely(ucs_list_is_empty(&copier->spare_jobs))) {
        return calloc(1, sizeof(*job));
    }

    job       = ucs_list_extract_head(&copier->spare_jobs, vkrdma_job_t, link);
    job->left = 0;
    job->status = UCS_OK;
    job->cookie = NULL;
    job->owner  = NULL;
    return job;
}

static const char *vkrdma_copier_describe(const vkrdma_span_t *span)
{
    return vkrdma_kind_name((span->block != NULL) ? span->block->kind :
                                                    VKRDMA_KIND_HOST);
}

/* What a NIC has written to a block may still be on its way. A key does not
 * tell a peer's route, so any of a peer's blocks may have one. */
static UCS_F_ALWAYS_INLINE ucs_status_t
vkrdma_copier_flush_nic(const vkrdma_block_t *src, const vkrdma_block_t *dst)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];

    if (ucs_likely((src == NULL) || (cuda == NULL) ||
                   !(src->imported ? vkrdma_route_have_nic() :
                                     vkrdma_block_needs_flush(src)))) {
        return UCS_OK;
    }
    return cuda->flush_rdma_writes(src, dst);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
vkrdma_copier_post_spans(vkrdma_copier_t *copier, const vkrdma_span_t *dst,
                         const vkrdma_span_t *src, ucs_list_link_t *jobs)
{
    ucs_status_t status;

    if ((dst->block == src->block) && (dst->offset == src->offset)) {
        return UCS_OK;
    }

    status = vkrdma_copier_flush_nic(src->block, dst->block);
    if (ucs_likely(status == UCS_OK)) {
        status = vkrdma_copier_dispatch(copier, dst, src, jobs);
        if (ucs_unlikely(vkrdma_is_driver_failure(status))) {
            /* The copies in flight may hold what this one lacks. */
            vkrdma_copier_drain(copier);
            status = vkrdma_copier_dispatch(copier, dst, src, jobs);
        }
    }

    if (ucs_unlikely(status != UCS_OK)) {
        vkrdma_error("no engine could copy %zu bytes from %s to %s memory: %s; "
                     "check UCX_VK_RDMA_ENGINES, ulimit -n and the GPU's free "
                     "memory (UCX_LOG_LEVEL=diag gives the driver's answer)",
                     src->length, vkrdma_copier_describe(src),
                     vkrdma_copier_describe(dst), ucs_status_string(status));
    }
    return status;
}

/* Post the piece of a copy that starts at *done_p, and move past it. */
static UCS_F_ALWAYS_INLINE ucs_status_t vkrdma_copier_post_piece(
        vkrdma_copier_t *copier, vkrdma_place_t dst, vkrdma_place_t src,
        size_t length, size_t *done_p, ucs_list_link_t *jobs)
{
    size_t rest = length - *done_p;
    vkrdma_span_t to, from;
    ucs_status_t status;

    status = vkrdma_place_resolve(src, *done_p, rest, &from);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_place_resolve(dst, *done_p, rest, &to);
    if (status != UCS_OK) {
        goto out_put_from;
    }

    to.length = from.length = ucs_min(to.length, from.length);
    if (ucs_unlikely(to.length < length) && (*done_p == 0)) {
        /* More pieces follow. Nothing may be written if one of them is bad. */
        status = vkrdma_place_check(src, length);
        if (status == UCS_OK) {
            status = vkrdma_place_check(dst, length);
        }
    }

    if (status == UCS_OK) {
        status = vkrdma_copier_post_spans(copier, &to, &from, jobs);
        *done_p += to.length;
    }

    vkrdma_span_put(&to);
out_put_from:
    vkrdma_span_put(&from);
    return status;
}

ucs_status_t vkrdma_copier_post(vkrdma_copier_t *copier, vkrdma_place_t dst,
                                vkrdma_place_t src, size_t length,
                                ucs_list_link_t *jobs)
{
    ucs_status_t status = UCS_OK;
    size_t done         = 0;

    if (ucs_unlikely(copier->fenced)) {
        vkrdma_copier_drain(copier);
        copier->fenced = 0;
    }

    while ((done < length) && (status == UCS_OK)) {
        status = vkrdma_copier_post_piece(copier, dst, src, length, &done,
                                          jobs);
    }
    return status;
}

ucs_status_t vkrdma_copier_wait(vkrdma_copier_t *copier, ucs_list_link_t *jobs)
{
    ucs_status_t status = UCS_OK;
    unsigned spins      = 0;
    vkrdma_job_t *job;

    while (!ucs_list_is_empty(jobs)) {
        job = ucs_list_extract_head(jobs, vkrdma_job_t, link);
        while (job->left != 0) {
            vkrdma_copier_spin(copier, &spins);
        }

        status = (status == UCS_OK) ? job->status : status;
        ucs_list_add_head(&copier->spare_jobs, &job->link);
    }
    return status;
}

ucs_status_t vkrdma_copier_run(vkrdma_copier_t *copier, vkrdma_place_t dst,
                               vkrdma_place_t src, size_t length)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t posted = vkrdma_copier_post(copier, dst, src, length, &jobs);
    ucs_status_t ended  = vkrdma_copier_wait(copier, &jobs);

    return (posted != UCS_OK) ? posted : ended;
}

ucs_status_t vkrdma_copier_start(vkrdma_copier_t *copier, vkrdma_place_t dst,
                                 vkrdma_place_t src, size_t length,
                                 const vkrdma_copier_params_t *params)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t status;
    vkrdma_job_t *last;

    copier->burst += length;
    copier->batch  = copier->burst;
    copier->locked = params->locked;
    status         = vkrdma_copier_post(copier, dst, src, length, &jobs);
    copier->batch  = 0;
    copier->locked = NULL;
    if (ucs_list_is_empty(&jobs)) {
        return status;
    }

    if (ucs_unlikely(status != UCS_OK)) {
        (void)vkrdma_copier_wait(copier, &jobs);
        return status;
    }

    last         = ucs_list_tail(&jobs, vkrdma_job_t, link);
    last->cookie = params->cookie;
    last->owner  = params->owner;
    ucs_list_splice_tail(&copier->jobs, &jobs);
    ++copier->outstanding;
    return UCS_INPROGRESS;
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
    vkrdma_job_t *job = vkrdma_copier_new_job(copier);

    if (job == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    job->cookie     = cookie;
    job->owner      = owner;
    job->status     = status;
    job->src.length = 0;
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

    if ((job->src.length == 0) && (status == UCS_OK)) { /* A flush's mark */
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

    vkrdma_copier_advance(copier);
    while (!ucs_list_is_empty(&copier->jobs)) {
        job = ucs_list_head(&copier->jobs, vkrdma_job_t, link);
        if (job->left != 0) {
            break;
        }

        ucs_list_del(&job->link);
        ucs_list_add_head(&copier->spare_jobs, &job->link);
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
