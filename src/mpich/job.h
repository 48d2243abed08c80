/*
 * Which messages of this job MPICH hands to UCX untouched.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPICH_JOB_H_
#define VKRDMA_MPICH_JOB_H_

#include "mpi/layout.h"

/* This process alone, with errors returned. Null outside MPI_Init's world. */
extern MPI_Comm vkrdma_mpich_quiet;

/* Each time that MPICH has started, and before MPI_Finalize. */
void vkrdma_mpich_job_begin(void);
void vkrdma_mpich_job_end(void);

/* Whether a message to or from a rank may be given a GPU address. */
int vkrdma_mpich_reaches(MPI_Comm comm, int rank);

static inline int vkrdma_mpich_comm_is_usable(MPI_Comm comm)
{
    return VKRDMA_MPICH_IS_A(comm, MPI_COMM_NULL) && (comm != MPI_COMM_NULL);
}

#endif
