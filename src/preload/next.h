/*
 * Finding the function that a preloaded library stands in front of.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PRELOAD_NEXT_H_
#define VKRDMA_PRELOAD_NEXT_H_

/* The definition of a symbol in another loaded library, or NULL. */
void *vkrdma_preload_next(const char *name);

#endif
