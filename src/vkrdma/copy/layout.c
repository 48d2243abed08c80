/*
 * Building layouts, and walking through them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/layout.h"

#include "mem/region.h"

#include <string.h>

int vkrdma_layout_repeat(vkrdma_layout_t *layout, size_t count,
                         ptrdiff_t stride, unsigned dims_max)
{
    const unsigned last = layout->dim_count - 1;

    if (count == 1) {
        return 1;
    } else if (vkrdma_layout_is_plain(layout) &&
               (stride == (ptrdiff_t)layout->block)) {
        layout->block *= count;
    } else if ((layout->dim_count != 0) &&
               ((size_t)stride ==
                (layout->dims[last].count * layout->dims[last].stride))) {
        layout->dims[last].count *= count;
    } else if (layout->dim_count < dims_max) {
        layout->dims[layout->dim_count].count    = count;
        layout->dims[layout->dim_count++].stride = stride;
    } else {
        return 0;
    }
    return 1;
}

static vkrdma_runs_t *
vkrdma_runs_add(vkrdma_runs_t *runs, ptrdiff_t offset, size_t length)
{
    const size_t count    = (runs != NULL) ? runs->count : 0;
    const size_t capacity = (2 * count) + 4;
    vkrdma_runs_t *grown;
    vkrdma_run_t *end;

    if ((count == 0) || ((count + 1) == runs->capacity)) {
        grown = realloc(runs, sizeof(*runs) + (capacity * sizeof(*end)));
        if (grown == NULL) {
            free(runs);
            return NULL;
        }

        runs           = grown;
        runs->count    = count;
        runs->capacity = capacity;
        if (count == 0) {
            runs->list[0].position = 0;
        }
    }

    end = &runs->list[count];
    if ((count != 0) && ((offset - end[-1].offset) ==
                         (ptrdiff_t)(end->position - end[-1].position))) {
        end->position += length;
    } else {
        end->offset = offset;
        end[1]      = (vkrdma_run_t){end->position + length};
        ++runs->count;
    }
    return runs;
}

int vkrdma_runs_append(vkrdma_runs_t **runs_p, const vkrdma_layout_t *layout,
                       ptrdiff_t offset)
{
    vkrdma_cursor_t cursor;
    vkrdma_box_t box;

    vkrdma_cursor_init(&cursor, layout, 0, vkrdma_layout_size(layout));
    while (vkrdma_cursor_next(&cursor, &box)) {
        for (; box.rows-- > 0; box.offset += box.stride) {
            *runs_p = vkrdma_runs_add(*runs_p, offset + box.offset, box.width);
            if (*runs_p == NULL) {
                return 0;
            }
        }
    }
    return 1;
}

/* Describe equal runs by dimensions, if they are regular. */
static int vkrdma_runs_fold(const vkrdma_runs_t *runs, vkrdma_layout_t *layout)
{
    const vkrdma_run_t *list = runs->list;
    size_t group, count, i;
    ptrdiff_t stride;

    *layout = (vkrdma_layout_t){list[1].position};
    for (i = 1; i <= runs->count; ++i) {
        if (list[i].position != (i * layout->block)) {
            return 0;
        }
    }

    for (group = 1; group < runs->count; group *= count) {
        stride = list[group].offset - list[0].offset;
        count  = runs->count / group;
        for (i = 1; i < (runs->count / group); ++i) {
            if (((i % count) != 0) &&
                ((list[i * group].offset - list[(i - 1) * group].offset) !=
                 stride)) {
                if (i > count) {
                    return 0;
                }
                count = i;
            }
        }

        if ((((runs->count / group) % count) != 0) ||
            !vkrdma_layout_repeat(layout, count, stride,
                                  VKRDMA_LAYOUT_DIMS - 1)) {
            return 0;
        }
    }
    return 1;
}

/* The bounds of the runs from "first" to "last". */
static void vkrdma_runs_bound(const vkrdma_runs_t *runs, size_t first,
                              size_t last, ptrdiff_t *low_p, ptrdiff_t *high_p)
{
    *low_p  = PTRDIFF_MAX;
    *high_p = PTRDIFF_MIN;
    for (const vkrdma_run_t *run = &runs->list[first]; run <= &runs->list[last];
         ++run) {
        *low_p  = ucs_min(*low_p, run->offset);
        *high_p = ucs_max(*high_p, run->offset + (ptrdiff_t)(run[1].position -
                                                             run->position));
    }
}

