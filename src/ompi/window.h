/*
 * What the wrappers ask of Open MPI's one-sided components.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_OMPI_WINDOW_H_
#define VKRDMA_OMPI_WINDOW_H_

#include "mpi/call.h"

/* Whether a window is not of osc/ucx, and so takes only host buffers. */
int vkrdma_mpi_window_is_foreign(MPI_Win win);

/* Whether an accumulate call has done with its buffers when it returns. */
int vkrdma_mpi_window_accumulates_at_once(MPI_Win win);

void vkrdma_mpi_window_cleanup(void);

#endif
