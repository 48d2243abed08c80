/*
 * The life of large collectives: their requests, their errors, and ranks that
 * differ. With --host this rank has no GPU memory, and may have no plugin.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD     MPI_COMM_WORLD
#define LARGE     300000 /* Elements */
#define SMALL     1000
#define RANKS_MAX 8
#define IN_FLIGHT 12
#define THREADS   3

typedef struct {
    int *in, *out;
    int count, seed;
} sum_t;

static int on_device;

static int value(int rank, int seed, size_t index)
{
    return (int)((index * 7) % 100003) + (rank * 1000003) + seed;
}

static void fill(int *buffer, size_t count, int seed)
{
    int *data = job_alloc(count * sizeof(int), 0);

    for (size_t i = 0; i < count; i++) {
        data[i] = value(job_rank, seed, i);
    }
    job_require(vkrdma_memcpy(buffer, data, count * sizeof(int)) == UCS_OK);
    free(data);
}

static sum_t sum_create(int count, int seed, int device)
{
    sum_t sum = {job_alloc(count * sizeof(int), device),
                 job_alloc(count * sizeof(int), device), count, seed};

    fill(sum.in, count, seed);
    return sum;
}

static void sum_check(const sum_t *sum)
{
    int *expected = calloc(sum->count, sizeof(int));

    job_require(expected != NULL);
    for (int rank = 0; rank < job_size; rank++) {
        for (int i = 0; i < sum->count; i++) {
            expected[i] += value(rank, sum->seed, i);
        }
    }
    job_expect(sum->out, expected, sum->count * sizeof(int));
    free(expected);
}

static void sum_finish(const sum_t *sum, int device)
{
    sum_check(sum);
    job_free(sum->in, device);
    job_free(sum->out, device);
}

#define SUM(_sum) (_sum).in, (_sum).out, (_sum).count, MPI_INT, MPI_SUM

/* Some are small, and in some no rank has GPU memory. A receive that would take
 * any message of the application's is open all the while. */
static void many_are_in_flight(void)
{
    MPI_Request requests[IN_FLIGHT], any;
    sum_t sums[IN_FLIGHT];
    int word = 0;

    MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &any);
    for (int i = 0; i < IN_FLIGHT; i++) {
        sums[i] = sum_create((i % 4) ? LARGE : SMALL, i, on_device && (i % 3));
        if (i == IN_FLIGHT / 2) {
            MPI_Allreduce(SUM(sums[i]), WORLD);
            requests[i] = MPI_REQUEST_NULL;
        } else {
            MPI_Iallreduce(SUM(sums[i]), WORLD, &requests[i]);
        }
    }

    for (int i = 0; i < IN_FLIGHT; i++) {
        int next = (job_rank % 2) ? i : (IN_FLIGHT - 1 - i);

        MPI_Wait(&requests[next], MPI_STATUS_IGNORE);
        sum_finish(&sums[next], on_device && (next % 3));
    }

    MPI_Send(&(int){42}, 1, MPI_INT, job_rank, 0, WORLD);
    MPI_Wait(&any, MPI_STATUS_IGNORE);
    job_check(word == 42);
}

/* Rank 0 waits for a message that is sent only after the reduction. */
static void an_unrelated_call_advances_it(void)
{
    sum_t sum = sum_create(LARGE, 1, on_device);
    MPI_Request request;

    MPI_Iallreduce(SUM(sum), WORLD, &request);
    if (job_rank == 0) {
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (job_rank == 1) {
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, WORLD);
    }
    sum_finish(&sum, on_device);
}

static void persistent_ones_restart_in_any_order(void)
{
    MPI_Request requests[3];
    sum_t sums[3];

    for (int i = 0; i < 3; i++) {
        sums[i] = sum_create(i ? LARGE : SMALL, 0, on_device);
        MPI_Allreduce_init(SUM(sums[i]), WORLD, MPI_INFO_NULL, &requests[i]);
    }

    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 3; i++) {
            int next = (i + job_rank + round) % 3;

            sums[next].seed = (round * 3) + next;
            fill(sums[next].in, sums[next].count, sums[next].seed);
            MPI_Start(&requests[next]);
        }
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < 3; i++) {
            sum_check(&sums[i]);
        }
    }

    for (int i = 0; i < 3; i++) {
        MPI_Request_free(&requests[i]);
        sum_finish(&sums[i], on_device);
    }
}

