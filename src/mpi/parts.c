/*
 * Strided parts are the library's to pack. Plain ones, and rows that may each
 * lie in other memory, go as lists of copies.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "parts.h"

#include "copy/memcpy.h"
#include "mem/region.h"
#include "strided.h"

#define VKRDMA_MPI_BATCH   4096 /* Copies in one submission */
#define VKRDMA_MPI_GAP_MAX 4096 /* Reading this is cheaper than skipping */

typedef struct {
    const vkrdma_mpi_transfer_t *transfer;
    vkrdma_copy_t *list;
    size_t count, room;
    ucs_status_t status;
} vkrdma_mpi_batch_t;

ucs_status_t vkrdma_mpi_check_range(const void *address, size_t length)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    status = vkrdma_region_get_range(address, length, &region, &end);
    if (status == UCS_OK) {
        vkrdma_region_put(region);
    }
    return status;
}

/* In a packed stand-in, an element lies where its index says. */
static void vkrdma_mpi_parts_place(vkrdma_mpi_parts_t *parts,
                                   vkrdma_mpi_part_t *part,
                                   const vkrdma_mpi_layout_t *layout, int i)
{
    const MPI_Count index = (layout->displs != NULL) ?
                                    vkrdma_mpi_entry(layout->displs,
                                                     layout->wide, i) :
                                    0;

    if ((layout->types != NULL) || (index < 0) ||
        __builtin_mul_overflow(index, vkrdma_mpi_type_size(layout->type),
                               &part->place)) {
        parts->packed_size = SIZE_MAX;
    } else {
        parts->packed_size = ucs_max(parts->packed_size,
                                     part->place + part->size);
    }
}

