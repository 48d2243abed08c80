/*
 * The table of pending work. It chains the work itself, because adding comes
 * after MPI has begun the operation and so must not fail.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pending.h"

#define VKRDMA_MPI_BUCKETS 1021 /* A prime, since the keys are aligned */

atomic_size_t vkrdma_mpi_pending_count;

static pthread_mutex_t vkrdma_mpi_pending_lock = PTHREAD_MUTEX_INITIALIZER;
static vkrdma_mpi_work_t *vkrdma_mpi_buckets[VKRDMA_MPI_BUCKETS];

static vkrdma_mpi_work_t **vkrdma_mpi_bucket(const void *key)
{
    return &vkrdma_mpi_buckets[(uintptr_t)key % VKRDMA_MPI_BUCKETS];
}

void vkrdma_mpi_pending_add(vkrdma_mpi_work_t *work)
{
    vkrdma_mpi_work_t **bucket = vkrdma_mpi_bucket(work->key);

    pthread_mutex_lock(&vkrdma_mpi_pending_lock);
    work->next = *bucket;
    *bucket    = work;
    vkrdma_mpi_pending_count++;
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
    vkrdma_mpi_work_t **link = vkrdma_mpi_bucket(key);
    vkrdma_mpi_work_t *work, *list = NULL;

    pthread_mutex_lock(&vkrdma_mpi_pending_lock);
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

    for (unsigned i = 0; i < VKRDMA_MPI_BUCKETS; i++) {
        while ((work = vkrdma_mpi_buckets[i]) != NULL) {
            vkrdma_mpi_buckets[i] = work->next;
            vkrdma_mpi_work_free(work);
        }
    }
    vkrdma_mpi_pending_count = 0;
}
