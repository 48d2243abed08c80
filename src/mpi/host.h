/*
 * Host memory for stand-ins. It is kept for reuse: new pages must be faulted in
 * and pinned, which costs several times as much as the copy that fills them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_HOST_H_
#define VKRDMA_MPI_HOST_H_

#include <stddef.h>

#define VKRDMA_MPI_HOST_ALIGNMENT 64

/* At least "length" bytes, or NULL. *capacity_p tells how many. */
void *vkrdma_mpi_host_get(size_t length, size_t *capacity_p);

void vkrdma_mpi_host_put(void *address, size_t capacity);

/* Free what is not in use. */
void vkrdma_mpi_host_cleanup(void);

#endif
