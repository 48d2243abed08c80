/*
 * Blocking operations, on copiers that any thread may borrow.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/memcpy.h"

#include "base/config.h"
#include "copy/reduce.h"
#include "mem/region.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Copiers are kept for reuse: there are as many as threads have copied at once.
 */
typedef struct vkrdma_idle_copier {
    vkrdma_copier_t copier;
    struct vkrdma_idle_copier *next;
} vkrdma_idle_copier_t;

/* Host pages that are known to be mapped */
typedef struct {
    uintptr_t start, end;
} vkrdma_pages_t;

static vkrdma_lock_t vkrdma_memcpy_lock = VKRDMA_LOCK(LEAF);
static vkrdma_idle_copier_t *vkrdma_memcpy_idle;

static vkrdma_idle_copier_t *vkrdma_memcpy_take(void)
{
    vkrdma_idle_copier_t *idle;

    vkrdma_lock(&vkrdma_memcpy_lock);
    idle = vkrdma_memcpy_idle;
    if (idle != NULL) {
        vkrdma_memcpy_idle = idle->next;
    }
    vkrdma_unlock(&vkrdma_memcpy_lock);

    if ((idle == NULL) && ((idle = malloc(sizeof(*idle))) != NULL)) {
        vkrdma_copier_init(&idle->copier, NULL);
    }
    return idle;
}

static void vkrdma_memcpy_give(vkrdma_idle_copier_t *idle)
{
    vkrdma_lock(&vkrdma_memcpy_lock);
    idle->next         = vkrdma_memcpy_idle;
    vkrdma_memcpy_idle = idle;
    vkrdma_unlock(&vkrdma_memcpy_lock);
}

vkrdma_copier_t *vkrdma_copier_borrow(void)
{
    vkrdma_idle_copier_t *idle = (vkrdma_config_load() == UCS_OK) ?
                                         vkrdma_memcpy_take() :
                                         NULL;

    return (idle != NULL) ? &idle->copier : NULL;
}

void vkrdma_copier_give_back(vkrdma_copier_t *copier)
{
    copier->burst = 0;
    vkrdma_memcpy_give(ucs_container_of(copier, vkrdma_idle_copier_t, copier));
}

/* An address from another process, say, is neither a region nor mapped. */
static ucs_status_t vkrdma_memcpy_check_host(const void *address, size_t length,
                                             vkrdma_pages_t *known)
{
    uintptr_t page  = (uintptr_t)sysconf(_SC_PAGESIZE);
    uintptr_t start = vkrdma_align_down((uintptr_t)address, page);
    uintptr_t end   = (uintptr_t)address + length;

    if ((end > start) && (start >= known->start) && (end <= known->end)) {
        return UCS_OK;
    }

    if ((end <= start) || ((msync((void *)start, end - start, MS_ASYNC) != 0) &&
                           (errno == ENOMEM))) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "unknown address: the %zu bytes at %p are neither "
                           "host memory nor a region; allocate or register "
                           "them in this process",
                           length, address);
    }

    *known = (vkrdma_pages_t){start, vkrdma_align_up(end, page)};
    return UCS_OK;
}

static ucs_status_t vkrdma_memcpy_check_side(const void *address, size_t length,
                                             vkrdma_pages_t *known, int *gpu_p)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    status = vkrdma_region_get_range(address, length, &region, &end);
    if (status == UCS_ERR_NO_ELEM) {
        return vkrdma_memcpy_check_host(address, length, known);
    } else if (status == UCS_OK) {
        *gpu_p = 1;
        vkrdma_region_put(region);
    }
    return status;
}

ucs_status_t
vkrdma_memcpy_check_range(const void *address, size_t length, int *gpu_p)
{
    return vkrdma_memcpy_check_side(address, length, &(vkrdma_pages_t){0, 0},
                                    gpu_p);
}

static int
vkrdma_memcpy_overlaps(const void *dst, const void *src, size_t length)
{
    uintptr_t to = (uintptr_t)dst, from = (uintptr_t)src;

    return (to != from) && ((ucs_max(to, from) - ucs_min(to, from)) < length);
}

static ucs_status_t
vkrdma_memcpy_check(const vkrdma_copy_t *copy, vkrdma_pages_t *known)
{
    uintptr_t dst = (uintptr_t)copy->dst, src = (uintptr_t)copy->src;
    ucs_status_t status;
    int gpu = 0;

    if (copy->length == 0) {
        return UCS_OK;
    }

    VKRDMA_CHECK_ARG(dst);
    VKRDMA_CHECK_ARG(src);
    status = vkrdma_memcpy_check_side(copy->dst, copy->length, &known[0], &gpu);
    if (status == UCS_OK) {
        status = vkrdma_memcpy_check_side(copy->src, copy->length, &known[1],
                                          &gpu);
    }

    if ((status == UCS_OK) && gpu &&
        vkrdma_memcpy_overlaps(copy->dst, copy->src, copy->length)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "the %zu bytes at %p and at %p overlap: copy by way "
                           "of another buffer",
                           copy->length, copy->dst, copy->src);
    }
    return status;
}

