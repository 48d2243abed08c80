/*
 * Making and revoking keys, and deciding what a key entitles a peer to.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/grant.h"

#include "base/service.h"
#include "mem/region.h"
#include "share/server.h"
#include "share/table.h"
#include "share/visitor.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* It holds no reference: UCP may keep a registration long after the memory is
 * freed. The region is valid as long as the part is on its list. */
typedef struct {
    ucs_list_link_t link;
    vkrdma_grant_t *grant;
    vkrdma_region_t *region;
    uint32_t slot;
} vkrdma_grant_part_t;

struct vkrdma_grant {
    vkrdma_key_t key;
    size_t count; /* Of live parts */
    vkrdma_grant_part_t parts[];
};

/* A revoked key with which a peer's copy is in flight. It keeps the key's slot,
 * and a reference to the region, whose room in its block thus stays taken. */
typedef struct {
    ucs_list_link_t link;
    vkrdma_region_t *region;
    uint32_t slot;
} vkrdma_grant_remnant_t;

static UCS_LIST_HEAD(vkrdma_grant_remnants);

static struct {
    vkrdma_lock_t lock;
    atomic_int started;
    int forked;
    uint8_t owner[VKRDMA_ID_SIZE];
    uint64_t serial;
} vkrdma_grants = {.lock = VKRDMA_LOCK(GRANTS)};

/* A block's entry in the table that peers read */
static uint32_t *vkrdma_grant_slot_of(const vkrdma_block_t *block)
{
    return VKRDMA_BLOCK_STATE(block, VKRDMA_SLOT_SHARE, uint32_t);
}

/* Fails in the child of a fork, where the keys are the parent's and the lock
 * may be held for ever. It is not taken before a fork, since UCX destroys
 * grants then, in a handler that may run after ours. */
static int vkrdma_grant_lock(void)
{
    if (vkrdma_grants.forked) {
        return 0;
    }

    vkrdma_lock(&vkrdma_grants.lock);
    return 1;
}

static int vkrdma_grant_random(uint8_t *bytes)
{
    return getrandom(bytes, VKRDMA_ID_SIZE, 0) == VKRDMA_ID_SIZE;
}

/* Without host memory the region is never put, which is safe. */
static void vkrdma_grant_keep(const vkrdma_grant_part_t *part)
{
    vkrdma_grant_remnant_t *remnant = malloc(sizeof(*remnant));

    vkrdma_region_hold(part->region);
    ++part->region->copies;
    if (remnant != NULL) {
        remnant->region = part->region;
        remnant->slot   = part->slot;
        ucs_list_add_tail(&vkrdma_grant_remnants, &remnant->link);
    }
}

/* Called with the lock. */
static void vkrdma_grant_revoke(vkrdma_grant_t *grant)
{
    vkrdma_grant_part_t *part;

    for (part = grant->parts; part < (grant->parts + grant->count); ++part) {
        vkrdma_table_revoke(part->slot);
        if ((part == grant->parts) && vkrdma_visitors_are_copying(part->slot)) {
            vkrdma_grant_keep(part);
        } else {
            vkrdma_table_release(part->slot);
        }
        ucs_list_del(&part->link);
    }
    grant->count = 0;
}

/* Drop the remnants whose copies have ended, and the lock, which the last
 * reference to a block takes. */
static void vkrdma_grant_reap_and_unlock(void)
{
    vkrdma_grant_remnant_t *remnant, *next;
    UCS_LIST_HEAD(ended);

    ucs_list_for_each_safe (remnant, next, &vkrdma_grant_remnants, link) {
        if (!vkrdma_visitors_are_copying(remnant->slot)) {
            vkrdma_table_release(remnant->slot);
            --remnant->region->copies;
            ucs_list_del(&remnant->link);
            ucs_list_add_tail(&ended, &remnant->link);
        }
    }
    vkrdma_unlock(&vkrdma_grants.lock);

    ucs_list_for_each_safe (remnant, next, &ended, link) {
        vkrdma_region_put(remnant->region);
        free(remnant);
    }
}

static void vkrdma_grant_sweep(vkrdma_service_task_t *task)
{
    vkrdma_lock(&vkrdma_grants.lock);
    vkrdma_visitors_sweep();
    vkrdma_grant_reap_and_unlock();
}

static void vkrdma_grant_region_retired(vkrdma_region_t *region)
{
    if (!vkrdma_grant_lock()) {
        return;
    }

    while (!ucs_list_is_empty(&region->keys)) {
        vkrdma_grant_revoke(
                ucs_list_head(&region->keys, vkrdma_grant_part_t, link)->grant);
    }
    vkrdma_grant_reap_and_unlock();
}

