/*
 * Capabilities, addresses and progress.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_iface.h"

#include "vk_rdma_ep.h"
#include "vk_rdma_failure.h"
#include "vk_rdma_md.h"

#include <ucs/sys/uid.h>

#include <limits.h>
#include <sys/random.h>
#include <unistd.h>

static ucs_status_t
uct_vk_rdma_iface_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);
    vkrdma_cost_t cost         = uct_vk_rdma_iface_cost(iface);

    uct_base_iface_query(&iface->super, attr);
    attr->device_addr_len = sizeof(uint64_t);
    attr->iface_addr_len  = sizeof(iface->addr);
    attr->cap.flags       = UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                      UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_ZCOPY |
                      UCT_IFACE_FLAG_GET_SHORT | UCT_IFACE_FLAG_GET_ZCOPY |
                      UCT_IFACE_FLAG_PENDING |
                      UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE;

    /* It reaches no other node, but so it stands in the addresses that are
     * meant for them too, and shows that this process has the plugin. */
    if (!iface->addr.is_peer) {
        attr->cap.flags |= UCT_IFACE_FLAG_INTER_NODE;
    }

    /* Nothing is ever received, but UCP asks for that event all the same. */
    attr->cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                            UCT_IFACE_FLAG_EVENT_RECV | UCT_IFACE_FLAG_EVENT_FD;

    attr->cap.put.max_short = attr->cap.get.max_short = UINT_MAX;
    attr->cap.put.max_zcopy = attr->cap.get.max_zcopy = SIZE_MAX;
    attr->cap.put.max_iov = attr->cap.get.max_iov = 1;
    attr->cap.put.opt_zcopy_align = attr->cap.get.opt_zcopy_align = 1;
    attr->cap.put.align_mtu = attr->cap.get.align_mtu = 1;
    attr->cap.am.opt_zcopy_align = attr->cap.am.align_mtu = 1;

    attr->latency             = ucs_linear_func_make(cost.latency, 0);
    attr->bandwidth.dedicated = cost.bandwidth;
    attr->overhead            = 100e-9;
    return UCS_OK;
}

int uct_vk_rdma_iface_is_ours(uct_iface_h tl_iface)
{
    return tl_iface->ops.iface_query == uct_vk_rdma_iface_query;
}

static ucs_status_t
uct_vk_rdma_iface_get_device_address(uct_iface_h tl_iface,
                                     uct_device_addr_t *addr)
{
    uint64_t node = ucs_get_system_id();

    memcpy(addr, &node, sizeof(node));
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_iface_get_address(uct_iface_h tl_iface, uct_iface_addr_t *addr)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);

    memcpy(addr, &iface->addr, sizeof(iface->addr));
    return UCS_OK;
}

/* A copy interface reaches only itself, and a peer interface all but itself, so
 * that UCP never stages through the peer domain. Whether fds can pass is found
 * out later, key by key. */
static int
uct_vk_rdma_iface_is_reachable(uct_iface_h tl_iface,
                               const uct_iface_is_reachable_params_t *params)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);
    uint64_t node              = ucs_get_system_id();
    uct_vk_rdma_iface_addr_t addr;

    if (!uct_iface_is_reachable_params_addrs_valid(params) ||
        (params->iface_addr == NULL) || (params->device_addr == NULL)) {
        return 0;
    }

    memcpy(&addr, params->iface_addr, sizeof(addr));
    if ((memcmp(params->device_addr, &node, sizeof(node)) != 0) ||
        (addr.is_peer != iface->addr.is_peer) ||
        ((addr.id != iface->addr.id) != addr.is_peer)) {
        uct_iface_fill_info_str_buf(params, iface->addr.is_peer ?
                                                    "not a peer on this node" :
                                                    "not this interface");
        return 0;
    }
    return 1;
}

static unsigned uct_vk_rdma_iface_progress(uct_iface_h tl_iface)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);
    unsigned count;

    if (ucs_likely(vkrdma_copier_is_idle(&iface->copier) &&
                   ucs_arbiter_is_empty(&iface->arbiter))) {
        return 0;
    }

    count = vkrdma_copier_progress(&iface->copier);
    ucs_arbiter_dispatch(&iface->arbiter, 1, uct_vk_rdma_ep_dispatch, &count);
    if (count != 0) {
        iface->wakeup.interval_ns = UCT_VK_RDMA_WAKEUP_MIN_NS;
    }
    return count;
}

static ucs_status_t uct_vk_rdma_iface_flush(uct_iface_h tl_iface,
                                            unsigned flags,
                                            uct_completion_t *comp)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);
    ucs_status_t status = vkrdma_copier_flush(&iface->copier, comp, NULL);

    UCS_STATS_UPDATE_COUNTER(iface->super.stats,
                             (status == UCS_INPROGRESS) ?
                                     UCT_IFACE_STAT_FLUSH_WAIT :
                                     UCT_IFACE_STAT_FLUSH,
                             1);
    if (status == UCS_OK) {
        status              = iface->flush_status;
        iface->flush_status = UCS_OK;
    }
    return status;
}

static ucs_status_t
uct_vk_rdma_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);

    UCS_STATS_UPDATE_COUNTER(iface->super.stats, UCT_IFACE_STAT_FENCE, 1);
    vkrdma_copier_fence(&iface->copier);
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_iface_event_fd_get(uct_iface_h tl_iface, int *fd_p)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);
    ucs_status_t status        = uct_vk_rdma_wakeup_open(&iface->wakeup);

    if (status == UCS_OK) {
        *fd_p = iface->wakeup.fd;
    }
    return status;
}

