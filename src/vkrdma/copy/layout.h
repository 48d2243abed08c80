/*
 * Layouts: where the bytes of strided data lie, in the order in which they are
 * packed. Offsets count from the first of those bytes, and may be negative.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LAYOUT_H_
#define VKRDMA_LAYOUT_H_

#include "mem/block.h"

/* Three for a datatype, and one for the count of a call */
#define VKRDMA_LAYOUT_DIMS 4

/* The bytes of the widest access that a kernel makes */
#define VKRDMA_LAYOUT_UNIT_MAX 16

/* Kernels read a list of these. A run ends where the next is packed. */
typedef struct vkrdma_run {
    uint64_t position; /* In the packed data */
    int64_t offset;
} vkrdma_run_t;

/* A copy of a list in a GPU's memory */
typedef struct vkrdma_run_table {
    vkrdma_span_t span;
    struct vkrdma_run_table *next;
} vkrdma_run_table_t;

/* Constant once it is a layout's, but for its tables. */
typedef struct vkrdma_runs {
    atomic_uint refcount;
    vkrdma_run_table_t *_Atomic tables;
    size_t count, capacity;
    ptrdiff_t low, high;
    uint64_t bits;       /* Of all positions and offsets */
    vkrdma_run_t list[]; /* And one more, which has only a position */
} vkrdma_runs_t;

/* One block, or a list of runs, repeated in each dimension; innermost first. */
typedef struct vkrdma_layout {
    size_t block; /* Bytes of data; not 0 */
    vkrdma_runs_t *runs;
    unsigned dim_count;
    struct {
        size_t count;
        ptrdiff_t stride;
    } dims[VKRDMA_LAYOUT_DIMS];
} vkrdma_layout_t;

/* Some of a layout's data, from a position in it */
typedef struct vkrdma_walk {
    const vkrdma_layout_t *layout;
    size_t position;
    ptrdiff_t low, high;        /* No byte lies outside these offsets */
    const vkrdma_span_t *table; /* Of its runs, for a kernel; or NULL */
} vkrdma_walk_t;

/* Rows that are evenly spaced, and follow each other in the packed data */
typedef struct vkrdma_box {
    ptrdiff_t offset, stride;
    size_t width, rows;
} vkrdma_box_t;

typedef struct vkrdma_cursor {
    const vkrdma_layout_t *layout;
    size_t left, within, run;
    size_t indices[VKRDMA_LAYOUT_DIMS];
    ptrdiff_t origin; /* Of the block or the list that it is in */
} vkrdma_cursor_t;

/* Repeat all of a layout. Returns 0 if that takes a dimension too many. */
VKRDMA_PRIVATE int vkrdma_layout_repeat(vkrdma_layout_t *layout, size_t count,
                                        ptrdiff_t stride, unsigned dims_max);

/* Add a layout's data at some offset to a list, which starts as NULL. Returns 0
 * and frees the list if there is no memory. */
VKRDMA_PRIVATE int vkrdma_runs_append(vkrdma_runs_t **runs_p,
                                      const vkrdma_layout_t *layout,
                                      ptrdiff_t offset);

/* Turn such a list into a layout, which is regular if the list is. Returns the
 * offset of its first byte. */
VKRDMA_PRIVATE ptrdiff_t vkrdma_runs_finish(vkrdma_runs_t *runs,
                                            vkrdma_layout_t *layout);

/* NULL is ignored. */
VKRDMA_PRIVATE void vkrdma_runs_put(vkrdma_runs_t *runs);

VKRDMA_PRIVATE size_t vkrdma_layout_size(const vkrdma_layout_t *layout);

/* For "length" bytes, which is not 0. */
VKRDMA_PRIVATE vkrdma_walk_t vkrdma_layout_walk(const vkrdma_layout_t *layout,
                                                size_t position, size_t length);

/* About how many rows some bytes have, and how many boxes that a GPU takes. */
VKRDMA_PRIVATE size_t vkrdma_layout_rows(const vkrdma_layout_t *layout,
                                         size_t length);
size_t vkrdma_layout_boxes(const vkrdma_layout_t *layout, size_t length);

/* The widest access that suits a layout, and other values that have "bits". */
VKRDMA_PRIVATE size_t vkrdma_layout_unit(const vkrdma_layout_t *layout,
                                         uint64_t bits);

VKRDMA_PRIVATE void vkrdma_cursor_init(vkrdma_cursor_t *cursor,
                                       const vkrdma_layout_t *layout,
                                       size_t position, size_t length);

/* Returns 0 at the end. The rows of a box rise, by less than 2 GiB, as a GPU's
 * copies need. */
VKRDMA_PRIVATE int
vkrdma_cursor_next(vkrdma_cursor_t *cursor, vkrdma_box_t *box);

/* By the CPU. Scattering writes no byte of a gap. */
void vkrdma_layout_gather(void *packed, const void *origin,
                          const vkrdma_layout_t *layout, size_t position,
                          size_t length);
void vkrdma_layout_scatter(void *origin, const void *packed,
                           const vkrdma_layout_t *layout, size_t position,
                           size_t length);

static inline int vkrdma_layout_is_plain(const vkrdma_layout_t *layout)
{
    return (layout->runs == NULL) && (layout->dim_count == 0);
}

/* Whether a box can have more than one row. */
static inline int vkrdma_layout_has_rows(const vkrdma_layout_t *layout)
{
    return (layout->runs == NULL) && (layout->dim_count != 0) &&
           (layout->dims[0].stride >= (ptrdiff_t)layout->block) &&
           (layout->dims[0].stride <= INT32_MAX);
}

#endif
