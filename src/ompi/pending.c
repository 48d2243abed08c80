/*
 * The table of pending work. It chains the work itself, because adding comes
 * after MPI has begun the operation and so must not fail. It grows when it can.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pending.h"

#include <stdlib.h>

#define VKRDMA_MPI_BUCKET_BITS_MIN 8

atomic_size_t vkrdma_mpi_pending_count;

static pthread_mutex_t vkrdma_mpi_pending_lock = PTHREAD_MUTEX_INITIALIZER;
static vkrdma_mpi_work_t
        *vkrdma_mpi_first_buckets[UCS_BIT(VKRDMA_MPI_BUCKET_BITS_MIN)];
static vkrdma_mpi_work_t **vkrdma_mpi_buckets = vkrdma_mpi_first_buckets;
static unsigned vkrdma_mpi_bucket_bits        = VKRDMA_MPI_BUCKET_BITS_MIN;

/* Keys are evenly spaced addresses, which the golden ratio spreads. Each chain
 * has its newest work first. The caller holds the lock. */
static vkrdma_mpi_work_t **vkrdma_mpi_bucket(const void *key)
{
    return &vkrdma_mpi_buckets[((uintptr_t)key * 0x9e3779b97f4a7c15ull) >>
                               (64 - vkrdma_mpi_bucket_bits)];
}

/* One more bit of the hash splits each chain into two, in the same order. */
static void vkrdma_mpi_pending_grow(void)
{
    size_t count            = UCS_BIT(vkrdma_mpi_bucket_bits);
    vkrdma_mpi_work_t **old = vkrdma_mpi_buckets;
    vkrdma_mpi_work_t **new = calloc(2 * count, sizeof(vkrdma_mpi_work_t *));
    vkrdma_mpi_work_t **ends[2], *work;
    size_t half;

    if (new == NULL) {
        return;
    }

    vkrdma_mpi_buckets = new;
    vkrdma_mpi_bucket_bits++;
    for (size_t i = 0; i < count; i++) {
        ends[0] = &new[2 * i];
        ends[1] = &new[(2 * i) + 1];
        while ((work = old[i]) != NULL) {
            old[i]      = work->next;
            half        = (vkrdma_mpi_bucket(work->key) - new) % 2;
            work->next  = NULL;
            *ends[half] = work;
            ends[half]  = &work->next;
        }
    }

    if (old != vkrdma_mpi_first_buckets) {
        free(old);
    }
}

void vkrdma_mpi_pending_add(vkrdma_mpi_work_t *work)
{
    vkrdma_mpi_work_t **bucket;

    pthread_mutex_lock(&vkrdma_mpi_pending_lock);
    if (++vkrdma_mpi_pending_count > UCS_BIT(vkrdma_mpi_bucket_bits)) {
        vkrdma_mpi_pending_grow();
    }

    bucket     = vkrdma_mpi_bucket(work->key);
    work->next = *bucket;
    *bucket    = work;
    pthread_mutex_unlock(&vkrdma_mpi_pending_lock);
}

vkrdma_mpi_work_t *vkrdma_mpi_pending_find(const void *key)
{
    vkrdma_mpi_work_t *work;

    pthread_mutex_lock(&vkrdma_mpi_pending_lock);
    work = *vkrdma_mpi_bucket(key);
    while ((work != NULL) && (work->key != key)) {
        work = work->next;
    }
    pthread_mutex_unlock(&vkrdma_mpi_pending_lock);
    return work;
}

vkrdma_mpi_work_t *
vkrdma_mpi_pending_take(const void *key, int target, uint64_t serial)
{
    vkrdma_mpi_work_t **link, *work, *list = NULL;

    pthread_mutex_lock(&vkrdma_mpi_pending_lock);
    link = vkrdma_mpi_bucket(key);
    while ((work = *link) != NULL) {
        if ((work->key != key) || (work->serial > serial) ||
            ((target != MPI_ANY_SOURCE) && (work->target != target))) {
            link = &work->next;
            continue;
        }

        *link      = work->next;
        work->next = list;
        list       = work;
        vkrdma_mpi_pending_count--;
    }
    pthread_mutex_unlock(&vkrdma_mpi_pending_lock);
    return list;
}

void vkrdma_mpi_pending_cleanup(void)
{
    vkrdma_mpi_work_t *work;

    for (size_t i = 0; i < UCS_BIT(vkrdma_mpi_bucket_bits); i++) {
        while ((work = vkrdma_mpi_buckets[i]) != NULL) {
            vkrdma_mpi_buckets[i] = work->next;
            vkrdma_mpi_work_free(work);
        }
    }
    vkrdma_mpi_pending_count = 0;
}
