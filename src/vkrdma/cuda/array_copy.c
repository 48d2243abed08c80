/*
 * Copying any range of an array block's bytes. The driver copies only boxes of
 * whole elements, so a range is cut into slices, rows and parts of rows.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/array.h"

#include <stdlib.h>
#include <string.h>

#define VKRDMA_CUDA_ELEMENT_MAX 16

/* The most that the CPU merges at a time. */
#define VKRDMA_CUDA_SKEWED_MAX 4096

/* The most that passes through host memory at a time. */
#define VKRDMA_CUDA_RELAY_MAX (4 * UCS_MBYTE)

/* Where one end of a move has got to. */
typedef struct vkrdma_cuda_cursor {
    vkrdma_cuda_array_t *array; /* NULL for linear memory */
    const vkrdma_cuda_box_t *box;
    size_t offset; /* In the box; or the pointer */
    CUmemorytype type;
} vkrdma_cuda_cursor_t;

/* A piece of a move: bytes, rows and slices. */
typedef struct vkrdma_cuda_piece {
    size_t width, height, depth;
} vkrdma_cuda_piece_t;

static vkrdma_cuda_cursor_t vkrdma_cuda_cursor(vkrdma_block_t *block,
                                               const vkrdma_cuda_view_t *view,
                                               size_t offset)
{
    vkrdma_cuda_array_t *array = (vkrdma_cuda_array_t *)block;
    size_t low                 = 0, high, middle;

    if (block->kind != VKRDMA_KIND_CUDA_ARRAY) {
        return (vkrdma_cuda_cursor_t){.offset = view->pointer + offset,
                                      .type   = (block->host != NULL) ?
                                                        CU_MEMORYTYPE_HOST :
                                                        CU_MEMORYTYPE_DEVICE};
    }

    for (high = array->boxes.count; (high - low) > 1;) {
        middle = (low + high) / 2;
        if (array->boxes.list[middle].offset <= offset) {
            low = middle;
        } else {
            high = middle;
        }
    }

    return (vkrdma_cuda_cursor_t){array, &array->boxes.list[low],
                                  offset - array->boxes.list[low].offset,
                                  CU_MEMORYTYPE_ARRAY};
}

static void vkrdma_cuda_advance(vkrdma_cuda_cursor_t *cursor, size_t bytes)
{
    cursor->offset += bytes;
    if ((cursor->array != NULL) &&
        (cursor->offset == vkrdma_cuda_box_size(cursor->box))) {
        cursor->offset = 0;
        ++cursor->box;
    }
}

static size_t vkrdma_cuda_row_size(const vkrdma_cuda_box_t *box)
{
    return box->element * box->extent[VKRDMA_CUDA_X];
}

/* The largest piece that starts at an array's cursor, within "length". */
static vkrdma_cuda_piece_t
vkrdma_cuda_largest(const vkrdma_cuda_cursor_t *cursor, size_t length)
{
    const vkrdma_cuda_box_t *box = cursor->box;
    size_t row                   = vkrdma_cuda_row_size(box);
    size_t slice                 = row * box->extent[VKRDMA_CUDA_Y];

    length = ucs_min(length, vkrdma_cuda_box_size(box) - cursor->offset);
    if (((cursor->offset % row) != 0) || (length < row)) {
        length = ucs_min(length, row - (cursor->offset % row));
        return (vkrdma_cuda_piece_t){length, 1, 1};
    } else if (((cursor->offset % slice) != 0) || (length < slice)) {
        length = ucs_min(length, slice - (cursor->offset % slice));
        return (vkrdma_cuda_piece_t){row, length / row, 1};
    }

    return (vkrdma_cuda_piece_t){row, slice / row, length / slice};
}

/* The largest piece that has the same shape at both ends. */
static vkrdma_cuda_piece_t vkrdma_cuda_common(const vkrdma_cuda_cursor_t *dst,
                                              const vkrdma_cuda_cursor_t *src,
                                              size_t length)
{
    vkrdma_cuda_piece_t a = vkrdma_cuda_largest(dst->array ? dst : src, length);
    vkrdma_cuda_piece_t b = vkrdma_cuda_largest(src->array ? src : dst, length);

    if (a.width != b.width) {
        return (vkrdma_cuda_piece_t){ucs_min(a.width, b.width), 1, 1};
    } else if (a.height != b.height) {
        return (vkrdma_cuda_piece_t){a.width, ucs_min(a.height, b.height), 1};
    }

    return (vkrdma_cuda_piece_t){a.width, a.height, ucs_min(a.depth, b.depth)};
}

