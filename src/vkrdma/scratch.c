/*
 * The pool of scratch memory: sizes are powers of two, and the idle buffers
 * that were used longest ago are freed first.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "scratch.h"

#include "alloc.h"
#include "mem/driver.h"

/* The largest buffer; the most that idle ones hold together; and the most that
 * busy ones may hold for another to be given out. So an exchange can have two
 * of the largest, and that is the most that all ever hold. */
#define VKRDMA_SCRATCH_MAX   (128 * UCS_MBYTE)
#define VKRDMA_SCRATCH_TOTAL (2 * VKRDMA_SCRATCH_MAX)

static vkrdma_lock_t vkrdma_scratch_lock = VKRDMA_LOCK(SCRATCH);
static UCS_LIST_HEAD(vkrdma_scratch_idle);
static size_t vkrdma_scratch_idle_size;
static size_t vkrdma_scratch_busy_size;

static void vkrdma_scratch_remove(vkrdma_scratch_t *scratch)
{
    ucs_list_del(&scratch->link);
    vkrdma_scratch_idle_size -= scratch->length;
}

static void vkrdma_scratch_free(vkrdma_scratch_t *scratch)
{
    if (scratch->region != NULL) {
        (void)vkrdma_region_retire(scratch->region);
        vkrdma_region_put(scratch->region);
    }
    vkrdma_span_put(&scratch->span);
    free(scratch);
}

/* The caller holds the lock. */
static void vkrdma_scratch_trim(size_t limit)
{
    vkrdma_scratch_t *oldest;

    while (vkrdma_scratch_idle_size > limit) {
        oldest = ucs_list_tail(&vkrdma_scratch_idle, vkrdma_scratch_t, link);
        vkrdma_scratch_remove(oldest);
        vkrdma_scratch_free(oldest);
    }
}

/* Count a buffer as busy, or return 0 if too many are. *idle_p is
 * an idle one that fits, or NULL when there is room for a new one. */
static int vkrdma_scratch_reserve(const vkrdma_block_t *near, size_t length,
                                  vkrdma_scratch_t **idle_p)
{
    vkrdma_scratch_t *scratch;

    vkrdma_lock(&vkrdma_scratch_lock);
    if (vkrdma_scratch_busy_size > VKRDMA_SCRATCH_MAX) {
        vkrdma_unlock(&vkrdma_scratch_lock);
        return 0;
    }

    *idle_p = NULL;
    ucs_list_for_each (scratch, &vkrdma_scratch_idle, link) {
        if ((scratch->length == length) &&
            vkrdma_scratch_suits(scratch->span.block, near)) {
            vkrdma_scratch_remove(scratch);
            *idle_p = scratch;
            break;
        }
    }

    vkrdma_scratch_busy_size += length;
    vkrdma_scratch_trim(VKRDMA_SCRATCH_TOTAL - vkrdma_scratch_busy_size);
    vkrdma_unlock(&vkrdma_scratch_lock);
    return 1;
}

/* CUDA's is not published, so that it is found as the application's would be,
 * and UCX's own transports may carry it. */
ucs_status_t vkrdma_scratch_alloc(const vkrdma_block_t *near, size_t length,
                                  vkrdma_span_t *span, void **address_p)
{
    const int hidden = vkrdma_hide_errors;
    ucs_status_t status;

    *span              = (vkrdma_span_t){.length = length};
    vkrdma_hide_errors = 1;
    if (near->kind != VKRDMA_KIND_VULKAN) {
        status = vkrdma_drivers[VKRDMA_DRIVER_CUDA]->alloc(
                near->gpu, VKRDMA_KIND_CUDA_MALLOC, length, 0, &span->block,
                address_p);

        /* It is made in the caller's context, which may be another GPU's. */
        if ((status == UCS_OK) && (span->block->gpu != near->gpu)) {
            vkrdma_block_put(span->block);
            span->block = NULL;
            status      = UCS_ERR_NO_DEVICE;
        }
    } else if ((status = vkrdma_alloc_region(near->gpu, length, 0,
                                             VKRDMA_REGION_ALLOCATED,
                                             &span->region)) == UCS_OK) {
        span->block  = vkrdma_block_hold(span->region->block);
        span->offset = span->region->offset;
        *address_p   = span->region->address;
    }
    vkrdma_hide_errors = hidden;
    return status;
}

static vkrdma_scratch_t *
vkrdma_scratch_create(const vkrdma_block_t *near, size_t length)
{
    vkrdma_scratch_t *scratch = calloc(1, sizeof(*scratch));

    if (scratch == NULL) {
        return NULL;
    }

    scratch->length = length;
    if ((vkrdma_scratch_alloc(near, length, &scratch->span,
                              &scratch->address) != UCS_OK) ||
        (vkrdma_region_get(scratch->address, &scratch->region) != UCS_OK)) {
        vkrdma_scratch_free(scratch);
        return NULL;
    }
    return scratch;
}

/* A reset of a CUDA device takes its memory, and frees the address for others.
 */
static int vkrdma_scratch_is_live(const vkrdma_scratch_t *scratch)
{
    vkrdma_region_t *region;

    if (vkrdma_region_get(scratch->address, &region) != UCS_OK) {
        return 0;
    }

    vkrdma_region_put(region);
    return region == scratch->region;
}

vkrdma_scratch_t *vkrdma_scratch_get(const vkrdma_block_t *near, size_t length)
{
    vkrdma_scratch_t *scratch;

    if (length > VKRDMA_SCRATCH_MAX) {
        return NULL;
    }

    length = UCS_BIT(64 - __builtin_clzll((length - 1) | 1));
    if (!vkrdma_scratch_reserve(near, length, &scratch)) {
        return NULL;
    }

    if ((scratch != NULL) && !vkrdma_scratch_is_live(scratch)) {
        vkrdma_scratch_free(scratch);
        scratch = NULL;
    }
    if (scratch == NULL) {
        scratch = vkrdma_scratch_create(near, length);
    }
    if (scratch == NULL) {
        vkrdma_lock(&vkrdma_scratch_lock);
        vkrdma_scratch_busy_size -= length;
        vkrdma_unlock(&vkrdma_scratch_lock);
    }
    return scratch;
}

vkrdma_scratch_t *vkrdma_scratch_get_at(const void *near, size_t length)
{
    vkrdma_scratch_t *scratch = NULL;
    vkrdma_region_t *region;

    if (vkrdma_region_get(near, &region) == UCS_OK) {
        scratch = vkrdma_scratch_get(region->block, length);
        vkrdma_region_put(region);
    }
    return scratch;
}

void vkrdma_scratch_put(vkrdma_scratch_t *scratch)
{
    vkrdma_lock(&vkrdma_scratch_lock);
    vkrdma_scratch_trim(VKRDMA_SCRATCH_MAX - scratch->length);
    ucs_list_add_head(&vkrdma_scratch_idle, &scratch->link);
    vkrdma_scratch_idle_size += scratch->length;
    vkrdma_scratch_busy_size -= scratch->length;
    vkrdma_unlock(&vkrdma_scratch_lock);
}

void vkrdma_scratch_cleanup(void)
{
    vkrdma_lock(&vkrdma_scratch_lock);
    vkrdma_scratch_trim(0);
    vkrdma_unlock(&vkrdma_scratch_lock);
}
