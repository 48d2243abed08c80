/*
 * Collects a call's stand-ins, and loads, stores and frees them together.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "call.h"

#include <stdlib.h>

vkrdma_mpi_table_t vkrdma_mpi_real;

vkrdma_mpi_work_t *vkrdma_mpi_call_work(vkrdma_mpi_call_t *call)
{
    if (call->work == NULL) {
        call->work = calloc(1, sizeof(*call->work));
        if (call->work == NULL) {
            call->status = UCS_ERR_NO_MEMORY;
            return NULL;
        }
        call->work->site = call->site;
    }
    return (call->status == UCS_OK) ? call->work : NULL;
}

void *vkrdma_mpi_examine(vkrdma_mpi_call_t *call, const void *base,
                         const vkrdma_mpi_layout_t *layout,
                         vkrdma_mpi_role_t role, vkrdma_mpi_policy_t policy,
                         int *bytes_p)
{
    vkrdma_mpi_stage_t stage;

    call->in_place |= (base == MPI_IN_PLACE);
    if ((base == MPI_IN_PLACE) || (layout->pieces <= 0) ||
        (call->status != UCS_OK) ||
        vkrdma_mpi_is_plain_host(base, layout->type)) {
        return (void *)base;
    }

    if (call->in_place && (role == VKRDMA_MPI_WRITE)) {
        role = VKRDMA_MPI_UPDATE;
    }

    call->status = vkrdma_mpi_stage_init(&stage, base, layout, role, policy);
    if (vkrdma_mpi_stage_lasts(&stage)) {
        if (vkrdma_mpi_call_work(call) == NULL) {
            vkrdma_mpi_stage_cleanup(&stage);
            return NULL;
        }
        vkrdma_assert(call->work->count < VKRDMA_MPI_STAGES_MAX);
        call->work->stages[call->work->count++] = stage;
    }

    if (stage.packed && (bytes_p != NULL)) {
        *bytes_p = (int)stage.span.size;
    }
    return stage.stand_in;
}

ucs_status_t vkrdma_mpi_work_load(const vkrdma_mpi_work_t *work)
{
    ucs_status_t status = UCS_OK;

    for (unsigned i = 0; (i < work->count) && (status == UCS_OK); i++) {
        status = vkrdma_mpi_stage_load(&work->stages[i]);
    }
    return status;
}

ucs_status_t vkrdma_mpi_work_store(const vkrdma_mpi_work_t *work,
                                   const MPI_Status *mpi_status)
{
    ucs_status_t status = UCS_OK;
    const vkrdma_mpi_stage_t *stage;
    size_t length;

    for (unsigned i = 0; (i < work->count) && (status == UCS_OK); i++) {
        stage  = &work->stages[i];
        length = (stage->role == VKRDMA_MPI_RECEIVE) ?
                         vkrdma_mpi_received(mpi_status) :
                         SIZE_MAX;
        /* UCX has written nothing of a message that was too long. */
        if ((length == SIZE_MAX) || (length <= stage->span.size)) {
            status = vkrdma_mpi_stage_store(stage, length);
        }
    }
    return status;
}

int vkrdma_mpi_work_stores(const vkrdma_mpi_work_t *work)
{
    for (unsigned i = 0; i < work->count; i++) {
        if (work->stages[i].role != VKRDMA_MPI_READ) {
            return 1;
        }
    }
    return 0;
}

void vkrdma_mpi_work_empty(vkrdma_mpi_work_t *work)
{
    while (work->count > 0) {
        vkrdma_mpi_stage_cleanup(&work->stages[--work->count]);
    }
}

void vkrdma_mpi_work_free(vkrdma_mpi_work_t *work)
{
    if (work != NULL) {
        vkrdma_mpi_work_empty(work);
        free(work);
    }
}

int vkrdma_mpi_call_begin(vkrdma_mpi_call_t *call, int load)
{
    if ((call->status == UCS_OK) && load && (call->work != NULL)) {
        call->status = vkrdma_mpi_work_load(call->work);
    }
    if (call->status != UCS_OK) {
        vkrdma_mpi_work_free(call->work);
    }
    return vkrdma_mpi_raise_status(&call->site, call->status);
}

int vkrdma_mpi_call_end(vkrdma_mpi_call_t *call, int result,
                        const MPI_Status *status)
{
    if ((result == MPI_SUCCESS) && (call->work != NULL)) {
        result = vkrdma_mpi_raise_status(&call->site,
                                         vkrdma_mpi_work_store(call->work,
                                                               status));
    }
    vkrdma_mpi_work_free(call->work);
    return result;
}
