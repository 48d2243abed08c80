/*
 * The background thread's loop, start and end.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/service.h"

#include "base/lock.h"

#include <ucs/sys/sock.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define VKRDMA_SERVICE_PERIOD (1.0 / VKRDMA_SERVICE_RATE)

static struct {
    vkrdma_lock_t lock;
    _Atomic pid_t pid; /* Of the thread's process, or 0 */
    atomic_int stopped;
    pthread_t thread;
    int epoll_fd;
    int stop_fd;
    vkrdma_service_task_t *_Atomic repeating;
} vkrdma_service = {.lock = VKRDMA_LOCK(LEAF)};

static void *vkrdma_service_loop(void *arg)
{
    double now, due = vkrdma_now() + VKRDMA_SERVICE_PERIOD;
    vkrdma_service_task_t *task;
    struct epoll_event event;

    pthread_setname_np(pthread_self(), "vk_rdma");
    for (;;) {
        now = vkrdma_now();
        if (now >= due) {
            for (task = vkrdma_service.repeating; task != NULL;
                 task = task->next) {
                task->run(task);
            }
            due = vkrdma_now() + VKRDMA_SERVICE_PERIOD;
            continue;
        }

        /* One at a time, since a task may remove another. */
        if (epoll_wait(vkrdma_service.epoll_fd, &event, 1,
                       (int)((due - now) * 1000) + 1) == 1) {
            task = event.data.ptr;
            if (task == NULL) {
                break;
            }
            task->run(task);
        }
    }

    for (task = vkrdma_service.repeating; task != NULL; task = task->next) {
        if (task->stop != NULL) {
            task->stop();
        }
    }
    return NULL;
}

/* The thread must not be in a driver while exit() tears that down. It may be
 * waiting for a lock that the exiting thread holds, hence the time limit. */
static void vkrdma_service_stop(void)
{
    struct timespec limit;

    if ((vkrdma_service.pid == getpid()) &&
        !atomic_exchange(&vkrdma_service.stopped, 1) &&
        (eventfd_write(vkrdma_service.stop_fd, 1) == 0)) {
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += 2;
        (void)pthread_timedjoin_np(vkrdma_service.thread, NULL, &limit);
    }
}

void vkrdma_service_stop_first(void)
{
    (void)atexit(vkrdma_service_stop);
}

static int vkrdma_service_add(int fd, vkrdma_service_task_t *task)
{
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = task};

    return epoll_ctl(vkrdma_service.epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

int vkrdma_thread_create(pthread_t *thread_p, void *(*run)(void *arg),
                         void *arg)
{
    sigset_t all, before;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(thread_p, NULL, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return error;
}

static ucs_status_t vkrdma_service_start(void)
{
    if (vkrdma_service.pid != 0) {
        return (vkrdma_service.pid == getpid()) ? UCS_OK : UCS_ERR_UNSUPPORTED;
    }

    vkrdma_service.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    vkrdma_service.stop_fd  = eventfd(0, EFD_CLOEXEC);
    if ((vkrdma_service.epoll_fd < 0) || (vkrdma_service.stop_fd < 0) ||
        (vkrdma_service_add(vkrdma_service.stop_fd, NULL) != 0) ||
        (vkrdma_thread_create(&vkrdma_service.thread, vkrdma_service_loop,
                              NULL) != 0)) {
        vkrdma_diag("cannot start the background thread: %m");
        ucs_close_fd(&vkrdma_service.epoll_fd);
        ucs_close_fd(&vkrdma_service.stop_fd);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    vkrdma_service.pid = getpid();
    vkrdma_service_stop_first();
    return UCS_OK;
}

ucs_status_t vkrdma_service_repeat(vkrdma_service_task_t *task)
{
    ucs_status_t status;

    vkrdma_lock(&vkrdma_service.lock);
    status = vkrdma_service_start();
    if ((status == UCS_OK) && !task->repeats) {
        task->repeats            = 1;
        task->next               = vkrdma_service.repeating;
        vkrdma_service.repeating = task;
    }
    vkrdma_unlock(&vkrdma_service.lock);
    return status;
}

ucs_status_t vkrdma_service_watch(int fd, vkrdma_service_task_t *task)
{
    ucs_status_t status;

    vkrdma_lock(&vkrdma_service.lock);
    status = vkrdma_service.stopped ? UCS_ERR_CANCELED : vkrdma_service_start();
    if ((status == UCS_OK) && (vkrdma_service_add(fd, task) != 0)) {
        vkrdma_diag("cannot watch fd %d: %m", fd);
        status = UCS_ERR_EXCEEDS_LIMIT;
    }
    vkrdma_unlock(&vkrdma_service.lock);
    return status;
}

void vkrdma_service_unwatch(int fd)
{
    (void)epoll_ctl(vkrdma_service.epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}
