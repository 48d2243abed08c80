/*
 * See threads_pthreads_mutex.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <sched.h>

static inline void opal_thread_yield(void)
{
    sched_yield();
}
