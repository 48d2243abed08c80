/*
 * A datatype's shape: its data as a layout of the library's. It is worked out
 * on first use, and lasts as long as the datatype or the calls that hold it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_SHAPE_H_
#define VKRDMA_MPI_SHAPE_H_

#include "layout.h"

#include "copy/layout.h"

typedef struct vkrdma_mpi_shape {
    atomic_uint refcount;
    MPI_Aint offset; /* Of the first byte */
    MPI_Aint extent;
    vkrdma_layout_t layout;
    _Atomic(MPI_Datatype) packed;
} vkrdma_mpi_shape_t;

/* For a usable type that has data. NULL if there is no memory. */
vkrdma_mpi_shape_t *vkrdma_mpi_shape_get(MPI_Datatype type);

/* NULL is ignored. */
void vkrdma_mpi_shape_put(vkrdma_mpi_shape_t *shape);

/* A type of as many plain bytes, which ends with the shape; or 0. */
MPI_Datatype vkrdma_mpi_shape_packed(vkrdma_mpi_shape_t *shape);

/* The layout of some elements, which the shape must outlast. */
static inline vkrdma_layout_t
vkrdma_mpi_shape_repeat(const vkrdma_mpi_shape_t *shape, size_t count)
{
    vkrdma_layout_t layout = shape->layout;

    (void)vkrdma_layout_repeat(&layout, count, shape->extent,
                               VKRDMA_LAYOUT_DIMS);
    return layout;
}

#endif
