/*
 * What only MPICH has or needs, on two ranks: the routes of reductions and of
 * derived types, messages that it copies itself, large counts, and refusals.
 * With --staged, nothing may go from device to device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/job.h"

#include <stdlib.h>
#include <string.h>

#define LENGTH (4 * TEST_MIB)
#define HALF   (LENGTH / 2)
#define INTS   ((int)(LENGTH / sizeof(int)))
#define WORLD  MPI_COMM_WORLD

#define expect_class(_call, _class) job_check(class_of(_call) == (_class))

static char *a, *b;
static int peer;
static uint64_t direct_bytes, staged_bytes;

static int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

/* Moved between the devices, or reduced on them. */
static uint64_t count_direct(void)
{
    uint64_t bytes = job_counter(VKRDMA_COUNTER_PEER);

    bytes += job_counter(VKRDMA_COUNTER_REDUCE);
    return bytes - job_counter(VKRDMA_COUNTER_HOST_REDUCE);
}

static void begin_count(void)
{
    direct_bytes = count_direct();
    staged_bytes = job_counter(VKRDMA_COUNTER_STAGED);
}

/* Of both ranks together. UCX must have staged nothing. */
static void expect_direct(uint64_t least)
{
    const uint64_t direct = count_direct() - direct_bytes;

    job_check(job_counter(VKRDMA_COUNTER_STAGED) == staged_bytes);
    job_check((job_option("--staged") || (least == 0)) ? (direct == 0) :
                                                         (direct >= least));
}

/* Element i is i * scale + shift. */
static int *ramp(int scale, int shift)
{
    int *values = job_alloc(LENGTH, 0);

    for (int i = 0; i < INTS; i++) {
        values[i] = (i * scale) + shift;
    }
    return values;
}

static void large_reductions_stay_on_the_device(void)
{
    const MPI_Count counts[] = {INTS / 4, INTS - (INTS / 4)};
    int *own = ramp(1, job_rank), *sums = ramp(2, 1);

    job_require(vkrdma_memcpy(a, own, LENGTH) == UCS_OK);
    begin_count();
    MPI_Allreduce(a, b, INTS, MPI_INT, MPI_SUM, WORLD);
    expect_direct(LENGTH);
    job_expect(b, sums, LENGTH);

    job_fill(b, LENGTH, 0);
    begin_count();
    MPI_Reduce_c(a, b, INTS, MPI_INT, MPI_SUM, 1, WORLD);
    expect_direct(LENGTH);
    (job_rank == 1) ? job_expect(b, sums, LENGTH) : job_verify(b, LENGTH, 0);

    begin_count();
    MPI_Reduce_scatter_c(a, b, counts, MPI_INT, MPI_SUM, WORLD);
    expect_direct(LENGTH);
    job_expect(b, sums + (job_rank * counts[0]),
               counts[job_rank] * sizeof(int));
    free(sums);
    free(own);
}

static void a_nonblocking_reduction_goes_through_the_host(void)
{
    int *own = ramp(1, job_rank), *sums = ramp(2, 1);
    MPI_Request request;

    job_require(vkrdma_memcpy(a, own, LENGTH) == UCS_OK);
    begin_count();
    MPI_Iallreduce_c(MPI_IN_PLACE, a, INTS, MPI_INT, MPI_SUM, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_direct(0);
    job_expect(a, sums, LENGTH);
    free(sums);
    free(own);
}

/* A long block goes to the peer, and a short one to the rank itself. */
static void arrays_of_large_counts_are_read(void)
{
    const MPI_Aint displs[] = {HALF, 0};
    MPI_Count counts[2];

    counts[peer]     = HALF;
    counts[job_rank] = 100;
    job_fill(a + displs[peer], HALF, 10 + job_rank);
    job_fill(a + displs[job_rank], 100, 20);
    job_fill(b + displs[job_rank] + 100, TEST_GUARD, 30);
    begin_count();
    MPI_Alltoallv_c(a, counts, displs, MPI_BYTE, b, counts, displs, MPI_BYTE,
                    WORLD);
    expect_direct(LENGTH);
    job_verify(b + displs[peer], HALF, 10 + peer);
    job_verify(b + displs[job_rank], 100, 20);
    job_verify(b + displs[job_rank] + 100, TEST_GUARD, 30);
}

static void exchange_typed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    begin_count();
    MPI_Sendrecv_c(a, 1, type, peer, 0, b, 1, type, peer, 0, WORLD,
                   MPI_STATUS_IGNORE);
    expect_direct(LENGTH);
    MPI_Type_free(&type);
}

