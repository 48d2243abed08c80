/*
 * Chooses the driver call to fail, for the Vulkan layer and the CUDA double.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "faults.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

#define FAULTS_PATH_MAX  4096
#define FAULTS_STACK_MAX 48

faults_t faults;

static pthread_mutex_t faults_lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t faults_paths[FAULTS_PATH_MAX];

/* A hash of libvkrdma's frames on the stack; 0 if it has none. */
static uintptr_t faults_path(void)
{
    void *frames[FAULTS_STACK_MAX];
    int count      = backtrace(frames, FAULTS_STACK_MAX);
    uintptr_t hash = 0;
    Dl_info object;

    for (int i = 0; i < count; ++i) {
        if (dladdr(frames[i], &object) &&
            strstr(object.dli_fname, "libvkrdma.so")) {
            hash = (hash * 1000003) + (uintptr_t)frames[i];
        }
    }

    return hash;
}

int faults_strike(const char *call)
{
    unsigned index = 0;
    int strike     = 0;
    uintptr_t path;

    if ((faults.fail_path == 0) || (faults.failed_call != NULL) ||
        ((path = faults_path()) == 0)) {
        return 0;
    }

    pthread_mutex_lock(&faults_lock);
    while ((index < faults.paths) && (faults_paths[index] != path)) {
        ++index;
    }

    if ((index == faults.paths) && (index < FAULTS_PATH_MAX)) {
        faults_paths[index] = path;
        strike              = (++faults.paths == faults.fail_path);
    }

    if (strike) {
        faults.failed_call = call;
    }

    pthread_mutex_unlock(&faults_lock);
    return strike;
}
