/*
 * MPI errors whose text names the call and the cause.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_ERROR_H_
#define VKRDMA_MPI_ERROR_H_

#include "layout.h"

/* A call, and the object whose error handler it uses. */
typedef struct vkrdma_mpi_site {
    const char *name;
    enum {
        VKRDMA_MPI_ON_COMM,
        VKRDMA_MPI_ON_WIN,
        VKRDMA_MPI_ON_FILE
    } kind;
    void *object;
} vkrdma_mpi_site_t;

/* clang-format off */
#define VKRDMA_MPI_SITE(_name, _object) \
    {"MPI_" #_name, VKRDMA_MPI_KIND_OF(_object), VKRDMA_MPI_KEY(_object)}
/* clang-format on */

/* The code of an error. "cause" is a literal. */
int vkrdma_mpi_error_code(const vkrdma_mpi_site_t *site, int error_class,
                          const char *cause);

/* The same for a result of stage.h or of a collective; MPI_SUCCESS for UCS_OK.
 */
int vkrdma_mpi_status_code(const vkrdma_mpi_site_t *site, ucs_status_t status);

/* These invoke the error handler if there is an error, and return the code. */
int vkrdma_mpi_raise_code(const vkrdma_mpi_site_t *site, int code);
int vkrdma_mpi_raise(const vkrdma_mpi_site_t *site, int error_class,
                     const char *cause);
int vkrdma_mpi_raise_status(const vkrdma_mpi_site_t *site, ucs_status_t status);

/* Forget the codes, which end with MPI. */
void vkrdma_mpi_error_cleanup(void);

#endif