/* So many others are made between the two that their tags would be the same. */
static void a_persistent_one_outlives_many(void)
{
    sum_t sums[] = {sum_create(LARGE, 1, on_device),
                    sum_create(LARGE, 2, on_device)};
    MPI_Request requests[2];
    int word = 0;
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Allreduce_init(SUM(sums[0]), comm, MPI_INFO_NULL, &requests[0]);
    for (int i = 1; i < (1 << 17); i++) {
        MPI_Bcast_init(&word, 1, MPI_INT, 0, comm, MPI_INFO_NULL, &requests[1]);
        MPI_Request_free(&requests[1]);
    }
    MPI_Allreduce_init(SUM(sums[1]), comm, MPI_INFO_NULL, &requests[1]);

    MPI_Start(&requests[job_rank % 2]);
    MPI_Start(&requests[1 - (job_rank % 2)]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 2; i++) {
        MPI_Request_free(&requests[i]);
        sum_finish(&sums[i], on_device);
    }
    MPI_Comm_free(&comm);
}

static void its_communicator_may_be_freed(void)
{
    sum_t sums[] = {sum_create(LARGE, 1, on_device),
                    sum_create(SMALL, 2, on_device)};
    MPI_Request requests[2];
    MPI_Comm comm;

    MPI_Comm_dup(WORLD, &comm);
    MPI_Iallreduce(SUM(sums[0]), comm, &requests[0]);
    MPI_Iallreduce(SUM(sums[1]), comm, &requests[1]);
    MPI_Comm_free(&comm);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    sum_finish(&sums[0], on_device);
    sum_finish(&sums[1], on_device);
}

/* Blocks of "count" ints, which are "step" apart. The type is freed early. */
static void transpose(int count, int step, int in_place, int form, int is_v)
{
    const size_t block = (size_t)count * step, total = block * job_size,
                 size = total * sizeof(int);
    int *in = job_alloc(size, on_device), *out = job_alloc(size, on_device),
        *expected      = job_alloc(size, 0);
    const void *source = in_place ? MPI_IN_PLACE : in;
    int counts[RANKS_MAX], displs[RANKS_MAX];
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Datatype type;

    for (int rank = 0; rank < job_size; rank++) {
        counts[rank] = count;
        displs[rank] = rank * count;
    }

    fill(in, total, 0);
    fill(out, total, !in_place);
    MPI_Type_create_resized(MPI_INT, 0, step * (MPI_Aint)sizeof(int), &type);
    MPI_Type_commit(&type);
    if (is_v) {
        MPI_Ialltoallv(source, counts, displs, type, out, counts, displs, type,
                       WORLD, &request);
    } else if (form == 0) {
        MPI_Alltoall(source, count, type, out, count, type, WORLD);
    } else {
        MPI_Ialltoall(source, count, type, out, count, type, WORLD, &request);
    }
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    /* From here on it is the step of rank 0; those of the others are 1 */
    MPI_Bcast(&step, 1, MPI_INT, 0, WORLD);
    for (size_t i = 0, own = block / count; i < total; i++) {
        size_t from    = i / block,
               element = ((size_t)job_rank * count) + ((i % block) / own);

        expected[i] = (i % own) ? value(job_rank, !in_place, i) :
                                  value((int)from, 0,
                                        element * ((from == 0) ? step : 1));
    }
    job_expect(out, expected, size);
    job_free(in, on_device);
    job_free(out, on_device);
    free(expected);
}

static void ranks_may_have_different_datatypes(void)
{
    for (int variant = 0; variant < 6; variant++) {
        transpose(40000, (job_rank == 0) ? 2 : 1, variant % 2, variant / 2,
                  variant / 2 == 2);
    }
}