ptrdiff_t vkrdma_runs_finish(vkrdma_runs_t *runs, vkrdma_layout_t *layout)
{
    const ptrdiff_t first = runs->list[0].offset;

    if (vkrdma_runs_fold(runs, layout)) {
        free(runs);
        return first;
    }

    runs->refcount = 1;
    runs->tables   = NULL;
    runs->bits     = 0;
    for (size_t i = 0; i < runs->count; ++i) {
        runs->list[i].offset -= first;
        runs->bits |= runs->list[i].position | runs->list[i].offset;
    }

    vkrdma_runs_bound(runs, 0, runs->count - 1, &runs->low, &runs->high);
    *layout = (vkrdma_layout_t){runs->list[runs->count].position, runs};
    return first;
}

void vkrdma_runs_put(vkrdma_runs_t *runs)
{
    vkrdma_run_table_t *table;

    if ((runs == NULL) || (--runs->refcount != 0)) {
        return;
    }

    while ((table = runs->tables) != NULL) {
        runs->tables = table->next;
        if (table->span.region != NULL) {
            (void)vkrdma_region_retire(table->span.region);
        }
        vkrdma_span_put(&table->span);
        free(table);
    }
    free(runs);
}

size_t vkrdma_layout_size(const vkrdma_layout_t *layout)
{
    size_t size = layout->block;

    for (unsigned i = 0; i < layout->dim_count; ++i) {
        size *= layout->dims[i].count;
    }
    return size;
}

/* The run that has a position. */
static size_t vkrdma_runs_find(const vkrdma_runs_t *runs, size_t position)
{
    size_t low = 0, high = runs->count, middle;

    while ((high - low) > 1) {
        middle = (low + high) / 2;
        *((runs->list[middle].position <= position) ? &low : &high) = middle;
    }
    return low;
}

void vkrdma_cursor_init(vkrdma_cursor_t *cursor, const vkrdma_layout_t *layout,
                        size_t position, size_t length)
{
    size_t element = position / layout->block;

    *cursor = (vkrdma_cursor_t){layout, length, position % layout->block};
    if (layout->runs != NULL) {
        cursor->run = vkrdma_runs_find(layout->runs, cursor->within);
    }

    for (unsigned i = 0; i < layout->dim_count; ++i) {
        cursor->indices[i] = element % layout->dims[i].count;
        cursor->origin += (ptrdiff_t)cursor->indices[i] *
                          layout->dims[i].stride;
        element /= layout->dims[i].count;
    }
}

/* Move on by some blocks, which do not pass the end of the first dimension. */
static UCS_F_ALWAYS_INLINE void
vkrdma_cursor_advance(vkrdma_cursor_t *cursor, size_t blocks)
{
    const vkrdma_layout_t *layout = cursor->layout;

    cursor->within = cursor->run = 0;
    for (unsigned i = 0; i < layout->dim_count; ++i, blocks = 1) {
        cursor->origin += (ptrdiff_t)blocks * layout->dims[i].stride;
        cursor->indices[i] += blocks;
        if (cursor->indices[i] < layout->dims[i].count) {
            return;
        }

        cursor->origin -= (ptrdiff_t)cursor->indices[i] *
                          layout->dims[i].stride;
        cursor->indices[i] = 0;
    }
}

static UCS_F_ALWAYS_INLINE int
vkrdma_cursor_step(vkrdma_cursor_t *cursor, int has_rows, vkrdma_box_t *box)
{
    const vkrdma_layout_t *layout = cursor->layout;
    size_t end                    = layout->block;
    const vkrdma_run_t *run;

    if (cursor->left == 0) {
        return 0;
    }

    *box = (vkrdma_box_t){cursor->origin + (ptrdiff_t)cursor->within,
                          .rows = 1};
    if (layout->runs != NULL) {
        run = &layout->runs->list[cursor->run++];
        end = run[1].position;
        box->offset += run->offset - (ptrdiff_t)run->position;
    } else if (has_rows && (cursor->within == 0) && (cursor->left >= end)) {
        box->stride = layout->dims[0].stride;
        box->rows   = ucs_min(layout->dims[0].count - cursor->indices[0],
                              cursor->left / end);
    }

    box->width = ucs_min(end - cursor->within, cursor->left);
    cursor->left -= box->width * box->rows;
    cursor->within = end;
    if (end == layout->block) {
        vkrdma_cursor_advance(cursor, box->rows);
    }
    return 1;
}

int vkrdma_cursor_next(vkrdma_cursor_t *cursor, vkrdma_box_t *box)
{
    return vkrdma_cursor_step(cursor, vkrdma_layout_has_rows(cursor->layout),
                              box);
}

