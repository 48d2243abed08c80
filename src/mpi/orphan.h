/*
 * Requests with stand-ins that the program freed while they were active.
 * Each MPI has its own orphan.c.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_ORPHAN_H_
#define VKRDMA_MPI_ORPHAN_H_

#include "call.h"

/* Take over an active request and its work, which is no longer pending. */
void vkrdma_mpi_orphan_adopt(vkrdma_mpi_work_t *work);

/* MPI_Request_free() of a request that has no work. */
int vkrdma_mpi_orphan_free(MPI_Request *request);

/* Give every request back to MPI, before its transports end. */
void vkrdma_mpi_orphan_release_all(void);

/* After they have, free the stand-ins of those that never completed. */
void vkrdma_mpi_orphan_cleanup(void);

#endif
