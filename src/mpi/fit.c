/*
 * Making a datatype of the first bytes of some data, and the puts and gets that
 * use it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fit.h"

#include <limits.h>
#include <stdlib.h>

/* The blocks of an indexed type. Without the arrays they are only counted. */
typedef struct {
    size_t count;
    MPI_Aint *offsets;
    int *lengths;
} vkrdma_mpi_blocks_t;

static vkrdma_mpi_table_t vkrdma_mpi_unfitted;

static void
vkrdma_mpi_fit_add(vkrdma_mpi_blocks_t *blocks, MPI_Aint offset, size_t length)
{
    if (blocks->offsets != NULL) {
        blocks->offsets[blocks->count] = offset;
        blocks->lengths[blocks->count] = (int)length;
    }
    blocks->count++;
}

/* List a part's first bytes. Returns 0 unless they are whole units. */
static int vkrdma_mpi_fit_list(const vkrdma_mpi_part_t *part, size_t length,
                               MPI_Datatype unit, vkrdma_mpi_blocks_t *blocks)
{
    const size_t size = vkrdma_mpi_type_size(unit);
    vkrdma_cursor_t cursor;
    vkrdma_box_t box;

    blocks->count = 0;
    if (!vkrdma_mpi_type_is_dense(unit)) { /* A pair with padding */
        for (size_t done = 0; done < length; done += size) {
            vkrdma_mpi_fit_add(
                    blocks,
                    part->offset +
                            vkrdma_layout_walk(&part->layout, done, 1).low,
                    1);
        }
        return (length % size) == 0;
    }

    vkrdma_cursor_init(&cursor, &part->layout, 0, length);
    while (vkrdma_cursor_next(&cursor, &box)) {
        if (((box.width % size) != 0) || ((box.width / size) > INT_MAX)) {
            return 0;
        }

        for (; box.rows != 0; box.rows--, box.offset += box.stride) {
            vkrdma_mpi_fit_add(blocks, part->offset + box.offset,
                               box.width / size);
        }
    }
    return 1;
}

/* Returns the class of an error. */
static int vkrdma_mpi_fit_type(const vkrdma_mpi_part_t *part, size_t length,
                               MPI_Datatype unit, MPI_Datatype *type_p)
{
    vkrdma_mpi_blocks_t blocks = {0};
    int result;

    if ((unit == VKRDMA_MPI_NO_TYPE) ||
        !vkrdma_mpi_fit_list(part, length, unit, &blocks) ||
        (blocks.count == 0) || (blocks.count > INT_MAX)) {
        return MPI_ERR_TYPE;
    }

    blocks.offsets = calloc(blocks.count, sizeof(MPI_Aint) + sizeof(int));
    if (blocks.offsets == NULL) {
        return MPI_ERR_NO_MEM;
    }

    blocks.lengths = (int *)(blocks.offsets + blocks.count);
    (void)vkrdma_mpi_fit_list(part, length, unit, &blocks);
    result = PMPI_Type_create_hindexed((int)blocks.count, blocks.lengths,
                                       blocks.offsets, unit, type_p);
    free(blocks.offsets);
    return (result == MPI_SUCCESS) ? PMPI_Type_commit(type_p) : result;
}

static int vkrdma_mpi_side_is_valid(const vkrdma_mpi_side_t *side)
{
    return (side->count >= 0) && vkrdma_mpi_type_is_usable(side->type);
}

