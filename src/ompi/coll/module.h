/*
 * What the coll component keeps for each communicator.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_MODULE_H_
#define VKRDMA_COLL_MODULE_H_

#include "internals.h"

typedef struct vkrdma_coll_module {
    mca_coll_base_module_t super;
    void *spare[8]; /* Open MPI 5.0.11 has lengthened "super" */
    mca_coll_base_comm_coll_t lower; /* Open MPI's own choice for each call */
    MPI_Comm comm;
    int rank, size;
    int surveyed;      /* The next two are known */
    int all_take_part; /* Every rank has the component */
    int on_one_node;
    unsigned planned;    /* Large calls so far, but for persistent ones */
    unsigned persistent; /* Persistent calls so far */
} vkrdma_coll_module_t;

static inline int vkrdma_coll_is_inter(const vkrdma_coll_module_t *module)
{
    return OMPI_COMM_IS_INTER(module->comm);
}

#endif
