/*
 * MPI's persistent requests in a sequence. --runs=N sets the steps of the ring.
 * With --nic, nothing may pass through the host or between peers. With
 * --single, MPI's thread level is too low.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/job.h"
#include "order/pipe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <vkrdma_mpi.h>

#define RING_WORDS   (1 << 14)
#define REDUCE_WORDS (1 << 19)

static void run(pipe_t *pipe, MPI_Request *requests, int count, uint32_t runs)
{
    vkrdma_sequence_h sequence;

    job_require(vkrdma_sequence_create(&sequence) == UCS_OK);
    job_require(pipe_wait(pipe, sequence) == UCS_OK);
    for (int i = 0; i < count; ++i) {
        job_require(vkrdma_sequence_start_mpi(sequence, &requests[i]) ==
                    UCS_OK);
    }

    job_require(pipe_signal(pipe, sequence) == UCS_OK);
    job_require(pipe_start(pipe, sequence, runs) == UCS_OK);

    /* The program's own calls go on beside the sequence's. */
    MPI_Barrier(MPI_COMM_WORLD);
    job_check(vkrdma_sequence_synchronize(sequence, INFINITY) == UCS_OK);
    job_check(pipe_finish(pipe) == 0);
    vkrdma_sequence_destroy(sequence);
    for (int i = 0; i < count; ++i) {
        MPI_Request_free(&requests[i]);
    }
    pipe_close(pipe);
}

static void ring(uint32_t runs)
{
    const int from = (job_rank + job_size - 1) % job_size;
    pipe_t pipe    = pipe_open(&(pipe_params_t){RING_WORDS, job_rank, from, 1});
    const uint64_t staged = job_counter(VKRDMA_COUNTER_STAGED);
    MPI_Request requests[2];

    MPI_Recv_init(pipe.in, RING_WORDS, MPI_UINT32_T, from, 0, MPI_COMM_WORLD,
                  &requests[0]);
    MPI_Send_init(pipe.out, RING_WORDS, MPI_UINT32_T, (job_rank + 1) % job_size,
                  0, MPI_COMM_WORLD, &requests[1]);
    run(&pipe, requests, 2, runs);
    if (job_option("--nic")) {
        job_check(job_counter(VKRDMA_COUNTER_STAGED) == staged);
        job_check(job_counter(VKRDMA_COUNTER_PEER) == 0);
    }
    job_report("%u steps of a ring are exact", runs);
}

static void allreduce(MPI_Comm comm, int words, uint32_t runs)
{
    pipe_t pipe = pipe_open(&(pipe_params_t){words, job_rank, 0, job_size});
    const uint64_t before = job_counter(VKRDMA_COUNTER_REDUCE);
    MPI_Request request;

    MPI_Allreduce_init(pipe.out, pipe.in, words, MPI_UINT32_T, MPI_SUM, comm,
                       MPI_INFO_NULL, &request);
    run(&pipe, &request, 1, runs);
    job_check((job_counter(VKRDMA_COUNTER_REDUCE) > before) ==
              (words == REDUCE_WORDS));
    job_report("%u steps of an Allreduce of %d words are exact", runs, words);
}

static void failure(MPI_Comm comm)
{
    int words[2] = {0};
    vkrdma_sequence_h sequence;
    MPI_Request request;

    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Recv_init(words, 1, MPI_INT, (job_rank + job_size - 1) % job_size, 0,
                  comm, &request);
    job_require(vkrdma_sequence_create(&sequence) == UCS_OK);
    job_require(vkrdma_sequence_start_mpi(sequence, &request) == UCS_OK);
    job_require(vkrdma_sequence_submit(sequence, 3) == UCS_OK);
    MPI_Send((int[]){1, 2}, 2, MPI_INT, (job_rank + 1) % job_size, 0, comm);
    job_check(vkrdma_sequence_synchronize(sequence, INFINITY) ==
              UCS_ERR_IO_ERROR);
    vkrdma_sequence_destroy(sequence);
    job_report("a truncated receive fails the sequence");
}

static void destruction(MPI_Comm comm)
{
    vkrdma_sequence_h sequence;
    MPI_Request request;
    int word = 0;

    MPI_Recv_init(&word, 1, MPI_INT, job_rank, 1, comm, &request);
    job_require(vkrdma_sequence_create(&sequence) == UCS_OK);
    job_require(vkrdma_sequence_start_mpi(sequence, &request) == UCS_OK);
    job_require(vkrdma_sequence_submit(sequence, 3) == UCS_OK);
    job_check(vkrdma_sequence_synchronize(sequence, 0.5) == UCS_INPROGRESS);
    vkrdma_sequence_destroy(sequence);

    MPI_Send((int[]){7}, 1, MPI_INT, job_rank, 1, comm);
    MPI_Wait(&request,
             MPI_STATUS_IGNORE); /* NOLINT(*MPI-Checker): persistent */
    job_check(word == 7);
    MPI_Request_free(&request);
    job_report("a request that outlasts its sequence is the program's");
}

static void refusal(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    vkrdma_sequence_h sequence;

    job_require(vkrdma_sequence_create(&sequence) == UCS_OK);
    job_check(vkrdma_sequence_start_mpi(sequence, &request) ==
              UCS_ERR_UNSUPPORTED);
    vkrdma_sequence_destroy(sequence);
    job_report("a thread level that is too low is refused");
}

int main(int argc, char **argv)
{
    const int single = (argc > 1) && !strcmp(argv[1], "--single");
    const char *runs;
    MPI_Comm comm;

    job_init(argc, argv, single ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE);
    if (single) {
        refusal();
        return job_finish();
    }

    runs = job_option("--runs=");
    ring((runs != NULL) ? strtoul(runs, NULL, 10) : 50);
    if (job_wants("all")) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        allreduce(comm, 64, 50);
        allreduce(comm, REDUCE_WORDS, 10);
        destruction(comm);
        failure(comm);
        MPI_Comm_free(&comm);
    }

    pipe_gpu_close();
    return job_finish();
}
