/*
 * MPIX_Query_cuda_support() gives the answer of --expect=N, and where that is
 * 1, a CUDA buffer does work.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#ifdef OPEN_MPI
/* Its header declares this only if it was built with the extension. */
int MPIX_Query_cuda_support(void) __attribute__((weak));
#endif

#define LENGTH TEST_MIB

int main(int argc, char **argv)
{
    char *in, *out;
    int expected;

    job_init(argc, argv, MPI_THREAD_SINGLE);
    expected = (job_option("--expect=1") != NULL);
    job_check(MPIX_Query_cuda_support() == expected);
#ifdef MPICH_VERSION
    int answer = -1;

    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &answer);
    job_check(answer == expected);
#endif

    if (expected) {
        in  = job_alloc(LENGTH, 1);
        out = job_alloc(LENGTH, 1);
        job_fill(in, LENGTH, 1);
        MPI_Sendrecv(in, LENGTH, MPI_BYTE, job_rank, 0, out, LENGTH, MPI_BYTE,
                     job_rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        job_verify(out, LENGTH, 1);
        job_free(out, 1);
        job_free(in, 1);
    }

    job_report("the answer is %d", expected);
    return job_finish();
}
