/*
 * Ways around faults of Open MPI's UCX components. Host buffers meet them too,
 * but it is vkrdma-run that selects those components.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_WORKAROUND_H_
#define VKRDMA_MPI_WORKAROUND_H_

#include "mpi/call.h"

/* Put the workarounds in the place of MPI's own in vkrdma_mpi_real. They are
 * below the wrappers, and so see a stand-in as they see any host buffer. */
void vkrdma_mpi_workaround_install(void);

/* Before a collective whose two buffers may have different types. */
void vkrdma_mpi_prepare_conversion(const vkrdma_mpi_layout_t *sent);

/* Whether osc/ucx would add two values of this type as integers, wrongly. */
int vkrdma_mpi_atomic_sum_is_wrong(MPI_Datatype type, MPI_Op op);

#endif
