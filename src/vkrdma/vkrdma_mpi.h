/*
 * MPI's transfers as steps of a sequence. MPI must have been initialised with
 * MPI_THREAD_MULTIPLE, since the sequence's thread calls it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_H_
#define VKRDMA_MPI_H_

#include "vkrdma.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Record a step that starts a persistent request, point-to-point or collective.
 * The variable must last, and the program must leave the request alone, until
 * the step has run for the last time. An error goes to the request's error
 * handler first. A request that is active when the sequence fails or is
 * destroyed stays active, for the program to cancel or complete.
 *
 * @return UCS_ERR_UNSUPPORTED if MPI's thread level is too low.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_start_mpi(vkrdma_sequence_h sequence,
                                                  MPI_Request *request);

#ifdef __cplusplus
}
#endif

#endif
