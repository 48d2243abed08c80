/*
 * A program learns that a freed receive is complete from some later message,
 * in a call that may not be wrapped. So the stand-ins are stored and released
 * from Open MPI's completion callback. The request itself cannot be freed from
 * there, and waits in a queue of which each new orphan looks at a few.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/orphan.h"

#include "handles.h"
#include "job.h"

#include <stdlib.h>

/* More than the one that is added, so that the queue keeps turning. */
#define VKRDMA_MPI_ORPHAN_LOOKS 2

/* A callback takes it under UCX's lock, so MPI is never called with it held. */
static vkrdma_lock_t vkrdma_mpi_orphan_lock = VKRDMA_LOCK(MPI_ORPHANS);
static UCS_LIST_HEAD(vkrdma_mpi_orphans);

static MPI_Request vkrdma_mpi_orphan_request(const vkrdma_mpi_work_t *work)
{
    return (MPI_Request)work->key;
}

/* MPI makes the error of a freed request fatal, as no call can return it. */
static void vkrdma_mpi_orphan_finish(vkrdma_mpi_work_t *work)
{
    vkrdma_lock(&vkrdma_mpi_orphan_lock);
    if (vkrdma_mpi_work_store(work,
                              &vkrdma_mpi_orphan_request(work)->req_status) !=
        UCS_OK) {
        vkrdma_error("the data of an %s whose request was freed cannot be "
                     "written to its GPU buffer: keep the buffer until the "
                     "data has arrived",
                     work->site.name);
        abort();
    }
    vkrdma_mpi_work_empty(work);
    vkrdma_unlock(&vkrdma_mpi_orphan_lock);
}

static int vkrdma_mpi_orphan_completed(MPI_Request request)
{
    vkrdma_mpi_orphan_finish(request->req_complete_cb_data);
    return OMPI_SUCCESS;
}

/* pml/ucx reuses a request as it is, and gives the data a meaning of its own.
 */
static void vkrdma_mpi_orphan_release(vkrdma_mpi_work_t *work)
{
    MPI_Request request = vkrdma_mpi_orphan_request(work);

    if (REQUEST_COMPLETE(request)) {
        vkrdma_mpi_orphan_finish(work);
    }
    request->req_complete_cb      = NULL;
    request->req_complete_cb_data = NULL;
    ompi_request_free(&request);
}

/* Take a complete orphan off the queue, or none if the first few are not. */
static vkrdma_mpi_work_t *vkrdma_mpi_orphan_take(void)
{
    vkrdma_mpi_work_t *work = NULL;

    vkrdma_lock(&vkrdma_mpi_orphan_lock);
    for (int i = 0; (i < VKRDMA_MPI_ORPHAN_LOOKS) && (work == NULL) &&
                    !ucs_list_is_empty(&vkrdma_mpi_orphans);
         i++) {
        work = ucs_list_extract_head(&vkrdma_mpi_orphans, vkrdma_mpi_work_t,
                                     link);
        if (!REQUEST_COMPLETE(vkrdma_mpi_orphan_request(work))) {
            ucs_list_add_tail(&vkrdma_mpi_orphans, &work->link);
            work = NULL;
        }
    }
    vkrdma_unlock(&vkrdma_mpi_orphan_lock);
    return work;
}

void vkrdma_mpi_orphan_adopt(vkrdma_mpi_work_t *work)
{
    MPI_Request request = vkrdma_mpi_orphan_request(work);
    int done;

    vkrdma_lock(&vkrdma_mpi_orphan_lock);
    request->req_complete_cb_data = work;
    __atomic_store_n(&request->req_complete_cb, vkrdma_mpi_orphan_completed,
                     __ATOMIC_SEQ_CST);
    vkrdma_unlock(&vkrdma_mpi_orphan_lock);

    /* Another thread may be completing it, and have found no callback. This
     * waits for that thread to leave UCX. */
    vkrdma_mpi_real.Request_get_status(request, &done, MPI_STATUS_IGNORE);
    if (done) {
        vkrdma_mpi_orphan_finish(work);
    }

    vkrdma_lock(&vkrdma_mpi_orphan_lock);
    ucs_list_add_tail(&vkrdma_mpi_orphans, &work->link);
    vkrdma_unlock(&vkrdma_mpi_orphan_lock);

    while ((work = vkrdma_mpi_orphan_take()) != NULL) {
        vkrdma_mpi_orphan_release(work);
        vkrdma_mpi_work_free(work);
    }
}

/* pml/ucx resets an active request before it takes UCX's lock to free it. If
 * another thread completes it in between, its next user finds it complete. */
int vkrdma_mpi_orphan_free(MPI_Request *request)
{
    vkrdma_mpi_work_t *work;

    if (!opal_using_threads() || (request == NULL) || (*request == NULL) ||
        ((*request)->req_type != OMPI_REQUEST_PML) ||
        REQUEST_COMPLETE(*request) || !vkrdma_mpi_job_runs_on_ucx() ||
        ((work = calloc(1, sizeof(*work))) == NULL)) {
        return vkrdma_mpi_real.Request_free(request);
    }

    work->key = *request;
    *request  = MPI_REQUEST_NULL;
    vkrdma_mpi_orphan_adopt(work);
    return MPI_SUCCESS;
}

void vkrdma_mpi_orphan_release_all(void)
{
    vkrdma_mpi_work_t *work;

    ucs_list_for_each (work, &vkrdma_mpi_orphans, link) {
        vkrdma_mpi_orphan_release(work);
    }
}

void vkrdma_mpi_orphan_cleanup(void)
{
    vkrdma_mpi_work_t *work, *next;

    ucs_list_for_each_safe (work, next, &vkrdma_mpi_orphans, link) {
        vkrdma_mpi_work_free(work);
    }
    ucs_list_head_init(&vkrdma_mpi_orphans);
}
