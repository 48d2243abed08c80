/*
 * Rows for point-to-point calls, around a ring, and for packing.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "trial.h"

#include <stdlib.h>

#define TAG 7

/* On the host, MPICH's Isendrecv_replace crashes on a type with gaps, and its
 * packing calls refuse MPI_BOTTOM; Pack_external crashes on a struct. */
#ifdef MPICH_VERSION
#define CAN_REPLACE(_type) ((_type) == MPI_INT)
#define PACKABLE           TYPES_RELATIVE
#define CONVERTIBLE        TYPES_OF_INTS
#else
#define CAN_REPLACE(_type) 1
#define PACKABLE           TYPES_ALL
#define CONVERTIBLE        TYPES_ALL
#endif

#define SEND_ARGS t->a, t->count, t->a_type, t->right, TAG, t->comm
/* There is room for more than arrives, and that must stay as it is. */
#define RECV_ARGS t->b, t->count + 1, t->b_type, t->left, TAG, t->comm

#define SEND_MODE(_row, _blocking, _nonblocking) \
    static void _row(trial_t *t) \
    { \
        send_mode(t, MPI_##_blocking, MPI_##_nonblocking, \
                  MPI_##_blocking##_init); \
    }

static void send_persistent(trial_t *t, __typeof__(MPI_Send_init) *init)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];

    MPI_Recv_init(RECV_ARGS, &requests[0]);
    init(SEND_ARGS, &requests[1]);
    for (int i = 0; i < 2; i++) {
        MPI_Start(&requests[0]);
        MPI_Barrier(t->comm);
        MPI_Startall(1, &requests[1]);
        trial_complete(2, requests, statuses);
        trial_note_status(t, &statuses[0]);
        trial_refill(t);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The barrier is for the ready mode. */
static void send_mode(trial_t *t, __typeof__(MPI_Send) *blocking,
                      __typeof__(MPI_Isend) *nonblocking,
                      __typeof__(MPI_Send_init) *init)
{
    int size     = 2 * (t->bytes + MPI_BSEND_OVERHEAD) + 4096;
    void *buffer = job_alloc(size, 0);
    MPI_Request requests[2];
    MPI_Status statuses[2];

    MPI_Buffer_attach(buffer, size);
    if (t->form == FORM_PERSISTENT) {
        send_persistent(t, init);
    } else {
        MPI_Irecv(RECV_ARGS, &requests[0]);
        MPI_Barrier(t->comm);
        if (t->form == FORM_BLOCKING) {
            blocking(SEND_ARGS);
        } else {
            nonblocking(SEND_ARGS, &requests[1]);
        }
        trial_complete((t->form == FORM_BLOCKING) ? 1 : 2, requests, statuses);
        trial_note_status(t, &statuses[0]);
    }
    MPI_Buffer_detach(&buffer, &size);
    free(buffer);
}

SEND_MODE(standard, Send, Isend)
SEND_MODE(buffered, Bsend, Ibsend)
SEND_MODE(synchronous, Ssend, Issend)
SEND_MODE(ready, Rsend, Irsend)

static void receive(trial_t *t)
{
    MPI_Request request;
    MPI_Status status;

    MPI_Isend(SEND_ARGS, &request);
    MPI_Recv(RECV_ARGS, &status);
    trial_note_status(t, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void matched(trial_t *t)
{
    MPI_Request requests[2];
    MPI_Message message;

    MPI_Isend(SEND_ARGS, &requests[0]);
    MPI_Mprobe(t->left, TAG, t->comm, &message, MPI_STATUS_IGNORE);
    if (t->form == FORM_BLOCKING) {
        MPI_Mrecv(t->b, t->count + 1, t->b_type, &message, MPI_STATUS_IGNORE);
    } else {
        MPI_Imrecv(t->b, t->count + 1, t->b_type, &message, &requests[1]);
        trial_finish(t, &requests[1]);
    }
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
}

static void sendrecv(trial_t *t)
{
    MPI_Request request;
    MPI_Status status;

    if (t->form == FORM_BLOCKING) {
        MPI_Sendrecv(t->a, t->count, t->a_type, t->right, TAG, RECV_ARGS,
                     &status);
    } else {
        MPI_Isendrecv(t->a, t->count, t->a_type, t->right, TAG, RECV_ARGS,
                      &request);
        trial_complete(1, &request, &status);
#ifdef MPICH_VERSION
        return; /* It leaves this status unset */
#endif
    }
    trial_note_status(t, &status);
}

static void replace(trial_t *t)
{
    MPI_Request request = MPI_REQUEST_NULL;

    if (t->form == FORM_BLOCKING) {
        MPI_Sendrecv_replace(t->b, t->count, t->b_type, t->right, TAG, t->left,
                             TAG, t->comm, MPI_STATUS_IGNORE);
    } else if (CAN_REPLACE(t->b_type)) {
        MPI_Isendrecv_replace(t->b, t->count, t->b_type, t->right, TAG, t->left,
                              TAG, t->comm, &request);
    }
    trial_finish(t, &request);
}

/* On the host, Open MPI misplaces a second partition if the type has gaps. */
static void partitioned(trial_t *t)
{
    const int parts = (t->type == MPI_INT) ? 2 : 1,
              count = 2 * t->count / parts;
    MPI_Request requests[2];
    int arrived = 0;

    MPI_Precv_init(t->b, parts, count, t->b_type, t->left, TAG, t->comm,
                   MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(t->a, parts, count, t->a_type, t->right, TAG, t->comm,
                   MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    if (parts == 2) {
        MPI_Pready(1, requests[1]);
        MPI_Pready_list(1, (int[]){0}, requests[1]);
    } else {
        MPI_Pready_range(0, 0, requests[1]);
    }
    while (!arrived) {
        MPI_Parrived(requests[0], parts - 1, &arrived);
    }
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* From a through c to b, at an odd position. */
static void pack(trial_t *t)
{
    int position = 3;

    MPI_Pack(t->a, t->count, t->a_type, t->c, (int)t->size, &position, t->comm);
    trial_note(t, position);
    position = 3;
    MPI_Unpack(t->c, (int)t->size, &position, t->b, t->count, t->b_type,
               t->comm);
    trial_note(t, position);
}

static void pack_external(trial_t *t)
{
    MPI_Aint size = (MPI_Aint)t->size, position = 8;

    MPI_Pack_external("external32", t->a, t->count, t->a_type, t->c, size,
                      &position);
    trial_note(t, (int)position);
    position = 8;
    MPI_Unpack_external("external32", t->c, size, &position, t->b, t->count,
                        t->b_type);
    trial_note(t, (int)position);
}

const row_t point_rows[] = {
        {"Send", standard, FORMS_THREE, ON_WORLD, TYPES_ALL},
        {"Bsend", buffered, FORMS_THREE, ON_WORLD, TYPES_ALL},
        {"Ssend", synchronous, FORMS_THREE, ON_WORLD, TYPES_ALL},
        {"Rsend", ready, FORMS_THREE, ON_WORLD, TYPES_ALL},
        {"Recv", receive, FORM_BLOCKING, ON_WORLD, TYPES_ALL},
        {"Mrecv", matched, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"Sendrecv", sendrecv, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"Sendrecv_replace", replace, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"Psend", partitioned, FORM_PERSISTENT, ON_WORLD, TYPES_ALL},
        {"Pack", pack, FORM_BLOCKING, ON_WORLD, PACKABLE},
        {"Pack_external", pack_external, FORM_BLOCKING, ON_WORLD, CONVERTIBLE},
        {NULL}};
