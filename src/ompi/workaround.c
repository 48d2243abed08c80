/*
 * Each workaround says which fault of Open MPI 5.0.8 it avoids, and is also
 * right with a release that does not have it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "workaround.h"

#include "handles.h"

#include "mpi/fit.h"

#include <limits.h>
#include <stdlib.h>

/* Of ompi_datatype_sndrcv() */
#define VKRDMA_MPI_CONVERSION_PIECE (64 * UCS_KBYTE)

enum {
    VKRDMA_MPI_ORIGIN,
    VKRDMA_MPI_TARGET,
    VKRDMA_MPI_RESULT
};

typedef struct vkrdma_mpi_accumulate {
    int side_count; /* Without the result, 2 */
    vkrdma_mpi_side_t sides[3];
    int rank;
    MPI_Aint displ;
    MPI_Op op;
    MPI_Win win;
    int has_request;
    MPI_Request *request;
} vkrdma_mpi_accumulate_t;

static vkrdma_mpi_table_t vkrdma_mpi_original;

/* pml/ucx leaves the request's communicator unset. The calls on several
 * requests follow that pointer, and so does the report of an error. */
static int vkrdma_mpi_fixed_imrecv(void *buf, int count, MPI_Datatype type,
                                   MPI_Message *message, MPI_Request *request)
{
    MPI_Comm comm = ((message != NULL) && (*message != NULL)) ?
                            (*message)->comm :
                            NULL;
    int result = vkrdma_mpi_original.Imrecv(buf, count, type, message, request);

    if ((result == MPI_SUCCESS) && ((*request)->req_type == OMPI_REQUEST_PML)) {
        (*request)->req_mpi_object.comm = comm;
    }
    return result;
}

/* pml/ucx takes a type with no gaps and a lower bound of 0 for the bytes at the
 * buffer's address, even if its data lies further on. The flag is only a hint,
 * and without it Open MPI's convertor finds the data. */
int vkrdma_mpi_Type_commit(MPI_Datatype *type_p)
{
    int result = vkrdma_mpi_real.Type_commit(type_p);

    if ((result == MPI_SUCCESS) && ((*type_p)->super.lb == 0) &&
        ((*type_p)->super.true_lb != 0)) {
        (*type_p)->super.flags &= ~OPAL_DATATYPE_FLAG_NO_GAPS;
    }
    return result;
}

/* Between two types, Open MPI copies a rank's own block of a collective in
 * pieces. If the first type is one block and a gap, it drops a last piece that
 * begins within an element. This flag too is only a hint, but small elements
 * are packed more slowly without it, so only such a call clears it. */
void vkrdma_mpi_prepare_conversion(const vkrdma_mpi_layout_t *sent)
{
    vkrdma_mpi_layout_t piece;

    for (int i = 0; i < sent->pieces; i++) {
        piece = vkrdma_mpi_piece(sent, i);
        if ((piece.type != VKRDMA_MPI_NO_TYPE) &&
            (piece.type->super.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) &&
            (vkrdma_mpi_extent(piece.type) !=
             (MPI_Aint)piece.type->super.size) &&
            ((piece.count * piece.type->super.size) >
             VKRDMA_MPI_CONVERSION_PIECE)) {
            piece.type->super.flags &= ~OPAL_DATATYPE_FLAG_CONTIGUOUS;
        }
    }
}

/* It knows only C's real types as ones that UCX's atomics cannot add. */
int vkrdma_mpi_atomic_sum_is_wrong(MPI_Datatype type, MPI_Op op)
{
    int kind;

    if ((op != MPI_SUM) || (type == MPI_FLOAT) || (type == MPI_DOUBLE) ||
        !vkrdma_mpi_type_is_usable(type) ||
        !ompi_datatype_is_predefined(type)) {
        return 0;
    }

    kind = type->super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE;
    return (kind == OMPI_DATATYPE_FLAG_DATA_FLOAT) ||
           (kind == OMPI_DATATYPE_FLAG_DATA_COMPLEX);
}

