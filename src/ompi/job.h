/*
 * What kind of job this is: the components that Open MPI runs on, and which
 * ranks have which part of the plugin.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_JOB_H_
#define VKRDMA_MPI_JOB_H_

#include "mpi/layout.h"

typedef enum {
    VKRDMA_MPI_PART_WRAPPERS,
    VKRDMA_MPI_PART_COLL,
    VKRDMA_MPI_PART_LAST
} vkrdma_mpi_service_t;

/* Where a parameter's value is; NULL if the component is not loaded. */
const void *vkrdma_mpi_parameter(const char *framework, const char *component,
                                 const char *name);

/* Whether a Boolean parameter of osc/ucx is true. */
int vkrdma_mpi_job_osc_has(const char *parameter);

/* Tell the other ranks that this one has a part. Open MPI must have
 * started PMIx, and have yet to exchange the ranks' data. */
void vkrdma_mpi_job_announce(vkrdma_mpi_service_t part);

/* Whether every rank of a communicator is known to have a part, so that
 * they can add a collective call. It is local, yet all get the same answer. */
int vkrdma_mpi_job_all_have(MPI_Comm comm, vkrdma_mpi_service_t part);

void vkrdma_mpi_job_cleanup(void);

#endif
