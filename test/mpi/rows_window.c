/*
 * Rows for one-sided calls, each rank to its right, in each kind of epoch.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "trial.h"

#define TURNS 5 /* Of each rank, at one counter */

#define A_ARGS      t->a, t->count, t->a_type
#define B_ARGS      t->b, t->count, t->b_type
#define TARGET_ARGS t->right, 0, t->count, t->type

/* A row whose statements run in an epoch. */
#define EPOCH(_row, ...) \
    static void _row(trial_t *t) \
    { \
        MPI_Request request = MPI_REQUEST_NULL; \
\
        open_epoch(t); \
        __VA_ARGS__; \
        trial_finish(t, &request); \
        close_epoch(t); \
    }

static void with_group(int rank, __typeof__(MPI_Win_post) *call, MPI_Win win)
{
    MPI_Group world, group;

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &rank, &group);
    call(group, 0, win);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
}

static void open_epoch(trial_t *t)
{
    if (t->form == FORM_FENCE) {
        MPI_Win_fence(0, t->win);
    } else if (t->form == FORM_PSCW) {
        with_group(t->left, MPI_Win_post, t->win);
        with_group(t->right, MPI_Win_start, t->win);
    } else if (t->form == FORM_LOCK) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, t->right, 0, t->win);
    } else {
        MPI_Win_lock_all(MPI_MODE_NOCHECK, t->win);
    }
}

/* After a flush, the result is there and the origin may be reused. */
static void flush(trial_t *t)
{
    int local = (t->form == FORM_FLUSH_LOCAL), first = 0;

    if (job_rank % 2) {
        (local ? MPI_Win_flush_local : MPI_Win_flush)(t->right, t->win);
    } else {
        (local ? MPI_Win_flush_local_all : MPI_Win_flush_all)(t->win);
    }

    if (t->b != MPI_BOTTOM) {
        job_require(vkrdma_memcpy(&first, t->b, sizeof(first)) == UCS_OK);
    }
    trial_note(t, first);
    trial_refill(t);
}

static void close_epoch(trial_t *t)
{
    if (t->form == FORM_FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, t->win);
    } else if (t->form == FORM_PSCW) {
        MPI_Win_complete(t->win);
        MPI_Win_wait(t->win);
    } else if (t->form == FORM_LOCK) {
        MPI_Win_unlock(t->right, t->win);
    } else {
        flush(t);
        MPI_Win_unlock_all(t->win);
    }
}

/* Get the old value into b; swap if it is right, and then not. */
static void swap(trial_t *t, MPI_Datatype type)
{
    char *a = t->a, *b = t->b;

    MPI_Get(b, 1, type, t->right, 0, 1, type, t->win);
    close_epoch(t);
    open_epoch(t);
    MPI_Compare_and_swap(a, b, b + 8, type, t->right, 0, t->win);
    MPI_Compare_and_swap(a, a + 8, b + 16, type, t->right, 8, t->win);
}

static void fetch_and_op(trial_t *t)
{
    MPI_Op ops[] = {MPI_SUM, MPI_REPLACE, MPI_NO_OP, MPI_BXOR};

    for (size_t i = 0; i < TEST_COUNT(ops); i++) {
        MPI_Fetch_and_op((int *)t->a + i, (int *)t->b + i, MPI_INT, t->right,
                         (MPI_Aint)(i * sizeof(int)), ops[i], t->win);
    }
}

EPOCH(put, MPI_Put(A_ARGS, TARGET_ARGS, t->win))
EPOCH(get, MPI_Get(B_ARGS, TARGET_ARGS, t->win))
EPOCH(accumulate, MPI_Accumulate(A_ARGS, TARGET_ARGS, MPI_SUM, t->win))
EPOCH(replace, MPI_Accumulate(A_ARGS, TARGET_ARGS, MPI_REPLACE, t->win))
EPOCH(get_accumulate,
      MPI_Get_accumulate(A_ARGS, B_ARGS, TARGET_ARGS, MPI_MAX, t->win))
EPOCH(rput, MPI_Rput(A_ARGS, TARGET_ARGS, t->win, &request))
EPOCH(rget, MPI_Rget(B_ARGS, TARGET_ARGS, t->win, &request))
EPOCH(raccumulate,
      MPI_Raccumulate(A_ARGS, TARGET_ARGS, MPI_SUM, t->win, &request))
EPOCH(rget_accumulate, MPI_Rget_accumulate(A_ARGS, B_ARGS, TARGET_ARGS, MPI_SUM,
                                           t->win, &request))
EPOCH(fetch, fetch_and_op(t))
EPOCH(swap_int, swap(t, MPI_INT))
EPOCH(swap_byte, swap(t, MPI_BYTE))
EPOCH(swap_long, swap(t, MPI_INT64_T))

