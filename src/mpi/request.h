/*
 * The work that requests complete.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_REQUEST_H_
#define VKRDMA_MPI_REQUEST_H_

#include "pending.h"

static inline int vkrdma_mpi_may_have_work(const MPI_Request *requests)
{
    return (atomic_load_explicit(&vkrdma_mpi_pending_count,
                                 memory_order_relaxed) != 0) &&
           (requests != NULL);
}

/* NULL if it has none. */
static inline vkrdma_mpi_work_t *
vkrdma_mpi_request_work(const MPI_Request *request)
{
    return vkrdma_mpi_may_have_work(request) ?
                   vkrdma_mpi_pending_find(VKRDMA_MPI_KEY(*request)) :
                   NULL;
}

static inline void vkrdma_mpi_untrack(const vkrdma_mpi_work_t *work)
{
    vkrdma_mpi_pending_take(work->key, MPI_ANY_SOURCE, work->serial);
}

/* Store a request's stand-ins if MPI has completed it. *busy_p tells whether
 * that is still to come. */
int vkrdma_mpi_store_if_done(const MPI_Request *request, int *busy_p);

#endif