/* Fill the fields of a CUDA_MEMCPY3D that begin with "src" or "dst". */
#define VKRDMA_CUDA_PLACE(_copy, _end, _cursor) \
    do { \
        const vkrdma_cuda_box_t *_box = (_cursor)->box; \
        size_t _row; \
\
        (_copy)->_end##MemoryType = (_cursor)->type; \
        if ((_cursor)->array == NULL) { \
            (_copy)->_end##Host   = (void *)(_cursor)->offset; \
            (_copy)->_end##Device = (_cursor)->offset; \
            (_copy)->_end##Pitch  = (_copy)->WidthInBytes; \
            (_copy)->_end##Height = (_copy)->Height; \
            break; \
        } \
\
        _row                 = (_cursor)->offset / vkrdma_cuda_row_size(_box); \
        (_copy)->_end##Array = _box->array; \
        (_copy)->_end##XInBytes = \
                (_box->origin[VKRDMA_CUDA_X] * _box->element) + \
                ((_cursor)->offset % vkrdma_cuda_row_size(_box)); \
        (_copy)->_end##Y = _box->origin[VKRDMA_CUDA_Y] + \
                           (_row % _box->extent[VKRDMA_CUDA_Y]); \
        (_copy)->_end##Z = _box->origin[VKRDMA_CUDA_Z] + \
                           (_row / _box->extent[VKRDMA_CUDA_Y]); \
    } while (0)

static ucs_status_t vkrdma_cuda_copy_piece(const vkrdma_cuda_cursor_t *dst,
                                           const vkrdma_cuda_cursor_t *src,
                                           vkrdma_cuda_piece_t piece,
                                           CUstream stream)
{
    CUDA_MEMCPY3D copy = {.WidthInBytes = piece.width,
                          .Height       = piece.height,
                          .Depth        = piece.depth};

    VKRDMA_CUDA_PLACE(&copy, dst, dst);
    VKRDMA_CUDA_PLACE(&copy, src, src);
    return VKRDMA_CUDA_CALL(cuMemcpy3DAsync, &copy, stream);
}

static size_t vkrdma_cuda_element(const vkrdma_cuda_cursor_t *cursor)
{
    return (cursor->array != NULL) ? ucs_max(cursor->box->element, 1) : 1;
}

/* How far into its element a cursor is. */
static size_t vkrdma_cuda_skew(const vkrdma_cuda_cursor_t *cursor)
{
    return cursor->offset % vkrdma_cuda_element(cursor);
}

/* Copy a piece and wait for it. */
static ucs_status_t vkrdma_cuda_copy_now(const vkrdma_cuda_cursor_t *dst,
                                         const vkrdma_cuda_cursor_t *src,
                                         vkrdma_cuda_piece_t piece,
                                         CUstream stream)
{
    ucs_status_t status = vkrdma_cuda_copy_piece(dst, src, piece, stream);

    return (status == UCS_OK) ? VKRDMA_CUDA_CALL(cuStreamSynchronize, stream) :
                                status;
}

static vkrdma_cuda_piece_t vkrdma_cuda_row(size_t width)
{
    return (vkrdma_cuda_piece_t){width, 1, 1};
}

/* Driver 580 takes the wrong bytes from the later layers of a mipmapped array,
 * without an error, unless the other end of the copy is host memory. */
static int vkrdma_cuda_needs_relay(const vkrdma_cuda_cursor_t *end,
                                   const vkrdma_cuda_cursor_t *other)
{
    return (end->array != NULL) && end->box->layered_level &&
           ((end->box->origin[VKRDMA_CUDA_Z] +
             end->box->extent[VKRDMA_CUDA_Z]) > 1) &&
           (other->type != CU_MEMORYTYPE_HOST);
}

/* Copy a piece of "size" bytes by way of host memory. It blocks. */
static ucs_status_t vkrdma_cuda_relay(const vkrdma_cuda_cursor_t *dst,
                                      const vkrdma_cuda_cursor_t *src,
                                      vkrdma_cuda_piece_t piece, size_t size,
                                      CUstream stream)
{
    void *bytes               = malloc(size);
    vkrdma_cuda_cursor_t host = {.offset = (uintptr_t)bytes,
                                 .type   = CU_MEMORYTYPE_HOST};
    ucs_status_t status;

    if (bytes == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "out of host memory to copy an array");
    }

    status = vkrdma_cuda_copy_now(&host, src, piece, stream);
    if (status == UCS_OK) {
        status = vkrdma_cuda_copy_now(dst, &host, piece, stream);
    }

    free(bytes);
    return status;
}

/* Widen "length" bytes of one row to whole elements; returns their size. */
static size_t vkrdma_cuda_widen(vkrdma_cuda_cursor_t *cursor, size_t length)
{
    size_t skew = vkrdma_cuda_skew(cursor);

    cursor->offset -= skew;
    return vkrdma_align_up(skew + length, vkrdma_cuda_element(cursor));
}

