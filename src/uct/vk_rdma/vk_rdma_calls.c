/*
 * Wrappers around UCP's transfers. They check and claim a buffer, and say what
 * costs cannot.
 *
 * The sender alone chooses between an eager message, which its receiver copies,
 * and a rendezvous. In two cases it asks us for no cost of that copy, and on a
 * NIC that is slower than memcpy it then sends any size eagerly:
 * - from host memory, since it takes the receiver's memory to be the same;
 * - with UCP_OP_ATTR_FLAG_FAST_CMPL, as in MPI_Send, which leaves the receiver
 *   out of the sum.
 * That flag also makes UCP send 256 KiB or more of host memory by rendezvous.
 * So it is set on such sends, and cleared on those from GPU memory.
 * UCX_RNDV_THRESH would not do: it also forbids a rendezvous below itself.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_calls.h"

#include "preload/ucx.h"
#include "vk_rdma_claim.h"
#include "vk_rdma_iface.h"
#include "vk_rdma_md.h"
#include "vk_rdma_opaque.h"
#include "vk_rdma_peers.h"
#include "vk_rdma_stamp.h"
#include "vk_rdma_tcp.h"
#include "vk_rdma_types.h"

#include <ucs/memory/memtype_cache.h>

#include <dlfcn.h>

/* Up to here the receiver's one copy is cheaper than a rendezvous. */
#define UCT_VK_RDMA_EAGER_FRAGMENT (8 * UCS_KBYTE)

/* The default of UCX_RNDV_SEND_NBR_THRESH */
#define UCT_VK_RDMA_ALWAYS_RNDV (256 * UCS_KBYTE)

typedef enum {
    UCT_VK_RDMA_BUFFER_UNKNOWN,
    UCT_VK_RDMA_BUFFER_HOST,
    UCT_VK_RDMA_BUFFER_ROUTABLE, /* Ours, and UCP may give it to a NIC */
    UCT_VK_RDMA_BUFFER_STAGED,   /* Ours, and it may not */
    UCT_VK_RDMA_BUFFER_OTHER     /* Another transport's, or not valid */
} uct_vk_rdma_buffer_t;

/* The arguments of a call, of which a wrapper may replace the last two */
typedef struct {
    const void *address;
    size_t length; /* 0 unless the datatype is contiguous */
    uct_vk_rdma_buffer_t buffer;
    uct_vk_rdma_claim_t *claim;
    size_t count;
    const ucp_request_param_t *param;
    ucp_request_param_t copy;
} uct_vk_rdma_call_t;

static vkrdma_ucx_table_t uct_vk_rdma_real;

/* What this thread has seen of a peer's address while it makes an endpoint */
static _Thread_local uct_vk_rdma_peer_t uct_vk_rdma_new_peer;

/* 0 unless the datatype is contiguous. */
static UCS_F_ALWAYS_INLINE size_t
uct_vk_rdma_call_length(size_t count, const ucp_request_param_t *param)
{
    if (!(param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE)) {
        return count;
    }

    return ((param->datatype & UCP_DATATYPE_CLASS_MASK) ==
            UCP_DATATYPE_CONTIG) ?
                   (count * (param->datatype >> UCP_DATATYPE_SHIFT)) :
                   0;
}

static uct_vk_rdma_buffer_t uct_vk_rdma_buffer_of(const vkrdma_region_t *region)
{
    return (uct_vk_rdma_types.routable &
            UCS_BIT(uct_vk_rdma_region_type(region))) ?
                   UCT_VK_RDMA_BUFFER_ROUTABLE :
                   UCT_VK_RDMA_BUFFER_STAGED;
}

