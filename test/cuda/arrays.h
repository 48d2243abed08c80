/*
 * Sparse and deferred arrays as memories of the fixture. They are filled and
 * read in the documented order without the library, and freeing one checks that
 * the elements outside its list are as they were.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_CUDA_ARRAYS_H_
#define TEST_CUDA_ARRAYS_H_

#include "cuda/kinds.h"

#define TEST_ARRAY_PARTS 8

/* Elements of 32 bits; "z" is the layer in a layered array. */
typedef struct test_part {
    unsigned level, x, y, z, width, height, depth;
} test_part_t;

typedef struct test_layout {
    test_memory_t memory;
    test_part_t
            whole; /* Its "level" is the number of levels; 0 if not mipmapped */
    unsigned flags;
    /* What the address stands for. The last "tail" parts are one mip tail. */
    test_part_t parts[TEST_ARRAY_PARTS];
    unsigned tail;
    test_part_t other; /* Mapped too, but not in the list */
} test_layout_t;

/* A buffer's state. */
typedef struct test_array {
    const test_layout_t *layout;
    CUarrayMapInfo list[TEST_ARRAY_PARTS];
    unsigned count;
} test_array_t;

extern const test_layout_t test_flat, test_layered, test_volume, test_pyramid,
        test_mipmapped, test_deferred;

/* All of those, up to a NULL. */
extern const test_layout_t *const test_layouts[];

/* The size to allocate it with. */
size_t test_layout_size(const test_layout_t *layout);

#endif
