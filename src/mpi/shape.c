/*
 * Keeps a shape as an attribute of its datatype.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "shape.h"

#include <limits.h>

static vkrdma_lock_t vkrdma_mpi_shape_lock = VKRDMA_LOCK(MPI_SHAPES);
static int vkrdma_mpi_shape_keyval         = MPI_KEYVAL_INVALID;

void vkrdma_mpi_shape_put(vkrdma_mpi_shape_t *shape)
{
    MPI_Datatype packed;
    int finalized;

    if ((shape == NULL) || (--shape->refcount != 0)) {
        return;
    }

    packed = shape->packed;
    PMPI_Finalized(&finalized);
    if ((packed != VKRDMA_MPI_NO_TYPE) && !finalized) {
        PMPI_Type_free(&packed);
    }
    vkrdma_runs_put(shape->layout.runs);
    free(shape);
}

static int
vkrdma_mpi_shape_forget(MPI_Datatype type, int keyval, void *shape, void *state)
{
    vkrdma_mpi_shape_put(shape);
    return MPI_SUCCESS;
}

static vkrdma_mpi_shape_t *vkrdma_mpi_shape_create(MPI_Datatype type)
{
    vkrdma_mpi_shape_t *shape = calloc(1, sizeof(*shape));

    if ((shape == NULL) || !vkrdma_mpi_type_read(type, shape)) {
        free(shape);
        return NULL;
    }

    vkrdma_assert(vkrdma_layout_size(&shape->layout) ==
                  vkrdma_mpi_type_size(type));
    shape->extent   = vkrdma_mpi_extent(type);
    shape->refcount = (PMPI_Type_set_attr(type, vkrdma_mpi_shape_keyval,
                                          shape) == MPI_SUCCESS);
    return shape;
}

vkrdma_mpi_shape_t *vkrdma_mpi_shape_get(MPI_Datatype type)
{
    vkrdma_mpi_shape_t *shape;
    int found = 0;

    vkrdma_lock(&vkrdma_mpi_shape_lock);
    if (vkrdma_mpi_shape_keyval == MPI_KEYVAL_INVALID) {
        PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, vkrdma_mpi_shape_forget,
                                &vkrdma_mpi_shape_keyval, NULL);
    }

    PMPI_Type_get_attr(type, vkrdma_mpi_shape_keyval, &shape, &found);
    shape = found ? shape : vkrdma_mpi_shape_create(type);
    if (shape != NULL) {
        ++shape->refcount;
    }
    vkrdma_unlock(&vkrdma_mpi_shape_lock);
    return shape;
}

MPI_Datatype vkrdma_mpi_shape_packed(vkrdma_mpi_shape_t *shape)
{
    const size_t size = vkrdma_layout_size(&shape->layout);
    MPI_Datatype made, none = VKRDMA_MPI_NO_TYPE;

    if ((shape->packed == VKRDMA_MPI_NO_TYPE) && (size <= INT_MAX) &&
        (PMPI_Type_contiguous((int)size, MPI_BYTE, &made) == MPI_SUCCESS) &&
        ((PMPI_Type_commit(&made) != MPI_SUCCESS) ||
         !atomic_compare_exchange_strong(&shape->packed, &none, made))) {
        PMPI_Type_free(&made);
    }
    return shape->packed;
}
