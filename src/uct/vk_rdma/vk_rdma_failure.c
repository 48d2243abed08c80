/*
 * Failing the endpoint of a peer that has ended, stays stopped or waits for a
 * copy that failed; and the copies whose status UCP drops or cannot take.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_failure.h"

#include "core/arena.h"
#include "vk_rdma_md.h"

#include <ucs/datastruct/callbackq.h>

#include <stdlib.h>

static unsigned uct_vk_rdma_failure_report(void *arg)
{
    uct_vk_rdma_ep_t *ep = arg;
    uct_ep_h tl_ep       = &ep->super.super;

    if (ep->status != UCS_OK) {
        return 0;
    }

    ep->status = ep->failure;
    (void)uct_iface_handle_ep_err(tl_ep->iface, tl_ep, ep->status);
    return 1;
}

/* From any thread. The handler may destroy the endpoint, so it is called from
 * the worker's progress. */
static void
uct_vk_rdma_failure_schedule(uct_vk_rdma_ep_t *ep, ucs_status_t status)
{
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);
    int none                   = UCS_OK;

    if (atomic_compare_exchange_strong(&ep->failure, &none, status)) {
        ucs_callbackq_add_oneshot(&iface->worker->progress_q, ep,
                                  uct_vk_rdma_failure_report, ep);
        uct_vk_rdma_iface_wake_now(iface);
    }
}

static void uct_vk_rdma_failure_stopped(vkrdma_stop_watch_t *watch)
{
    vkrdma_error("process %u has stayed stopped, so its endpoint fails: raise "
                 "UCX_VK_RDMA_STOP_TIMEOUT to wait for it",
                 watch->process.pid);
    uct_vk_rdma_failure_schedule(ucs_container_of(watch, uct_vk_rdma_ep_t,
                                                  watch),
                                 UCS_ERR_ENDPOINT_TIMEOUT);
}

void uct_vk_rdma_failure_init(uct_vk_rdma_ep_t *ep)
{
    uct_md_h md = uct_vk_rdma_ep_iface(ep)->super.md;

    ep->status        = UCS_OK;
    ep->failure       = UCS_OK;
    ep->watch.process = ep->remote.process;
    ep->watch.always  = &ucs_derived_of(md, uct_vk_rdma_md_t)->watches;
    ep->watch.expired = uct_vk_rdma_failure_stopped;
    vkrdma_stop_watch_add(&ep->watch);
}

static int uct_vk_rdma_failure_match(const ucs_callbackq_elem_t *elem, void *ep)
{
    return (elem->cb == uct_vk_rdma_failure_report) && (elem->arg == ep);
}

void uct_vk_rdma_failure_cleanup(uct_vk_rdma_ep_t *ep)
{
    vkrdma_stop_watch_remove(&ep->watch);
    vkrdma_copier_disown(&uct_vk_rdma_ep_iface(ep)->copier, ep);
    ucs_callbackq_remove_oneshot(&uct_vk_rdma_ep_iface(ep)->worker->progress_q,
                                 ep, uct_vk_rdma_failure_match, ep);
}

/*
 * UCP aborts if a short staging copy fails, but takes a pipelined one for done,
 * and would complete the request with whatever bytes the fragment held. No
 * transport can fail that request. So a copy that cannot be made ends the
 * process, as the short one does.
 */
static void uct_vk_rdma_failure_check_heard(void *cookie, ucs_status_t status)
{
    if (uct_vk_rdma_cookie_is_unheard(cookie)) {
        vkrdma_error("a staging copy failed (%s), and UCP would deliver wrong "
                     "bytes instead of an error: ending the process",
                     ucs_status_string(status));
        ucs_log_flush();
        abort();
    }
}

/* Nobody can read those bytes, and UCP would abort if it heard of the failure.
 * The pieces of one message are reported once. */
int uct_vk_rdma_failure_drop(uct_vk_rdma_iface_t *iface, uint64_t address,
                             size_t length)
{
    if (!vkrdma_arena_was_freed((const void *)address, length)) {
        return 0;
    }

    if (address != iface->dropped_end) {
        vkrdma_error("the bytes that arrive for %p are dropped: keep a buffer "
                     "until its receives, and its peers' puts, have completed",
                     (void *)address);
    }

    iface->dropped_end = address + length;
    return 1;
}

ucs_status_t uct_vk_rdma_failure_refuse(uct_vk_rdma_ep_t *ep, int is_put,
                                        const vkrdma_copier_params_t *params,
                                        ucs_status_t status)
{
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);
    void *cookie               = params->cookie;

    /* A peer that has revoked its key wants no bytes, and UCP does hear of a
     * get that is refused at once. */
    if (!iface->addr.is_peer || vkrdma_is_driver_failure(status)) {
        uct_vk_rdma_failure_check_heard(cookie, status);
    }

    if ((params->owner != NULL) ||
        (iface->addr.is_peer && (status == UCS_ERR_CONNECTION_RESET))) {
        uct_vk_rdma_failure_schedule(ep, status);
    }

    if (UCT_VK_RDMA_REFUSED_GET_ABORTS && !is_put && (cookie != NULL) &&
        (cookie != VKRDMA_COPIER_UNWATCHED) &&
        !uct_vk_rdma_cookie_is_unheard(cookie)) {
        return vkrdma_copier_mark(&iface->copier, cookie, status);
    }

    return status;
}

void uct_vk_rdma_failure_complete(void *cookie, void *owner,
                                  ucs_status_t status)
{
    if (ucs_unlikely(status != UCS_OK)) {
        uct_vk_rdma_failure_check_heard(cookie, status);
        if (owner != NULL) {
            uct_vk_rdma_failure_schedule(owner, status);
        }
    }

    uct_vk_rdma_complete((void *)((uintptr_t)cookie &
                                  ~(uintptr_t)UCT_VK_RDMA_COOKIE_UNHEARD),
                         status);
}
