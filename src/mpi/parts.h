/*
 * The pieces of a buffer argument as layouts, and their copies to and from a
 * stand-in.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_PARTS_H_
#define VKRDMA_MPI_PARTS_H_

#include "shape.h"

typedef struct vkrdma_mpi_part {
    MPI_Aint offset; /* Of its first byte, from the caller's argument */
    size_t place;    /* The same in a packed stand-in */
    size_t size;
    vkrdma_layout_t layout;
    vkrdma_mpi_shape_t *shape; /* Held; NULL for a type of plain bytes */
} vkrdma_mpi_part_t;

typedef struct vkrdma_mpi_parts {
    vkrdma_mpi_part_t *list;
    size_t count;
    size_t rows;        /* Of all together */
    size_t packed_size; /* SIZE_MAX if the pieces cannot be packed */
} vkrdma_mpi_parts_t;

/* One direction of a copy between a buffer and its stand-in */
typedef struct vkrdma_mpi_transfer {
    const void *base;
    void *stand_in;
    int loads;      /* The stand-in is written */
    int packed;     /* Or else it has the buffer's own layout */
    int one_region; /* Gaps between the buffer's blocks can be read too */
} vkrdma_mpi_transfer_t;

/* For a layout that has been measured. Clean up whatever the result. */
ucs_status_t vkrdma_mpi_parts_init(vkrdma_mpi_parts_t *parts,
                                   const vkrdma_mpi_layout_t *layout);

void vkrdma_mpi_parts_cleanup(vkrdma_mpi_parts_t *parts);

/* Check each row that is on a device; UCS_ERR_NO_ELEM if none is. */
ucs_status_t
vkrdma_mpi_parts_check(const vkrdma_mpi_parts_t *parts, const void *base);

/* Copy the first "limit" bytes of the data; never to a gap of the buffer's. */
ucs_status_t vkrdma_mpi_parts_copy(const vkrdma_mpi_parts_t *parts,
                                   const vkrdma_mpi_transfer_t *transfer,
                                   size_t limit);

/* UCS_ERR_NO_ELEM for host memory. A bad range is logged. */
ucs_status_t vkrdma_mpi_check_range(const void *address, size_t length);

#endif