static int vkrdma_mpi_issue(const vkrdma_mpi_accumulate_t *call)
{
    const vkrdma_mpi_side_t *origin = &call->sides[VKRDMA_MPI_ORIGIN];
    const vkrdma_mpi_side_t *target = &call->sides[VKRDMA_MPI_TARGET];
    const vkrdma_mpi_side_t *result = &call->sides[VKRDMA_MPI_RESULT];

#define SIDE(_side) (void *)(_side)->base, (int)(_side)->count, (_side)->type
#define TARGET \
    call->rank, call->displ, (int)target->count, target->type, call->op, \
            call->win

    if (call->side_count == 2) {
        return call->has_request ?
                       vkrdma_mpi_original.Raccumulate(SIDE(origin), TARGET,
                                                       call->request) :
                       vkrdma_mpi_original.Accumulate(SIDE(origin), TARGET);
    }
    return call->has_request ?
                   vkrdma_mpi_original.Rget_accumulate(SIDE(origin),
                                                       SIDE(result), TARGET,
                                                       call->request) :
                   vkrdma_mpi_original.Get_accumulate(SIDE(origin),
                                                      SIDE(result), TARGET);
#undef SIDE
#undef TARGET
}

/* Issue a call whose target is one element, this many bytes further on. With a
 * derived type there, osc/ucx never uses an atomic. */
static int vkrdma_mpi_issue_at(vkrdma_mpi_accumulate_t call, MPI_Aint offset)
{
    MPI_Datatype *type = &call.sides[VKRDMA_MPI_TARGET].type;
    int result;

    result = PMPI_Type_create_hindexed_block(1, 1, &offset, *type, type);
    if (result != MPI_SUCCESS) {
        return result;
    }

    vkrdma_mpi_real.Type_commit(type);
    result = vkrdma_mpi_issue(&call);
    PMPI_Type_free(type);
    return result;
}

/* The one predefined type that a side consists of; NULL if there is none, or no
 * data, or if MPI will reject it. */
static MPI_Datatype vkrdma_mpi_element(const vkrdma_mpi_side_t *side)
{
    if ((side->count <= 0) || !vkrdma_mpi_type_is_usable(side->type) ||
        (side->type->super.size == 0)) {
        return NULL;
    }
    return ompi_datatype_get_single_predefined_type_from_args(side->type);
}

/* osc/ucx reads a contiguous origin at the buffer's address, wherever its type
 * puts the data. So describe such a side by its first element. */
static void vkrdma_mpi_side_shift(vkrdma_mpi_side_t *side)
{
    MPI_Datatype element;
    size_t count;

    if (!vkrdma_mpi_type_is_usable(side->type) ||
        (side->type->super.true_lb == 0) ||
        !ompi_datatype_is_contiguous_memory_layout(side->type,
                                                   (int)side->count) ||
        ((element = vkrdma_mpi_element(side)) == NULL)) {
        return;
    }

    /* osc/ucx counts the elements of any call in an int */
    count = vkrdma_mpi_side_size(side) / element->super.size;
    if (count <= INT_MAX) {
        side->base  = vkrdma_mpi_at(side->base, side->type->super.true_lb);
        side->count = (MPI_Count)count;
        side->type  = element;
    }
}

/* With a pair that has padding, such as MPI_DOUBLE_INT, osc/ucx loses its place
 * in a derived origin, and overruns its copy of more than one. Returns the pair
 * for such a call, or NULL. */
static MPI_Datatype vkrdma_mpi_padded_pair(const vkrdma_mpi_accumulate_t *call)
{
    const vkrdma_mpi_side_t *origin = &call->sides[VKRDMA_MPI_ORIGIN];
    MPI_Datatype pair;

    if (((call->op != MPI_MAXLOC) && (call->op != MPI_MINLOC)) ||
        ((pair = vkrdma_mpi_element(origin)) == NULL) ||
        (pair->super.size == (size_t)pair->super.ub) ||
        ((origin->type == pair) &&
         ((origin->count == 1) || (pair->super.true_ub == pair->super.ub)))) {
        return NULL;
    }

    for (int i = VKRDMA_MPI_TARGET; i < call->side_count; i++) {
        if (vkrdma_mpi_element(&call->sides[i]) != pair) {
            return NULL;
        }
    }
    return pair;
}

