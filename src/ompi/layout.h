/*
 * Which bytes a buffer argument of an MPI call stands for.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_LAYOUT_H_
#define VKRDMA_MPI_LAYOUT_H_

#include <ompi_config.h>

#include <ompi/datatype/ompi_datatype.h>

#include "base/base.h"

/* Pieces of "count" elements of "type" at "offset". Each array that is given
 * replaces one of these, piece by piece. */
typedef struct vkrdma_mpi_layout {
    int pieces;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Aint offset;
    const int *counts;
    const MPI_Datatype *types;
    const int *displs; /* In bytes with "types", otherwise in extents */
    const MPI_Aint *offsets;
    MPI_Datatype *type_p; /* The argument, if a packed type may replace it */
    int partitions;       /* Of a partitioned call */
} vkrdma_mpi_layout_t;

typedef struct vkrdma_mpi_span {
    MPI_Aint start; /* Offset of the lowest byte */
    size_t length;  /* From there to the highest; SIZE_MAX on overflow */
    size_t size;    /* Bytes of data */
    int dense;      /* Open MPI hands each piece to UCX as plain bytes */
} vkrdma_mpi_span_t;

/* Unlike a call of MPI, this raises no error for a bad handle. */
static inline int vkrdma_mpi_type_is_usable(MPI_Datatype type)
{
    return (type != NULL) && (type != MPI_DATATYPE_NULL) &&
           ompi_datatype_is_committed(type);
}

static inline MPI_Aint vkrdma_mpi_extent(MPI_Datatype type)
{
    return type->super.ub - type->super.lb;
}

/* Pointer arithmetic that is also defined for MPI_BOTTOM. */
static inline void *vkrdma_mpi_at(const void *base, MPI_Aint offset)
{
    return (void *)((uintptr_t)base + (uintptr_t)offset);
}

/* A layout of n blocks side by side. */
static inline vkrdma_mpi_layout_t
vkrdma_mpi_blocks(int n, MPI_Count count, MPI_Datatype type)
{
    vkrdma_mpi_layout_t layout = {.pieces = (n > 0), .type = type};

    if (__builtin_mul_overflow(count, n, &layout.count)) {
        layout.count = (count > 0) ? PTRDIFF_MAX : -1;
    }
    return layout;
}

static inline vkrdma_mpi_layout_t
vkrdma_mpi_packable(vkrdma_mpi_layout_t layout, MPI_Datatype *type_p)
{
    layout.type_p = type_p;
    return layout;
}

/* Whether its elements are plain bytes, one after the other. */
int vkrdma_mpi_type_is_dense(MPI_Datatype type);

/* The count, type and offset of one piece; the type is NULL if unusable. */
vkrdma_mpi_layout_t vkrdma_mpi_piece(const vkrdma_mpi_layout_t *layout, int i);

/* Returns 0 if there are no bytes, or if MPI will reject the arguments. */
int vkrdma_mpi_layout_measure(const vkrdma_mpi_layout_t *layout,
                              vkrdma_mpi_span_t *span);

/* Call "test" on the offset at which each regular run of blocks begins, until
 * it returns true. A vector is one such run. */
int vkrdma_mpi_layout_any(const vkrdma_mpi_layout_t *layout,
                          int (*test)(MPI_Aint offset, void *arg), void *arg);

#endif
