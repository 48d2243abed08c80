/*
 * Datatypes that Open MPI's UCX components get wrong on host memory too, so
 * that each case has to work out its own result. Two ranks run them on the
 * host, before the process has a GPU buffer, and then on the device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <complex.h>
#include <string.h>
#include <sys/mman.h>

#define COLUMNS 64
#define ROWS    4
#define SIZE    (16 * TEST_KIB)
#define WORLD   MPI_COMM_WORLD

typedef enum {
    BY_ACCUMULATE,
    BY_RACCUMULATE,
    BY_GET_ACCUMULATE,
    BY_RGET_ACCUMULATE,
    BY_LAST
} call_t;

typedef struct {
    int count;
    MPI_Datatype type;
} data_t;

static int on_device;
static char *origin, *result, *exposed;
static MPI_Win win;

static void set(void *buffer, const void *data, size_t length)
{
    job_require(vkrdma_memcpy(buffer, data, length) == UCS_OK);
}

/* Into the other rank's window. The result has the layout of the origin. */
static void accumulate(call_t call, data_t from, data_t to, MPI_Op op)
{
    MPI_Request request = MPI_REQUEST_NULL;
    int rank            = !job_rank;

    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    if (call == BY_ACCUMULATE) {
        MPI_Accumulate(origin, from.count, from.type, rank, 0, to.count,
                       to.type, op, win);
    } else if (call == BY_RACCUMULATE) {
        MPI_Raccumulate(origin, from.count, from.type, rank, 0, to.count,
                        to.type, op, win, &request);
    } else if (call == BY_GET_ACCUMULATE) {
        MPI_Get_accumulate(origin, from.count, from.type, result, from.count,
                           from.type, rank, 0, to.count, to.type, op, win);
    } else {
        MPI_Rget_accumulate(origin, from.count, from.type, result, from.count,
                            from.type, rank, 0, to.count, to.type, op, win,
                            &request);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_unlock(rank, win);
    MPI_Barrier(WORLD);
}

/* "count" rows' worth of ints, which begin at the third row of the origin. */
static void add_third_row(MPI_Datatype type, int count)
{
    int rows[ROWS * COLUMNS], sums[ROWS * COLUMNS], old[ROWS * COLUMNS];

    MPI_Type_commit(&type);
    for (call_t call = 0; call < BY_LAST; call++) {
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            rows[i] = i;
            sums[i] = 1000 * i;
            old[i]  = -1;
        }
        set(origin, rows, sizeof(rows));
        set(exposed, sums, sizeof(sums));
        set(result, old, sizeof(old));

        accumulate(call, (data_t){count, type},
                   (data_t){count * COLUMNS, MPI_INT}, MPI_SUM);
        for (int i = 0; i < count * COLUMNS; i++) {
            old[(2 * COLUMNS) + i] = (call >= BY_GET_ACCUMULATE) ? sums[i] : -1;
            sums[i] += rows[(2 * COLUMNS) + i];
        }
        job_expect(exposed, sums, sizeof(sums));
        job_expect(result, old, sizeof(old));
    }
    MPI_Type_free(&type);
}

/* One block that does not begin at the origin, nor at the lower bound. */
static MPI_Datatype shifted_row(void)
{
    MPI_Datatype block, type;

    MPI_Type_create_indexed_block(1, COLUMNS, (int[]){2 * COLUMNS}, MPI_INT,
                                  &block);
    MPI_Type_create_resized(block, 0, COLUMNS * sizeof(int), &type);
    MPI_Type_free(&block);
    return type;
}

static void one_row_is_accumulated_from_its_place(void)
{
    MPI_Datatype type;

    MPI_Type_create_subarray(2, (int[]){ROWS, COLUMNS}, (int[]){1, COLUMNS},
                             (int[]){2, 0}, MPI_ORDER_C, MPI_INT, &type);
    add_third_row(type, 1);
    MPI_Type_create_indexed_block(1, COLUMNS, (int[]){2 * COLUMNS}, MPI_INT,
                                  &type);
    add_third_row(type, 2);
    add_third_row(shifted_row(), 2);
}

