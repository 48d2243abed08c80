/*
 * The table of pending work. Each key has a chain, with its newest work first.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pending.h"

#include <ucs/datastruct/khash.h>

/* Keys are evenly spaced addresses, which the golden ratio spreads. */
#define VKRDMA_MPI_HASH(_key) (((uintptr_t)(_key)*0x9e3779b97f4a7c15ull) >> 32)

KHASH_INIT(vkrdma_mpi_chains, const void *, vkrdma_mpi_work_t *, 1,
           VKRDMA_MPI_HASH, kh_int64_hash_equal)

atomic_size_t vkrdma_mpi_pending_count;

static vkrdma_lock_t vkrdma_mpi_pending_lock = VKRDMA_LOCK(LEAF);
static khash_t(vkrdma_mpi_chains) vkrdma_mpi_chains;

/* Adding comes after MPI has begun the operation, and so must not fail. Work
 * for which the table has no memory goes here, as does all that is newer. */
static vkrdma_mpi_work_t *vkrdma_mpi_overflow;

void vkrdma_mpi_pending_add(vkrdma_mpi_work_t *work)
{
    vkrdma_mpi_work_t **chain = &vkrdma_mpi_overflow;
    khiter_t iter;
    int result;

    vkrdma_lock(&vkrdma_mpi_pending_lock);
    if (vkrdma_mpi_overflow == NULL) {
        iter = kh_put(vkrdma_mpi_chains, &vkrdma_mpi_chains, work->key,
                      &result);
        if (result != UCS_KH_PUT_FAILED) {
            chain  = &kh_value(&vkrdma_mpi_chains, iter);
            *chain = (result == UCS_KH_PUT_KEY_PRESENT) ? *chain : NULL;
        }
    }

    work->next = *chain;
    *chain     = work;
    vkrdma_mpi_pending_count++;
    vkrdma_unlock(&vkrdma_mpi_pending_lock);
}

vkrdma_mpi_work_t *vkrdma_mpi_pending_find(const void *key)
{
    vkrdma_mpi_work_t *work;
    khiter_t iter;

    vkrdma_lock(&vkrdma_mpi_pending_lock);
    work = vkrdma_mpi_overflow;
    while ((work != NULL) && (work->key != key)) {
        work = work->next;
    }

    iter = kh_get(vkrdma_mpi_chains, &vkrdma_mpi_chains, key);
    if ((work == NULL) && (iter != kh_end(&vkrdma_mpi_chains))) {
        work = kh_value(&vkrdma_mpi_chains, iter);
    }
    vkrdma_unlock(&vkrdma_mpi_pending_lock);
    return work;
}

/* Move the work that matches from a chain to the front of a list. */
static void vkrdma_mpi_pending_move(vkrdma_mpi_work_t **link, const void *key,
                                    int target, uint64_t serial,
                                    vkrdma_mpi_work_t **list)
{
    vkrdma_mpi_work_t *work;

    while ((work = *link) != NULL) {
        if ((work->key != key) || (work->serial > serial) ||
            ((target != MPI_ANY_SOURCE) && (work->target != target))) {
            link = &work->next;
            continue;
        }

        *link      = work->next;
        work->next = *list;
        *list      = work;
        vkrdma_mpi_pending_count--;
    }
}

vkrdma_mpi_work_t *
vkrdma_mpi_pending_take(const void *key, int target, uint64_t serial)
{
    vkrdma_mpi_work_t **chain, *list = NULL;
    khiter_t iter;

    vkrdma_lock(&vkrdma_mpi_pending_lock);
    vkrdma_mpi_pending_move(&vkrdma_mpi_overflow, key, target, serial, &list);
    iter = kh_get(vkrdma_mpi_chains, &vkrdma_mpi_chains, key);
    if (iter != kh_end(&vkrdma_mpi_chains)) {
        chain = &kh_value(&vkrdma_mpi_chains, iter);
        vkrdma_mpi_pending_move(chain, key, target, serial, &list);
        if (*chain == NULL) {
            kh_del(vkrdma_mpi_chains, &vkrdma_mpi_chains, iter);
        }
    }
    vkrdma_unlock(&vkrdma_mpi_pending_lock);
    return list;
}

static void vkrdma_mpi_pending_free(vkrdma_mpi_work_t *work)
{
    for (vkrdma_mpi_work_t *next; work != NULL; work = next) {
        next = work->next;
        vkrdma_mpi_work_free(work);
    }
}

void vkrdma_mpi_pending_cleanup(void)
{
    vkrdma_mpi_work_t *chain;

    kh_foreach_value (&vkrdma_mpi_chains, chain, vkrdma_mpi_pending_free(chain))
        ;
    kh_clear(vkrdma_mpi_chains, &vkrdma_mpi_chains);
    vkrdma_mpi_pending_free(vkrdma_mpi_overflow);
    vkrdma_mpi_overflow      = NULL;
    vkrdma_mpi_pending_count = 0;
}
