/*
 * The calls that start and free requests. Each MPI's wait.c has those that
 * complete them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"

#include "orphan.h"

#include <stdlib.h>
#include <strings.h>

static int vkrdma_mpi_ended_query(void *saved, MPI_Status *status)
{
    *status = *(const MPI_Status *)saved;
    return MPI_SUCCESS;
}

static int vkrdma_mpi_ended_free(void *saved)
{
    free(saved);
    return MPI_SUCCESS;
}

static int vkrdma_mpi_ended_cancel(void *saved, int is_complete)
{
    return MPI_SUCCESS;
}

/* Complete and free a call's request, and give the program another that has
 * ended in the same way. */
static int vkrdma_mpi_call_settle(vkrdma_mpi_call_t *call, MPI_Request *request)
{
    MPI_Status status = {0}, *saved;
    int result        = vkrdma_mpi_call_end(call,
                                            vkrdma_mpi_real.Wait(request, &status),
                                            &status);

    if (result != MPI_SUCCESS) {
        return result;
    }

    saved = malloc(sizeof(*saved));
    if (saved == NULL) {
        return vkrdma_mpi_raise_status(&call->site, UCS_ERR_NO_MEMORY);
    }

    *saved = status;
    result = PMPI_Grequest_start(vkrdma_mpi_ended_query, vkrdma_mpi_ended_free,
                                 vkrdma_mpi_ended_cancel, saved, request);
    if (result != MPI_SUCCESS) {
        free(saved);
        return result;
    }
    return PMPI_Grequest_complete(*request);
}

static void vkrdma_mpi_view_type_free(MPI_Datatype type)
{
    if (!vkrdma_mpi_type_is_basic(type)) {
        PMPI_Type_free(&type);
    }
}

/* Open MPI converts what it has read only when the request is freed, which is
 * too late for a stand-in. Its non-blocking reads wait for no other rank. */
static int vkrdma_mpi_call_converts_late(const vkrdma_mpi_call_t *call)
{
    char representation[MPI_MAX_DATAREP_STRING];
    MPI_Datatype element, pattern;
    MPI_Offset displacement;

    if (!VKRDMA_MPI_KNOWS_GPUS || (call->site.kind != VKRDMA_MPI_ON_FILE) ||
        !vkrdma_mpi_work_stores(call->work) ||
        (PMPI_File_get_view(call->site.object, &displacement, &element,
                            &pattern, representation) != MPI_SUCCESS)) {
        return 0;
    }

    vkrdma_mpi_view_type_free(element);
    vkrdma_mpi_view_type_free(pattern);
    return strcasecmp(representation, "native") != 0;
}

int vkrdma_mpi_call_track(vkrdma_mpi_call_t *call, int result,
                          MPI_Request *request, int persistent)
{
    /* A flush would complete this too, and could not store the result */
    int wait = (call->site.kind == VKRDMA_MPI_ON_WIN) &&
               vkrdma_mpi_work_stores(call->work);
    MPI_Status status;
    int done = 0;

    if ((result == MPI_SUCCESS) && wait && !VKRDMA_MPI_KNOWS_GPUS) {
        /* MPICH completes the request of a strided get before its data is in */
        result = vkrdma_mpi_real.Win_flush_local_all(
                VKRDMA_MPI_HANDLE(MPI_Win, call->site.object));
        return vkrdma_mpi_call_end(call, result, NULL);
    } else if ((result == MPI_SUCCESS) && vkrdma_mpi_call_converts_late(call)) {
        return vkrdma_mpi_call_settle(call, request);
    }

    /* Operations that complete at once share one request, which is no key */
    if ((result == MPI_SUCCESS) && !persistent) {
        do {
            result = vkrdma_mpi_peek(*request, &done, &status);
        } while (wait && !done && (result == MPI_SUCCESS));
    }
    if ((result != MPI_SUCCESS) || done) {
        return vkrdma_mpi_call_end(call, result, &status);
    }

    call->work->key        = VKRDMA_MPI_KEY(*request);
    call->work->persistent = persistent;
    call->work->active     = !persistent;
    vkrdma_mpi_pending_add(call->work);
    return MPI_SUCCESS;
}

int vkrdma_mpi_store_if_done(const MPI_Request *request, int *busy_p)
{
    vkrdma_mpi_work_t *work = vkrdma_mpi_request_work(request);
    MPI_Status status;
    int done, result;

    *busy_p = 0;
    if ((work == NULL) || !work->active) {
        return MPI_SUCCESS;
    }

    result = vkrdma_mpi_peek(*request, &done, &status);
    if ((result != MPI_SUCCESS) || !done) {
        *busy_p = 1;
        return result;
    }

    work->active = 0;
    result       = vkrdma_mpi_raise_status(&work->site,
                                           vkrdma_mpi_work_store(work, &status));
    if (!work->persistent) {
        vkrdma_mpi_untrack(work);
        vkrdma_mpi_work_free(work);
    }
    return result;
}

/* Load every stand-in before any request counts as started. */
static int vkrdma_mpi_prepare_start(int count, const MPI_Request *requests)
{
    vkrdma_mpi_work_t *work;
    int result;

    for (int i = 0; vkrdma_mpi_may_have_work(requests) && (i < count); i++) {
        work = vkrdma_mpi_pending_find(VKRDMA_MPI_KEY(requests[i]));
        if ((work != NULL) && !work->active) {
            result = vkrdma_mpi_raise_status(&work->site,
                                             vkrdma_mpi_work_load(work));
            if (result != MPI_SUCCESS) {
                return result;
            }
        }
    }
    return MPI_SUCCESS;
}

static int
vkrdma_mpi_started(int result, int count, const MPI_Request *requests)
{
    vkrdma_mpi_work_t *work;

    if (result != MPI_SUCCESS) {
        return result;
    }

    for (int i = 0; i < count; i++) {
        work = vkrdma_mpi_request_work(&requests[i]);
        if (work != NULL) {
            work->active = 1;
        } else if (result == MPI_SUCCESS) {
            result = vkrdma_mpi_request_check_start(requests[i]);
        }
    }
    return result;
}

int vkrdma_mpi_Start(MPI_Request *request)
{
    int result = vkrdma_mpi_prepare_start(1, request);

    if (result == MPI_SUCCESS) {
        result = vkrdma_mpi_real.Start(request);
    }
    return vkrdma_mpi_started(result, 1, request);
}

int vkrdma_mpi_Startall(int count, MPI_Request *requests)
{
    int result = vkrdma_mpi_prepare_start(count, requests);

    if (result == MPI_SUCCESS) {
        result = vkrdma_mpi_real.Startall(count, requests);
    }
    return vkrdma_mpi_started(result, count, requests);
}

int vkrdma_mpi_Request_free(MPI_Request *request)
{
    vkrdma_mpi_work_t *work;
    int busy, result;

    result = vkrdma_mpi_store_if_done(request, &busy);
    if ((result == MPI_SUCCESS) && (request != NULL)) {
        result = vkrdma_mpi_request_check_free(*request);
    }
    if (result != MPI_SUCCESS) {
        return result;
    }

    work = vkrdma_mpi_request_work(request);
    if (work == NULL) {
        return vkrdma_mpi_orphan_free(request);
    }

    vkrdma_mpi_untrack(work);
    if (!busy) {
        vkrdma_mpi_work_free(work);
        return vkrdma_mpi_real.Request_free(request);
    }

    vkrdma_mpi_orphan_adopt(work);
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
}
