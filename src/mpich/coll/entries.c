/*
 * The wrappers of the collectives of collectives.def. A large blocking call
 * gets a plan. MPICH has whatever is left, with stand-ins on the host.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/coll/words.h"

#include "../job.h"

#define RANK           (module->rank)
#define MEMBERS        (module->size)
#define IS_INTER       vkrdma_coll_is_inter(module)
#define REMOTE_MEMBERS (module->remote_size)

static int vkrdma_coll_side_is_valid(const vkrdma_coll_side_t *side)
{
    const vkrdma_mpi_layout_t *layout = &side->layout;
    vkrdma_mpi_layout_t piece;

    if (vkrdma_coll_is_in_place(side) || (layout->pieces == 0)) {
        return 1;
    } else if (((layout->counts == NULL) != (layout->displs == NULL)) ||
               ((layout->types == NULL) &&
                !vkrdma_mpi_type_is_usable(layout->type))) {
        return 0;
    }

    for (int i = 0; i < layout->pieces; i++) {
        piece = vkrdma_mpi_piece(layout, i);
        if ((piece.count != 0) &&
            ((piece.type == VKRDMA_MPI_NO_TYPE) ||
             ((*side->base_p == NULL) && (piece.offset == 0) &&
              vkrdma_mpi_type_is_basic(piece.type)))) {
            return 0;
        }
    }
    return 1;
}

/* A plan needs arguments that have been checked; MPICH reports the others. */
static vkrdma_coll_pattern_t vkrdma_coll_try_plan(vkrdma_coll_args_t *args)
{
    if ((args->form != VKRDMA_COLL_BLOCKING) ||
        (args->kind == VKRDMA_COLL_OTHER) ||
        vkrdma_coll_is_inter(args->module) || (args->root < 0) ||
        (args->root >= args->module->size) ||
        !vkrdma_coll_side_is_valid(&args->sides[0]) ||
        !vkrdma_coll_side_is_valid(&args->sides[1])) {
        return VKRDMA_COLL_PASS_ON;
    }

    /* Only the ranks that have a long block would ask for a plan. */
    if (args->kind == VKRDMA_COLL_ALLTOALLV) {
        vkrdma_coll_module_survey(args->module);
    }
    return vkrdma_coll_choose(args);
}

static void vkrdma_coll_stage_all(vkrdma_coll_args_t *args)
{
    for (unsigned i = 0; i < args->side_count; i++) {
        args->sides[i].policy = VKRDMA_MPI_ALWAYS;
    }
}

static int vkrdma_coll_side_is_dense(const vkrdma_coll_side_t *side)
{
    vkrdma_mpi_span_t span;

    return vkrdma_coll_is_in_place(side) ||
           !vkrdma_mpi_layout_measure(&side->layout, &span) || span.dense;
}

/* Returns the call's result, or VKRDMA_COLL_CALL_LOWER. */
static int
vkrdma_coll_begin_plan(vkrdma_coll_call_t *call, vkrdma_coll_args_t *args,
                       vkrdma_coll_pattern_t pattern, vkrdma_coll_run_t **run_p)
{
    int result;

    /* A rank's own block is then a message to itself, which the CPU copies. */
    if (!vkrdma_coll_side_is_dense(&args->sides[0]) ||
        !vkrdma_coll_side_is_dense(&args->sides[1])) {
        vkrdma_coll_stage_all(args);
    }

    vkrdma_coll_examine(call, args, pattern);
    result = vkrdma_coll_begin_blocking(call, args, pattern, run_p);
    return (result == VKRDMA_COLL_CALL_LOWER) ?
                   result :
                   vkrdma_mpi_raise_code(&call->super.site, result);
}

/* MPICH has had its part, and has raised its own error. */
static int vkrdma_coll_end_plan(vkrdma_coll_call_t *call,
                                vkrdma_coll_run_t *run, int result)
{
    int own;

    if (run != NULL) {
        call->super.status = vkrdma_coll_run_finish(run);
    }

    own = vkrdma_coll_close(call, result);
    return (result != MPI_SUCCESS) ?
                   result :
                   vkrdma_mpi_raise_code(&call->super.site, own);
}