/* Long, short and empty; the last of more than two ranks has no long one. */
static int block_count(int from, int to)
{
    const int counts[] = {40000, 100, 0};

    return counts[((from >= 2) || (to >= 2)) ? (1 + ((from + to) % 2)) :
                                               (from > to)];
}

/* Some blocks go by the component's messages, and the rest by Open MPI's. */
static void long_and_short_blocks_mix(void)
{
    const size_t room = 40001, total = room * job_size,
                 size = total * sizeof(int);
    int *in = job_alloc(size, on_device), *out = job_alloc(size, on_device),
        *expected = job_alloc(size, 0);
    int sent[RANKS_MAX], received[RANKS_MAX], offsets[RANKS_MAX];
    MPI_Datatype types[RANKS_MAX];
    MPI_Request request;

    for (int rank = 0; rank < job_size; rank++) {
        sent[rank]     = block_count(job_rank, rank);
        received[rank] = block_count(rank, job_rank);
        offsets[rank]  = (int)(rank * room * sizeof(int));
        types[rank]    = MPI_INT;
    }

    MPI_Alltoallw_init(in, sent, offsets, types, out, received, offsets, types,
                       WORLD, MPI_INFO_NULL, &request);
    for (int seed = 0; seed < 3; seed++) {
        fill(in, total, seed);
        fill(out, total, -1);
        if (seed == 1) {
            MPI_Alltoallw(in, sent, offsets, types, out, received, offsets,
                          types, WORLD);
        } else {
            MPI_Start(&request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }

        for (size_t i = 0; i < total; i++) {
            expected[i] = ((int)(i % room) < received[i / room]) ?
                                  value((int)(i / room), seed,
                                        (job_rank * room) + (i % room)) :
                                  value(job_rank, -1, i);
        }
        job_expect(out, expected, size);
    }

    MPI_Request_free(&request);
    job_free(in, on_device);
    job_free(out, on_device);
    free(expected);
}

/* With keys, and then by messages, since one rank has host memory. */
static void long_blocks_are_swapped_in_pieces(void)
{
    const int count  = (int)(33 * TEST_MIB / sizeof(int) / job_size) + 1,
              before = on_device;

    transpose(count, 1, 1, 0, 0);
    on_device = before && (job_rank != 0);
    transpose(count, 1, 1, 1, 0);
    on_device = before;
}

static void expect_refusal(int code, const char *cause)
{
    char text[MPI_MAX_ERROR_STRING];
    int length, error_class;

    MPI_Error_class(code, &error_class);
    MPI_Error_string(code, text, &length);
    if ((error_class != MPI_ERR_BUFFER) ||
        !strstr(text, (job_rank == 0) ? cause : "another rank")) {
        job_fail("class %d: %s", error_class, text);
    }
}

static int wait_unless_refused(int result, MPI_Request *request)
{
    return (result == MPI_SUCCESS) ? MPI_Wait(request, MPI_STATUS_IGNORE) :
                                     result;
}

static void one_bad_range_fails_every_rank(void)
{
    const int bad = (job_rank == 0) ? (LARGE * 4) : 0, block = LARGE / job_size;
    int *out = job_alloc(LARGE * sizeof(int), 1), *in;
    MPI_Request request;
    MPI_Comm comm;

    job_require(vkrdma_alloc((LARGE * sizeof(int) * 4) + 4, (void **)&in) ==
                UCS_OK);
    job_fill(out, LARGE * sizeof(int), 5);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    expect_refusal(MPI_Allreduce(in + bad, out, LARGE, MPI_INT, MPI_SUM, comm),
                   "past the end");
    expect_refusal(MPI_Alltoall(in + bad, block, MPI_INT, out, block, MPI_INT,
                                comm),
                   "past the end");
    expect_refusal(wait_unless_refused(MPI_Iallreduce(in + bad, out, LARGE,
                                                      MPI_INT, MPI_SUM, comm,
                                                      &request),
                                       &request),
                   "past the end");

    MPI_Allreduce_init(in, out, LARGE, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL,
                       &request);
    job_require((job_rank != 0) || (vkrdma_free(in) == UCS_OK));
    expect_refusal(wait_unless_refused(MPI_Start(&request), &request), "freed");
    if (request != MPI_REQUEST_NULL) {
        MPI_Request_free(&request);
    }

    MPI_Barrier(WORLD);
    job_verify(out, LARGE * sizeof(int), 5);
    job_require((job_rank == 0) || (vkrdma_free(in) == UCS_OK));
    job_free(out, 1);
    MPI_Comm_free(&comm);
}

static void *reduce_in_turns(void *comm_p)
{
    MPI_Comm comm = *(MPI_Comm *)comm_p;
    MPI_Request request;
    sum_t sum;

    for (int i = 0; i < 8; i++) {
        sum = sum_create((i % 4) ? LARGE : SMALL, i, on_device);
        if (i % 3) {
            MPI_Iallreduce(SUM(sum), comm, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Allreduce(SUM(sum), comm);
        }
        sum_finish(&sum, on_device);
    }
    return NULL;
}

static void threads_reduce_at_once(void)
{
    pthread_t threads[THREADS];
    MPI_Comm comms[THREADS];

    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        job_require(pthread_create(&threads[i], NULL, reduce_in_turns,
                                   &comms[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
}

#define FROM(_library, _name) ((__typeof__(_name) *)dlsym(_library, #_name))

/* As a binding does, such as Python's ctypes. It goes around the wrappers. */
static void calls_may_come_from_a_handle_of_libmpi(void)
{
    void *libmpi = dlopen("libmpi.so.40", RTLD_LAZY);
    MPI_Request request;
    sum_t sum;

    job_require(libmpi != NULL);
    for (int large = 0; large <= 1; large++) {
        sum = sum_create(large ? LARGE : SMALL, 1, on_device);
        FROM(libmpi, MPI_Iallreduce)(SUM(sum), WORLD, &request);
        FROM(libmpi, MPI_Wait)(&request, MPI_STATUS_IGNORE);
        sum_check(&sum);

        fill(sum.in, sum.count, ++sum.seed);
        FROM(libmpi, MPI_Allreduce)(SUM(sum), WORLD);
        sum_finish(&sum, on_device);
    }
    dlclose(libmpi);
}

static void a_handle_of_our_library_has_every_call(void)
{
    char path[PATH_MAX];
    Dl_info wrapped, plain;
    void *library;

    snprintf(path, sizeof(path), "%s/libvkrdma_openmpi.so.0",
             getenv("VKRDMA_LIBDIR"));
    library = dlopen(path, RTLD_LAZY);
    job_require(library != NULL);
    job_check(dladdr(dlsym(library, "MPI_Accumulate"), &wrapped) &&
              strstr(wrapped.dli_fname, "libvkrdma_mpi"));
    job_check(dladdr(dlsym(library, "MPI_Comm_rank"), &plain) &&
              strstr(plain.dli_fname, "libmpi.so"));
    job_check(dlsym(library, "ompi_mpi_comm_world") != NULL);
    dlclose(library);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
            TEST_CASE(many_are_in_flight),
            TEST_CASE(an_unrelated_call_advances_it),
            TEST_CASE(persistent_ones_restart_in_any_order),
            TEST_CASE(a_persistent_one_outlives_many),
            TEST_CASE(its_communicator_may_be_freed),
            TEST_CASE(ranks_may_have_different_datatypes),
            TEST_CASE(long_and_short_blocks_mix),
            TEST_CASE(long_blocks_are_swapped_in_pieces),
            TEST_CASE(one_bad_range_fails_every_rank),
            TEST_CASE(threads_reduce_at_once),
            TEST_CASE(calls_may_come_from_a_handle_of_libmpi),
            TEST_CASE(a_handle_of_our_library_has_every_call)};

    job_init(argc, argv, MPI_THREAD_MULTIPLE);
    job_require((job_size >= 2) && (job_size <= RANKS_MAX));
    on_device = (job_option("--host") == NULL);
    job_run(cases, TEST_COUNT(cases));
    return job_finish();
}
