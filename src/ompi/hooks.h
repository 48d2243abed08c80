/*
 * The interface between the preloaded library, which holds MPI's symbols, and
 * the accelerator component, which holds the wrappers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_HOOKS_H_
#define VKRDMA_MPI_HOOKS_H_

#include <mpi.h>

#define VKRDMA_MPI_EXPORT __attribute__((visibility("default")))

typedef struct vkrdma_mpi_table {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define VKRDMA_MPI_CALL(_name, ...) __typeof__(PMPI_##_name) *_name;
#include "calls.inc"
#undef VKRDMA_MPI_CALL
} vkrdma_mpi_table_t;

/*
 * Fill *real with the MPI library's functions, and route the calls to
 * "wrappers", or straight to the library again if that is NULL. Returns 0 if
 * the caller is of another release.
 */
VKRDMA_MPI_EXPORT int vkrdma_mpi_attach(const char *version,
                                        const vkrdma_mpi_table_t *wrappers,
                                        vkrdma_mpi_table_t *real);

/* Have "report" told of each range that mremap() is about to replace. */
VKRDMA_MPI_EXPORT void
vkrdma_mpi_watch_remap(void (*report)(void *address, size_t length));

#endif
