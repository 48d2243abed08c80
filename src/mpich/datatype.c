/*
 * What MPICH tells of a datatype. It lists the blocks one by one, and the
 * library finds their strides again.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include "mpi/shape.h"

#define VKRDMA_MPICH_BLOCKS_AT_ONCE 1024

/* No call tells whether a type is committed, but this one fails if it is not.
 */
int vkrdma_mpi_type_is_usable(MPI_Datatype type)
{
    int size;

    return vkrdma_mpi_type_is_basic(type) ||
           (VKRDMA_MPICH_IS_A(type, MPI_DATATYPE_NULL) &&
            (type != MPI_DATATYPE_NULL) &&
            ((vkrdma_mpich_quiet == MPI_COMM_NULL) ||
             (PMPI_Pack_size(0, type, vkrdma_mpich_quiet, &size) ==
              MPI_SUCCESS)));
}

size_t vkrdma_mpi_type_size(MPI_Datatype type)
{
    MPI_Count size = 0;

    PMPI_Type_size_c(type, &size);
    return size;
}

MPI_Aint vkrdma_mpi_extent(MPI_Datatype type)
{
    MPI_Aint lb, extent = 0;

    PMPI_Type_get_extent(type, &lb, &extent);
    return extent;
}

void vkrdma_mpi_type_bounds(MPI_Datatype type, MPI_Aint *low_p,
                            MPI_Aint *high_p)
{
    MPI_Aint lb = 0, extent = 0;

    PMPI_Type_get_true_extent(type, &lb, &extent);
    *low_p  = lb;
    *high_p = lb + extent;
}

static MPI_Count vkrdma_mpich_count_blocks(MPI_Datatype type)
{
    MPI_Count blocks = 0, bytes;

    PMPIX_Type_iov_len(type, (MPI_Count)vkrdma_mpi_type_size(type), &blocks,
                       &bytes);
    return blocks;
}

int vkrdma_mpi_type_is_dense(MPI_Datatype type)
{
    MPI_Aint low, high;

    if (vkrdma_mpi_type_is_basic(type)) {
        return 1;
    }

    vkrdma_mpi_type_bounds(type, &low, &high);
    return (low == 0) && (high == vkrdma_mpi_extent(type)) &&
           ((size_t)high == vkrdma_mpi_type_size(type)) &&
           (vkrdma_mpich_count_blocks(type) == 1);
}

/* The runs of a type that has several blocks, or NULL. */
static vkrdma_runs_t *vkrdma_mpich_list_blocks(MPI_Datatype type)
{
    size_t left = vkrdma_mpi_type_size(type);
    MPIX_Iov blocks[VKRDMA_MPICH_BLOCKS_AT_ONCE];
    vkrdma_runs_t *runs = NULL;
    vkrdma_layout_t block;
    MPI_Count count;

    for (MPI_Count first = 0; left != 0; first += count) {
        if ((PMPIX_Type_iov(type, first, blocks, VKRDMA_MPICH_BLOCKS_AT_ONCE,
                            &count) != MPI_SUCCESS) ||
            (count == 0)) {
            free(runs);
            return NULL;
        }

        for (MPI_Count i = 0; i < count; i++) {
            block = (vkrdma_layout_t){ucs_min((size_t)blocks[i].iov_len, left)};
            left -= block.block;
            if ((block.block != 0) &&
                !vkrdma_runs_append(&runs, &block,
                                    (ptrdiff_t)blocks[i].iov_base)) {
                return NULL;
            }
        }
    }
    return runs;
}

int vkrdma_mpi_type_read(MPI_Datatype type, vkrdma_mpi_shape_t *shape)
{
    vkrdma_runs_t *runs;
    MPI_Aint end;

    /* MPICH would list a single block at offset 0, wherever it is. */
    if (vkrdma_mpich_count_blocks(type) == 1) {
        vkrdma_mpi_type_bounds(type, &shape->offset, &end);
        shape->layout = (vkrdma_layout_t){vkrdma_mpi_type_size(type)};
        return 1;
    }

    runs = vkrdma_mpich_list_blocks(type);
    if (runs != NULL) {
        shape->offset = vkrdma_runs_finish(runs, &shape->layout);
    }
    return runs != NULL;
}

/* Without the memory for a shape it cannot tell, and the caller looks closer.
 */
int vkrdma_mpi_type_any(MPI_Datatype type, MPI_Aint offset,
                        int (*test)(MPI_Aint offset, void *arg), void *arg)
{
    const vkrdma_runs_t *runs;
    vkrdma_mpi_shape_t *shape;
    int found;

    if (vkrdma_mpi_type_size(type) == 0) {
        return 0;
    } else if (vkrdma_mpi_type_is_dense(type)) {
        return test(offset, arg);
    } else if ((shape = vkrdma_mpi_shape_get(type)) == NULL) {
        return 1;
    }

    runs  = shape->layout.runs;
    found = test(offset + shape->offset, arg);
    for (size_t i = 1; !found && (runs != NULL) && (i < runs->count); i++) {
        found = test(offset + shape->offset + runs->list[i].offset, arg);
    }
    vkrdma_mpi_shape_put(shape);
    return found;
}
