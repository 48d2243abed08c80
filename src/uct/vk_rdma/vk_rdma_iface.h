/*
 * The interface, which serves both domains.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_IFACE_H_
#define UCT_VK_RDMA_IFACE_H_

#include "copy/copier.h"
#include "vk_rdma_version.h"

/* The most zero-copy operations in flight; the rest wait as pending. */
#define UCT_VK_RDMA_MAX_OUTSTANDING 1024

/* Both transports have one name, so the address tells them apart. */
typedef struct UCS_S_PACKED {
    uint8_t is_peer;
    uint64_t id;
} uct_vk_rdma_iface_addr_t;

typedef struct uct_vk_rdma_iface {
    uct_base_iface_t super;
    uct_worker_h worker;
    uct_vk_rdma_iface_addr_t addr;
    vkrdma_copier_t copier;
    ucs_list_link_t pending;
    int dispatching;        /* A pending request is being run */
    ucs_status_t unflushed; /* The latest of its endpoints' */
    atomic_int timer_fd;
    atomic_uint alarms; /* Calls of uct_vk_rdma_iface_wake_now() */
    unsigned alarms_seen;
    int armed;
    long nap; /* Nanoseconds to the next wake-up */
} uct_vk_rdma_iface_t;

UCS_CLASS_DECLARE_NAMED_NEW_FUNC(uct_vk_rdma_iface_open, uct_iface_t, uct_md_h,
                                 uct_worker_h, const uct_iface_params_t *,
                                 const uct_iface_config_t *);

int uct_vk_rdma_iface_is_ours(uct_iface_h tl_iface);

ucs_status_t uct_vk_rdma_iface_fence(uct_iface_h tl_iface, unsigned flags);

/* Make the event fd fire soon, as there is work in flight. */
ucs_status_t uct_vk_rdma_iface_wake_later(uct_vk_rdma_iface_t *iface);

/* Make it fire at once, from any thread. */
void uct_vk_rdma_iface_wake_now(uct_vk_rdma_iface_t *iface);

/* Whether an operation could start now, were nothing waiting before it. */
static inline int uct_vk_rdma_iface_has_room(const uct_vk_rdma_iface_t *iface)
{
    return (iface->copier.outstanding < UCT_VK_RDMA_MAX_OUTSTANDING) &&
           !vkrdma_copier_is_held(&iface->copier);
}

ucs_status_t uct_vk_rdma_iface_estimate_perf(uct_iface_h tl_iface,
                                             uct_perf_attr_t *perf_attr);

/* The cost by which UCP ranks the interface when it chooses lanes. */
vkrdma_cost_t uct_vk_rdma_iface_cost(const uct_vk_rdma_iface_t *iface);

#endif
