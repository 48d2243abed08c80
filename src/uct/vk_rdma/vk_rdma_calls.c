/*
 * Wrappers around UCP's sends and receives, for what costs cannot say.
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
#include "vk_rdma_iface.h"
#include "vk_rdma_md.h"
#include "vk_rdma_opaque.h"
#include "vk_rdma_peers.h"
#include "vk_rdma_types.h"

#include <ucs/memory/memtype_cache.h>

#include <dlfcn.h>

/* Up to here the receiver's one copy is cheaper than a rendezvous. */
#define UCT_VK_RDMA_EAGER_FRAGMENT (8 * UCS_KBYTE)

/* The default of UCX_RNDV_SEND_NBR_THRESH */
#define UCT_VK_RDMA_ALWAYS_RNDV (256 * UCS_KBYTE)

typedef enum {
    UCT_VK_RDMA_BUFFER_HOST,
    UCT_VK_RDMA_BUFFER_ROUTABLE, /* Ours, and UCP may give it to a NIC */
    UCT_VK_RDMA_BUFFER_STAGED,   /* Ours, and it may not */
    UCT_VK_RDMA_BUFFER_OTHER     /* Another transport's, or not valid */
} uct_vk_rdma_buffer_t;

/* The arguments of a call that a wrapper may replace */
typedef struct {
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

static uct_vk_rdma_buffer_t
uct_vk_rdma_call_buffer(const void *address, size_t length)
{
    const uct_vk_rdma_types_t *types = &uct_vk_rdma_types;
    ucs_status_t status              = UCS_ERR_NO_ELEM;
    vkrdma_region_t *region;
    ucs_memory_info_t info;
    uint64_t type;
    void *end;

    if (types->cuda || vkrdma_region_is_ours(address)) {
        /* UCP is about to ask too, and a bad range is reported then. */
        vkrdma_hide_errors = 1;
        status = vkrdma_region_get_range(address, length, &region, &end);
        vkrdma_hide_errors = 0;
    }

    if (status == UCS_OK) {
        type = UCS_BIT(uct_vk_rdma_region_type(region));
        vkrdma_region_put(region);
        return (types->routable & type) ? UCT_VK_RDMA_BUFFER_ROUTABLE :
                                          UCT_VK_RDMA_BUFFER_STAGED;
    }

    return ((status == UCS_ERR_NO_ELEM) &&
            (!types->beside_stock ||
             (ucs_memtype_cache_lookup(address, length, &info) ==
              UCS_ERR_NO_ELEM))) ?
                   UCT_VK_RDMA_BUFFER_HOST :
                   UCT_VK_RDMA_BUFFER_OTHER;
}

/* UCP finds no protocol for a Vulkan range that is freed or too long, and in
 * some states of the endpoint it then waits for one for ever. */
static UCS_F_ALWAYS_INLINE ucs_status_t
uct_vk_rdma_call_check(const void *address, size_t length)
{
    vkrdma_region_t *region;
    vkrdma_shard_t *shard;
    ucs_status_t status;
    void *end;

    if ((length == 0) || (vkrdma_arena_find(address) == NULL)) {
        return UCS_OK;
    } else if (ucs_likely(vkrdma_region_peek(address, length, &shard) !=
                          NULL)) {
        vkrdma_shard_unlock(shard);
        return UCS_OK;
    }

    status = vkrdma_region_get_range(address, length, &region, &end);
    if (status == UCS_OK) {
        vkrdma_region_put(region);
    }
    return status;
}

static void
uct_vk_rdma_call_change(uct_vk_rdma_call_t *call, uint32_t clear, uint32_t set)
{
    vkrdma_trace_data("UCP's call loses the attributes %#x and gains %#x",
                      clear, set);
    call->copy              = *call->param;
    call->copy.op_attr_mask = (call->copy.op_attr_mask & ~clear) | set;
    call->param             = &call->copy;
}

static void uct_vk_rdma_call_hide_type(uct_vk_rdma_call_t *call, size_t length)
{
    uct_vk_rdma_call_change(call,
                            UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                                    UCP_OP_ATTR_FIELD_MEMH,
                            UCP_OP_ATTR_FIELD_DATATYPE);
    call->copy.datatype = uct_vk_rdma_opaque_datatype;
    call->count         = length;
}

static UCS_F_NOINLINE void
uct_vk_rdma_call_steer_send(uct_vk_rdma_call_t *call, ucp_ep_h ep,
                            const void *address, size_t length)
{
    const uint32_t fast         = UCP_OP_ATTR_FLAG_FAST_CMPL;
    uct_vk_rdma_buffer_t buffer = uct_vk_rdma_call_buffer(address, length);

    if (buffer == UCT_VK_RDMA_BUFFER_OTHER) {
        return;
    } else if (buffer == UCT_VK_RDMA_BUFFER_HOST) {
        if ((length >= UCT_VK_RDMA_ALWAYS_RNDV) &&
            uct_vk_rdma_peers_has_nic(ep)) {
            /* UCP refuses the two flags together. */
            uct_vk_rdma_call_change(call, UCP_OP_ATTR_FLAG_MULTI_SEND, fast);
        }
    } else if (!uct_vk_rdma_peers_may_see_type(
                       ep, buffer == UCT_VK_RDMA_BUFFER_ROUTABLE)) {
        uct_vk_rdma_call_hide_type(call, length);
    } else if (length > UCT_VK_RDMA_EAGER_FRAGMENT) {
        uct_vk_rdma_call_change(call, fast, 0);
    }
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_vk_rdma_call_send(
        uct_vk_rdma_call_t *call, ucp_ep_h ep, const void *address)
{
    size_t length = uct_vk_rdma_call_length(call->count, call->param);

    if ((length > uct_vk_rdma_peers_safe_length) ||
        (length >= UCT_VK_RDMA_ALWAYS_RNDV) ||
        ((length > UCT_VK_RDMA_EAGER_FRAGMENT) &&
         (call->param->op_attr_mask & UCP_OP_ATTR_FLAG_FAST_CMPL))) {
        uct_vk_rdma_call_steer_send(call, ep, address, length);
    }
    return uct_vk_rdma_call_check(address, length);
}

static UCS_F_NOINLINE void uct_vk_rdma_call_steer_recv(uct_vk_rdma_call_t *call,
                                                       const void *address,
                                                       size_t length)
{
    uct_vk_rdma_buffer_t buffer = uct_vk_rdma_call_buffer(address, length);

    if (((buffer == UCT_VK_RDMA_BUFFER_ROUTABLE) ||
         (buffer == UCT_VK_RDMA_BUFFER_STAGED)) &&
        !uct_vk_rdma_peers_all_may_see_type(buffer ==
                                            UCT_VK_RDMA_BUFFER_ROUTABLE)) {
        uct_vk_rdma_call_hide_type(call, length);
    }
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_vk_rdma_call_recv(uct_vk_rdma_call_t *call, const void *address)
{
    size_t length = uct_vk_rdma_call_length(call->count, call->param);

    if (ucs_unlikely(uct_vk_rdma_peers_without_plugin != 0) && (length != 0)) {
        uct_vk_rdma_call_steer_recv(call, address, length);
    }

    /* A caller that brings its own request may look only at that, as MPI_Recv
     * does, and so would miss a refusal. */
    return (call->param->op_attr_mask & UCP_OP_ATTR_FIELD_REQUEST) ?
                   UCS_OK :
                   uct_vk_rdma_call_check(address, length);
}

/* Wrap a call that has the parameters "buffer", "count" and "param". _examine
 * refuses it, or may change what "call" has for UCP. */
#define UCT_VK_RDMA_WRAP(_type, _name, _params, _args, _examine) \
    static _type uct_vk_rdma_##_name _params \
    { \
        uct_vk_rdma_call_t call; \
        ucs_status_t status; \
\
        call.count = count; \
        call.param = param; \
        status     = (_examine); \
        count      = call.count; \
        param      = call.param; \
        return (status != UCS_OK) ? UCS_STATUS_PTR(status) : \
                                    uct_vk_rdma_real._name _args; \
    }
#define UCT_VK_RDMA_SEND(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, uct_vk_rdma_call_send(&call, ep, buffer))
#define UCT_VK_RDMA_RECEIVE(...) \
    UCT_VK_RDMA_WRAP(__VA_ARGS__, uct_vk_rdma_call_recv(&call, buffer))

VKRDMA_UCX_SENDS(UCT_VK_RDMA_SEND)
VKRDMA_UCX_RECEIVES(UCT_VK_RDMA_RECEIVE)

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
