/*
 * Random nested datatypes on GPU memory, on two ranks. Every byte of a buffer,
 * gaps included, must be what the same call leaves in host memory.
 *
 * --seed=N and --rounds=N vary it. With --engine=NAME, that engine must have
 * packed and unpacked.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIZE   (12 * TEST_MIB) /* Of each buffer */
#define MARGIN 512
#define WORLD  MPI_COMM_WORLD
#define ITEMS  3000

/* Some elements of a type, and where in a buffer they lie. */
typedef struct {
    MPI_Datatype type;
    int count;
    size_t size;   /* Of their data */
    size_t origin; /* The argument's offset */
    size_t used;   /* Bytes of a buffer that matter, twice as many included */
} data_t;

/* The same buffers on the host and on the GPU. */
typedef struct {
    union {
        struct {
            char *in, *out, *packed, *exposed;
        };
        char *all[4];
    };
    MPI_Win win;
} side_t;

static uint64_t state;
static side_t sides[2];
static int peer;

static int below(int bound)
{
    return (int)(test_random(&state) % bound);
}

/* Mostly small, and now and then up to "most". */
static int some(int most)
{
    return 1 + below((below(3) == 0) ? most : ((most < 5) ? most : 5));
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lb, extent;

    MPI_Type_get_extent(type, &lb, &extent);
    return extent;
}

/* Open MPI itself needs a stride to be a multiple of its elements' size. */
static MPI_Aint padding(MPI_Datatype type, int units)
{
    const MPI_Aint bits = extent_of(type) | 16;

    return units * (bits & -bits);
}

static void release(MPI_Datatype type)
{
    int integers, addresses, types, combiner;

    MPI_Type_get_envelope(type, &integers, &addresses, &types, &combiner);
    if (combiner != MPI_COMBINER_NAMED) {
        MPI_Type_free(&type);
    }
}

static MPI_Datatype random_type(int depth, int most);

/* Blocks that do not overlap, in rising order or not. */
static MPI_Datatype random_indexed(MPI_Datatype inner, int most)
{
    const int count = some((most < ITEMS) ? most : ITEMS), even = below(4) == 0;
    static int lengths[ITEMS], displs[ITEMS];
    MPI_Datatype type;
    int next = below(3), j, kept;

    for (int i = 0; i < count; i++) {
        lengths[i] = even ? 2 : below(4);
        displs[i]  = next;
        next += lengths[i] + (even ? 1 : below(3));
    }

    for (int i = below(2) ? count : 1; i < count; i++) {
        j          = below(i + 1);
        kept       = lengths[i];
        lengths[i] = lengths[j];
        lengths[j] = kept;
        kept       = displs[i];
        displs[i]  = displs[j];
        displs[j]  = kept;
    }

    MPI_Type_indexed(count, lengths, displs, inner, &type);
    return type;
}

static MPI_Datatype random_array(MPI_Datatype inner, int most, int distributed)
{
    const int dims  = 1 + below(4),
              order = below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int sizes[4], parts[4], starts[4], kinds[4], ranks = 1;
    MPI_Datatype type;

    for (int i = 0; i < dims; i++) {
        sizes[i]  = 2 + some((i == 0) ? (1 + (most / 8)) : 6);
        parts[i]  = distributed ? (1 + below(2)) : (1 + below(sizes[i]));
        starts[i] = distributed ? some(3) : below(sizes[i] - parts[i] + 1);
        kinds[i]  = MPI_DISTRIBUTE_CYCLIC;
        ranks *= parts[i];
    }

    if (distributed) {
        MPI_Type_create_darray(ranks, below(ranks), dims, sizes, kinds, starts,
                               parts, order, inner, &type);
    } else {
        MPI_Type_create_subarray(dims, sizes, parts, starts, order, inner,
                                 &type);
    }
    return type;
}

static MPI_Datatype random_struct(MPI_Datatype inner, int depth)
{
    MPI_Datatype types[] = {random_type(depth, 4), inner, random_type(0, 1)};
    MPI_Aint displs[3], next = 0, lb, extent;
    MPI_Datatype type;
    int lengths[3];

    for (int i = 0; i < 3; i++) {
        MPI_Type_get_extent(types[i], &lb, &extent);
        lengths[i] = 1 + below(2);
        displs[i]  = next - lb;
        next += (((lengths[i] * extent) + 15) / 16 * 16) + (16L * below(3));
    }

    /* The parts' own bounds would otherwise decide those of the whole. */
    MPI_Type_create_struct(3, lengths, displs, types, &inner);
    MPI_Type_create_resized(inner, 0, next, &type);
    release(inner);
    release(types[0]);
    return type;
}

