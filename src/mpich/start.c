/*
 * Part of the library that is preloaded for MPICH, which has no components. It
 * gives MPICH its defaults, and loads the wrappers once MPICH has started.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "module.h"

#include "preload/env.h"
#include "preload/mpich.h"

#include <dlfcn.h>
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define VKRDMA_MPICH_FAILED 125 /* As vkrdma-run */

#define VKRDMA_MPICH_REAL(_name) ((__typeof__(_name) *)vkrdma_mpi_find(#_name))

#define VKRDMA_MPICH_ALIAS(_name) \
    VKRDMA_MPI_EXPORT __typeof__(P##_name) _name \
            __attribute__((alias("P" #_name)))

static const vkrdma_mpich_module_t *vkrdma_mpich_loaded;

/* Straight from MPICH, since a program may link the library for Open MPI too.
 */
void *vkrdma_mpi_find(const char *name)
{
    void *mpich = vkrdma_preload_mpich(0);

    if (mpich == NULL) {
        errx(VKRDMA_MPICH_FAILED,
             "vk_rdma: this program was taken for one of MPICH's, but has not "
             "loaded " VKRDMA_MPICH_SONAME
             ": name its MPI with vkrdma-run --mpi");
    }
    return dlsym(mpich, name);
}

/* Other MPIs have MPICH's ABI, and need not have its extensions. */
static int vkrdma_mpich_is_supported(void)
{
    return (vkrdma_mpi_find("PMPIX_Type_iov") != NULL) &&
           (vkrdma_mpi_find("PMPI_Request_get_status_all") != NULL);
}

static void vkrdma_mpich_set_defaults(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "", *netmods;
    int length;

    VKRDMA_MPICH_REAL(PMPI_Get_library_version)(version, &length);
    netmods = strstr(version, "ch4:");
    if ((netmods == NULL) || !vkrdma_mpich_is_supported()) {
        return;
    }

    netmods[strcspn(netmods, "\n")] = '\0';
    if (env_list_has(netmods, ":, ", "ucx")) {
        env_set_default(VKRDMA_MPICH_NETMOD, "ucx");
    }
    if (strcmp(env_get(VKRDMA_MPICH_NETMOD, ""), "ucx") == 0) {
        env_set_default(VKRDMA_MPICH_NO_LOCAL, "1");
    }
}

/* The module links no MPICH, and finds the program's in the global scope. */
static void vkrdma_mpich_load(void)
{
    char self[PATH_MAX], *path;
    void *module;
    Dl_info info;

    if (!vkrdma_mpich_is_supported()) {
        warnx("vk_rdma: this MPI cannot take GPU buffers: use MPICH 4.2 or "
              "later");
        return;
    } else if (!dladdr(vkrdma_mpich_load, &info) ||
               (realpath(info.dli_fname, self) == NULL)) {
        errx(VKRDMA_MPICH_FAILED,
             "vk_rdma: cannot find the directory of " VKRDMA_MPICH_PRELOAD);
    }

    vkrdma_preload_mpich(RTLD_GLOBAL);
    path   = env_format("%s/vkrdma/mpich/wrappers.so", dirname(self));
    module = dlopen(path, RTLD_NOW);
    free(path);
    if ((module == NULL) ||
        ((vkrdma_mpich_loaded = dlsym(module, "vkrdma_mpich_module")) ==
         NULL)) {
        errx(VKRDMA_MPICH_FAILED, "vk_rdma: %s", dlerror());
    }
}

static int vkrdma_mpich_started(int result)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_once_t once  = PTHREAD_ONCE_INIT;

    if (result != MPI_SUCCESS) {
        return result;
    }

    pthread_once(&once, vkrdma_mpich_load);
    pthread_mutex_lock(&lock);
    if ((vkrdma_mpich_loaded != NULL) &&
        !vkrdma_mpich_loaded->begin(vkrdma_mpi_attach)) {
        errx(VKRDMA_MPICH_FAILED, "vk_rdma: " VKRDMA_MPICH_PRELOAD
                                  " and its module are of different "
                                  "releases: install vk_rdma again");
    }
    pthread_mutex_unlock(&lock);
    return result;
}

VKRDMA_MPI_EXPORT int PMPI_Init(int *argc, char ***argv)
{
    vkrdma_mpich_set_defaults();
    return vkrdma_mpich_started(VKRDMA_MPICH_REAL(PMPI_Init)(argc, argv));
}

VKRDMA_MPI_EXPORT int
PMPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    vkrdma_mpich_set_defaults();
    return vkrdma_mpich_started(VKRDMA_MPICH_REAL(
            PMPI_Init_thread)(argc, argv, required, provided));
}

VKRDMA_MPI_EXPORT int PMPI_Session_init(MPI_Info info,
                                        MPI_Errhandler errhandler,
                                        MPI_Session *session)
{
    vkrdma_mpich_set_defaults();
    return vkrdma_mpich_started(
            VKRDMA_MPICH_REAL(PMPI_Session_init)(info, errhandler, session));
}

VKRDMA_MPI_EXPORT int PMPI_Finalize(void)
{
    int (*real)(void) = VKRDMA_MPICH_REAL(PMPI_Finalize);

    return (vkrdma_mpich_loaded != NULL) ? vkrdma_mpich_loaded->finalize(real) :
                                           real();
}

VKRDMA_MPI_EXPORT int PMPIX_GPU_query_support(int gpu_type, int *is_supported)
{
    int result = VKRDMA_MPICH_REAL(PMPIX_GPU_query_support)(gpu_type,
                                                            is_supported);

    if ((result == MPI_SUCCESS) && (gpu_type == MPIX_GPU_SUPPORT_CUDA)) {
        *is_supported = MPIX_Query_cuda_support();
    }
    return result;
}

VKRDMA_MPICH_ALIAS(MPI_Init);
VKRDMA_MPICH_ALIAS(MPI_Init_thread);
VKRDMA_MPICH_ALIAS(MPI_Session_init);
VKRDMA_MPICH_ALIAS(MPI_Finalize);
VKRDMA_MPICH_ALIAS(MPIX_GPU_query_support);
