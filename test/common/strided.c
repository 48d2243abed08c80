/*
 * Random strided copies, against the same copies by the CPU.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/strided.h"

#include <stdlib.h>
#include <string.h>

#define ROUNDS 150

static size_t below(uint64_t *state, size_t bound)
{
    return test_random(state) % bound;
}

/* Choose a side's pitches and its offset. Returns 0 if it does not fit. */
static int place(uint64_t *state, const vkrdma_strided_copy_t *copy,
                 size_t unit, size_t size, size_t *row_p, size_t *plane_p,
                 size_t *offset_p)
{
    const int is_packed = below(state, 3) == 0;
    size_t extent;

    *row_p   = copy->width + (is_packed ? 0 : (unit * below(state, 40)));
    *plane_p = (copy->rows * *row_p) +
               (is_packed ? 0 : (unit * below(state, 9)));
    extent    = copy->planes * *plane_p;
    *offset_p = (extent < size) ?
                        (unit * below(state, 1 + ((size - extent) / unit))) :
                        0;
    return extent < size;
}

static void
by_cpu(const vkrdma_strided_copy_t *copy, char *dst, const char *src)
{
    for (size_t plane = 0; plane < copy->planes; ++plane) {
        for (size_t row = 0; row < copy->rows; ++row) {
            memcpy(dst + (plane * copy->dst_plane_pitch) +
                           (row * copy->dst_row_pitch),
                   src + (plane * copy->src_plane_pitch) +
                           (row * copy->src_row_pitch),
                   copy->width);
        }
    }
}

void test_strided_copies(const test_buffer_t *dst, const test_buffer_t *src)
{
    const size_t size = dst->size;
    char *expected = malloc(size), *source = malloc(size),
         *found = malloc(size);
    vkrdma_strided_copy_t copy;
    size_t unit, to, from;
    uint64_t state = 1;

    test_check(expected && source && found && (src->size == size));
    test_pattern(expected, size, 1);
    test_pattern(source, size, (dst == src) ? 1 : 2);
    dst->memory->write(dst, 0, expected, size);
    src->memory->write(src, 0, source, size);
    for (unsigned round = 0; round < ROUNDS;) {
        unit       = (size_t)1 << below(&state, 5);
        copy.width = unit * (1 + below(&state, (size_t)1 << below(&state, 12)));
        copy.rows  = 1 + below(&state, (size_t)1 << below(&state, 15));
        copy.planes = below(&state, 2) ? 1 : (1 + below(&state, 50));
        if (!place(&state, &copy, unit, size, &copy.dst_row_pitch,
                   &copy.dst_plane_pitch, &to) ||
            !place(&state, &copy, unit, size, &copy.src_row_pitch,
                   &copy.src_plane_pitch, &from)) {
            continue;
        }

        test_context("round %u: %zu planes of %zu rows of %zu bytes", round,
                     copy.planes, copy.rows, copy.width);
        copy.dst = (char *)dst->address + to;
        copy.src = (char *)src->address + from;
        test_ok(vkrdma_memcpy_strided(&copy));
        if (dst == src) {
            memcpy(source, expected, size);
        }
        by_cpu(&copy, expected + to, source + from);

        if ((++round % 10) == 0) {
            dst->memory->read(dst, 0, found, size);
            test_check(memcmp(found, expected, size) == 0);
        }
    }

    free(expected);
    free(source);
    free(found);
}
