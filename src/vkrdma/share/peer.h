/*
 * The processes whose keys we have unpacked, and the cache of their blocks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PEER_H_
#define VKRDMA_PEER_H_

#include "mem/block.h"
#include "share/wire.h"

typedef struct vkrdma_peer vkrdma_peer_t;

/* Functions that return a string give NULL, or why the key is of no use. */

/* A reference to the owner of a key, which is met on first use. */
const char *vkrdma_peer_get(const vkrdma_key_t *key, vkrdma_peer_t **peer_p);

void vkrdma_peer_put(vkrdma_peer_t *peer);

/* The peer's table; NULL once it has ended. */
const vkrdma_slot_t *vkrdma_peer_table(const vkrdma_peer_t *peer);

/* Where the peer looks for our copies in flight with the key at a slot. It
 * lasts as long as any of the peer's blocks. */
atomic_uint *vkrdma_peer_copies(const vkrdma_peer_t *peer, uint32_t slot);

/* A reference to the block of one of a key's chunks, imported if need be.
 * "insist" is as for vkrdma_fetch(). */
const char *vkrdma_peer_block(vkrdma_peer_t *peer, const vkrdma_key_t *key,
                              const vkrdma_chunk_t *chunk, int insist,
                              vkrdma_block_t **block_p);

#endif
