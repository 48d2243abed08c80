/*
 * Open MPI's inline part of mpi/native.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_OMPI_TRAITS_H_
#define VKRDMA_OMPI_TRAITS_H_

#include <ompi_config.h>

#include <ompi/datatype/ompi_datatype.h>

#define VKRDMA_MPI_KNOWS_GPUS       1
#define VKRDMA_MPI_HAS_LARGE_COUNTS 0

/* clang-format off */
#define VKRDMA_MPI_KIND_OF(_object) \
    _Generic((_object), MPI_Comm: VKRDMA_MPI_ON_COMM, \
             MPI_Win: VKRDMA_MPI_ON_WIN, MPI_File: VKRDMA_MPI_ON_FILE)
/* clang-format on */

#define vkrdma_mpi_peek vkrdma_mpi_real.Request_get_status

static inline int vkrdma_mpi_type_is_usable(MPI_Datatype type)
{
    return (type != NULL) && (type != MPI_DATATYPE_NULL) &&
           ompi_datatype_is_committed(type);
}

static inline MPI_Aint vkrdma_mpi_extent(MPI_Datatype type)
{
    return type->super.ub - type->super.lb;
}

static inline size_t vkrdma_mpi_type_size(MPI_Datatype type)
{
    return type->super.size;
}

static inline void
vkrdma_mpi_type_bounds(MPI_Datatype type, MPI_Aint *low_p, MPI_Aint *high_p)
{
    *low_p  = type->super.true_lb;
    *high_p = type->super.true_ub;
}

static inline int vkrdma_mpi_type_is_basic(MPI_Datatype type)
{
    return (type != NULL) && ompi_datatype_is_predefined(type);
}

static inline int vkrdma_mpi_type_is_dense(MPI_Datatype type)
{
    const int flags = OPAL_DATATYPE_FLAG_CONTIGUOUS |
                      OPAL_DATATYPE_FLAG_NO_GAPS;

    return ((type->super.flags & flags) == flags) && (type->super.lb == 0) &&
           (type->super.true_lb == 0);
}

static inline int vkrdma_mpi_type_has_runs(MPI_Datatype type)
{
    return type->super.desc.used > 1;
}

/* From the fields, since MPI's calls refuse to run once it is ending. */
static inline size_t vkrdma_mpi_received(const MPI_Status *status)
{
    return status->_cancelled ? 0 : status->_ucount;
}

#endif