static void derived_types_go_from_device_to_device(void)
{
    const MPI_Aint shift = 64;
    const int row        = 4096;
    MPI_Datatype type;

    job_fill(a + shift, HALF, 40 + job_rank);
    MPI_Type_create_hindexed_block(1, HALF, &shift, MPI_BYTE, &type);
    exchange_typed(type);
    job_verify(b + shift, HALF, 40 + peer);

    job_fill(a + LENGTH - (2 * row), row, 50 + job_rank);
    job_fill(b + LENGTH - row, row, 60);
    MPI_Type_vector(HALF / row, row, 2 * row, MPI_BYTE, &type);
    exchange_typed(type);
    job_verify(b + LENGTH - (2 * row), row, 50 + peer);
    job_verify(b + LENGTH - row, row, 60);
}

static void any_source_takes_either_rank(void)
{
    for (int to = 0; to < 2; to++) {
        job_fill(a, HALF, 70 + job_rank);
        job_fill(b + HALF, TEST_GUARD, 80);
        MPI_Sendrecv(a, HALF, MPI_BYTE, job_rank ^ to, to, b, LENGTH, MPI_BYTE,
                     MPI_ANY_SOURCE, to, WORLD, MPI_STATUS_IGNORE);
        job_verify(b, HALF, 70 + (job_rank ^ to));
        job_verify(b + HALF, TEST_GUARD, 80);
    }
}

/* MPICH alone hangs here, also on host memory. */
static void any_source_takes_a_message_that_has_arrived(void)
{
    char host[100], *buffers[] = {host, b};
    MPI_Status status;

    for (int i = 0; i < 2; i++) {
        job_fill(a, sizeof(host), 85 + i + job_rank);
        MPI_Send(a, sizeof(host), MPI_BYTE, peer, 7, WORLD);
        MPI_Probe(peer, 7, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(buffers[i], sizeof(host), MPI_BYTE, MPI_ANY_SOURCE, 7, WORLD,
                 &status);
        job_check(status.MPI_SOURCE == peer);
        job_verify(buffers[i], sizeof(host), 85 + i + peer);
    }
}

static void a_peek_at_several_requests_stores_first(void)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int done, indices[2];

    for (int way = 0; way < 3; way++) {
        job_fill(a, HALF, 90 + way);
        MPI_Irecv(b, HALF, MPI_BYTE, MPI_ANY_SOURCE, 2, WORLD, &requests[0]);
        MPI_Isend(a, HALF, MPI_BYTE, peer, 2, WORLD, &requests[1]);
        for (done = 0; done == 0;) {
            if (way == 0) {
                MPI_Request_get_status_all(1, requests, &done, statuses);
            } else if (way == 1) {
                MPI_Request_get_status_any(1, requests, indices, &done,
                                           statuses);
            } else {
                MPI_Request_get_status_some(1, requests, &done, indices,
                                            statuses);
            }
        }
        job_verify(b, HALF, 90 + way);
        MPI_Waitall(2, requests, statuses);
    }
}

static void a_staged_send_may_be_freed_but_no_receive(void)
{
    MPI_Request receive, send;
    MPI_Datatype type;

    MPI_Type_vector(2, 40000, 50000, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < 4; i++) {
        MPI_Irecv(b, 1, type, peer, 3, WORLD, &receive);
        expect_class(MPI_Request_free(&receive), MPI_ERR_REQUEST);
        job_fill(a + 50000, 40000, 100 + i);
        MPI_Barrier(WORLD);
        MPI_Isend(a, 1, type, peer, 3, WORLD, &send);
        job_check(MPI_Request_free(&send) == MPI_SUCCESS);
        MPI_Wait(&receive, MPI_STATUS_IGNORE);
        job_verify(b + 50000, 40000, 100 + i);
    }
    MPI_Type_free(&type);
}

