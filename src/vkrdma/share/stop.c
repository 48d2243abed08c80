/*
 * Looking at peers in /proc, once a second. Time is counted in looks, so a job
 * that is suspended as a whole loses nothing.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/stop.h"

#include "core/config.h"
#include "core/service.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The fields of /proc/PID/stat from the state up to the start time */
#define VKRDMA_STOP_FIELDS_TO_START 19

static struct {
    pthread_mutex_t lock;
    ucs_list_link_t watches;
    atomic_int suspect;
} vkrdma_stop = {
        .lock    = PTHREAD_MUTEX_INITIALIZER,
        .watches = UCS_LIST_INITIALIZER(&vkrdma_stop.watches,
                                        &vkrdma_stop.watches),
};

/* Fill in the pid and the start, and return the state's letter, or 0. */
static char vkrdma_process_read(const char *path, vkrdma_process_t *process)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *state, *field;
    char text[512];
    ssize_t length;
    unsigned i;

    if (fd < 0) {
        return 0;
    }

    length = read(fd, text, sizeof(text) - 1);
    close(fd);
    text[ucs_max(length, 0)] = '\0';

    /* The name before the state may hold any character. */
    state = strrchr(text, ')');
    field = state;
    for (i = 0; (i <= VKRDMA_STOP_FIELDS_TO_START) && (field != NULL); ++i) {
        field = strchr(field + 1, ' ');
    }
    if (field == NULL) {
        return 0;
    }

    process->pid   = strtoul(text, NULL, 10);
    process->start = strtoull(field, NULL, 10);
    return state[2];
}

static uint32_t vkrdma_process_namespace(void)
{
    struct stat file;

    return (stat("/proc/self/ns/pid", &file) == 0) ? file.st_ino : 0;
}

vkrdma_process_t vkrdma_process_self(void)
{
    vkrdma_process_t self = {.pid_namespace = vkrdma_process_namespace()};

    (void)vkrdma_process_read("/proc/self/stat", &self);
    return self;
}

/* A debugger's stop is 't', and may last as long as its user likes. */
static int vkrdma_process_is_stopped(const vkrdma_process_t *process)
{
    vkrdma_process_t seen = {.pid_namespace = vkrdma_process_namespace()};
    char path[32];

    snprintf(path, sizeof(path), "/proc/%u/stat", process->pid);
    return (vkrdma_process_read(path, &seen) == 'T') &&
           (memcmp(&seen, process, sizeof(seen)) == 0);
}

static void vkrdma_stop_round(vkrdma_service_task_t *task)
{
    static unsigned ticks;
    vkrdma_stop_watch_t *watch, *next;
    int suspect;

    if ((ticks++ % VKRDMA_SERVICE_RATE) != 0) {
        return;
    }

    suspect = atomic_exchange(&vkrdma_stop.suspect, 0);
    pthread_mutex_lock(&vkrdma_stop.lock);
    ucs_list_for_each_safe (watch, next, &vkrdma_stop.watches, link) {
        if (!(suspect || *watch->always || (watch->looks != 0)) ||
            !vkrdma_process_is_stopped(&watch->process)) {
            watch->looks = 0;
        } else if (watch->looks++ >= vkrdma_config.stop_timeout) {
            ucs_list_del(&watch->link);
            ucs_list_head_init(&watch->link);
            watch->expired(watch);
        }
    }
    pthread_mutex_unlock(&vkrdma_stop.lock);
}

void vkrdma_stop_watch_add(vkrdma_stop_watch_t *watch)
{
    watch->looks = 0;
    pthread_mutex_lock(&vkrdma_stop.lock);
    ucs_list_add_tail(&vkrdma_stop.watches, &watch->link);
    pthread_mutex_unlock(&vkrdma_stop.lock);
}

void vkrdma_stop_watch_remove(vkrdma_stop_watch_t *watch)
{
    pthread_mutex_lock(&vkrdma_stop.lock);
    ucs_list_del(&watch->link);
    pthread_mutex_unlock(&vkrdma_stop.lock);
}

void vkrdma_stop_look(void)
{
    static vkrdma_service_task_t round = {.run = vkrdma_stop_round};

    (void)vkrdma_service_repeat(&round);
}

void vkrdma_stop_suspect(void)
{
    vkrdma_stop.suspect = 1;
    vkrdma_stop_look();
}
