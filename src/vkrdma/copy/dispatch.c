/*
 * Handing an operation to the cheapest engine that takes it, and to another if
 * that one fails.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/dispatch.h"

#include "base/config.h"
#include "copy/choose.h"
#include "copy/pin.h"
#include "copy/relay.h"

#include <string.h>

/* Smaller copies lie side by side in the bounce buffer, and start as one. */
#define VKRDMA_DISPATCH_LOCKED_MIN (4 * UCS_KBYTE)

typedef struct {
    vkrdma_relay_t super;
    vkrdma_dispatcher_t *dispatcher;
    uint64_t allowed;
    ucs_list_link_t jobs;
} vkrdma_dispatch_relay_t;

static const char *const vkrdma_op_names[] = {[VKRDMA_OP_COPY]   = "copy",
                                              [VKRDMA_OP_ZERO]   = "clear",
                                              [VKRDMA_OP_REDUCE] = "reduce",
                                              [VKRDMA_OP_PACK]   = "pack",
                                              [VKRDMA_OP_UNPACK] = "unpack"};

void vkrdma_dispatch_init(vkrdma_dispatcher_t *self)
{
    *self = (vkrdma_dispatcher_t){vkrdma_config.engines |
                                  VKRDMA_BIT(VKRDMA_WAY_RELAY)};
    ucs_list_head_init(&self->spare_jobs);
    ucs_list_head_init(&self->failed);
    vkrdma_counters_open(&self->counters);
}

void vkrdma_dispatch_cleanup(vkrdma_dispatcher_t *self)
{
    vkrdma_job_t *job, *next;
    vkrdma_feed_t *feed;

    while ((feed = self->feeds) != NULL) {
        self->feeds = feed->next;
        vkrdma_feed_close(feed);
    }

    ucs_list_for_each_safe (job, next, &self->spare_jobs, link) {
        free(job);
    }

    free(self->relay);
    vkrdma_counters_close(&self->counters);
}

/* Not from a memory pool of libucs, whose structure differs between the UCX
 * versions that one libvkrdma must run with. */
vkrdma_job_t *vkrdma_dispatch_new_job(vkrdma_dispatcher_t *self)
{
    vkrdma_job_t *job;

    if (ucs_unlikely(ucs_list_is_empty(&self->spare_jobs))) {
        return calloc(1, sizeof(*job));
    }

    job         = ucs_list_extract_head(&self->spare_jobs, vkrdma_job_t, link);
    job->left   = 0;
    job->status = UCS_OK;
    job->cookie = NULL;
    job->owner  = NULL;
    return job;
}

static ucs_status_t
vkrdma_dispatch_feed(vkrdma_dispatcher_t *self, vkrdma_engine_t engine,
                     vkrdma_gpu_t *gpu, vkrdma_feed_t **feed_p)
{
    ucs_status_t status;

    for (*feed_p = self->feeds; *feed_p != NULL; *feed_p = (*feed_p)->next) {
        if (((*feed_p)->engine == engine) && ((*feed_p)->gpu == gpu)) {
            return UCS_OK;
        }
    }

    status = vkrdma_feed_open(engine, gpu, feed_p);
    if (status == UCS_OK) {
        (*feed_p)->next = self->feeds;
        self->feeds     = *feed_p;
    }
    return status;
}

/* Turn a span of host memory into one of a block, with a reference, if that can
 * be done. */
static void vkrdma_dispatch_pin(const vkrdma_dispatcher_t *self,
                                const vkrdma_feed_t *feed, vkrdma_span_t *span)
{
    vkrdma_block_t *locked = self->locked;
    size_t offset          = (locked != NULL) ?
                                     (span->offset - (uintptr_t)locked->host) :
                                     0;

    if ((locked == NULL) || (span->length < VKRDMA_DISPATCH_LOCKED_MIN) ||
        (locked->native != feed->engine) || (locked->gpu != feed->gpu) ||
        (offset > locked->size) || (span->length > (locked->size - offset))) {
        vkrdma_pin(feed->engine, feed->gpu, span);
    } else {
        span->block  = vkrdma_block_hold(locked);
        span->offset = offset;
    }
}

