/*
 * What the rows of the table of calls use to complete their requests.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "routes.h"

#define REQUESTS_MAX 4

void trial_note(trial_t *t, int value)
{
    job_require(t->note_count < TRIAL_NOTES_MAX);
    t->notes[t->note_count++] = value;
}

void trial_note_status(trial_t *t, const MPI_Status *status)
{
    int count;

    MPI_Get_count(status, t->b_type, &count);
    trial_note(t, count);
}

/* Complete at least one request, or none if "test"; returns how many. */
static int
complete_some(int test, int count, MPI_Request *requests, MPI_Status *statuses)
{
    MPI_Status some[REQUESTS_MAX];
    int indices[REQUESTS_MAX], done;

    (test ? MPI_Testsome : MPI_Waitsome)(count, requests, &done, indices, some);
    job_require(done != MPI_UNDEFINED);
    for (int i = 0; i < done; i++) {
        statuses[indices[i]] = some[i];
    }
    return done;
}

static int
complete_any(int test, int count, MPI_Request *requests, MPI_Status *statuses)
{
    int index, flag = 1;
    MPI_Status status;

    if (test) {
        MPI_Testany(count, requests, &index, &flag, &status);
    } else {
        MPI_Waitany(count, requests, &index, &status);
    }
    if (flag) {
        job_require(index != MPI_UNDEFINED);
        statuses[index] = status;
    }
    return flag;
}

void trial_complete(int count, MPI_Request *requests, MPI_Status *statuses)
{
    static unsigned turn;
    unsigned way = turn++ % 9;
    int flag;

    job_require(count <= REQUESTS_MAX);
    for (int done = 0; done < count;) {
        if (way < 2) {
            done += complete_some(way == 0, count, requests, statuses);
        } else if (way < 4) {
            done += complete_any(way == 2, count, requests, statuses);
        } else if (way == 4) {
            MPI_Waitall(count, requests, statuses);
            done = count;
        } else if (way == 5) {
            MPI_Testall(count, requests, &flag, statuses);
            done = flag ? count : 0;
        } else if (way == 6) {
            MPI_Test(&requests[done], &flag, &statuses[done]);
            done += flag;
        } else {
            /* MPICH 4 gives the status of a persistent request only once */
            flag = 1;
            if (way == 7) {
                MPI_Request_get_status(requests[done], &flag, &statuses[done]);
            }
            if (flag) {
                MPI_Wait(&requests[done],
                         (way == 7) ? MPI_STATUS_IGNORE : &statuses[done]);
                done++;
            }
        }
    }
}

static void refill(trial_t *t)
{
    job_fill(t->a_start, t->size, 1000 + job_rank);
}

void trial_refill(trial_t *t)
{
    routes_excuse(refill, t);
}

void trial_finish(trial_t *t, MPI_Request *request)
{
    MPI_Status status;

    if (t->form == FORM_PERSISTENT) {
        MPI_Start(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
        trial_refill(t);
        MPI_Startall(1, request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
        MPI_Request_free(request);
    } else if (*request != MPI_REQUEST_NULL) {
        trial_complete(1, request, &status);
        job_check(*request == MPI_REQUEST_NULL);
    }
}
