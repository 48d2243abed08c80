/*
 * Part of the preloaded library: it finds the functions that it stands ahead
 * of.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/hooks.h"
#include "preload/next.h"

/* One-process stand-ins for MPI have no PMPI names. */
void *vkrdma_mpi_find(const char *name)
{
    void *symbol = vkrdma_preload_next(name);

    return ((symbol == NULL) && (*name == 'P')) ?
                   vkrdma_preload_next(name + 1) :
                   symbol;
}
