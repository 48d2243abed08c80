/*
 * Large reductions, bit for bit against a sum in the order that the manual
 * gives. A rank with host memory makes all take the way of messages.
 *
 *   --brief   no call of more than 2 MiB, for emulated links and GPUs
 *   --staged  UCX cannot send GPU memory without a copy, as over TCP
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/reduction.h"
#include "copy/reduce.h"
#include "job.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define WORLD       MPI_COMM_WORLD
#define RANKS_MAX   8
#define PERIOD      1021 /* Elements after which an input repeats */
#define ELEMENT_MAX 16
#define SLICE_UNIT  256
#define LARGE       (TEST_MIB + 4000)
#define SCRATCH_MAX (32 * TEST_MIB)

typedef enum {
    ALLREDUCE,
    REDUCE,
    REDUCE_SCATTER,
    REDUCE_SCATTER_BLOCK,
    CALL_LAST
} call_t;

typedef enum {
    BLOCKING,
    NONBLOCKING,
    PERSISTENT,
    FORM_LAST
} form_t;

typedef enum {
    DEVICE,
    FIRST_ON_HOST, /* Rank 0's input */
    MISALIGNED,    /* By another number of bytes on each rank */
    TWO_KINDS,     /* Vulkan memory on odd ranks, which matters with --cuda */
    LAST_ON_HOST,  /* Both buffers of the last rank */
    PLACE_LAST
} place_t;

typedef struct {
    const char *name;
    MPI_Datatype handle;
    vkrdma_type_t type;
    unsigned operators; /* Bits of those that MPI allows */
} type_t;

typedef struct {
    const type_t *type;
    vkrdma_operator_t operation;
    size_t bytes; /* At least so many in an input */
    call_t call;
    form_t form;
    place_t place;
    int in_place;
} trial_t;

/* What a trial's calls have added to the counters, on all ranks. */
typedef struct {
    uint64_t reduced, on_host, staged, bounced;
} counts_t;

