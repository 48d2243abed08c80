/*
 * A request completes when its run and Open MPI's part have ended, and its
 * stand-ins are stored. The thread that advances requests holds no lock, since
 * it calls UCX and the program's callbacks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "request.h"

#include <opal/runtime/opal_progress.h>

#include <stdlib.h>

/* Open MPI may use a request just after it has freed it, as its own come from
 * a pool. So the memory of the last few stays. */
#define VKRDMA_COLL_RETIRED 256

struct vkrdma_coll_request {
    ompi_coll_base_nbc_request_t super;
    vkrdma_coll_module_t *module;
    vkrdma_coll_call_t call;
    MPI_Request inner;
    vkrdma_coll_run_t *run; /* While it is active */
    ucs_status_t status;    /* Of the last start */
    int is_refusal;         /* The program has no handle to it */
    ucs_list_link_t link;
    unsigned held_count;
    opal_object_t *held[]; /* What the program may free meanwhile */
};

static vkrdma_lock_t vkrdma_coll_lock = VKRDMA_LOCK(LEAF);
static UCS_LIST_HEAD(vkrdma_coll_started); /* Under the lock */
static UCS_LIST_HEAD(vkrdma_coll_active);  /* Of the thread that advances */
static atomic_uint vkrdma_coll_count;      /* On both */
static atomic_int vkrdma_coll_advancing, vkrdma_coll_registered;
static void *_Atomic vkrdma_coll_retired[VKRDMA_COLL_RETIRED];
static atomic_uint vkrdma_coll_retired_count;

void vkrdma_coll_request_destroy(vkrdma_coll_request_t *request)
{
    if (request->inner != NULL) {
        ompi_request_free(&request->inner);
    }

    vkrdma_mpi_work_free(request->call.super.work);
    vkrdma_coll_plan_free(request->call.plan);
    for (unsigned i = 0; i < request->held_count; i++) {
        OBJ_RELEASE(request->held[i]);
    }

    OMPI_REQUEST_FINI(&request->super.super);
    OBJ_DESTRUCT(&request->super);
    free(atomic_exchange(&vkrdma_coll_retired[vkrdma_coll_retired_count++ %
                                              VKRDMA_COLL_RETIRED],
                         request));
}

static void
vkrdma_coll_complete(vkrdma_coll_request_t *request, ucs_status_t status)
{
    vkrdma_mpi_call_t *call = &request->call.super;
    MPI_Request handle      = &request->super.super;
    int result = ((request->inner != NULL) && (request->status == UCS_OK)) ?
                         request->inner->req_status.MPI_ERROR :
                         MPI_SUCCESS;

    if ((status == UCS_OK) && (result == MPI_SUCCESS) && (call->work != NULL)) {
        status = vkrdma_mpi_work_store(call->work, NULL);
    }
    if (!handle->req_persistent) {
        vkrdma_mpi_work_free(call->work);
        call->work = NULL;
    }

    handle->req_status.MPI_ERROR = (status != UCS_OK) ?
                                           vkrdma_mpi_status_code(&call->site,
                                                                  status) :
                                           result;
    ompi_request_complete(handle, true);
}

static int vkrdma_coll_has_ended(vkrdma_coll_request_t *request)
{
    return ((request->run == NULL) || vkrdma_coll_run_advance(request->run)) &&
           ((request->inner == NULL) ||
            (__atomic_load_n(&request->inner->req_complete, __ATOMIC_ACQUIRE) ==
             REQUEST_COMPLETED));
}

static void vkrdma_coll_finish(vkrdma_coll_request_t *request)
{
    ucs_status_t status = (request->run != NULL) ?
                                  vkrdma_coll_run_finish(request->run) :
                                  request->status;

    request->run = NULL;
    if (request->is_refusal) {
        vkrdma_coll_request_destroy(request);
    } else {
        vkrdma_coll_complete(request, status);
    }
}

static int vkrdma_coll_progress(void)
{
    vkrdma_coll_request_t *request, *next;
    int ended = 0;

    if ((atomic_load_explicit(&vkrdma_coll_count, memory_order_relaxed) == 0) ||
        atomic_exchange(&vkrdma_coll_advancing, 1)) {
        return 0;
    }

    vkrdma_lock(&vkrdma_coll_lock);
    ucs_list_splice_tail(&vkrdma_coll_active, &vkrdma_coll_started);
    ucs_list_head_init(&vkrdma_coll_started);
    vkrdma_unlock(&vkrdma_coll_lock);

    ucs_list_for_each_safe (request, next, &vkrdma_coll_active, link) {
        if (vkrdma_coll_has_ended(request)) {
            ucs_list_del(&request->link);
            vkrdma_coll_count--;
            vkrdma_coll_finish(request);
            ended++;
        }
    }

    vkrdma_coll_advancing = 0;
    return ended;
}

