/*
 * Registers one error code for each call and cause that has come up: MPI never
 * frees a code, so there cannot be one for each failure.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "error.h"

#include "base/lock.h"

#include <stdio.h>

#define VKRDMA_MPI_CODES_MAX 512

typedef struct vkrdma_mpi_code {
    const char *name;
    const char *cause;
    int code;
} vkrdma_mpi_code_t;

static vkrdma_lock_t vkrdma_mpi_code_lock = VKRDMA_LOCK(LEAF);
static vkrdma_mpi_code_t vkrdma_mpi_codes[VKRDMA_MPI_CODES_MAX];
static unsigned vkrdma_mpi_code_count;

/* The caller holds the lock. */
static int vkrdma_mpi_code(const char *name, int error_class, const char *cause)
{
    char text[MPI_MAX_ERROR_STRING];
    int code;

    for (unsigned i = 0; i < vkrdma_mpi_code_count; i++) {
        if ((vkrdma_mpi_codes[i].name == name) &&
            (vkrdma_mpi_codes[i].cause == cause)) {
            return vkrdma_mpi_codes[i].code;
        }
    }

    if ((vkrdma_mpi_code_count == VKRDMA_MPI_CODES_MAX) ||
        (PMPI_Add_error_code(error_class, &code) != MPI_SUCCESS)) {
        return error_class;
    }

    snprintf(text, sizeof(text), "vk_rdma: %s: %s", name, cause);
    PMPI_Add_error_string(code, text);
    vkrdma_mpi_codes[vkrdma_mpi_code_count++] = (vkrdma_mpi_code_t){name, cause,
                                                                    code};
    return code;
}

int vkrdma_mpi_error_code(const vkrdma_mpi_site_t *site, int error_class,
                          const char *cause)
{
    int code;

    vkrdma_lock(&vkrdma_mpi_code_lock);
    code = vkrdma_mpi_code(site->name, error_class, cause);
    vkrdma_unlock(&vkrdma_mpi_code_lock);
    return code;
}

int vkrdma_mpi_status_code(const vkrdma_mpi_site_t *site, ucs_status_t status)
{
    switch (status) {
    case UCS_OK:
        return MPI_SUCCESS;
    case UCS_ERR_OUT_OF_RANGE:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_BUFFER,
                "the buffer runs past the end of its GPU "
                "allocation: check the count and the datatype");
    case UCS_ERR_INVALID_ADDR:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_BUFFER,
                "the buffer is in GPU memory that has been "
                "freed, or past the end of an allocation");
    case UCS_ERR_UNSUPPORTED:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_BUFFER,
                "this call cannot take this GPU buffer: use "
                "host memory");
    case UCS_ERR_UNREACHABLE:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_BUFFER,
                "a GPU buffer needs UCX, and this job runs on "
                "another pml: set OMPI_MCA_pml=ucx");
    case UCS_ERR_NO_MEMORY:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_NO_MEM,
                "out of memory for a copy of the GPU buffer: "
                "transfer it in parts");
    case UCS_ERR_REJECTED:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_BUFFER,
                "another rank's buffer was refused: see that "
                "rank's error");
    case UCS_ERR_CANCELED:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_OTHER,
                "the call has failed on another rank: see that "
                "rank's error");
    case UCS_ERR_MESSAGE_TRUNCATED:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_TRUNCATE,
                "the ranks disagree on the length of a block: "
                "check the counts and the datatypes");
    default:
        return vkrdma_mpi_error_code(
                site, MPI_ERR_OTHER,
                "copying the GPU buffer failed: see the log");
    }
}

int vkrdma_mpi_raise_code(const vkrdma_mpi_site_t *site, int code)
{
    if (code == MPI_SUCCESS) {
        return code;
    } else if (site->kind == VKRDMA_MPI_ON_WIN) {
        PMPI_Win_call_errhandler(VKRDMA_MPI_HANDLE(MPI_Win, site->object),
                                 code);
    } else if (site->kind == VKRDMA_MPI_ON_FILE) {
        PMPI_File_call_errhandler(VKRDMA_MPI_HANDLE(MPI_File, site->object),
                                  code);
    } else {
        PMPI_Comm_call_errhandler(VKRDMA_MPI_HANDLE(MPI_Comm, site->object),
                                  code);
    }
    return code;
}

int vkrdma_mpi_raise(const vkrdma_mpi_site_t *site, int error_class,
                     const char *cause)
{
    return vkrdma_mpi_raise_code(site, vkrdma_mpi_error_code(site, error_class,
                                                             cause));
}

int vkrdma_mpi_raise_status(const vkrdma_mpi_site_t *site, ucs_status_t status)
{
    return vkrdma_mpi_raise_code(site, vkrdma_mpi_status_code(site, status));
}

void vkrdma_mpi_error_cleanup(void)
{
    vkrdma_mpi_code_count = 0;
}