/* An array's bounds begin at 0, wherever its elements have their data. */
static MPI_Datatype enclosed(MPI_Datatype type)
{
    MPI_Aint lb, extent, true_lb, true_extent;
    MPI_Datatype wider;
    MPI_Count size;

    /* A type with no data has no true bounds. */
    MPI_Type_size_x(type, &size);
    MPI_Type_get_extent(type, &lb, &extent);
    MPI_Type_get_true_extent(type, &true_lb, &true_extent);
    if ((size == 0) ||
        ((true_lb >= lb) && ((true_lb + true_extent) <= (lb + extent)))) {
        return type;
    }

    MPI_Type_create_resized(type, true_lb, (true_extent + 15) / 16 * 16,
                            &wider);
    release(type);
    return wider;
}

/* Its data lies within its bounds, so no two elements overlap. */
static MPI_Datatype random_type(int depth, int most)
{
    const MPI_Datatype basic[] = {MPI_CHAR,       MPI_SHORT,
                                  MPI_INT,        MPI_FLOAT,
                                  MPI_DOUBLE,     MPI_DOUBLE,
                                  MPI_DOUBLE_INT, MPI_C_DOUBLE_COMPLEX};
    const int length = some(40), sign = (below(6) == 0) ? -1 : 1;
    MPI_Datatype inner, type;
    MPI_Aint lb, extent;

    if (depth == 0) {
        return basic[below(TEST_COUNT(basic))];
    }

    inner = random_type(below(depth), 12);
    MPI_Type_get_extent(inner, &lb, &extent);
    switch (below(8)) {
    case 0:
    case 1:
        MPI_Type_vector(some(most), length, sign * (length + some(9)), inner,
                        &type);
        break;
    case 2:
        MPI_Type_create_hvector(some(most), length,
                                sign * ((length * extent) +
                                        padding(inner, some(9))),
                                inner, &type);
        break;
    case 3:
        type = random_indexed(inner, most);
        break;
    case 4:
    case 5:
        type = random_array(inner, most, below(3) == 0);
        break;
    case 6:
        type = random_struct(inner, depth - 1);
        break;
    default:
        MPI_Type_create_resized(inner, lb, extent + padding(inner, some(5)),
                                &type);
    }

    release(inner);
    return enclosed(type);
}

/* Both ranks draw the same. A buffer has room for two such. */
static data_t random_data(int large)
{
    MPI_Aint lb, extent;
    MPI_Count size;
    data_t data;

    for (;;) {
        data.type  = random_type(1 + below(4), large ? 40000 : 100);
        data.count = some(large ? 3000 : 6);
        MPI_Type_commit(&data.type);
        MPI_Type_size_x(data.type, &size);
        MPI_Type_get_extent(data.type, &lb, &extent);
        data.size   = (size_t)size * data.count;
        data.origin = MARGIN + (below(4) ? 0 : padding(data.type, below(16))) +
                      ((lb < 0) ? -lb : 0);
        data.used = data.origin + lb + (2 * data.count * extent) + MARGIN;
        if ((data.size > (large ? (16 * TEST_KIB) : 0)) && (data.used < SIZE)) {
            return data;
        }
        release(data.type);
    }
}

static void sendrecv(const side_t *s, data_t d)
{
    MPI_Sendrecv(s->in, d.count, d.type, peer, 0, s->out, d.count, d.type, peer,
                 0, WORLD, MPI_STATUS_IGNORE);
}

