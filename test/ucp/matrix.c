/*
 * Runs an operation over a series of sizes, at odd offsets.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "ucp/matrix.h"

static const size_t matrix_sizes[] = {0,
                                      1,
                                      8,
                                      63,
                                      1000,
                                      4097,
                                      8257,
                                      65537,
                                      200001,
                                      TEST_MIB + 3,
                                      (5 * TEST_MIB) + 1,
                                      64 * TEST_MIB};

static unsigned matrix_on_gpu(test_range_t range)
{
    return range.buffer->memory != &test_memory_host;
}

void matrix_run(const matrix_t *matrix, unsigned ops, const test_memory_t *src,
                const test_memory_t *dst)
{
    size_t size         = matrix->limit + (4 * TEST_KIB);
    test_buffer_t *from = test_alloc(matrix->from, src, size);
    test_buffer_t *to   = test_alloc(matrix->to, dst, size);
    test_counters_t moved;
    test_range_t a, b;

    for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
        /* UCP asserts that no message of a stream is empty */
        for (size_t i = (op == TEST_OP_STREAM);
             (ops & (1u << op)) && (i < TEST_COUNT(matrix_sizes)) &&
             (matrix_sizes[i] <= matrix->limit);
             ++i) {
            a     = test_range(from, 257 + (2 * i), matrix_sizes[i]);
            b     = test_range(to, 1027 + (6 * i), matrix_sizes[i]);
            moved = test_transfer(op, a, b);
            matrix->judge(op, a, b, &moved);
        }
    }

    test_free(to);
    test_free(from);
}

void vulkan_reaches_vulkan(void)
{
    matrix_run(test_arg(), MATRIX_ALL_OPS, &test_memory_vulkan,
               &test_memory_vulkan);
}

void vulkan_reaches_host(void)
{
    matrix_run(test_arg(), MATRIX_ALL_OPS, &test_memory_vulkan,
               &test_memory_host);
}

void host_reaches_vulkan(void)
{
    matrix_run(test_arg(), MATRIX_ALL_OPS, &test_memory_host,
               &test_memory_vulkan);
}

void matrix_judge_zero_copy(test_op_t op, test_range_t src, test_range_t dst,
                            const test_counters_t *moved)
{
    /* A stream has no rendezvous, and a peer's host memory has no key */
    if ((op == TEST_OP_STREAM) ||
        ((op == TEST_OP_PUT) && !matrix_on_gpu(dst)) ||
        ((op == TEST_OP_GET) && !matrix_on_gpu(src))) {
        matrix_judge_staged(op, src, dst, moved);
    } else if (src.length >= MATRIX_LARGE) {
        test_expect_zero_copy(moved, src.length);
    }
}

void matrix_judge_staged(test_op_t op, test_range_t src, test_range_t dst,
                         const test_counters_t *moved)
{
    test_expect_staged(moved,
                       src.length * (matrix_on_gpu(src) + matrix_on_gpu(dst)));
}
