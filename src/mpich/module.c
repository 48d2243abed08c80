/*
 * The start and the end of the wrappers under MPICH.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "module.h"

#include "job.h"

#include "mpi/fit.h"
#include "mpi/host.h"
#include "mpi/orphan.h"

static int vkrdma_mpich_begin(__typeof__(vkrdma_mpi_attach) *attach)
{
    vkrdma_mpich_job_begin();
    if (vkrdma_mpi_real.Send != NULL) {
        return 1;
    } else if (!attach(VKRDMA_MPI_VERSION, &vkrdma_mpi_wrappers,
                       &vkrdma_mpi_real)) {
        return 0;
    }

    vkrdma_mpi_fit_install();
    return 1;
}

/* The wrappers stay, and so does pending work: a session may outlast this. */
static int vkrdma_mpich_finalize(int (*real)(void))
{
    int result;

    vkrdma_mpi_orphan_release_all();
    vkrdma_mpich_job_end();
    result = real();
    vkrdma_mpi_orphan_cleanup();
    vkrdma_scratch_cleanup();
    vkrdma_mpi_host_cleanup();
    return result;
}

const vkrdma_mpich_module_t vkrdma_mpich_module =
        {.begin = vkrdma_mpich_begin, .finalize = vkrdma_mpich_finalize};
