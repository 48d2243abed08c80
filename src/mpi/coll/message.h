/*
 * The messages of a plan, which no receive of the application's matches. Each
 * MPI has its own message.c.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_MESSAGE_H_
#define VKRDMA_COLL_MESSAGE_H_

#include "plan.h"

/* For a block that is not empty. Returns 0 if it fails. */
int vkrdma_coll_message_post(const vkrdma_coll_module_t *module,
                             vkrdma_coll_block_t block, int peer, int tag,
                             int is_send, MPI_Request *request_p);

/* UCS_INPROGRESS, or how the request has ended; it is then freed. */
ucs_status_t vkrdma_coll_message_test(MPI_Request *request_p);

/* Called between the tests of a blocking call. */
void vkrdma_coll_message_progress(void);

/* Pack a block that has a type into host memory, or unpack it from there. */
void vkrdma_coll_message_convert(vkrdma_coll_block_t block, void *packed,
                                 int pack);

static inline MPI_Datatype vkrdma_coll_block_type(vkrdma_coll_block_t block)
{
    return (block.type != VKRDMA_MPI_NO_TYPE) ? block.type : MPI_BYTE;
}

static inline size_t vkrdma_coll_block_count(vkrdma_coll_block_t block)
{
    return block.length / vkrdma_mpi_type_size(vkrdma_coll_block_type(block));
}

#endif
