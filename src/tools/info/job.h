/*
 * The other rank, when mpirun has started vkrdma-info. Only the module that is
 * built from job_mpi.c links MPI, so the tool starts on a node without it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_JOB_H_
#define INFO_JOB_H_

#include <stddef.h>

typedef struct info_job {
    void (*start)(void);
    void (*finish)(void);
    int rank, size; /* Set by start */

    /* Give the other rank some bytes, and wait for its own. */
    void (*swap)(const void *mine, size_t my_size, void *theirs,
                 size_t their_size, int is_bad_news);

    /* Whether the other rank waits in swap with bad news. */
    int (*has_bad_news)(void);
} info_job_t;

/* A job of two ranks, or NULL for a process that is alone. Any other job ends
 * the program, as does an MPI that has not connected within "timeout". */
const info_job_t *info_job_join(unsigned timeout);

/* Give the other rank a text, and return its own, for the caller to free. */
char *info_job_swap_text(const info_job_t *job, const char *mine);

#endif
