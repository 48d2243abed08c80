/*
 * This process's table in shared memory, and the fds with which a peer follows
 * it. The caller serializes the calls.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_TABLE_H_
#define VKRDMA_TABLE_H_

#include "share/wire.h"

/* Create the table, if that has not been done. */
ucs_status_t vkrdma_table_open(void);

/* Constant once the table is open. */
const vkrdma_slot_t *vkrdma_table_slots(void);

/* Take a free slot, and tie a pointer to it; VKRDMA_NO_SLOT if none is left. */
uint32_t vkrdma_table_take(void *holder);

/* The pointer of a slot; NULL if it is free or out of range. */
void *vkrdma_table_holder(uint32_t slot);

/* Show a slot to the peers. */
void vkrdma_table_publish(uint32_t slot, uint64_t serial,
                          const vkrdma_chunk_t *chunk);

/* Revoke and free a slot. */
void vkrdma_table_release(uint32_t slot);

/* New fds for VKRDMA_REQUEST_TABLE. */
ucs_status_t vkrdma_table_share(int *fds);

/* In the child of a fork: do not keep the parent alive in its peers' eyes. */
void vkrdma_table_forked(void);

#endif