static void a_shifted_block_is_sent_from_its_place(void)
{
    const size_t row  = COLUMNS * sizeof(int);
    MPI_Datatype type = shifted_row();
    char sent[SIZE], expected[SIZE];

    MPI_Type_commit(&type);
    for (int collective = 0; collective <= 1; collective++) {
        job_fill(origin, SIZE, job_rank);
        if (collective) {
            MPI_Bcast(origin, 2, type, 0, WORLD);
        } else if (job_rank == 0) {
            MPI_Send(origin, 2, type, 1, 0, WORLD);
        } else {
            MPI_Recv(origin, 2, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
        }

        test_pattern(sent, SIZE, 0);
        test_pattern(expected, SIZE, job_rank);
        memcpy(expected + (2 * row), sent + (2 * row), 2 * row);
        job_expect(origin, expected, SIZE);
    }
    MPI_Type_free(&type);
}

/* A packed stand-in gives the two sides different types, and the last 8 bytes
 * of a rank's own block are then a piece of their own. */
static void pairs_are_gathered_from_the_host(void)
{
    enum {
        COUNT = 5462
    };
    static struct {
        double value;
        int index;
    } own[COUNT], all[2 * COUNT];
    void *gathered = job_alloc(sizeof(all), on_device);

    memset(all, 0, sizeof(all));
    set(gathered, all, sizeof(all));
    for (int i = 0; i < 2 * COUNT; i++) {
        all[i].value = 0.1 * i;
        all[i].index = -1 - i;
    }

    memcpy(own, job_rank ? &all[COUNT] : all, sizeof(own));
    MPI_Allgather(own, COUNT, MPI_DOUBLE_INT, gathered, COUNT, MPI_DOUBLE_INT,
                  WORLD);
    job_expect(gathered, all, sizeof(all));
    job_free(gathered, on_device);
}

/* One pair goes to the first of three, and all three come back. */
static void a_pair_may_have_a_longer_target(void)
{
    static struct {
        double value;
        int index;
    } one = {9, 9}, old[3] = {{1, 1}, {2, 2}, {3, 3}}, none[3], now[3];
    MPI_Datatype three;

    MPI_Type_contiguous(3, MPI_DOUBLE_INT, &three);
    MPI_Type_commit(&three);
    set(origin, &one, sizeof(one));
    set(exposed, old, sizeof(old));
    set(result, none, sizeof(none));
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(origin, 1, MPI_DOUBLE_INT, result, 1, three, !job_rank,
                       0, 1, three, MPI_MAXLOC, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Type_free(&three);

    memcpy(now, old, sizeof(now));
    memcpy(now, &one, sizeof(one));
    job_expect(result, old, sizeof(old));
    job_expect(exposed, now, sizeof(now));
}

/* Open MPI converts the data only when it frees the request. */
static void a_converted_read_is_there_when_it_completes(void)
{
    const int written[] = {1, 2, 3, 4};
    MPI_Request request;
    MPI_Status status;
    MPI_File file;
    int count;

    job_require(MPI_File_open(MPI_COMM_SELF,
                              job_rank ? "converted.1" : "converted.0",
                              MPI_MODE_CREATE | MPI_MODE_RDWR |
                                      MPI_MODE_DELETE_ON_CLOSE,
                              MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    MPI_File_write_at(file, 0, written, 4, MPI_INT, MPI_STATUS_IGNORE);
    job_fill(result, SIZE, 1);
    MPI_File_iread_at(file, 0, result, 4, MPI_INT, &request);
    MPI_Wait(&request, &status); /* NOLINT(*MPI-Checker): of a file */
    MPI_Get_count(&status, MPI_INT, &count);
    job_check(count == 4);
    job_expect(result, written, sizeof(written));
    MPI_File_close(&file);
}

/* The origin has every "stride"th pair, and the target every second or each.
 * Odd pairs of the origin win. */
#define LOCATE_MAXIMA(_name, _value_t, _pair) \
    static void _name(call_t call, int stride, int spread) \
    { \
        static struct { \
            _value_t value; \
            int index; \
        } mine[3 * COLUMNS], theirs[3 * COLUMNS], old[3 * COLUMNS]; \
        data_t from = every(stride, _pair), to = every(spread, _pair); \
\
        for (int i = 0; i < 3 * COLUMNS; i++) { \
            mine[i].value   = (_value_t)(((i / stride) % 2) ? 500 + i : 0); \
            mine[i].index   = i; \
            theirs[i].value = (_value_t)(1 + i); \
            theirs[i].index = -i; \
        } \
        memset(old, 0, sizeof(old)); \
        set(origin, mine, sizeof(mine)); \
        set(exposed, theirs, sizeof(theirs)); \
        set(result, old, sizeof(old)); \
\
        accumulate(call, from, to, MPI_MAXLOC); \
        for (ptrdiff_t i = 0; i < COLUMNS; i++) { \
            if (call >= BY_GET_ACCUMULATE) { \
                memcpy(&old[i * stride], &theirs[i * spread], sizeof(*old)); \
            } \
            if (i % 2) { \
                memcpy(&theirs[i * spread], &mine[i * stride], sizeof(*old)); \
            } \
        } \
        job_expect(exposed, theirs, sizeof(theirs)); \
        job_expect(result, old, sizeof(old)); \
        release(&from); \
        release(&to); \
    }

static data_t every(int stride, MPI_Datatype element)
{
    data_t data = {COLUMNS, element};

    if (stride > 1) {
        data.count = 1;
        MPI_Type_vector(COLUMNS, 1, stride, element, &data.type);
        MPI_Type_commit(&data.type);
    }
    return data;
}

static void release(data_t *data)
{
    if (data->count == 1) {
        MPI_Type_free(&data->type);
    }
}

LOCATE_MAXIMA(locate_doubles, double, MPI_DOUBLE_INT)
LOCATE_MAXIMA(locate_shorts, short, MPI_SHORT_INT)
LOCATE_MAXIMA(locate_floats, float, MPI_FLOAT_INT)

static void locate_all(int stride, int spread)
{
    for (call_t call = 0; call < BY_LAST; call++) {
        locate_shorts(call, stride, spread);
        locate_floats(call, stride, spread);
        locate_doubles(call, stride, spread);
    }
}

static void padded_pairs_are_located(void)
{
    locate_all(1, 1);
}

static void strided_pairs_are_located(void)
{
    locate_all(3, 1);
    locate_all(3, 2);
}

static void
fetch_and_add(MPI_Datatype type, const void *half, const void *one, size_t size)
{
    set(origin, half, size);
    set(exposed, half, size);
    MPI_Win_fence(0, win);
    MPI_Fetch_and_op(origin, result, type, !job_rank, 0, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    job_expect(result, half, size);
    job_expect(exposed, one, size);
}

static void fetch_and_op_adds_each_kind_of_real(void)
{
    fetch_and_add(MPI_C_FLOAT_COMPLEX, &(float complex){0.5F + I},
                  &(float complex){1 + (2 * I)}, sizeof(float complex));
    fetch_and_add(MPI_DOUBLE, &(double){0.5}, &(double){1}, sizeof(double));
#if OMPI_BUILD_FORTRAN_BINDINGS
    fetch_and_add(MPI_REAL, &(float){0.5F}, &(float){1}, sizeof(float));
    fetch_and_add(MPI_DOUBLE_PRECISION, &(double){0.5}, &(double){1},
                  sizeof(double));
#endif
}

/* On such a window MPI_Accumulate too is one of UCX's atomics. */
static void an_intrinsic_window_adds_complex_numbers(void)
{
    float complex sum = 0.5F + I;
    MPI_Win intrinsic;
    MPI_Info info;

    set(origin, &sum, sizeof(sum));
    MPI_Info_create(&info);
    MPI_Info_set(info, "acc_single_intrinsic", "true");
    MPI_Win_create(&sum, sizeof(sum), 1, info, WORLD, &intrinsic);
    MPI_Win_fence(0, intrinsic);
    MPI_Accumulate(origin, 1, MPI_C_FLOAT_COMPLEX, !job_rank, 0, 1,
                   MPI_C_FLOAT_COMPLEX, MPI_SUM, intrinsic);
    MPI_Win_fence(0, intrinsic);
    MPI_Win_free(&intrinsic);
    MPI_Info_free(&info);
    job_check(sum == 1 + (2 * I));
}

/* A header in low memory, a trailer on the stack, and a payload between. */
static void the_middle_of_a_buffer_may_be_on_the_device(void)
{
    char *header = mmap((void *)(256 * TEST_MIB), 4096, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char trailer[8];
    MPI_Aint offsets[] = {0, (MPI_Aint)origin - (MPI_Aint)header,
                          (MPI_Aint)trailer - (MPI_Aint)header};
    MPI_Datatype type;

    job_require((header != MAP_FAILED) && (offsets[1] > 0));
    MPI_Type_create_hindexed(3, (int[]){8, SIZE, 8}, offsets, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    job_fill(header, 8, 2 + job_rank);
    job_fill(origin, SIZE, 4 + job_rank);
    job_fill(trailer, 8, 6 + job_rank);
    if (job_rank == 0) {
        MPI_Send(header, 1, type, 1, 0, WORLD);
    } else {
        MPI_Recv(header, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE);
    }
    job_verify(header, 8, 2);
    job_verify(origin, SIZE, 4);
    job_verify(trailer, 8, 6);

    MPI_Type_free(&type);
    munmap(header, 4096);
}

int main(int argc, char **argv)
{
    static const test_case_t cases[] = {
            TEST_CASE(one_row_is_accumulated_from_its_place),
            TEST_CASE(a_shifted_block_is_sent_from_its_place),
            TEST_CASE(fetch_and_op_adds_each_kind_of_real),
            TEST_CASE(an_intrinsic_window_adds_complex_numbers),
            TEST_CASE(pairs_are_gathered_from_the_host),
            TEST_CASE(a_pair_may_have_a_longer_target),
            TEST_CASE(a_converted_read_is_there_when_it_completes),
            TEST_CASE(padded_pairs_are_located),
            TEST_CASE(strided_pairs_are_located),
            TEST_CASE(the_middle_of_a_buffer_may_be_on_the_device)};

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    for (on_device = 0; on_device <= 1; on_device++) {
        origin  = job_alloc(SIZE, on_device);
        result  = job_alloc(SIZE, on_device);
        exposed = job_alloc(SIZE, on_device);
        MPI_Win_create(exposed, SIZE, 1, MPI_INFO_NULL, WORLD, &win);
        for (size_t i = 0; i < TEST_COUNT(cases); i++) {
            if (job_wants(cases[i].name)) {
                cases[i].run();
                job_report("%s, on the %s", cases[i].name,
                           on_device ? "device" : "host");
            }
        }

        MPI_Win_free(&win);
        job_free(origin, on_device);
        job_free(result, on_device);
        job_free(exposed, on_device);
    }
    return job_finish();
}