#define OPS(_first, _last) \
    ((2u << VKRDMA_OPERATOR_##_last) - (1u << VKRDMA_OPERATOR_##_first))
#define TYPE(_name, _type, _operators) \
    { \
#_name, MPI_##_name, VKRDMA_TYPE_##_type, _operators \
    }
#define INTEGER(_name, _type) TYPE(_name, _type, OPS(SUM, BXOR))
#define FORTRAN(_name, _type) \
    TYPE(_name, _type, OPS(SUM, MAX) | OPS(BAND, BXOR))
#define REAL(_name, _type)    TYPE(_name, _type, OPS(SUM, MAX))
#define COMPLEX(_name, _type) TYPE(_name, _type, OPS(SUM, PROD))
#define LOGICAL(_name, _type) TYPE(_name, _type, OPS(LAND, LXOR))
#define PAIR(_name, _type)    TYPE(_name, _type, OPS(MINLOC, MAXLOC))

static const type_t types[] = {REAL(FLOAT, FLOAT),
                               REAL(DOUBLE, DOUBLE),
                               REAL(REAL, FLOAT),
                               REAL(DOUBLE_PRECISION, DOUBLE),
                               INTEGER(SIGNED_CHAR, INT8),
                               INTEGER(UNSIGNED_CHAR, UINT8),
                               INTEGER(SHORT, INT16),
                               INTEGER(UNSIGNED_SHORT, UINT16),
                               INTEGER(INT, INT32),
                               INTEGER(UNSIGNED, UINT32),
                               INTEGER(LONG, INT64),
                               INTEGER(UNSIGNED_LONG, UINT64),
                               INTEGER(LONG_LONG, INT64),
                               INTEGER(UNSIGNED_LONG_LONG, UINT64),
                               INTEGER(INT8_T, INT8),
                               INTEGER(UINT8_T, UINT8),
                               INTEGER(INT16_T, INT16),
                               INTEGER(UINT16_T, UINT16),
                               INTEGER(INT32_T, INT32),
                               INTEGER(UINT32_T, UINT32),
                               INTEGER(INT64_T, INT64),
                               INTEGER(UINT64_T, UINT64),
                               FORTRAN(INTEGER, INT32),
                               FORTRAN(AINT, INT64),
                               FORTRAN(OFFSET, INT64),
                               FORTRAN(COUNT, INT64),
                               TYPE(BYTE, UINT8, OPS(BAND, BXOR)),
                               LOGICAL(C_BOOL, UINT8),
                               LOGICAL(CXX_BOOL, UINT8),
                               LOGICAL(LOGICAL, UINT32),
                               COMPLEX(C_FLOAT_COMPLEX, FLOAT_COMPLEX),
                               COMPLEX(C_DOUBLE_COMPLEX, DOUBLE_COMPLEX),
                               COMPLEX(CXX_FLOAT_COMPLEX, FLOAT_COMPLEX),
                               COMPLEX(CXX_DOUBLE_COMPLEX, DOUBLE_COMPLEX),
                               COMPLEX(COMPLEX, FLOAT_COMPLEX),
                               COMPLEX(DOUBLE_COMPLEX, DOUBLE_COMPLEX),
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER8) && defined(MPI_COMPLEX16)
                               FORTRAN(INTEGER1, INT8),
                               FORTRAN(INTEGER2, INT16),
                               FORTRAN(INTEGER4, INT32),
                               FORTRAN(INTEGER8, INT64),
                               REAL(REAL4, FLOAT),
                               REAL(REAL8, DOUBLE),
                               COMPLEX(COMPLEX8, FLOAT_COMPLEX),
                               COMPLEX(COMPLEX16, DOUBLE_COMPLEX),
#endif
                               PAIR(2INT, INT32_INT32),
                               PAIR(2INTEGER, INT32_INT32),
                               PAIR(FLOAT_INT, FLOAT_INT32),
                               PAIR(2REAL, FLOAT_FLOAT),
                               PAIR(2DOUBLE_PRECISION, DOUBLE_DOUBLE)};

static const MPI_Op operators[TEST_OPERATORS] = {
        MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
        MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};

static char *device[2], *vulkan[2], *host[2], *image[2]; /* Input, output */
static size_t huge, largest_scratch;
static counts_t moved;
static int gpu_fails;

/* The component's scratch memory comes from here. */
ucs_status_t
vkrdma_alloc_with(const vkrdma_alloc_params_t *params, void **address_p)
{
    __typeof__(vkrdma_alloc_with) *real = dlsym(RTLD_NEXT, "vkrdma_alloc_with");

    job_require(real != NULL);
    largest_scratch = (params->length > largest_scratch) ? params->length :
                                                           largest_scratch;
    return real(params, address_p);
}

ucs_status_t vkrdma_reduction_start(vkrdma_copier_t *copier,
                                    const vkrdma_reduction_t *reduction,
                                    const vkrdma_copier_params_t *params)
{
    __typeof__(vkrdma_reduction_start) *real = dlsym(RTLD_NEXT, __func__);

    job_require(real != NULL);
    return gpu_fails ? UCS_ERR_IO_ERROR : real(copier, reduction, params);
}

static void count(int sign)
{
    const vkrdma_counter_t counters[] = {VKRDMA_COUNTER_REDUCE,
                                         VKRDMA_COUNTER_HOST_REDUCE,
                                         VKRDMA_COUNTER_STAGED,
                                         VKRDMA_COUNTER_BOUNCE};
    uint64_t *sums[] = {&moved.reduced, &moved.on_host, &moved.staged,
                        &moved.bounced},
             bytes;

    for (size_t i = 0; i < TEST_COUNT(counters); i++) {
        job_require(vkrdma_counter_read(counters[i], NULL, &bytes) == UCS_OK);
        *sums[i] += sign * bytes;
    }
}

static char *buffer_at(place_t place, int is_output)
{
    if (((place == FIRST_ON_HOST) && (job_rank == 0) && !is_output) ||
        ((place == LAST_ON_HOST) && (job_rank == job_size - 1))) {
        return host[is_output];
    } else if ((place == TWO_KINDS) && (job_rank % 2)) {
        return vulkan[is_output];
    }
    return device[is_output] +
           ((place == MISALIGNED) ? job_rank + is_output : 0);
}

/* The bytes from "start" on of an array that repeats a period. */
static void
repeat(char *dst, const char *period, size_t size, size_t start, size_t length)
{
    for (size_t part; length > 0; dst += part, start += part, length -= part) {
        part = (PERIOD * size) - (start % (PERIOD * size));
        part = (part < length) ? part : length;
        memcpy(dst, period + (start % (PERIOD * size)), part);
    }
}

/* The elements of each rank's slice; returns their sum. */
static int cut(const trial_t *t, size_t size, int *counts)
{
    size_t total = (t->bytes + size - 1) / size, rest = total, each;

    each = ((total * size) + job_size - 1) / job_size;
    each = (each + SLICE_UNIT - 1) / SLICE_UNIT * SLICE_UNIT / size;
    for (int rank = 0; rank < job_size; rank++) {
        counts[rank] = (int)((each < rest) ? each : rest);
        rest -= counts[rank];
        if (t->call == REDUCE_SCATTER_BLOCK) {
            counts[rank] = (int)each;
        }
    }

    if ((t->call == REDUCE_SCATTER) && (job_size > 2)) {
        counts[0] += 3;
        counts[2] += counts[1] - 3;
        counts[1] = 0;
    }
    return (t->call == REDUCE_SCATTER_BLOCK) ? (int)(each * job_size) :
                                               (int)total;
}

#define CALL(_name, _iname, ...) \
    ((t->form == BLOCKING)    ? MPI_##_name(__VA_ARGS__, WORLD) : \
     (t->form == NONBLOCKING) ? MPI_##_iname(__VA_ARGS__, WORLD, &request) : \
                                MPI_##_name##_init(__VA_ARGS__, WORLD, \
                                                   MPI_INFO_NULL, &request))

