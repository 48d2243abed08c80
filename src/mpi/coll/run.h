/*
 * The course of a large call: the ranks agree on a way, and take it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_RUN_H_
#define VKRDMA_COLL_RUN_H_

#include "plan.h"

typedef struct vkrdma_coll_run vkrdma_coll_run_t;

/*
 * With a status that is a failure, the run only tells the other ranks of it,
 * and needs no plan. With "may_pass_on", it leaves a call in which no rank has
 * GPU memory to MPI. NULL if there is no memory.
 */
vkrdma_coll_run_t *vkrdma_coll_run_create(const vkrdma_coll_module_t *module,
                                          const vkrdma_coll_plan_t *plan,
                                          int tag, ucs_status_t status,
                                          int may_pass_on);

/* Do what needs no waiting, and return whether the run has ended. */
int vkrdma_coll_run_advance(vkrdma_coll_run_t *run);

/* Wait for its end, free it, and return its result, which is UCS_INPROGRESS if
 * the call is left to MPI. */
ucs_status_t vkrdma_coll_run_finish(vkrdma_coll_run_t *run);

#endif
