/*
 * Put, get, flush, fence and the pending queue. All endpoints of an interface
 * share its copier, so flushing or fencing one does so for all.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_ep.h"

#include "share/remote.h"
#include "vk_rdma_claim.h"
#include "vk_rdma_failure.h"
#include "vk_rdma_md.h"
#include "vk_rdma_memh.h"
#include "vk_rdma_stamp.h"

/* The most zero-copy operations in flight; the rest wait as pending. */
#define UCT_VK_RDMA_MAX_OUTSTANDING 1024

typedef struct {
    uct_pending_purge_callback_t cb;
    void *arg;
} uct_vk_rdma_purge_t;

static uct_vk_rdma_ep_t *uct_vk_rdma_ep(uct_ep_h tl_ep)
{
    return ucs_derived_of(tl_ep, uct_vk_rdma_ep_t);
}

/* Whether an operation could start now, were nothing waiting before it. */
static int uct_vk_rdma_iface_has_room(const uct_vk_rdma_iface_t *iface)
{
    return (iface->copier.outstanding < UCT_VK_RDMA_MAX_OUTSTANDING) &&
           !vkrdma_copier_is_held(&iface->copier);
}

/* Whether earlier requests of the endpoint wait, and must not be overtaken. */
static int uct_vk_rdma_ep_must_queue(uct_vk_rdma_ep_t *ep)
{
    return !ucs_arbiter_group_is_empty(&ep->pending) && !ep->dispatching;
}

static int uct_vk_rdma_ep_has_room(uct_vk_rdma_ep_t *ep)
{
    return uct_vk_rdma_iface_has_room(uct_vk_rdma_ep_iface(ep)) &&
           !uct_vk_rdma_ep_must_queue(ep);
}

/* UCS_OK if an operation can start now. */
static ucs_status_t uct_vk_rdma_ep_admit(uct_vk_rdma_ep_t *ep)
{
    if ((ep->status != UCS_OK) || uct_vk_rdma_ep_has_room(ep)) {
        return ep->status;
    }

    UCS_STATS_UPDATE_COUNTER(ep->super.stats, UCT_EP_STAT_NO_RES, 1);
    return UCS_ERR_NO_RESOURCE;
}

#define UCT_VK_RDMA_EP_TRACE(_ep, _is_put, _format, ...) \
    vkrdma_trace_data("%s endpoint %p: %s_" _format, \
                      uct_vk_rdma_ep_iface(_ep)->addr.is_peer ? "peer" : \
                                                                "copy", \
                      _ep, (_is_put) ? "put" : "get", __VA_ARGS__)

static UCS_F_ALWAYS_INLINE void uct_vk_rdma_ep_count(uct_vk_rdma_ep_t *ep,
                                                     int is_put, int is_short,
                                                     size_t length)
{
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);

    vkrdma_counters_add(&iface->copier.dispatcher.counters,
                        iface->addr.is_peer ? VKRDMA_COUNTER_PEER :
                                              VKRDMA_COUNTER_STAGED,
                        length);
    UCS_STATS_UPDATE_COUNTER(ep->super.stats,
                             is_put ? UCT_EP_STAT_PUT : UCT_EP_STAT_GET, 1);
    UCS_STATS_UPDATE_COUNTER(ep->super.stats,
                             is_short ? UCT_EP_STAT_BYTES_SHORT :
                                        UCT_EP_STAT_BYTES_ZCOPY,
                             length);
}

static ucs_status_t uct_vk_rdma_resolve(const vkrdma_space_t *space,
                                        uint64_t address, size_t length,
                                        vkrdma_span_t *span)
{
    void *pointer       = uct_vk_rdma_unstamped(address);
    ucs_status_t status = vkrdma_place_resolve(vkrdma_place_local(pointer), 0,
                                               length, span);

    if (status != UCS_OK) {
        return status;
    }

    /* Only now, since it is the look-up that finds CUDA memory freed. */
    status = uct_vk_rdma_stamp_is_stale(address, span->region) ?
                     vkrdma_fail(UCS_ERR_INVALID_ADDR,
                                 "a peer's key leads to %p, whose buffer was "
                                 "freed: keep it while peers use the key",
                                 pointer) :
                     uct_vk_rdma_claim_check(pointer, span->length);
    if (ucs_unlikely(status != UCS_OK)) {
        vkrdma_span_put(span);
    }
    return status;
}

/* This process's memory, for addresses that UCP may have kept for too long */
static const vkrdma_space_t uct_vk_rdma_space = {uct_vk_rdma_resolve};

