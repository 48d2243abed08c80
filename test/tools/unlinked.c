/*
 * An MPI program that opens libvkrdma only after MPI_Init, as a binding may.
 * Usage: unlinked LIBRARY alloc|spawn|spawn-multiple [PROGRAM [DIRECTORY]]
 * With "spawn" it starts itself, or the given name for itself, and sums GPU
 * buffers together with that child.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <mpi.h>
#include <vkrdma.h>

#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 1000

#define MUST(_condition) \
    ((_condition) ? (void)0 : errx(EXIT_FAILURE, "false: %s", #_condition))

#define CALL(_name, ...) \
    MUST(((__typeof__(_name) *)dlsym(library, #_name))(__VA_ARGS__) == UCS_OK)

static void *library;

/* Only the wrappers serve a non-blocking reduction. */
static void sum_with(MPI_Comm other, int is_child, void *gpu)
{
    int values[COUNT];
    MPI_Request request;
    MPI_Comm both;

    for (int i = 0; i < COUNT; i++) {
        values[i] = i + is_child;
    }

    CALL(vkrdma_memcpy, gpu, values, sizeof(values));
    MPI_Intercomm_merge(other, is_child, &both);
    MPI_Iallreduce(MPI_IN_PLACE, gpu, COUNT, MPI_INT, MPI_SUM, both, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(gpu, COUNT, MPI_INT, 1, both);
    CALL(vkrdma_memcpy, values, gpu, sizeof(values));
    for (int i = 0; i < COUNT; i++) {
        MUST(values[i] == ((2 * i) + 1));
    }

    MPI_Barrier(both);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
    printf("the %s has the sum\n", is_child ? "child" : "parent");
}

int main(int argc, char **argv)
{
    MPI_Info info    = MPI_INFO_NULL;
    char **arguments = argv + 1;
    MPI_Comm other;
    char *command;
    void *gpu;

    MUST((argc >= 3) && (argc <= 5));
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    command = argv[(argc > 3) ? 3 : 0];
    if (argc > 4) {
        MPI_Info_create(&info);
        MPI_Info_set(info, "wdir", argv[4]);
    }

    library = dlopen(argv[1], RTLD_NOW);
    MUST(library != NULL);
    CALL(vkrdma_alloc, COUNT * sizeof(int), &gpu);

    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        sum_with(other, 1, gpu);
    } else if (strcmp(argv[2], "spawn") == 0) {
        MUST(MPI_Comm_spawn(command, arguments, 1, info, 0, MPI_COMM_SELF,
                            &other, MPI_ERRCODES_IGNORE) == MPI_SUCCESS);
        sum_with(other, 0, gpu);
    } else if (strcmp(argv[2], "spawn-multiple") == 0) {
        MUST(MPI_Comm_spawn_multiple(1, &command, &arguments, (int[]){1}, &info,
                                     0, MPI_COMM_SELF, &other,
                                     MPI_ERRCODES_IGNORE) == MPI_SUCCESS);
        sum_with(other, 0, gpu);
    }

    return MPI_Finalize();
}
