/*
 * A lock for tables that every operation reads and few write. A reader takes
 * only its own thread's shard, so readers share no cache line; a writer takes
 * them all. It spins, so nothing may block while it is held.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SHARD_LOCK_H_
#define VKRDMA_SHARD_LOCK_H_

#include "base/base.h"

#include <sched.h>
#include <string.h>

#define VKRDMA_LOCK_SHARDS 16

typedef struct vkrdma_shard {
    _Alignas(VKRDMA_CACHE_LINE) atomic_int held;
    void *recent[4]; /* For readers' use; a writer clears it */
} vkrdma_shard_t;

/* All zero is unlocked. */
typedef struct vkrdma_shard_lock {
    vkrdma_shard_t shards[VKRDMA_LOCK_SHARDS];
} vkrdma_shard_lock_t;

static inline void vkrdma_shard_lock(vkrdma_shard_t *shard)
{
    while (ucs_unlikely(
            atomic_exchange_explicit(&shard->held, 1, memory_order_acquire))) {
        sched_yield();
    }
}

static inline void vkrdma_shard_unlock(vkrdma_shard_t *shard)
{
    atomic_store_explicit(&shard->held, 0, memory_order_release);
}

/* Returns the shard for the reader to unlock. */
static inline vkrdma_shard_t *vkrdma_shard_lock_read(vkrdma_shard_lock_t *lock)
{
    static _Thread_local unsigned ticket
            __attribute__((tls_model("initial-exec")));
    static atomic_uint tickets;
    vkrdma_shard_t *shard;

    if (ucs_unlikely(ticket == 0)) {
        ticket = ++tickets;
    }

    shard = &lock->shards[ticket % VKRDMA_LOCK_SHARDS];
    vkrdma_shard_lock(shard);
    return shard;
}

static inline void vkrdma_shard_lock_write(vkrdma_shard_lock_t *lock)
{
    vkrdma_shard_t *shard;

    for (shard = lock->shards; shard < (lock->shards + VKRDMA_LOCK_SHARDS);
         ++shard) {
        vkrdma_shard_lock(shard);
        memset((void *)shard->recent, 0, sizeof(shard->recent));
    }
}

static inline void vkrdma_shard_unlock_write(vkrdma_shard_lock_t *lock)
{
    unsigned i;

    for (i = 0; i < VKRDMA_LOCK_SHARDS; ++i) {
        vkrdma_shard_unlock(&lock->shards[i]);
    }
}

#endif
