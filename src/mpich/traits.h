/*
 * MPICH's part of mpi/native.h. Beside MPI's own calls it relies only on the
 * bits of a handle, which are part of MPICH's ABI.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPICH_TRAITS_H_
#define VKRDMA_MPICH_TRAITS_H_

#include <mpi.h>

#include <stddef.h>
#include <stdint.h>

#define VKRDMA_MPI_KNOWS_GPUS       0
#define VKRDMA_MPI_HAS_LARGE_COUNTS 1

/* A null handle has only the bits that tell the kind of object. */
#define VKRDMA_MPICH_IS_A(_handle, _null) \
    (((uintptr_t)(_handle)&0x3c000000) == (_null))
#define VKRDMA_MPICH_IS_BUILT_IN(_handle) (((unsigned)(_handle) >> 30) == 1)

/* clang-format off */
#define VKRDMA_MPI_KIND_OF(_object) \
    _Generic((_object), MPI_File: VKRDMA_MPI_ON_FILE, \
             default: VKRDMA_MPICH_IS_A(_object, MPI_WIN_NULL) ? \
                      VKRDMA_MPI_ON_WIN : VKRDMA_MPI_ON_COMM)
/* clang-format on */

static inline int vkrdma_mpi_type_is_basic(MPI_Datatype type)
{
    return VKRDMA_MPICH_IS_A(type, MPI_DATATYPE_NULL) &&
           VKRDMA_MPICH_IS_BUILT_IN(type);
}

static inline int vkrdma_mpi_type_has_runs(MPI_Datatype type)
{
    return !vkrdma_mpi_type_is_basic(type);
}

int vkrdma_mpi_type_is_usable(MPI_Datatype type);
int vkrdma_mpi_type_is_dense(MPI_Datatype type);
size_t vkrdma_mpi_type_size(MPI_Datatype type);
MPI_Aint vkrdma_mpi_extent(MPI_Datatype type);
void vkrdma_mpi_type_bounds(MPI_Datatype type, MPI_Aint *low_p,
                            MPI_Aint *high_p);

size_t vkrdma_mpi_received(const MPI_Status *status);
int vkrdma_mpi_peek(MPI_Request request, int *done_p, MPI_Status *status);

#endif
