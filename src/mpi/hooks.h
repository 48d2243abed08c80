/*
 * The interface between the preloaded library, which holds MPI's symbols, and
 * the module that holds the wrappers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_HOOKS_H_
#define VKRDMA_MPI_HOOKS_H_

#include <mpi.h>

#define VKRDMA_MPI_EXPORT __attribute__((visibility("default")))

/* Elements of arrays, which are const in some MPIs' prototypes. */
#if !defined(MPICH_NUMVERSION)
#define VKRDMA_MPI_PARTITION int
#elif MPICH_NUMVERSION < 50000000
#define VKRDMA_MPI_PARTITION const int
#define VKRDMA_MPI_PEEKED    MPI_Request
#else
#define VKRDMA_MPI_PARTITION const int
#define VKRDMA_MPI_PEEKED    const MPI_Request
#endif

typedef struct vkrdma_mpi_table {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define VKRDMA_MPI_CALL(_name, ...) __typeof__(PMPI_##_name) *_name;
#include "calls.inc"
#undef VKRDMA_MPI_CALL
    int (*takes_cuda)(void); /* Only the wrappers have it */
} vkrdma_mpi_table_t;

/*
 * Fill *real with the MPI library's functions, and route the calls to
 * "wrappers", or straight to the library again if that is NULL. Returns 0 if
 * the caller is of another release.
 */
VKRDMA_MPI_EXPORT int vkrdma_mpi_attach(const char *version,
                                        const vkrdma_mpi_table_t *wrappers,
                                        vkrdma_mpi_table_t *real);

/* A function of the MPI library's, or NULL. Each preloaded library has its own
 * way to find it. */
void *vkrdma_mpi_find(const char *name);

VKRDMA_MPI_EXPORT int MPIX_Query_cuda_support(void);

#endif
