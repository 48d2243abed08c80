/*
 * What kind of job this is: the components that Open MPI runs on, and which
 * ranks have the wrappers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_JOB_H_
#define VKRDMA_MPI_JOB_H_

#include "layout.h"

/* Whether point-to-point calls go through UCX. */
int vkrdma_mpi_job_runs_on_ucx(void);

/* Whether HCOLL or UCC is on. They touch a Vulkan address with the CPU. */
int vkrdma_mpi_job_has_foreign_collectives(void);

/* Whether a Boolean parameter of osc/ucx is true. */
int vkrdma_mpi_job_osc_has(const char *parameter);

/* Tell the other ranks that this one has the wrappers. Open MPI must have
 * started PMIx, and have yet to exchange the ranks' data. */
void vkrdma_mpi_job_announce(void);

/* Whether every rank of a communicator is known to have the wrappers, so that
 * they can add a collective call. It is local, yet all get the same answer. */
int vkrdma_mpi_job_all_wrapped(MPI_Comm comm);

void vkrdma_mpi_job_cleanup(void);

#endif
