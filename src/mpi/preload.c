/*
 * The preloaded library: it takes the calls of calls.def and hands them on. It
 * needs only libc, so it is inert in a program without MPI, and works when MPI
 * is loaded later. It takes the PMPI names too, as those are what Fortran
 * bindings and preloaded profilers call.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "hooks.h"

#include <stdio.h>
#include <string.h>

static vkrdma_mpi_table_t vkrdma_mpi_active;

static int vkrdma_mpi_missing(const char *name)
{
    fprintf(stderr, "vk_rdma: %s was called, and no loaded library has it\n",
            name);
    return MPI_ERR_UNSUPPORTED_OPERATION;
}

/* The exchange leaves a wrapper that has been attached meanwhile. */
#define VKRDMA_MPI_CALL(_name, _form, _object, _target, _params, _args, ...) \
    VKRDMA_MPI_EXPORT int PMPI_##_name _params \
    { \
        __typeof__(PMPI_##_name) *none = NULL; \
        __typeof__(PMPI_##_name) *next = \
                __atomic_load_n(&vkrdma_mpi_active._name, __ATOMIC_ACQUIRE); \
\
        if (__builtin_expect(next == NULL, 0)) { \
            next = vkrdma_mpi_find("PMPI_" #_name); \
            if (next == NULL) { \
                return vkrdma_mpi_missing("MPI_" #_name); \
            } \
            __atomic_compare_exchange_n(&vkrdma_mpi_active._name, &none, next, \
                                        0, __ATOMIC_RELEASE, \
                                        __ATOMIC_RELAXED); \
        } \
        return next _args; \
    } \
    VKRDMA_MPI_EXPORT int MPI_##_name _params \
            __attribute__((alias("PMPI_" #_name)));
#include "calls.inc"
#undef VKRDMA_MPI_CALL

/* MPI itself answers for its own support of CUDA, which is not in use. */
int MPIX_Query_cuda_support(void)
{
    int (*query)(void) = __atomic_load_n(&vkrdma_mpi_active.takes_cuda,
                                         __ATOMIC_ACQUIRE);

    if (query == NULL) {
        query = vkrdma_mpi_find("MPIX_Query_cuda_support");
    }
    return (query != NULL) && query();
}

int vkrdma_mpi_attach(const char *version, const vkrdma_mpi_table_t *wrappers,
                      vkrdma_mpi_table_t *real)
{
    if (strcmp(version, VKRDMA_MPI_VERSION) != 0) {
        return 0;
    }

#define VKRDMA_MPI_CALL(_name, ...) \
    real->_name = vkrdma_mpi_find("PMPI_" #_name);
#include "calls.inc"
#undef VKRDMA_MPI_CALL

    wrappers = (wrappers != NULL) ? wrappers : real;

#define VKRDMA_MPI_CALL(_name, ...) \
    __atomic_store_n(&vkrdma_mpi_active._name, wrappers->_name, \
                     __ATOMIC_RELEASE);
#include "calls.inc"
#undef VKRDMA_MPI_CALL

    __atomic_store_n(&vkrdma_mpi_active.takes_cuda, wrappers->takes_cuda,
                     __ATOMIC_RELEASE);
    return 1;
}
