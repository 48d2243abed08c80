/*
 * Runs an operation over a series of sizes, at odd offsets.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_MATRIX_H_
#define TEST_MATRIX_H_

#include "common/fixture.h"

/* From this size on, no protocol that copies twice can be the fastest. */
#define MATRIX_LARGE TEST_MIB

typedef struct matrix matrix_t;

struct matrix {
    test_node_t *from, *to;
    size_t limit; /* The largest size to try */
    /* Judges the counters of one transfer */
    void (*judge)(test_op_t op, test_range_t src, test_range_t dst,
                  const test_counters_t *moved);
};

/* Every size up to the limit, with each operation in a bit mask. */
void matrix_run(const matrix_t *matrix, unsigned ops, const test_memory_t *src,
                const test_memory_t *dst);

/* Cases whose argument is a matrix. */
void vulkan_reaches_vulkan(void);
void vulkan_reaches_host(void);
void host_reaches_vulkan(void);

#define MATRIX_ALL_OPS ((1u << TEST_OP_LAST) - 1)

#define MATRIX_CASES(_matrix) \
    TEST_CASE_WITH(vulkan_reaches_vulkan, _matrix), \
            TEST_CASE_WITH(vulkan_reaches_host, _matrix), \
            TEST_CASE_WITH(host_reaches_vulkan, _matrix)

/* Large transfers are zero-copy wherever UCP has such a protocol. */
void matrix_judge_zero_copy(test_op_t op, test_range_t src, test_range_t dst,
                            const test_counters_t *moved);

void matrix_judge_staged(test_op_t op, test_range_t src, test_range_t dst,
                         const test_counters_t *moved);

#endif
