/*
 * Making a channel, and making it again after a reset of the device.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/channel.h"

#include <stdlib.h>

static void vkrdma_cuda_channel_release(vkrdma_cuda_channel_t *channel)
{
    unsigned i;

    for (i = 0; (i < VKRDMA_CUDA_BATCHES) && channel->batches[i].event; ++i) {
        VKRDMA_CUDA_TRY(cuEventDestroy, channel->batches[i].event);
    }

    for (i = 0; (i < VKRDMA_CUDA_STREAMS) && channel->streams[i]; ++i) {
        VKRDMA_CUDA_TRY(cuStreamDestroy, channel->streams[i]);
    }

    if (channel->probe_stream != NULL) {
        VKRDMA_CUDA_TRY(cuStreamDestroy, channel->probe_stream);
    }
}

/* Make the streams and events: at first, and after a reset has taken them. */
static ucs_status_t vkrdma_cuda_channel_equip(vkrdma_cuda_channel_t *channel,
                                              const vkrdma_cuda_scope_t *scope)
{
    ucs_status_t status;
    unsigned i;

    channel->probe_stream = NULL;
    status = VKRDMA_CUDA_CALL(cuStreamCreate, &channel->probe_stream,
                              CU_STREAM_NON_BLOCKING);
    for (i = 0; i < VKRDMA_CUDA_STREAMS; ++i) {
        channel->streams[i] = NULL;
        if (status == UCS_OK) {
            status = VKRDMA_CUDA_CALL(cuStreamCreate, &channel->streams[i],
                                      CU_STREAM_NON_BLOCKING);
        }
    }

    for (i = 0; i < VKRDMA_CUDA_BATCHES; ++i) {
        channel->batches[i].event  = NULL;
        channel->batches[i].status = UCS_ERR_IO_ERROR;
        if (status == UCS_OK) {
            status = VKRDMA_CUDA_CALL(cuEventCreate, &channel->batches[i].event,
                                      CU_EVENT_DISABLE_TIMING);
        }
    }

    if (status != UCS_OK) {
        vkrdma_cuda_channel_release(channel);
    }

    channel->epoch = (status == UCS_OK) ? scope->epoch : 0;
    return status;
}

ucs_status_t vkrdma_cuda_channel_enter(vkrdma_cuda_channel_t *channel,
                                       vkrdma_cuda_scope_t *scope)
{
    ucs_status_t status = UCS_OK;

    if (vkrdma_cuda_enter(channel->device, scope) != UCS_OK) {
        return vkrdma_cuda_no_context(channel->device->gpu);
    }

    if (ucs_unlikely(scope->epoch != channel->epoch)) {
        status = vkrdma_cuda_channel_equip(channel, scope);
        if (status != UCS_OK) {
            vkrdma_cuda_leave(scope);
        }
    }

    return status;
}

ucs_status_t vkrdma_cuda_channel_open(vkrdma_gpu_t *gpu, void **channel_p)
{
    vkrdma_cuda_device_t *device = vkrdma_cuda_device_of(gpu);
    vkrdma_cuda_channel_t *channel;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    if (device == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    channel = calloc(1, sizeof(*channel));
    if (channel == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "out of host memory for a CUDA channel");
    }

    channel->device = device;
    vkrdma_cuda_detour_init(&channel->detour);
    status = vkrdma_cuda_channel_enter(channel, &scope);
    if (status != UCS_OK) {
        free(channel);
        return status;
    }

    vkrdma_cuda_leave(&scope);
    *channel_p = channel;
    return UCS_OK;
}

void vkrdma_cuda_channel_close(void *arg)
{
    vkrdma_cuda_channel_t *channel = arg;
    vkrdma_cuda_scope_t scope;

    if (vkrdma_cuda_reenter(channel->device, channel->epoch, &scope)) {
        vkrdma_cuda_channel_release(channel);
        vkrdma_cuda_leave(&scope);
    }

    vkrdma_block_put(channel->detour_block);
    free(channel);
}
