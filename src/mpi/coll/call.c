/*
 * The part of a collective call that is the same under every MPI.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "call.h"

int vkrdma_coll_degree(MPI_Comm comm, int outgoing)
{
    int topology = MPI_UNDEFINED, in = 0, out = 0, weighted, rank;

    PMPI_Topo_test(comm, &topology);
    switch (topology) {
    case MPI_CART:
        PMPI_Cartdim_get(comm, &in);
        return 2 * in;
    case MPI_GRAPH:
        PMPI_Comm_rank(comm, &rank);
        PMPI_Graph_neighbors_count(comm, rank, &in);
        return in;
    case MPI_DIST_GRAPH:
        PMPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
        return outgoing ? out : in;
    default:
        return 0;
    }
}

MPI_Count vkrdma_coll_total(const void *counts, int wide, int n)
{
    MPI_Count sum = 0;

    for (int i = 0; (counts != NULL) && (i < n); i++) {
        sum += vkrdma_mpi_entry(counts, wide, i);
    }
    return sum;
}

void vkrdma_coll_examine(vkrdma_coll_call_t *call,
                         const vkrdma_coll_args_t *args,
                         vkrdma_coll_pattern_t pattern)
{
    vkrdma_coll_side_t *side;

    for (unsigned i = 0; (i < args->side_count) && !vkrdma_mpi_is_host_only();
         i++) {
        side          = &args->sides[i];
        *side->base_p = vkrdma_mpi_examine(&call->super, *side->base_p,
                                           &side->layout, side->role,
                                           side->policy, NULL);
        if (side->layout.type_p != NULL) {
            side->layout.type = *side->layout.type_p;
        }
    }

    if ((call->super.status == UCS_OK) && (call->super.work != NULL) &&
        (args->form != VKRDMA_COLL_PERSISTENT)) {
        call->super.status = vkrdma_mpi_work_load(call->super.work);
    }

    if (pattern != VKRDMA_COLL_PASS_ON) {
        call->tag = vkrdma_coll_take_tags(args, pattern);
        if ((call->super.status == UCS_OK) &&
            ((call->plan = vkrdma_coll_plan_create(args, pattern)) == NULL)) {
            call->super.status = UCS_ERR_NO_MEMORY;
        }
    }
}

int vkrdma_coll_close(vkrdma_coll_call_t *call, int result)
{
    vkrdma_mpi_call_t *super = &call->super;

    if ((result == MPI_SUCCESS) && (super->status == UCS_OK) &&
        (super->work != NULL)) {
        super->status = vkrdma_mpi_work_store(super->work, NULL);
    }

    vkrdma_mpi_work_free(super->work);
    vkrdma_coll_plan_free(call->plan);
    return (super->status != UCS_OK) ?
                   vkrdma_mpi_status_code(&super->site, super->status) :
                   result;
}

int vkrdma_coll_begin_blocking(vkrdma_coll_call_t *call,
                               const vkrdma_coll_args_t *args,
                               vkrdma_coll_pattern_t pattern,
                               vkrdma_coll_run_t **run_p)
{
    ucs_status_t status = call->super.status;
    vkrdma_coll_run_t *run;

    if ((pattern == VKRDMA_COLL_PASS_ON) ||
        ((pattern == VKRDMA_COLL_PAIRS) && (status != UCS_OK))) {
        return (status == UCS_OK) ? VKRDMA_COLL_CALL_LOWER :
                                    vkrdma_coll_close(call, MPI_SUCCESS);
    }

    run = vkrdma_coll_run_create(args->module, call->plan, call->tag, status,
                                 1);
    if ((run != NULL) && (pattern == VKRDMA_COLL_PAIRS)) {
        vkrdma_coll_run_advance(run);
        *run_p = run;
        return VKRDMA_COLL_CALL_LOWER;
    }

    status = (run != NULL) ? vkrdma_coll_run_finish(run) : UCS_ERR_NO_MEMORY;
    if (status == UCS_INPROGRESS) {
        return VKRDMA_COLL_CALL_LOWER;
    }

    call->super.status = status;
    return vkrdma_coll_close(call, MPI_SUCCESS);
}