/* The first messages are posted within the call, and so in the calls' order. */
static void vkrdma_coll_activate(vkrdma_coll_request_t *request)
{
    if (vkrdma_coll_has_ended(request)) {
        vkrdma_coll_finish(request);
        return;
    }

    if (!atomic_exchange(&vkrdma_coll_registered, 1)) {
        opal_progress_register(vkrdma_coll_progress);
    }

    vkrdma_lock(&vkrdma_coll_lock);
    ucs_list_add_tail(&vkrdma_coll_started, &request->link);
    vkrdma_coll_count++;
    vkrdma_unlock(&vkrdma_coll_lock);
}

/* Check and load the buffers of a persistent request, and start Open MPI's
 * part.
 */
static ucs_status_t vkrdma_coll_restart(vkrdma_coll_request_t *request)
{
    const vkrdma_coll_call_t *call = &request->call;
    ucs_status_t status            = (call->plan != NULL) ?
                                             vkrdma_coll_plan_check(call->plan) :
                                             UCS_OK;
    MPI_Request inner              = request->inner;

    if ((status == UCS_OK) && (call->super.work != NULL)) {
        status = vkrdma_mpi_work_load(call->super.work);
    }

    if ((status == UCS_OK) && (inner != NULL) &&
        (inner->req_type != OMPI_REQUEST_NOOP)) {
        inner->req_state = OMPI_REQUEST_INACTIVE;
        if (inner->req_start(1, &request->inner) != OMPI_SUCCESS) {
            inner->req_complete = REQUEST_COMPLETED;
            status              = UCS_ERR_IO_ERROR;
        }
    }
    return status;
}

/* Open MPI's algorithm cannot begin once the ranks have agreed, in a progress
 * call: each rank would number its non-blocking collectives differently. */
static void vkrdma_coll_launch(vkrdma_coll_request_t *request)
{
    const vkrdma_coll_call_t *call = &request->call;
    MPI_Request handle             = &request->super.super;

    handle->req_state    = OMPI_REQUEST_ACTIVE;
    handle->req_complete = REQUEST_PENDING;
    request->status = handle->req_persistent ? vkrdma_coll_restart(request) :
                                               UCS_OK;
    if ((call->plan != NULL) && (request->status == UCS_OK)) {
        request->run    = vkrdma_coll_run_create(request->module, call->plan,
                                                 call->tag, UCS_OK, 0);
        request->status = (request->run != NULL) ? UCS_OK : UCS_ERR_NO_MEMORY;
    } else if ((call->plan != NULL) &&
               (call->plan->pattern != VKRDMA_COLL_PAIRS)) {
        vkrdma_coll_refuse(request->module, call->tag, request->status);
    }
    vkrdma_coll_activate(request);
}

static int vkrdma_coll_start(size_t count, MPI_Request *handles)
{
    for (size_t i = 0; i < count; i++) {
        vkrdma_coll_launch((vkrdma_coll_request_t *)handles[i]);
    }
    return OMPI_SUCCESS;
}

