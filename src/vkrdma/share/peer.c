/*
 * Meeting peers, caching their blocks within a bound, and dropping those that
 * their owners have freed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/peer.h"

#include "base/config.h"
#include "base/fds.h"
#include "base/service.h"
#include "base/shard_lock.h"
#include "share/fetch.h"
#include "share/socket.h"

#include <ucs/datastruct/khash.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define VKRDMA_IMPORTS_MAX 2048u

typedef struct {
    uint64_t serial;
    uint64_t used;         /* The value of "fetches" when it was last used */
    vkrdma_block_t *block; /* NULL if it cannot be imported, */
    const char *fault;     /* for this reason */
} vkrdma_import_t;

KHASH_MAP_INIT_INT(vkrdma_imports, vkrdma_import_t) /* By the block's slot */

struct vkrdma_peer {
    vkrdma_peer_t *next;
    uint8_t owner[VKRDMA_ID_SIZE];
    atomic_uint users;
    atomic_int ended;
    const vkrdma_slot_t *table;
    atomic_uint *copies; /* Ours in flight, by the slot of their key */
    int connection;
    vkrdma_lock_t lock; /* For the imports */
    khash_t(vkrdma_imports) imports;
};

static struct {
    vkrdma_shard_lock_t lock;
    vkrdma_peer_t *first; /* Only the service thread takes one out */
    atomic_ulong imports;
    _Atomic uint64_t fetches;
} vkrdma_peers;

static void vkrdma_peer_drop(vkrdma_peer_t *peer, khint_t position)
{
    vkrdma_block_put(kh_val(&peer->imports, position).block);
    kh_del(vkrdma_imports, &peer->imports, position);
    --vkrdma_peers.imports;
}

static void vkrdma_peer_drop_dead(vkrdma_peer_t *peer)
{
    khint_t i;

    for (i = kh_begin(&peer->imports); i != kh_end(&peer->imports); ++i) {
        if (kh_exist(&peer->imports, i) &&
            (peer->ended ||
             !vkrdma_slot_is_live(peer->table, kh_key(&peer->imports, i),
                                  kh_val(&peer->imports, i).serial))) {
            vkrdma_peer_drop(peer, i);
        }
    }
}

/* Nobody else can reach it. */
static void vkrdma_peer_destroy(vkrdma_peer_t *peer)
{
    peer->ended = 1;
    vkrdma_peer_drop_dead(peer);
    kh_destroy_inplace(vkrdma_imports, &peer->imports);
    if (peer->table != NULL) {
        munmap((void *)peer->table, VKRDMA_TABLE_SIZE);
    }
    if (peer->copies != NULL) {
        munmap(peer->copies, VKRDMA_COPIES_SIZE);
    }
    vkrdma_socket_close(&peer->connection);
    free(peer);
}

static void vkrdma_peer_remove_if_unused(vkrdma_peer_t *peer)
{
    vkrdma_peer_t **link = &vkrdma_peers.first;
    int unused;

    vkrdma_shard_lock_write(&vkrdma_peers.lock);
    unused = (peer->users == 0);
    if (unused) {
        while (*link != peer) {
            link = &(*link)->next;
        }
        *link = peer->next;
    }
    vkrdma_shard_unlock_write(&vkrdma_peers.lock);

    if (unused) {
        vkrdma_peer_destroy(peer);
    }
}

/* Step through the peers, holding a reference to the current one. */
static vkrdma_peer_t *vkrdma_peer_next(vkrdma_peer_t *peer)
{
    vkrdma_shard_t *shard = vkrdma_shard_lock_read(&vkrdma_peers.lock);
    vkrdma_peer_t *next   = (peer != NULL) ? peer->next : vkrdma_peers.first;

    if (next != NULL) {
        ++next->users;
    }
    if (peer != NULL) {
        --peer->users;
    }
    vkrdma_shard_unlock(shard);
    return next;
}

/* An import keeps the owner's memory allocated, even if we are idle. */
static void vkrdma_peer_sweep(vkrdma_service_task_t *task)
{
    vkrdma_peer_t *peer, *next;

    for (peer = vkrdma_peer_next(NULL); peer != NULL; peer = next) {
        if (vkrdma_socket_has_ended(peer->connection)) {
            peer->ended = 1;
        }

        if (vkrdma_trylock(&peer->lock)) {
            vkrdma_peer_drop_dead(peer);
            vkrdma_unlock(&peer->lock);
        }

        next = vkrdma_peer_next(peer);
        if (peer->ended) {
            vkrdma_peer_remove_if_unused(peer);
        }
    }
}