/* The CPU merges bytes of a row into the elements around them. That blocks,
 * but only where UCX or the caller cuts a transfer inside an element. */
static ucs_status_t vkrdma_cuda_copy_skewed(vkrdma_cuda_cursor_t dst,
                                            vkrdma_cuda_cursor_t src,
                                            size_t length, CUstream stream)
{
    char from[VKRDMA_CUDA_SKEWED_MAX + (2 * VKRDMA_CUDA_ELEMENT_MAX)];
    char to[sizeof(from)];
    vkrdma_cuda_cursor_t host = {.type = CU_MEMORYTYPE_HOST};
    size_t src_skew           = vkrdma_cuda_skew(&src);
    size_t dst_skew           = vkrdma_cuda_skew(&dst);
    size_t src_width          = vkrdma_cuda_widen(&src, length);
    size_t dst_width          = vkrdma_cuda_widen(&dst, length);
    ucs_status_t status;

    host.offset = (uintptr_t)from;
    status      = vkrdma_cuda_copy_now(&host, &src, vkrdma_cuda_row(src_width),
                                       stream);
    if (status != UCS_OK) {
        return status;
    }

    /* Another channel may be writing the rest of an element. */
    if (dst.array != NULL) {
        vkrdma_lock(&dst.array->lock);
    }

    host.offset = (uintptr_t)to;
    if (dst_width != length) {
        status = vkrdma_cuda_copy_now(&host, &dst, vkrdma_cuda_row(dst_width),
                                      stream);
    }

    if (status == UCS_OK) {
        memcpy(to + dst_skew, from + src_skew, length);
        status = vkrdma_cuda_copy_now(&dst, &host, vkrdma_cuda_row(dst_width),
                                      stream);
    }

    if (dst.array != NULL) {
        vkrdma_unlock(&dst.array->lock);
    }

    return status;
}

/* Between arrays, the driver wants elements of one size. */
static int vkrdma_cuda_elements_differ(const vkrdma_cuda_cursor_t *dst,
                                       const vkrdma_cuda_cursor_t *src)
{
    return (dst->array != NULL) && (src->array != NULL) &&
           (dst->box->element != src->box->element);
}

/* Copy the next piece of a move; *length_p gets its size. */
static ucs_status_t vkrdma_cuda_copy_next(const vkrdma_cuda_cursor_t *dst,
                                          const vkrdma_cuda_cursor_t *src,
                                          size_t *length_p, CUstream stream)
{
    size_t element = ucs_max(vkrdma_cuda_element(dst),
                             vkrdma_cuda_element(src));
    size_t skew    = vkrdma_cuda_skew(dst) + vkrdma_cuda_skew(src);
    int relay      = vkrdma_cuda_needs_relay(dst, src) ||
                vkrdma_cuda_needs_relay(src, dst) ||
                vkrdma_cuda_elements_differ(dst, src);
    vkrdma_cuda_piece_t piece = vkrdma_cuda_common(
            dst, src,
            relay ? ucs_min(*length_p, VKRDMA_CUDA_RELAY_MAX) : *length_p);

    if ((skew != 0) || (piece.width < element)) {
        *length_p = ucs_min(piece.width, VKRDMA_CUDA_SKEWED_MAX - skew);
        return vkrdma_cuda_copy_skewed(*dst, *src, *length_p, stream);
    }

    if ((piece.width % element) != 0) {
        piece = vkrdma_cuda_row(vkrdma_align_down(piece.width, element));
    }

    *length_p = piece.width * piece.height * piece.depth;
    return relay ? vkrdma_cuda_relay(dst, src, piece, *length_p, stream) :
                   vkrdma_cuda_copy_piece(dst, src, piece, stream);
}

ucs_status_t vkrdma_cuda_array_move(const vkrdma_move_t *move, CUstream stream)
{
    vkrdma_cuda_cursor_t dst = vkrdma_cuda_cursor(move->dst, move->dst_view,
                                                  move->dst_offset);
    vkrdma_cuda_cursor_t src = vkrdma_cuda_cursor(move->src, move->src_view,
                                                  move->src_offset);
    size_t left, length;
    ucs_status_t status;

    for (left = move->length; left > 0; left -= length) {
        length = left;
        status = vkrdma_cuda_copy_next(&dst, &src, &length, stream);
        if (status != UCS_OK) {
            return status;
        }

        vkrdma_cuda_advance(&dst, length);
        vkrdma_cuda_advance(&src, length);
    }

    return UCS_OK;
}
