/*
 * The messages of a plan, by MPI's own calls. Only blocking calls have plans,
 * since nothing would advance the others from within MPICH.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/coll/message.h"

#include "mpi/call.h"

int vkrdma_coll_may_plan(const vkrdma_coll_args_t *args)
{
    /* Between nodes a broadcast needs a tree, which MPICH has */
    return vkrdma_coll_module_survey(args->module) &&
           (args->module->on_one_node || (args->kind != VKRDMA_COLL_BCAST));
}

/* Each call has ended before the next begins, and messages keep their order. */
int vkrdma_coll_take_tags(const vkrdma_coll_args_t *args,
                          vkrdma_coll_pattern_t pattern)
{
    return (pattern == VKRDMA_COLL_PAIRS) ? 0 : VKRDMA_COLL_TAGS;
}

int vkrdma_coll_message_post(const vkrdma_coll_module_t *module,
                             vkrdma_coll_block_t block, int peer, int tag,
                             int is_send, MPI_Request *request_p)
{
    const MPI_Datatype type = vkrdma_coll_block_type(block);
    const MPI_Count count   = (MPI_Count)vkrdma_coll_block_count(block);

    return (is_send ? vkrdma_mpi_real.Isend_c(block.address, count, type, peer,
                                              tag, module->own, request_p) :
                      vkrdma_mpi_real.Irecv_c(block.address, count, type, peer,
                                              tag, module->own, request_p)) ==
           MPI_SUCCESS;
}

ucs_status_t vkrdma_coll_message_test(MPI_Request *request_p)
{
    int done  = 0,
        error = vkrdma_mpi_real.Test(request_p, &done, MPI_STATUS_IGNORE);

    if (error == MPI_SUCCESS) {
        return done ? UCS_OK : UCS_INPROGRESS;
    }

    PMPI_Error_class(error, &error);
    return (error == MPI_ERR_TRUNCATE) ? UCS_ERR_MESSAGE_TRUNCATED :
                                         UCS_ERR_IO_ERROR;
}

/* Each test has made progress. */
void vkrdma_coll_message_progress(void)
{
}

void vkrdma_coll_message_convert(vkrdma_coll_block_t block, void *packed,
                                 int pack)
{
    const MPI_Count count = (MPI_Count)vkrdma_coll_block_count(block);
    const MPI_Count size  = (MPI_Count)block.length;
    MPI_Count position    = 0;

    if (pack) {
        vkrdma_mpi_real.Pack_c(block.address, count, block.type, packed, size,
                               &position, MPI_COMM_SELF);
    } else {
        vkrdma_mpi_real.Unpack_c(packed, size, &position, block.address, count,
                                 block.type, MPI_COMM_SELF);
    }
}
