/*
 * Mutexes, and the order in which a thread may take them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LOCK_H_
#define VKRDMA_LOCK_H_

#include "base/base.h"

/* A thread that holds a lock may wait only for one that comes later here. It
 * may try any. UCX and Open MPI call us with their own locks held, so only the
 * holder of the first may enter their progress. Shard locks come last. */
typedef enum {
    VKRDMA_LOCK_MPI_TRIAL_WINDOW,
    VKRDMA_LOCK_SEQUENCE,
    VKRDMA_LOCK_MPI_FLUSH,
    VKRDMA_LOCK_MPI_ORPHANS,
    VKRDMA_LOCK_MPI_SHAPES,
    VKRDMA_LOCK_MPI_TARGETS,
    VKRDMA_LOCK_VK_LAYER,
    VKRDMA_LOCK_SCRATCH,
    VKRDMA_LOCK_VK_APP_DEVICE,
    VKRDMA_LOCK_PROBE,
    VKRDMA_LOCK_SELFTEST,
    VKRDMA_LOCK_PEER,
    VKRDMA_LOCK_PINS,
    VKRDMA_LOCK_BLOCK,
    VKRDMA_LOCK_VK_COMPUTE,
    VKRDMA_LOCK_CPU_WINDOW,
    VKRDMA_LOCK_GRANTS,
    VKRDMA_LOCK_CUDA_IMPORTS,
    VKRDMA_LOCK_CUDA_MARKS,
    VKRDMA_LOCK_VK_DEVICES,
    VKRDMA_LOCK_VK_GPUS,
    VKRDMA_LOCK_LEAF /* Every other: its holder takes no further lock */
} vkrdma_lock_rank_t;

typedef struct vkrdma_lock {
    pthread_mutex_t mutex;
    vkrdma_lock_rank_t rank;
} vkrdma_lock_t;

#define VKRDMA_LOCK(_rank) \
    { \
        PTHREAD_MUTEX_INITIALIZER, VKRDMA_LOCK_##_rank \
    }

/* With assertions, how many locks of each rank this thread holds */
VKRDMA_PRIVATE extern _Thread_local int vkrdma_locks_held[VKRDMA_LOCK_LEAF + 1];

static inline void vkrdma_lock_count(const vkrdma_lock_t *lock, int change)
{
    if (VKRDMA_ASSERTIONS) {
        vkrdma_locks_held[lock->rank] += change;
    }
}

static inline void vkrdma_lock(vkrdma_lock_t *lock)
{
    for (unsigned rank = lock->rank; rank <= VKRDMA_LOCK_LEAF; ++rank) {
        vkrdma_assert(vkrdma_locks_held[rank] == 0);
    }

    pthread_mutex_lock(&lock->mutex);
    vkrdma_lock_count(lock, 1);
}

static inline int vkrdma_trylock(vkrdma_lock_t *lock)
{
    int taken = (pthread_mutex_trylock(&lock->mutex) == 0);

    vkrdma_lock_count(lock, taken);
    return taken;
}

static inline void vkrdma_unlock(vkrdma_lock_t *lock)
{
    vkrdma_lock_count(lock, -1);
    pthread_mutex_unlock(&lock->mutex);
}

#endif
