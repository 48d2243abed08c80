/*
 * Inputs for reductions, and their results as vkrdma.h defines them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_REDUCTION_H_
#define TEST_REDUCTION_H_

#include "common/buffer.h"

#include <vkrdma.h>

#define TEST_TYPES     (VKRDMA_TYPE_DOUBLE_DOUBLE + 1)
#define TEST_OPERATORS (VKRDMA_OPERATOR_MAXLOC + 1)

size_t test_type_size(vkrdma_type_t type);
size_t test_type_alignment(vkrdma_type_t type);
int test_type_takes(vkrdma_type_t type, vkrdma_operator_t operation);

/* Elements that depend on the seed. Many are ties, zeros of either sign, the
 * extremes, denormals, infinities and NaNs. */
void test_elements(void *data, size_t count, vkrdma_type_t type, uint64_t seed);

/* Reduce the elements of "b" into those of "a", which come first. */
void test_accumulate(void *a, const void *b, size_t count, vkrdma_type_t type,
                     vkrdma_operator_t operation);

/* In a node: reduce the last two ranges into the first, which may be either,
 * with vkrdma_reduce(). Every bit and the guards must be right. */
void test_reduce(test_range_t dst, test_range_t a, test_range_t b,
                 vkrdma_type_t type, vkrdma_operator_t operation);

/* That for each type and operator, at several lengths and at every alignment
 * that the type allows, in place too. Returns the bytes of all results. */
size_t test_reduce_every_way(const test_memory_t *memory);

#endif
