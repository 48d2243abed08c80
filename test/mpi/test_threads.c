/*
 * MPI_THREAD_MULTIPLE: eight threads of each rank allocate, transfer and free,
 * so that memory is used again while other transfers are in flight; and two
 * threads flush one window.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/memcpy.h"
#include "job.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define THREADS  8
#define ROUNDS   24
#define BLOCK    1024   /* Ints */
#define LAST_TAG 2      /* Never sent */
#define DELAY    200000 /* Microseconds */

typedef struct round {
    MPI_Comm comm;
    int *out, *in;
    int blocks;
    uint64_t seeds[2]; /* Of each rank's "out" */
} round_t;

typedef struct thread {
    pthread_t id;
    MPI_Comm comm;
    uint64_t random; /* The same on both ranks */
    void (*transfer)(const round_t *round, int *expected, const int *theirs);
} thread_t;

typedef struct flush {
    MPI_Win win;
    sem_t copy_begun;
} flush_t;

static __thread sem_t *copy_begun;
static _Atomic int stop_progress;

/* A thread that has set copy_begun is slow at the wrappers' copies. */
static void delay_copy(void)
{
    if (copy_begun != NULL) {
        sem_post(copy_begun);
        usleep(DELAY);
    }
}

ucs_status_t vkrdma_memcpy_list(const vkrdma_copy_t *copies, size_t count)
{
    __typeof__(vkrdma_memcpy_list) *real = dlsym(RTLD_NEXT, __func__);

    delay_copy();
    return real(copies, count);
}

/* A copy of a single block begins with this. */
vkrdma_copier_t *vkrdma_copier_borrow(void)
{
    __typeof__(vkrdma_copier_borrow) *real = dlsym(RTLD_NEXT, __func__);

    delay_copy();
    return real();
}

static void exchange(const round_t *round, int count, MPI_Datatype type)
{
    MPI_Request requests[2];

    MPI_Irecv(round->in, count, type, !job_rank, 0, round->comm, &requests[0]);
    MPI_Isend(round->out, count, type, !job_rank, 0, round->comm, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* Each of these gets "expected" as a copy of what both buffers held. */
static void contiguous(const round_t *round, int *expected, const int *theirs)
{
    exchange(round, round->blocks * BLOCK, MPI_INT);
    memcpy(expected, theirs, sizeof(int) * round->blocks * BLOCK);
}

/* Any thread may complete the receive, even while this one frees it. */
static void exchange_freed(const round_t *round, int count, MPI_Datatype type)
{
    MPI_Request request;

    MPI_Irecv(round->in, count, type, !job_rank, 0, round->comm, &request);
    MPI_Request_free(&request);
    MPI_Ssend(round->out, count, type, !job_rank, 0, round->comm);
    MPI_Barrier(round->comm);
}

static void exchange_halves(__typeof__(exchange) *how, const round_t *round,
                            int *expected, const int *theirs)
{
    MPI_Datatype type;

    MPI_Type_vector(round->blocks, BLOCK / 2, BLOCK, MPI_INT, &type);
    MPI_Type_commit(&type);
    how(round, 1, type);
    MPI_Type_free(&type);
    for (int i = 0; i < round->blocks * BLOCK; i += BLOCK) {
        memcpy(&expected[i], &theirs[i], sizeof(int) * BLOCK / 2);
    }
}

static void strided(const round_t *round, int *expected, const int *theirs)
{
    exchange_halves(exchange, round, expected, theirs);
}

static void freed(const round_t *round, int *expected, const int *theirs)
{
    exchange_halves(exchange_freed, round, expected, theirs);
}

static void reduction(const round_t *round, int *expected, const int *theirs)
{
    MPI_Request request;

    MPI_Iallreduce(round->out, round->in, round->blocks * BLOCK, MPI_INT,
                   MPI_BXOR, round->comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < round->blocks * BLOCK; i++) {
        expected[i] ^= theirs[i];
    }
}

static void run_round(thread_t *thread)
{
    round_t round = {.comm = thread->comm};
    int *expected, *theirs;
    size_t size;

    /* 4 KiB to 2 MiB: blocks that are shared, and blocks of their own */
    round.blocks   = 1 << (test_random(&thread->random) % 10);
    round.seeds[0] = test_random(&thread->random);
    round.seeds[1] = test_random(&thread->random);
    size           = sizeof(int) * round.blocks * BLOCK;
    round.out      = job_alloc(size, 1);
    round.in       = job_alloc(size, 1);
    expected       = job_alloc(size, 0);
    theirs         = job_alloc(size, 0);

    job_fill(round.out, size, round.seeds[job_rank]);
    job_fill(round.in, size, round.seeds[job_rank]);
    test_pattern(expected, size, round.seeds[job_rank]);
    test_pattern(theirs, size, round.seeds[!job_rank]);
    thread->transfer(&round, expected, theirs);
    job_free(round.out, 1);
    job_expect(round.in, expected, size);

    job_free(round.in, 1);
    job_free(expected, 0);
    job_free(theirs, 0);
}

static void *run_thread(void *arg)
{
    for (int i = 0; i < ROUNDS; i++) {
        run_round(arg);
    }
    return NULL;
}

static void
run(const char *name, void (*transfer)(const round_t *, int *, const int *))
{
    uint64_t peer = job_counter(VKRDMA_COUNTER_PEER);
    thread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++) {
        threads[i] = (thread_t){.random = i + 1, .transfer = transfer};
        MPI_Comm_dup(MPI_COMM_WORLD, &threads[i].comm);
    }
    for (int i = 0; i < THREADS; i++) {
        job_require(
                !pthread_create(&threads[i].id, NULL, run_thread, &threads[i]));
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i].id, NULL);
    }
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_free(&threads[i].comm);
    }
    peer = job_counter(VKRDMA_COUNTER_PEER) - peer;
    job_check((transfer != contiguous) || (peer > 0));
    job_report("%s on %d threads", name, THREADS);
}

