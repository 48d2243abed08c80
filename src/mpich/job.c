/*
 * MPICH copies with the CPU in all but its UCX netmod. So a GPU address goes
 * only to that, and only if MPICH's shared memory is off.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include "preload/mpich.h"

#include <string.h>
#include <strings.h>

#define VKRDMA_MPICH_VALUE_MAX 1024

MPI_Comm vkrdma_mpich_quiet = MPI_COMM_NULL;

static atomic_int vkrdma_mpich_on_ucx;

/* Read a control variable, which has several names in the environment. */
static int vkrdma_mpich_read(const char *name, void *value, int capacity)
{
    MPI_T_cvar_handle handle;
    int index, count, found;

    if ((PMPI_T_cvar_get_index(name, &index) != MPI_SUCCESS) ||
        (PMPI_T_cvar_handle_alloc(index, NULL, &handle, &count) !=
         MPI_SUCCESS)) {
        return 0;
    }

    found = (count <= capacity) &&
            (PMPI_T_cvar_read(handle, value) == MPI_SUCCESS);
    PMPI_T_cvar_handle_free(&handle);
    return found;
}

/* With no netmod named, MPICH takes the first of its list. */
static int vkrdma_mpich_netmod_is_ucx(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    char netmod[VKRDMA_MPICH_VALUE_MAX];
    int length;

    if (!vkrdma_mpich_read(VKRDMA_MPICH_NETMOD, netmod, sizeof(netmod))) {
        return 0;
    } else if (*netmod != '\0') {
        return strcasecmp(netmod, "ucx") == 0;
    }

    PMPI_Get_library_version(version, &length);
    return strstr(version, "ch4:ucx") != NULL;
}

/* There is no MPI_T_finalize(), which would free variables that MPICH uses. */
static void vkrdma_mpich_survey(void)
{
    int no_local = 0, provided;

    if (PMPI_T_init_thread(MPI_THREAD_MULTIPLE, &provided) == MPI_SUCCESS) {
        vkrdma_mpich_read(VKRDMA_MPICH_NO_LOCAL, &no_local, 1);
        vkrdma_mpich_on_ucx = no_local && vkrdma_mpich_netmod_is_ucx();
    }

    if (!vkrdma_mpich_on_ucx) {
        vkrdma_diag("MPICH does not leave its messages to UCX, so GPU buffers "
                    "go through the host: set " VKRDMA_MPICH_NETMOD
                    "=ucx and " VKRDMA_MPICH_NO_LOCAL "=1 for zero-copy");
    }
}

void vkrdma_mpich_job_begin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int initialized, finalized;

    pthread_once(&once, vkrdma_mpich_survey);
    PMPI_Initialized(&initialized);
    PMPI_Finalized(&finalized);
    if (initialized && !finalized && (vkrdma_mpich_quiet == MPI_COMM_NULL) &&
        (PMPI_Comm_dup(MPI_COMM_SELF, &vkrdma_mpich_quiet) == MPI_SUCCESS)) {
        PMPI_Comm_set_errhandler(vkrdma_mpich_quiet, MPI_ERRORS_RETURN);
    }
}

void vkrdma_mpich_job_end(void)
{
    if (vkrdma_mpich_quiet != MPI_COMM_NULL) {
        PMPI_Comm_free(&vkrdma_mpich_quiet);
    }
}

int vkrdma_mpi_job_runs_on_ucx(void)
{
    return vkrdma_mpich_on_ucx;
}

int vkrdma_mpi_job_has_foreign_collectives(void)
{
    return 0; /* No collective of MPICH's gets a GPU address */
}

/* A process's messages to itself still go by shared memory, and a receive from
 * any source may match one. */
int vkrdma_mpich_reaches(MPI_Comm comm, int rank)
{
    int inter = 0, own = rank;

    if (!vkrdma_mpich_on_ucx || (rank < 0) ||
        !vkrdma_mpich_comm_is_usable(comm)) {
        return 0;
    }

    PMPI_Comm_rank(comm, &own);
    if (rank == own) {
        PMPI_Comm_test_inter(comm, &inter);
    }
    return (rank != own) || inter;
}
