/*
 * The coll component "vkrdma". It stands above all others on every
 * communicator, and gives them only buffers that they can take. Open MPI finds
 * it by a link to the accelerator's module.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "entries.h"
#include "request.h"

#include "../accelerator.h"
#include "../job.h"

#include <ompi/mca/coll/base/base.h>

#include <stdlib.h>
#include <string.h>

/* The highest that Open MPI has */
#define VKRDMA_COLL_PRIORITY 100

#define VKRDMA_COLL_SIZE_OF(_class) (OBJ_CLASS(_class)->cls_sizeof)

static int vkrdma_coll_open(void)
{
    if (opal_accelerator.check_addr != vkrdma_accel_module.check_addr) {
        return OMPI_ERR_NOT_AVAILABLE;
    }

    if ((VKRDMA_COLL_SIZE_OF(ompi_communicator_t) !=
         sizeof(ompi_communicator_t)) ||
        (VKRDMA_COLL_SIZE_OF(ompi_coll_base_nbc_request_t) >
         sizeof(ompi_coll_base_nbc_request_t)) ||
        (VKRDMA_COLL_SIZE_OF(mca_coll_base_module_t) <
         sizeof(mca_coll_base_module_t)) ||
        (VKRDMA_COLL_SIZE_OF(mca_coll_base_module_t) >
         offsetof(vkrdma_coll_module_t, lower))) {
        vkrdma_error(
                "the coll component was built for an Open MPI of another "
                "release or configuration, so collectives cannot take GPU "
                "buffers: build with this one's headers (--with-ompi-src)");
        return OMPI_ERR_NOT_AVAILABLE;
    }

    vkrdma_mpi_job_announce(VKRDMA_MPI_PART_COLL);
    return OMPI_SUCCESS;
}

static int vkrdma_coll_component_close(void)
{
    vkrdma_coll_request_cleanup();
    return OMPI_SUCCESS;
}

/* Users give UCC and others the highest priority too, and the order of equals
 * is left to chance. */
static int vkrdma_coll_init_query(bool progress_threads, bool mpi_threads)
{
    mca_base_component_list_item_t *item;
    int *priority;

    OPAL_LIST_FOREACH(item, &ompi_coll_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        priority = (int *)vkrdma_mpi_parameter(
                "coll", item->cli_component->mca_component_name, "priority");
        if ((priority != NULL) && (*priority >= VKRDMA_COLL_PRIORITY)) {
            *priority = VKRDMA_COLL_PRIORITY - 1;
        }
    }
    return OMPI_SUCCESS;
}

/* Modules are enabled from the lowest up, and the communicator holds them all.
 */
static int vkrdma_coll_enable(mca_coll_base_module_t *super, MPI_Comm comm)
{
    vkrdma_coll_module_t *module = (vkrdma_coll_module_t *)super;

    module->comm = comm;
    module->rank = ompi_comm_rank(comm);
    module->size = ompi_comm_size(comm);
    memcpy(&module->lower, comm->c_coll,
           ucs_offsetof(mca_coll_base_comm_coll_t, coll_reduce_local_module) +
                   sizeof(void *));
    vkrdma_coll_entries_install(module);
    return OMPI_SUCCESS;
}

static int vkrdma_coll_disable(mca_coll_base_module_t *super, MPI_Comm comm)
{
    super->coll_module_disable = NULL; /* It would be called for each entry */
    vkrdma_coll_entries_disable((vkrdma_coll_module_t *)super);
    return OMPI_SUCCESS;
}

static mca_coll_base_module_t *
vkrdma_coll_comm_query(MPI_Comm comm, int *priority_p)
{
    vkrdma_coll_module_t *module = calloc(1, sizeof(*module));

    if (module == NULL) {
        return NULL;
    }

    OBJ_CONSTRUCT(&module->super, mca_coll_base_module_t);
    module->super.coll_module_enable  = vkrdma_coll_enable;
    module->super.coll_module_disable = vkrdma_coll_disable;
    *priority_p                       = VKRDMA_COLL_PRIORITY;
    return &module->super;
}

VKRDMA_MPI_EXPORT mca_coll_base_component_t mca_coll_vkrdma_component = {
        .collm_version    = {MCA_COLL_BASE_VERSION_2_4_0,
                             .mca_component_name = "vkrdma",
                             MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION,
                                                   OMPI_MINOR_VERSION,
                                                   OMPI_RELEASE_VERSION),
                             .mca_open_component  = vkrdma_coll_open,
                             .mca_close_component = vkrdma_coll_component_close},
        .collm_init_query = vkrdma_coll_init_query,
        .collm_comm_query = vkrdma_coll_comm_query};
