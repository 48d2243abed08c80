/*
 * Sums an ordinary Vulkan buffer over all ranks, and checks the result.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "buffer.h"

#include <mpi.h>
#include <vkrdma_vulkan.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNT (1 << 20)

/* The library has logged the cause. */
static void require(ucs_status_t status)
{
    if (status != UCS_OK) {
        fprintf(stderr, "sum: %s\n", ucs_status_string(status));
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    static int values[COUNT];
    uint64_t totals[2] = {0}; /* Wrong values; bytes that a device has summed */
    uint64_t on_host;
    int rank, ranks;
    buffer_t buffer;
    void *vector;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    for (int i = 0; i < COUNT; i++) {
        values[i] = (i % 1009) + rank;
    }
    buffer = buffer_create(sizeof(values));
    require(vkrdma_vk_buffer_address(buffer.device, buffer.handle, &vector));
    require(vkrdma_memcpy(vector, values, sizeof(values)));

    MPI_Allreduce(MPI_IN_PLACE, vector, COUNT, MPI_INT, MPI_SUM,
                  MPI_COMM_WORLD);

    require(vkrdma_memcpy(values, vector, sizeof(values)));
    for (int i = 0; i < COUNT; i++) {
        totals[0] += values[i] !=
                     (ranks * (i % 1009)) + (ranks * (ranks - 1) / 2);
    }

    require(vkrdma_counter_read(VKRDMA_COUNTER_REDUCE, NULL, &totals[1]));
    require(vkrdma_counter_read(VKRDMA_COUNTER_HOST_REDUCE, NULL, &on_host));
    totals[1] -= on_host;
    MPI_Allreduce(MPI_IN_PLACE, totals, 2, MPI_UINT64_T, MPI_SUM,
                  MPI_COMM_WORLD);
    if (rank == 0) {
        printf("summed: %" PRIu64 " bytes on the device\n", totals[1]);
        printf("check:  %s\n", (totals[0] == 0) ? "passed" : "FAILED");
    }

    buffer_destroy(&buffer);
    MPI_Finalize();
    return (totals[0] == 0) ? EXIT_SUCCESS : EXIT_FAILURE;
}
