/*
 * Persistent MPI requests as operations. The calls that it needs take a request
 * by pointer, so one build serves every MPI and needs none of their headers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "order/sequence.h"

/* The same in Open MPI and in MPICH */
#define VKRDMA_MPI_THREAD_MULTIPLE 3

/* Above those of both */
#define VKRDMA_MPI_STATUS_WORDS 16
#define VKRDMA_MPI_ERROR_MAX    1024

VKRDMA_API ucs_status_t vkrdma_sequence_start_mpi(vkrdma_sequence_h sequence,
                                                  void *request);

static struct {
    vkrdma_lock_t lock;
    int (*initialized)(int *flag_p);
    int (*query_thread)(int *level_p);
    int (*error_string)(int code, char *text, int *length_p);
    int (*start)(void *request);
    int (*test)(void *request, int *done_p, void *status);
} vkrdma_mpi = {.lock = VKRDMA_LOCK(LEAF)};

static ucs_status_t vkrdma_mpi_failed(const char *call, int code)
{
    char text[VKRDMA_MPI_ERROR_MAX] = "";
    int length;

    vkrdma_mpi.error_string(code, text, &length);
    vkrdma_error("%s failed in a sequence: %s", call, text);
    return UCS_ERR_IO_ERROR;
}

static ucs_status_t vkrdma_mpi_start(void *request)
{
    const int code = vkrdma_mpi.start(request);

    return (code == 0) ? UCS_INPROGRESS : vkrdma_mpi_failed("MPI_Start", code);
}

static ucs_status_t vkrdma_mpi_test(void *request)
{
    uint64_t status[VKRDMA_MPI_STATUS_WORDS];
    int done = 0;
    int code = vkrdma_mpi.test(request, &done, status);

    if (code != 0) {
        return vkrdma_mpi_failed("MPI_Test", code);
    }
    return done ? UCS_OK : UCS_INPROGRESS;
}

/* MPI's thread level, or -1 if it has not begun. */
static int vkrdma_mpi_thread_level(void)
{
    int level = -1, begun = 0;

    vkrdma_lock(&vkrdma_mpi.lock);
    if (vkrdma_mpi.initialized == NULL) {
        vkrdma_mpi.initialized  = vkrdma_sequence_find("MPI_Initialized");
        vkrdma_mpi.query_thread = vkrdma_sequence_find("MPI_Query_thread");
        vkrdma_mpi.error_string = vkrdma_sequence_find("MPI_Error_string");
        vkrdma_mpi.start        = vkrdma_sequence_find("MPI_Start");
        vkrdma_mpi.test         = vkrdma_sequence_find("MPI_Test");
    }

    if ((vkrdma_mpi.initialized != NULL) &&
        (vkrdma_mpi.initialized(&begun) == 0) && begun) {
        vkrdma_mpi.query_thread(&level);
    }
    vkrdma_unlock(&vkrdma_mpi.lock);
    return level;
}

ucs_status_t
vkrdma_sequence_start_mpi(vkrdma_sequence_h sequence, void *request)
{
    const vkrdma_operation_t operation = {.arg   = request,
                                          .start = vkrdma_mpi_start,
                                          .test  = vkrdma_mpi_test};

    VKRDMA_CHECK_ARG(sequence);
    VKRDMA_CHECK_ARG(request);
    if (vkrdma_mpi_thread_level() < VKRDMA_MPI_THREAD_MULTIPLE) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "a sequence calls MPI from a thread of its own: "
                           "start MPI with MPI_Init_thread() and "
                           "MPI_THREAD_MULTIPLE");
    }

    return vkrdma_sequence_start(sequence, &operation);
}
