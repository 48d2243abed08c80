/*
 * The calls that start and complete requests. The program holds MPI's own
 * request, but is not shown its completion before the stand-ins are stored: in
 * a test, a request that never completes takes its place until then.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "coll/request.h"
#include "orphan.h"
#include "pending.h"

#include <stdlib.h>
#include <string.h>

/* Test "count" requests by an expression, which takes them as "masked". */
#define VKRDMA_MPI_TEST(_count, _requests, _test) \
    ({ \
        vkrdma_mpi_mask_t _mask; \
        int _result = vkrdma_mpi_mask(&_mask, _count, _requests); \
        if (_result == MPI_SUCCESS) { \
            MPI_Request *masked = _mask.requests; \
            _result             = (_test); \
        } \
        vkrdma_mpi_unmask(&_mask, _count, _requests); \
        _result; \
    })

typedef struct vkrdma_mpi_mask {
    MPI_Request *requests; /* The program's own array, if none is masked */
    MPI_Request *copy;     /* NULL if none is */
    MPI_Request never;
} vkrdma_mpi_mask_t;

int vkrdma_mpi_call_track(vkrdma_mpi_call_t *call, int result,
                          const MPI_Request *request, int persistent)
{
    /* A flush would complete this too, and could not store the result */
    int wait = (call->site.kind == VKRDMA_MPI_ON_WIN) &&
               vkrdma_mpi_work_stores(call->work);
    MPI_Status status;
    int done = 0;

    /* Operations that complete at once share one request, which is no key */
    if ((result == MPI_SUCCESS) && !persistent) {
        do {
            result = vkrdma_mpi_real.Request_get_status(*request, &done,
                                                        &status);
        } while (wait && !done && (result == MPI_SUCCESS));
    }
    if ((result != MPI_SUCCESS) || done) {
        return vkrdma_mpi_call_end(call, result, &status);
    }

    call->work->key        = *request;
    call->work->persistent = persistent;
    call->work->active     = !persistent;
    vkrdma_mpi_pending_add(call->work);
    return MPI_SUCCESS;
}

static int vkrdma_mpi_may_have_work(const MPI_Request *requests)
{
    return (atomic_load_explicit(&vkrdma_mpi_pending_count,
                                 memory_order_relaxed) != 0) &&
           (requests != NULL);
}

static vkrdma_mpi_work_t *vkrdma_mpi_request_work(const MPI_Request *request)
{
    return vkrdma_mpi_may_have_work(request) ?
                   vkrdma_mpi_pending_find(*request) :
                   NULL;
}

static void vkrdma_mpi_untrack(const vkrdma_mpi_work_t *work)
{
    vkrdma_mpi_pending_take(work->key, MPI_ANY_SOURCE, work->serial);
}

/* Store a request's stand-ins if MPI has completed it. *busy_p tells whether
 * that is still to come. */
