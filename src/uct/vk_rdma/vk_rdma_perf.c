/*
 * The costs from which UCP chooses protocols. They follow the measurements of
 * the GPU in use.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/config.h"
#include "copy/tune.h"
#include "mem/driver.h"
#include "nic/route.h"
#include "vk_rdma_state.h"
#include "vk_rdma_types.h"

/* UCP takes one straight line for an operation, but the engine changes with the
 * size. The line is made true here, about where UCP has to decide. */
#define UCT_VK_RDMA_DECISIVE_SIZE 3072

/* CUDA reaches pageable memory by a CPU copy. Rated as fast as the link, it
 * would make UCP send host buffers to each other by way of the GPU. */
#define UCT_VK_RDMA_PAGEABLE_BANDWIDTH 5e9

/* Without a window, each of UCP's 8 KiB fragments takes a blocking copy. */
#define UCT_VK_RDMA_CUDA_SHORT_BANDWIDTH 800e6

/* The CPU's share of a zero-copy operation */
#define UCT_VK_RDMA_POST_OVERHEAD 200e-9

/* UCP counts the copies of an eager message as free while they outrun the NIC,
 * and would then copy messages of any size. So beside a NIC they are rated
 * slower than any is. */
#define UCT_VK_RDMA_EAGER_BANDWIDTH 400e6

/* UCP rates a NIC at 1.9 GB/s or more for a GPU behind another root port, and
 * would rather stage than take that. Beside a NIC, routable memory is therefore
 * staged at less. Between sockets UCP expects 220 MB/s, and does stage. */
#define UCT_VK_RDMA_BYPASS_BANDWIDTH 1e9

/* It serves for CUDA memory too. One type covers memory with and without a
 * window, and without one UCP's 8 KiB fragments move at about the same rate. */
static vkrdma_cost_t uct_vk_rdma_cost_short(int is_get)
{
    const vkrdma_tuning_t *tuning = vkrdma_tune_current();
    vkrdma_cost_t cost = is_get ? tuning->window_read : tuning->window_write;

    if (!(vkrdma_config.engines & VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)) ||
        ((is_get ? tuning->window_read_max : tuning->window_write_max) == 0)) {
        cost = tuning->queue_host;
    }

    if (vkrdma_route_have_nic()) {
        cost.bandwidth = ucs_min(cost.bandwidth, UCT_VK_RDMA_EAGER_BANDWIDTH);
    }
    return cost;
}

static vkrdma_cost_t uct_vk_rdma_cost_zcopy(int is_peer)
{
    const vkrdma_tuning_t *tuning = vkrdma_tune_current();
    vkrdma_cost_t read, cost = tuning->queue_device;

    if ((vkrdma_config.engines & VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)) &&
        (tuning->window_read_max == SIZE_MAX)) {
        return tuning->window_read;
    } else if (!is_peer) {
        return tuning->queue_host;
    }

    /* Noise in the measurements must not make staging look the faster way. Nor
     * must UCP's count: it takes a get's latency three times, as on a network,
     * and that of the two staging copies once each. */
    cost.latency   = ucs_min(cost.latency, tuning->queue_host.latency / 2);
    cost.bandwidth = ucs_max(cost.bandwidth, tuning->queue_host.bandwidth);

    read         = uct_vk_rdma_cost_short(1);
    cost.latency = ucs_min(cost.latency,
                           read.latency + (UCT_VK_RDMA_DECISIVE_SIZE /
                                           read.bandwidth));

    /* Rated by the queue alone, large copies would be striped with a NIC. */
    if ((vkrdma_config.engines & VKRDMA_BIT(VKRDMA_ENGINE_STREAM)) &&
        (vkrdma_drivers[VKRDMA_DRIVER_CUDA] != NULL) &&
        vkrdma_drivers[VKRDMA_DRIVER_CUDA]->is_present()) {
        cost.bandwidth *= VKRDMA_STREAM_GAIN;
    }
    return cost;
}

static int uct_vk_rdma_peers_share_the_gpu(void)
{
    vkrdma_gpu_t *const *gpus;

    return uct_vk_rdma_cuda_in_use() &&
           (vkrdma_drivers[VKRDMA_DRIVER_CUDA]->list_gpus(&gpus) == 1);
}

/* Correct the cost of staging for CUDA's two types. Managed stands for all
 * memory with no handle, and so with no window. */
