/*
 * Runs the table of calls: each row in each of its forms, variants, datatypes
 * and sizes, with the buffers in each place, against the same on the host.
 *
 *   --only=PATTERN  the cases, ROW/FORM, that match
 *   --from=N        begin at the Nth of those
 *   --types=BITS    of type_t
 *   --brief         each trial with one placement of the buffers, in turn
 *   --routes        only the zero-copy rows, with large blocks, which no copy
 * may stage; --routes=device with every buffer on the device
 *   --host          nothing on the device
 *   --windows=host  no window on the device
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "objects.h"
#include "routes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUFFERS    3
#define BUFFER_MAX (4 * TEST_MIB)
#define MARGIN     (TEST_GUARD + 8) /* Aligned for every type, and no better */

#define FOR_EACH_BIT(_bit, _bits) \
    for (unsigned _bit = 1; (_bit) <= (_bits); (_bit) <<= 1) \
        if ((_bits) & (_bit))

typedef enum {
    PLACE_HOST,
    PLACE_DEVICE,
    PLACE_SEND,    /* Only a is on the device */
    PLACE_RECEIVE, /* Only a is not */
    PLACE_EVEN,    /* All are, on even ranks */
    PLACE_LAST
} place_t;

static const char *const place_names[] = {"host", "device", "a on the device",
                                          "a on the host",
                                          "even ranks on the device"};
static const char *const form_names[]  = {"blocking",   "nonblocking",
                                          "persistent", "split",
                                          "fence",      "pscw",
                                          "lock",       "flush",
                                          "flush_local"};

/* Bytes for each peer: none, short, eager, and by rendezvous. */
static const int sizes[] = {0, 12, 6000, 300000};

static char *memory[2][BUFFERS]; /* On the host, and on the device */
static char *initial[BUFFERS], *expected[BUFFERS];
static MPI_Win windows[PLACE_LAST];
static const char *routes; /* What follows --routes, or NULL */
static int host_only, c_stays_on_host;

static int is_on_device(place_t place, int buffer)
{
    if ((buffer == 2) && c_stays_on_host) {
        return 0;
    }
    return (place == PLACE_DEVICE) ||
           ((place == PLACE_SEND) && (buffer == 0)) ||
           ((place == PLACE_RECEIVE) && (buffer != 0)) ||
           ((place == PLACE_EVEN) && (job_rank % 2 == 0));
}

static char *buffer_at(place_t place, int buffer)
{
    return memory[is_on_device(place, buffer)][buffer];
}

static MPI_Win window_at(place_t place)
{
    place = (place == PLACE_SEND)    ? PLACE_HOST :
            (place == PLACE_RECEIVE) ? PLACE_DEVICE :
                                       place;
    if (!windows[place]) {
        MPI_Win_create(buffer_at(place, 2) + MARGIN, BUFFER_MAX - MARGIN, 1,
                       MPI_INFO_NULL, MPI_COMM_WORLD, &windows[place]);
    }
    return windows[place];
}

static size_t watched(const trial_t *t)
{
    return t->size + (2 * (size_t)MARGIN);
}

static trial_t run_at(const row_t *row, trial_t t, int bottom, place_t place)
{
    for (int i = 0; i < BUFFERS; i++) {
        job_require(vkrdma_memcpy(buffer_at(place, i), initial[i],
                                  watched(&t)) == UCS_OK);
    }

    t.a = t.a_start = buffer_at(place, 0) + MARGIN;
    t.b             = buffer_at(place, 1) + MARGIN;
    t.c             = buffer_at(place, 2) + MARGIN;
    t.a_type        = bottom ? objects_type_at(t.type, t.a) : t.type;
    t.b_type        = bottom ? objects_type_at(t.type, t.b) : t.type;
    if (bottom) {
        t.a = t.b = MPI_BOTTOM;
    }

    if (t.form & FORMS_EPOCHS) {
        t.win = window_at(place);
    }

    if (routes != NULL) {
        routes_begin();
        row->run(&t);
        routes_end(row, &t, place_names[place]);
    } else if (t.form & FORMS_EPOCHS) {
        MPI_Barrier(MPI_COMM_WORLD);
        row->run(&t);
        MPI_Barrier(MPI_COMM_WORLD);
    } else {
        row->run(&t);
    }

    if (bottom) {
        objects_free_type(&t.a_type);
        objects_free_type(&t.b_type);
    }
    return t;
}

/* Returns whether the call changed a buffer of this rank on the host. */
static int
run_trial(const row_t *row, const trial_t *t, variant_t variant, type_t type)
{
    static unsigned turn;
    trial_t host = run_at(row, *t, type == TYPE_BOTTOM, PLACE_HOST), other;
    int changed = 0, brief = (job_option("--brief") != NULL), same;

    for (int i = 0; i < BUFFERS; i++) {
        memcpy(expected[i], memory[0][i], watched(t));
        changed |= (i > 0) &&
                   (memcmp(expected[i], initial[i], watched(t)) != 0);
    }

    /* Five is prime to the number of trials in most rows */
    turn++;
    for (place_t place = PLACE_DEVICE; place < PLACE_LAST; place++) {
        if (host_only ||
            ((routes != NULL) && (*routes != '\0') && (place > PLACE_DEVICE))) {
            break;
        } else if (brief &&
                   (place != ((turn % 5) ? (turn % 5) : PLACE_DEVICE))) {
            continue;
        }

        other = run_at(row, *t, type == TYPE_BOTTOM, place);
        same  = !memcmp(other.notes, host.notes, sizeof(host.notes));
        for (int i = 0; i < BUFFERS; i++) {
            same &= job_expect(buffer_at(place, i), expected[i], watched(t));
        }
        if (!same) {
            job_fail("differs from the host: variant %u, type %u, count %d, %s",
                     variant, type, t->count, place_names[place]);
        }
    }
    return changed;
}

