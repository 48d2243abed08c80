/*
 * What the words of mpi/calls.def mean under Open MPI.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_OMPI_WORDS_H_
#define VKRDMA_OMPI_WORDS_H_

#include "access.h"
#include "window.h"

/* Open MPI copies any message by the accelerator, if it copies it at all. */
#define VKRDMA_MPI_WITH(_rank) VKRDMA_MPI_MESSAGE
#define VKRDMA_MPI_COPIED      VKRDMA_MPI_MESSAGE
#define VKRDMA_MPI_PACKING     VKRDMA_MPI_SCATTERED

#define VKRDMA_MPI_RECEIVE_PAIRED VKRDMA_MPI_RECEIVE

#define ACCUMULATES_AT_ONCE vkrdma_mpi_window_accumulates_at_once
#define PACK_EXTERNAL_SIZE  PMPI_Pack_external_size

/* Open MPI packs by the accelerator only if the typed side is on a device. */
#define VKRDMA_MPI_UNLESS_BUF \
    (vkrdma_mpi_is_device(buf) ? VKRDMA_MPI_CHECK : VKRDMA_MPI_ALWAYS)

/* Only osc/ucx takes a GPU address. */
#define VKRDMA_MPI_IF_FOREIGN \
    (vkrdma_mpi_window_is_foreign(win) ? VKRDMA_MPI_ALWAYS : \
                                         VKRDMA_MPI_BLOCKWISE)

#define PACK(_role) \
    vkrdma_mpi_access_pack(&call, VKRDMA_MPI_##_role, \
                           (vkrdma_mpi_data_t){buf, &count, type}, packed, \
                           size, position)

#define ACCESS(_role) \
    result = vkrdma_mpi_access_window( \
            &call, VKRDMA_MPI_##_role, (vkrdma_mpi_data_t){buf, &count, type}, \
            rank, (vkrdma_mpi_data_t){(void *)displ, &tcount, ttype}); \
    if (result != MPI_SUCCESS) { \
        return result; \
    }

#endif
