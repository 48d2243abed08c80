/*
 * Runs a call that may crash or hang, so that the report is still printed. It
 * gets a thread: a child process inherits neither GPU memory nor the open NIC.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "survey.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static struct {
    const char *(*call)(void *arg);
    const char *result;
    sem_t has_ended;
    volatile sig_atomic_t has_crashed;
    int is_abandoned;
} info_guarded;


static void *info_guard_thread(void *arg)
{
    info_guarded.result = info_guarded.call(arg);
    sem_post(&info_guarded.has_ended);
    return NULL;
}

static void info_guard_catch(int signal_number)
{
    info_guarded.has_crashed = 1;
    sem_post(&info_guarded.has_ended);
    for (;;) {
        pause();
    }
}

static const char *info_guard_wait(pthread_t thread, unsigned timeout)
{
    struct timespec deadline;
    int result;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += timeout;
    result = TEMP_FAILURE_RETRY(
            sem_timedwait(&info_guarded.has_ended, &deadline));
    if ((result == 0) && !info_guarded.has_crashed) {
        pthread_join(thread, NULL);
        return info_guarded.result;
    }

    info_guarded.is_abandoned = 1;
    return (result != 0) ? "it hung" : "it crashed";
}

const char *
info_guard(const char *(*call)(void *arg), void *arg, unsigned timeout)
{
    const struct sigaction catcher = {.sa_handler = info_guard_catch};
    struct sigaction old_segv, old_bus;
    const char *result;
    pthread_t thread;
    int error;

    if (info_guarded.is_abandoned) {
        return "it was not tried, after the one before";
    }

    info_guarded.call = call;
    sem_init(&info_guarded.has_ended, 0, 0);
    sigaction(SIGSEGV, &catcher, &old_segv);
    sigaction(SIGBUS, &catcher, &old_bus);
    error  = pthread_create(&thread, NULL, info_guard_thread, arg);
    result = (error == 0) ? info_guard_wait(thread, timeout) : strerror(error);
    sigaction(SIGSEGV, &old_segv, NULL);
    sigaction(SIGBUS, &old_bus, NULL);
    return result;
}
