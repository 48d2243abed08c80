/*
 * The hook component "vkrdma". An accelerator starts before PMIx and the
 * transports, and ends after them; this is called in between. Open MPI finds it
 * by a link to the accelerator's module, so the two share their variables.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/job.h"
#include "coll/request.h"
#include "handles.h"
#include "job.h"
#include "mpi/orphan.h"

#include <ompi/mca/hook/hook.h>

static int vkrdma_mpi_hook_open(void)
{
    if (vkrdma_mpi_real.Send == NULL) {
        return OMPI_ERR_NOT_AVAILABLE; /* There are no wrappers */
    }

    vkrdma_mpi_job_announce(VKRDMA_MPI_PART_WRAPPERS);
    return OMPI_SUCCESS;
}

static void vkrdma_mpi_hook_ending(void *unused)
{
    vkrdma_coll_request_cleanup();
    vkrdma_mpi_orphan_release_all();
}

/* Open MPI cleans up in reverse order, and the transports have started. */
static void
vkrdma_mpi_hook_started(int argc, char **argv, int requested, int *provided)
{
    opal_finalize_register_cleanup(vkrdma_mpi_hook_ending);
}

/* The module cannot tell this of a rank that was the first to connect. */
static void
vkrdma_mpi_hook_ready(int argc, char **argv, int requested, int *provided)
{
    vkrdma_job_has_plugin = vkrdma_mpi_job_all_have(MPI_COMM_WORLD,
                                                    VKRDMA_MPI_PART_WRAPPERS);
}

VKRDMA_MPI_EXPORT ompi_hook_base_component_t mca_hook_vkrdma_component = {
        .hookm_version                = {OMPI_HOOK_BASE_VERSION_1_0_0,
                                         .mca_component_name = "vkrdma",
                                         MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION,
                                                               OMPI_MINOR_VERSION,
                                                               OMPI_RELEASE_VERSION),
                                         .mca_open_component = vkrdma_mpi_hook_open},
        .hookm_mpi_init_top_post_opal = vkrdma_mpi_hook_started,
        .hookm_mpi_init_bottom        = vkrdma_mpi_hook_ready};