vkrdma_walk_t vkrdma_layout_walk(const vkrdma_layout_t *layout, size_t position,
                                 size_t length)
{
    vkrdma_walk_t walk = {layout, position};
    vkrdma_cursor_t first, last;
    ptrdiff_t from, to, low = 0, high = (ptrdiff_t)layout->block;
    int is_whole = 0; /* An outer dimension has more than one index */
    vkrdma_box_t box;

    vkrdma_cursor_init(&first, layout, position, length);
    vkrdma_cursor_init(&last, layout, position + length - 1, 1);
    for (unsigned i = layout->dim_count; i-- > 0;) {
        from = (ptrdiff_t)(is_whole ? 0 : first.indices[i]) *
               layout->dims[i].stride;
        to = (ptrdiff_t)(is_whole ? (layout->dims[i].count - 1) :
                                    last.indices[i]) *
             layout->dims[i].stride;
        walk.low += ucs_min(from, to);
        walk.high += ucs_max(from, to);
        is_whole |= (first.indices[i] != last.indices[i]);
    }

    if (!is_whole && (first.run == last.run)) {
        (void)vkrdma_cursor_next(&first, &box);
        return (vkrdma_walk_t){layout, position, box.offset,
                               box.offset + (ptrdiff_t)length};
    } else if ((layout->runs != NULL) &&
               (is_whole || (length == layout->block))) {
        low  = layout->runs->low;
        high = layout->runs->high;
    } else if (layout->runs != NULL) {
        vkrdma_runs_bound(layout->runs, first.run, last.run, &low, &high);
    }

    walk.low += low;
    walk.high += high;
    return walk;
}

size_t vkrdma_layout_rows(const vkrdma_layout_t *layout, size_t length)
{
    return 1 + ((length - 1) /
                (layout->block /
                 ((layout->runs != NULL) ? layout->runs->count : 1)));
}

size_t vkrdma_layout_boxes(const vkrdma_layout_t *layout, size_t length)
{
    return 1 + ((vkrdma_layout_rows(layout, length) - 1) /
                (vkrdma_layout_has_rows(layout) ? layout->dims[0].count : 1));
}

size_t vkrdma_layout_unit(const vkrdma_layout_t *layout, uint64_t bits)
{
    bits |= VKRDMA_LAYOUT_UNIT_MAX | layout->block |
            ((layout->runs != NULL) ? layout->runs->bits : 0);
    for (unsigned i = 0; i < layout->dim_count; ++i) {
        bits |= layout->dims[i].stride;
    }
    return bits & -bits;
}

static UCS_F_ALWAYS_INLINE void
vkrdma_rows_copy(char *to, ptrdiff_t to_stride, const char *from,
                 ptrdiff_t from_stride, size_t width, size_t rows)
{
    for (; rows != 0; --rows, to += to_stride, from += from_stride) {
        memcpy(to, from, width);
    }
}

/* The usual widths get a loop with no call in it. */
static UCS_F_ALWAYS_INLINE void
vkrdma_layout_move(char *packed, char *origin, const vkrdma_layout_t *layout,
                   size_t position, size_t length, int scatters)
{
    const int has_rows = (layout->runs == NULL) && (layout->dim_count != 0);
    vkrdma_cursor_t cursor;
    vkrdma_box_t box;

#define VKRDMA_ROWS_COPY(_width) \
    (scatters ? vkrdma_rows_copy(origin + box.offset, box.stride, packed, \
                                 _width, _width, box.rows) : \
                vkrdma_rows_copy(packed, _width, origin + box.offset, \
                                 box.stride, _width, box.rows))

    vkrdma_cursor_init(&cursor, layout, position, length);
    for (; vkrdma_cursor_step(&cursor, has_rows, &box);
         packed += box.width * box.rows) {
        switch (box.width) {
        case 1:
            VKRDMA_ROWS_COPY(1);
            break;
        case 2:
            VKRDMA_ROWS_COPY(2);
            break;
        case 4:
            VKRDMA_ROWS_COPY(4);
            break;
        case 8:
            VKRDMA_ROWS_COPY(8);
            break;
        case 16:
            VKRDMA_ROWS_COPY(16);
            break;
        default:
            VKRDMA_ROWS_COPY(box.width);
        }
    }
}

void vkrdma_layout_gather(void *packed, const void *origin,
                          const vkrdma_layout_t *layout, size_t position,
                          size_t length)
{
    vkrdma_layout_move(packed, (char *)origin, layout, position, length, 0);
}

void vkrdma_layout_scatter(void *origin, const void *packed,
                           const vkrdma_layout_t *layout, size_t position,
                           size_t length)
{
    vkrdma_layout_move((char *)packed, origin, layout, position, length, 1);
}
