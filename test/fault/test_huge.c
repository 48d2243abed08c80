/*
 * Lengths and offsets that do not fit in 31 and in 32 bits.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#define GIB (1024 * TEST_MIB)

static test_node_t alice = {.name = "alice"};
static test_node_t bob   = {.name = "bob"};

static const size_t above_2_gib = (2 * GIB) + (3 * TEST_MIB);
static const size_t above_4_gib = (4 * GIB) + (3 * TEST_MIB);

static void try_the_size(void *arg)
{
    ucs_status_t status;
    void *address;

    status = vkrdma_alloc(*(const size_t *)test_arg(), &address);
    if (status == UCS_OK) {
        test_ok(vkrdma_free(address));
        return;
    }

    test_refused(status, UCS_ERR_EXCEEDS_LIMIT,
                 "(largest|at most|limit).*[0-9]{9}");
    test_skip("the driver's limit is lower, and the refusal names it");
}

static void the_bytes_are_exact(void)
{
    size_t size = *(const size_t *)test_arg();
    test_counters_t moved;
    test_buffer_t *a, *b;

    test_call(&alice, try_the_size, NULL, 0);
    a = test_alloc(&alice, &test_memory_vulkan, size);
    b = test_alloc(&bob, &test_memory_vulkan, size);

    moved = test_transfer(TEST_OP_TAG, test_range(a, 301, size - 999),
                          test_range(b, 599, size - 999));
    test_expect_zero_copy(&moved, size - 999);

    /* Each engine, at offsets beyond the boundary */
    for (size_t length = 1; length <= TEST_MIB; length *= 32) {
        for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
            test_transfer(op, test_range(a, size - length - 7, length),
                          test_range(b, size - length - 301, length));
        }
    }
}

TEST_MAIN(TEST_CASE_WITH(the_bytes_are_exact, above_2_gib),
          TEST_CASE_WITH(the_bytes_are_exact, above_4_gib))
