/*
 * What the examples print and write.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "output.h"
#include "gpu.h"

#include <err.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

void output_route(const void *address)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_GPU |
                                            VKRDMA_MEM_ATTR_FIELD_ROUTE |
                                            VKRDMA_MEM_ATTR_FIELD_PEER_ROUTE};
    uint64_t bytes[2];
    int rank;

    RDMA_CHECK(vkrdma_query(address, &attr));
    RDMA_CHECK(vkrdma_counter_read(VKRDMA_COUNTER_PEER, NULL, &bytes[0]));
    RDMA_CHECK(vkrdma_counter_read(VKRDMA_COUNTER_STAGED, NULL, &bytes[1]));
    MPI_Allreduce(MPI_IN_PLACE, bytes, 2, MPI_UINT64_T, MPI_SUM,
                  MPI_COMM_WORLD);

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        printf("device: %s\n"
               "route:  %s on this node, %s to a NIC\n"
               "moved:  %" PRIu64 " bytes device to device, %" PRIu64
               " bytes through the host\n",
               attr.gpu_name, vkrdma_peer_route_name(attr.peer_route),
               vkrdma_route_name(attr.route), bytes[0], bytes[1]);
    }
}

void output_picture(const char *path, const uint32_t *pixels, int width,
                    int height)
{
    FILE *file = fopen(path, "wb");
    int i, shift;

    if (file == NULL) {
        err(EXIT_FAILURE, "cannot create %s", path);
    }

    fprintf(file, "P6\n%d %d\n255\n", width, height);
    for (i = 0; i < width * height; ++i) {
        for (shift = 0; shift < 24; shift += 8) {
            fputc((uint8_t)(pixels[i] >> shift), file);
        }
    }

    if (ferror(file) || (fclose(file) != 0)) {
        err(EXIT_FAILURE, "cannot write %s", path);
    }

    printf("wrote:  %s\n", path);
}
