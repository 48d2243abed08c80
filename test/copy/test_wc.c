/*
 * The CPU's copies to and from write-combined memory, which each architecture
 * makes in its own way, at every alignment.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"
#include "copy/wc.h"

#include <string.h>

#define LINE 64
#define SIZE 20480

static const size_t lengths[] = {0, 1, 3, 4, 5, 63, 64, 65, 200, 16389};

static _Alignas(LINE) char src[SIZE], dst[SIZE], expected[SIZE];

static void prepare(void)
{
    for (size_t i = 0; i < SIZE; i++) {
        src[i]      = (char)(1 + (i % 127));
        expected[i] = dst[i] = (char)(128 + (i % 113));
    }
}

/* Both offsets take every value within a line. */
static void check_copy(void (*copy)(void *dst, const void *src, size_t length))
{
    size_t from;

    for (size_t i = 0; i < TEST_COUNT(lengths); i++) {
        prepare();
        for (size_t to = 0; to < LINE; to++) {
            from = ((to * 5) + i) % LINE;
            test_context("%zu bytes from %zu to %zu", lengths[i], from, to);
            memcpy(expected + LINE + to, src + from, lengths[i]);
            copy(dst + LINE + to, src + from, lengths[i]);
            test_check(memcmp(dst, expected, SIZE) == 0);
        }
    }
}

static void plain_copies_are_exact(void)
{
    check_copy(vkrdma_wc_read);
    check_copy(vkrdma_wc_write);
    check_copy(vkrdma_wc_move);
}

static void rows_are_exact_and_gaps_stay(void)
{
    const size_t rows = 9;
    vkrdma_layout_t layout;
    char packed[SIZE];

    for (size_t width = 1; width < 150; width += 7) {
        test_context("rows of %zu bytes", width);
        layout = (vkrdma_layout_t){width,
                                   NULL,
                                   1,
                                   {{rows, (ptrdiff_t)width + 5}}};
        prepare();
        for (size_t row = 0; row < rows; row++) {
            memcpy(expected + 3 + (row * (width + 5)), src + (row * width),
                   width);
        }

        vkrdma_wc_scatter(dst + 3, src, &layout, 0, rows * width);
        test_check(memcmp(dst, expected, SIZE) == 0);
        vkrdma_wc_gather(packed, dst + 3, &layout, 0, rows * width);
        test_check(memcmp(packed, src, rows * width) == 0);
    }
}

TEST_MAIN(TEST_CASE(plain_copies_are_exact),
          TEST_CASE(rows_are_exact_and_gaps_stay))