/* For a buffer that has passed the check. */
static uct_vk_rdma_buffer_t uct_vk_rdma_call_buffer(uct_vk_rdma_call_t *call)
{
    const vkrdma_region_t *region;
    ucs_memory_info_t info;
    vkrdma_shard_t *shard;

    if (call->buffer != UCT_VK_RDMA_BUFFER_UNKNOWN) {
        return call->buffer;
    }

    region = vkrdma_region_peek(call->address, call->length, &shard);
    if (region != NULL) {
        call->buffer = uct_vk_rdma_buffer_of(region);
        vkrdma_shard_unlock(shard);
    } else if (!uct_vk_rdma_types.beside_stock ||
               (ucs_memtype_cache_lookup(call->address, call->length, &info) ==
                UCS_ERR_NO_ELEM)) {
        call->buffer = UCT_VK_RDMA_BUFFER_HOST;
    } else {
        call->buffer = UCT_VK_RDMA_BUFFER_OTHER;
    }
    return call->buffer;
}

static ucp_request_param_t *uct_vk_rdma_call_own_param(uct_vk_rdma_call_t *call)
{
    if (call->param != &call->copy) {
        call->copy  = *call->param;
        call->param = &call->copy;
    }
    return &call->copy;
}

static void
uct_vk_rdma_call_change(uct_vk_rdma_call_t *call, uint32_t clear, uint32_t set)
{
    ucp_request_param_t *param = uct_vk_rdma_call_own_param(call);

    vkrdma_trace_data("UCP's call loses the attributes %#x and gains %#x",
                      clear, set);
    param->op_attr_mask = (param->op_attr_mask & ~clear) | set;
}

/* Check a range, and claim those of its regions that count their requests. */
static ucs_status_t uct_vk_rdma_call_claim(uct_vk_rdma_call_t *call,
                                           const void *address, size_t length)
{
    const void *stop    = UCS_PTR_BYTE_OFFSET(address, length);
    ucs_status_t status = UCS_OK;
    vkrdma_region_t *region;
    void *end;

    if ((length == 0) ||
        !(uct_vk_rdma_types.cuda || vkrdma_region_is_ours(address))) {
        return UCS_OK;
    }

    status = vkrdma_region_get_range(address, length, &region, &end);
    while (status == UCS_OK) {
        call->buffer = uct_vk_rdma_buffer_of(region);
        address      = UCS_PTR_BYTE_OFFSET(region->address, region->length);
        if (!vkrdma_region_counts_requests(region)) {
            vkrdma_region_put(region);
        } else {
            status = uct_vk_rdma_claim_add(&call->claim, region);
        }

        if ((status != UCS_OK) || (address >= stop)) {
            return status;
        }
        status = vkrdma_region_get(address, &region);
    }
    return (status == UCS_ERR_NO_ELEM) ? UCS_OK : status;
}

static UCS_F_NOINLINE ucs_status_t
uct_vk_rdma_call_check_slow(uct_vk_rdma_call_t *call)
{
    const ucp_request_param_t *param = call->param;
    const ucp_dt_iov_t *iov          = call->address;
    ucs_status_t status;

    if ((param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) &&
        (param->memory_type == UCS_MEMORY_TYPE_HOST)) {
        return UCS_OK;
    }

    status = uct_vk_rdma_call_claim(call, call->address, call->length);
    if ((param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) &&
        (param->datatype == ucp_dt_make_iov())) {
        for (size_t i = 0; (i < call->count) && (status == UCS_OK); ++i) {
            status = uct_vk_rdma_call_claim(call, iov[i].buffer, iov[i].length);
        }
    } else if ((status == UCS_OK) && (call->length != 0) &&
               uct_vk_rdma_types.cuda &&
               (uct_vk_rdma_call_buffer(call) == UCT_VK_RDMA_BUFFER_HOST)) {
        /* So UCP does not ask CUDA again, and may take its short cut. */
        uct_vk_rdma_call_change(call, 0, UCP_OP_ATTR_FIELD_MEMORY_TYPE);
        call->copy.memory_type = UCS_MEMORY_TYPE_HOST;
    }

    if (status != UCS_OK) {
        uct_vk_rdma_claim_drop(call->claim);
        call->claim  = NULL;
        call->buffer = UCT_VK_RDMA_BUFFER_OTHER;
    }
    return status;
}