static void
call(const trial_t *t, const void *in, void *out, const int *counts, int total)
{
    MPI_Datatype type   = t->type->handle;
    MPI_Op op           = operators[t->operation];
    MPI_Request request = MPI_REQUEST_NULL;

    count(-1);
    if (t->call == ALLREDUCE) {
        CALL(Allreduce, Iallreduce, in, out, total, type, op);
    } else if (t->call == REDUCE) {
        CALL(Reduce, Ireduce, in, out, total, type, op, job_size - 1);
    } else if (t->call == REDUCE_SCATTER) {
        CALL(Reduce_scatter, Ireduce_scatter, in, out, counts, type, op);
    } else {
        CALL(Reduce_scatter_block, Ireduce_scatter_block, in, out, counts[0],
             type, op);
    }

    if (t->form == PERSISTENT) {
        MPI_Start(&request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (t->form == PERSISTENT) {
        MPI_Request_free(&request);
    }
    count(1);
}

/* Write what this rank is to get. A slice's sum begins with its owner. */
static void predict(const trial_t *t, char inputs[][PERIOD * ELEMENT_MAX],
                    const int *counts, char *out)
{
    const size_t size = test_type_size(t->type->type);
    char sum[PERIOD * ELEMENT_MAX];
    size_t start = 0;

    for (int owner = 0; owner < job_size; start += counts[owner++] * size) {
        if ((t->call >= REDUCE_SCATTER) && (owner != job_rank)) {
            continue;
        }

        memcpy(sum, inputs[owner], PERIOD * size);
        for (int i = 1; i < job_size; i++) {
            test_accumulate(sum, inputs[(owner + i) % job_size], PERIOD,
                            t->type->type, t->operation);
        }
        repeat(out + ((t->call >= REDUCE_SCATTER) ? 0 : start), sum, size,
               start, counts[owner] * size);
    }
}

static void run(const trial_t *t)
{
    static char inputs[RANKS_MAX][PERIOD * ELEMENT_MAX];
    static uint64_t seed;
    const size_t size     = test_type_size(t->type->type);
    const int receives    = (t->call != REDUCE) || (job_rank == job_size - 1);
    const int target      = !(t->in_place && receives);
    char *buffers[]       = {buffer_at(t->place, 0), buffer_at(t->place, 1)};
    int counts[RANKS_MAX] = {0}, total = cut(t, size, counts), same = 1;
    const size_t watched = (total * size) + (2 * (size_t)TEST_GUARD);

    for (int rank = 0; rank < job_size; rank++) {
        test_elements(inputs[rank], PERIOD, t->type->type, ++seed);
    }
    for (int i = 0; i <= target; i++) {
        memset(image[i], 0xa5 + i, watched);
        if (i == 0) {
            repeat(image[0] + TEST_GUARD, inputs[job_rank], size, 0,
                   total * size);
        }
        job_require(vkrdma_memcpy(buffers[i], image[i], watched) == UCS_OK);
    }

    call(t, target ? (buffers[0] + TEST_GUARD) : MPI_IN_PLACE,
         buffers[target] + TEST_GUARD, counts, total);

    if (receives) {
        predict(t, inputs, counts, image[target] + TEST_GUARD);
    }
    for (int i = 0; i <= target; i++) {
        same &= job_expect(buffers[i], image[i], watched);
    }
    if (!same) {
        job_fail("%s, operator %u, call %u, form %u, place %u%s", t->type->name,
                 t->operation, t->call, t->form, t->place,
                 t->in_place ? ", in place" : "");
    }
}

/* The call and its form take turns. Both ways must give the same bits. */
static void every_type_and_operator(void)
{
    unsigned turn = 0;

    for (const type_t *type = types; type < types + TEST_COUNT(types); type++) {
        for (vkrdma_operator_t operation = 0; operation < TEST_OPERATORS;
             operation++) {
            if (type->operators & (1u << operation)) {
                turn++;
                run(&(trial_t){type, operation, LARGE, turn % CALL_LAST,
                               turn % FORM_LAST,
                               ((turn % 5) == 0) ? FIRST_ON_HOST : DEVICE,
                               (turn % 7) < 2});
            }
        }
    }
}

static void every_call_in_every_place(void)
{
    trial_t t = {&types[0], VKRDMA_OPERATOR_SUM, LARGE};

    for (t.call = 0; t.call < CALL_LAST; t.call++) {
        for (t.place = 0; t.place < PLACE_LAST; t.place++) {
            for (t.form = 0; t.form < FORM_LAST; t.form++) {
                for (t.in_place = 0; t.in_place <= 1; t.in_place++) {
                    run(&t);
                }
            }
        }
    }
}

static void no_payload_passes_through_the_host(void)
{
    trial_t t = {&types[0], VKRDMA_OPERATOR_SUM, huge};

    for (t.call = 0; t.call < CALL_LAST; t.call++) {
        for (t.in_place = 0; t.in_place <= 1; t.in_place++) {
            t.form = (t.form + 1) % FORM_LAST;
            moved  = (counts_t){0};
            run(&t);
            MPI_Allreduce(MPI_IN_PLACE, &moved, 4, MPI_UINT64_T, MPI_SUM,
                          WORLD);
            job_check((moved.reduced >= huge) || (job_size == 1));
            job_check(moved.on_host == 0);
            job_check((job_option("--staged") != NULL) ||
                      ((moved.staged == 0) && (moved.bounced == 0)));
        }
    }
}

static void scratch_is_bounded(void)
{
    trial_t t = {&types[1], VKRDMA_OPERATOR_SUM, huge, .place = LAST_ON_HOST};

    for (t.call = 0; (t.call < REDUCE_SCATTER_BLOCK) && (job_size > 1);
         t.call++) {
        t.in_place = (t.call != REDUCE);
        run(&t);
    }
    job_check(largest_scratch <= SCRATCH_MAX);
}

static void a_failure_on_one_rank_fails_all(void)
{
    const place_t places[] = {DEVICE, FIRST_ON_HOST};
    const int elements     = LARGE / sizeof(int);
    MPI_Request request;
    char *in, *out;

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; (i < TEST_COUNT(places)) && (job_size > 1); i++) {
        in        = buffer_at(places[i], 0);
        out       = buffer_at(places[i], 1);
        gpu_fails = (job_rank == 1);
        job_check(MPI_Allreduce(in, out, elements, MPI_INT, MPI_SUM, WORLD) !=
                  MPI_SUCCESS);
        MPI_Ireduce(in, out, elements, MPI_INT, MPI_SUM, 0, WORLD, &request);
        job_check(MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS);

        gpu_fails = 0;
        run(&(trial_t){&types[0], VKRDMA_OPERATOR_SUM, LARGE,
                       .place = places[i]});
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void a_local_reduction_has_the_same_bits(void)
{
    for (const type_t *type = types; type < types + TEST_COUNT(types); type++) {
        const vkrdma_operator_t operation = __builtin_ctz(type->operators);
        const size_t size                 = test_type_size(type->type),
                     elements             = (64 * TEST_KIB) / size;
        char *in = (type - types) % 2 ? device[0] : host[0];

        for (int i = 0; i <= 1; i++) {
            test_pattern(image[i], (elements * size) + TEST_GUARD, i);
            test_elements(image[i], elements, type->type, i + 1);
            job_require(vkrdma_memcpy(i ? device[1] : in, image[i],
                                      (elements * size) + TEST_GUARD) ==
                        UCS_OK);
        }

        MPI_Reduce_local(in, device[1], (int)elements, type->handle,
                         operators[operation]);
        test_accumulate(image[0], image[1], elements, type->type, operation);
        memcpy(image[1], image[0], elements * size);
        job_expect(device[1], image[1], (elements * size) + TEST_GUARD);
    }
}

static void for_each_buffer(int create)
{
    const size_t size = huge + (16 * TEST_KIB);

    for (int i = 0; i <= 1; i++) {
        if (create) {
            device[i] = job_alloc(size, 1);
            host[i]   = job_alloc(size, 0);
            image[i]  = job_alloc(size, 0);
            job_require(vkrdma_alloc(2 * LARGE, (void **)&vulkan[i]) == UCS_OK);
        } else {
            job_free(device[i], 1);
            job_free(host[i], 0);
            job_free(image[i], 0);
            job_require(vkrdma_free(vulkan[i]) == UCS_OK);
        }
    }
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
            TEST_CASE(no_payload_passes_through_the_host),
            TEST_CASE(every_call_in_every_place),
            TEST_CASE(every_type_and_operator),
            TEST_CASE(scratch_is_bounded),
            TEST_CASE(a_failure_on_one_rank_fails_all),
            TEST_CASE(a_local_reduction_has_the_same_bits)};
    int brief;

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size <= RANKS_MAX);

    /* A slice takes several rounds; on few ranks, more than scratch holds too
     */
    brief = (job_option("--brief") != NULL);
    huge  = brief          ? (2 * TEST_MIB) :
            (job_size > 3) ? (40 * TEST_MIB) :
                             (job_size * (SCRATCH_MAX + (2 * TEST_MIB)));
    for_each_buffer(1);
    largest_scratch = 0;
    job_run(cases, TEST_COUNT(cases));

    for_each_buffer(0);
    return job_finish();
}
