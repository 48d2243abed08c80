/*
 * Rows for MPI-IO. Each writes a into an empty file, and reads some rank's
 * part of that into b with the matching call.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "trial.h"

#define A_ARGS t->a, t->count, t->a_type
#define B_ARGS t->b, t->count, t->b_type
#define OWN    ((MPI_Offset)t->bytes * job_rank)
#define OTHER  ((MPI_Offset)t->bytes * t->left)

/* One call in the trial's form. The arguments follow the file. */
#define TWO_FORMS(_name, ...) \
    do { \
        MPI_Request request = MPI_REQUEST_NULL; \
        if (t->form == FORM_BLOCKING) { \
            MPI_File_##_name(file, __VA_ARGS__, MPI_STATUS_IGNORE); \
        } else { \
            MPI_File_i##_name(file, __VA_ARGS__, &request); \
        } \
        trial_finish(t, &request); \
    } while (0)

#define SPLIT(_name, _buffer, ...) \
    do { \
        MPI_File_##_name##_begin(file, __VA_ARGS__); \
        MPI_File_##_name##_end(file, _buffer, MPI_STATUS_IGNORE); \
    } while (0)

static MPI_File file;

static void empty_file(const trial_t *t)
{
    if (file == NULL) {
        job_require(MPI_File_open(MPI_COMM_WORLD, "calls.data",
                                  MPI_MODE_CREATE | MPI_MODE_RDWR |
                                          MPI_MODE_DELETE_ON_CLOSE,
                                  MPI_INFO_NULL, &file) == MPI_SUCCESS);
        MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    }
    MPI_Barrier(t->comm);
    MPI_File_set_size(file, 0);
    MPI_File_seek(file, OWN, MPI_SEEK_SET);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
    MPI_Barrier(t->comm);
}

/* Between the writes and the reads. The ranks share the kernel's cache. */
static void turn_around(const trial_t *t)
{
    MPI_Barrier(t->comm);
    MPI_File_seek(file, OTHER, MPI_SEEK_SET);
    MPI_File_seek_shared(file, 0, MPI_SEEK_SET);
}

void file_rows_cleanup(void)
{
    if (file != NULL) {
        MPI_File_close(&file);
    }
}

static void individual(trial_t *t)
{
    empty_file(t);
    TWO_FORMS(write, A_ARGS);
    turn_around(t);
    TWO_FORMS(read, B_ARGS);
}

static void at(trial_t *t)
{
    empty_file(t);
    TWO_FORMS(write_at, OWN, A_ARGS);
    turn_around(t);
    TWO_FORMS(read_at, OTHER, B_ARGS);
}

static void at_the_end(trial_t *t)
{
    MPI_Status status;

    empty_file(t);
    MPI_File_write_at(file, OWN, A_ARGS, MPI_STATUS_IGNORE);
    turn_around(t);
    MPI_File_read_at(file, (MPI_Offset)t->bytes * (job_size - 1), t->b,
                     t->count + 1, t->b_type, &status);
    trial_note_status(t, &status);
}

static void all(trial_t *t)
{
    empty_file(t);
    TWO_FORMS(write_all, A_ARGS);
    turn_around(t);
    TWO_FORMS(read_all, B_ARGS);
}

static void all_split(trial_t *t)
{
    empty_file(t);
    SPLIT(write_all, t->a, A_ARGS);
    turn_around(t);
    SPLIT(read_all, t->b, B_ARGS);
}

static void at_all(trial_t *t)
{
    empty_file(t);
    TWO_FORMS(write_at_all, OWN, A_ARGS);
    turn_around(t);
    TWO_FORMS(read_at_all, OTHER, B_ARGS);
}

static void at_all_split(trial_t *t)
{
    empty_file(t);
    SPLIT(write_at_all, t->a, OWN, A_ARGS);
    turn_around(t);
    SPLIT(read_at_all, t->b, OTHER, B_ARGS);
}

/* The ranks take turns, so that the order is known. */
static void shared(trial_t *t)
{
    empty_file(t);
    for (int turn = 0; turn < job_size; turn++) {
        if (turn == job_rank) {
            TWO_FORMS(write_shared, A_ARGS);
        }
        MPI_Barrier(t->comm);
    }
    turn_around(t);
    for (int turn = 0; turn < job_size; turn++) {
        if (turn == t->left) {
            TWO_FORMS(read_shared, B_ARGS);
        }
        MPI_Barrier(t->comm);
    }
}

static void ordered(trial_t *t)
{
    empty_file(t);
    MPI_File_write_ordered(file, A_ARGS, MPI_STATUS_IGNORE);
    turn_around(t);
    MPI_File_read_ordered(file, B_ARGS, MPI_STATUS_IGNORE);
}

static void ordered_split(trial_t *t)
{
    empty_file(t);
    SPLIT(write_ordered, t->a, A_ARGS);
    turn_around(t);
    SPLIT(read_ordered, t->b, B_ARGS);
}

const row_t file_rows[] = {
        {"File", individual, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"File_at", at, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"File_at:end", at_the_end, FORM_BLOCKING, ON_WORLD, TYPES_ALL},
        {"File_all", all, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"File_all", all_split, FORM_SPLIT, ON_WORLD, TYPES_ALL},
        {"File_at_all", at_all, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"File_at_all", at_all_split, FORM_SPLIT, ON_WORLD, TYPES_ALL},
        {"File_shared", shared, FORMS_TWO, ON_WORLD, TYPES_ALL},
        {"File_ordered", ordered, FORM_BLOCKING, ON_WORLD, TYPES_ALL},
        {"File_ordered", ordered_split, FORM_SPLIT, ON_WORLD, TYPES_ALL},
        {NULL}};