static void uct_vk_rdma_cost_cuda(uint64_t types, int is_short,
                                  vkrdma_cost_t *cost, double *overhead_p)
{
    /* The lines cross at about one eager fragment. */
    static const vkrdma_cost_t eager = {9e-6, 12e9}, fragment = {9e-6, 50e9};
    const uint64_t host    = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    const uint64_t cuda    = UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    const uint64_t managed = UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED);

    if (types == (host | cuda)) {
        cost->bandwidth = ucs_min(cost->bandwidth,
                                  is_short ? UCT_VK_RDMA_CUDA_SHORT_BANDWIDTH :
                                             UCT_VK_RDMA_PAGEABLE_BANDWIDTH);
    } else if ((types == (host | managed)) && !vkrdma_route_have_nic()) {
        /* A direct copy from a peer must still win, on a slow GPU too. */
        *cost           = is_short ? eager : fragment;
        cost->bandwidth = ucs_min(cost->bandwidth,
                                  uct_vk_rdma_cost_zcopy(1).bandwidth / 2);
    } else if (types == (cuda | managed)) {
        *cost = uct_vk_rdma_cost_zcopy(1);
        if (uct_vk_rdma_peers_share_the_gpu()) {
            /* A message waits for several switches, whatever its size. UCP
             * charges the larger of these for each fragment, and the other
             * once. */
            cost->latency = VKRDMA_CONTEXT_SWITCH;
            *overhead_p   = VKRDMA_CONTEXT_SWITCH;
        }
    }
}

vkrdma_cost_t uct_vk_rdma_iface_cost(const uct_vk_rdma_iface_t *iface)
{
    const vkrdma_tuning_t *tuning = vkrdma_tune_guess();

    /* Fixed, since UCP reads it before any GPU is open and peers compare it. */
    return iface->addr.is_peer ?
                   (vkrdma_cost_t){tuning->window_read.latency,
                                   tuning->queue_device.bandwidth *
                                           VKRDMA_STREAM_GAIN} :
                   (vkrdma_cost_t){tuning->window_read.latency,
                                   tuning->queue_host.bandwidth};
}

static uint64_t uct_vk_rdma_perf_types(const uct_perf_attr_t *attr)
{
    return ((attr->field_mask & UCT_PERF_ATTR_FIELD_LOCAL_MEMORY_TYPE) ?
                    UCS_BIT(attr->local_memory_type) :
                    0) |
           ((attr->field_mask & UCT_PERF_ATTR_FIELD_REMOTE_MEMORY_TYPE) ?
                    UCS_BIT(attr->remote_memory_type) :
                    0);
}

/* UCP would also stage Vulkan memory through fragments of CUDA memory, which
 * reach no peer that the buffer itself does not. */
static int
uct_vk_rdma_perf_is_refused(const uct_vk_rdma_iface_t *iface, uint64_t types)
{
    return (types & uct_vk_rdma_types.invalid_bit) ||
           (!iface->addr.is_peer && (types == (UCS_BIT(vkrdma_config.mem_type) |
                                               UCS_BIT(UCS_MEMORY_TYPE_CUDA))));
}

ucs_status_t
uct_vk_rdma_iface_estimate_perf(uct_iface_h tl_iface, uct_perf_attr_t *attr)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);
    uct_ep_operation_t op = (attr->field_mask & UCT_PERF_ATTR_FIELD_OPERATION) ?
                                    attr->operation :
                                    UCT_EP_OP_LAST;
    uint64_t types        = uct_vk_rdma_perf_types(attr);
    int is_short = (op == UCT_EP_OP_GET_SHORT) || (op == UCT_EP_OP_PUT_SHORT);
    double overhead = UCT_VK_RDMA_POST_OVERHEAD;
    uct_ppn_bandwidth_t bandwidth;
    ucs_status_t status;
    vkrdma_cost_t cost;

    if (uct_vk_rdma_perf_is_refused(iface, types)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_base_iface_estimate_perf(tl_iface, attr);
    if (status != UCS_OK) {
        return status;
    }

    if (!is_short) {
        cost = uct_vk_rdma_cost_zcopy(iface->addr.is_peer);
    } else {
        cost = uct_vk_rdma_cost_short(op == UCT_EP_OP_GET_SHORT);
    }

    if (!iface->addr.is_peer) {
        uct_vk_rdma_cost_cuda(types, is_short, &cost, &overhead);
        if ((types & uct_vk_rdma_types.routable) &&
            (types & UCS_BIT(UCS_MEMORY_TYPE_HOST)) &&
            vkrdma_route_have_nic()) {
            cost.bandwidth = ucs_min(cost.bandwidth,
                                     UCT_VK_RDMA_BYPASS_BANDWIDTH);
        }
    }

    /* A short operation blocks, so all of its fixed cost is the CPU's. */
    if (attr->field_mask & UCT_PERF_ATTR_FIELD_SEND_PRE_OVERHEAD) {
        attr->send_pre_overhead = is_short ? cost.latency : overhead;
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_LATENCY) {
        attr->latency = ucs_linear_func_make(is_short ? 0 : cost.latency, 0);
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_RECV_OVERHEAD) {
        attr->recv_overhead = 0;
    }

    bandwidth = (uct_ppn_bandwidth_t){.dedicated = cost.bandwidth};
    if (attr->field_mask & UCT_PERF_ATTR_FIELD_BANDWIDTH) {
        attr->bandwidth = bandwidth;
    }
    UCT_VK_RDMA_SET_PATH_BANDWIDTH(attr, bandwidth)
    return UCS_OK;
}