/* UCP finds no protocol for a range that is freed or too long, and in some
 * states of the endpoint it then waits for one for ever. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_vk_rdma_call_check(uct_vk_rdma_call_t *call)
{
    const vkrdma_region_t *region;
    vkrdma_shard_t *shard;
    int needs_claim;

    if (vkrdma_arena_find(call->address) == NULL) {
        /* With no length, it may be a list of other addresses. */
        if (!uct_vk_rdma_types.cuda && (vkrdma_region_serial == 0) &&
            (call->length != 0)) {
            return UCS_OK;
        }
    } else if ((region = vkrdma_region_peek(call->address, call->length,
                                            &shard)) != NULL) {
        needs_claim = vkrdma_region_counts_requests(region);
        vkrdma_shard_unlock(shard);
        if (ucs_likely(!needs_claim)) {
            return UCS_OK;
        }
    }
    return uct_vk_rdma_call_check_slow(call);
}

static void uct_vk_rdma_call_hide_type(uct_vk_rdma_call_t *call)
{
    uct_vk_rdma_call_change(call,
                            UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                                    UCP_OP_ATTR_FIELD_MEMH,
                            UCP_OP_ATTR_FIELD_DATATYPE);
    call->copy.datatype = uct_vk_rdma_opaque_datatype;
    call->count         = call->length;
}

static UCS_F_NOINLINE void
uct_vk_rdma_call_steer_send(uct_vk_rdma_call_t *call, ucp_ep_h ep)
{
    const uint32_t fast         = UCP_OP_ATTR_FLAG_FAST_CMPL;
    uct_vk_rdma_buffer_t buffer = uct_vk_rdma_call_buffer(call);

    if (buffer == UCT_VK_RDMA_BUFFER_OTHER) {
        return;
    } else if (buffer == UCT_VK_RDMA_BUFFER_HOST) {
        if ((call->length >= UCT_VK_RDMA_ALWAYS_RNDV) &&
            uct_vk_rdma_peers_has_nic(ep)) {
            /* UCP refuses the two flags together. */
            uct_vk_rdma_call_change(call, UCP_OP_ATTR_FLAG_MULTI_SEND, fast);
        }
    } else if (!uct_vk_rdma_peers_may_see_type(
                       ep, buffer == UCT_VK_RDMA_BUFFER_ROUTABLE)) {
        uct_vk_rdma_call_hide_type(call);
    } else if (call->length > UCT_VK_RDMA_EAGER_FRAGMENT) {
        uct_vk_rdma_call_change(call, fast, 0);
    }
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_vk_rdma_call_send(uct_vk_rdma_call_t *call, ucp_ep_h ep)
{
    const size_t length = call->length;
    ucs_status_t status = uct_vk_rdma_call_check(call);

    if ((length > uct_vk_rdma_peers_safe_length) ||
        (length >= UCT_VK_RDMA_ALWAYS_RNDV) ||
        ((length > UCT_VK_RDMA_EAGER_FRAGMENT) &&
         (call->param->op_attr_mask & UCP_OP_ATTR_FLAG_FAST_CMPL))) {
        uct_vk_rdma_call_steer_send(call, ep);
    }
    return status;
}

static UCS_F_NOINLINE void uct_vk_rdma_call_steer_recv(uct_vk_rdma_call_t *call)
{
    uct_vk_rdma_buffer_t buffer = uct_vk_rdma_call_buffer(call);

    if (((buffer == UCT_VK_RDMA_BUFFER_ROUTABLE) ||
         (buffer == UCT_VK_RDMA_BUFFER_STAGED)) &&
        !uct_vk_rdma_peers_all_may_see_type(buffer ==
                                            UCT_VK_RDMA_BUFFER_ROUTABLE)) {
        uct_vk_rdma_call_hide_type(call);
    }
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_vk_rdma_call_recv(uct_vk_rdma_call_t *call)
{
    ucs_status_t status = uct_vk_rdma_call_check(call);

    if (ucs_unlikely(uct_vk_rdma_peers_without_plugin != 0) &&
        (call->length != 0)) {
        uct_vk_rdma_call_steer_recv(call);
    }

    /* A caller that brings its own request may look only at that, as MPI_Recv
     * does, and so would miss a refusal. */
    return (call->param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) ? UCS_OK :
                                                                     status;
}

/* Wrap a call that has the parameters "buffer", "count" and "param". _examine
 * refuses it, or may change what "call" has for UCP. */
#define UCT_VK_RDMA_WRAP(_type, _name, _params, _args, _callback, _worker, \
                         _examine) \
    static _type uct_vk_rdma_##_name _params \
    { \
        ucs_status_ptr_t result; \
        uct_vk_rdma_call_t call; \
        ucs_status_t status; \
\
        call.address = buffer; \
        call.length  = uct_vk_rdma_call_length(count, param); \
        call.buffer  = UCT_VK_RDMA_BUFFER_UNKNOWN; \
        call.claim   = NULL; \
        call.count   = count; \
        call.param   = param; \
        status       = (_examine); \
        count        = call.count; \
        param        = call.param; \
        if (ucs_unlikely(status != UCS_OK)) { \
            return UCS_STATUS_PTR(status); \
        } else if (ucs_likely(call.claim == NULL)) { \
            return uct_vk_rdma_real._name _args; \
        } \
\
        param = uct_vk_rdma_call_own_param(&call); \
        uct_vk_rdma_claim_attach(call.claim, _worker, \
                                 UCT_VK_RDMA_CALLBACK_##_callback, \
                                 &call.copy); \
        result = uct_vk_rdma_real._name _args; \
        uct_vk_rdma_claim_issue(call.claim, result); \
        return result; \
    }
#define UCT_VK_RDMA_SEND(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, SEND, NULL, uct_vk_rdma_call_send(&call, ep))
#define UCT_VK_RDMA_TAG_RECEIVE(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, TAG_RECV, worker, \
                     uct_vk_rdma_call_recv(&call))
