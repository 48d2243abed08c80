/*
 * Messages go straight to Open MPI's point-to-point layer, which unlike MPI's
 * calls takes negative tags.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mpi/coll/message.h"

#include <opal/datatype/opal_convertor.h>
#include <opal/runtime/opal_progress.h>

int vkrdma_coll_message_post(const vkrdma_coll_module_t *module,
                             vkrdma_coll_block_t block, int peer, int tag,
                             int is_send, MPI_Request *request_p)
{
    MPI_Datatype type  = vkrdma_coll_block_type(block);
    const size_t count = vkrdma_coll_block_count(block);

    return (is_send ? MCA_PML_CALL(isend(block.address, count, type, peer, tag,
                                         MCA_PML_BASE_SEND_STANDARD,
                                         module->comm, request_p)) :
                      MCA_PML_CALL(irecv(block.address, count, type, peer, tag,
                                         module->comm, request_p))) ==
           OMPI_SUCCESS;
}

/* It runs within Open MPI's progress too, and so must not call that. */
ucs_status_t vkrdma_coll_message_test(MPI_Request *request_p)
{
    int error;

    if (__atomic_load_n(&(*request_p)->req_complete, __ATOMIC_ACQUIRE) !=
        REQUEST_COMPLETED) {
        return UCS_INPROGRESS;
    }

    error = (*request_p)->req_status.MPI_ERROR;
    ompi_request_free(request_p);
    return (error == MPI_SUCCESS)      ? UCS_OK :
           (error == MPI_ERR_TRUNCATE) ? UCS_ERR_MESSAGE_TRUNCATED :
                                         UCS_ERR_IO_ERROR;
}

void vkrdma_coll_message_progress(void)
{
    opal_progress();
}

void vkrdma_coll_message_convert(vkrdma_coll_block_t block, void *packed,
                                 int pack)
{
    struct iovec iov = {packed, block.length};
    uint32_t count   = 1;
    opal_convertor_t convertor;
    size_t length;

    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    (pack ? opal_convertor_copy_and_prepare_for_send :
            opal_convertor_copy_and_prepare_for_recv)(
            ompi_mpi_local_convertor, &block.type->super,
            vkrdma_coll_block_count(block), block.address, 0, &convertor);
    (pack ? opal_convertor_pack : opal_convertor_unpack)(&convertor, &iov,
                                                         &count, &length);
    OBJ_DESTRUCT(&convertor);
}
