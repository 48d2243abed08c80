/*
 * The peers that use this process's keys. Each counts its copies in flight for
 * each key, in memory that it shares with us. The caller serializes the calls.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VISITOR_H_
#define VKRDMA_VISITOR_H_

#include "share/wire.h"

/* Keep a peer's connection open, by which each sees the other's end, and give a
 * new fd of its counts. */
ucs_status_t vkrdma_visitor_add(int connection, int *fd_p);

/* Whether a copy may be in flight with the key at a slot. A peer counts a copy
 * before it checks the key, so none starts after this has denied it for a key
 * that is revoked. */
int vkrdma_visitors_are_copying(uint32_t slot);

/* Notice the peers that have ended. A GPU may run their copies a little longer,
 * so those count until the call after. */
void vkrdma_visitors_sweep(void);

/* vkrdma_visitors_are_copying() without the peers that have ended. */
int vkrdma_live_visitors_are_copying(uint32_t slot);

/* In the child of a fork: do not keep the parent alive in its peers' eyes. */
void vkrdma_visitors_forked(void);

#endif
