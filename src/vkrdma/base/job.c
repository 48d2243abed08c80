/*
 * What the UCX module and the MPI component tell each other, since UCP passes
 * it in neither direction.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/job.h"

atomic_int vkrdma_job_has_plugin;
atomic_uint vkrdma_job_late_failures;
