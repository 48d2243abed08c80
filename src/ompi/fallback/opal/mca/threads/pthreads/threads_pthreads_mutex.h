/*
 * ompi/request/request.h includes this header, which Open MPI does not install.
 * Completing a request takes three of its functions. The others are for inline
 * ones that the component does not call, so they are defined nowhere.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <pthread.h>
#include <stdbool.h>

typedef pthread_mutex_t opal_thread_internal_mutex_t;
typedef pthread_cond_t opal_thread_internal_cond_t;

#define opal_thread_internal_mutex_lock   pthread_mutex_lock
#define opal_thread_internal_mutex_unlock pthread_mutex_unlock
#define opal_thread_internal_cond_signal  pthread_cond_signal

int opal_thread_internal_mutex_init(pthread_mutex_t *mutex, bool recursive);
int opal_thread_internal_mutex_trylock(pthread_mutex_t *mutex);
void opal_thread_internal_mutex_destroy(pthread_mutex_t *mutex);
int opal_thread_internal_cond_init(pthread_cond_t *condition);
void opal_thread_internal_cond_destroy(pthread_cond_t *condition);
