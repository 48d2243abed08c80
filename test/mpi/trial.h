/*
 * One run of a row of the table of calls. Each row runs on host buffers and
 * then on device buffers, and must leave the same bytes in all of them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_MPI_TRIAL_H_
#define TEST_MPI_TRIAL_H_

#include "job.h"

#define TRIAL_RANKS_MAX 8
#define TRIAL_NOTES_MAX 16

/* Bits: a row runs once for each of its forms. */
typedef enum {
    FORM_BLOCKING    = 1u << 0,
    FORM_NONBLOCKING = 1u << 1,
    FORM_PERSISTENT  = 1u << 2,
    FORM_SPLIT       = 1u << 3,
    FORM_FENCE       = 1u << 4,
    FORM_PSCW        = 1u << 5,
    FORM_LOCK        = 1u << 6,
    FORM_FLUSH       = 1u << 7,
    FORM_FLUSH_LOCAL = 1u << 8,

    FORMS_TWO     = FORM_BLOCKING | FORM_NONBLOCKING,
    FORMS_THREE   = FORMS_TWO | FORM_PERSISTENT,
    FORMS_PASSIVE = FORM_LOCK | FORM_FLUSH | FORM_FLUSH_LOCAL,
    FORMS_EPOCHS  = FORM_FENCE | FORM_PSCW | FORMS_PASSIVE
} form_t;

/* Bits: within a form, it runs once for each of its variants. */
typedef enum {
    ON_WORLD      = 1u << 0,
    IN_PLACE      = 1u << 1,
    ON_INTERCOMM  = 1u << 2,
    ON_CART       = 1u << 3,
    ON_GRAPH      = 1u << 4,
    ON_DIST_GRAPH = 1u << 5
} variant_t;

/* Bits: and within those, for each datatype that it can take. */
typedef enum {
    TYPE_INT      = 1u << 0,
    TYPE_VECTOR   = 1u << 1,
    TYPE_INDEXED  = 1u << 2,
    TYPE_SUBARRAY = 1u << 3,
    TYPE_STRUCT   = 1u << 4,
    TYPE_BOTTOM   = 1u << 5, /* The vector, at absolute addresses */

    TYPES_OF_INTS  = TYPE_INT | TYPE_VECTOR | TYPE_INDEXED | TYPE_SUBARRAY,
    TYPES_RELATIVE = TYPES_OF_INTS | TYPE_STRUCT,
    TYPES_ALL      = TYPES_RELATIVE | TYPE_BOTTOM
} type_t;

typedef struct trial {
    form_t form;
    int in_place;
    MPI_Comm comm;
    int rank, peers; /* In comm; "peers" is of the remote group if it has one */
    int left, right; /* On a ring of MPI_COMM_WORLD */

    /* Each buffer has room for count + 1 elements for each rank, or for two */
    void *a, *b; /* To send and to receive; may be MPI_BOTTOM */
    char *c;     /* For windows and packed data */
    size_t size; /* Of each */
    int count;
    MPI_Datatype a_type, b_type;
    MPI_Datatype type; /* The same, without absolute addresses */
    MPI_Aint extent;
    int bytes;   /* Of data in "count" elements */
    MPI_Win win; /* Over c, in bytes; only for forms that are epochs */

    void *a_start; /* The address of a, also with MPI_BOTTOM */
    int notes[TRIAL_NOTES_MAX];
    int note_count;
} trial_t;

typedef struct row {
    const char *name;
    void (*run)(trial_t *t);
    unsigned forms;
    unsigned variants;
    unsigned types;
    int count; /* If not 0, the only one worth running */
} row_t;

/* Each ends with a row that has no name. */
extern const row_t point_rows[], collective_rows[], window_rows[], file_rows[];

/* A result, other than a buffer, that must be the same as on the host. */
void trial_note(trial_t *t, int value);

/* Note how much of b_type has arrived. */
void trial_note_status(trial_t *t, const MPI_Status *status);

/* Complete requests, each time with another of MPI's wait and test calls. */
void trial_complete(int count, MPI_Request *requests, MPI_Status *statuses);

/* Change what is to be sent, between two starts of a persistent request. */
void trial_refill(trial_t *t);

/* The second half of a call of any form; "request" may be MPI_REQUEST_NULL. */
void trial_finish(trial_t *t, MPI_Request *request);

/* Close the file that the rows share. */
void file_rows_cleanup(void);

#endif
