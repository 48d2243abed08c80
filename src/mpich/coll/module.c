/*
 * MPICH's calls take no tags that the application's cannot match. So plans get
 * a communicator of their own, which is made for the first of them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "module.h"

#include "../job.h"

#include "mpi/call.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int vkrdma_coll_keyval = MPI_KEYVAL_INVALID;

static int
vkrdma_coll_module_free(MPI_Comm comm, int keyval, void *attribute, void *state)
{
    vkrdma_coll_module_t *module = attribute;

    if (module->own != MPI_COMM_NULL) {
        PMPI_Comm_free(&module->own);
    }
    free(module);
    return MPI_SUCCESS;
}

static void vkrdma_coll_make_keyval(void)
{
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, vkrdma_coll_module_free,
                            &vkrdma_coll_keyval, NULL);
}

vkrdma_coll_module_t *vkrdma_coll_module_get(MPI_Comm comm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    vkrdma_coll_module_t *module;
    int found, inter;

    pthread_once(&once, vkrdma_coll_make_keyval);
    if (!vkrdma_mpich_comm_is_usable(comm) ||
        (PMPI_Comm_get_attr(comm, vkrdma_coll_keyval, &module, &found) !=
         MPI_SUCCESS)) {
        return NULL;
    } else if (found) {
        return module;
    }

    module = calloc(1, sizeof(*module));
    if (module == NULL) {
        return NULL;
    }

    module->comm = comm;
    module->own  = MPI_COMM_NULL;
    PMPI_Comm_rank(comm, &module->rank);
    PMPI_Comm_size(comm, &module->size);
    PMPI_Comm_test_inter(comm, &inter);
    if (inter) {
        PMPI_Comm_remote_size(comm, &module->remote_size);
    }

    if (PMPI_Comm_set_attr(comm, vkrdma_coll_keyval, module) != MPI_SUCCESS) {
        free(module);
        return NULL;
    }
    return module;
}

/* A rank of another job may lack the wrappers. If there is one, each rank finds
 * one that is not of its own job. */
static int vkrdma_coll_is_one_job(const vkrdma_coll_module_t *module)
{
    MPI_Group group, world, common;
    int size;

    PMPI_Comm_group(module->comm, &group);
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    PMPI_Group_intersection(group, world, &common);
    PMPI_Group_size(common, &size);
    PMPI_Group_free(&common);
    PMPI_Group_free(&world);
    PMPI_Group_free(&group);
    return size == module->size;
}

/* Without its shared memory, MPICH takes each process for a node. A bit that is
 * set in some names and clear in others is set in both halves. */
static int vkrdma_coll_is_one_node(MPI_Comm comm)
{
    unsigned char names[2][HOST_NAME_MAX + 1] = {{0}};
    int differ                                = 0;

    (void)gethostname((char *)names[0], HOST_NAME_MAX);
    for (size_t i = 0; i < sizeof(names[0]); i++) {
        names[1][i] = ~names[0][i];
    }

    vkrdma_mpi_real.Allreduce(MPI_IN_PLACE, names, sizeof(names), MPI_BYTE,
                              MPI_BOR, comm);
    for (size_t i = 0; i < sizeof(names[0]); i++) {
        differ |= names[0][i] & names[1][i];
    }
    return !differ;
}

/* A duplicate would call the copy functions of the application's attributes. */
int vkrdma_coll_module_survey(vkrdma_coll_module_t *module)
{
    if (!module->surveyed && vkrdma_mpi_job_runs_on_ucx() &&
        (vkrdma_mpich_quiet != MPI_COMM_NULL) &&
        vkrdma_coll_is_one_job(module) &&
        (PMPI_Comm_split(module->comm, 0, module->rank, &module->own) ==
         MPI_SUCCESS)) {
        PMPI_Comm_set_errhandler(module->own, MPI_ERRORS_RETURN);
        module->on_one_node = vkrdma_coll_is_one_node(module->own);
    }

    module->surveyed = 1;
    return module->own != MPI_COMM_NULL;
}
