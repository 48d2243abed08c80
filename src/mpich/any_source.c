/*
 * Part of the preloaded library. It mends a fault of MPICH's UCX netmod, which
 * host buffers meet too, and which our defaults bring to jobs of one node: a
 * receive from MPI_ANY_SOURCE never ends if UCP completes it within the call
 * that posts it. So such a callback is held back until the worker's next
 * progress.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/hooks.h"
#include "preload/mpich.h"
#include "preload/next.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define VKRDMA_MPICH_NEXT(_name) \
    ({ \
        static __typeof__(_name) *_Atomic next; \
\
        if (next == NULL) { \
            next = vkrdma_preload_next(#_name); \
        } \
        atomic_load(&next); \
    })

typedef struct vkrdma_mpich_receive {
    ucp_worker_h worker;
    ucp_tag_recv_nbx_callback_t callback;
    void *user_data;

    /* While it is held back */
    void *request;
    ucs_status_t status;
    ucp_tag_recv_info_t info;
    struct vkrdma_mpich_receive *next;
} vkrdma_mpich_receive_t;

static pthread_mutex_t vkrdma_mpich_lock = PTHREAD_MUTEX_INITIALIZER;
static vkrdma_mpich_receive_t *_Atomic vkrdma_mpich_held;
static _Thread_local const vkrdma_mpich_receive_t *vkrdma_mpich_posting;

/* The program may use UCP too. Looking an address up is slow, so the last one
 * with each answer is remembered. */
static int vkrdma_mpich_owns(void *callback)
{
    static void *_Atomic last[2];
    Dl_info found, mpich;
    void *library;
    int owns;

    if ((callback == last[0]) || (callback == last[1])) {
        return callback == last[1];
    }

    library = vkrdma_preload_mpich(0);
    owns = (library != NULL) && dladdr(dlsym(library, "PMPI_Init"), &mpich) &&
           dladdr(callback, &found) && (found.dli_fbase == mpich.dli_fbase);
    last[owns] = callback;
    return owns;
}

static void vkrdma_mpich_received(void *request, ucs_status_t status,
                                  const ucp_tag_recv_info_t *info,
                                  void *user_data)
{
    vkrdma_mpich_receive_t *receive = user_data;

    if (receive != vkrdma_mpich_posting) {
        receive->callback(request, status, info, receive->user_data);
        free(receive);
        return;
    }

    receive->request = request;
    receive->status  = status;
    receive->info    = (info != NULL) ? *info : (ucp_tag_recv_info_t){0};
    pthread_mutex_lock(&vkrdma_mpich_lock);
    receive->next     = vkrdma_mpich_held;
    vkrdma_mpich_held = receive;
    pthread_mutex_unlock(&vkrdma_mpich_lock);
}

VKRDMA_MPI_EXPORT ucs_status_ptr_t
ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                 ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    const uint32_t fields = UCP_OP_ATTR_FIELD_CALLBACK |
                            UCP_OP_ATTR_FIELD_USER_DATA |
                            UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    __typeof__(ucp_tag_recv_nbx) *real = VKRDMA_MPICH_NEXT(ucp_tag_recv_nbx);
    vkrdma_mpich_receive_t *receive;
    ucp_request_param_t ours;
    ucs_status_ptr_t result;

    if ((tag_mask == UINT64_MAX) ||
        ((param->op_attr_mask & fields) != fields) ||
        !vkrdma_mpich_owns(param->cb.recv)) {
        return real(worker, buffer, count, tag, tag_mask, param);
    } else if ((receive = malloc(sizeof(*receive))) == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }

    *receive       = (vkrdma_mpich_receive_t){worker, param->cb.recv,
                                              param->user_data};
    ours           = *param;
    ours.cb.recv   = vkrdma_mpich_received;
    ours.user_data = receive;

    vkrdma_mpich_posting = receive;
    result               = real(worker, buffer, count, tag, tag_mask, &ours);
    vkrdma_mpich_posting = NULL;
    if (!UCS_PTR_IS_PTR(result) && (receive->request == NULL)) {
        free(receive);
    }
    return result;
}

static vkrdma_mpich_receive_t *vkrdma_mpich_take(ucp_worker_h worker)
{
    vkrdma_mpich_receive_t *receive, *before = NULL;

    pthread_mutex_lock(&vkrdma_mpich_lock);
    for (receive = vkrdma_mpich_held;
         (receive != NULL) && (receive->worker != worker);
         receive = receive->next) {
        before = receive;
    }

    if ((receive != NULL) && (before != NULL)) {
        before->next = receive->next;
    } else if (receive != NULL) {
        vkrdma_mpich_held = receive->next;
    }
    pthread_mutex_unlock(&vkrdma_mpich_lock);
    return receive;
}

/* MPICH holds the worker's lock here, as it does in any callback. */
VKRDMA_MPI_EXPORT unsigned ucp_worker_progress(ucp_worker_h worker)
{
    vkrdma_mpich_receive_t *receive;
    unsigned count = 0;

    while ((vkrdma_mpich_held != NULL) &&
           ((receive = vkrdma_mpich_take(worker)) != NULL)) {
        receive->callback(receive->request, receive->status, &receive->info,
                          receive->user_data);
        free(receive);
        count++;
    }
    return count + VKRDMA_MPICH_NEXT(ucp_worker_progress)(worker);
}