static int vkrdma_mpi_store_if_done(const MPI_Request *request, int *busy_p)
{
    vkrdma_mpi_work_t *work = vkrdma_mpi_request_work(request);
    MPI_Status status;
    int done, result;

    *busy_p = 0;
    if ((work == NULL) || !work->active) {
        return MPI_SUCCESS;
    }

    result = vkrdma_mpi_real.Request_get_status(*request, &done, &status);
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

static int vkrdma_mpi_never_query(void *state, MPI_Status *status)
{
    return MPI_SUCCESS;
}

static int vkrdma_mpi_mask_init(vkrdma_mpi_mask_t *mask, int count)
{
    static const vkrdma_mpi_site_t site = VKRDMA_MPI_SITE(Test, MPI_COMM_SELF);
    MPI_Request *copy                   = calloc(count, sizeof(MPI_Request));
    int result;

    if (copy == NULL) {
        return vkrdma_mpi_raise_status(&site, UCS_ERR_NO_MEMORY);
    }

    result = PMPI_Grequest_start(vkrdma_mpi_never_query, NULL, NULL, NULL,
                                 &mask->never);
    if (result != MPI_SUCCESS) {
        free(copy);
        return result;
    }

    memcpy(copy, mask->requests, count * sizeof(MPI_Request));
    mask->requests = mask->copy = copy;
    return MPI_SUCCESS;
}

/* The mask goes on a copy: another thread may read the array, to cancel. */
static int
vkrdma_mpi_mask(vkrdma_mpi_mask_t *mask, int count, MPI_Request *requests)
{
    int result = MPI_SUCCESS;
    int busy;

    *mask = (vkrdma_mpi_mask_t){requests, NULL};
    if (!vkrdma_mpi_may_have_work(requests)) {
        return MPI_SUCCESS;
    }

    for (int i = 0; (i < count) && (result == MPI_SUCCESS); i++) {
        result = vkrdma_mpi_store_if_done(&requests[i], &busy);
        if ((result == MPI_SUCCESS) && busy && (mask->copy == NULL)) {
            result = vkrdma_mpi_mask_init(mask, count);
        }
        if ((result == MPI_SUCCESS) && busy) {
            mask->requests[i] = mask->never;
        }
    }
    return result;
}

static void
vkrdma_mpi_unmask(vkrdma_mpi_mask_t *mask, int count, MPI_Request *requests)
{
    if (mask->copy == NULL) {
        return;
    }

    for (int i = 0; i < count; i++) {
        if (mask->requests[i] == MPI_REQUEST_NULL) {
            requests[i] = MPI_REQUEST_NULL;
        }
    }
    free(mask->copy);
    PMPI_Grequest_complete(mask->never);
    vkrdma_mpi_real.Request_free(&mask->never);
}

/* Whether a wait must poll, because a request has stand-ins to store. */
static int vkrdma_mpi_any_active(int count, const MPI_Request *requests)
{
    const vkrdma_mpi_work_t *work;

    for (int i = 0; vkrdma_mpi_may_have_work(requests) && (i < count); i++) {
        work = vkrdma_mpi_pending_find(requests[i]);
        if ((work != NULL) && work->active) {
            return 1;
        }
    }
    return 0;
}

int vkrdma_mpi_Request_get_status(MPI_Request request, int *flag,
                                  MPI_Status *status)
{
    return VKRDMA_MPI_TEST(1, &request,
                           vkrdma_mpi_real.Request_get_status(*masked, flag,
                                                              status));
}

int vkrdma_mpi_Test(MPI_Request *request, int *flag, MPI_Status *status)
{
    return VKRDMA_MPI_TEST(1, request,
                           vkrdma_mpi_real.Test(masked, flag, status));
}

int vkrdma_mpi_Testall(int count, MPI_Request *requests, int *flag,
                       MPI_Status *statuses)
{
    return VKRDMA_MPI_TEST(count, requests,
                           vkrdma_mpi_real.Testall(count, masked, flag,
                                                   statuses));
}

int vkrdma_mpi_Testany(int count, MPI_Request *requests, int *index, int *flag,
                       MPI_Status *status)
{
    return VKRDMA_MPI_TEST(count, requests,
                           vkrdma_mpi_real.Testany(count, masked, index, flag,
                                                   status));
}

int vkrdma_mpi_Testsome(int count, MPI_Request *requests, int *done,
                        int *indices, MPI_Status *statuses)
{
    return VKRDMA_MPI_TEST(count, requests,
                           vkrdma_mpi_real.Testsome(count, masked, done,
                                                    indices, statuses));
}

int vkrdma_mpi_Wait(MPI_Request *request, MPI_Status *status)
{
    int busy, result;

    do {
        result = vkrdma_mpi_store_if_done(request, &busy);
    } while ((result == MPI_SUCCESS) && busy);

    return (result == MPI_SUCCESS) ? vkrdma_mpi_real.Wait(request, status) :
                                     result;
}

int vkrdma_mpi_Waitall(int count, MPI_Request *requests, MPI_Status *statuses)
{
    int busy, result;

    while (vkrdma_mpi_any_active(count, requests)) {
        for (int i = 0; i < count; i++) {
            result = vkrdma_mpi_store_if_done(&requests[i], &busy);
            if (result != MPI_SUCCESS) {
                return result;
            }
        }
    }
    return vkrdma_mpi_real.Waitall(count, requests, statuses);
}

int vkrdma_mpi_Waitany(int count, MPI_Request *requests, int *index,
                       MPI_Status *status)
{
    int flag, result;

    while (vkrdma_mpi_any_active(count, requests)) {
        result = vkrdma_mpi_Testany(count, requests, index, &flag, status);
        if ((result != MPI_SUCCESS) || flag) {
            return result;
        }
    }
    return vkrdma_mpi_real.Waitany(count, requests, index, status);
}

int vkrdma_mpi_Waitsome(int count, MPI_Request *requests, int *done,
                        int *indices, MPI_Status *statuses)
{
    int result;

    while (vkrdma_mpi_any_active(count, requests)) {
        result = vkrdma_mpi_Testsome(count, requests, done, indices, statuses);
        if ((result != MPI_SUCCESS) || (*done != 0)) {
            return result;
        }
    }
    return vkrdma_mpi_real.Waitsome(count, requests, done, indices, statuses);
}

/* Load every stand-in before any request counts as started. */
static int vkrdma_mpi_prepare_start(int count, const MPI_Request *requests)
{
    vkrdma_mpi_work_t *work;
    int result;

    for (int i = 0; vkrdma_mpi_may_have_work(requests) && (i < count); i++) {
        work = vkrdma_mpi_pending_find(requests[i]);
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
            result = vkrdma_coll_request_check_start(requests[i]);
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
        result = vkrdma_coll_request_check_free(*request);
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