/* With no cookie the copy blocks. */
static UCS_F_ALWAYS_INLINE ucs_status_t uct_vk_rdma_ep_copy(
        uct_vk_rdma_ep_t *ep, int is_put, const void *buffer, size_t length,
        uint64_t remote_addr, uct_rkey_t rkey, vkrdma_copier_params_t *params)
{
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);
    vkrdma_place_t local       = {&uct_vk_rdma_space, (uintptr_t)buffer};
    vkrdma_place_t remote      = {&uct_vk_rdma_space, remote_addr};
    int peer_waits             = 0;
    const vkrdma_remote_t *key;
    vkrdma_place_t dst, src;
    ucs_status_t status;

    if (iface->addr.is_peer && (length != 0)) {
        if (ucs_unlikely((rkey == 0) || (rkey == UCT_INVALID_RKEY))) {
            return vkrdma_fail(
                    UCS_ERR_INVALID_PARAM,
                    "a copy to or from a peer needs its unpacked key");
        }

        key            = (const vkrdma_remote_t *)rkey;
        remote.space   = &key->super;
        remote.address = (uintptr_t)uct_vk_rdma_unstamped(remote_addr);
        params->owner  = ep;
        peer_waits     = !!(key->key.flags & VKRDMA_KEY_AWAITED);
        if (peer_waits && (params->cookie != NULL) &&
            (params->cookie != VKRDMA_COPIER_UNREPORTED)) {
            params->cookie = UCS_PTR_BYTE_OFFSET(params->cookie,
                                                 UCT_VK_RDMA_COOKIE_PEER_WAITS);
        }
    } else if (params->cookie == NULL) {
        /* UCP stages by short operations, whose buffer is its own. */
        local.space = &vkrdma_space_not_cuda;
    }

    dst    = is_put ? remote : local;
    src    = is_put ? local : remote;
    status = (params->cookie != NULL) ?
                     vkrdma_copier_start(&iface->copier, dst, src, length,
                                         params) :
                     vkrdma_copier_run(&iface->copier, dst, src, length);
    if (ucs_unlikely(UCS_STATUS_IS_ERR(status))) {
        return uct_vk_rdma_failure_refuse(ep, is_put, peer_waits,
                                          params->cookie, status);
    }

    vkrdma_assert((status == UCS_OK) || (params->cookie != NULL));
    uct_vk_rdma_ep_count(ep, is_put, params->cookie == NULL, length);
    return status;
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_vk_rdma_ep_short(uct_ep_h tl_ep, int is_put, const void *buffer,
                     unsigned length, uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_vk_rdma_ep_t *ep       = uct_vk_rdma_ep(tl_ep);
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);
    ucs_status_t status;

    UCT_VK_RDMA_EP_TRACE(ep, is_put, "short of %u bytes at %p, remote %p",
                         length, buffer, (void *)remote_addr);

    /* UCP aborts if the copy domain puts one off. */
    if (iface->addr.is_peer) {
        status = uct_vk_rdma_ep_admit(ep);
        if (status != UCS_OK) {
            return status;
        }
    } else if (vkrdma_copier_run_small(&iface->copier,
                                       (const void *)remote_addr,
                                       (void *)buffer, length, is_put)) {
        uct_vk_rdma_ep_count(ep, is_put, 1, length);
        return UCS_OK;
    }

    return uct_vk_rdma_ep_copy(ep, is_put, buffer, length, remote_addr, rkey,
                               &(vkrdma_copier_params_t){NULL});
}

ucs_status_t uct_vk_rdma_ep_put_short(uct_ep_h tl_ep, const void *buffer,
                                      unsigned length, uint64_t remote_addr,
                                      uct_rkey_t rkey)
{
    return uct_vk_rdma_ep_short(tl_ep, 1, buffer, length, remote_addr, rkey);
}

ucs_status_t uct_vk_rdma_ep_get_short(uct_ep_h tl_ep, void *buffer,
                                      unsigned length, uint64_t remote_addr,
                                      uct_rkey_t rkey)
{
    return uct_vk_rdma_ep_short(tl_ep, 0, buffer, length, remote_addr, rkey);
}

