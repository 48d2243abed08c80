/*
 * Finds out whether a launcher has started vkrdma-info, and joins the job.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "job.h"

#include "child.h"

#include <dlfcn.h>
#include <err.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INFO_JOB_MODULE VKRDMA_BIN_TO_LIB "/vkrdma/vkrdma_info_mpi.so"


static void info_job_time_out(int signal_number)
{
    static const char text[] =
            "vkrdma-info: MPI has not connected the two ranks in time, before "
            "any GPU memory was used. Run vkrdma-info --verify on both. If MPI "
            "itself cannot use the NIC, add '--mca btl tcp,self' "
            "to mpirun; on a slow machine, raise --timeout.\n";

    (void)!write(STDERR_FILENO, text, sizeof(text) - 1);
    _exit(EXIT_FAILURE);
}

/* A launcher that speaks PMIx does not put the job's size in the environment,
 * unless it is Open MPI's. */
static int info_job_may_have_ranks(void)
{
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");

    if (size != NULL) {
        return strcmp(size, "1") != 0;
    } else if (getenv("PMIX_RANK") != NULL) {
        return 1;
    }

    size = getenv("PMI_SIZE");
    if ((size != NULL) && (strcmp(size, "1") != 0)) {
        errx(2, "this launcher cannot start Open MPI, which --verify needs "
                "between two nodes: use Open MPI's mpirun, or srun --mpi=pmix");
    }

    return 0;
}

const info_job_t *info_job_join(unsigned timeout)
{
    char path[PATH_MAX];
    info_job_t *job;
    void *module;

    if (!info_job_may_have_ranks()) {
        return NULL;
    }

    /* Open MPI's own modules may need its symbols in the global scope */
    info_path_beside_self(INFO_JOB_MODULE, path);
    module = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    job    = (module == NULL) ? NULL : dlsym(module, "info_job_mpi");
    if (job == NULL) {
        errx(EXIT_FAILURE,
             "cannot verify between ranks (%s): build vk_rdma with Open MPI, "
             "or run vkrdma-info without mpirun to verify one node",
             dlerror());
    }

    signal(SIGALRM, info_job_time_out);
    alarm(timeout);
    job->start();
    if (job->size == 2) {
        job->swap(NULL, 0, NULL, 0, 0);
        alarm(0);
        return job;
    }

    if ((job->size > 2) && (job->rank == 0)) {
        warnx("--verify joins two ranks, not %d: start one on each of two "
              "nodes, with 'mpirun -n 2 --map-by node'",
              job->size);
    }

    job->finish();
    alarm(0);
    if (job->size > 2) {
        exit(2);
    }

    return NULL;
}

char *info_job_swap_text(const info_job_t *job, const char *mine)
{
    size_t my_size = strlen(mine) + 1, their_size;
    char *theirs;

    job->swap(&my_size, sizeof(my_size), &their_size, sizeof(their_size), 0);
    theirs = malloc(their_size);
    if (theirs == NULL) {
        err(EXIT_FAILURE, "cannot receive from the other rank");
    }

    job->swap(mine, my_size, theirs, their_size, 0);
    return theirs;
}