int vkrdma_mpi_fit(const vkrdma_mpi_site_t *site, const vkrdma_mpi_side_t *from,
                   vkrdma_mpi_side_t *to, MPI_Datatype unit)
{
    const vkrdma_mpi_layout_t layout = {1, to->count, to->type};
    vkrdma_mpi_parts_t parts         = {0};
    size_t length, room;
    int result;

    /* MPI reports a side that is not valid. */
    if (((from->count == to->count) && (from->type == to->type)) ||
        !vkrdma_mpi_side_is_valid(from) || !vkrdma_mpi_side_is_valid(to)) {
        return MPI_SUCCESS;
    }

    length = vkrdma_mpi_side_size(from);
    room   = vkrdma_mpi_side_size(to);
    if (length == room) {
        return MPI_SUCCESS;
    } else if (length > room) {
        return vkrdma_mpi_raise(site, MPI_ERR_TRUNCATE,
                                "the data is longer than the buffer that is to "
                                "take it: check the counts and the datatypes");
    } else if ((length % vkrdma_mpi_type_size(to->type)) == 0) {
        to->count = (MPI_Count)(length / vkrdma_mpi_type_size(to->type));
        return MPI_SUCCESS;
    }

    result = (vkrdma_mpi_parts_init(&parts, &layout) == UCS_OK) ?
                     vkrdma_mpi_fit_type(parts.list, length, unit, &to->made) :
                     MPI_ERR_NO_MEM;
    vkrdma_mpi_parts_cleanup(&parts);
    if (result == MPI_ERR_NO_MEM) {
        return vkrdma_mpi_raise(site, result, "out of memory");
    } else if (result != MPI_SUCCESS) {
        return vkrdma_mpi_raise(site, MPI_ERR_TYPE,
                                "the longer side cannot be cut where the data "
                                "ends: give both the same type and length");
    }

    to->count = 1;
    to->type  = to->made;
    return MPI_SUCCESS;
}

void vkrdma_mpi_side_cleanup(vkrdma_mpi_side_t *side)
{
    if (side->made != VKRDMA_MPI_NO_TYPE) {
        PMPI_Type_free(&side->made);
    }
}

#define LIST(...) __VA_ARGS__

/* The data goes from one of "origin" and "target" to the other. _params and
 * _args are the call's last ones. */
#define DEFINE(_name, _buf_t, _count_t, _from, _to, _params, _args) \
    static int vkrdma_mpi_fitted_##_name(_buf_t buf, _count_t count, \
                                         MPI_Datatype type, int rank, \
                                         MPI_Aint displ, _count_t tcount, \
                                         MPI_Datatype ttype, LIST _params) \
    { \
        const vkrdma_mpi_site_t site = VKRDMA_MPI_SITE(_name, win); \
        vkrdma_mpi_side_t origin     = {buf, count, type}; \
        vkrdma_mpi_side_t target     = {NULL, tcount, ttype}; \
        int result                   = MPI_SUCCESS; \
\
        if (rank != MPI_PROC_NULL) { \
            result = vkrdma_mpi_fit(&site, &(_from), &(_to), MPI_BYTE); \
        } \
        if (result == MPI_SUCCESS) { \
            result = vkrdma_mpi_unfitted._name(buf, (_count_t)origin.count, \
                                               origin.type, rank, displ, \
                                               (_count_t)target.count, \
                                               target.type, LIST _args); \
        } \
        vkrdma_mpi_side_cleanup(&(_to)); \
        return result; \
    }

#define INSTALL(_name, ...) vkrdma_mpi_real._name = vkrdma_mpi_fitted_##_name;

/* clang-format off */
#define CALLS_OF(_each, _suffix, _count_t) \
    _each(Put##_suffix, const void *, _count_t, origin, target, \
          (MPI_Win win), (win)) \
    _each(Get##_suffix, void *, _count_t, target, origin, \
          (MPI_Win win), (win)) \
    _each(Rput##_suffix, const void *, _count_t, origin, target, \
          (MPI_Win win, MPI_Request *request), (win, request)) \
    _each(Rget##_suffix, void *, _count_t, target, origin, \
          (MPI_Win win, MPI_Request *request), (win, request))
/* clang-format on */

#if VKRDMA_MPI_HAS_LARGE_COUNTS
#define CALLS(_each) CALLS_OF(_each, , int) CALLS_OF(_each, _c, MPI_Count)
#else
#define CALLS(_each) CALLS_OF(_each, , int)
#endif

CALLS(DEFINE)

void vkrdma_mpi_fit_install(void)
{
    vkrdma_mpi_unfitted = vkrdma_mpi_real;
    CALLS(INSTALL)
}
