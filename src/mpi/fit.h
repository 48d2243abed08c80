/*
 * MPI lets the receiving side of a one-sided call be longer than the data. Over
 * UCX, both MPIs go by whichever side suits them, and so run off the end of the
 * shorter one, on host buffers too.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_FIT_H_
#define VKRDMA_MPI_FIT_H_

#include "call.h"

/* One of the buffers of a one-sided call. */
typedef struct vkrdma_mpi_side {
    const void *base; /* NULL for the target */
    MPI_Count count;
    MPI_Datatype type;
    MPI_Datatype made; /* By vkrdma_mpi_fit(), if any */
} vkrdma_mpi_side_t;

/* For a side whose type is usable. */
static inline size_t vkrdma_mpi_side_size(const vkrdma_mpi_side_t *side)
{
    return side->count * vkrdma_mpi_type_size(side->type);
}

/* Cut "to" down to as much data as "from" has. If that ends within an element,
 * the new type consists of "unit". Returns an error that has been raised. */
int vkrdma_mpi_fit(const vkrdma_mpi_site_t *site, const vkrdma_mpi_side_t *from,
                   vkrdma_mpi_side_t *to, MPI_Datatype unit);

/* Once MPI has been given the side. */
void vkrdma_mpi_side_cleanup(vkrdma_mpi_side_t *side);

/* Put puts and gets that do so in the place of MPI's in vkrdma_mpi_real. */
void vkrdma_mpi_fit_install(void);

#endif