static void *flush_slowly(void *arg)
{
    flush_t *flush = arg;

    copy_begun = &flush->copy_begun;
    MPI_Win_flush(!job_rank, flush->win);
    return NULL;
}

/* Another thread's flush completes the fetch, and has yet to copy it back. */
static void a_flush_waits_for_the_copy_of_another(void)
{
    int counter = 7, one = 1, *result = job_alloc(sizeof(int), 1);
    pthread_t thread;
    flush_t flush;

    job_fill(result, sizeof(int), 1);
    sem_init(&flush.copy_begun, 0, 0);
    MPI_Win_create(&counter, sizeof(counter), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                   &flush.win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, flush.win);
    MPI_Fetch_and_op(&one, result, MPI_INT, !job_rank, 0, MPI_SUM, flush.win);

    job_require(!pthread_create(&thread, NULL, flush_slowly, &flush));
    sem_wait(&flush.copy_begun);
    MPI_Win_flush(!job_rank, flush.win);
    job_expect(result, &(int){7}, sizeof(int));
    pthread_join(thread, NULL);

    MPI_Win_unlock_all(flush.win);
    MPI_Win_free(&flush.win);
    sem_destroy(&flush.copy_begun);
    job_free(result, 1);
    job_report("%s", __func__);
}

static void *progress_slowly(void *begun)
{
    int found;

    copy_begun = begun;
    while (!stop_progress) {
        MPI_Iprobe(MPI_ANY_SOURCE, LAST_TAG, MPI_COMM_WORLD, &found,
                   MPI_STATUS_IGNORE);
    }
    return NULL;
}

/* Another thread holds UCX's lock, in the slow store of a first message, and
 * completes the second while its request is being freed. Open MPI would leave
 * that request marked as complete for the receive that gets it next. */
static void a_freed_request_does_not_complete_the_next(void)
{
    int *strided = job_alloc(3 * sizeof(int), 1), sent[2] = {1, 2}, value;
    MPI_Request first, second, later[8];
    MPI_Datatype type;
    pthread_t thread;
    sem_t begun;
    int done;

    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Irecv(strided, 1, type, !job_rank, 0, MPI_COMM_WORLD, &first);
    MPI_Request_free(&first);
    MPI_Irecv(&value, 1, MPI_INT, !job_rank, 1, MPI_COMM_WORLD, &second);
    MPI_Barrier(MPI_COMM_WORLD);

    usleep(DELAY);
    MPI_Send(sent, 2, MPI_INT, !job_rank, 0, MPI_COMM_WORLD);
    MPI_Send(sent, 1, MPI_INT, !job_rank, 1, MPI_COMM_WORLD);
    usleep(DELAY);

    sem_init(&begun, 0, 0);
    job_require(!pthread_create(&thread, NULL, progress_slowly, &begun));
    /* On a busy machine this thread may have made the store already. */
    sem_timedwait(&begun, &(struct timespec){time(NULL) + 3});
    MPI_Request_free(&second);
    stop_progress = 1;
    pthread_join(thread, NULL);

    for (size_t i = 0; i < sizeof(later) / sizeof(MPI_Request); i++) {
        MPI_Irecv(&value, 1, MPI_INT, !job_rank, LAST_TAG, MPI_COMM_WORLD,
                  &later[i]);
        MPI_Request_get_status(later[i], &done, MPI_STATUS_IGNORE);
        job_require(!done);
    }
    for (size_t i = 0; i < sizeof(later) / sizeof(MPI_Request); i++) {
        MPI_Cancel(&later[i]);
        MPI_Wait(&later[i], MPI_STATUS_IGNORE);
    }

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Type_free(&type);
    sem_destroy(&begun);
    job_free(strided, 1);
    job_report("%s", __func__);
}

/* Over TCP, the rank that leaves MPI_Win_free last needs the other's answer. */
static void windows_come_and_go(void)
{
    int word = 0;
    MPI_Win win;

    for (int round = 1; round <= 150; round++) {
        MPI_Win_create(&word, sizeof(word), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &win);
        MPI_Win_lock_all(0, win);
        MPI_Put(&round, 1, MPI_INT, !job_rank, 0, 1, MPI_INT, win);
        MPI_Win_unlock_all(win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_free(&win);
        job_check(word == round);
    }
    job_report("%s", __func__);
}

int main(int argc, char **argv)
{
    job_init(argc, argv, MPI_THREAD_MULTIPLE);
    job_require(job_size == 2);
    if (job_option("--windows") != NULL) {
        windows_come_and_go();
        return job_finish();
    }

    run("contiguous messages", contiguous);
    run("strided messages", strided);
    run("freed receives", freed);
    run("non-blocking reductions", reduction);
    a_flush_waits_for_the_copy_of_another();
    a_freed_request_does_not_complete_the_next();
    return job_finish();
}
