/*
 * Reading Open MPI's description of a datatype. The work grows with the
 * description, not with the data.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/shape.h"

#include <opal/datatype/opal_datatype_internal.h>

/* One dimension is left for the count of a call. */
#define VKRDMA_MPI_SHAPE_DIMS (VKRDMA_LAYOUT_DIMS - 1)

static int vkrdma_mpi_shape_read(const dt_elem_desc_t *entries, size_t count,
                                 vkrdma_mpi_shape_t *shape);

/* These return 0 if there is no memory, and have then put the shape's runs. */

static int
vkrdma_mpi_shape_loop(vkrdma_mpi_shape_t *shape, size_t count, ptrdiff_t stride)
{
    vkrdma_runs_t *runs = NULL;
    int ok              = 1;

    if (vkrdma_layout_repeat(&shape->layout, count, stride,
                             VKRDMA_MPI_SHAPE_DIMS)) {
        return 1;
    }

    for (size_t i = 0; ok && (i < count); i++) {
        ok = vkrdma_runs_append(&runs, &shape->layout,
                                shape->offset + ((ptrdiff_t)i * stride));
    }

    vkrdma_runs_put(shape->layout.runs);
    if (ok) {
        shape->offset = vkrdma_runs_finish(runs, &shape->layout);
    }
    return ok;
}

/* A run of blocks, or a loop. One with no data gets a block of 0. */
static int vkrdma_mpi_shape_read_item(const dt_elem_desc_t *entry,
                                      vkrdma_mpi_shape_t *item)
{
    const ddt_elem_desc_t *run = &entry->elem;

    item->layout = (vkrdma_layout_t){0};
    if (run->common.type == OPAL_DATATYPE_LOOP) {
        return (entry->loop.loops == 0) ||
               (vkrdma_mpi_shape_read(entry + 1, entry->loop.items - 1, item) &&
                ((item->layout.block == 0) ||
                 vkrdma_mpi_shape_loop(item, entry->loop.loops,
                                       entry->loop.extent)));
    } else if ((run->common.flags & OPAL_DATATYPE_FLAG_DATA) &&
               (run->count != 0) && (run->blocklen != 0)) {
        item->offset = run->disp;
        item->layout.block =
                run->blocklen *
                opal_datatype_basicDatatypes[run->common.type]->size;
        return vkrdma_mpi_shape_loop(item, run->count, run->extent);
    }
    return 1;
}

static size_t vkrdma_mpi_entries_of(const dt_elem_desc_t *entry)
{
    return (entry->elem.common.type == OPAL_DATATYPE_LOOP) ?
                   (entry->loop.items + 1) :
                   1;
}

static int vkrdma_mpi_shape_read(const dt_elem_desc_t *entries, size_t count,
                                 vkrdma_mpi_shape_t *shape)
{
    vkrdma_runs_t *runs = NULL;
    vkrdma_mpi_shape_t item;
    int ok = 1;

    if ((count != 0) && (vkrdma_mpi_entries_of(entries) == count)) {
        return vkrdma_mpi_shape_read_item(entries, shape);
    }

    for (size_t i = 0; ok && (i < count);
         i += vkrdma_mpi_entries_of(&entries[i])) {
        ok = vkrdma_mpi_shape_read_item(&entries[i], &item);
        if (!ok) {
            free(runs);
        } else if (item.layout.block != 0) {
            ok = vkrdma_runs_append(&runs, &item.layout, item.offset);
            vkrdma_runs_put(item.layout.runs);
        }
    }

    shape->layout = (vkrdma_layout_t){0};
    if (ok && (runs != NULL)) {
        shape->offset = vkrdma_runs_finish(runs, &shape->layout);
    }
    return ok;
}

int vkrdma_mpi_type_read(MPI_Datatype type, vkrdma_mpi_shape_t *shape)
{
    const dt_type_desc_t *description = (type->super.opt_desc.used != 0) ?
                                                &type->super.opt_desc :
                                                &type->super.desc;

    return vkrdma_mpi_shape_read(description->desc, description->used, shape);
}

/* The optimised description would join blocks that are evenly spaced by chance,
 * as any two are. */
int vkrdma_mpi_type_any(MPI_Datatype type, MPI_Aint offset,
                        int (*test)(MPI_Aint offset, void *arg), void *arg)
{
    const ddt_elem_desc_t *run;

    for (size_t i = 0; i < type->super.desc.used; i++) {
        run = &type->super.desc.desc[i].elem;
        if ((run->common.flags & OPAL_DATATYPE_FLAG_DATA) &&
            test(offset + run->disp, arg)) {
            return 1;
        }
    }
    return 0;
}
