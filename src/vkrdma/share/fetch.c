/*
 * Asking for a block's handle, and deciding whether this process can use it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/fetch.h"

#include "base/counters.h"
#include "base/fds.h"
#include "copy/choose.h"
#include "nic/route.h"
#include "share/socket.h"

#include <ucs/sys/sock.h>

static const char vkrdma_fetch_no_fds[] =
        "this process is near its limit of open files: raise ulimit -n";

static vkrdma_gpu_t *vkrdma_fetch_gpu(const vkrdma_handle_t *handle)
{
    const vkrdma_driver_t *driver =
            vkrdma_drivers[(handle->type == VKRDMA_HANDLE_VULKAN_FD) ?
                                   VKRDMA_DRIVER_VULKAN :
                                   VKRDMA_DRIVER_CUDA];
    vkrdma_gpu_t *const *gpus;

    if (driver != NULL) {
        (void)driver->list_gpus(&gpus);
    }
    return vkrdma_gpu_find(handle->gpu_uuid);
}

/* Memory of a GPU that holds none of ours is copied between two GPUs, which is
 * worth it only with peer access. With no GPU in use, it goes to the host. */
static ucs_status_t vkrdma_fetch_reach(vkrdma_block_t *block)
{
    const vkrdma_engine_ops_t *stream = vkrdma_engines[VKRDMA_ENGINE_STREAM];
    vkrdma_gpu_t *gpu;
    int crosses = 0;
    unsigned i;

    for (i = 0; !block->gpu->in_use && ((gpu = vkrdma_gpu_at(i)) != NULL);
         ++i) {
        if (gpu->in_use) {
            if ((stream == NULL) || (stream->can_cross == NULL) ||
                !stream->can_cross(gpu, block->gpu)) {
                return UCS_ERR_UNREACHABLE;
            }
            crosses = 1;
        }
    }

    return crosses ? vkrdma_block_try(block, VKRDMA_ENGINE_STREAM) :
                     vkrdma_block_reach(block);
}

const char *vkrdma_fetch(const vkrdma_key_t *key, uint32_t block_slot,
                         int insist, vkrdma_block_t **block_p, int *is_final_p)
{
    vkrdma_request_t request = {*key, VKRDMA_REQUEST_BLOCK, block_slot};
    int fds[VKRDMA_REPLY_FDS];
    vkrdma_block_t *block;
    vkrdma_reply_t reply;
    ucs_status_t status;
    const char *fault;
    vkrdma_gpu_t *gpu;

    *is_final_p = 0;
    if (!insist && vkrdma_fds_are_short()) {
        return vkrdma_fetch_no_fds;
    }

    fault = vkrdma_socket_ask(&request, insist, &reply, fds, NULL);
    if (fault != NULL) {
        return fault;
    }

    gpu = vkrdma_fetch_gpu(&reply.handle);
    if ((gpu == NULL) || (vkrdma_block_from_handle(gpu, &reply.handle, fds[0],
                                                   &block) != UCS_OK)) {
        ucs_close_fd(&fds[0]);
        *is_final_p = (gpu == NULL);
        return "this process cannot open its GPU";
    }

    /* A key does not tell the route, so any block may have one. */
    block->needs_flush = vkrdma_route_have_nic();
    block->imported    = 1;
    status             = vkrdma_fetch_reach(block);
    if (status == UCS_OK) {
        vkrdma_count(VKRDMA_COUNTER_IMPORT, block->size);
        *block_p = block;
        return NULL;
    }

    vkrdma_block_put(block);
    *is_final_p = (status == UCS_ERR_UNREACHABLE) ||
                  (status == UCS_ERR_UNSUPPORTED);
    return (status == UCS_ERR_UNREACHABLE) ?
                   "it is on another GPU, to which ours has no peer access" :
           (status == UCS_ERR_EXCEEDS_LIMIT) ? vkrdma_fetch_no_fds :
                                               "the driver did not import it";
}