#define UCT_VK_RDMA_AM_RECEIVE(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, DATA_RECV, worker, \
                     uct_vk_rdma_call_recv(&call))
#define UCT_VK_RDMA_ACCESS(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, SEND, NULL, \
                     (remote = uct_vk_rdma_stamp_apply(rkey, remote), \
                      uct_vk_rdma_call_check(&call)))
#define UCT_VK_RDMA_STREAM_SEND(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, SEND, NULL, uct_vk_rdma_call_check(&call))
#define UCT_VK_RDMA_STREAM_RECEIVE(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, DATA_RECV, NULL, \
                     uct_vk_rdma_call_check(&call))

VKRDMA_UCX_SENDS(UCT_VK_RDMA_SEND)
VKRDMA_UCX_TAG_RECEIVES(UCT_VK_RDMA_TAG_RECEIVE)
VKRDMA_UCX_AM_RECEIVE(UCT_VK_RDMA_AM_RECEIVE)
VKRDMA_UCX_ACCESSES(UCT_VK_RDMA_ACCESS)
VKRDMA_UCX_STREAM_SEND(UCT_VK_RDMA_STREAM_SEND)
VKRDMA_UCX_STREAM_RECEIVE(UCT_VK_RDMA_STREAM_RECEIVE)

/* Unlike a free, a release leaves a request its callback. */
static void uct_vk_rdma_ucp_request_free(void *request)
{
    if (uct_vk_rdma_claim_silence(request)) {
        ucp_request_release(request);
    } else {
        uct_vk_rdma_real.ucp_request_free(request);
    }
}

static ucs_status_t uct_vk_rdma_ucp_ep_rkey_unpack(ucp_ep_h ep,
                                                   const void *buffer,
                                                   ucp_rkey_h *rkey_p)
{
    ucs_status_t status = uct_vk_rdma_real.ucp_ep_rkey_unpack(ep, buffer,
                                                              rkey_p);

    if ((status == UCS_OK) &&
        ((status = uct_vk_rdma_stamp_note(ep, *rkey_p, buffer)) != UCS_OK)) {
        uct_vk_rdma_real.ucp_rkey_destroy(*rkey_p);
    }
    return status;
}

