/*
 * Making a datatype of the first bytes of some data.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fit.h"

#include <limits.h>
#include <stdlib.h>

/* List the rows of a part's first bytes, if there are arrays for them. Returns
 * their number, or SIZE_MAX if one is no count of units. */
static size_t vkrdma_mpi_fit_rows(const vkrdma_mpi_part_t *part, size_t length,
                                  size_t unit, MPI_Aint *offsets, int *counts)
{
    vkrdma_cursor_t cursor;
    vkrdma_box_t box;
    size_t rows = 0;

    vkrdma_cursor_init(&cursor, &part->layout, 0, length);
    while (vkrdma_cursor_next(&cursor, &box)) {
        if (((box.width % unit) != 0) || ((box.width / unit) > INT_MAX)) {
            return SIZE_MAX;
        }

        for (size_t i = 0; (offsets != NULL) && (i < box.rows); i++) {
            offsets[rows + i] = part->offset + box.offset +
                                ((MPI_Aint)i * box.stride);
            counts[rows + i] = (int)(box.width / unit);
        }
        rows += box.rows;
    }
    return rows;
}

/* Returns the class of an error. */
static int vkrdma_mpi_fit_type(const vkrdma_mpi_part_t *part, size_t length,
                               MPI_Datatype unit, MPI_Datatype *type_p)
{
    const size_t size = unit->super.size;
    const size_t rows = vkrdma_mpi_fit_rows(part, length, size, NULL, NULL);
    MPI_Aint *offsets;
    int *counts;
    int result;

    if ((rows == 0) || (rows > INT_MAX)) {
        return MPI_ERR_TYPE;
    }

    offsets = calloc(rows, sizeof(*offsets) + sizeof(*counts));
    if (offsets == NULL) {
        return MPI_ERR_NO_MEM;
    }

    counts = (int *)(offsets + rows);
    (void)vkrdma_mpi_fit_rows(part, length, size, offsets, counts);
    result = PMPI_Type_create_hindexed((int)rows, counts, offsets, unit,
                                       type_p);
    free(offsets);
    return (result == MPI_SUCCESS) ? vkrdma_mpi_real.Type_commit(type_p) :
                                     result;
}

static int vkrdma_mpi_side_is_valid(const vkrdma_mpi_side_t *side)
{
    return (side->count >= 0) && vkrdma_mpi_type_is_usable(side->type);
}

int vkrdma_mpi_fit(const vkrdma_mpi_site_t *site, const vkrdma_mpi_side_t *from,
                   vkrdma_mpi_side_t *to, MPI_Datatype unit)
{
    vkrdma_mpi_parts_t parts = {0};
    size_t length;
    int result;

    if (!vkrdma_mpi_side_is_valid(from) || !vkrdma_mpi_side_is_valid(to)) {
        return MPI_SUCCESS; /* MPI reports it */
    }

    length = vkrdma_mpi_side_size(from);
    if (ucs_likely(length == vkrdma_mpi_side_size(to))) {
        return MPI_SUCCESS;
    } else if (length > vkrdma_mpi_side_size(to)) {
        return vkrdma_mpi_raise(site, MPI_ERR_TRUNCATE,
                                "the data is longer than the buffer that is to "
                                "take it: check the counts and the datatypes");
    } else if ((length % to->type->super.size) == 0) {
        to->count = (int)(length / to->type->super.size);
        return MPI_SUCCESS;
    }

    if (unit == NULL) {
        result = MPI_ERR_TYPE;
    } else if (vkrdma_mpi_parts_init(&parts,
                                     &(vkrdma_mpi_layout_t){1, to->count,
                                                            to->type}) !=
               UCS_OK) {
        result = MPI_ERR_NO_MEM;
    } else {
        result = vkrdma_mpi_fit_type(parts.list, length, unit, &to->made);
    }
    vkrdma_mpi_parts_cleanup(&parts);

    if (result != MPI_SUCCESS) {
        return vkrdma_mpi_raise(site, result,
                                "the data ends within an element of the longer "
                                "side, which cannot be cut there: give both "
                                "sides the same length");
    }

    to->count = 1;
    to->type  = to->made;
    return MPI_SUCCESS;
}

void vkrdma_mpi_side_cleanup(vkrdma_mpi_side_t *side)
{
    if (side->made != NULL) {
        PMPI_Type_free(&side->made);
    }
}
