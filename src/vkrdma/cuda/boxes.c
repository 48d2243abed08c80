/*
 * Keeping boxes apart. A map list often has an entry for each tile, so a table
 * finds the box that holds a tile.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/boxes.h"

#include <ucs/datastruct/khash.h>

#include <stdlib.h>

typedef struct vkrdma_cuda_tile {
    CUarray array;
    uint32_t at[VKRDMA_CUDA_AXES]; /* In tiles */
} vkrdma_cuda_tile_t;

static khint_t vkrdma_cuda_tile_hash(vkrdma_cuda_tile_t tile)
{
    uint64_t hash = (uintptr_t)tile.array;
    unsigned axis;

    for (axis = 0; axis < VKRDMA_CUDA_AXES; ++axis) {
        hash = (hash + tile.at[axis]) * UINT64_C(0x9e3779b97f4a7c15);
    }

    return hash >> 32;
}

#define vkrdma_cuda_tile_equal(_a, _b) \
    (((_a).array == (_b).array) && !memcmp((_a).at, (_b).at, sizeof((_a).at)))

/* The index of the last box that was added over a tile. A box that has been
 * dropped keeps its index, and loses its array. */
KHASH_INIT(vkrdma_cuda_tiles, vkrdma_cuda_tile_t, size_t, 1,
           vkrdma_cuda_tile_hash, vkrdma_cuda_tile_equal)

static size_t vkrdma_cuda_tiles_along(const vkrdma_cuda_box_t *box,
                                      const size_t *tile, unsigned axis)
{
    return ((box->extent[axis] - 1) / tile[axis]) + 1;
}

static size_t
vkrdma_cuda_tile_count(const vkrdma_cuda_box_t *box, const size_t *tile)
{
    return vkrdma_cuda_tiles_along(box, tile, VKRDMA_CUDA_X) *
           vkrdma_cuda_tiles_along(box, tile, VKRDMA_CUDA_Y) *
           vkrdma_cuda_tiles_along(box, tile, VKRDMA_CUDA_Z);
}

static vkrdma_cuda_tile_t vkrdma_cuda_tile_at(const vkrdma_cuda_box_t *box,
                                              const size_t *tile, size_t index)
{
    vkrdma_cuda_tile_t key = {.array = box->array};
    unsigned axis;
    size_t count;

    for (axis = 0; axis < VKRDMA_CUDA_AXES; ++axis) {
        count        = vkrdma_cuda_tiles_along(box, tile, axis);
        key.at[axis] = (box->origin[axis] / tile[axis]) + (index % count);
        index /= count;
    }

    return key;
}

/* How many bytes two boxes have in common. */
static size_t
vkrdma_cuda_overlap(const vkrdma_cuda_box_t *a, const vkrdma_cuda_box_t *b)
{
    size_t bytes = (a->array == b->array) ? a->element : 0;
    size_t start, end;
    unsigned axis;

    for (axis = 0; (axis < VKRDMA_CUDA_AXES) && (bytes > 0); ++axis) {
        start = ucs_max(a->origin[axis], b->origin[axis]);
        end   = ucs_min(a->origin[axis] + a->extent[axis],
                        b->origin[axis] + b->extent[axis]);
        bytes *= (start < end) ? (end - start) : 0;
    }

    return bytes;
}

static ucs_status_t
vkrdma_cuda_cover(const vkrdma_cuda_box_t *box, vkrdma_cuda_box_t *old)
{
    size_t overlap = vkrdma_cuda_overlap(box, old);

    if (overlap == vkrdma_cuda_box_size(old)) {
        old->array = NULL;
    } else if (overlap != 0) {
        return UCS_ERR_UNSUPPORTED;
    }

    return UCS_OK;
}

ucs_status_t vkrdma_cuda_boxes_clear(vkrdma_cuda_boxes_t *boxes,
                                     const vkrdma_cuda_box_t *box,
                                     const size_t *tile)
{
    size_t i, count = vkrdma_cuda_tile_count(box, tile);
    ucs_status_t status = UCS_OK;
    khiter_t iter;

    /* An entry may unmap far more tiles than any GPU could hold. */
    if (count > boxes->count) {
        for (i = 0; (i < boxes->count) && (status == UCS_OK); ++i) {
            status = vkrdma_cuda_cover(box, &boxes->list[i]);
        }

        return status;
    }

    for (i = 0; (i < count) && (status == UCS_OK); ++i) {
        iter = kh_get(vkrdma_cuda_tiles, boxes->tiles,
                      vkrdma_cuda_tile_at(box, tile, i));
        if (iter != kh_end(boxes->tiles)) {
            status = vkrdma_cuda_cover(
                    box, &boxes->list[kh_value(boxes->tiles, iter)]);
        }
    }

    return status;
}

static int vkrdma_cuda_boxes_make_room(vkrdma_cuda_boxes_t *boxes)
{
    size_t capacity = (2 * boxes->capacity) + 1;
    vkrdma_cuda_box_t *list;

    if (boxes->tiles == NULL) {
        boxes->tiles = kh_init(vkrdma_cuda_tiles);
    }

    if (boxes->count == boxes->capacity) {
        list = reallocarray(boxes->list, capacity, sizeof(*list));
        if (list == NULL) {
            return 0;
        }

        boxes->list     = list;
        boxes->capacity = capacity;
    }

    return boxes->tiles != NULL;
}

ucs_status_t vkrdma_cuda_boxes_add(vkrdma_cuda_boxes_t *boxes,
                                   const vkrdma_cuda_box_t *box,
                                   const size_t *tile)
{
    size_t i, count = vkrdma_cuda_tile_count(box, tile);
    khiter_t iter;
    int result;

    if (!vkrdma_cuda_boxes_make_room(boxes)) {
        return UCS_ERR_NO_MEMORY;
    }

    for (i = 0; i < count; ++i) {
        iter = kh_put(vkrdma_cuda_tiles, boxes->tiles,
                      vkrdma_cuda_tile_at(box, tile, i), &result);
        if (result == UCS_KH_PUT_FAILED) {
            return UCS_ERR_NO_MEMORY;
        }

        kh_value(boxes->tiles, iter) = boxes->count;
    }

    boxes->list[boxes->count++] = *box;
    return UCS_OK;
}

size_t vkrdma_cuda_boxes_finish(vkrdma_cuda_boxes_t *boxes)
{
    size_t i, kept = 0, size = 0;

    for (i = 0; i < boxes->count; ++i) {
        if (boxes->list[i].array != NULL) {
            boxes->list[i].offset = size;
            size += vkrdma_cuda_box_size(&boxes->list[i]);
            boxes->list[kept++] = boxes->list[i];
        }
    }

    kh_destroy(vkrdma_cuda_tiles, boxes->tiles);
    boxes->tiles = NULL;
    boxes->count = kept;
    return size;
}

void vkrdma_cuda_boxes_cleanup(vkrdma_cuda_boxes_t *boxes)
{
    kh_destroy(vkrdma_cuda_tiles, boxes->tiles);
    free(boxes->list);
}
