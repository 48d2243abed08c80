/*
 * A lock for tables that every operation reads and few write. A reader takes
 * only its own thread's shard, so readers share no cache line; a writer takes
 * them all.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SHARD_LOCK_H_
#define VKRDMA_SHARD_LOCK_H_

#include "core/base.h"

#define VKRDMA_LOCK_SHARDS 16

typedef struct vkrdma_shard_lock {
    struct {
        _Alignas(VKRDMA_CACHE_LINE) pthread_mutex_t mutex;
    } shards[VKRDMA_LOCK_SHARDS];
} vkrdma_shard_lock_t;

#define VKRDMA_SHARD_LOCK_INITIALIZER \
    { \
        .shards = { \
            [0 ... VKRDMA_LOCK_SHARDS - 1] = {PTHREAD_MUTEX_INITIALIZER} \
        } \
    }

/* Returns the mutex for the reader to unlock. */
static inline pthread_mutex_t *vkrdma_shard_lock_read(vkrdma_shard_lock_t *lock)
{
    static _Thread_local unsigned ticket;
    static atomic_uint tickets;
    pthread_mutex_t *mutex;

    if (ucs_unlikely(ticket == 0)) {
        ticket = ++tickets;
    }

    mutex = &lock->shards[ticket % VKRDMA_LOCK_SHARDS].mutex;
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void vkrdma_shard_lock_write(vkrdma_shard_lock_t *lock)
{
    unsigned i;

    for (i = 0; i < VKRDMA_LOCK_SHARDS; ++i) {
        pthread_mutex_lock(&lock->shards[i].mutex);
    }
}

static inline void vkrdma_shard_unlock_write(vkrdma_shard_lock_t *lock)
{
    unsigned i;

    for (i = 0; i < VKRDMA_LOCK_SHARDS; ++i) {
        pthread_mutex_unlock(&lock->shards[i].mutex);
    }
}

#endif
