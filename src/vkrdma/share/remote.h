/*
 * An unpacked key: the part of a peer's address space that it opens.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_REMOTE_H_
#define VKRDMA_REMOTE_H_

#include "mem/space.h"
#include "share/peer.h"

/* It pins no memory. Each copy checks that the key still stands, and finds the
 * blocks in the cache, or imports them again. */
typedef struct vkrdma_remote {
    vkrdma_space_t super;
    vkrdma_key_t key;
    vkrdma_peer_t *peer; /* NULL for a key of this process */
    int revoked;         /* When it was unpacked */
} vkrdma_remote_t;

/* Unpack sizeof(vkrdma_key_t) bytes. Any key that cannot be used gives
 * UCS_ERR_UNREACHABLE, which is what makes UCP stage the transfer; but one
 * to memory that has been given up is accepted, and fails each copy. */
VKRDMA_PRIVATE ucs_status_t vkrdma_remote_open(const void *packed,
                                               vkrdma_remote_t *remote);

VKRDMA_PRIVATE void vkrdma_remote_close(vkrdma_remote_t *remote);

#endif