/* A message that ends in the middle of an element */
static void short_message(const side_t *s, data_t d)
{
    MPI_Request request;

    MPI_Irecv(s->out, d.count, d.type, peer, 0, WORLD, &request);
    MPI_Send(s->packed, (int)(d.size / 32 * 16), MPI_BYTE, peer, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void pack(const side_t *s, data_t d)
{
    const int start = (int)(d.origin % 16), end = start + (int)d.size;
    int position = start;

    MPI_Pack(s->in, d.count, d.type, s->packed, end, &position, WORLD);
    job_check(position == end);
    position = start;
    MPI_Unpack(s->packed, end, &position, s->out, d.count, d.type, WORLD);
    job_check(position == end);
}

static void bcast(const side_t *s, data_t d)
{
    MPI_Bcast(job_rank ? s->out : s->in, d.count, d.type, 0, WORLD);
}

static void alltoall(const side_t *s, data_t d)
{
    MPI_Alltoall(s->in, d.count, d.type, s->out, d.count, d.type, WORLD);
}

static void allgatherv(const side_t *s, data_t d)
{
    const int counts[] = {d.count, d.count - 1}, displs[] = {d.count, 0};
    MPI_Request request;

    MPI_Iallgatherv(s->in, counts[job_rank], d.type, s->out, counts, displs,
                    d.type, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void alltoallw(const side_t *s, data_t d)
{
    const int counts[]         = {d.count, d.count};
    const int displs[]         = {(int)(d.count * extent_of(d.type)), 0};
    const MPI_Datatype types[] = {d.type, d.type};

    MPI_Alltoallw(s->in, counts, displs, types, s->out, counts, displs, types,
                  WORLD);
}

/* Strided on both sides, on the origin's alone, and on the target's alone. */
static void put_and_get(const side_t *s, data_t d)
{
    const MPI_Aint first = (MPI_Aint)d.origin;
    const int size       = (int)d.size;

    MPI_Win_fence(0, s->win);
    MPI_Put(s->in, d.count, d.type, peer, first, d.count, d.type, s->win);
    MPI_Win_fence(0, s->win);
    MPI_Get(s->out, d.count, d.type, peer, MARGIN, size, MPI_BYTE, s->win);
    MPI_Get(s->packed, size, MPI_BYTE, peer, first, d.count, d.type, s->win);
    MPI_Win_fence(0, s->win);
}

/* Open MPI finds a partition of host memory by its size and not by its extent,
 * so an ordinary message stands in for it there. */
static void partitioned(const side_t *s, data_t d)
{
    MPI_Request requests[2];
    int arrived = 0;

    if (s == &sides[0]) {
        sendrecv(s, (data_t){d.type, 2 * d.count});
        return;
    }

    MPI_Precv_init(s->out, 2, d.count, d.type, peer, 0, WORLD, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Psend_init(s->in, 2, d.count, d.type, peer, 0, WORLD, MPI_INFO_NULL,
                   &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_list(1, (int[]){1}, requests[1]);
    while (!arrived) {
        MPI_Parrived(requests[0], 1, &arrived);
    }
    MPI_Pready(0, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static const struct {
    const char *name;
    void (*run)(const side_t *side, data_t data);
} calls[] = {{"Sendrecv", sendrecv},   {"a_short_message", short_message},
             {"Pack", pack},           {"Bcast", bcast},
             {"Alltoall", alltoall},   {"Iallgatherv", allgatherv},
             {"Alltoallw", alltoallw}, {"Put_and_Get", put_and_get},
             {"Psend", partitioned}};

static int is_exact(void (*run)(const side_t *side, data_t data), data_t data)
{
    char *const *host = sides[0].all, *const *gpu = sides[1].all;
    int exact = 1;
    side_t side;

    for (int i = 0; i < 4; i++) {
        test_pattern(host[i], data.used, state + i + (4 * job_rank));
        job_require(vkrdma_memcpy(gpu[i], host[i], data.used) == UCS_OK);
    }

    for (int i = 0; i < 2; i++) {
        side = sides[i];
        sides[i].in += data.origin;
        sides[i].out += data.origin;
        run(&sides[i], data);
        sides[i] = side;
    }

    for (int i = 0; i < 4; i++) {
        exact &= job_expect(gpu[i], host[i], data.used);
    }
    return exact;
}

/* Whole and large, so that no other way can be cheaper. */
static void the_engine_packs(const char *name)
{
    vkrdma_counter_t counter = 0;
    data_t data              = {.count = 1, .size = 4 * TEST_MIB};
    uint64_t before;

    while (strcmp(vkrdma_counter_name(counter), name) != 0) {
        job_require(++counter <= VKRDMA_COUNTER_SHADER);
    }

    MPI_Type_vector((int)data.size / 8, 8, 16, MPI_BYTE, &data.type);
    MPI_Type_commit(&data.type);
    before = job_counter(counter);
    pack(&sides[1], data);
    job_check((job_counter(counter) - before) == (4 * data.size));
    MPI_Type_free(&data.type);
    job_report("the %s engine packs and unpacks", name);
}

static long number(const char *option, long otherwise)
{
    return job_option(option) ? strtol(job_option(option), NULL, 10) :
                                otherwise;
}

int main(int argc, char **argv)
{
    long seed, rounds;
    data_t data;

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    peer   = !job_rank;
    seed   = number("--seed=", 1);
    rounds = number("--rounds=", 24);
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 4; j++) {
            sides[i].all[j] = job_alloc(SIZE, i);
        }
        MPI_Win_create(sides[i].exposed, job_option("--no-windows") ? 0 : SIZE,
                       1, MPI_INFO_NULL, WORLD, &sides[i].win);
    }

    for (size_t call = 0; call < TEST_COUNT(calls); call++) {
        for (long i = 0; (i < rounds) && job_wants(calls[call].name); i++) {
            state = (seed * 1000003) + (call * 10007) + i;
            data  = random_data((i % 6) == 5);
            if (!is_exact(calls[call].run, data)) {
                job_fail("in round %ld of seed %ld", i, seed);
            }
            release(data.type);
        }
        if (job_wants(calls[call].name)) {
            job_report("%s", calls[call].name);
        }
    }

    if (job_option("--engine=") != NULL) {
        the_engine_packs(job_option("--engine="));
    }

    for (int i = 0; i < 2; i++) {
        MPI_Win_free(&sides[i].win);
        for (int j = 0; j < 4; j++) {
            job_free(sides[i].all[j], i);
        }
    }
    return job_finish();
}
