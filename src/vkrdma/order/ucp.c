/*
 * UCP's sends, receives, puts and gets as operations.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "order/sequence.h"
#include "vkrdma_ucp.h"

/* Seconds between a receive's looks at its sender */
#define VKRDMA_UCP_WATCH 0.1

/* clang-format off */
#define VKRDMA_UCP_FUNCTIONS(_each) \
    _each(ucp_ep_flush_nbx) \
    _each(ucp_get_nbx) \
    _each(ucp_put_nbx) \
    _each(ucp_request_cancel) \
    _each(ucp_request_check_status) \
    _each(ucp_request_free) \
    _each(ucp_tag_recv_nbx) \
    _each(ucp_tag_send_nbx) \
    _each(ucp_worker_progress) \
    _each(ucp_worker_query)
/* clang-format on */

#define VKRDMA_UCP_MEMBER(_name) __typeof__(_name) *(_name);
#define VKRDMA_UCP_FIND(_name)   vkrdma_ucp._name = vkrdma_sequence_find(#_name);

typedef enum {
    VKRDMA_UCP_SEND,
    VKRDMA_UCP_RECV,
    VKRDMA_UCP_PUT,
    VKRDMA_UCP_GET
} vkrdma_ucp_kind_t;

typedef struct {
    vkrdma_ucp_kind_t kind;
    ucp_worker_h worker;
    ucp_ep_h ep;
    void *buffer;
    size_t length;
    ucp_tag_t tag, tag_mask;
    uint64_t remote;
    ucp_rkey_h rkey;

    void *request;
    void *flush;       /* Of the endpoint: it ends a put, and tests a sender */
    double next_watch; /* Of a receive */
    ucs_status_t sender_status;
} vkrdma_ucp_transfer_t;

static struct {
    VKRDMA_UCP_FUNCTIONS(VKRDMA_UCP_MEMBER)
} vkrdma_ucp;

static const ucp_request_param_t vkrdma_ucp_plain;

/* Keep what a call has returned if it is a request, and give its status. */
static ucs_status_t vkrdma_ucp_keep(ucs_status_ptr_t result, void **request_p)
{
    *request_p = UCS_PTR_IS_PTR(result) ? result : NULL;
    return UCS_PTR_STATUS(result);
}

static ucs_status_t vkrdma_ucp_check(void **request_p)
{
    ucs_status_t status = vkrdma_ucp.ucp_request_check_status(*request_p);

    if (status != UCS_INPROGRESS) {
        vkrdma_ucp.ucp_request_free(*request_p);
        *request_p = NULL;
    }
    return status;
}

static void vkrdma_ucp_drop(void **request_p)
{
    if (*request_p != NULL) {
        vkrdma_ucp.ucp_request_free(*request_p);
        *request_p = NULL;
    }
}

static ucs_status_t vkrdma_ucp_flush(vkrdma_ucp_transfer_t *self)
{
    return (self->flush != NULL) ?
                   vkrdma_ucp_check(&self->flush) :
                   vkrdma_ucp_keep(vkrdma_ucp.ucp_ep_flush_nbx(
                                           self->ep, &vkrdma_ucp_plain),
                                   &self->flush);
}

static ucs_status_ptr_t vkrdma_ucp_post(const vkrdma_ucp_transfer_t *self)
{
    const ucp_request_param_t *plain = &vkrdma_ucp_plain;

    switch (self->kind) {
    case VKRDMA_UCP_SEND:
        return vkrdma_ucp.ucp_tag_send_nbx(self->ep, self->buffer, self->length,
                                           self->tag, plain);
    case VKRDMA_UCP_RECV:
        return vkrdma_ucp.ucp_tag_recv_nbx(self->worker, self->buffer,
                                           self->length, self->tag,
                                           self->tag_mask, plain);
    case VKRDMA_UCP_PUT:
        return vkrdma_ucp.ucp_put_nbx(self->ep, self->buffer, self->length,
                                      self->remote, self->rkey, plain);
    default:
        return vkrdma_ucp.ucp_get_nbx(self->ep, self->buffer, self->length,
                                      self->remote, self->rkey, plain);
    }
}

static ucs_status_t vkrdma_ucp_start(void *arg)
{
    vkrdma_ucp_transfer_t *self = arg;
    ucs_status_t status         = vkrdma_ucp_keep(vkrdma_ucp_post(self),
                                                  &self->request);

    self->next_watch = 0;
    return ((status == UCS_OK) && (self->kind == VKRDMA_UCP_PUT)) ?
                   vkrdma_ucp_flush(self) :
                   status;
}

static void vkrdma_ucp_cancel(void *arg)
{
    const vkrdma_ucp_transfer_t *self = arg;

    if (self->request != NULL) {
        vkrdma_ucp.ucp_request_cancel(self->worker, self->request);
    }
}

/* UCP ties a tagged receive to no endpoint, and tells of an endpoint's failure
 * only its owner's handler, and the calls that use it. */
static void vkrdma_ucp_watch_sender(vkrdma_ucp_transfer_t *self)
{
    const double now = vkrdma_now();
    ucs_status_t status;

    if (now < self->next_watch) {
        return;
    }

    status = (self->next_watch != 0) ? vkrdma_ucp_flush(self) : UCS_OK;
    self->next_watch = now + VKRDMA_UCP_WATCH;
    if (UCS_STATUS_IS_ERR(status)) {
        self->sender_status = status;
        vkrdma_ucp_cancel(self);
    }
}