/* All ranks count at rank 0, by both calls; no increment may be lost. */
static void contend(trial_t *t)
{
    unsigned one = 1, seen, expected, next;

    MPI_Win_lock_all(MPI_MODE_NOCHECK, t->win);
    for (int i = 0; i < TURNS; i++) {
        MPI_Fetch_and_op(&one, &seen, MPI_UNSIGNED, 0, 0, MPI_SUM, t->win);
        MPI_Win_flush(0, t->win);
        do {
            expected = seen;
            next     = seen + 1;
            MPI_Compare_and_swap(&next, &expected, &seen, MPI_UNSIGNED, 0, 0,
                                 t->win);
            MPI_Win_flush(0, t->win);
        } while (seen != expected);
    }
    MPI_Win_unlock_all(t->win);
}

static void dynamic(trial_t *t)
{
    MPI_Aint own, there;
    MPI_Win win;

    MPI_Win_create_dynamic(MPI_INFO_NULL, t->comm, &win);
    MPI_Win_attach(win, t->c, (MPI_Aint)t->size);
    MPI_Get_address(t->c, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, t->left, 0, &there, 1, MPI_AINT, t->right,
                 0, t->comm, MPI_STATUS_IGNORE);
    MPI_Win_lock(MPI_LOCK_SHARED, t->right, 0, win);
    MPI_Put(A_ARGS, t->right, there + 4, t->count, t->type, win);
    MPI_Fetch_and_op(t->a, t->b, MPI_INT, t->right, there, MPI_SUM, win);
    MPI_Win_unlock(t->right, win);
    MPI_Barrier(t->comm);
    MPI_Win_detach(win, t->c);
    MPI_Win_free(&win);
}

/* MPI's own window is on the host, and uses UCX's atomics. */
static void allocated(trial_t *t, __typeof__(MPI_Win_allocate) *allocate)
{
    void *base;

    allocate((MPI_Aint)t->size, 1, MPI_INFO_NULL, t->comm, &base, &t->win);
    job_fill(base, t->size, job_rank);
    t->form = FORM_FENCE;
    fetch(t);
    swap_int(t);
    accumulate(t);
    job_require(vkrdma_memcpy(t->c, base, t->size) == UCS_OK);
    MPI_Win_free(&t->win);
}

static void win_allocate(trial_t *t)
{
    allocated(t, MPI_Win_allocate);
}

static void win_shared(trial_t *t)
{
    allocated(t, MPI_Win_allocate_shared);
}

#define ORIGINS (TYPES_OF_INTS | TYPE_BOTTOM)

const row_t window_rows[] = {
        {"Put", put, FORMS_EPOCHS, ON_WORLD, TYPES_ALL},
        {"Get", get, FORMS_EPOCHS, ON_WORLD, TYPES_ALL},
        {"Accumulate", accumulate, FORMS_EPOCHS, ON_WORLD, ORIGINS},
        {"Accumulate:replace", replace, FORM_LOCK, ON_WORLD, ORIGINS},
        {"Get_accumulate", get_accumulate, FORMS_EPOCHS, ON_WORLD, ORIGINS},
        {"Rput", rput, FORMS_PASSIVE, ON_WORLD, TYPES_ALL},
        {"Rget", rget, FORMS_PASSIVE, ON_WORLD, TYPES_ALL},
        {"Raccumulate", raccumulate, FORMS_PASSIVE, ON_WORLD, ORIGINS},
        {"Rget_accumulate", rget_accumulate, FORMS_PASSIVE, ON_WORLD, ORIGINS},
        {"Fetch_and_op", fetch, FORMS_EPOCHS, ON_WORLD, TYPE_INT, 8},
        {"Compare_and_swap", swap_int, FORMS_EPOCHS, ON_WORLD, TYPE_INT, 8},
        {"Compare_and_swap:byte", swap_byte, FORM_LOCK, ON_WORLD, TYPE_INT, 8},
        {"Compare_and_swap:long", swap_long, FORM_LOCK, ON_WORLD, TYPE_INT, 8},
        {"Compare_and_swap:contended", contend, FORM_FLUSH, ON_WORLD, TYPE_INT,
         8},
        {"Win_attach", dynamic, FORM_BLOCKING, ON_WORLD, TYPE_INT, 5000},
        {"Win_allocate", win_allocate, FORM_BLOCKING, ON_WORLD, TYPE_INT, 5000},
        {"Win_allocate_shared", win_shared, FORM_BLOCKING, ON_WORLD, TYPE_INT,
         5000},
        {NULL}};
