/*
 * The state of an interface, which serves either domain, and of its endpoints.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_STATE_H_
#define UCT_VK_RDMA_STATE_H_

#include "copy/copier.h"
#include "vk_rdma_version.h"
#include "vk_rdma_wakeup.h"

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
    ucs_arbiter_t arbiter;     /* Of the endpoints that have pending requests */
    ucs_status_t flush_status; /* The latest of its endpoints' */
    uct_vk_rdma_wakeup_t wakeup;
} uct_vk_rdma_iface_t;

typedef struct uct_vk_rdma_ep {
    uct_base_ep_t super;
    uct_vk_rdma_iface_addr_t remote;
    ucs_arbiter_group_t pending;
    int dispatching;      /* The first of those requests is being run */
    ucs_status_t status;  /* Once it has failed, what each operation returns */
    ucs_status_t failure; /* What "status" is about to become */
    ucs_status_t flush_status; /* A copy's failure, for its next flush */
} uct_vk_rdma_ep_t;

static inline uct_vk_rdma_iface_t *
uct_vk_rdma_ep_iface(const uct_vk_rdma_ep_t *ep)
{
    return ucs_derived_of(ep->super.super.iface, uct_vk_rdma_iface_t);
}

/* In vk_rdma_perf.c, as is the next. */
ucs_status_t uct_vk_rdma_iface_estimate_perf(uct_iface_h tl_iface,
                                             uct_perf_attr_t *perf_attr);

/* The cost by which UCP ranks the interface when it chooses lanes. */
vkrdma_cost_t uct_vk_rdma_iface_cost(const uct_vk_rdma_iface_t *iface);

#endif
