/*
 * What the words of mpi/calls.def mean under MPICH. It does not know GPU
 * memory, so every buffer but that of a message through UCX gets a stand-in on
 * the host.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPICH_WORDS_H_
#define VKRDMA_MPICH_WORDS_H_

#include "job.h"

#define VKRDMA_MPI_WITH(_rank) \
    (vkrdma_mpich_reaches(comm, _rank) ? VKRDMA_MPI_MESSAGE : VKRDMA_MPI_ALWAYS)
#define VKRDMA_MPI_COPIED     VKRDMA_MPI_ALWAYS
#define VKRDMA_MPI_PACKING    VKRDMA_MPI_ALWAYS
#define VKRDMA_MPI_UNLESS_BUF VKRDMA_MPI_ALWAYS
#define VKRDMA_MPI_IF_FOREIGN VKRDMA_MPI_ALWAYS

/* The status of MPI_Isendrecv does not tell how much has arrived. */
#define VKRDMA_MPI_RECEIVE_PAIRED VKRDMA_MPI_UPDATE

#define ACCUMULATES_AT_ONCE(_win) 0
#define PACK_EXTERNAL_SIZE        vkrdma_mpich_external_size

/* The library makes no copy from end to end here. */
#define PACK(_role)   (void)0
#define ACCESS(_role) (void)0

static inline void
vkrdma_mpich_external_size(const char *datarep, MPI_Count count,
                           MPI_Datatype type, MPI_Aint *size_p)
{
    MPI_Count size = *size_p;

    PMPI_Pack_external_size_c(datarep, count, type, &size);
    *size_p = size;
}

#endif