static int vkrdma_coll_has_negative_count(const vkrdma_coll_args_t *args)
{
    const vkrdma_coll_side_t *side;

    for (side = args->sides; side < (args->sides + args->side_count); side++) {
        for (int i = 0;
             !vkrdma_coll_is_in_place(side) && (i < side->layout.pieces); i++) {
            if (vkrdma_mpi_piece(&side->layout, i).count < 0) {
                return 1;
            }
        }
    }
    return 0;
}

/* Returns an error that has been raised, after which the call is over. */
static int
vkrdma_coll_begin_staged(vkrdma_coll_call_t *call, vkrdma_coll_args_t *args)
{
    /* MPICH may touch the buffers before it notices */
    if (vkrdma_coll_has_negative_count(args)) {
        return vkrdma_mpi_raise(&call->super.site, MPI_ERR_COUNT,
                                "a count is negative");
    }

    vkrdma_coll_stage_all(args);
    vkrdma_coll_examine(call, args, VKRDMA_COLL_PASS_ON);
    return vkrdma_mpi_call_begin(&call->super, 0);
}

static int vkrdma_coll_end_staged(vkrdma_coll_call_t *call,
                                  const vkrdma_coll_args_t *args, int result)
{
    if ((args->form == VKRDMA_COLL_BLOCKING) || (call->super.work == NULL)) {
        return vkrdma_mpi_call_end(&call->super, result, NULL);
    }
    return vkrdma_mpi_call_track(&call->super, result, args->request_p,
                                 args->form == VKRDMA_COLL_PERSISTENT);
}

/* MPICH raises the error of a bad communicator. */
static int vkrdma_coll_no_module(const vkrdma_coll_call_t *call, MPI_Comm comm)
{
    int size, result = PMPI_Comm_size(comm, &size);

    return (result != MPI_SUCCESS) ? result :
                                     vkrdma_mpi_raise_status(&call->super.site,
                                                             UCS_ERR_NO_MEMORY);
}

#define FIELDS(_form, _request_p, ...) \
    VKRDMA_COLL_##_form, _request_p, sides, 0, __VA_ARGS__

#define DECLARE(_name, _fields) \
    vkrdma_coll_call_t call = {{VKRDMA_MPI_SITE(_name, comm)}}; \
    vkrdma_coll_side_t sides[VKRDMA_COLL_SIDES_MAX]; \
    vkrdma_coll_args_t args = {module, FIELDS _fields}; \
    int result

/* The first function takes the arguments as a plan has left them. */
#define VKRDMA_MPI_CALL(_name, _form, _object, _fields, _params, _args, ...) \
    static int vkrdma_coll_staged_##_name(vkrdma_coll_module_t *module, \
                                          LIST _params) \
    { \
        DECLARE(_name, _fields); \
\
        if (vkrdma_mpi_is_host_only()) { \
            return vkrdma_mpi_real._name _args; \
        } \
\
        __VA_ARGS__; \
        result = vkrdma_coll_begin_staged(&call, &args); \
        return (result == MPI_SUCCESS) ? \
                       vkrdma_coll_end_staged(&call, &args, \
                                              vkrdma_mpi_real._name _args) : \
                       result; \
    } \
\
    int vkrdma_mpi_##_name _params \
    { \
        vkrdma_coll_module_t *module = vkrdma_coll_module_get(comm); \
        vkrdma_coll_run_t *run       = NULL; \
        vkrdma_coll_pattern_t pattern; \
        DECLARE(_name, _fields); \
\
        if (module == NULL) { \
            return vkrdma_coll_no_module(&call, comm); \
        } \
\
        __VA_ARGS__; \
        pattern = vkrdma_coll_try_plan(&args); \
        if (pattern == VKRDMA_COLL_PASS_ON) { \
            return vkrdma_coll_staged_##_name(module, LIST _args); \
        } \
\
        result = vkrdma_coll_begin_plan(&call, &args, pattern, &run); \
        return (result == VKRDMA_COLL_CALL_LOWER) ? \
                       vkrdma_coll_end_plan(&call, run, \
                                            vkrdma_coll_staged_##_name( \
                                                    module, LIST _args)) : \
                       result; \
    }
#include "collectives.inc"
