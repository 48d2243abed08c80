/*
 * libvkrdma_openmpi, for bindings that take every call from the handle of one
 * library. It has no code: a look-up in it goes on to the libraries that it
 * needs, which are libvkrdma_mpi and then Open MPI's.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/hooks.h"

#include <stdlib.h>

/* A linker may drop a library that nothing refers to. The start-up code of any
 * shared library uses libc, but only by weak symbols. */
static const struct {
    __typeof__(vkrdma_mpi_attach) *of_wrappers;
    __typeof__(PMPI_Init) *of_mpi;
    __typeof__(abort) *of_libc;
} vkrdma_mpi_needed
        __attribute__((used)) = {vkrdma_mpi_attach, PMPI_Init, abort};
