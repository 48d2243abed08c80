/*
 * libvkrdma_openmpi, for bindings that take every call from the handle of one
 * library. It has no code: a look-up in it goes on to the libraries that it
 * needs, which are libvkrdma_mpi and then Open MPI's.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/hooks.h"

/* A linker may drop a library that nothing refers to. */
static const struct {
    __typeof__(vkrdma_mpi_attach) *of_wrappers;
    __typeof__(PMPI_Init) *of_mpi;
} vkrdma_mpi_needed __attribute__((used)) = {vkrdma_mpi_attach, PMPI_Init};
