/*
 * The choice of engine.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CHOOSE_H_
#define VKRDMA_CHOOSE_H_

#include "copy/feed.h"

/* A way is an engine, or else this; see relay.h. */
#define VKRDMA_WAY_RELAY VKRDMA_ENGINE_LAST
#define VKRDMA_WAY_NONE  (VKRDMA_WAY_RELAY + 1)

/* The cheapest of "ways", a mask, for an operation on at least one block. It
 * sets op->via_host. "feeds" are the caller's, and "batch" the bytes that it is
 * posting together, or 0. */
unsigned vkrdma_choose(vkrdma_op_t *op, uint64_t ways,
                       const vkrdma_feed_t *feeds, size_t batch);

/* The seconds that the cheapest way is expected to take. */
double vkrdma_choose_cost(vkrdma_op_t op, uint64_t ways);

/* Whether an engine is allowed and reaches the block, found by trying. */
ucs_status_t vkrdma_block_try(vkrdma_block_t *block, vkrdma_engine_t engine);

/* Find one engine that reaches the block, the native one for choice. */
ucs_status_t vkrdma_block_reach(vkrdma_block_t *block);

#endif
