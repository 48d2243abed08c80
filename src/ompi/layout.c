/*
 * Walks counts, displacements and datatypes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "layout.h"

#include <opal/datatype/opal_datatype_internal.h>

vkrdma_mpi_layout_t vkrdma_mpi_piece(const vkrdma_mpi_layout_t *layout, int i)
{
    vkrdma_mpi_layout_t piece = {
            .count  = layout->counts ? layout->counts[i] : layout->count,
            .type   = layout->types ? layout->types[i] : layout->type,
            .offset = layout->offsets ? layout->offsets[i] : layout->offset};

    if ((piece.count <= 0) || !vkrdma_mpi_type_is_usable(piece.type)) {
        piece.type = NULL;
    } else if (layout->displs != NULL) {
        piece.offset =
                (MPI_Aint)((size_t)layout->displs[i] *
                           (layout->types ? 1 : vkrdma_mpi_extent(piece.type)));
    }
    return piece;
}

int vkrdma_mpi_type_is_dense(MPI_Datatype type)
{
    return ucs_test_all_flags(type->super.flags,
                              OPAL_DATATYPE_FLAG_CONTIGUOUS |
                                      OPAL_DATATYPE_FLAG_NO_GAPS) &&
           (type->super.lb == 0) && (type->super.true_lb == 0);
}

int vkrdma_mpi_layout_measure(const vkrdma_mpi_layout_t *layout,
                              vkrdma_mpi_span_t *span)
{
    __int128 low = PTRDIFF_MAX, high = PTRDIFF_MIN, size = 0, reach, offset;
    vkrdma_mpi_layout_t piece;
    const opal_datatype_t *type;

    span->dense = 1;
    for (int i = 0; i < layout->pieces; i++) {
        piece = vkrdma_mpi_piece(layout, i);
        if ((piece.type == NULL) && (piece.count != 0)) {
            return 0;
        } else if ((piece.type == NULL) || (piece.type->super.size == 0)) {
            continue;
        }

        /* An extent may be negative */
        type   = &piece.type->super;
        offset = piece.offset;
        reach  = (__int128)(piece.count - 1) * vkrdma_mpi_extent(piece.type);
        low    = ucs_min(low, offset + type->true_lb + ((reach < 0) * reach));
        high   = ucs_max(high, offset + type->true_ub + ((reach > 0) * reach));
        size += (__int128)piece.count * type->size;
        span->dense &= vkrdma_mpi_type_is_dense(piece.type);
    }

    span->start  = (MPI_Aint)low;
    span->size   = (size_t)size;
    span->length = ((high - low > PTRDIFF_MAX) || (size > PTRDIFF_MAX)) ?
                           SIZE_MAX :
                           (size_t)(high - low);
    return size > 0;
}

/* The optimised description would join blocks that are evenly spaced by chance,
 * as any two are. */
int vkrdma_mpi_layout_any(const vkrdma_mpi_layout_t *layout,
                          int (*test)(MPI_Aint offset, void *arg), void *arg)
{
    const ddt_elem_desc_t *run;
    vkrdma_mpi_layout_t piece;

    for (int i = 0; i < layout->pieces; i++) {
        piece = vkrdma_mpi_piece(layout, i);
        for (size_t j = 0;
             (piece.type != NULL) && (j < piece.type->super.desc.used); j++) {
            run = &piece.type->super.desc.desc[j].elem;
            if ((run->common.flags & OPAL_DATATYPE_FLAG_DATA) &&
                test(piece.offset + run->disp, arg)) {
                return 1;
            }
        }
    }
    return 0;
}
