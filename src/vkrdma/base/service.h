/*
 * The library's one background thread, started on first use. It answers peers
 * and gives memory back while the application calls nothing.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SERVICE_H_
#define VKRDMA_SERVICE_H_

#include "base/base.h"

/* How often a repeating task runs, in a second */
#define VKRDMA_SERVICE_RATE 4

/* A callback for the service thread. */
typedef struct vkrdma_service_task {
    void (*run)(struct vkrdma_service_task *task);
    /* Optional, for a repeating task: the thread is ending, at exit */
    void (*stop)(void);
    /* Private; start as 0 */
    int repeats;
    struct vkrdma_service_task *next;
} vkrdma_service_task_t;

/* Run a task again and again from now on. Asking again changes nothing. */
ucs_status_t vkrdma_service_repeat(vkrdma_service_task_t *task);

/* Run a task whenever an fd is readable or has hung up. It fails once the
 * thread has ended. */
ucs_status_t vkrdma_service_watch(int fd, vkrdma_service_task_t *task);

/* Stop that. Only from the service thread. */
void vkrdma_service_unwatch(int fd);

/* pthread_create() for a thread that gets none of the application's signals. It
 * also sets errno. */
int vkrdma_thread_create(pthread_t *thread_p, void *(*run)(void *arg),
                         void *arg);

/* At exit, end the thread before all that has been loaded so far. */
void vkrdma_service_stop_first(void);

#endif
