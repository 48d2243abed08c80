/*
 * Loads the module that fits the program's own UCX. Were the module preloaded,
 * it would bring the UCX that it was built with.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "start.h"

#include "env.h"
#include "mpich.h"

#include <ucp/api/ucp.h>
#include <ucs/vfs/base/vfs_obj.h>

#include <dlfcn.h>
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VKRDMA_START_FAILED 125 /* As vkrdma-run */

#ifndef VKRDMA_START_MPI
#define VKRDMA_START_MPI NULL /* Any that is in the global scope */
#endif

static char vkrdma_start_libdir[PATH_MAX];
static int vkrdma_start_is_late;

/* A function of a library that is loaded already, or NULL. */
static void *vkrdma_start_find(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);

    return (handle != NULL) ? dlsym(handle, name) : NULL;
}

static void vkrdma_start_directory(const void *symbol, char *directory)
{
    Dl_info info;

    if (!dladdr(symbol, &info) ||
        (realpath(info.dli_fname, directory) == NULL)) {
        errx(VKRDMA_START_FAILED, "vk_rdma: cannot find a library's directory");
    }
    dirname(directory);
}

static void *vkrdma_start_open(char *path)
{
    void *handle = dlopen(path, RTLD_LAZY | RTLD_GLOBAL);

    if (handle == NULL) {
        errx(VKRDMA_START_FAILED, "vk_rdma: %s", dlerror());
    }

    free(path);
    return handle;
}

/* Only libucp tells the version, and a program may have libuct alone. */
static char *vkrdma_start_series(const void *uct_function, char *ucx_dir)
{
    __typeof__(ucp_get_version) *get_version;
    const char *chosen = env_get(VKRDMA_START_VARIABLE, NULL);
    unsigned major, minor, release;

    vkrdma_start_directory(uct_function, ucx_dir);
    get_version = dlsym(vkrdma_start_open(
                                env_format("%s/libucp.so.0", ucx_dir)),
                        "ucp_get_version");
    get_version(&major, &minor, &release);
    return (chosen != NULL) ? env_format("%s", chosen) :
                              env_format("%u.%u", major, minor);
}

static void vkrdma_start_load(void)
{
    void *uct = vkrdma_start_find("libuct.so.0", "uct_query_components");
    char ucx_dir[PATH_MAX], *series, *dir;

    if ((uct == NULL) || (*vkrdma_start_libdir == '\0')) {
        return;
    }

    series = vkrdma_start_series(uct, ucx_dir);
    dir    = env_format("%s/vkrdma/ucx-%s", vkrdma_start_libdir, series);
    if (access(dir, F_OK) != 0) {
        errx(VKRDMA_START_FAILED,
             "vk_rdma: there is no module for UCX %s in %s/vkrdma: build "
             "vk_rdma against the UCX in %s and install it in the same prefix",
             series, vkrdma_start_libdir, ucx_dir);
    }

    vkrdma_start_open(env_format("%s/libuct_vkrdma.so.0", dir));
    if (dlsym(RTLD_DEFAULT, "ucx_perf_mem_type_allocators") != NULL) {
        vkrdma_start_open(env_format("%s/libucx_perftest_vkrdma.so.0", dir));
    }

    free(dir);
    free(series);
}

void vkrdma_start_module(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_start_load);
}

static int vkrdma_start_has_begun(void)
{
    int (*initialized)(int *) = vkrdma_start_find(VKRDMA_START_MPI,
                                                  "MPI_Initialized");
    __typeof__(ucs_vfs_path_get_info) *get_info =
            vkrdma_start_find("libucs.so.0", "ucs_vfs_path_get_info");
    ucs_vfs_path_info_t info;
    int flag = 0;

    if (initialized != NULL) {
        initialized(&flag);
    }
    return flag ||
           ((get_info != NULL) && (get_info("/ucp/context", &info) == UCS_OK));
}

int vkrdma_ucx_came_late(void)
{
    return vkrdma_start_is_late;
}

int vkrdma_ucx_beside_bare_mpich(void)
{
    return (vkrdma_preload_mpich(0) != NULL) &&
           (vkrdma_start_find(VKRDMA_MPICH_PRELOAD, "MPI_Init") == NULL);
}

/* A UCX that is loaded later gets the module when it lists its components. */
static __attribute__((constructor)) void vkrdma_start(void)
{
    if (strcmp(env_get(VKRDMA_START_VARIABLE, ""), "none") == 0) {
        return;
    }

    vkrdma_start_is_late = vkrdma_start_has_begun();
    vkrdma_start_directory(vkrdma_start_libdir, vkrdma_start_libdir);
    vkrdma_start_defaults(vkrdma_start_libdir);
    if (vkrdma_start_find("libuct.so.0", "uct_query_components") != NULL) {
        vkrdma_start_module();
    }
    (void)dlerror(); /* The program must not find one of ours */
}
