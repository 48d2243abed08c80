/*
 * The requests of collectives that have stand-ins or a plan. They are Open
 * MPI's own kind, and advance in its progress.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_REQUEST_H_
#define VKRDMA_COLL_REQUEST_H_

#include "mpi/coll/call.h"

typedef struct vkrdma_coll_request vkrdma_coll_request_t;

/* It comes before Open MPI's part of the call, which cannot be undone. NULL if
 * there is no memory. */
vkrdma_coll_request_t *
vkrdma_coll_request_create(const vkrdma_coll_args_t *args);

/* For a request that has not been given out. */
void vkrdma_coll_request_destroy(vkrdma_coll_request_t *request);

/* Give it the call's stand-ins and plan, and the request of Open MPI's part or
 * NULL. Unless it is persistent, it starts; its stand-ins have been loaded. */
MPI_Request vkrdma_coll_request_issue(vkrdma_coll_request_t *request,
                                      const vkrdma_coll_call_t *call,
                                      MPI_Request inner);

/* Tell the other ranks, in the background, that a call has failed here. */
void vkrdma_coll_refuse(vkrdma_coll_module_t *module, int tag,
                        ucs_status_t status);

/* Call this first for each call that gives a request, large or not. */
void vkrdma_coll_count_request(const vkrdma_coll_args_t *args);

/* Leave Open MPI's progress. */
void vkrdma_coll_request_cleanup(void);

#endif
