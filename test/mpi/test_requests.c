/*
 * Requests on two ranks: those that are freed while active, and the memory and
 * the work that many of them cost.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLOCK  4096
#define BLOCKS 257 /* Just over 1 MiB of data */
#define SIZE   (2 * (size_t)BLOCK * BLOCKS)
#define WORLD  MPI_COMM_WORLD

/* The bounds that the manual gives */
#define SCRATCH_MAX     (256 * TEST_MIB)
#define HOST_COPIES_MAX (1024 * TEST_MIB)

static char *device;
static MPI_Datatype halo; /* Every other block */

static size_t progress_count;  /* Of Open MPI's calls into UCX */
static size_t scratch_created; /* In bytes */

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    static __typeof__(ucp_worker_progress) *real;

    if (real == NULL) {
        real = dlsym(RTLD_NEXT, "ucp_worker_progress");
    }
    progress_count++;
    return real(worker);
}

ucs_status_t
vkrdma_alloc_with(const vkrdma_alloc_params_t *params, void **address_p)
{
    __typeof__(vkrdma_alloc_with) *real = dlsym(RTLD_NEXT, "vkrdma_alloc_with");

    scratch_created += params->length;
    return real(params, address_p);
}

static size_t address_space(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    char line[128];

    job_require((file != NULL) && (fgets(line, sizeof(line), file) != NULL));
    fclose(file);
    return strtoul(line, NULL, 10) * sysconf(_SC_PAGESIZE);
}

/* The halo is rank 0's, and the gaps are still rank 1's. */
static int expect_halo(void)
{
    char *sent = job_alloc(SIZE, 0), *expected = job_alloc(SIZE, 0);
    int equal;

    test_pattern(sent, SIZE, 0);
    test_pattern(expected, SIZE, 1);
    for (size_t at = 0; at < SIZE; at += 2 * (size_t)BLOCK) {
        memcpy(expected + at, sent + at, BLOCK);
    }
    equal = job_expect(device, expected, SIZE);
    job_free(sent, 0);
    job_free(expected, 0);
    return equal;
}

static void free_request(MPI_Request *request)
{
    job_check(MPI_Request_free(request) == MPI_SUCCESS);
    if (*request != MPI_REQUEST_NULL) {
        job_fail("the request was not freed");
    }
}

/* Rank 1 has freed a receive. It learns of the end from rank 0's next message,
 * and makes no call on a request before it looks at the buffer. */
