/*
 * The module through which two ranks of vkrdma-info talk. Only host memory goes
 * through MPI, whose default handler ends the job on an error.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

#define INFO_MPI_TAG_NEWS     0
#define INFO_MPI_TAG_BAD_NEWS 1
#define INFO_MPI_REST_USEC    5000

extern info_job_t info_job_mpi;


/* These modules would open the NICs that are in question, and may abort. The
 * ranks exchange only host memory, and must reach each other if UCX cannot. */
static void info_mpi_start(void)
{
    setenv("OMPI_MCA_btl", "^ofi,openib,uct", 0);
    setenv("OMPI_MCA_accelerator", "null", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_osc", "^ucx", 1);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &info_job_mpi.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &info_job_mpi.size);
}

/* mpirun ends all ranks when one fails, so none may leave early. */
static void info_mpi_finish(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}

static int info_mpi_has_come(int tag)
{
    int has_come;

    MPI_Iprobe(!info_job_mpi.rank, tag, MPI_COMM_WORLD, &has_come,
               MPI_STATUS_IGNORE);
    return has_come;
}

/* A blocking call would spin on the core that this rank's end is bound to. */
static void info_mpi_swap(const void *mine, size_t my_size, void *theirs,
                          size_t their_size, int is_bad_news)
{
    int other = !info_job_mpi.rank;
    MPI_Request send;

    MPI_Isend(mine, my_size, MPI_BYTE, other,
              is_bad_news ? INFO_MPI_TAG_BAD_NEWS : INFO_MPI_TAG_NEWS,
              MPI_COMM_WORLD, &send);
    while (!info_mpi_has_come(MPI_ANY_TAG)) {
        usleep(INFO_MPI_REST_USEC);
    }

    MPI_Recv(theirs, their_size, MPI_BYTE, other, MPI_ANY_TAG, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
}

static int info_mpi_has_bad_news(void)
{
    return info_mpi_has_come(INFO_MPI_TAG_BAD_NEWS);
}

info_job_t info_job_mpi = {.start        = info_mpi_start,
                           .finish       = info_mpi_finish,
                           .swap         = info_mpi_swap,
                           .has_bad_news = info_mpi_has_bad_news};
