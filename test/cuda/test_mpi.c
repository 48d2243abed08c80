/*
 * Two MPI ranks exchange every kind of CUDA memory and every array, against
 * itself, the host and Vulkan. A failed check ends the job.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/arrays.h"

#include <mpi.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIZE (3 * TEST_MIB)

static int rank;
static unsigned passed;

static uint64_t staged_bytes(void)
{
    uint64_t bytes;

    test_ok(vkrdma_counter_read(VKRDMA_COUNTER_STAGED, NULL, &bytes));
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_UINT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    return bytes;
}

/* Returns how many of the bytes were staged. */
static uint64_t pass(test_range_t range, int sender)
{
    uint64_t before = staged_bytes();
    uint64_t seed   = (2 * range.length) + sender;

    test_fill(range, (rank == sender) ? seed : 0);
    if (rank == sender) {
        MPI_Send(test_address(range), (int)range.length, MPI_BYTE, !rank, 0,
                 MPI_COMM_WORLD);
    } else {
        MPI_Recv(test_address(range), (int)range.length, MPI_BYTE, !rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }

    test_verify(range, seed);
    MPI_Barrier(MPI_COMM_WORLD);
    return staged_bytes() - before;
}

/* Rank 0 has the first memory and rank 1 the second. "direct" has the bit of
 * each rank that sends without staging. */
static void exchange(const test_memory_t *first, const test_memory_t *second,
                     size_t size, unsigned direct)
{
    test_buffer_t *buffer = test_alloc(NULL, rank ? second : first, size);
    uint64_t staged;
    int sender;

    test_context("%s and %s", first->name, second->name);
    for (sender = 0; sender < 2; ++sender) {
        pass(test_range(buffer, 5, 11), sender);
        staged = pass(test_range(buffer, 3, size - 4), sender);
        if (test_cuda_is_ours()) {
            test_compare(staged == 0, ==, (direct >> sender) & 1);
        }
    }

    test_free(buffer);
    if (rank == 0) {
        printf("ok %u - %s and %s\n", ++passed, first->name, second->name);
    }
}

int main(int argc, char **argv)
{
    const char *early_rank = getenv("OMPI_COMM_WORLD_RANK");
    const test_layout_t *const *layout;
    const test_kind_t *const *kind;
    unsigned direct;

    /* CUDA starts before MPI on one rank, and after it on the other. */
    if ((early_rank != NULL) && (strcmp(early_rank, "0") == 0)) {
        test_cuda_start();
    }

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (kind = test_kinds; *kind != NULL; ++kind) {
        if (!test_cuda_can_send(*kind)) {
            if (rank == 0) {
                printf("ok %u - %s # SKIP UCX's own transports crash on it\n",
                       ++passed, (*kind)->memory.name);
            }
            continue;
        }

        direct = (((*kind)->peer_route != VKRDMA_PEER_ROUTE_STAGED) ||
                  (*kind == &test_pinned)) ?
                         3 :
                         0;
        exchange(&(*kind)->memory, &(*kind)->memory, SIZE, direct);
        exchange(&(*kind)->memory, &test_memory_host, SIZE, direct);

        /* One side that can share its memory is enough. */
        exchange(&(*kind)->memory, &test_memory_vulkan, SIZE, 3);
    }

    for (layout = test_layouts; *layout != NULL; ++layout) {
        exchange(&(*layout)->memory, &(*layout)->memory,
                 test_layout_size(*layout), 0);
        exchange(&(*layout)->memory, &test_malloc.memory,
                 test_layout_size(*layout), 2);
    }

    MPI_Finalize();
    if (rank == 0) {
        printf("1..%u\n", passed);
    }

    return 0;
}
