/*
 * The entries that collectives.def describes.
 * Open MPI has checked the arguments, and raises the error that they return.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "entries.h"

#include "request.h"

#include "../workaround.h"

#include "mpi/coll/words.h"

#define RANK           ompi_comm_rank(comm)
#define MEMBERS        ompi_comm_size(comm)
#define IS_INTER       OMPI_COMM_IS_INTER(comm)
#define REMOTE_MEMBERS ompi_comm_remote_size(comm)

/* On an entry's stack, around the call of the lower module. */
typedef struct {
    vkrdma_coll_call_t call;
    vkrdma_coll_run_t *run;         /* Of a blocking call */
    vkrdma_coll_request_t *request; /* Of another */
} vkrdma_coll_frame_t;

static int vkrdma_coll_begin_request(vkrdma_coll_frame_t *frame,
                                     const vkrdma_coll_args_t *args,
                                     vkrdma_coll_pattern_t pattern)
{
    const int is_all_ours = (pattern != VKRDMA_COLL_PASS_ON) &&
                            (pattern != VKRDMA_COLL_PAIRS);
    vkrdma_coll_call_t *call = &frame->call;

    if ((call->super.status == UCS_OK) &&
        ((call->super.work != NULL) || (call->plan != NULL)) &&
        ((frame->request = vkrdma_coll_request_create(args)) == NULL)) {
        call->super.status = UCS_ERR_NO_MEMORY;
    }

    if (call->super.status != UCS_OK) {
        if (is_all_ours) {
            vkrdma_coll_refuse(args->module, call->tag, call->super.status);
        }
        return vkrdma_coll_close(call, MPI_SUCCESS);
    } else if (!is_all_ours) {
        return VKRDMA_COLL_CALL_LOWER;
    }

    *args->request_p = vkrdma_coll_request_issue(frame->request, call, NULL);
    return MPI_SUCCESS;
}

static int vkrdma_coll_begin(vkrdma_coll_frame_t *frame,
                             const vkrdma_coll_args_t *args,
                             vkrdma_coll_pattern_t pattern)
{
    const vkrdma_coll_side_t *sides = args->sides;

    /* A packed stand-in has another type than the caller's. */
    vkrdma_coll_examine(&frame->call, args, pattern);
    if ((args->side_count == 2) && !vkrdma_coll_is_in_place(&sides[0]) &&
        ((sides[0].layout.types != NULL) ||
         (sides[0].layout.type != sides[1].layout.type))) {
        vkrdma_mpi_prepare_conversion(&sides[0].layout);
    }

    return (args->form == VKRDMA_COLL_BLOCKING) ?
                   vkrdma_coll_begin_blocking(&frame->call, args, pattern,
                                              &frame->run) :
                   vkrdma_coll_begin_request(frame, args, pattern);
}

/* The lower module has returned "result". */
static int vkrdma_coll_end(vkrdma_coll_frame_t *frame,
                           const vkrdma_coll_args_t *args, int result)
{
    if (frame->run != NULL) {
        frame->call.super.status = vkrdma_coll_run_finish(frame->run);
    } else if ((frame->request != NULL) && (result == MPI_SUCCESS)) {
        *args->request_p = vkrdma_coll_request_issue(frame->request,
                                                     &frame->call,
                                                     *args->request_p);
        return MPI_SUCCESS;
    } else if (frame->request != NULL) {
        vkrdma_coll_request_destroy(frame->request);
    }
    return vkrdma_coll_close(&frame->call, result);
}

#define LOWER(_slot, _args) \
    module->lower.coll_##_slot(LIST _args, module->lower.coll_##_slot##_module)

/* For a blocking call the lower module gets its place back, since HAN puts
 * another there when it finds that it cannot help. */
