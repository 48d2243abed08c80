/*
 * The pool of scratch memory: sizes are powers of two, and the idle buffers
 * that were used longest ago are freed first.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "scratch.h"

#include "base/lock.h"

#include <stdlib.h>
#include <string.h>

/* The largest buffer; the most that idle ones hold together; and the most that
 * busy ones may hold for another to be given out. So an exchange can have two
 * of the largest, and that is the most that all ever hold. */
#define VKRDMA_MPI_SCRATCH_MAX   (128 * UCS_MBYTE)
#define VKRDMA_MPI_SCRATCH_TOTAL (2 * VKRDMA_MPI_SCRATCH_MAX)

static vkrdma_lock_t vkrdma_mpi_scratch_lock = VKRDMA_LOCK(MPI_SCRATCH);
static UCS_LIST_HEAD(vkrdma_mpi_scratch_idle);
static size_t vkrdma_mpi_scratch_idle_size;
static size_t vkrdma_mpi_scratch_busy_size;

static void vkrdma_mpi_scratch_remove(vkrdma_mpi_scratch_t *scratch)
{
    ucs_list_del(&scratch->link);
    vkrdma_mpi_scratch_idle_size -= scratch->length;
}

/* The caller holds the lock. */
static void vkrdma_mpi_scratch_trim(size_t limit)
{
    vkrdma_mpi_scratch_t *oldest;

    while (vkrdma_mpi_scratch_idle_size > limit) {
        oldest = ucs_list_tail(&vkrdma_mpi_scratch_idle, vkrdma_mpi_scratch_t,
                               link);
        vkrdma_mpi_scratch_remove(oldest);
        vkrdma_free(oldest->address);
        free(oldest);
    }
}

/* Count a buffer as busy, or return 0 if too many are. *idle_p is
 * an idle one that fits, or NULL when there is room for a new one. */
static int vkrdma_mpi_scratch_reserve(const uint8_t *uuid, size_t length,
                                      vkrdma_mpi_scratch_t **idle_p)
{
    vkrdma_mpi_scratch_t *scratch;

    vkrdma_lock(&vkrdma_mpi_scratch_lock);
    if (vkrdma_mpi_scratch_busy_size > VKRDMA_MPI_SCRATCH_MAX) {
        vkrdma_unlock(&vkrdma_mpi_scratch_lock);
        return 0;
    }

    *idle_p = NULL;
    ucs_list_for_each (scratch, &vkrdma_mpi_scratch_idle, link) {
        if ((scratch->length == length) &&
            !memcmp(scratch->uuid, uuid, VKRDMA_UUID_SIZE)) {
            vkrdma_mpi_scratch_remove(scratch);
            *idle_p = scratch;
            break;
        }
    }

    vkrdma_mpi_scratch_busy_size += length;
    vkrdma_mpi_scratch_trim(VKRDMA_MPI_SCRATCH_TOTAL -
                            vkrdma_mpi_scratch_busy_size);
    vkrdma_unlock(&vkrdma_mpi_scratch_lock);
    return 1;
}

static ucs_status_t vkrdma_mpi_scratch_alloc(vkrdma_mpi_scratch_t *scratch)
{
    vkrdma_alloc_params_t params = {.field_mask = VKRDMA_ALLOC_FIELD_GPU,
                                    .length     = scratch->length};
    vkrdma_gpu_attr_t gpu        = {.field_mask = VKRDMA_GPU_ATTR_FIELD_UUID};
    unsigned count               = 0;

    vkrdma_gpu_count(&count);
    for (params.gpu = 0; params.gpu < count; params.gpu++) {
        if ((vkrdma_gpu_query(params.gpu, &gpu) == UCS_OK) &&
            !memcmp(gpu.uuid, scratch->uuid, VKRDMA_UUID_SIZE)) {
            return vkrdma_alloc_with(&params, &scratch->address);
        }
    }
    return UCS_ERR_NO_DEVICE;
}

static vkrdma_mpi_scratch_t *
vkrdma_mpi_scratch_create(const uint8_t *uuid, size_t length)
{
    vkrdma_mpi_scratch_t *scratch = malloc(sizeof(*scratch));

    if (scratch == NULL) {
        return NULL;
    }

    scratch->length = length;
    memcpy(scratch->uuid, uuid, VKRDMA_UUID_SIZE);
    if (vkrdma_mpi_scratch_alloc(scratch) != UCS_OK) {
        free(scratch);
        return NULL;
    }
    return scratch;
}

vkrdma_mpi_scratch_t *vkrdma_mpi_scratch_get(const void *near, size_t length)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND |
                                            VKRDMA_MEM_ATTR_FIELD_GPU};
    vkrdma_mpi_scratch_t *scratch;

    if ((length > VKRDMA_MPI_SCRATCH_MAX) ||
        (vkrdma_query(near, &attr) != UCS_OK) ||
        (attr.kind == VKRDMA_KIND_HOST)) {
        return NULL;
    }

    length = UCS_BIT(64 - __builtin_clzll((length - 1) | 1));
    if (!vkrdma_mpi_scratch_reserve(attr.gpu_uuid, length, &scratch)) {
        return NULL;
    }

    if (scratch == NULL) {
        scratch = vkrdma_mpi_scratch_create(attr.gpu_uuid, length);
    }
    if (scratch == NULL) {
        vkrdma_lock(&vkrdma_mpi_scratch_lock);
        vkrdma_mpi_scratch_busy_size -= length;
        vkrdma_unlock(&vkrdma_mpi_scratch_lock);
    }
    return scratch;
}

void vkrdma_mpi_scratch_put(vkrdma_mpi_scratch_t *scratch)
{
    vkrdma_lock(&vkrdma_mpi_scratch_lock);
    vkrdma_mpi_scratch_trim(VKRDMA_MPI_SCRATCH_MAX - scratch->length);
    ucs_list_add_head(&vkrdma_mpi_scratch_idle, &scratch->link);
    vkrdma_mpi_scratch_idle_size += scratch->length;
    vkrdma_mpi_scratch_busy_size -= scratch->length;
    vkrdma_unlock(&vkrdma_mpi_scratch_lock);
}

void vkrdma_mpi_scratch_cleanup(void)
{
    vkrdma_lock(&vkrdma_mpi_scratch_lock);
    vkrdma_mpi_scratch_trim(0);
    vkrdma_unlock(&vkrdma_mpi_scratch_lock);
}
