/*
 * The variables of the headers here that have no other source.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/job.h"
#include "base/lock.h"

_Thread_local int vkrdma_hide_errors;
_Thread_local int vkrdma_locks_held[VKRDMA_LOCK_LEAF + 1];
atomic_int vkrdma_job_has_plugin;
atomic_int vkrdma_job_cuda_is_ours;
atomic_int vkrdma_job_cuda_is_stock;
atomic_uint vkrdma_job_late_failures;