static void uct_vk_rdma_ucp_rkey_destroy(ucp_rkey_h rkey)
{
    uct_vk_rdma_stamp_forget(rkey);
    uct_vk_rdma_real.ucp_rkey_destroy(rkey);
}

static ucs_status_t
uct_vk_rdma_uct_md_iface_config_read(uct_md_h md, const char *transport,
                                     const char *prefix, const char *file,
                                     uct_iface_config_t **config_p)
{
    ucs_status_t status = uct_vk_rdma_real.uct_md_iface_config_read(
            md, transport, prefix, file, config_p);

    if (status == UCS_OK) {
        uct_vk_rdma_tcp_configure(transport, *config_p);
    }
    return status;
}

static ucs_status_t
uct_vk_rdma_uct_iface_estimate_perf(uct_iface_h iface, void *attr)
{
    ucs_status_t status = uct_vk_rdma_real.uct_iface_estimate_perf(iface, attr);

    if (status == UCS_OK) {
        uct_vk_rdma_tcp_correct(iface, attr);
    }
    return status;
}

/* To choose lanes, UCP asks each interface about the peer's interfaces of the
 * same name. So it asks ours only if the peer has the plugin. */
static int
uct_vk_rdma_uct_iface_is_reachable_v2(uct_iface_h iface, const void *params)
{
    if (uct_vk_rdma_iface_is_ours(iface)) {
        uct_vk_rdma_new_peer = UCT_VK_RDMA_PEER_PLUGIN;
    } else if (uct_vk_rdma_new_peer == UCT_VK_RDMA_PEER_UNKNOWN) {
        uct_vk_rdma_new_peer = UCT_VK_RDMA_PEER_NO_PLUGIN;
    }
    return uct_vk_rdma_real.uct_iface_is_reachable_v2(iface, params);
}

/* UCP compares nothing if the peer has connected first, and only the lanes of
 * one device if it connects by a socket address. */
static ucs_status_t uct_vk_rdma_ucp_ep_create(ucp_worker_h worker,
                                              const ucp_ep_params_t *params,
                                              ucp_ep_h *ep_p)
{
    ucs_status_t status;

    uct_vk_rdma_new_peer = UCT_VK_RDMA_PEER_UNKNOWN;
    status               = uct_vk_rdma_real.ucp_ep_create(worker, params, ep_p);
    if (status == UCS_OK) {
        uct_vk_rdma_peers_add(worker, *ep_p,
                              (params->field_mask &
                               UCP_EP_PARAM_FIELD_REMOTE_ADDRESS) ?
                                      uct_vk_rdma_new_peer :
                                      UCT_VK_RDMA_PEER_UNKNOWN);
    }
    return status;
}

static ucs_status_ptr_t
uct_vk_rdma_ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    uct_vk_rdma_peers_remove(ep);
    return uct_vk_rdma_real.ucp_ep_close_nbx(ep, param);
}

static void uct_vk_rdma_ucp_worker_destroy(ucp_worker_h worker)
{
    uct_vk_rdma_peers_remove_all(worker);
    uct_vk_rdma_real.ucp_worker_destroy(worker);
    uct_vk_rdma_claim_drop_all(worker);
}

#define UCT_VK_RDMA_WRAPPER(_type, _name, ...) ._name = uct_vk_rdma_##_name,

void uct_vk_rdma_calls_attach(void)
{
    static const vkrdma_ucx_table_t wrappers = {
            VKRDMA_UCX_CALLS(UCT_VK_RDMA_WRAPPER)};
    __typeof__(vkrdma_ucx_attach) *attach = dlsym(RTLD_DEFAULT,
                                                  "vkrdma_ucx_attach");

    if (attach == NULL) {
        vkrdma_diag("libvkrdma_ucx is not preloaded, so large messages may be "
                    "staged: use vkrdma-run");
    } else if ((uct_vk_rdma_opaque_init() == UCS_OK) &&
               !attach(PACKAGE_VERSION, &wrappers, &uct_vk_rdma_real)) {
        vkrdma_error("the preloaded libvkrdma_ucx is not of release %s: "
                     "remove it from LD_PRELOAD",
                     PACKAGE_VERSION);
    }
}
