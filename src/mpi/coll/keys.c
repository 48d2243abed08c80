/*
 * Each rank tells each other one where the blocks for it lie, with the keys to
 * those that it is to read or write.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "keys.h"

#include "base/config.h"
#include "share/grant.h"
#include "share/remote.h"

#include <stdlib.h>

enum {
    VKRDMA_COLL_INPUT,
    VKRDMA_COLL_OUTPUT,
    VKRDMA_COLL_BUFFERS
};

/* A block of the rank that sends this; empty if the receiver is to leave it. */
typedef struct {
    vkrdma_key_t key;
    uint64_t address, length;
} vkrdma_coll_offer_t;

typedef struct {
    vkrdma_coll_offer_t ours[VKRDMA_COLL_BUFFERS], theirs[VKRDMA_COLL_BUFFERS];
    vkrdma_remote_t remotes[VKRDMA_COLL_BUFFERS];
    int is_open[VKRDMA_COLL_BUFFERS];
} vkrdma_coll_peer_t;

struct vkrdma_coll_keys {
    vkrdma_grant_t *grants[VKRDMA_COLL_BUFFERS];
    int count;
    vkrdma_coll_peer_t peers[];
};

/* Copies of CUDA memory are left to UCX's own transports unless the user has
 * said otherwise. Those have no reductions. */
static int vkrdma_coll_may_share(const vkrdma_coll_plan_t *plan,
                                 const vkrdma_coll_range_t *range)
{
    return (range->length == 0) ||
           (range->on_device && (vkrdma_region_is_ours(range->address) ||
                                 (vkrdma_config.cuda == UCS_CONFIG_ON) ||
                                 ((plan->pattern == VKRDMA_COLL_SLICES) &&
                                  (vkrdma_config.cuda != UCS_CONFIG_OFF))));
}

static int
vkrdma_coll_grant(const vkrdma_coll_range_t *range, vkrdma_grant_t **grant_p)
{
    return (range->length == 0) ||
           ((vkrdma_grant_create(range->address, range->length, grant_p) ==
             UCS_OK) &&
            (vkrdma_grant_key(*grant_p)->slot != VKRDMA_NO_SLOT));
}

vkrdma_coll_keys_t *vkrdma_coll_keys_create(const vkrdma_coll_task_t *task)
{
    const vkrdma_coll_plan_t *plan = task->plan;
    const int is_read              = (plan->pattern == VKRDMA_COLL_PULL) ||
                        (plan->pattern == VKRDMA_COLL_SLICES);
    const int is_written = (plan->pattern != VKRDMA_COLL_PULL) &&
                           (plan->root != VKRDMA_COLL_ITS_OWNER);
    vkrdma_coll_keys_t *keys;

    if (!task->module->on_one_node || plan->has_types ||
        (vkrdma_config_load() != UCS_OK) || !vkrdma_config.peer ||
        !vkrdma_coll_may_share(plan, &plan->input) ||
        !vkrdma_coll_may_share(plan, &plan->output)) {
        return NULL;
    }

    keys = calloc(1, sizeof(*keys) +
                             (task->module->size * sizeof(keys->peers[0])));
    if (keys == NULL) {
        return NULL;
    }

    keys->count = task->module->size;
    if ((is_read &&
         !vkrdma_coll_grant(&plan->input, &keys->grants[VKRDMA_COLL_INPUT])) ||
        (is_written && !vkrdma_coll_grant(&plan->output,
                                          &keys->grants[VKRDMA_COLL_OUTPUT]))) {
        vkrdma_coll_keys_destroy(keys);
        return NULL;
    }
    return keys;
}

void vkrdma_coll_keys_destroy(vkrdma_coll_keys_t *keys)
{
    for (int i = 0; (keys != NULL) && (i < VKRDMA_COLL_BUFFERS); i++) {
        for (int rank = 0; rank < keys->count; rank++) {
            if (keys->peers[rank].is_open[i]) {
                vkrdma_remote_close(&keys->peers[rank].remotes[i]);
            }
        }
        if (keys->grants[i] != NULL) {
            vkrdma_grant_destroy(keys->grants[i]);
        }
    }
    free(keys);
}

