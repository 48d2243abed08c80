/*
 * How the component hears of mremap() from the preloaded library.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_OMPI_REMAP_H_
#define VKRDMA_OMPI_REMAP_H_

#include "mpi/hooks.h"

#include <stddef.h>

/* Have "report" told of each range that mremap() is about to replace. */
VKRDMA_MPI_EXPORT void
vkrdma_mpi_watch_remap(void (*report)(void *address, size_t length));

#endif
