/*
 * Work that waits for a later call, by the request, window or file it needs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_PENDING_H_
#define VKRDMA_MPI_PENDING_H_

#include "call.h"

extern atomic_size_t vkrdma_mpi_pending_count;

void vkrdma_mpi_pending_add(vkrdma_mpi_work_t *work);

/* The work of a request, or NULL. */
vkrdma_mpi_work_t *vkrdma_mpi_pending_find(const void *key);

/* Remove a key's work up to a serial number, for one target or MPI_ANY_SOURCE.
 * Returns it as a list, oldest first. */
vkrdma_mpi_work_t *
vkrdma_mpi_pending_take(const void *key, int target, uint64_t serial);

/* Free the work that the program never completed. */
void vkrdma_mpi_pending_cleanup(void);

#endif