/* MPI makes an accumulate atomic only element by element. */
static int vkrdma_mpi_issue_each(const vkrdma_mpi_accumulate_t *call,
                                 MPI_Datatype pair,
                                 const vkrdma_mpi_parts_t *parts)
{
    size_t left = vkrdma_mpi_side_size(&call->sides[VKRDMA_MPI_ORIGIN]) /
                  pair->super.size;
    vkrdma_mpi_accumulate_t one = *call;
    int result                  = MPI_SUCCESS;
    MPI_Aint offsets[3];

    for (size_t done = 0; (left-- > 0) && (result == MPI_SUCCESS);
         done += pair->super.size) {
        for (int i = 0; i < call->side_count; i++) {
            offsets[i] =
                    parts[i].list->offset +
                    vkrdma_layout_walk(&parts[i].list->layout, done, 1).low;
            one.sides[i] = (vkrdma_mpi_side_t){
                    vkrdma_mpi_at(call->sides[i].base, offsets[i]), 1, pair};
        }

        result = vkrdma_mpi_issue_at(one, offsets[VKRDMA_MPI_TARGET]);
        if ((result == MPI_SUCCESS) && call->has_request && (left > 0)) {
            result = vkrdma_mpi_real.Wait(call->request, MPI_STATUS_IGNORE);
        }
    }
    return result;
}

static int
vkrdma_mpi_issue_pairs(const vkrdma_mpi_accumulate_t *call, MPI_Datatype pair)
{
    vkrdma_mpi_site_t site      = VKRDMA_MPI_SITE(Accumulate, call->win);
    vkrdma_mpi_parts_t parts[3] = {0};
    ucs_status_t status         = UCS_OK;
    int result;

    for (int i = 0; (i < call->side_count) && (status == UCS_OK); i++) {
        status = vkrdma_mpi_parts_init(
                &parts[i], &(vkrdma_mpi_layout_t){1, call->sides[i].count,
                                                  call->sides[i].type});
    }

    result = (status == UCS_OK) ?
                     vkrdma_mpi_issue_each(call, pair, parts) :
                     vkrdma_mpi_raise(&site, MPI_ERR_NO_MEM, "out of memory");
    for (int i = 0; i < call->side_count; i++) {
        vkrdma_mpi_parts_cleanup(&parts[i]);
    }
    return result;
}

/* For a call whose sides have the same length. */
static int vkrdma_mpi_issue_fitted(vkrdma_mpi_accumulate_t call)
{
    const vkrdma_mpi_side_t *target = &call.sides[VKRDMA_MPI_TARGET];
    MPI_Datatype pair               = vkrdma_mpi_padded_pair(&call);

    if (pair != NULL) {
        return vkrdma_mpi_issue_pairs(&call, pair);
    }

    /* With MPI_NO_OP, the origin's arguments may be anything */
    if (call.op != MPI_NO_OP) {
        vkrdma_mpi_side_shift(&call.sides[VKRDMA_MPI_ORIGIN]);
    }
    vkrdma_mpi_side_shift(&call.sides[VKRDMA_MPI_RESULT]);
    return ((target->count == 1) &&
            vkrdma_mpi_atomic_sum_is_wrong(target->type, call.op)) ?
                   vkrdma_mpi_issue_at(call, 0) :
                   vkrdma_mpi_issue(&call);
}

static int
vkrdma_mpi_accumulate_fit(vkrdma_mpi_accumulate_t *call, int from, int to)
{
    const vkrdma_mpi_site_t site = VKRDMA_MPI_SITE(Accumulate, call->win);

    return vkrdma_mpi_fit(&site, &call->sides[from], &call->sides[to],
                          vkrdma_mpi_element(&call->sides[to]));
}

