/*
 * A grant lets the holders of its key copy to and from one range of this
 * process, until it is destroyed or one of its regions is retired.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_GRANT_H_
#define VKRDMA_GRANT_H_

#include "share/wire.h"

typedef struct vkrdma_grant vkrdma_grant_t;

/* It fails only for lack of host memory. A range that cannot be shared gets a
 * key that peers decline, so that UCP stages the transfer. */
VKRDMA_PRIVATE ucs_status_t vkrdma_grant_create(const void *address,
                                                size_t length,
                                                vkrdma_grant_t **grant_p);

/* Returns whether a peer has a copy in flight on its memory, which is not
 * freed. */
VKRDMA_PRIVATE int vkrdma_grant_destroy(vkrdma_grant_t *grant);

VKRDMA_PRIVATE const vkrdma_key_t *
vkrdma_grant_key(const vkrdma_grant_t *grant);

/* This process's table if the key is its own, or NULL. */
const vkrdma_slot_t *vkrdma_grant_own_table(const vkrdma_key_t *key);

#endif
