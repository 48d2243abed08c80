/*
 * Registering a buffer of our own to see where it goes. The kernel's drivers
 * for AMD and Intel GPUs do not refuse a NIC that cannot reach video memory.
 * They move the buffer to system memory, and the registration succeeds.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/probe.h"

#include "mem/driver.h"
#include "nic/placement.h"

#include <ucs/sys/sock.h>

#include <errno.h>

#define VKRDMA_PROBE_SIZE (2 * UCS_MBYTE)

/* The kernel tells only the totals of the process, which the application's
 * threads may change meanwhile, and their work on the GPU may bring a probe
 * back. So a result counts once this many probes have had it. */
#define VKRDMA_PROBE_VOTES 2

/* One probe would disturb another. */
static vkrdma_lock_t vkrdma_probe_lock = VKRDMA_LOCK(PROBE);

static vkrdma_probe_result_t vkrdma_probe_results[VKRDMA_GPU_MAX]
                                                 [VKRDMA_NIC_MAX];

/* Register a new probe, and read the placement while it exists. */
static ucs_status_t
vkrdma_probe_register(vkrdma_gpu_t *gpu, const vkrdma_nic_t *nic,
                      vkrdma_placement_t *placement, int *error_p)
{
    vkrdma_block_t *probe;
    vkrdma_offer_t offer;
    ucs_status_t status;

    status = vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->alloc_probe(
            gpu, VKRDMA_PROBE_SIZE, &probe);
    if (status != UCS_OK) {
        *error_p = (status == UCS_ERR_EXCEEDS_LIMIT) ? EMFILE : ENOMEM;
        return status;
    }

    *error_p = (vkrdma_route_offer(probe, VKRDMA_ROUTE_VULKAN_DMABUF, 0,
                                   VKRDMA_PROBE_SIZE, &offer) == NULL) ?
                       vkrdma_nic_ops->try_register(nic, &offer) :
                       EMFILE;

    /* A move outlasts the registration, until the GPU next uses the buffer */
    status = (*error_p == 0) ? vkrdma_placement_read(gpu, placement) :
                               UCS_ERR_IO_ERROR;
    ucs_close_fd(&offer.fd);
    vkrdma_block_put(probe);
    return status;
}

static vkrdma_probe_result_t
vkrdma_probe_once(vkrdma_gpu_t *gpu, const vkrdma_nic_t *nic, int *error_p)
{
    const size_t half = VKRDMA_PROBE_SIZE / 2;
    vkrdma_placement_t before, after;
    ucs_status_t status;

    *error_p = 0;
    status   = vkrdma_placement_read(gpu, &before);
    if (status == UCS_ERR_UNSUPPORTED) {
        return VKRDMA_PROBE_UNTOLD;
    } else if (status == UCS_OK) {
        status = vkrdma_probe_register(gpu, nic, &after, error_p);
    }

    if (status != UCS_OK) {
        *error_p = (*error_p != 0) ? *error_p : EMFILE;
        return VKRDMA_PROBE_FAILED;
    }

    vkrdma_debug(
            "%s on %s: video memory went from %zu to %zu bytes, and system "
            "memory from %zu to %zu",
            nic->name, gpu->name, before.video, after.video, before.system,
            after.system);
    return ((after.video >= (before.video + half)) &&
            (after.system < (before.system + half))) ?
                   VKRDMA_PROBE_STAYS :
                   VKRDMA_PROBE_MOVES;
}

static vkrdma_probe_result_t
vkrdma_probe_repeat(vkrdma_gpu_t *gpu, const vkrdma_nic_t *nic, int *error_p)
{
    unsigned votes[VKRDMA_PROBE_LAST] = {0};
    vkrdma_probe_result_t result;

    do {
        result = vkrdma_probe_once(gpu, nic, error_p);
    } while ((result != VKRDMA_PROBE_FAILED) &&
             (++votes[result] < VKRDMA_PROBE_VOTES));

    return result;
}

vkrdma_probe_result_t
vkrdma_probe(const vkrdma_block_t *block, const vkrdma_nic_t *nic, int *error_p)
{
    vkrdma_probe_result_t *known, result;
    unsigned index = 0;

    if ((block->kind != VKRDMA_KIND_VULKAN) ||
        !vkrdma_drivers[VKRDMA_DRIVER_VULKAN]->may_move(block)) {
        return VKRDMA_PROBE_STAYS;
    }

    while (vkrdma_nic_at(index) != nic) {
        ++index;
    }

    known = &vkrdma_probe_results[block->gpu->index][index];
    vkrdma_lock(&vkrdma_probe_lock);
    if (*known == VKRDMA_PROBE_FAILED) {
        *known = vkrdma_probe_repeat(block->gpu, nic, error_p);
    }
    result = *known;
    vkrdma_unlock(&vkrdma_probe_lock);
    return result;
}