static const vkrdma_coll_block_t *
vkrdma_coll_own_block(const vkrdma_coll_task_t *task, int rank, int buffer)
{
    return (buffer == VKRDMA_COLL_INPUT) ? &task->plan->send[rank] :
                                           &task->plan->recv[rank];
}

void vkrdma_coll_keys_exchange(vkrdma_coll_keys_t *keys,
                               vkrdma_coll_task_t *task)
{
    const vkrdma_coll_block_t *block;
    vkrdma_coll_peer_t *peer;
    int rank;

    for (int distance = 1; distance < keys->count; distance++) {
        rank = vkrdma_coll_peer(task, distance);
        peer = &keys->peers[rank];
        for (int i = 0; i < VKRDMA_COLL_BUFFERS; i++) {
            block = vkrdma_coll_own_block(task, rank, i);
            if ((keys->grants[i] != NULL) && (block->length != 0)) {
                peer->ours[i] = (vkrdma_coll_offer_t){*vkrdma_grant_key(
                                                              keys->grants[i]),
                                                      (uintptr_t)block->address,
                                                      block->length};
            }
        }

        vkrdma_coll_recv(task, &task->streams[0], rank,
                         (vkrdma_coll_block_t){(char *)peer->theirs,
                                               sizeof(peer->theirs)});
        vkrdma_coll_send(task, &task->streams[0], rank,
                         (vkrdma_coll_block_t){(char *)peer->ours,
                                               sizeof(peer->ours)});
    }
}

/* Whether a peer's blocks are as long as this rank takes them to be. */
static int vkrdma_coll_lengths_match(const vkrdma_coll_task_t *task, int rank,
                                     const vkrdma_coll_offer_t *theirs)
{
    const vkrdma_coll_plan_t *plan = task->plan;
    const size_t input             = theirs[VKRDMA_COLL_INPUT].length,
                 output            = theirs[VKRDMA_COLL_OUTPUT].length;

    switch (plan->pattern) {
    case VKRDMA_COLL_PULL:
        return input == plan->recv[rank].length;
    case VKRDMA_COLL_SLICES:
        return (input == plan->send[task->module->rank].length) &&
               ((output == 0) || (output == input));
    default:
        return output == plan->send[rank].length;
    }
}

int vkrdma_coll_keys_open(vkrdma_coll_keys_t *keys, vkrdma_coll_task_t *task)
{
    vkrdma_coll_peer_t *peer;
    int rank;

    for (int distance = 1; distance < keys->count; distance++) {
        rank = vkrdma_coll_peer(task, distance);
        peer = &keys->peers[rank];
        if (!vkrdma_coll_lengths_match(task, rank, peer->theirs)) {
            vkrdma_coll_note(task, UCS_ERR_MESSAGE_TRUNCATED);
            return 0;
        }

        for (int i = 0; i < VKRDMA_COLL_BUFFERS; i++) {
            if (peer->theirs[i].length == 0) {
                continue;
            } else if (vkrdma_remote_open(&peer->theirs[i].key,
                                          &peer->remotes[i]) != UCS_OK) {
                return 0;
            }
            peer->is_open[i] = 1;
        }
    }
    return 1;
}

/* In the block that a rank, which may be this one, has for this rank. */
static vkrdma_place_t vkrdma_coll_place(const vkrdma_coll_keys_t *keys,
                                        const vkrdma_coll_task_t *task,
                                        int rank, int buffer, size_t offset)
{
    const vkrdma_coll_peer_t *peer = &keys->peers[rank];

    if (rank == task->module->rank) {
        return vkrdma_place_local(vkrdma_mpi_at(
                vkrdma_coll_own_block(task, rank, buffer)->address,
                (MPI_Aint)offset));
    }
    return (vkrdma_place_t){&peer->remotes[buffer].super,
                            peer->theirs[buffer].address + offset};
}

