/*
 * Reads Open MPI's parameters, and what the other ranks have left with PMIx.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include "handles.h"

#include <opal/mca/base/mca_base_var.h>

#include <string.h>

/* Packages leave out files that the headers of these need. The last is the
 * first member of Open MPI's variable. */
extern bool opal_pmix_base_async_modex;
extern bool opal_pmix_collect_all_data;
extern const mca_base_component_t mca_pml_base_selected_component;

static const char *const vkrdma_mpi_keys[] = {
        [VKRDMA_MPI_PART_WRAPPERS] = "vkrdma.wrapped",
        [VKRDMA_MPI_PART_COLL]     = "vkrdma.coll.1"};

static int vkrdma_mpi_announced[VKRDMA_MPI_PART_LAST];
static atomic_int vkrdma_mpi_foreign_collectives = -1;

int vkrdma_mpi_job_runs_on_ucx(void)
{
    return !strcmp(mca_pml_base_selected_component.mca_component_name, "ucx");
}

const void *vkrdma_mpi_parameter(const char *framework, const char *component,
                                 const char *name)
{
    int index         = mca_base_var_find("ompi", framework, component, name);
    const void *value = NULL;

    if (index >= 0) {
        mca_base_var_get_value(index, &value, NULL, NULL);
    }
    return value;
}

static int vkrdma_mpi_coll_is_on(const char *component)
{
    const int *enable = vkrdma_mpi_parameter("coll", component, "enable");

    return (enable != NULL) && (*enable != 0);
}

int vkrdma_mpi_job_has_foreign_collectives(void)
{
    if (vkrdma_mpi_foreign_collectives < 0) {
        vkrdma_mpi_foreign_collectives = vkrdma_mpi_coll_is_on("hcoll") ||
                                         vkrdma_mpi_coll_is_on("ucc");
        if (vkrdma_mpi_foreign_collectives) {
            vkrdma_diag("HCOLL or UCC is on, so collectives on Vulkan memory "
                        "go through the host: set coll_hcoll_enable and "
                        "coll_ucc_enable to 0 for zero-copy");
        }
    }
    return vkrdma_mpi_foreign_collectives;
}

int vkrdma_mpi_job_osc_has(const char *parameter)
{
    const bool *value = vkrdma_mpi_parameter("osc", "ucx", parameter);

    return (value != NULL) && *value;
}

/* Unless MPI_Init brings every rank's data here, a missing key proves nothing,
 * and two ranks could come to different answers. */
void vkrdma_mpi_job_announce(vkrdma_mpi_service_t part)
{
    void *value;

    if (opal_pmix_base_async_modex || !opal_pmix_collect_all_data) {
        return;
    }

    value = PMIx_Value_create(1);
    vkrdma_mpi_announced[part] =
            (value != NULL) &&
            (PMIx_Value_load(value, &(bool){true}, PMIX_BOOL) == 0) &&
            (PMIx_Put(PMIX_GLOBAL, vkrdma_mpi_keys[part], value) == 0);
    PMIx_Value_free(value, 1);
}

static int vkrdma_mpi_rank_has(int world_rank, vkrdma_mpi_service_t part,
                               const void *no_wait)
{
    pmix_proc_t proc = opal_process_info.myprocid;
    void *value;

    proc.rank = world_rank;
    if (PMIx_Get(&proc, vkrdma_mpi_keys[part], no_wait, 1, &value) != 0) {
        return 0;
    }

    PMIx_Value_free(value, 1);
    return 1;
}

int vkrdma_mpi_job_all_have(MPI_Comm comm, vkrdma_mpi_service_t part)
{
    int all = 1, size, world_rank;
    MPI_Group group, world;
    void *no_wait;

    PMPI_Comm_size(comm, &size);
    if ((size == 1) || !vkrdma_mpi_announced[part]) {
        return size == 1;
    }

    no_wait = PMIx_Info_create(1);
    PMIx_Info_load(no_wait, PMIX_IMMEDIATE, &(bool){true}, PMIX_BOOL);
    PMPI_Comm_group(comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);

    /* If a rank is from another job, each rank finds one that is */
    for (int rank = 0; all && (rank < size); rank++) {
        PMPI_Group_translate_ranks(group, 1, &rank, world, &world_rank);
        all = (world_rank != MPI_UNDEFINED) &&
              vkrdma_mpi_rank_has(world_rank, part, no_wait);
    }

    PMPI_Group_free(&world);
    PMPI_Group_free(&group);
    PMIx_Info_free(no_wait, 1);
    return all;
}

void vkrdma_mpi_job_cleanup(void)
{
    memset(vkrdma_mpi_announced, 0, sizeof(vkrdma_mpi_announced));
    vkrdma_mpi_foreign_collectives = -1;
}
