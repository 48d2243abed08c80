/*
 * The calls on single partitions, which pack or unpack those of strided data.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"

/* NULL unless an active request has a stage with these partitions. */
static const vkrdma_mpi_work_t *vkrdma_mpi_partitioned(MPI_Request request,
                                                       vkrdma_mpi_role_t role,
                                                       int first, int last)
{
    const vkrdma_mpi_work_t *work = vkrdma_mpi_request_work(&request);

    return ((work != NULL) && work->active && (work->stages->role == role) &&
            (first >= 0) && (first <= last) &&
            ((size_t)last < work->stages->partitions)) ?
                   work :
                   NULL;
}

static int vkrdma_mpi_partitions_copy(MPI_Request request,
                                      vkrdma_mpi_role_t role, int first,
                                      int last)
{
    const vkrdma_mpi_work_t *work = vkrdma_mpi_partitioned(request, role, first,
                                                           last);

    return (work != NULL) ? vkrdma_mpi_raise_status(&work->site,
                                                    vkrdma_mpi_stage_partitions(
                                                            work->stages, first,
                                                            (size_t)last + 1)) :
                            MPI_SUCCESS;
}

int vkrdma_mpi_Pready(int part, MPI_Request request)
{
    int result = vkrdma_mpi_partitions_copy(request, VKRDMA_MPI_READ, part,
                                            part);

    return (result == MPI_SUCCESS) ? vkrdma_mpi_real.Pready(part, request) :
                                     result;
}

int vkrdma_mpi_Pready_range(int first, int last, MPI_Request request)
{
    int result = vkrdma_mpi_partitions_copy(request, VKRDMA_MPI_READ, first,
                                            last);

    return (result == MPI_SUCCESS) ?
                   vkrdma_mpi_real.Pready_range(first, last, request) :
                   result;
}

int vkrdma_mpi_Pready_list(int count, VKRDMA_MPI_PARTITION *parts,
                           MPI_Request request)
{
    int result = MPI_SUCCESS;

    for (int i = 0; (parts != NULL) && (i < count) && (result == MPI_SUCCESS);
         i++) {
        result = vkrdma_mpi_partitions_copy(request, VKRDMA_MPI_READ, parts[i],
                                            parts[i]);
    }
    return (result == MPI_SUCCESS) ?
                   vkrdma_mpi_real.Pready_list(count, parts, request) :
                   result;
}

int vkrdma_mpi_Parrived(MPI_Request request, int part, int *flag)
{
    int result = vkrdma_mpi_real.Parrived(request, part, flag);

    return ((result == MPI_SUCCESS) && *flag) ?
                   vkrdma_mpi_partitions_copy(request, VKRDMA_MPI_WRITE, part,
                                              part) :
                   result;
}
