/*
 * Starts the children of MPI_Comm_spawn under vkrdma-run. Open MPI hands them
 * its own settings, but neither LD_PRELOAD nor those of UCX.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/hooks.h"
#include "preload/env.h"
#include "preload/next.h"
#include "preload/program.h"
#include "preload/start.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VKRDMA_MPI_NEXT(_name) \
    ((__typeof__(_name) *)vkrdma_preload_next(#_name))

/* The launcher's path for the caller to free; NULL on a rank other than the
 * root, whose commands are not read, and where no launcher is installed. */
static char *vkrdma_mpi_spawn_launcher(MPI_Comm comm, int root)
{
    char *library, *launcher;
    Dl_info info;
    int rank;

    if ((VKRDMA_MPI_NEXT(PMPI_Comm_rank)(comm, &rank) != MPI_SUCCESS) ||
        (rank != root) || !dladdr(vkrdma_mpi_spawn_launcher, &info) ||
        ((library = realpath(info.dli_fname, NULL)) == NULL)) {
        return NULL;
    }

    launcher = env_format("%s/" VKRDMA_LIB_TO_BIN "/vkrdma-run",
                          dirname(library));
    free(library);
    if (access(launcher, X_OK) != 0) {
        free(launcher);
        return NULL;
    }
    return launcher;
}

/* Open MPI reports a program that it cannot start, but waits for ever if the
 * launcher starts and then cannot. */
static int vkrdma_mpi_spawn_can_run(const char *command, MPI_Info info)
{
    __typeof__(PMPI_Info_get) *get = VKRDMA_MPI_NEXT(PMPI_Info_get);
    char workdir[PATH_MAX]         = ".";
    char *path;
    int found;

    /* MPI_INFO_NULL is a symbol of libmpi, which this library does not link. In
     * Fortran it is 0, and a handle that is not valid is -1. */
    if (VKRDMA_MPI_NEXT(PMPI_Info_c2f)(info) > 0) {
        get(info, "wdir", sizeof(workdir) - 1, workdir, &found);
    }

    path  = program_find(command, workdir);
    found = (path != NULL);
    free(path);
    return found;
}

/* The launcher's arguments for the caller to free; NULL if the command is to be
 * left to Open MPI. */
static char **
vkrdma_mpi_spawn_arguments(const char *command, char **argv, MPI_Info info)
{
    size_t count = 0, used = 0;
    char **list;

    if ((command == NULL) || !vkrdma_mpi_spawn_can_run(command, info)) {
        return NULL;
    }

    while ((argv != NULL) && (argv[count] != NULL)) {
        ++count;
    }

    list = calloc(count + 5, sizeof(*list));
    if (list == NULL) {
        return NULL;
    }

    if (strcmp(env_get("UCX_VK_RDMA_CUDA", ""), "on") == 0) {
        list[used++] = "--cuda";
    }
    if (env_list_has(env_get("VK_INSTANCE_LAYERS", ""), ":",
                     VKRDMA_START_LAYER)) {
        list[used++] = "--layer";
    }

    list[used++] = "--";
    list[used++] = (char *)command;
    for (size_t i = 0; i < count; ++i) {
        list[used++] = argv[i];
    }
    return list;
}

VKRDMA_MPI_EXPORT int PMPI_Comm_spawn(const char *command, char **argv,
                                      int maxprocs, MPI_Info info, int root,
                                      MPI_Comm comm, MPI_Comm *intercomm,
                                      int array_of_errcodes[])
{
    char *launcher   = vkrdma_mpi_spawn_launcher(comm, root);
    char **arguments = (launcher != NULL) ?
                               vkrdma_mpi_spawn_arguments(command, argv, info) :
                               NULL;
    int result;

    result = VKRDMA_MPI_NEXT(PMPI_Comm_spawn)(arguments ? launcher : command,
                                              arguments ? arguments : argv,
                                              maxprocs, info, root, comm,
                                              intercomm, array_of_errcodes);
    free(arguments);
    free(launcher);
    return result;
}

VKRDMA_MPI_EXPORT int
PMPI_Comm_spawn_multiple(int count, char *array_of_commands[],
                         char **array_of_argv[], const int array_of_maxprocs[],
                         const MPI_Info array_of_info[], int root,
                         MPI_Comm comm, MPI_Comm *intercomm,
                         int array_of_errcodes[])
{
    char *launcher = vkrdma_mpi_spawn_launcher(comm, root);
    int ready      = (launcher != NULL) && (count > 0) &&
                (array_of_commands != NULL) && (array_of_info != NULL);
    char **commands   = ready ? calloc(count, sizeof(*commands)) : NULL;
    char ***arguments = ready ? calloc(count, sizeof(*arguments)) : NULL;
    int result;

    ready = (commands != NULL) && (arguments != NULL);
    for (int i = 0; ready && (i < count); ++i) {
        commands[i]  = launcher;
        arguments[i] = vkrdma_mpi_spawn_arguments(array_of_commands[i],
                                                  (array_of_argv != NULL) ?
                                                          array_of_argv[i] :
                                                          NULL,
                                                  array_of_info[i]);
        ready        = (arguments[i] != NULL);
    }

    result = VKRDMA_MPI_NEXT(PMPI_Comm_spawn_multiple)(
            count, ready ? commands : array_of_commands,
            ready ? arguments : array_of_argv, array_of_maxprocs, array_of_info,
            root, comm, intercomm, array_of_errcodes);

    for (int i = 0; (arguments != NULL) && (i < count); ++i) {
        free(arguments[i]);
    }
    free(arguments);
    free(commands);
    free(launcher);
    return result;
}

VKRDMA_MPI_EXPORT __typeof__(PMPI_Comm_spawn) MPI_Comm_spawn
        __attribute__((alias("PMPI_Comm_spawn")));
VKRDMA_MPI_EXPORT __typeof__(PMPI_Comm_spawn_multiple) MPI_Comm_spawn_multiple
        __attribute__((alias("PMPI_Comm_spawn_multiple")));