/* In the child of a fork: do not keep the parent alive in its peers' eyes. */
static void vkrdma_peer_forked(void)
{
    vkrdma_peer_t *peer;

    for (peer = vkrdma_peers.first; peer != NULL; peer = peer->next) {
        vkrdma_socket_close(&peer->connection);
    }
}

static void vkrdma_peer_watch_forks(void)
{
    (void)pthread_atfork(NULL, NULL, vkrdma_peer_forked);
}

/* A table that could shrink would end us with SIGBUS. */
static void *vkrdma_peer_map_table(int fd, size_t size, int protection)
{
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat file;
    void *table;

    if ((seals < 0) || !(seals & F_SEAL_SHRINK) || (fstat(fd, &file) != 0) ||
        ((size_t)file.st_size != size)) {
        return NULL;
    }

    table = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (table == MAP_FAILED) {
        return NULL;
    }

    (void)madvise(table, size, MADV_DONTDUMP);
    return table;
}

static const char *
vkrdma_peer_meet(const vkrdma_key_t *key, vkrdma_peer_t *peer)
{
    static vkrdma_service_task_t sweep = {.run = vkrdma_peer_sweep};
    static pthread_once_t once         = PTHREAD_ONCE_INIT;
    vkrdma_request_t request           = {*key, VKRDMA_REQUEST_TABLE, 0};
    int fds[VKRDMA_REPLY_FDS];
    vkrdma_reply_t reply;
    const char *fault;

    memcpy(peer->owner, key->owner, VKRDMA_ID_SIZE);
    peer->lock = (vkrdma_lock_t)VKRDMA_LOCK(PEER);
    pthread_once(&once, vkrdma_peer_watch_forks);
    peer->connection = -1;
    fault = vkrdma_socket_ask(&request, 0, &reply, fds, &peer->connection);
    if (fault != NULL) {
        return fault;
    }

    peer->table  = vkrdma_peer_map_table(fds[0], VKRDMA_TABLE_SIZE, PROT_READ);
    peer->copies = vkrdma_peer_map_table(fds[1], VKRDMA_COPIES_SIZE,
                                         PROT_READ | PROT_WRITE);
    ucs_close_fd(&fds[0]);
    ucs_close_fd(&fds[1]);
    if ((peer->table == NULL) || (peer->copies == NULL)) {
        return "its owner's table cannot be mapped";
    }

    return (vkrdma_service_repeat(&sweep) == UCS_OK) ?
                   NULL :
                   "this process cannot start a thread: raise ulimit -n or -u";
}

/* Called with the lock, for reading or writing. */
static vkrdma_peer_t *vkrdma_peer_find(const vkrdma_key_t *key)
{
    vkrdma_peer_t *peer;

    for (peer = vkrdma_peers.first; peer != NULL; peer = peer->next) {
        if (!memcmp(peer->owner, key->owner, VKRDMA_ID_SIZE)) {
            ++peer->users;
            break;
        }
    }
    return peer;
}

const char *vkrdma_peer_get(const vkrdma_key_t *key, vkrdma_peer_t **peer_p)
{
    vkrdma_shard_t *shard = vkrdma_shard_lock_read(&vkrdma_peers.lock);
    vkrdma_peer_t *peer;
    const char *fault;

    *peer_p = vkrdma_peer_find(key);
    vkrdma_shard_unlock(shard);
    if (ucs_likely(*peer_p != NULL)) {
        return NULL;
    }

    peer = calloc(1, sizeof(*peer));
    if (peer == NULL) {
        return "this process is out of host memory";
    }

    fault = vkrdma_peer_meet(key, peer);
    if (fault == NULL) {
        vkrdma_shard_lock_write(&vkrdma_peers.lock);
        *peer_p = vkrdma_peer_find(key);
        if (*peer_p == NULL) {
            peer->users        = 1;
            peer->next         = vkrdma_peers.first;
            vkrdma_peers.first = *peer_p = peer;
        }
        vkrdma_shard_unlock_write(&vkrdma_peers.lock);
    }

    if (*peer_p != peer) {
        vkrdma_peer_destroy(peer);
    }
    return fault;
}

void vkrdma_peer_put(vkrdma_peer_t *peer)
{
    --peer->users;
}

const vkrdma_slot_t *vkrdma_peer_table(const vkrdma_peer_t *peer)
{
    return peer->ended ? NULL : peer->table;
}

atomic_uint *vkrdma_peer_copies(const vkrdma_peer_t *peer, uint32_t slot)
{
    return &peer->copies[slot];
}