ucs_status_t vkrdma_mpi_parts_init(vkrdma_mpi_parts_t *parts,
                                   const vkrdma_mpi_layout_t *layout)
{
    vkrdma_mpi_layout_t piece;
    vkrdma_mpi_part_t *part;

    *parts = (vkrdma_mpi_parts_t){malloc(layout->pieces * sizeof(*part))};
    for (int i = 0; (parts->list != NULL) && (i < layout->pieces); i++) {
        piece = vkrdma_mpi_piece(layout, i);
        if ((piece.type == VKRDMA_MPI_NO_TYPE) ||
            (vkrdma_mpi_type_size(piece.type) == 0)) {
            continue;
        }

        part  = &parts->list[parts->count++];
        *part = (vkrdma_mpi_part_t){piece.offset, 0,
                                    piece.count *
                                            vkrdma_mpi_type_size(piece.type)};
        if (vkrdma_mpi_type_is_dense(piece.type)) {
            part->layout.block = part->size;
        } else if ((part->shape = vkrdma_mpi_shape_get(piece.type)) != NULL) {
            part->offset += part->shape->offset;
            part->layout = vkrdma_mpi_shape_repeat(part->shape, piece.count);
        } else {
            return UCS_ERR_NO_MEMORY;
        }

        parts->rows += vkrdma_layout_rows(&part->layout, part->size);
        vkrdma_mpi_parts_place(parts, part, layout, i);
    }
    return (parts->list != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void vkrdma_mpi_parts_cleanup(vkrdma_mpi_parts_t *parts)
{
    while (parts->count > 0) {
        vkrdma_mpi_shape_put(parts->list[--parts->count].shape);
    }
    free(parts->list);
    parts->list = NULL;
}

ucs_status_t
vkrdma_mpi_parts_check(const vkrdma_mpi_parts_t *parts, const void *base)
{
    ucs_status_t result = UCS_ERR_NO_ELEM, status;
    const vkrdma_mpi_part_t *part;
    vkrdma_cursor_t cursor;
    vkrdma_box_t box;

    for (part = parts->list; part < (parts->list + parts->count); part++) {
        vkrdma_cursor_init(&cursor, &part->layout, 0, part->size);
        while (vkrdma_cursor_next(&cursor, &box)) {
            for (; box.rows-- > 0; box.offset += box.stride) {
                status = vkrdma_mpi_check_range(
                        vkrdma_mpi_at(base, part->offset + box.offset),
                        box.width);
                if (status == UCS_OK) {
                    result = UCS_OK;
                } else if (status != UCS_ERR_NO_ELEM) {
                    return status;
                }
            }
        }
    }
    return result;
}

static void vkrdma_mpi_batch_flush(vkrdma_mpi_batch_t *batch)
{
    if ((batch->status == UCS_OK) && (batch->count != 0)) {
        batch->status = vkrdma_memcpy_list(batch->list, batch->count);
    }
    batch->count = 0;
}

/* A read into a shadow is extended over a short gap and the next block. */
static void vkrdma_mpi_batch_add(vkrdma_mpi_batch_t *batch, MPI_Aint offset,
                                 size_t place, size_t length)
{
    const vkrdma_mpi_transfer_t *transfer = batch->transfer;
    const int loads                       = transfer->loads;
    void *theirs             = vkrdma_mpi_at(transfer->base, offset);
    void *ours               = vkrdma_mpi_at(transfer->stand_in,
                               transfer->packed ? (MPI_Aint)place : offset);
    const vkrdma_copy_t copy = {loads ? ours : theirs, loads ? theirs : ours,
                                length};
    vkrdma_copy_t *last;
    size_t distance;

    if ((batch->count != 0) && transfer->one_region && !transfer->packed) {
        last     = &batch->list[batch->count - 1];
        distance = (uintptr_t)copy.src - (uintptr_t)last->src;
        if (loads ? (distance <= (last->length + VKRDMA_MPI_GAP_MAX)) :
                    (distance == last->length)) {
            last->length = ucs_max(last->length, distance + length);
            return;
        }
    }

    if (batch->count == batch->room) {
        vkrdma_mpi_batch_flush(batch);
    }
    batch->list[batch->count++] = copy;
}

static void vkrdma_mpi_batch_add_rows(vkrdma_mpi_batch_t *batch,
                                      const vkrdma_mpi_part_t *part,
                                      size_t length)
{
    size_t place = part->place;
    vkrdma_cursor_t cursor;
    vkrdma_box_t box;

    vkrdma_cursor_init(&cursor, &part->layout, 0, length);
    while ((batch->status == UCS_OK) && vkrdma_cursor_next(&cursor, &box)) {
        for (; box.rows-- > 0; box.offset += box.stride, place += box.width) {
            vkrdma_mpi_batch_add(batch, part->offset + box.offset, place,
                                 box.width);
        }
    }
}

/* The common case, without the system call by which vkrdma_memcpy() makes sure
 * of a host address. */
static ucs_status_t vkrdma_mpi_part_copy(const vkrdma_mpi_part_t *part,
                                         const vkrdma_mpi_transfer_t *transfer,
                                         size_t length)
{
    vkrdma_strided_t theirs = {vkrdma_place_local(vkrdma_mpi_at(transfer->base,
                                                                part->offset)),
                               &part->layout};
    vkrdma_strided_t ours   = {vkrdma_place_local(
              vkrdma_mpi_at(transfer->stand_in, (MPI_Aint)part->place))};
    vkrdma_walk_t walk;

    if (!transfer->packed) {
        ours = (vkrdma_strided_t){{&vkrdma_space_not_cuda,
                                   (uintptr_t)vkrdma_mpi_at(transfer->stand_in,
                                                            part->offset)},
                                  &part->layout};
        walk = vkrdma_layout_walk(&part->layout, 0, length);
        if (transfer->loads && ((size_t)(walk.high - walk.low) <=
                                ((4 * length) + VKRDMA_MPI_GAP_MAX))) {
            ours.origin.address += walk.low;
            theirs.origin.address += walk.low;
            ours.layout = theirs.layout = NULL;
            length                      = walk.high - walk.low;
        }
    }
    return transfer->loads ? vkrdma_strided_copy(ours, theirs, length) :
                             vkrdma_strided_copy(theirs, ours, length);
}

ucs_status_t vkrdma_mpi_parts_copy(const vkrdma_mpi_parts_t *parts,
                                   const vkrdma_mpi_transfer_t *transfer,
                                   size_t limit)
{
    vkrdma_mpi_batch_t batch      = {transfer,
                                     .room = ucs_min(parts->rows,
                                                     (size_t)VKRDMA_MPI_BATCH)};
    const vkrdma_mpi_part_t *part = parts->list;
    size_t length;

    for (; (limit != 0) && (batch.status == UCS_OK); limit -= length, part++) {
        length = ucs_min(part->size, limit);
        if (transfer->one_region &&
            ((parts->count == 1) || !vkrdma_layout_is_plain(&part->layout))) {
            batch.status = vkrdma_mpi_part_copy(part, transfer, length);
        } else if ((batch.list != NULL) ||
                   ((batch.list = malloc(batch.room * sizeof(*batch.list))) !=
                    NULL)) {
            vkrdma_mpi_batch_add_rows(&batch, part, length);
        } else {
            batch.status = UCS_ERR_NO_MEMORY;
        }
    }

    vkrdma_mpi_batch_flush(&batch);
    free(batch.list);
    return batch.status;
}
