/*
 * This process's table in shared memory. The caller serializes the calls.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_TABLE_H_
#define VKRDMA_TABLE_H_

#include "share/wire.h"

/* New shared memory whose size cannot change, and its fd; or NULL. */
void *vkrdma_table_map_new(const char *name, size_t size, int *fd_p);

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

/* Take it from their sight again, and untie its pointer. */
void vkrdma_table_revoke(uint32_t slot);

/* Revoke and free a slot. */
void vkrdma_table_release(uint32_t slot);

/* A new fd of the table. */
ucs_status_t vkrdma_table_share(int *fd_p);

#endif