/* Each rank of a pair swaps one half of their blocks, in a chain of copies. */
static void vkrdma_coll_keys_swap(const vkrdma_coll_keys_t *keys,
                                  vkrdma_coll_task_t *task, int rank)
{
    const vkrdma_coll_block_t *block = &task->plan->send[rank];
    const size_t middle              = vkrdma_align_down(block->length / 2,
                                                         VKRDMA_ELEMENT_MAX);
    const size_t end = (task->module->rank < rank) ? middle : block->length;
    vkrdma_place_t scratch = vkrdma_place_local(task->scratch), ours, theirs;
    size_t offset, length;

    for (offset = (task->module->rank < rank) ? 0 : middle; offset < end;
         offset += length) {
        length = ucs_min(end - offset, VKRDMA_COLL_KEYS_PART);
        ours   = vkrdma_place_local(block->address + offset);
        theirs = vkrdma_coll_place(keys, task, rank, VKRDMA_COLL_OUTPUT,
                                   offset);
        vkrdma_coll_copy(task, scratch, theirs, length, 1);
        vkrdma_coll_copy(task, theirs, ours, length, 1);
        vkrdma_coll_copy(task, ours, scratch, length, 1);
    }
}

void vkrdma_coll_keys_move(const vkrdma_coll_keys_t *keys,
                           vkrdma_coll_task_t *task)
{
    const vkrdma_coll_plan_t *plan = task->plan;
    int rank;

    if (plan->pattern == VKRDMA_COLL_SWAP) {
        vkrdma_coll_get_scratch(
                task,
                ucs_min((vkrdma_coll_longest(plan->send, keys->count) / 2) +
                                VKRDMA_ELEMENT_MAX + 1,
                        VKRDMA_COLL_KEYS_PART));
    }

    for (int distance = 0; distance < keys->count; distance++) {
        rank = vkrdma_coll_peer(task, distance);
        if (plan->pattern == VKRDMA_COLL_SWAP) {
            vkrdma_coll_keys_swap(keys, task, rank);
        } else if (plan->pattern == VKRDMA_COLL_PULL) {
            vkrdma_coll_copy(task, vkrdma_place_local(plan->recv[rank].address),
                             vkrdma_coll_place(keys, task, rank,
                                               VKRDMA_COLL_INPUT, 0),
                             plan->recv[rank].length, 0);
        } else {
            vkrdma_coll_copy(task,
                             vkrdma_coll_place(keys, task, rank,
                                               VKRDMA_COLL_OUTPUT, 0),
                             vkrdma_place_local(plan->send[rank].address),
                             plan->send[rank].length, 0);
        }
    }
}

/* Whether the one output is an input that comes after the first two, which the
 * sum would overwrite before it had read it. */
static int vkrdma_coll_lands_on_late_input(const vkrdma_coll_keys_t *keys,
                                           const vkrdma_coll_task_t *task)
{
    const int root = task->plan->root;

    return (root >= 0) && (root != task->module->rank) &&
           (root != vkrdma_coll_peer(task, 1)) &&
           (keys->peers[root].theirs[VKRDMA_COLL_INPUT].address ==
            keys->peers[root].theirs[VKRDMA_COLL_OUTPUT].address);
}

size_t vkrdma_coll_keys_reduce(const vkrdma_coll_keys_t *keys,
                               vkrdma_coll_task_t *task, size_t offset,
                               int hold)
{
    const vkrdma_coll_plan_t *plan   = task->plan;
    const vkrdma_coll_block_t *slice = &plan->send[task->module->rank];
    vkrdma_place_t *outputs          = task->places + keys->count;
    size_t limit                     = slice->length;
    unsigned count                   = 0;
    int rank;

    if (hold || vkrdma_coll_lands_on_late_input(keys, task)) {
        limit = VKRDMA_COLL_KEYS_PART;
        vkrdma_coll_get_scratch(task, ucs_min(slice->length, limit));
        outputs[count++] = vkrdma_place_local(task->scratch);
    }

    for (int distance = 0; distance < keys->count; distance++) {
        rank                   = vkrdma_coll_peer(task, distance);
        task->places[distance] = vkrdma_coll_place(keys, task, rank,
                                                   VKRDMA_COLL_INPUT, offset);
        if (!hold &&
            ((distance == 0) ? (plan->recv[rank].length != 0) :
                               keys->peers[rank].is_open[VKRDMA_COLL_OUTPUT])) {
            outputs[count++] = vkrdma_coll_place(keys, task, rank,
                                                 VKRDMA_COLL_OUTPUT, offset);
        }
    }

    vkrdma_coll_reduce(task, count,
                       vkrdma_coll_part(*slice, offset, limit).length);
    return offset + limit;
}
