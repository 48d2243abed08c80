/*
 * The calls that complete requests. MPICH goes first, and the stand-ins of what
 * it has completed are stored before the program hears of it. They cannot be
 * stored beforehand: in MPICH 4, even asking for its status ends a persistent
 * request.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/request.h"

#include <stdlib.h>

/* A call on several requests, and the work of those that are active. */
typedef struct {
    int count;
    const MPI_Request *requests;
    vkrdma_mpi_work_t **works; /* NULL if there is none */
    MPI_Status *statuses;      /* For MPICH: the caller's, or else our own */
    int result;
} vkrdma_mpich_wait_t;

/* Work leaves the table meanwhile, since MPICH may give the handle of a request
 * that it has freed to another thread. Returns 0 after an error. */
static int vkrdma_mpich_wait_begin(vkrdma_mpich_wait_t *wait, int count,
                                   const MPI_Request *requests,
                                   MPI_Status *statuses)
{
    vkrdma_mpi_work_t *work;

    *wait = (vkrdma_mpich_wait_t){count, requests, NULL, statuses};
    for (int i = 0; vkrdma_mpi_may_have_work(requests) && (i < count); i++) {
        work = vkrdma_mpi_request_work(&requests[i]);
        if ((work == NULL) || !work->active) {
            continue;
        }

        if ((wait->works == NULL) &&
            ((wait->works = calloc(count,
                                   sizeof(void *) + sizeof(*statuses))) ==
             NULL)) {
            wait->result = vkrdma_mpi_raise_status(&work->site,
                                                   UCS_ERR_NO_MEMORY);
            return 0;
        }

        wait->works[i] = work;
        if (!work->persistent) {
            vkrdma_mpi_untrack(work);
        }
    }

    if ((wait->works != NULL) && (statuses == MPI_STATUS_IGNORE)) {
        wait->statuses = (MPI_Status *)&wait->works[count];
    }
    return 1;
}

static int vkrdma_mpich_class(int code)
{
    PMPI_Error_class(code, &code);
    return code;
}

/* Whether there is work, and MPICH has taken the call's arguments. */
static int vkrdma_mpich_wait_has_run(const vkrdma_mpich_wait_t *wait)
{
    int error;

    if (wait->works == NULL) {
        return 0;
    }

    error = vkrdma_mpich_class(wait->result);
    return (error != MPI_ERR_ARG) && (error != MPI_ERR_REQUEST);
}

/* A request has ended, well if it has a status. */
static void vkrdma_mpich_ended(vkrdma_mpich_wait_t *wait, int index,
                               const MPI_Status *status)
{
    vkrdma_mpi_work_t *work = wait->works[index];
    int result;

    if (work == NULL) {
        return;
    }

    wait->works[index] = NULL;
    work->active       = 0;
    if (status != NULL) {
        result       = vkrdma_mpi_raise_status(&work->site,
                                               vkrdma_mpi_work_store(work, status));
        wait->result = (wait->result != MPI_SUCCESS) ? wait->result : result;
    }
    if (!work->persistent) {
        vkrdma_mpi_work_free(work);
    }
}

static int vkrdma_mpich_wait_end(vkrdma_mpich_wait_t *wait)
{
    for (int i = 0; (wait->works != NULL) && (i < wait->count); i++) {
        if (wait->requests[i] == MPI_REQUEST_NULL) {
            vkrdma_mpich_ended(wait, i, NULL);
        } else if ((wait->works[i] != NULL) && !wait->works[i]->persistent) {
            vkrdma_mpi_pending_add(wait->works[i]);
        }
    }

    free(wait->works);
    return wait->result;
}

/* For a call that completes at most one. NULL stands for true, and for 0. */
static int vkrdma_mpich_end_one(vkrdma_mpich_wait_t *wait, const int *flag,
                                const int *index)
{
    int which;

    if (vkrdma_mpich_wait_has_run(wait) && ((flag == NULL) || *flag)) {
        which = (index != NULL) ? *index : 0;
        if ((which >= 0) && (which < wait->count)) {
            vkrdma_mpich_ended(wait, which,
                               (wait->result == MPI_SUCCESS) ? wait->statuses :
                                                               NULL);
        }
    }
    return vkrdma_mpich_wait_end(wait);
}

