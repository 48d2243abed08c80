/*
 * What the UCX module and the MPI component tell each other, since UCP passes
 * it in neither direction.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_JOB_H_
#define VKRDMA_JOB_H_

#include "base/base.h"

/* Set once MPI has found that every rank of the job has the plugin. */
VKRDMA_PRIVATE extern atomic_int vkrdma_job_has_plugin;

/* Whether UCX has a transport for CUDA memory: the plugin, or else its own. */
VKRDMA_PRIVATE extern atomic_int vkrdma_job_cuda_is_ours;
VKRDMA_PRIVATE extern atomic_int vkrdma_job_cuda_is_stock;

/* Counts the copies that failed after their call had returned. The flush of an
 * endpoint reports those, but UCP's flush of a whole worker ignores that. */
VKRDMA_PRIVATE extern atomic_uint vkrdma_job_late_failures;

#endif