static ucs_status_t uct_vk_rdma_ep_zcopy(uct_ep_h tl_ep, int is_put,
                                         const uct_iov_t *iov, size_t iovcnt,
                                         uint64_t remote_addr, uct_rkey_t rkey,
                                         uct_completion_t *comp)
{
    uct_vk_rdma_ep_t *ep          = uct_vk_rdma_ep(tl_ep);
    uct_vk_rdma_iface_t *iface    = uct_vk_rdma_ep_iface(ep);
    vkrdma_copier_params_t params = {.cookie = VKRDMA_COPIER_UNREPORTED};
    ucs_status_t status;
    int is_fragment, is_staging;
    size_t length;

    if (iovcnt == 0) {
        return ep->status;
    } else if (ucs_unlikely((iovcnt > 1) || (iov->count > 1))) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "a zero-copy operation takes one buffer: make one "
                           "call for each");
    }

    length = iov->length * iov->count;
    UCT_VK_RDMA_EP_TRACE(ep, is_put,
                         "zcopy of %zu bytes at %p, remote %p, completion %p",
                         length, iov->buffer, (void *)remote_addr, comp);

    /* A staging copy has no key. Its fragment is our own, or has a handle. UCP
     * would take one that is put off for done. */
    is_fragment = uct_vk_rdma_memh_is_fragment(iov->buffer);
    is_staging  = !iface->addr.is_peer && (rkey == UCT_INVALID_RKEY) &&
                 (is_fragment || (iov->memh != UCT_MEM_HANDLE_NULL));
    if (is_staging) {
        params.locked = uct_vk_rdma_memh_page_lock(iov->memh,
                                                   uct_vk_rdma_unstamped(
                                                           remote_addr));
    } else if ((status = uct_vk_rdma_ep_admit(ep)) != UCS_OK) {
        return status;
    }

    if (comp != NULL) {
        params.cookie =
                (is_staging || is_fragment) ?
                        UCS_PTR_BYTE_OFFSET(comp,
                                            UCT_VK_RDMA_COOKIE_STATUS_IGNORED) :
                        comp;
    }

    status = uct_vk_rdma_ep_copy(ep, is_put, iov->buffer, length, remote_addr,
                                 rkey, &params);
    if ((status == UCS_INPROGRESS) && ucs_unlikely(iface->wakeup.is_stopped)) {
        (void)uct_vk_rdma_wakeup_later(&iface->wakeup);
    }
    return status;
}

ucs_status_t uct_vk_rdma_ep_put_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_vk_rdma_ep_zcopy(tl_ep, 1, iov, iovcnt, remote_addr, rkey, comp);
}

ucs_status_t uct_vk_rdma_ep_get_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_vk_rdma_ep_zcopy(tl_ep, 0, iov, iovcnt, remote_addr, rkey, comp);
}

ucs_status_t
uct_vk_rdma_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp)
{
    uct_vk_rdma_ep_t *ep       = uct_vk_rdma_ep(tl_ep);
    uct_vk_rdma_iface_t *iface = uct_vk_rdma_ep_iface(ep);
    ucs_status_t status;

    /* A GPU's copy cannot be called back, so a cancelling flush waits too. */
    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        ep->status = (ep->status == UCS_OK) ? UCS_ERR_CANCELED : ep->status;
        return vkrdma_copier_flush(&iface->copier, comp, NULL);
    } else if (uct_vk_rdma_ep_must_queue(ep)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = vkrdma_copier_flush(
            &iface->copier,
            (comp != NULL) ?
                    UCS_PTR_BYTE_OFFSET(comp, UCT_VK_RDMA_COOKIE_FLUSH) :
                    NULL,
            ep);
    UCS_STATS_UPDATE_COUNTER(ep->super.stats,
                             (status == UCS_INPROGRESS) ?
                                     UCT_EP_STAT_FLUSH_WAIT :
                                     UCT_EP_STAT_FLUSH,
                             1);
    return (status == UCS_OK) ? uct_vk_rdma_failure_flush(ep) : status;
}

ucs_status_t uct_vk_rdma_ep_fence(uct_ep_h tl_ep, unsigned flags)
{
    uct_vk_rdma_ep_t *ep = uct_vk_rdma_ep(tl_ep);

    UCS_STATS_UPDATE_COUNTER(ep->super.stats, UCT_EP_STAT_FENCE, 1);
    vkrdma_copier_fence(&uct_vk_rdma_ep_iface(ep)->copier);
    return UCS_OK;
}

