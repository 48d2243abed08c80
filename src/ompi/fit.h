/*
 * MPI lets the receiving side of a one-sided call be longer than the data.
 * osc/ucx goes by whichever side suits it, and so runs off the end of the
 * shorter one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_FIT_H_
#define VKRDMA_MPI_FIT_H_

#include "mpi/call.h"

/* One of the buffers of a one-sided call. */
typedef struct vkrdma_mpi_side {
    const void *base; /* NULL for the target */
    int count;
    MPI_Datatype type;
    MPI_Datatype made; /* By vkrdma_mpi_fit(), or NULL */
} vkrdma_mpi_side_t;

/* For a side whose type is usable. */
static inline size_t vkrdma_mpi_side_size(const vkrdma_mpi_side_t *side)
{
    return side->count * side->type->super.size;
}

/* Cut "to" down to as much data as "from" has. If that ends within an element,
 * the new type consists of "unit". Returns an error that has been raised. */
int vkrdma_mpi_fit(const vkrdma_mpi_site_t *site, const vkrdma_mpi_side_t *from,
                   vkrdma_mpi_side_t *to, MPI_Datatype unit);

/* Once MPI has been given the side. */
void vkrdma_mpi_side_cleanup(vkrdma_mpi_side_t *side);

#endif
