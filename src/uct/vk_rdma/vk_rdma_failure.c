/*
 * One rule for a copy that cannot be made: the request fails where UCP has a
 * way to say so, and otherwise the process ends.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_failure.h"

#include "base/job.h"
#include "vk_rdma_md.h"

#include <ucs/datastruct/callbackq.h>

#include <stdlib.h>

static int uct_vk_rdma_cookie_ignores_status(const void *cookie)
{
    return ((uintptr_t)cookie & UCT_VK_RDMA_COOKIE_STATUS_IGNORED) != 0;
}

static unsigned uct_vk_rdma_failure_report(void *arg)
{
    uct_vk_rdma_ep_t *ep = arg;
    uct_ep_h tl_ep       = &ep->super.super;

    if (ep->status != UCS_OK) {
        return 0;
    }

    ep->status = ep->failure;
    vkrdma_log(uct_vk_rdma_ep_iface(ep)->super.config.failure_level,
               "endpoint %p has failed: %s", ep, ucs_status_string(ep->status));
    (void)uct_iface_handle_ep_err(tl_ep->iface, tl_ep, ep->status);
    return 1;
}

/* The handler may destroy the endpoint, so it is called from the worker's
 * progress. */
static void
uct_vk_rdma_failure_schedule(uct_vk_rdma_ep_t *ep, ucs_status_t status)
{
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);

    vkrdma_assert(UCS_STATUS_IS_ERR(status));
    if (ep->failure == UCS_OK) {
        ep->failure = status;
        ucs_callbackq_add_oneshot(&iface->worker->progress_q, ep,
                                  uct_vk_rdma_failure_report, ep);
        uct_vk_rdma_wakeup_now(&iface->wakeup);
    }
}

static int uct_vk_rdma_failure_match(const ucs_callbackq_elem_t *elem, void *ep)
{
    return (elem->cb == uct_vk_rdma_failure_report) && (elem->arg == ep);
}

void uct_vk_rdma_failure_cleanup(uct_vk_rdma_ep_t *ep)
{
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
static void
uct_vk_rdma_failure_abort_if_ignored(void *cookie, ucs_status_t status)
{
    if (uct_vk_rdma_cookie_ignores_status(cookie)) {
        vkrdma_error("a staging copy failed (%s), and UCP would deliver wrong "
                     "bytes instead of an error: ending the process",
                     ucs_status_string(status));
        ucs_log_flush();
        abort();
    }
}

ucs_status_t uct_vk_rdma_failure_refuse(uct_vk_rdma_ep_t *ep, int is_put,
                                        int peer_waits, void *cookie,
                                        ucs_status_t status)
{
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);
    int fails_ep               = peer_waits || (iface->addr.is_peer &&
                                  (status == UCS_ERR_CONNECTION_RESET));

    /* UCP does hear of a get from a peer that is refused at once. And a peer
     * that has ended, or has given its request up, wants no bytes. */
    if (!iface->addr.is_peer || vkrdma_is_driver_failure(status) ||
        (is_put && !fails_ep)) {
        uct_vk_rdma_failure_abort_if_ignored(cookie, status);
    }

    if (fails_ep) {
        uct_vk_rdma_failure_schedule(ep, status);
    }

    if (UCT_VK_RDMA_REFUSED_GET_ABORTS && !is_put && (cookie != NULL) &&
        (cookie != VKRDMA_COPIER_UNREPORTED) &&
        !uct_vk_rdma_cookie_ignores_status(cookie)) {
        return vkrdma_copier_mark(&iface->copier, cookie,
                                  (iface->addr.is_peer && !fails_ep) ? ep :
                                                                       NULL,
                                  status);
    }

    return status;
}

ucs_status_t uct_vk_rdma_failure_flush(uct_vk_rdma_ep_t *ep)
{
    ucs_status_t status = ep->flush_status;

    if (ucs_unlikely(status != UCS_OK)) {
        ep->flush_status                       = UCS_OK;
        uct_vk_rdma_ep_iface(ep)->flush_status = UCS_OK;
    }
    return status;
}

/* A program that does not keep its requests, as MPI_Get and MPI_Put do not,
 * learns of a late failure only from its next flush. */
void uct_vk_rdma_failure_complete(void *cookie, void *owner,
                                  ucs_status_t status)
{
    uintptr_t flags      = (uintptr_t)cookie & UCT_VK_RDMA_COOKIE_FLAGS;
    uct_vk_rdma_ep_t *ep = owner;

    vkrdma_assert((status != UCS_INPROGRESS) && ((uintptr_t)cookie != flags));
    if (flags & UCT_VK_RDMA_COOKIE_FLUSH) {
        if ((ep != NULL) && (status == UCS_OK)) {
            status = uct_vk_rdma_failure_flush(ep);
        }
    } else if (ucs_unlikely(status != UCS_OK)) {
        uct_vk_rdma_failure_abort_if_ignored(cookie, status);
        if ((ep != NULL) && (flags & UCT_VK_RDMA_COOKIE_PEER_WAITS)) {
            uct_vk_rdma_failure_schedule(ep, status);
        } else if (ep != NULL) {
            ep->flush_status = uct_vk_rdma_ep_iface(ep)->flush_status = status;
            ++vkrdma_job_late_failures;
        }
    }

    uct_vk_rdma_complete((void *)((uintptr_t)cookie - flags), status);
}
