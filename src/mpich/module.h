/*
 * What the preloaded library calls in the module that holds the wrappers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPICH_MODULE_H_
#define VKRDMA_MPICH_MODULE_H_

#include "mpi/hooks.h"

typedef struct vkrdma_mpich_module {
    /* After each start of MPI. Returns 0 if "attach" does. */
    int (*begin)(__typeof__(vkrdma_mpi_attach) *attach);

    /* It stands around MPICH's own MPI_Finalize. */
    int (*finalize)(int (*real)(void));
} vkrdma_mpich_module_t;

extern VKRDMA_MPI_EXPORT const vkrdma_mpich_module_t vkrdma_mpich_module;

#endif