static int vkrdma_dispatch_reaches(vkrdma_engine_t engine, vkrdma_gpu_t *gpu,
                                   const vkrdma_block_t *block)
{
    const vkrdma_engine_ops_t *ops = vkrdma_engines[engine];

    return (block == NULL) || (block->gpu == gpu) ||
           ((ops->can_cross != NULL) && ops->can_cross(gpu, block->gpu));
}

/* Add a job to a feed, with its host side pinned for choice. */
static ucs_status_t vkrdma_dispatch_add(vkrdma_dispatcher_t *self,
                                        vkrdma_feed_t *feed, vkrdma_job_t *job)
{
    vkrdma_span_t *host    = (job->op.dst.block == NULL) ? &job->op.dst :
                                                           &job->op.src;
    vkrdma_span_t plain    = *host;
    vkrdma_block_t *pinned = NULL;
    ucs_status_t status;

    /* A pin may be pageable memory, or suit no wide access. */
    if (vkrdma_job_bounces(job) && (job->op.type == VKRDMA_OP_COPY)) {
        vkrdma_dispatch_pin(self, feed, host);
        pinned = host->block;
        if (vkrdma_job_open_views(job, feed->engine) != UCS_OK) {
            *host = plain;
        }
    }

    /* A failed reduction, or the rest of a chain, may overwrite an input. */
    job->failed = (self->redoing || self->in_order ||
                   (job->op.type == VKRDMA_OP_REDUCE)) ?
                          NULL :
                          &self->failed;
    status      = vkrdma_feed_add(feed, job);
    vkrdma_block_put(pinned);
    if ((status == UCS_OK) && vkrdma_job_bounces(job)) {
        vkrdma_counters_add(&self->counters, VKRDMA_COUNTER_BOUNCE,
                            plain.length);
    }
    return status;
}

