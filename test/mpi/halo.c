/*
 * Times a strided halo, 1,024 blocks of 4 KiB, against the same bytes sent
 * contiguously, as the median one-way time of a ping-pong on two ranks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <stdio.h>
#include <stdlib.h>

#define BLOCK   4096
#define BLOCKS  1024
#define SIZE    (2 * (size_t)BLOCK * BLOCKS)
#define WARM_UP 5
#define ROUNDS  51

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) -
           (*(const double *)a < *(const double *)b);
}

static double time_one_way(char *buffer, int stride)
{
    double times[WARM_UP + ROUNDS], start;
    MPI_Datatype type;

    MPI_Type_vector(BLOCKS, BLOCK, stride, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    job_fill(buffer, SIZE, 1 + job_rank);
    for (int i = 0; i < WARM_UP + ROUNDS; i++) {
        start = MPI_Wtime();
        for (int sender = 0; sender < 2; sender++) {
            if (sender == job_rank) {
                MPI_Send(buffer, 1, type, !job_rank, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(buffer, 1, type, !job_rank, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            }
        }
        times[i] = (MPI_Wtime() - start) / 2;
    }
    job_verify(buffer, BLOCK, 1);
    MPI_Type_free(&type);

    qsort(times + WARM_UP, ROUNDS, sizeof(*times), compare);
    return times[WARM_UP + (ROUNDS / 2)] * 1e6;
}

int main(int argc, char **argv)
{
    double contiguous, strided;
    char *buffer;

    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    buffer     = job_alloc(SIZE, 1);
    contiguous = time_one_way(buffer, BLOCK);
    strided    = time_one_way(buffer, 2 * BLOCK);
    job_report("contiguous %.0f us, strided %.0f us: %.1f times", contiguous,
               strided, strided / contiguous);
    job_free(buffer, 1);
    return job_finish();
}