#define LOWER_BLOCKING(_slot, _args) \
    ({ \
        mca_coll_base_comm_coll_t *table = comm->c_coll; \
        int returned; \
\
        table->coll_##_slot          = module->lower.coll_##_slot; \
        table->coll_##_slot##_module = module->lower.coll_##_slot##_module; \
        OBJ_RETAIN(table->coll_##_slot##_module); \
        returned                            = LOWER(_slot, _args); \
        module->lower.coll_##_slot          = table->coll_##_slot; \
        module->lower.coll_##_slot##_module = table->coll_##_slot##_module; \
        OBJ_RELEASE(table->coll_##_slot##_module); \
        table->coll_##_slot          = vkrdma_coll_take_##_slot; \
        table->coll_##_slot##_module = super; \
        returned; \
    })
#define LOWER_NONBLOCKING LOWER
#define LOWER_PERSISTENT  LOWER

#define ENTRY(_Name, _slot, _form, _request_p, _params, _args, _fields, ...) \
    static int vkrdma_coll_take_##_slot(LIST _params, \
                                        mca_coll_base_module_t *super) \
    { \
        vkrdma_coll_module_t *module = (vkrdma_coll_module_t *)super; \
        vkrdma_coll_side_t sides[VKRDMA_COLL_SIDES_MAX]; \
        vkrdma_coll_args_t args       = {module,     VKRDMA_COLL_##_form, \
                                         _request_p, sides, \
                                         0,          LIST _fields}; \
        vkrdma_coll_pattern_t pattern = VKRDMA_COLL_PASS_ON; \
        const int host_only           = vkrdma_mpi_is_host_only(); \
        vkrdma_coll_frame_t frame; \
        int result; \
\
        if (args.form != VKRDMA_COLL_BLOCKING) { \
            vkrdma_coll_count_request(&args); \
        } \
        if (!host_only || (args.kind != VKRDMA_COLL_OTHER)) { \
            __VA_ARGS__; \
            pattern = vkrdma_coll_choose(&args); \
        } \
        if (host_only && (pattern == VKRDMA_COLL_PASS_ON)) { \
            return LOWER_##_form(_slot, _args); \
        } \
\
        frame  = (vkrdma_coll_frame_t){{{VKRDMA_MPI_SITE(_Name, comm)}}}; \
        result = vkrdma_coll_begin(&frame, &args, pattern); \
        return (result == VKRDMA_COLL_CALL_LOWER) ? \
                       vkrdma_coll_end(&frame, &args, \
                                       LOWER_##_form(_slot, _args)) : \
                       result; \
    }

#define VKRDMA_COLL(_Name, _Iname, _name, _params, _args, _fields, _buffers) \
    ENTRY(_Name, _name, BLOCKING, NULL, _params, _args, _fields, _buffers) \
    ENTRY(_Iname, i##_name, NONBLOCKING, request, \
          (LIST _params, MPI_Request * request), (LIST _args, request), \
          _fields, _buffers) \
    ENTRY(_Name##_init, _name##_init, PERSISTENT, request, \
          (LIST _params, MPI_Info info, MPI_Request * request), \
          (LIST _args, info, request), _fields, _buffers)
#include "collectives.inc"
#undef VKRDMA_COLL

/* The library chooses between the GPU and the host, at any size. */
static int vkrdma_coll_take_reduce_local(const void *in, void *inout, int count,
                                         MPI_Datatype type, MPI_Op op,
                                         mca_coll_base_module_t *super)
{
    vkrdma_coll_module_t *module = (vkrdma_coll_module_t *)super;
    vkrdma_coll_call_t call = {{VKRDMA_MPI_SITE(Reduce_local, MPI_COMM_SELF)}};
    vkrdma_mpi_layout_t layout = vkrdma_mpi_blocks(1, count, type);
    vkrdma_mpi_policy_t policy = VKRDMA_MPI_ALWAYS;
    vkrdma_arith_t arith;

    if (vkrdma_mpi_is_host_only()) {
        return LOWER(reduce_local, (in, inout, count, type, op));
    } else if (vkrdma_coll_arith(type, op, &arith) &&
               (vkrdma_mpi_is_device(in) || vkrdma_mpi_is_device(inout))) {
        policy = VKRDMA_MPI_CHECK;
    }

    in = vkrdma_mpi_examine(&call.super, in, &layout, VKRDMA_MPI_READ, policy,
                            NULL);
    inout = vkrdma_mpi_examine(&call.super, inout, &layout, VKRDMA_MPI_UPDATE,
                               policy, NULL);
    if ((call.super.status == UCS_OK) && (policy == VKRDMA_MPI_CHECK)) {
        call.super.status = vkrdma_reduce(inout, in, inout, count, arith.type,
                                          arith.operation);
    } else if ((call.super.status == UCS_OK) && (call.super.work != NULL)) {
        call.super.status = vkrdma_mpi_work_load(call.super.work);
    }

    return vkrdma_coll_close(
            &call,
            ((call.super.status == UCS_OK) && (policy == VKRDMA_MPI_ALWAYS)) ?
                    LOWER(reduce_local, (in, inout, count, type, op)) :
                    MPI_SUCCESS);
}

#define VKRDMA_COLL(_Name, _Iname, _name, ...) \
    SLOT(_name); \
    SLOT(i##_name); \
    SLOT(_name##_init);

void vkrdma_coll_entries_install(vkrdma_coll_module_t *module)
{
#define SLOT(_slot) \
    module->super.coll_##_slot = (module->lower.coll_##_slot != NULL) ? \
                                         vkrdma_coll_take_##_slot : \
                                         NULL
#include "collectives.inc"
    SLOT(reduce_local);
#undef SLOT
}

static void
vkrdma_coll_disable_lower(mca_coll_base_module_t **lower_p, MPI_Comm comm)
{
    if ((*lower_p != NULL) && ((*lower_p)->coll_module_disable != NULL)) {
        (*lower_p)->coll_module_disable(*lower_p, comm);
    }
    *lower_p = NULL;
}

void vkrdma_coll_entries_disable(vkrdma_coll_module_t *module)
{
#define SLOT(_slot) \
    vkrdma_coll_disable_lower(&module->lower.coll_##_slot##_module, \
                              module->comm)
#include "collectives.inc"
    SLOT(reduce_local);
#undef SLOT
}