static void a_truncated_receive_fails_and_ends(void)
{
    MPI_Request request, pair[2];
    MPI_Status statuses[2];

    job_fill(b + 10, TEST_GUARD, 110);
    MPI_Irecv(b, 10, MPI_BYTE, MPI_ANY_SOURCE, 4, WORLD, &request);
    MPI_Send(a, 20, MPI_BYTE, peer, 4, WORLD);
    expect_class(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    job_check(request == MPI_REQUEST_NULL);
    job_verify(b + 10, TEST_GUARD, 110);

    /* Its neighbour in a call on several is still stored */
    job_fill(a, 20, 111);
    MPI_Irecv(b + 1000, 20, MPI_BYTE, MPI_ANY_SOURCE, 5, WORLD, &pair[0]);
    MPI_Irecv(b, 10, MPI_BYTE, MPI_ANY_SOURCE, 6, WORLD, &pair[1]);
    MPI_Barrier(WORLD);
    MPI_Send(a, 20, MPI_BYTE, peer, 5, WORLD);
    MPI_Send(a, 20, MPI_BYTE, peer, 6, WORLD);
    expect_class(MPI_Waitall(2, pair, statuses), MPI_ERR_IN_STATUS);
    expect_class(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    job_verify(b + 1000, 20, 111);
}

static void windows_and_attached_buffers_are_refused(void)
{
    char text[MPI_MAX_ERROR_STRING];
    int code, length;
    MPI_Win win;

    code = MPI_Win_create(a, LENGTH, 1, MPI_INFO_NULL, WORLD, &win);
    expect_class(code, MPI_ERR_BUFFER);
    MPI_Error_string(code, text, &length);
    job_check(strstr(text,
                     "MPI_Win_create: this call cannot take this GPU buffer") !=
              NULL);

    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    expect_class(MPI_Win_attach(win, a, LENGTH), MPI_ERR_BUFFER);
    MPI_Win_free(&win);

    expect_class(MPI_Buffer_attach_c(a, LENGTH), MPI_ERR_BUFFER);
    expect_class(MPI_Comm_attach_buffer(WORLD, a, LENGTH), MPI_ERR_BUFFER);
}

static void a_bad_range_fails_a_large_call_on_every_rank(void)
{
    job_fill(b, LENGTH, 120);
    expect_class(MPI_Allreduce(a + (4L * job_rank), b, INTS, MPI_INT, MPI_SUM,
                               WORLD),
                 MPI_ERR_BUFFER);
    job_verify(b, LENGTH, 120);
}

static void bad_arguments_are_errors(void)
{
    MPI_Datatype uncommitted;

    expect_class(MPI_Send_c(a, 1L << 33, MPI_BYTE, peer, 0, WORLD),
                 MPI_ERR_BUFFER);
    expect_class(MPI_Allreduce(a, b + 4, 1 << 29, MPI_INT, MPI_SUM, WORLD),
                 MPI_ERR_BUFFER);
    expect_class(MPI_Send(a, -1, MPI_BYTE, peer, 0, WORLD), MPI_ERR_COUNT);
    expect_class(MPI_Send(a, 1, MPI_BYTE, 7, 0, WORLD), MPI_ERR_RANK);
    expect_class(MPI_Bcast(a, LENGTH, MPI_BYTE, 7, WORLD), MPI_ERR_ROOT);
    expect_class(MPI_Bcast(a, LENGTH, MPI_BYTE, 0, MPI_COMM_NULL),
                 MPI_ERR_COMM);
    expect_class(MPI_Bcast(a, INTS, MPI_DATATYPE_NULL, 0, WORLD), MPI_ERR_TYPE);
    expect_class(MPI_Allreduce(a, b, INTS, MPI_INT, MPI_OP_NULL, WORLD),
                 MPI_ERR_OP);
    expect_class(MPI_Allreduce(a, b, -1, MPI_INT, MPI_SUM, WORLD),
                 MPI_ERR_COUNT);

    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
    expect_class(MPI_Send(a, 1, uncommitted, peer, 0, WORLD), MPI_ERR_TYPE);
    MPI_Type_free(&uncommitted);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
            TEST_CASE(large_reductions_stay_on_the_device),
            TEST_CASE(a_nonblocking_reduction_goes_through_the_host),
            TEST_CASE(arrays_of_large_counts_are_read),
            TEST_CASE(derived_types_go_from_device_to_device),
            TEST_CASE(any_source_takes_either_rank),
            TEST_CASE(any_source_takes_a_message_that_has_arrived),
            TEST_CASE(a_peek_at_several_requests_stores_first),
            TEST_CASE(a_staged_send_may_be_freed_but_no_receive),
            TEST_CASE(a_truncated_receive_fails_and_ends),
            TEST_CASE(windows_and_attached_buffers_are_refused),
            TEST_CASE(a_bad_range_fails_a_large_call_on_every_rank),
            TEST_CASE(bad_arguments_are_errors)};

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    peer = !job_rank;
    a    = job_alloc(LENGTH, 1);
    b    = job_alloc(LENGTH, 1);
    job_run(cases, TEST_COUNT(cases));

    job_free(b, 1);
    job_free(a, 1);
    return job_finish();
}