static ucs_status_t vkrdma_ucp_test(void *arg)
{
    vkrdma_ucp_transfer_t *self = arg;
    ucs_status_t status;

    vkrdma_ucp.ucp_worker_progress(self->worker);
    status = (self->request != NULL) ? vkrdma_ucp_check(&self->request) :
                                       UCS_OK;
    if (self->kind == VKRDMA_UCP_PUT) {
        return (status == UCS_OK) ? vkrdma_ucp_flush(self) : status;
    } else if (status != UCS_INPROGRESS) {
        vkrdma_ucp_drop(&self->flush);
        return ((status == UCS_ERR_CANCELED) &&
                (self->sender_status != UCS_OK)) ?
                       self->sender_status :
                       status;
    }

    if ((self->kind == VKRDMA_UCP_RECV) && (self->ep != NULL)) {
        vkrdma_ucp_watch_sender(self);
    }
    return UCS_INPROGRESS;
}

static void vkrdma_ucp_release(void *arg)
{
    vkrdma_ucp_transfer_t *self = arg;

    vkrdma_ucp_drop(&self->request);
    vkrdma_ucp_drop(&self->flush);
    free(self);
}

/* The program has a worker by now, and so has loaded UCP. */
static void vkrdma_ucp_find(void)
{
    VKRDMA_UCP_FUNCTIONS(VKRDMA_UCP_FIND)
}

static ucs_status_t vkrdma_ucp_check_worker(ucp_worker_h worker)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};

    pthread_once(&once, vkrdma_ucp_find);
    if (vkrdma_ucp.ucp_worker_query == NULL) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "a sequence cannot find UCP's calls: link the "
                           "program with the shared libucp");
    }

    if ((vkrdma_ucp.ucp_worker_query(worker, &attr) != UCS_OK) ||
        (attr.thread_mode != UCS_THREAD_MODE_MULTI)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "a sequence calls UCP from a thread of its own: "
                           "create the worker with UCS_THREAD_MODE_MULTI, in a "
                           "UCX that was configured with --enable-mt");
    }
    return UCS_OK;
}

static ucs_status_t vkrdma_ucp_record(vkrdma_sequence_h sequence,
                                      const vkrdma_ucp_transfer_t *transfer)
{
    vkrdma_operation_t operation = {.field_mask =
                                            VKRDMA_OPERATION_FIELD_CANCEL |
                                            VKRDMA_OPERATION_FIELD_RELEASE,
                                    .start   = vkrdma_ucp_start,
                                    .test    = vkrdma_ucp_test,
                                    .cancel  = vkrdma_ucp_cancel,
                                    .release = vkrdma_ucp_release};
    ucs_status_t status          = vkrdma_ucp_check_worker(transfer->worker);

    if (status != UCS_OK) {
        return status;
    }

    operation.arg = malloc(sizeof(*transfer));
    if (operation.arg == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a step");
    }

    *(vkrdma_ucp_transfer_t *)operation.arg = *transfer;
    status = vkrdma_sequence_start(sequence, &operation);
    if (status != UCS_OK) {
        free(operation.arg);
    }
    return status;
}

ucs_status_t vkrdma_sequence_start_send(vkrdma_sequence_h sequence,
                                        ucp_worker_h worker, ucp_ep_h ep,
                                        const void *buffer, size_t length,
                                        ucp_tag_t tag)
{
    const vkrdma_ucp_transfer_t send = {VKRDMA_UCP_SEND, worker, ep,
                                        (void *)buffer,  length, tag};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(worker);
    VKRDMA_CHECK_ARG(ep);
    return vkrdma_ucp_record(sequence, &send);
}

ucs_status_t vkrdma_sequence_start_recv(vkrdma_sequence_h sequence,
                                        ucp_worker_h worker, ucp_ep_h sender,
                                        void *buffer, size_t length,
                                        ucp_tag_t tag, ucp_tag_t tag_mask)
{
    const vkrdma_ucp_transfer_t recv = {VKRDMA_UCP_RECV, worker, sender,
                                        buffer,          length, tag,
                                        tag_mask};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(worker);
    return vkrdma_ucp_record(sequence, &recv);
}

ucs_status_t vkrdma_sequence_start_put(vkrdma_sequence_h sequence,
                                       ucp_worker_h worker, ucp_ep_h ep,
                                       const void *buffer, size_t length,
                                       uint64_t remote, ucp_rkey_h rkey)
{
    const vkrdma_ucp_transfer_t put = {VKRDMA_UCP_PUT, worker, ep,
                                       (void *)buffer, length, .remote = remote,
                                       .rkey = rkey};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(worker);
    VKRDMA_CHECK_ARG(ep);
    VKRDMA_CHECK_ARG(rkey);
    return vkrdma_ucp_record(sequence, &put);
}

ucs_status_t vkrdma_sequence_start_get(vkrdma_sequence_h sequence,
                                       ucp_worker_h worker, ucp_ep_h ep,
                                       void *buffer, size_t length,
                                       uint64_t remote, ucp_rkey_h rkey)
{
    const vkrdma_ucp_transfer_t get = {VKRDMA_UCP_GET, worker, ep,
                                       buffer,         length, .remote = remote,
                                       .rkey = rkey};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(worker);
    VKRDMA_CHECK_ARG(ep);
    VKRDMA_CHECK_ARG(rkey);
    return vkrdma_ucp_record(sequence, &get);
}
