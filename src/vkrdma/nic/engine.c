/*
 * The copy engine of last resort: a NIC in loopback. It serves memory that has
 * an RDMA address but neither an fd nor a mapping.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/engine.h"
#include "nic/loopback.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct vkrdma_nic_channel {
    vkrdma_loopback_t loopback;
    vkrdma_gpu_t *gpu;
} vkrdma_nic_channel_t;


/* One NIC makes all copies: one that UCX uses, and so has passed the trials,
 * or else any that is up. EFA has no reliable connections to read through. */
static const vkrdma_verbs_device_t *vkrdma_nic_engine_device(void)
{
    const vkrdma_verbs_device_t *device, *spare = NULL;
    unsigned i;

    for (i = 0; (device = vkrdma_verbs_device_at(i)) != NULL; ++i) {
        if (device->max_reads == 0) {
            continue;
        } else if (device->super.unused == NULL) {
            return device;
        } else if ((spare == NULL) && (device->port != 0)) {
            spare = device;
        }
    }

    return spare;
}

/* It takes bandwidth from the network, and each block a registration. */
static double vkrdma_nic_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    return ((op->type == VKRDMA_OP_COPY) && !op->via_host) ?
                   VKRDMA_COST_LAST_RESORT :
                   VKRDMA_COST_DECLINED;
}

/* A view is a memory region over the whole block. */
static ucs_status_t vkrdma_nic_attach(vkrdma_block_t *block, void **view_p)
{
    vkrdma_offer_t offer = {.address = (block->kind == VKRDMA_KIND_HOST) ?
                                               block->host :
                                               block->rdma_address,
                            .length  = block->size,
                            .fd      = -1};
    const vkrdma_verbs_device_t *device;
    struct ibv_mr *mr;
    int error;

    if ((offer.address == NULL) ||
        ((device = vkrdma_nic_engine_device()) == NULL)) {
        return UCS_ERR_UNSUPPORTED;
    }

    mr = vkrdma_verbs_register(device, &offer, VKRDMA_VERBS_COPY_ACCESS);
    if (mr == NULL) {
        error = vkrdma_verbs_errno();
        vkrdma_debug("%s does not register %zu bytes at %p: %s",
                     device->super.name, offer.length, offer.address,
                     strerror(error));
        return (error == ENOMEM) ? UCS_ERR_NO_MEMORY : UCS_ERR_UNSUPPORTED;
    }

    *view_p = mr;
    return UCS_OK;
}

static void vkrdma_nic_detach(vkrdma_block_t *block, void *view)
{
    vkrdma_verbs.ibv_dereg_mr(view);
}

static void vkrdma_nic_bounce_destroy(vkrdma_block_t *block)
{
    free(block->host);
    free(block);
}

static ucs_status_t vkrdma_nic_alloc_bounce(vkrdma_gpu_t *gpu, size_t size,
                                            vkrdma_block_t **block_p)
{
    static const vkrdma_block_ops_t ops = {
            .destroy = vkrdma_nic_bounce_destroy};
    vkrdma_block_t *block = calloc(1, sizeof(*block));
    void *host;

    if ((block == NULL) || (posix_memalign(&host, getpagesize(), size) != 0)) {
        free(block);
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "no host memory for a bounce buffer of %zu bytes",
                           size);
    }

    vkrdma_block_init(block, &ops, gpu, VKRDMA_KIND_HOST, size,
                      VKRDMA_ENGINE_NIC);
    block->host = host;
    *block_p    = block;
    return UCS_OK;
}

static ucs_status_t vkrdma_nic_channel_open(vkrdma_gpu_t *gpu, void **channel_p)
{
    const vkrdma_verbs_device_t *device = vkrdma_nic_engine_device();
    vkrdma_nic_channel_t *channel;
    int error;

    if (device == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    channel = malloc(sizeof(*channel));
    error   = (channel == NULL) ?
                      ENOMEM :
                      vkrdma_loopback_open(&channel->loopback, device);
    if (error != 0) {
        free(channel);
        return vkrdma_fail(UCS_ERR_IO_ERROR,
                           "%s gives no loopback queue pair (%s): name another "
                           "NIC in UCX_NET_DEVICES",
                           device->super.name, strerror(error));
    }

    channel->gpu = gpu;
    *channel_p   = channel;
    return UCS_OK;
}

static void vkrdma_nic_channel_close(void *arg)
{
    vkrdma_nic_channel_t *channel = arg;

    vkrdma_loopback_close(&channel->loopback);
    free(channel);
}

static vkrdma_loopback_place_t
vkrdma_nic_place(const struct ibv_mr *mr, size_t offset)
{
    return (vkrdma_loopback_place_t){mr, (uintptr_t)mr->addr + offset};
}

static ucs_status_t vkrdma_nic_enqueue(void *arg, const vkrdma_move_t *move)
{
    vkrdma_nic_channel_t *channel = arg;
    int error;

    error = vkrdma_loopback_post(
            &channel->loopback,
            vkrdma_nic_place(move->dst_view, move->dst_offset),
            vkrdma_nic_place(move->src_view, move->src_offset), move->length);
    if (error == 0) {
        return UCS_OK;
    } else if (error == EAGAIN) {
        return UCS_ERR_NO_RESOURCE;
    }

    return vkrdma_fail(UCS_ERR_IO_ERROR, "%s cannot copy %zu bytes: %s",
                       channel->loopback.device->super.name, move->length,
                       strerror(error));
}

static ucs_status_t vkrdma_nic_progress(void *arg, unsigned *count_p)
{
    vkrdma_nic_channel_t *channel = arg;
    const char *failure = vkrdma_loopback_poll(&channel->loopback, count_p);

    if (failure == NULL) {
        return UCS_OK;
    }

    return vkrdma_fail(UCS_ERR_IO_ERROR,
                       "%s failed to copy memory of %s (%s): run vkrdma-info "
                       "--verify",
                       channel->loopback.device->super.name, channel->gpu->name,
                       failure);
}

static const vkrdma_engine_ops_t vkrdma_nic_engine = {
        .counter       = VKRDMA_COUNTER_NIC,
        .cost          = vkrdma_nic_cost,
        .attach        = vkrdma_nic_attach,
        .detach        = vkrdma_nic_detach,
        .alloc_bounce  = vkrdma_nic_alloc_bounce,
        .channel_open  = vkrdma_nic_channel_open,
        .channel_close = vkrdma_nic_channel_close,
        .enqueue       = vkrdma_nic_enqueue,
        .progress      = vkrdma_nic_progress};

VKRDMA_ENGINE_REGISTER(VKRDMA_ENGINE_NIC, &vkrdma_nic_engine)