/* Peers drop their import of a block when they see its slot die. */
static void vkrdma_grant_block_withdraw(vkrdma_block_t *block)
{
    if (vkrdma_grant_lock()) {
        vkrdma_table_release(*vkrdma_grant_slot_of(block));
        vkrdma_unlock(&vkrdma_grants.lock);
    }
}

/* The grant that a key belongs to, or NULL. The time that it takes tells
 * nothing of the secret. */
static const vkrdma_grant_t *vkrdma_grant_find(const vkrdma_key_t *key)
{
    const vkrdma_grant_t *grant = vkrdma_table_holder(key->slot);
    volatile uint8_t difference = 0;
    size_t i;

    for (i = 0; (grant != NULL) && (i < VKRDMA_KEY_IDENTITY); ++i) {
        difference |= ((const uint8_t *)key)[i] ^
                      ((const uint8_t *)&grant->key)[i];
    }
    return (difference == 0) ? grant : NULL;
}

static ucs_status_t vkrdma_grant_answer(int connection,
                                        const vkrdma_request_t *request,
                                        vkrdma_reply_t *reply, int *fds)
{
    ucs_status_t status   = UCS_ERR_REJECTED;
    vkrdma_block_t *block = NULL;
    const vkrdma_grant_t *grant;
    size_t i;

    vkrdma_lock(&vkrdma_grants.lock);
    grant = vkrdma_grant_find(&request->key);
    if ((grant != NULL) && (request->type == VKRDMA_REQUEST_TABLE)) {
        status = vkrdma_table_share(&fds[0]);
        if (status == UCS_OK) {
            status = vkrdma_visitor_add(connection, &fds[1]);
        }
    } else if (grant != NULL) {
        for (i = 0; (i < grant->count) && (block == NULL); ++i) {
            if (*vkrdma_grant_slot_of(grant->parts[i].region->block) ==
                request->block_slot) {
                block = vkrdma_block_hold(grant->parts[i].region->block);
            }
        }
    }
    vkrdma_unlock(&vkrdma_grants.lock);

    if (block != NULL) {
        reply->handle = block->handle;
        status        = block->ops->export_fd(block, &fds[0]);
        vkrdma_block_put(block);
    }
    return status;
}

static void vkrdma_grant_in_child(void)
{
    vkrdma_grants.forked = 1;
    vkrdma_server_close();
    vkrdma_visitors_forked();
}

static void vkrdma_grant_init(void)
{
    static vkrdma_region_listener_t listener = {
            .retired = vkrdma_grant_region_retired};

    vkrdma_region_listen(&listener);
    (void)pthread_atfork(NULL, NULL, vkrdma_grant_in_child);
}

/* Called with the lock. */
static int vkrdma_grant_start(void)
{
    static vkrdma_service_task_t sweep = {.run = vkrdma_grant_sweep};

    if (!vkrdma_grants.started) {
        vkrdma_grants.started = vkrdma_grant_random(vkrdma_grants.owner) &&
                                (vkrdma_table_open() == UCS_OK) &&
                                (vkrdma_service_repeat(&sweep) == UCS_OK) &&
                                (vkrdma_server_start(vkrdma_grants.owner,
                                                     vkrdma_grant_answer) ==
                                 UCS_OK);
        if (!vkrdma_grants.started) {
            vkrdma_diag("cannot offer memory to peers, so it is staged: raise "
                        "ulimit -n");
        }
    }
    return vkrdma_grants.started;
}

/* Called with the lock. */
static int vkrdma_grant_list_block(vkrdma_block_t *block)
{
    static const vkrdma_chunk_t no_chunk;

    if (block->slots[VKRDMA_SLOT_SHARE].release == NULL) {
        *vkrdma_grant_slot_of(block) = vkrdma_table_take(NULL);
        if (*vkrdma_grant_slot_of(block) == VKRDMA_NO_SLOT) {
            return 0;
        }

        block->slots[VKRDMA_SLOT_SHARE].release = vkrdma_grant_block_withdraw;
        vkrdma_table_publish(*vkrdma_grant_slot_of(block),
                             ++vkrdma_grants.serial, &no_chunk);
    }
    return 1;
}

/* Give each of the grant's regions a slot. Called with the lock. */
static int vkrdma_grant_link(vkrdma_grant_t *grant, size_t count)
{
    vkrdma_grant_part_t *part;

    for (part = grant->parts; part < (grant->parts + count); ++part) {
        part->grant = grant;
        part->slot  = (!part->region->retired &&
                      (part->region->block->handle.type !=
                       VKRDMA_HANDLE_NONE) &&
                      vkrdma_grant_list_block(part->region->block)) ?
                              vkrdma_table_take(grant) :
                              VKRDMA_NO_SLOT;
        if (part->slot == VKRDMA_NO_SLOT) {
            vkrdma_grant_revoke(grant);
            return 0;
        }

        ucs_list_add_tail(&part->region->keys, &part->link);
        ++grant->count;
    }
    return 1;
}

