/*
 * The choice of copy engine.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CHOOSE_H_
#define VKRDMA_CHOOSE_H_

#include "mem/block.h"

/* Stands in an order of engines for two copies by way of host memory. */
#define VKRDMA_ENGINE_RELAY VKRDMA_ENGINE_LAST

#define VKRDMA_ORDER_LENGTH (VKRDMA_ENGINE_LAST + 1)

/* The VKRDMA_ORDER_LENGTH ways to copy between two spans, fastest first.
 * "backlog" is the bytes that the caller has outstanding, and "batch" those
 * that it is posting together, or 0. */
const uint8_t *vkrdma_choose(const vkrdma_span_t *dst, const vkrdma_span_t *src,
                             size_t backlog, size_t batch);

#endif