/* An import takes an fd here, and up to three more in the drivers. */
static unsigned long vkrdma_peer_import_limit(void)
{
    if (vkrdma_config.import_cache != UCS_ULUNITS_AUTO) {
        return ucs_max(vkrdma_config.import_cache, 1ul);
    }

    return ucs_max(ucs_min(vkrdma_fds_limit() / 8, VKRDMA_IMPORTS_MAX), 1u);
}

/* Drop the imports that were last used no later than "before", while there are
 * too many. Returns the time of use of the oldest that remains. */
static uint64_t vkrdma_peer_evict(uint64_t before, unsigned long limit)
{
    uint64_t used, oldest = UINT64_MAX;
    vkrdma_peer_t *peer = NULL;
    khint_t i;

    while ((peer = vkrdma_peer_next(peer)) != NULL) {
        if (!vkrdma_trylock(&peer->lock)) {
            continue;
        }

        for (i = kh_begin(&peer->imports); i != kh_end(&peer->imports); ++i) {
            used = kh_exist(&peer->imports, i) ?
                           kh_val(&peer->imports, i).used :
                           UINT64_MAX;
            if ((used <= before) && (vkrdma_peers.imports > limit)) {
                vkrdma_peer_drop(peer, i);
            } else {
                oldest = ucs_min(oldest, used);
            }
        }
        vkrdma_unlock(&peer->lock);
    }
    return oldest;
}

static void vkrdma_peer_trim(void)
{
    unsigned long limit = vkrdma_peer_import_limit();
    uint64_t oldest     = 0;

    while ((vkrdma_peers.imports > limit) && (oldest != UINT64_MAX)) {
        oldest = vkrdma_peer_evict(oldest, limit);
    }
}

static vkrdma_peer_t **vkrdma_peer_of(const vkrdma_block_t *block)
{
    return VKRDMA_BLOCK_STATE(block, VKRDMA_SLOT_SHARE, vkrdma_peer_t *);
}

static void vkrdma_peer_leave_block(vkrdma_block_t *block)
{
    vkrdma_peer_put(*vkrdma_peer_of(block));
}

/* No lock is held while the owner is asked, which may take seconds. So two
 * threads may import one block, and then the first to finish caches its own. */
static UCS_F_NOINLINE const char *
vkrdma_peer_import(vkrdma_peer_t *peer, const vkrdma_key_t *key,
                   const vkrdma_chunk_t *chunk, int insist,
                   vkrdma_block_t **block_p)
{
    vkrdma_import_t import = {chunk->block_serial, ++vkrdma_peers.fetches};
    int is_final, result;
    khint_t position;

    import.fault = vkrdma_fetch(key, chunk->block_slot, insist, &import.block,
                                &is_final);
    if ((import.fault != NULL) && !is_final) {
        return import.fault;
    }

    if (import.block != NULL) {
        /* A copy may outlast its key, and has the peer's counts to lower. */
        ++peer->users;
        *vkrdma_peer_of(import.block) = peer;
        import.block->slots[VKRDMA_SLOT_SHARE].release =
                vkrdma_peer_leave_block;
    }

    *block_p = import.block;
    vkrdma_lock(&peer->lock);
    position = kh_put(vkrdma_imports, &peer->imports, chunk->block_slot,
                      &result);
    if (result > 0) {
        kh_val(&peer->imports, position) = import;
        ++vkrdma_peers.imports;
        if (import.block != NULL) {
            vkrdma_block_hold(import.block);
        }
    }
    vkrdma_unlock(&peer->lock);

    vkrdma_peer_trim();
    return import.fault;
}

const char *vkrdma_peer_block(vkrdma_peer_t *peer, const vkrdma_key_t *key,
                              const vkrdma_chunk_t *chunk, int insist,
                              vkrdma_block_t **block_p)
{
    vkrdma_import_t *import;
    const char *fault;
    khint_t position;

    vkrdma_lock(&peer->lock);
    position = kh_get(vkrdma_imports, &peer->imports, chunk->block_slot);
    import   = (position != kh_end(&peer->imports)) ?
                       &kh_val(&peer->imports, position) :
                       NULL;
    if (ucs_unlikely((import == NULL) ||
                     (import->serial != chunk->block_serial))) {
        /* Now, so that an owner that frees and allocates does not fill its GPU
         */
        vkrdma_peer_drop_dead(peer);
        vkrdma_unlock(&peer->lock);
        return vkrdma_peer_import(peer, key, chunk, insist, block_p);
    }

    import->used = vkrdma_peers.fetches;
    fault        = import->fault;
    if (fault == NULL) {
        *block_p = vkrdma_block_hold(import->block);
    }
    vkrdma_unlock(&peer->lock);
    return fault;
}
