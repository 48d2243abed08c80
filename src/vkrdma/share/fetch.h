/*
 * Importing one block from its owner.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_FETCH_H_
#define VKRDMA_FETCH_H_

#include "mem/block.h"
#include "share/wire.h"

/* Returns NULL and a block that some engine reaches; or why not, and whether
 * asking again would be of no use. "insist" is for a transfer that can no
 * longer be staged: it waits for an owner that is stopped. */
const char *vkrdma_fetch(const vkrdma_key_t *key, uint32_t block_slot,
                         int insist, vkrdma_block_t **block_p, int *is_final_p);

#endif
