/*
 * MPICH has no callback for the end of a request. So a freed send keeps its
 * stand-ins until a later look finds it complete, and a receive that has some
 * cannot be freed: nothing would store them in time.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/orphan.h"

#include "mpi/request.h"

/* More than the one that is added, so that the queue keeps turning. */
#define VKRDMA_MPI_ORPHAN_LOOKS 2

static vkrdma_lock_t vkrdma_mpi_orphan_lock = VKRDMA_LOCK(MPI_ORPHANS);
static UCS_LIST_HEAD(vkrdma_mpi_orphans);

size_t vkrdma_mpi_received(const MPI_Status *status)
{
    MPI_Count bytes = 0;
    int cancelled   = 0;

    PMPI_Test_cancelled(status, &cancelled);
    PMPI_Get_count_c(status, MPI_BYTE, &bytes);
    return cancelled ? 0 : bytes;
}

/* In MPICH 4 a question may end a request, so only the built-in ones are asked,
 * which are complete from the start. */
int vkrdma_mpi_peek(MPI_Request request, int *done_p, MPI_Status *status)
{
    *done_p = 0;
    *status = (MPI_Status){0};
    return VKRDMA_MPICH_IS_BUILT_IN(request) ?
                   vkrdma_mpi_real.Request_get_status(request, done_p, status) :
                   MPI_SUCCESS;
}

int vkrdma_mpi_request_check_start(MPI_Request handle)
{
    return MPI_SUCCESS;
}

int vkrdma_mpi_request_check_free(MPI_Request handle)
{
    const vkrdma_mpi_work_t *work = vkrdma_mpi_request_work(&handle);

    if ((work == NULL) || !work->active || !vkrdma_mpi_work_stores(work)) {
        return MPI_SUCCESS;
    }
    return vkrdma_mpi_raise(&work->site, MPI_ERR_REQUEST,
                            "under MPICH, this request for a GPU buffer cannot "
                            "be freed while it is active: wait for it first");
}

static void vkrdma_mpi_orphan_add(vkrdma_mpi_work_t *work)
{
    vkrdma_lock(&vkrdma_mpi_orphan_lock);
    ucs_list_add_tail(&vkrdma_mpi_orphans, &work->link);
    vkrdma_unlock(&vkrdma_mpi_orphan_lock);
}

static vkrdma_mpi_work_t *vkrdma_mpi_orphan_oldest(void)
{
    vkrdma_mpi_work_t *work = NULL;

    vkrdma_lock(&vkrdma_mpi_orphan_lock);
    if (!ucs_list_is_empty(&vkrdma_mpi_orphans)) {
        work = ucs_list_extract_head(&vkrdma_mpi_orphans, vkrdma_mpi_work_t,
                                     link);
    }
    vkrdma_unlock(&vkrdma_mpi_orphan_lock);
    return work;
}

void vkrdma_mpi_orphan_adopt(vkrdma_mpi_work_t *work)
{
    MPI_Request request;
    int done;

    vkrdma_mpi_orphan_add(work);
    for (int i = 0; (i < VKRDMA_MPI_ORPHAN_LOOKS) &&
                    ((work = vkrdma_mpi_orphan_oldest()) != NULL);
         i++) {
        request = VKRDMA_MPI_HANDLE(MPI_Request, work->key);
        done    = 0;
        vkrdma_mpi_real.Test(&request, &done, MPI_STATUS_IGNORE);
        if (!done) {
            vkrdma_mpi_orphan_add(work);
            continue;
        }

        if (work->persistent) {
            vkrdma_mpi_real.Request_free(&request);
        }
        vkrdma_mpi_work_free(work);
    }
}

int vkrdma_mpi_orphan_free(MPI_Request *request)
{
    return vkrdma_mpi_real.Request_free(request);
}

void vkrdma_mpi_orphan_release_all(void)
{
    vkrdma_mpi_work_t *work;
    MPI_Request request;

    ucs_list_for_each (work, &vkrdma_mpi_orphans, link) {
        request = VKRDMA_MPI_HANDLE(MPI_Request, work->key);
        vkrdma_mpi_real.Request_free(&request);
    }
}

void vkrdma_mpi_orphan_cleanup(void)
{
    vkrdma_mpi_work_t *work;

    while ((work = vkrdma_mpi_orphan_oldest()) != NULL) {
        vkrdma_mpi_work_free(work);
    }
}
