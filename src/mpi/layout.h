/*
 * Which bytes a buffer argument of an MPI call stands for.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_LAYOUT_H_
#define VKRDMA_MPI_LAYOUT_H_

#include "native.h"

#include "base/base.h"

/* Pieces of "count" elements of "type" at "offset". Each array that is given
 * replaces one of these, piece by piece. */
typedef struct vkrdma_mpi_layout {
    int pieces;
    MPI_Count count;
    MPI_Datatype type;
    MPI_Aint offset;
    const void *counts;
    const MPI_Datatype *types;
    const void *displs; /* In bytes with "types", otherwise in extents */
    const MPI_Aint *offsets;
    MPI_Datatype *type_p; /* The argument, if a packed type may replace it */
    int partitions;       /* Of a partitioned call */
    int wide; /* "counts" and "displs" are of 64 bits, and not int */
    MPI_Count source_count;   /* The data that a get fetches, */
    MPI_Datatype source_type; /* which may be less than all */
} vkrdma_mpi_layout_t;

typedef struct vkrdma_mpi_span {
    MPI_Aint start; /* Offset of the lowest byte */
    size_t length;  /* From there to the highest; SIZE_MAX on overflow */
    size_t size;    /* Bytes of data */
    int dense;      /* Each piece is plain bytes */
} vkrdma_mpi_span_t;

/* An entry of an array of counts or displacements. */
static inline MPI_Count vkrdma_mpi_entry(const void *array, int wide, int i)
{
    /* MPI_Count and MPI_Aint may be different types of this size. */
    typedef int64_t wide_t __attribute__((may_alias));

    return (VKRDMA_MPI_HAS_LARGE_COUNTS && wide) ? ((const wide_t *)array)[i] :
                                                   ((const int *)array)[i];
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

/* The count, type and offset of one piece; the type is 0 if unusable. */
vkrdma_mpi_layout_t vkrdma_mpi_piece(const vkrdma_mpi_layout_t *layout, int i);

/* Returns 0 if there are no bytes, or if MPI will reject the arguments. */
int vkrdma_mpi_layout_measure(const vkrdma_mpi_layout_t *layout,
                              vkrdma_mpi_span_t *span);

/* vkrdma_mpi_type_any() for each piece. */
int vkrdma_mpi_layout_any(const vkrdma_mpi_layout_t *layout,
                          int (*test)(MPI_Aint offset, void *arg), void *arg);

#endif
