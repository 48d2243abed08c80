/*
 * The calls that complete requests. The program holds Open MPI's own request,
 * but is not shown its completion before the stand-ins are stored: in a test, a
 * request that never completes takes its place until then.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/request.h"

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
