/*
 * Calls whose strided data the library copies from end to end, with no
 * stand-in. Each sets the call's status, and its counts to 0, if it has done
 * the work.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_ACCESS_H_
#define VKRDMA_MPI_ACCESS_H_

#include "mpi/call.h"

typedef struct vkrdma_mpi_data {
    const void *base; /* Or a displacement in a window */
    int *count_p;
    MPI_Datatype type;
} vkrdma_mpi_data_t;

/* MPI_Pack or MPI_Unpack of GPU memory. */
void vkrdma_mpi_access_pack(vkrdma_mpi_call_t *call, vkrdma_mpi_role_t role,
                            vkrdma_mpi_data_t data, const void *packed,
                            int size, int *position);

/* Give each rank of a new window the keys to the others' GPU memory. */
int vkrdma_mpi_access_expose(MPI_Win win, MPI_Comm comm, const void *base,
                             MPI_Aint size, int unit);

/* A put or a get, for which Open MPI would make a copy for each of the target's
 * blocks. "role" is the origin's. Returns an error that has been raised. */
int vkrdma_mpi_access_window(vkrdma_mpi_call_t *call, vkrdma_mpi_role_t role,
                             vkrdma_mpi_data_t origin, int rank,
                             vkrdma_mpi_data_t target);

#endif
