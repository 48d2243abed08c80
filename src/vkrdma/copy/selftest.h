/*
 * The byte test behind each step that a driver does not promise.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SELFTEST_H_
#define VKRDMA_SELFTEST_H_

#include "mem/block.h"

/* Check that two views show the same memory: writes through each are read back
 * through the other. The blocks hold at least 2 MiB, which is overwritten.
 * UCS_ERR_UNSUPPORTED if the bytes differ. */
ucs_status_t vkrdma_selftest(vkrdma_block_t *a, vkrdma_engine_t engine_a,
                             vkrdma_block_t *b, vkrdma_engine_t engine_b);

#endif
