/*
 * A seeded property test of vkrdma_memcpy_strided().
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_STRIDED_H_
#define TEST_STRIDED_H_

#include "common/buffer.h"

#include <vkrdma.h>

/* Copy rows of many shapes between two buffers of one size in this process, or
 * within one, and compare every byte. */
void test_strided_copies(const test_buffer_t *dst, const test_buffer_t *src);

#endif
