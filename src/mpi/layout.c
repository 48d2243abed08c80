/*
 * Walks counts, displacements and datatypes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "layout.h"

vkrdma_mpi_layout_t vkrdma_mpi_piece(const vkrdma_mpi_layout_t *layout, int i)
{
    vkrdma_mpi_layout_t piece = {
            .count  = layout->counts ?
                              vkrdma_mpi_entry(layout->counts, layout->wide, i) :
                              layout->count,
            .type   = layout->types ? layout->types[i] : layout->type,
            .offset = layout->offsets ? layout->offsets[i] : layout->offset};

    if ((piece.count <= 0) || !vkrdma_mpi_type_is_usable(piece.type)) {
        piece.type = VKRDMA_MPI_NO_TYPE;
    } else if (layout->displs != NULL) {
        piece.offset =
                (MPI_Aint)((size_t)vkrdma_mpi_entry(layout->displs,
                                                    layout->wide, i) *
                           (layout->types ? 1 : vkrdma_mpi_extent(piece.type)));
    }
    return piece;
}

int vkrdma_mpi_layout_measure(const vkrdma_mpi_layout_t *layout,
                              vkrdma_mpi_span_t *span)
{
    __int128 low = PTRDIFF_MAX, high = PTRDIFF_MIN, size = 0, reach, offset;
    vkrdma_mpi_layout_t piece;
    MPI_Aint true_lb, true_ub;

    span->dense = 1;
    for (int i = 0; i < layout->pieces; i++) {
        piece = vkrdma_mpi_piece(layout, i);
        if ((piece.type == VKRDMA_MPI_NO_TYPE) && (piece.count != 0)) {
            return 0;
        } else if ((piece.type == VKRDMA_MPI_NO_TYPE) ||
                   (vkrdma_mpi_type_size(piece.type) == 0)) {
            continue;
        }

        /* An extent may be negative */
        vkrdma_mpi_type_bounds(piece.type, &true_lb, &true_ub);
        offset = piece.offset;
        reach  = (__int128)(piece.count - 1) * vkrdma_mpi_extent(piece.type);
        low    = ucs_min(low, offset + true_lb + ((reach < 0) * reach));
        high   = ucs_max(high, offset + true_ub + ((reach > 0) * reach));
        size += (__int128)piece.count * vkrdma_mpi_type_size(piece.type);
        span->dense &= vkrdma_mpi_type_is_dense(piece.type);
    }

    span->start  = (MPI_Aint)low;
    span->size   = (size_t)size;
    span->length = ((high - low > PTRDIFF_MAX) || (size > PTRDIFF_MAX)) ?
                           SIZE_MAX :
                           (size_t)(high - low);
    return size > 0;
}

int vkrdma_mpi_layout_any(const vkrdma_mpi_layout_t *layout,
                          int (*test)(MPI_Aint offset, void *arg), void *arg)
{
    vkrdma_mpi_layout_t piece;

    for (int i = 0; i < layout->pieces; i++) {
        piece = vkrdma_mpi_piece(layout, i);
        if ((piece.type != VKRDMA_MPI_NO_TYPE) &&
            vkrdma_mpi_type_any(piece.type, piece.offset, test, arg)) {
            return 1;
        }
    }
    return 0;
}