ucs_status_t vkrdma_memcpy_list(const vkrdma_copy_t *copies, size_t count)
{
    vkrdma_pages_t known[2] = {{0, 0}, {0, 0}};
    ucs_status_t status     = vkrdma_config_load();
    vkrdma_idle_copier_t *idle;
    UCS_LIST_HEAD(jobs);
    ucs_status_t ended;
    size_t i;

    if (count != 0) {
        VKRDMA_CHECK_ARG(copies);
    }

    for (i = 0; (i < count) && (status == UCS_OK); ++i) {
        status = vkrdma_memcpy_check(&copies[i], known);
    }
    if (status != UCS_OK) {
        return status;
    }

    idle = vkrdma_memcpy_take();
    if (idle == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a copy");
    }

    for (i = 0; i < count; ++i) {
        idle->copier.dispatcher.batch += copies[i].length;
    }

    for (i = 0; (i < count) && (status == UCS_OK); ++i) {
        status = vkrdma_copier_post(&idle->copier,
                                    vkrdma_place_local(copies[i].dst),
                                    vkrdma_place_local(copies[i].src),
                                    copies[i].length, &jobs);
    }

    ended = vkrdma_dispatch_wait(&idle->copier.dispatcher, &jobs);
    idle->copier.dispatcher.batch = 0;
    vkrdma_memcpy_give(idle);
    return (status != UCS_OK) ? status : ended;
}

ucs_status_t vkrdma_memcpy(void *dst, const void *src, size_t length)
{
    return vkrdma_memcpy_list(&(vkrdma_copy_t){dst, src, length}, 1);
}

ucs_status_t vkrdma_reduce(void *dst, const void *a, const void *b,
                           size_t count, vkrdma_type_t type,
                           vkrdma_operator_t operation)
{
    const vkrdma_place_t places[] = {vkrdma_place_local(dst),
                                     vkrdma_place_local(a),
                                     vkrdma_place_local(b)};
    vkrdma_reduction_t reduction  = {{type, operation}, 0, &places[1],
                                     &places[0],        2, 1};
    const size_t size             = vkrdma_arith_size(reduction.arith);
    ucs_status_t status           = vkrdma_config_load();
    vkrdma_pages_t known          = {0, 0};
    vkrdma_idle_copier_t *idle;
    int gpu;

    if (size == 0) {
        return vkrdma_fail(
                UCS_ERR_INVALID_PARAM,
                "%s: operator %d does not take type %d: vkrdma.h says which do",
                __func__, operation, type);
    } else if (__builtin_mul_overflow(count, size, &reduction.length)) {
        return vkrdma_fail(
                UCS_ERR_OUT_OF_RANGE,
                "%s: the length of %zu elements overflows: check the count",
                __func__, count);
    } else if (count == 0) {
        return status;
    }

    VKRDMA_CHECK_ARG(dst);
    VKRDMA_CHECK_ARG(a);
    VKRDMA_CHECK_ARG(b);
    for (unsigned i = 0; (i < 3) && (status == UCS_OK); ++i) {
        status = vkrdma_memcpy_check_side((const void *)places[i].address,
                                          reduction.length, &known, &gpu);
    }
    if (status != UCS_OK) {
        return status;
    }

    if (vkrdma_memcpy_overlaps(dst, a, reduction.length) ||
        vkrdma_memcpy_overlaps(dst, b, reduction.length)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "%s: the %zu bytes at %p overlap an input: make "
                           "them that input exactly, or use another buffer",
                           __func__, reduction.length, dst);
    }

    idle = vkrdma_memcpy_take();
    if (idle == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a reduction");
    }

    status = vkrdma_reduction_run(&idle->copier, &reduction);
    vkrdma_memcpy_give(idle);
    return status;
}

ucs_status_t vkrdma_clear(vkrdma_block_t *block, size_t offset, size_t length)
{
    vkrdma_op_t op             = {VKRDMA_OP_ZERO,
                                  {block, offset, length},
                                  {.length = length}};
    vkrdma_idle_copier_t *idle = vkrdma_memcpy_take();
    vkrdma_dispatcher_t *dispatcher;
    UCS_LIST_HEAD(jobs);
    ucs_status_t status;
    uint64_t ways;

    if (idle == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a copy");
    }

    /* Whatever engines the user has left for copies, this must be done. */
    dispatcher = &idle->copier.dispatcher;
    ways       = dispatcher->ways;
    dispatcher->ways |= VKRDMA_BIT(VKRDMA_ENGINE_QUEUE);
    status = vkrdma_dispatch(dispatcher, &op, &jobs);
    if (status == UCS_OK) {
        status = vkrdma_dispatch_wait(dispatcher, &jobs);
    }
    dispatcher->ways = ways;
    vkrdma_memcpy_give(idle);

    if (status != UCS_OK) {
        vkrdma_error("cannot clear %zu new bytes on %s: %s; "
                     "UCX_LOG_LEVEL=diag gives the driver's answer",
                     length, block->gpu->name, ucs_status_string(status));
    }
    return status;
}