/* For a call that has a status for each request, or for each of "indices". */
static int vkrdma_mpich_end_many(vkrdma_mpich_wait_t *wait, const int *flag,
                                 const int *done, const int *indices)
{
    const int failed = (wait->result != MPI_SUCCESS);
    int error;

    if ((wait->works == NULL) ||
        (failed ? (vkrdma_mpich_class(wait->result) != MPI_ERR_IN_STATUS) :
                  ((flag != NULL) && !*flag))) {
        return vkrdma_mpich_wait_end(wait);
    }

    for (int i = 0; i < ((done != NULL) ? *done : wait->count); i++) {
        error = failed ? wait->statuses[i].MPI_ERROR : MPI_SUCCESS;
        if (error != MPI_ERR_PENDING) {
            vkrdma_mpich_ended(wait, (done != NULL) ? indices[i] : i,
                               (error == MPI_SUCCESS) ? &wait->statuses[i] :
                                                        NULL);
        }
    }
    return vkrdma_mpich_wait_end(wait);
}

/* The body of a wrapper. MPICH's function takes the statuses last. */
#define WAIT(_name, _count, _requests, _statuses, _end, ...) \
    vkrdma_mpich_wait_t wait; \
\
    if (!vkrdma_mpich_wait_begin(&wait, _count, _requests, _statuses)) { \
        return wait.result; \
    } \
    wait.result = vkrdma_mpi_real._name(__VA_ARGS__, wait.statuses); \
    return _end

#define ONE(_flag, _index) vkrdma_mpich_end_one(&wait, _flag, _index)
#define ALL(_flag)         vkrdma_mpich_end_many(&wait, _flag, NULL, NULL)
#define SOME(_done, _indices) \
    vkrdma_mpich_end_many(&wait, NULL, _done, _indices)

int vkrdma_mpi_Wait(MPI_Request *request, MPI_Status *status)
{
    WAIT(Wait, 1, request, status, ONE(NULL, NULL), request);
}

int vkrdma_mpi_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    WAIT(Test, 1, request, status, ONE(flag, NULL), request, flag);
}

int vkrdma_mpi_Request_get_status(MPI_Request request, int *flag,
                                  MPI_Status *status)
{
    WAIT(Request_get_status, 1, &request, status, ONE(flag, NULL), request,
         flag);
}

int vkrdma_mpi_Waitany(int count, MPI_Request *requests, int *index,
                       MPI_Status *status)
{
    WAIT(Waitany, count, requests, status, ONE(NULL, index), count, requests,
         index);
}

int vkrdma_mpi_Testany(int count, MPI_Request *requests, int *index, int *flag,
                       MPI_Status *status)
{
    WAIT(Testany, count, requests, status, ONE(flag, index), count, requests,
         index, flag);
}

int vkrdma_mpi_Request_get_status_any(int count, VKRDMA_MPI_PEEKED *requests,
                                      int *index, int *flag, MPI_Status *status)
{
    WAIT(Request_get_status_any, count, requests, status, ONE(flag, index),
         count, requests, index, flag);
}

int vkrdma_mpi_Waitall(int count, MPI_Request *requests, MPI_Status *statuses)
{
    WAIT(Waitall, count, requests, statuses, ALL(NULL), count, requests);
}

int vkrdma_mpi_Testall(int count, MPI_Request *requests, int *flag,
                       MPI_Status *statuses)
{
    WAIT(Testall, count, requests, statuses, ALL(flag), count, requests, flag);
}

int vkrdma_mpi_Request_get_status_all(int count, VKRDMA_MPI_PEEKED *requests,
                                      int *flag, MPI_Status *statuses)
{
    WAIT(Request_get_status_all, count, requests, statuses, ALL(flag), count,
         requests, flag);
}

int vkrdma_mpi_Waitsome(int count, MPI_Request *requests, int *done,
                        int *indices, MPI_Status *statuses)
{
    WAIT(Waitsome, count, requests, statuses, SOME(done, indices), count,
         requests, done, indices);
}

int vkrdma_mpi_Testsome(int count, MPI_Request *requests, int *done,
                        int *indices, MPI_Status *statuses)
{
    WAIT(Testsome, count, requests, statuses, SOME(done, indices), count,
         requests, done, indices);
}

int vkrdma_mpi_Request_get_status_some(int count, VKRDMA_MPI_PEEKED *requests,
                                       int *done, int *indices,
                                       MPI_Status *statuses)
{
    WAIT(Request_get_status_some, count, requests, statuses,
         SOME(done, indices), count, requests, done, indices);
}
