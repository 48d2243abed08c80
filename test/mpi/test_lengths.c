/*
 * One-sided calls whose two sides differ in length. MPI asks only that the data
 * fits where it goes. Both MPIs get that wrong on host memory too, so each case
 * works out its own result. --mpich leaves out what stays MPICH's own: windows
 * of GPU memory, and the accumulate family.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <string.h>

#define INTS  4096
#define SIZE  (INTS * sizeof(int))
#define WORLD MPI_COMM_WORLD

typedef enum {
    PUT,
    RPUT,
    ACCUMULATE,
    GET_ACCUMULATE,
    GET,
    RGET,
    FETCH,
    CALL_LAST
} call_t;

/* "count" elements of "blocks" blocks of "width" ints, "stride" ints apart */
typedef struct {
    int count, blocks, width, stride;
    MPI_Datatype type;
} shape_t;

/* Some end where an element of a longer one does, some within one of its
 * blocks. */
static shape_t shapes[] = {{0, 1, 1, 1},    {50, 1, 1, 1},  {300, 1, 1, 1},
                           {1, 50, 1, 3},   {1, 100, 1, 2}, {4, 25, 3, 5},
                           {1, 1, 200, 200}};

static int *origin, *result, *exposed;
static MPI_Win win;

static int length_of(const shape_t *shape)
{
    return shape->count * shape->blocks * shape->width;
}

static int place_of(const shape_t *shape, int index)
{
    const int block  = index / shape->width;
    const int extent = ((shape->blocks - 1) * shape->stride) + shape->width;

    return ((block / shape->blocks) * extent) +
           ((block % shape->blocks) * shape->stride) + (index % shape->width);
}

/* Both ranks do the same, to each other. The result has the target's shape
 * unless the call only fetches. */
static int issue(call_t call, const shape_t *own, const shape_t *theirs)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int code;

#define OWN(_base) _base, own->count, own->type
#define THEIRS     !job_rank, 0, theirs->count, theirs->type
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, !job_rank, 0, win);
    if (call == PUT) {
        code = MPI_Put(OWN(origin), THEIRS, win);
    } else if (call == RPUT) {
        code = MPI_Rput(OWN(origin), THEIRS, win, &request);
    } else if (call == ACCUMULATE) {
        code = MPI_Accumulate(OWN(origin), THEIRS, MPI_SUM, win);
    } else if (call == GET_ACCUMULATE) {
        code = MPI_Get_accumulate(OWN(origin), result, theirs->count,
                                  theirs->type, THEIRS, MPI_SUM, win);
    } else if (call == GET) {
        code = MPI_Get(OWN(result), THEIRS, win);
    } else if (call == RGET) {
        code = MPI_Rget(OWN(result), THEIRS, win, &request);
    } else {
        code = MPI_Get_accumulate(NULL, 0, MPI_INT, OWN(result), THEIRS,
                                  MPI_NO_OP, win);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(*MPI-Checker): one-sided */
    MPI_Win_unlock(!job_rank, win);
    MPI_Barrier(WORLD);
    MPI_Error_class(code, &code);
    return code;
}

static void check(call_t call, const shape_t *own, const shape_t *theirs)
{
    static int sent[INTS], fetched[INTS], window[INTS];
    const int fits = (call >= GET) ? (length_of(theirs) <= length_of(own)) :
                                     (length_of(own) <= length_of(theirs));

    for (int i = 0; i < INTS; i++) {
        sent[i]    = 1 + i;
        fetched[i] = -1 - i;
        window[i]  = 10000 * (1 + i);
    }
    job_require(vkrdma_memcpy(origin, sent, SIZE) == UCS_OK);
    job_require(vkrdma_memcpy(result, fetched, SIZE) == UCS_OK);
    job_require(vkrdma_memcpy(exposed, window, SIZE) == UCS_OK);
    job_check(issue(call, own, theirs) ==
              (fits ? MPI_SUCCESS : MPI_ERR_TRUNCATE));

    for (int i = 0; fits && (call >= GET_ACCUMULATE) && (i < length_of(theirs));
         i++) {
        fetched[place_of((call >= GET) ? own : theirs, i)] =
                window[place_of(theirs, i)];
    }
    for (int i = 0; fits && (call < GET) && (i < length_of(own)); i++) {
        int *word = &window[place_of(theirs, i)];

        *word = sent[place_of(own, i)] + ((call >= ACCUMULATE) ? *word : 0);
    }
    job_expect(result, fetched, SIZE);
    job_expect(exposed, window, SIZE);
}

static void run(int own_on_device, int theirs_on_device)
{
    static const char *const names[] = {"Put",
                                        "Rput",
                                        "Accumulate",
                                        "Get_accumulate",
                                        "Get",
                                        "Rget",
                                        "Get_accumulate with MPI_NO_OP"};
    const size_t count               = TEST_COUNT(shapes);

    origin  = job_alloc(SIZE, own_on_device);
    result  = job_alloc(SIZE, own_on_device);
    exposed = job_alloc(SIZE, theirs_on_device);
    MPI_Win_create(exposed, SIZE, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (call_t call = 0; call < CALL_LAST; call++) {
        if ((job_option("--mpich") != NULL) &&
            ((call == ACCUMULATE) || (call == GET_ACCUMULATE) ||
             (call == FETCH))) {
            continue;
        }

        for (size_t i = 0; i < count * count; i++) {
            check(call, &shapes[i / count], &shapes[i % count]);
        }
        job_report("%s, between the %s and a window on the %s", names[call],
                   own_on_device ? "device" : "host",
                   theirs_on_device ? "device" : "host");
    }

    MPI_Win_free(&win);
    job_free(origin, own_on_device);
    job_free(result, own_on_device);
    job_free(exposed, theirs_on_device);
}

int main(int argc, char **argv)
{
    shape_t *const end = shapes + TEST_COUNT(shapes);

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    for (shape_t *shape = shapes; shape < end; shape++) {
        MPI_Type_vector(shape->blocks, shape->width, shape->stride, MPI_INT,
                        &shape->type);
        MPI_Type_commit(&shape->type);
    }

    run(0, 0);
    run(1, 0);
    if (job_option("--mpich") == NULL) {
        run(1, 1);
    }
    for (shape_t *shape = shapes; shape < end; shape++) {
        MPI_Type_free(&shape->type);
    }
    return job_finish();
}