static int vkrdma_coll_free(MPI_Request *handle_p)
{
    if (!REQUEST_COMPLETE(*handle_p)) {
        return MPI_ERR_REQUEST;
    }

    vkrdma_coll_request_destroy((vkrdma_coll_request_t *)*handle_p);
    *handle_p = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

static int vkrdma_coll_cancel(MPI_Request handle, int complete)
{
    return MPI_ERR_REQUEST;
}

static void vkrdma_coll_hold(vkrdma_coll_request_t *request, void *object)
{
    OBJ_RETAIN(object);
    request->held[request->held_count++] = object;
}

static int vkrdma_coll_type_count(const vkrdma_coll_side_t *side)
{
    return vkrdma_coll_is_in_place(side) ? 0 :
           (side->layout.types != NULL)  ? side->layout.pieces :
                                           (side->layout.pieces > 0);
}

static void vkrdma_coll_hold_types(vkrdma_coll_request_t *request,
                                   const vkrdma_coll_side_t *side)
{
    MPI_Datatype type;

    for (int i = 0; i < vkrdma_coll_type_count(side); i++) {
        type = (side->layout.types != NULL) ? side->layout.types[i] :
                                              side->layout.type;
        if ((type != NULL) && !ompi_datatype_is_predefined(type)) {
            vkrdma_coll_hold(request, type);
        }
    }
}

vkrdma_coll_request_t *
vkrdma_coll_request_create(const vkrdma_coll_args_t *args)
{
    size_t objects = 2; /* The communicator and the operator */
    vkrdma_coll_request_t *request;
    MPI_Request handle;

    for (unsigned i = 0; i < args->side_count; i++) {
        objects += vkrdma_coll_type_count(&args->sides[i]);
    }

    request = calloc(1, sizeof(*request) + (objects * sizeof(opal_object_t *)));
    if (request == NULL) {
        return NULL;
    }

    handle = &request->super.super;
    OBJ_CONSTRUCT(&request->super, ompi_coll_base_nbc_request_t);
    OMPI_REQUEST_INIT(handle, args->form == VKRDMA_COLL_PERSISTENT);
    handle->req_type            = OMPI_REQUEST_COLL;
    handle->req_status          = ompi_status_empty;
    handle->req_start           = vkrdma_coll_start;
    handle->req_free            = vkrdma_coll_free;
    handle->req_cancel          = vkrdma_coll_cancel;
    handle->req_mpi_object.comm = args->module->comm;
    request->module             = args->module;

    vkrdma_coll_hold(request, args->module->comm);
    if ((args->op != NULL) && !ompi_op_is_intrinsic(args->op)) {
        vkrdma_coll_hold(request, args->op);
    }
    for (unsigned i = 0; i < args->side_count; i++) {
        vkrdma_coll_hold_types(request, &args->sides[i]);
    }
    return request;
}

MPI_Request vkrdma_coll_request_issue(vkrdma_coll_request_t *request,
                                      const vkrdma_coll_call_t *call,
                                      MPI_Request inner)
{
    request->call  = *call;
    request->inner = inner;
    if (!request->super.super.req_persistent) {
        vkrdma_coll_launch(request);
    }
    return &request->super.super;
}

void vkrdma_coll_refuse(vkrdma_coll_module_t *module, int tag,
                        ucs_status_t status)
{
    vkrdma_coll_request_t *request = vkrdma_coll_request_create(
            &(vkrdma_coll_args_t){module, VKRDMA_COLL_NONBLOCKING});

    if (request != NULL) {
        request->is_refusal = 1;
        request->run = vkrdma_coll_run_create(module, NULL, tag, status, 0);
        vkrdma_coll_activate(request);
    }
}

static vkrdma_coll_request_t *vkrdma_coll_request_of(MPI_Request handle)
{
    return ((handle != NULL) && (handle->req_start == vkrdma_coll_start)) ?
                   (vkrdma_coll_request_t *)handle :
                   NULL;
}

/* Open MPI would raise these two errors on MPI_COMM_SELF, or not at all. */
int vkrdma_mpi_request_check_start(MPI_Request handle)
{
    vkrdma_coll_request_t *request = vkrdma_coll_request_of(handle);

    if ((request == NULL) || (request->status == UCS_OK) ||
        !REQUEST_COMPLETE(handle)) {
        return MPI_SUCCESS;
    }

    handle->req_state            = OMPI_REQUEST_INACTIVE;
    handle->req_status.MPI_ERROR = MPI_SUCCESS;
    return vkrdma_mpi_raise_status(&request->call.super.site, request->status);
}

int vkrdma_mpi_request_check_free(MPI_Request handle)
{
    vkrdma_coll_request_t *request = vkrdma_coll_request_of(handle);

    if ((request == NULL) || REQUEST_COMPLETE(handle)) {
        return MPI_SUCCESS;
    }

    return vkrdma_mpi_raise(&(vkrdma_mpi_site_t)VKRDMA_MPI_SITE(
                                    Request_free, request->module->comm),
                            MPI_ERR_REQUEST,
                            "the request of an active collective cannot be "
                            "freed: wait for it instead");
}

/* What is still active has lost its communicator. A sequence that was destroyed
 * may leave a collective so, and MPI has no call to cancel one. */
void vkrdma_coll_request_cleanup(void)
{
    if (atomic_exchange(&vkrdma_coll_registered, 0)) {
        opal_progress_unregister(vkrdma_coll_progress);
    }

    ucs_list_head_init(&vkrdma_coll_started);
    ucs_list_head_init(&vkrdma_coll_active);
    vkrdma_coll_count = 0;
    for (unsigned i = 0; i < VKRDMA_COLL_RETIRED; i++) {
        free(atomic_exchange(&vkrdma_coll_retired[i], NULL));
    }
}