/* Only the types with long blocks run at every size. */
static int
run_sizes(const row_t *row, trial_t t, variant_t variant, type_t type)
{
    int changed = 0, size;
    MPI_Aint lb;

    t.type = objects_type(type);
    MPI_Type_size(t.type, &size);
    MPI_Type_get_extent(t.type, &lb, &t.extent);
    for (size_t i = 0; i < TEST_COUNT(sizes); i++) {
        if ((row->count || (type != TYPE_INT) || (routes != NULL)) &&
            (i != ((type == TYPE_SUBARRAY) ? 3 : 2))) {
            continue;
        }

        t.count = row->count ? row->count : (sizes[i] / size);
        if (routes != NULL) {
            t.count = (ROUTES_BYTES / size) + 1; /* Some blocks have one less */
        }
        t.count /= (type == TYPE_SUBARRAY) ? 8 : 1;
        t.bytes = t.count * size;
        t.size = lb + ((job_size + (job_size == 1)) * t.extent * (t.count + 1));
        job_require(watched(&t) <= BUFFER_MAX);
        changed |= run_trial(row, &t, variant, type);
    }
    objects_free_type(&t.type);
    return changed;
}

static void run_case(const row_t *row, form_t form, unsigned types)
{
    trial_t t         = {.form  = form,
                         .left  = (job_rank + job_size - 1) % job_size,
                         .right = (job_rank + 1) % job_size};
    unsigned variants = routes ? routes_variants(row, form) : row->variants;
    int changed       = 0;

    c_stays_on_host = (form & FORMS_EPOCHS) && job_option("--windows=host");
    FOR_EACH_BIT(variant, variants)
    {
        t.comm = objects_comm(variant);
        if (t.comm == MPI_COMM_NULL) {
            continue;
        }

        t.in_place = (variant == IN_PLACE);
        MPI_Comm_rank(t.comm, &t.rank);
        ((variant == ON_INTERCOMM) ? MPI_Comm_remote_size :
                                     MPI_Comm_size)(t.comm, &t.peers);
        FOR_EACH_BIT(type, types)
        {
            changed |= run_sizes(row, t, variant, type);
        }
    }

    /* A row that moves nothing would pass whatever the library did */
    MPI_Allreduce(MPI_IN_PLACE, &changed, 1, MPI_INT, MPI_LOR, MPI_COMM_WORLD);
    job_check(changed || (job_size == 1));
}

static void run_rows(const row_t *rows, unsigned types)
{
    static long number;
    const char *from = job_option("--from=");
    char name[128];

    for (const row_t *row = rows; row->name != NULL; row++) {
        FOR_EACH_BIT(form, row->forms)
        {
            snprintf(name, sizeof(name), "%s/%s", row->name,
                     form_names[__builtin_ctz(form)]);
            if (!(row->types & types) ||
                (routes && !routes_variants(row, form)) || !job_wants(name) ||
                (++number < ((from != NULL) ? strtol(from, NULL, 0) : 0))) {
                continue;
            }

            if ((from != NULL) && (job_rank == 0)) {
                printf("# running %ld %s\n", number, name);
            }
            run_case(row, form, row->types & types);
            job_report("%s", name);
        }
    }
}

static void for_each_buffer(int create)
{
    for (int i = 0; i < BUFFERS; i++) {
        char **buffers[] = {&memory[1][i], &memory[0][i], &initial[i],
                            &expected[i]};

        for (size_t j = 0; j < TEST_COUNT(buffers); j++) {
            if (create) {
                *buffers[j] = job_alloc(BUFFER_MAX, j == 0);
            } else {
                job_free(*buffers[j], j == 0);
            }
        }
        if (create) {
            test_pattern(initial[i], BUFFER_MAX, 1 + (job_rank * BUFFERS) + i);
        }
    }
}

int main(int argc, char **argv)
{
    const row_t *tables[] = {point_rows, collective_rows, window_rows,
                             file_rows};
    const char *types;

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size <= TRIAL_RANKS_MAX);
    host_only = (job_option("--host") != NULL);
    routes    = job_option("--routes");
    types     = (routes != NULL) ? "1" : job_option("--types=");
    for_each_buffer(1);

    for (size_t i = 0; i < TEST_COUNT(tables); i++) {
        run_rows(tables[i], types ? strtoul(types, NULL, 0) : TYPES_ALL);
    }

    for (place_t place = 0; place < PLACE_LAST; place++) {
        if (windows[place]) {
            MPI_Win_free(&windows[place]);
        }
    }
    file_rows_cleanup();
    objects_free_comms();
    for_each_buffer(0);
    return job_finish();
}