/* Called with the lock. */
static void
vkrdma_grant_publish(vkrdma_grant_t *grant, uintptr_t start, uintptr_t end)
{
    uint32_t next = VKRDMA_NO_SLOT;
    const vkrdma_region_t *region;
    vkrdma_chunk_t chunk;
    size_t i = grant->count;

    grant->key.serial = ++vkrdma_grants.serial;
    if (grant->parts[0].region->origin != VKRDMA_REGION_DETECTED) {
        grant->key.serial |= VKRDMA_SERIAL_FINAL;
    }

    while (i-- > 0) {
        region        = grant->parts[i].region;
        chunk.address = ucs_max(start, (uintptr_t)region->address);
        chunk.length  = ucs_min(end,
                                (uintptr_t)region->address + region->length) -
                       chunk.address;
        chunk.offset     = vkrdma_region_offset(region, (void *)chunk.address);
        chunk.block_slot = *vkrdma_grant_slot_of(region->block);
        chunk.block_serial = vkrdma_table_slots()[chunk.block_slot].serial;
        chunk.next         = next;
        next               = grant->parts[i].slot;
        vkrdma_table_publish(next, grant->key.serial, &chunk);
    }

    grant->key.slot = next;
    memcpy(grant->key.owner, vkrdma_grants.owner, VKRDMA_ID_SIZE);
    vkrdma_key_seal(&grant->key);
}

/* Make a grant with references to the regions in a range, as far as they go:
 * UCP rounds a registration's end up. */
static vkrdma_grant_t *
vkrdma_grant_collect(uintptr_t start, uintptr_t end, size_t *count_p)
{
    vkrdma_grant_t *larger, *grant = calloc(1, sizeof(*grant));
    vkrdma_region_t *region;
    size_t count = 0;

    while ((grant != NULL) && (start < end) &&
           (vkrdma_region_get((void *)start, &region) == UCS_OK)) {
        larger = realloc(grant, sizeof(*grant) + ((count + 1) *
                                                  sizeof(grant->parts[0])));
        if (larger == NULL) {
            vkrdma_region_put(region);
            break;
        }

        grant                        = larger;
        grant->parts[count++].region = region;
        start                        = region->continues ?
                                               ((uintptr_t)region->address + region->length) :
                                               end;
    }

    *count_p = count;
    return grant;
}

ucs_status_t vkrdma_grant_create(const void *address, size_t length,
                                 vkrdma_grant_t **grant_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uintptr_t start            = (uintptr_t)address;
    uintptr_t end              = start + ucs_min(length, UINTPTR_MAX - start);
    vkrdma_grant_t *grant;
    size_t i, count;
    int shared;

    pthread_once(&once, vkrdma_grant_init);
    grant = vkrdma_grant_collect(start, end, &count);
    if (grant == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a key");
    }

    shared          = (count != 0) && vkrdma_grant_random(grant->key.secret);
    grant->key.slot = VKRDMA_NO_SLOT;
    vkrdma_key_seal(&grant->key);
    if (shared && vkrdma_grant_lock()) {
        if (vkrdma_grant_start() && vkrdma_grant_link(grant, count)) {
            vkrdma_grant_publish(grant, start, end);
        }
        vkrdma_unlock(&vkrdma_grants.lock);
    }

    for (i = 0; i < count; ++i) {
        vkrdma_region_put(grant->parts[i].region);
    }

    *grant_p = grant;
    return UCS_OK;
}

int vkrdma_grant_destroy(vkrdma_grant_t *grant)
{
    int in_use = 0;

    if (vkrdma_grant_lock()) {
        in_use = (grant->count != 0);
        vkrdma_grant_revoke(grant);
        in_use = in_use && vkrdma_live_visitors_are_copying(grant->key.slot);
        vkrdma_unlock(&vkrdma_grants.lock);
    }
    free(grant);
    return in_use;
}

const vkrdma_key_t *vkrdma_grant_key(const vkrdma_grant_t *grant)
{
    return &grant->key;
}

const vkrdma_slot_t *vkrdma_grant_own_table(const vkrdma_key_t *key)
{
    return (vkrdma_grants.started &&
            !memcmp(key->owner, vkrdma_grants.owner, VKRDMA_ID_SIZE)) ?
                   vkrdma_table_slots() :
                   NULL;
}