static ucs_status_t
uct_vk_rdma_iface_event_arm(uct_iface_h tl_iface, unsigned events)
{
    uct_vk_rdma_iface_t *iface = ucs_derived_of(tl_iface, uct_vk_rdma_iface_t);

    return uct_vk_rdma_wakeup_arm(&iface->wakeup,
                                  (iface->copier.outstanding != 0) ||
                                          !ucs_arbiter_is_empty(
                                                  &iface->arbiter));
}

static UCS_CLASS_DECLARE_DELETE_FUNC(uct_vk_rdma_iface_t, uct_iface_t);

static uct_iface_ops_t uct_vk_rdma_iface_ops = {
        .ep_put_short           = uct_vk_rdma_ep_put_short,
        .ep_put_zcopy           = uct_vk_rdma_ep_put_zcopy,
        .ep_get_short           = uct_vk_rdma_ep_get_short,
        .ep_get_zcopy           = uct_vk_rdma_ep_get_zcopy,
        .ep_pending_add         = uct_vk_rdma_ep_pending_add,
        .ep_pending_purge       = uct_vk_rdma_ep_pending_purge,
        .ep_flush               = uct_vk_rdma_ep_flush,
        .ep_fence               = uct_vk_rdma_ep_fence,
        .ep_create              = UCS_CLASS_NEW_FUNC_NAME(uct_vk_rdma_ep_t),
        .ep_destroy             = UCS_CLASS_DELETE_FUNC_NAME(uct_vk_rdma_ep_t),
        .iface_flush            = uct_vk_rdma_iface_flush,
        .iface_fence            = uct_vk_rdma_iface_fence,
        .iface_progress_enable  = uct_base_iface_progress_enable,
        .iface_progress_disable = uct_base_iface_progress_disable,
        .iface_progress         = uct_vk_rdma_iface_progress,
        .iface_event_fd_get     = uct_vk_rdma_iface_event_fd_get,
        .iface_event_arm        = uct_vk_rdma_iface_event_arm,
        .iface_close = UCS_CLASS_DELETE_FUNC_NAME(uct_vk_rdma_iface_t),
        .iface_query = uct_vk_rdma_iface_query,
        .iface_get_device_address = uct_vk_rdma_iface_get_device_address,
        .iface_get_address        = uct_vk_rdma_iface_get_address,
        .iface_is_reachable       = uct_base_iface_is_reachable,
        UCT_VK_RDMA_UNSUPPORTED(uct_iface_ops_t, ep_check),
};

static uct_iface_internal_ops_t uct_vk_rdma_iface_internal_ops = {
        .iface_estimate_perf   = uct_vk_rdma_iface_estimate_perf,
        .iface_is_reachable_v2 = uct_vk_rdma_iface_is_reachable,
        .ep_is_connected       = uct_vk_rdma_ep_is_connected,
        UCT_VK_RDMA_STUB(uct_iface_internal_ops_t, iface_vfs_refresh,
                         ucs_empty_function),
        UCT_VK_RDMA_NO_IFACE_OP(ep_query),
        UCT_VK_RDMA_NO_IFACE_OP(ep_invalidate),
        UCT_VK_RDMA_NO_IFACE_OP(ep_connect_to_ep_v2),
        UCT_VK_RDMA_IFACE_EXTRA_OPS};

static UCS_CLASS_INIT_FUNC(uct_vk_rdma_iface_t, uct_md_h md,
                           uct_worker_h worker,
                           const uct_iface_params_t *params,
                           const uct_iface_config_t *config)
{
    uint64_t id;

    UCS_CLASS_CALL_SUPER_INIT(uct_base_iface_t, &uct_vk_rdma_iface_ops,
                              &uct_vk_rdma_iface_internal_ops, md, worker,
                              params,
                              config UCS_STATS_ARG(
                                      (params->field_mask &
                                       UCT_IFACE_PARAM_FIELD_STATS_ROOT) ?
                                              params->stats_root :
                                              NULL) UCS_STATS_ARG("vk_rdma"));

    /* Not from the pid, which containers share. */
    if (getrandom(&id, sizeof(id), 0) != sizeof(id)) {
        return vkrdma_fail(UCS_ERR_IO_ERROR, "getrandom failed: %m");
    }

    self->addr.is_peer = (md->component == &uct_vk_rdma_peer_component);
    self->addr.id      = id;
    self->worker       = worker;
    self->flush_status = UCS_OK;
    self->wakeup =
            (uct_vk_rdma_wakeup_t){.fd          = -1,
                                   .interval_ns = UCT_VK_RDMA_WAKEUP_MIN_NS};
    ucs_arbiter_init(&self->arbiter);
    vkrdma_copier_init(&self->copier, uct_vk_rdma_failure_complete);
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_vk_rdma_iface_t)
{
    uct_base_iface_progress_disable(&self->super.super,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    vkrdma_copier_cleanup(&self->copier);
    if (self->wakeup.fd >= 0) {
        close(self->wakeup.fd);
    }
}

UCS_CLASS_DEFINE(uct_vk_rdma_iface_t, uct_base_iface_t);

static UCS_CLASS_DEFINE_DELETE_FUNC(uct_vk_rdma_iface_t, uct_iface_t);

UCS_CLASS_DEFINE_NAMED_NEW_FUNC(uct_vk_rdma_iface_open, uct_vk_rdma_iface_t,
                                uct_iface_t, uct_md_h, uct_worker_h,
                                const uct_iface_params_t *,
                                const uct_iface_config_t *);
