/*
 * What is kept for each communicator under MPICH, as an attribute of it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_MODULE_H_
#define VKRDMA_COLL_MODULE_H_

#include "mpi/layout.h"

typedef struct vkrdma_coll_module {
    MPI_Comm comm;
    MPI_Comm own; /* The same ranks, for our messages; null if there are none */
    int rank, size;
    int remote_size; /* 0 unless it is an intercommunicator */
    int surveyed;    /* "own" and "on_one_node" are known */
    int on_one_node;
} vkrdma_coll_module_t;

/* Local. NULL for a handle that MPICH will refuse, or if there is no memory. */
vkrdma_coll_module_t *vkrdma_coll_module_get(MPI_Comm comm);

/* Collective, the first time. Whether the ranks can make plans together. */
int vkrdma_coll_module_survey(vkrdma_coll_module_t *module);

static inline int vkrdma_coll_is_inter(const vkrdma_coll_module_t *module)
{
    return module->remote_size != 0;
}

#endif