static ucs_status_t
vkrdma_dispatch_job(vkrdma_dispatcher_t *self, vkrdma_engine_t engine,
                    const vkrdma_op_t *op, ucs_list_link_t *jobs)
{
    vkrdma_gpu_t *gpu = vkrdma_op_gpu(op);
    vkrdma_feed_t *feed;
    ucs_status_t status;
    vkrdma_job_t *job;

    if (!vkrdma_dispatch_reaches(engine, gpu, op->dst.block) ||
        !vkrdma_dispatch_reaches(engine, gpu, op->src.block) ||
        !vkrdma_dispatch_reaches(engine, gpu, vkrdma_op_other(op))) {
        return UCS_ERR_UNSUPPORTED;
    }

    job = vkrdma_dispatch_new_job(self);
    if (job == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    job->op = *op;
    status  = vkrdma_job_open_views(job, engine);
    if (status == UCS_OK) {
        status = vkrdma_dispatch_feed(self, engine, gpu, &feed);
    }
    if ((status == UCS_OK) && (feed->ops->admit != NULL)) {
        status = feed->ops->admit(feed->channel, op, feed->backlog);
    }
    if (status == UCS_OK) {
        status = vkrdma_dispatch_add(self, feed, job);
    }

    ucs_list_add_tail((status == UCS_OK) ? jobs : &self->spare_jobs,
                      &job->link);
    return status;
}

static const char *vkrdma_dispatch_describe(const vkrdma_span_t *span)
{
    return vkrdma_kind_name((span->block != NULL) ? span->block->kind :
                                                    VKRDMA_KIND_HOST);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
vkrdma_dispatch_engine(vkrdma_dispatcher_t *self, vkrdma_engine_t engine,
                       const vkrdma_op_t *op, ucs_list_link_t *jobs)
{
    const vkrdma_engine_ops_t *ops = vkrdma_engines[engine];
    ucs_status_t status            = (ops->run != NULL) ?
                                             ops->run(op) :
                                             vkrdma_dispatch_job(self, engine, op, jobs);

    if (ucs_likely(op->type != VKRDMA_OP_ZERO)) {
        vkrdma_trace_data(
                "engine %s%s takes %s%zu bytes from %s to %s memory: %s",
                vkrdma_engine_names[engine],
                op->via_host ? ", by way of the host," : "",
                (op->type == VKRDMA_OP_REDUCE) ? "a reduction of " :
                vkrdma_op_is_strided(op->type) ? "strided data of " :
                                                 "",
                op->src.length, vkrdma_dispatch_describe(&op->src),
                vkrdma_dispatch_describe(&op->dst), ucs_status_string(status));
        if (ucs_likely(status == UCS_OK)) {
            vkrdma_counters_add(&self->counters, ops->counter, op->src.length);
        }
    }
    return status;
}

static ucs_status_t vkrdma_dispatch_relay(vkrdma_dispatcher_t *self,
                                          const vkrdma_op_t *op,
                                          uint64_t allowed);

/* Try the allowed ways, cheapest first. */
static ucs_status_t vkrdma_dispatch_among(vkrdma_dispatcher_t *self,
                                          vkrdma_op_t *op, uint64_t allowed,
                                          ucs_list_link_t *jobs)
{
    ucs_status_t status, worst = UCS_ERR_UNSUPPORTED;
    uint64_t busy = 0;
    unsigned way;

    op->refused = 0;
    while ((way = vkrdma_choose(op, allowed, self->feeds, self->batch)) !=
           VKRDMA_WAY_NONE) {
        status = (way == VKRDMA_WAY_RELAY) ?
                         vkrdma_dispatch_relay(self, op, allowed) :
                         vkrdma_dispatch_engine(self, way, op, jobs);
        if (ucs_likely(status == UCS_OK)) {
            return UCS_OK;
        } else if ((way == VKRDMA_WAY_RELAY) &&
                   (op->type == VKRDMA_OP_REDUCE)) {
            return status; /* It may have overwritten a part of an input. */
        } else if ((status == UCS_ERR_BUSY) && !(busy & VKRDMA_BIT(way))) {
            busy |= VKRDMA_BIT(way);
            continue;
        }

        worst = (worst == UCS_ERR_UNSUPPORTED) ? status : worst;
        op->refused |= VKRDMA_BIT(way);
    }
    return worst;
}

static ucs_status_t vkrdma_dispatch_and_wait(vkrdma_dispatcher_t *self,
                                             vkrdma_op_t op, uint64_t allowed)
{
    UCS_LIST_HEAD(jobs);
    ucs_status_t status = vkrdma_dispatch_among(self, &op, allowed, &jobs);

    return (status == UCS_OK) ? vkrdma_dispatch_wait(self, &jobs) : status;
}

static ucs_status_t vkrdma_dispatch_relay_start(vkrdma_relay_t *super,
                                                vkrdma_span_t dst,
                                                vkrdma_span_t src)
{
    vkrdma_dispatch_relay_t *relay = (vkrdma_dispatch_relay_t *)super;

    return vkrdma_dispatch_among(relay->dispatcher,
                                 &(vkrdma_op_t){VKRDMA_OP_COPY, dst, src},
                                 relay->allowed, &relay->jobs);
}

static ucs_status_t vkrdma_dispatch_relay_wait(vkrdma_relay_t *super)
{
    vkrdma_dispatch_relay_t *relay = (vkrdma_dispatch_relay_t *)super;

    return vkrdma_dispatch_wait(relay->dispatcher, &relay->jobs);
}

/* It blocks. For a copy that is rare: keys from memory that no one engine
 * reaches are declined, and UCP stages those transfers itself. */
static UCS_F_NOINLINE ucs_status_t vkrdma_dispatch_relay(
        vkrdma_dispatcher_t *self, const vkrdma_op_t *op, uint64_t allowed)
{
    vkrdma_dispatch_relay_t relay = {{vkrdma_dispatch_relay_start,
                                      vkrdma_dispatch_relay_wait,
                                      (self->relay != NULL) ?
                                              self->relay :
                                              malloc(2 * vkrdma_relay_half()),
                                      &self->counters},
                                     self,
                                     allowed};
    ucs_status_t status;

    self->relay = NULL; /* A copy within this relay may be one too. */
    ucs_list_head_init(&relay.jobs);
    status = (relay.super.buffer != NULL) ? vkrdma_relay_run(&relay.super, op) :
                                            UCS_ERR_NO_MEMORY;
    free(self->relay);
    self->relay = relay.super.buffer;
    return status;
}

/* A pin belongs to one engine, so another gets the memory behind it. */
static vkrdma_span_t vkrdma_dispatch_unpinned(vkrdma_span_t span)
{
    if ((span.block != NULL) && (span.block->kind == VKRDMA_KIND_HOST)) {
        span.offset += (uintptr_t)span.block->host;
        span.block = NULL;
    }
    return span;
}

/* The one place where what a driver has failed is done again: by another
 * engine, or else by the same. The other jobs end first, since they may hold
 * what it lacked. */
static UCS_F_NOINLINE void vkrdma_dispatch_redo(vkrdma_dispatcher_t *self)
{
    vkrdma_job_t *job;
    vkrdma_op_t op;

    self->redoing = 1;
    vkrdma_dispatch_drain(self);
    while (!ucs_list_is_empty(&self->failed)) {
        job = ucs_list_extract_head(&self->failed, vkrdma_job_t, waiting);
        op  = (vkrdma_op_t){job->op.type, vkrdma_dispatch_unpinned(job->op.dst),
                            vkrdma_dispatch_unpinned(job->op.src),
                            .walk = job->op.walk};

        job->status = vkrdma_dispatch_and_wait(self, op,
                                               self->ways & ~job->engine_bit);
        if ((job->status != UCS_OK) && (job->engine_bit != 0)) {
            job->status = vkrdma_dispatch_and_wait(self, op, job->engine_bit);
        }
        vkrdma_op_put(&job->op);
    }
    self->redoing = 0;
}

/* For an operation that no engine has taken. */
static UCS_F_NOINLINE ucs_status_t vkrdma_dispatch_refused(
        vkrdma_dispatcher_t *self, const vkrdma_op_t *op, ucs_status_t status)
{
    vkrdma_job_t job = {.op = *op, .status = status};

    if (vkrdma_is_driver_failure(status) && (op->type != VKRDMA_OP_REDUCE)) {
        vkrdma_op_hold(op);
        ucs_list_add_tail(&self->failed, &job.waiting);
        vkrdma_dispatch_redo(self);
    }

    if ((job.status != UCS_OK) && (op->type != VKRDMA_OP_ZERO)) {
        vkrdma_error("no engine could %s %zu bytes from %s to %s memory: %s; "
                     "check UCX_VK_RDMA_ENGINES, ulimit -n and the GPU's free "
                     "memory (UCX_LOG_LEVEL=diag gives the driver's answer)",
                     vkrdma_op_names[op->type], op->src.length,
                     vkrdma_dispatch_describe(&op->src),
                     vkrdma_dispatch_describe(&op->dst),
                     ucs_status_string(job.status));
    }
    return job.status;
}

/* If all outstanding jobs are one feed's, give it an operation that follows
 * them. The GPU then needs no word from the CPU in between, and so does not
 * turn to another process. Otherwise wait for them, and return 0. */
static UCS_F_NOINLINE int vkrdma_dispatch_behind(vkrdma_dispatcher_t *self,
                                                 vkrdma_op_t *op,
                                                 ucs_list_link_t *jobs)
{
    const vkrdma_feed_t *feed = self->feeds;

    while ((feed != NULL) && (feed->backlog == 0)) {
        feed = feed->next;
    }

    if ((feed != NULL) && feed->ops->keeps_order &&
        (feed->backlog == vkrdma_dispatch_backlog(self)) &&
        (op->dst.block != NULL) && (op->src.block != NULL) &&
        (feed->gpu == vkrdma_op_gpu(op)) &&
        (vkrdma_dispatch_among(self, op, VKRDMA_BIT(feed->engine), jobs) ==
         UCS_OK)) {
        return 1;
    }

    vkrdma_dispatch_drain(self);
    op->follows = 0;
    return 0;
}

/* What a NIC has written to a block may still be on its way. */
static UCS_F_ALWAYS_INLINE ucs_status_t
vkrdma_dispatch_flush(const vkrdma_block_t *src, const vkrdma_block_t *dst)
{
    const vkrdma_driver_t *cuda = vkrdma_drivers[VKRDMA_DRIVER_CUDA];

    return (ucs_unlikely((src != NULL) && src->needs_flush) && (cuda != NULL)) ?
                   cuda->flush_rdma_writes(src, dst) :
                   UCS_OK;
}

static void vkrdma_dispatch_on_host(const vkrdma_op_t *op)
{
    void *dst = (void *)op->dst.offset, *src = (void *)op->src.offset;

    if (op->type == VKRDMA_OP_REDUCE) {
        vkrdma_arith_apply(op->arith, dst, src, (void *)op->other.offset,
                           op->src.length);
    } else {
        memmove(dst, src, op->src.length);
    }
}

ucs_status_t vkrdma_dispatch(vkrdma_dispatcher_t *self, vkrdma_op_t *op,
                             ucs_list_link_t *jobs)
{
    ucs_status_t status = vkrdma_dispatch_flush(op->src.block, op->dst.block);

    vkrdma_assert(op->dst.length == op->src.length);
    if (ucs_unlikely(op->type == VKRDMA_OP_REDUCE) && (status == UCS_OK)) {
        status = vkrdma_dispatch_flush(op->other.block, op->dst.block);
    }
    if (ucs_unlikely(status != UCS_OK)) {
        return status;
    }

    if (ucs_likely(!op->follows) || !vkrdma_dispatch_behind(self, op, jobs)) {
        if ((op->dst.block == NULL) && (op->src.block == NULL) &&
            (vkrdma_op_other(op) == NULL)) {
            vkrdma_dispatch_on_host(op);
            return UCS_OK;
        }

        status = vkrdma_dispatch_among(self, op, self->ways, jobs);
        if (ucs_unlikely(status != UCS_OK)) {
            return vkrdma_dispatch_refused(self, op, status);
        }
    }

    if (op->type == VKRDMA_OP_REDUCE) {
        vkrdma_counters_add(&self->counters, VKRDMA_COUNTER_REDUCE,
                            op->src.length);
    }
    return UCS_OK;
}

void vkrdma_dispatch_advance(vkrdma_dispatcher_t *self)
{
    vkrdma_feed_t *feed;

    for (feed = self->feeds; feed != NULL; feed = feed->next) {
        if (feed->backlog != 0) {
            vkrdma_feed_progress(feed);
        }
    }

    if (ucs_unlikely(!ucs_list_is_empty(&self->failed)) && !self->redoing) {
        vkrdma_dispatch_redo(self);
    }
}

void vkrdma_dispatch_drain(vkrdma_dispatcher_t *self)
{
    unsigned spins = 0;

    while (vkrdma_dispatch_backlog(self) != 0) {
        vkrdma_feed_pause(self->feeds, &spins);
        vkrdma_dispatch_advance(self);
    }
}

ucs_status_t
vkrdma_dispatch_wait(vkrdma_dispatcher_t *self, ucs_list_link_t *jobs)
{
    ucs_status_t status = UCS_OK;
    unsigned spins      = 0;
    vkrdma_job_t *job;

    while (!ucs_list_is_empty(jobs)) {
        job = ucs_list_extract_head(jobs, vkrdma_job_t, link);
        while (job->left != 0) {
            vkrdma_feed_pause(self->feeds, &spins);
            vkrdma_dispatch_advance(self);
        }

        status = (status == UCS_OK) ? job->status : status;
        ucs_list_add_head(&self->spare_jobs, &job->link);
    }
    return status;
}
