/*
 * Vulkan memory for packed messages and partial results. It is kept for reuse,
 * since allocating it, and a peer's import of it, cost more than a message.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_SCRATCH_H_
#define VKRDMA_MPI_SCRATCH_H_

#include "base/base.h"

typedef struct vkrdma_mpi_scratch {
    void *address;
    size_t length;
    uint8_t uuid[VKRDMA_UUID_SIZE];
    ucs_list_link_t link;
} vkrdma_mpi_scratch_t;

/* On the GPU of the memory at "near"; NULL if there is none to have, or
 * if too much is in use. */
vkrdma_mpi_scratch_t *vkrdma_mpi_scratch_get(const void *near, size_t length);

void vkrdma_mpi_scratch_put(vkrdma_mpi_scratch_t *scratch);

/* Free what is not in use. */
void vkrdma_mpi_scratch_cleanup(void);

#endif