static void send_to_freed_receive(void)
{
    MPI_Barrier(WORLD);
    if (job_rank == 0) {
        MPI_Ssend(device, 1, halo, 1, 0, WORLD);
        MPI_Send(NULL, 0, MPI_BYTE, 1, 1, WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
        expect_halo();
    }
}

static void a_freed_receive_fills_its_buffer(void)
{
    MPI_Request request;

    if (job_rank == 1) {
        MPI_Irecv(device, 1, halo, 0, 0, WORLD, &request);
        free_request(&request);
    }
    send_to_freed_receive();
}

static void a_freed_persistent_receive_fills_its_buffer(void)
{
    MPI_Request request;

    if (job_rank == 1) {
        MPI_Recv_init(device, 1, halo, 0, 0, WORLD, &request);
        MPI_Start(&request);
        free_request(&request);
    }
    send_to_freed_receive();
}

static void a_cancelled_and_freed_receive_writes_nothing(void)
{
    MPI_Request request;

    MPI_Irecv(device, 1, halo, !job_rank, 2, WORLD, &request);
    MPI_Cancel(&request);
    free_request(&request);
    MPI_Barrier(WORLD);
    job_verify(device, SIZE, job_rank);
}

/* MPI forbids this, and Open MPI refuses it for host buffers too. */
static void an_active_collective_cannot_be_freed(void)
{
    int error_class = MPI_SUCCESS;
    MPI_Request request;

    if (job_rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Ibcast(device, 1, halo, 0, WORLD, &request);
    if (job_rank == 1) {
        MPI_Error_class(MPI_Request_free(&request), &error_class);
        job_check(error_class == MPI_ERR_REQUEST);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (job_rank == 1) {
        expect_halo();
    }
}

/* Each message is two ints with a gap, and all are in flight at once. */
static void freed_requests_cost_a_constant_each(void)
{
    const int count = 2000, step = 3 * sizeof(int);
    char *expected = job_alloc(SIZE, 0), *sent = job_alloc(SIZE, 0);
    MPI_Request request;
    MPI_Datatype pair;
    size_t before;

    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    test_pattern(expected, SIZE, job_rank);
    test_pattern(sent, SIZE, 0);

    before = progress_count;
    for (size_t i = 0; i < count; i++) {
        if (job_rank == 0) {
            MPI_Issend(device + (i * step), 1, pair, 1, 3, WORLD, &request);
        } else {
            MPI_Irecv(device + (i * step), 1, pair, 0, 4, WORLD, &request);
        }
        free_request(&request);
    }
    job_check(progress_count - before <= 8 * (size_t)count);

    MPI_Barrier(WORLD);
    for (size_t i = 0; i < count; i++) {
        int data[2];

        if (job_rank == 1) {
            MPI_Recv(data, 2, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE);
            memcpy(expected + (i * step), &data[0], sizeof(int));
            memcpy(expected + (i * step) + 8, &data[1], sizeof(int));
        } else {
            MPI_Send(sent + (i * step), 1, pair, 1, 4, WORLD);
        }
    }
    MPI_Barrier(WORLD);
    job_expect(device, expected, SIZE);

    MPI_Type_free(&pair);
    job_free(expected, 0);
    job_free(sent, 0);
}

/* A program that frees each request must not collect their memory. */
static void freed_requests_give_their_scratch_back(void)
{
    size_t before = scratch_created;
    MPI_Request request;

    for (int i = 0; i < 20; i++) {
        if (job_rank == 1) {
            MPI_Irecv(device, 1, halo, 0, 0, WORLD, &request);
            free_request(&request);
        }
        send_to_freed_receive();
    }
    job_check(scratch_created - before <= 2 * SIZE);
}

/* Receives that nothing matches touch none of their memory, so this is cheap.
 * The last message finds both ranks past the bounds. */
static void requests_in_flight_hold_bounded_memory(void)
{
    static MPI_Request requests[2000];
    const size_t other = 200 * TEST_MIB; /* The drivers' and UCX's */
    size_t scratch = scratch_created, space = address_space();

    for (size_t i = 0; i < TEST_COUNT(requests); i++) {
        job_require(MPI_Irecv(device, 1, halo, !job_rank, 5, WORLD,
                              &requests[i]) == MPI_SUCCESS);
    }
    job_check(scratch_created - scratch <= SCRATCH_MAX);
    job_check(address_space() <=
              space + (4 * SCRATCH_MAX) + HOST_COPIES_MAX + other);

    if (job_rank == 0) {
        MPI_Send(device, 1, halo, 1, 0, WORLD);
    } else {
        MPI_Recv(device, 1, halo, 0, 0, WORLD, MPI_STATUS_IGNORE);
        expect_halo();
    }

    for (size_t i = 0; i < TEST_COUNT(requests); i++) {
        MPI_Cancel(&requests[i]);
    }
    MPI_Waitall(TEST_COUNT(requests), requests, MPI_STATUSES_IGNORE);
}

static void accumulates_in_one_epoch_do_not_add_up(void)
{
    const int count = (int)(SIZE / sizeof(int)), calls = 64;
    size_t space;
    int *sums;
    MPI_Win win;

    MPI_Win_allocate(SIZE, 1, MPI_INFO_NULL, WORLD, &sums, &win);
    job_fill(sums, SIZE, 9);
    MPI_Win_fence(0, win);
    MPI_Accumulate(device, count, MPI_INT, job_rank, 0, count, MPI_INT,
                   MPI_REPLACE, win);
    space = address_space();
    for (int i = 0; i < calls; i++) {
        MPI_Accumulate(device, count, MPI_INT, job_rank, 0, count, MPI_INT,
                       MPI_BXOR, win);
    }
    job_check(address_space() <= space + (calls * SIZE / 4));
    MPI_Win_fence(0, win);
    job_verify(sums, SIZE, job_rank);
    MPI_Win_free(&win);
}

/* Before the process has a GPU buffer, so the wrappers take their short cut. */
static void waitall_takes_a_matched_receive(void)
{
    int sent = 7 + job_rank, received = 0;
    MPI_Request requests[2];
    MPI_Message message;

    MPI_Send(&sent, 1, MPI_INT, !job_rank, 0, WORLD);
    MPI_Mprobe(!job_rank, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(&received, 1, MPI_INT, &message, &requests[0]);
    MPI_Imrecv(NULL, 0, MPI_INT, &(MPI_Message){MPI_MESSAGE_NO_PROC},
               &requests[1]);
    job_check(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    job_check(received == 7 + !job_rank);
    job_report("%s", __func__);
}

/* Rank 1 makes no call between freeing its receive and MPI_Finalize, so only
 * the exit status can tell of this. */
static int finish_with_a_freed_receive(void)
{
    MPI_Request request;
    int status;

    job_fill(device, SIZE, job_rank);
    if (job_rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, WORLD, MPI_STATUS_IGNORE);
        MPI_Ssend(device, 1, halo, 1, 0, WORLD);
    } else {
        MPI_Irecv(device, 1, halo, 0, 0, WORLD, &request);
        free_request(&request);
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    }

    MPI_Type_free(&halo);
    status = job_finish();
    if ((job_rank == 1) && !expect_halo()) {
        status = EXIT_FAILURE;
    }
    job_free(device, 1);
    return status;
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
            TEST_CASE(a_freed_receive_fills_its_buffer),
            TEST_CASE(a_freed_persistent_receive_fills_its_buffer),
            TEST_CASE(a_cancelled_and_freed_receive_writes_nothing),
            TEST_CASE(an_active_collective_cannot_be_freed),
            TEST_CASE(freed_requests_cost_a_constant_each),
            TEST_CASE(freed_requests_give_their_scratch_back),
            TEST_CASE(accumulates_in_one_epoch_do_not_add_up),
            TEST_CASE(requests_in_flight_hold_bounded_memory)};

    /* Otherwise a thread's first malloc() reserves 64 MiB, at any moment, and
     * address_space() would count that against the case in hand. */
    mallopt(M_ARENA_MAX, 1);
    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (job_wants("waitall_takes_a_matched_receive")) {
        waitall_takes_a_matched_receive();
    }

    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_BYTE, &halo);
    MPI_Type_commit(&halo);
    device = job_alloc(SIZE, 1);
    for (size_t i = 0; i < TEST_COUNT(cases); i++) {
        if (job_wants(cases[i].name)) {
            job_fill(device, SIZE, job_rank);
            cases[i].run();
            job_report("%s", cases[i].name);
        }
    }
    return finish_with_a_freed_receive();
}