/* Issue a call, with its result cut down to its target. */
static int vkrdma_mpi_issue_whole(vkrdma_mpi_accumulate_t call)
{
    int result = vkrdma_mpi_accumulate_fit(&call, VKRDMA_MPI_TARGET,
                                           VKRDMA_MPI_RESULT);

    if (result == MPI_SUCCESS) {
        result = vkrdma_mpi_issue_fitted(call);
    }
    vkrdma_mpi_side_cleanup(&call.sides[VKRDMA_MPI_RESULT]);
    return result;
}

static int vkrdma_mpi_accumulate(vkrdma_mpi_accumulate_t *call)
{
    vkrdma_mpi_side_t *target     = &call->sides[VKRDMA_MPI_TARGET];
    vkrdma_mpi_accumulate_t fetch = *call;
    int result                    = MPI_SUCCESS;

    if (call->rank == MPI_PROC_NULL) {
        return vkrdma_mpi_issue(call);
    } else if (call->op != MPI_NO_OP) {
        result = vkrdma_mpi_accumulate_fit(call, VKRDMA_MPI_ORIGIN,
                                           VKRDMA_MPI_TARGET);
    }

    /* The result gets the part of the target that has been cut off too. */
    if ((result == MPI_SUCCESS) && (call->side_count > VKRDMA_MPI_RESULT) &&
        ((target->count != fetch.sides[VKRDMA_MPI_TARGET].count) ||
         (target->made != NULL))) {
        fetch.op          = MPI_NO_OP;
        fetch.has_request = 0;
        result            = vkrdma_mpi_issue_whole(fetch);
    }

    if (result == MPI_SUCCESS) {
        result = vkrdma_mpi_issue_whole(*call);
    }
    vkrdma_mpi_side_cleanup(target);
    return result;
}

#define ORIGIN_PARAMS const void *buf, int count, MPI_Datatype type
#define RESULT_PARAMS void *rbuf, int rcount, MPI_Datatype rtype
#define TARGET_PARAMS \
    int rank, MPI_Aint displ, int tcount, MPI_Datatype ttype, MPI_Op op, \
            MPI_Win win
#define ACCUMULATE(_side_count, _has_request, _request, ...) \
    vkrdma_mpi_accumulate(&(vkrdma_mpi_accumulate_t){ \
            _side_count, \
            {{buf, count, type}, {NULL, tcount, ttype}, {__VA_ARGS__}}, \
            rank, \
            displ, \
            op, \
            win, \
            _has_request, \
            _request})

static int vkrdma_mpi_fixed_accumulate(ORIGIN_PARAMS, TARGET_PARAMS)
{
    return ACCUMULATE(2, 0, NULL, NULL);
}

static int
vkrdma_mpi_fixed_raccumulate(ORIGIN_PARAMS, TARGET_PARAMS, MPI_Request *request)
{
    return ACCUMULATE(2, 1, request, NULL);
}

static int
vkrdma_mpi_fixed_get_accumulate(ORIGIN_PARAMS, RESULT_PARAMS, TARGET_PARAMS)
{
    return ACCUMULATE(3, 0, NULL, rbuf, rcount, rtype);
}

static int vkrdma_mpi_fixed_rget_accumulate(ORIGIN_PARAMS, RESULT_PARAMS,
                                            TARGET_PARAMS, MPI_Request *request)
{
    return ACCUMULATE(3, 1, request, rbuf, rcount, rtype);
}

void vkrdma_mpi_workaround_install(void)
{
    vkrdma_mpi_original             = vkrdma_mpi_real;
    vkrdma_mpi_real.Imrecv          = vkrdma_mpi_fixed_imrecv;
    vkrdma_mpi_real.Accumulate      = vkrdma_mpi_fixed_accumulate;
    vkrdma_mpi_real.Raccumulate     = vkrdma_mpi_fixed_raccumulate;
    vkrdma_mpi_real.Get_accumulate  = vkrdma_mpi_fixed_get_accumulate;
    vkrdma_mpi_real.Rget_accumulate = vkrdma_mpi_fixed_rget_accumulate;
    vkrdma_mpi_fit_install();
}