ucs_status_t uct_vk_rdma_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req,
                                        unsigned flags)
{
    uct_vk_rdma_ep_t *ep = uct_vk_rdma_ep(tl_ep);

    if (uct_vk_rdma_ep_has_room(ep)) {
        return UCS_ERR_BUSY;
    }

    vkrdma_trace_data("endpoint %p: request %p waits", ep, req);
    UCS_STATS_UPDATE_COUNTER(ep->super.stats, UCT_EP_STAT_PENDING, 1);
    ucs_arbiter_group_push_elem_always(&ep->pending,
                                       (ucs_arbiter_elem_t *)req->priv);
    ucs_arbiter_group_schedule(&uct_vk_rdma_ep_iface(ep)->arbiter,
                               &ep->pending);
    return UCS_OK;
}

static ucs_arbiter_cb_result_t
uct_vk_rdma_ep_purge_one(ucs_arbiter_t *arbiter, ucs_arbiter_group_t *group,
                         ucs_arbiter_elem_t *elem, void *arg)
{
    const uct_vk_rdma_purge_t *purge = arg;

    if (purge->cb != NULL) {
        purge->cb(ucs_container_of(elem, uct_pending_req_t, priv), purge->arg);
    } else {
        vkrdma_warn("endpoint %p is destroyed with a pending request: purge "
                    "it first",
                    ucs_container_of(group, uct_vk_rdma_ep_t, pending));
    }
    return UCS_ARBITER_CB_RESULT_REMOVE_ELEM;
}

void uct_vk_rdma_ep_pending_purge(uct_ep_h tl_ep,
                                  uct_pending_purge_callback_t cb, void *arg)
{
    uct_vk_rdma_ep_t *ep = uct_vk_rdma_ep(tl_ep);

    ucs_arbiter_group_purge(&uct_vk_rdma_ep_iface(ep)->arbiter, &ep->pending,
                            uct_vk_rdma_ep_purge_one,
                            &(uct_vk_rdma_purge_t){cb, arg});
}

ucs_arbiter_cb_result_t
uct_vk_rdma_ep_dispatch(ucs_arbiter_t *arbiter, ucs_arbiter_group_t *group,
                        ucs_arbiter_elem_t *elem, void *count)
{
    uct_vk_rdma_ep_t *ep   = ucs_container_of(group, uct_vk_rdma_ep_t, pending);
    uct_pending_req_t *req = ucs_container_of(elem, uct_pending_req_t, priv);
    ucs_status_t status;

    if (!uct_vk_rdma_iface_has_room(uct_vk_rdma_ep_iface(ep))) {
        return UCS_ARBITER_CB_RESULT_STOP;
    }

    vkrdma_assert(!ep->dispatching);
    ep->dispatching = 1;
    status          = req->func(req);
    ep->dispatching = 0;
    if (status == UCS_OK) {
        ++*(unsigned *)count;
        return UCS_ARBITER_CB_RESULT_REMOVE_ELEM;
    }

    return (status == UCS_INPROGRESS) ? UCS_ARBITER_CB_RESULT_NEXT_GROUP :
                                        UCS_ARBITER_CB_RESULT_STOP;
}

int uct_vk_rdma_ep_is_connected(uct_ep_h tl_ep,
                                const uct_ep_is_connected_params_t *params)
{
    const uct_vk_rdma_ep_t *ep = uct_vk_rdma_ep(tl_ep);

    return uct_base_ep_is_connected(tl_ep, params) &&
           !memcmp(params->iface_addr, &ep->remote, sizeof(ep->remote));
}

static UCS_CLASS_INIT_FUNC(uct_vk_rdma_ep_t, const uct_ep_params_t *params)
{
    if (!(params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR) ||
        (params->iface_addr == NULL)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "an endpoint needs the address of an interface");
    }

    UCS_CLASS_CALL_SUPER_INIT(uct_base_ep_t,
                              ucs_derived_of(params->iface, uct_base_iface_t));
    memcpy(&self->remote, params->iface_addr, sizeof(self->remote));
    ucs_arbiter_group_init(&self->pending);
    self->dispatching  = 0;
    self->status       = UCS_OK;
    self->failure      = UCS_OK;
    self->flush_status = UCS_OK;
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_vk_rdma_ep_t)
{
    uct_vk_rdma_failure_cleanup(self);
    uct_vk_rdma_ep_pending_purge(&self->super.super, NULL, NULL);
}

UCS_CLASS_DEFINE(uct_vk_rdma_ep_t, uct_base_ep_t);
UCS_CLASS_DEFINE_NEW_FUNC(uct_vk_rdma_ep_t, uct_ep_t, const uct_ep_params_t *);
UCS_CLASS_DEFINE_DELETE_FUNC(uct_vk_rdma_ep_t, uct_ep_t);
