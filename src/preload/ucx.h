/*
 * The interface between the preloaded library, which holds some of UCX's public
 * symbols, and the module, which holds the wrappers for them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PRELOAD_UCX_H_
#define VKRDMA_PRELOAD_UCX_H_

#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#define VKRDMA_UCX_EXPORT __attribute__((visibility("default")))

/* UCP's older calls, such as ucp_tag_send_nb(), end in these. The header of the
 * last two is not installed, and nothing here looks into their parameters. */
/* clang-format off */
#define VKRDMA_UCX_SENDS(_each) \
    _each(ucs_status_ptr_t, ucp_tag_send_nbx, \
          (ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag, \
           const ucp_request_param_t *param), \
          (ep, buffer, count, tag, param)) \
    _each(ucs_status_ptr_t, ucp_tag_send_sync_nbx, \
          (ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag, \
           const ucp_request_param_t *param), \
          (ep, buffer, count, tag, param)) \
    _each(ucs_status_ptr_t, ucp_am_send_nbx, \
          (ucp_ep_h ep, unsigned id, const void *header, size_t header_length, \
           const void *buffer, size_t count, const ucp_request_param_t *param), \
          (ep, id, header, header_length, buffer, count, param))
#define VKRDMA_UCX_TAG_RECEIVES(_each) \
    _each(ucs_status_ptr_t, ucp_tag_recv_nbx, \
          (ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag, \
           ucp_tag_t tag_mask, const ucp_request_param_t *param), \
          (worker, buffer, count, tag, tag_mask, param)) \
    _each(ucs_status_ptr_t, ucp_tag_msg_recv_nbx, \
          (ucp_worker_h worker, void *buffer, size_t count, \
           ucp_tag_message_h message, const ucp_request_param_t *param), \
          (worker, buffer, count, message, param))
#define VKRDMA_UCX_ACCESSES(_each) \
    _each(ucs_status_ptr_t, ucp_put_nbx, \
          (ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote, \
           ucp_rkey_h rkey, const ucp_request_param_t *param), \
          (ep, buffer, count, remote, rkey, param)) \
    _each(ucs_status_ptr_t, ucp_get_nbx, \
          (ucp_ep_h ep, void *buffer, size_t count, uint64_t remote, \
           ucp_rkey_h rkey, const ucp_request_param_t *param), \
          (ep, buffer, count, remote, rkey, param))
#define VKRDMA_UCX_AM_RECEIVE(_each) \
    _each(ucs_status_ptr_t, ucp_am_recv_data_nbx, \
          (ucp_worker_h worker, void *data_desc, void *buffer, size_t count, \
           const ucp_request_param_t *param), \
          (worker, data_desc, buffer, count, param))
#define VKRDMA_UCX_STREAM_SEND(_each) \
    _each(ucs_status_ptr_t, ucp_stream_send_nbx, \
          (ucp_ep_h ep, const void *buffer, size_t count, \
           const ucp_request_param_t *param), \
          (ep, buffer, count, param))
#define VKRDMA_UCX_STREAM_RECEIVE(_each) \
    _each(ucs_status_ptr_t, ucp_stream_recv_nbx, \
          (ucp_ep_h ep, void *buffer, size_t count, size_t *length_p, \
           const ucp_request_param_t *param), \
          (ep, buffer, count, length_p, param))
#define VKRDMA_UCX_CALLS(_each) \
    VKRDMA_UCX_SENDS(_each) \
    VKRDMA_UCX_TAG_RECEIVES(_each) \
    VKRDMA_UCX_ACCESSES(_each) \
    VKRDMA_UCX_AM_RECEIVE(_each) \
    VKRDMA_UCX_STREAM_SEND(_each) \
    VKRDMA_UCX_STREAM_RECEIVE(_each) \
    _each(void, ucp_request_free, (void *request), (request)) \
    _each(ucs_status_t, ucp_ep_rkey_unpack, \
          (ucp_ep_h ep, const void *buffer, ucp_rkey_h *rkey_p), \
          (ep, buffer, rkey_p)) \
    _each(void, ucp_rkey_destroy, (ucp_rkey_h rkey), (rkey)) \
    _each(ucs_status_t, ucp_ep_create, \
          (ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p), \
          (worker, params, ep_p)) \
    _each(ucs_status_ptr_t, ucp_ep_close_nbx, \
          (ucp_ep_h ep, const ucp_request_param_t *param), \
          (ep, param)) \
    _each(void, ucp_worker_destroy, (ucp_worker_h worker), (worker)) \
    _each(ucs_status_t, uct_md_iface_config_read, \
          (uct_md_h md, const char *tl_name, const char *env_prefix, \
           const char *filename, uct_iface_config_t **config_p), \
          (md, tl_name, env_prefix, filename, config_p)) \
    _each(ucs_status_t, uct_iface_estimate_perf, \
          (uct_iface_h iface, void *attr), (iface, attr)) \
    _each(int, uct_iface_is_reachable_v2, \
          (uct_iface_h iface, const void *params), \
          (iface, params))
/* clang-format on */

#define VKRDMA_UCX_FIELD(_type, _name, _params, _args) _type(*_name) _params;

typedef struct vkrdma_ucx_table {
    VKRDMA_UCX_CALLS(VKRDMA_UCX_FIELD)
} vkrdma_ucx_table_t;

/* Fill *real with UCX's functions, and route the calls to "wrappers". Returns 0
 * if the caller is of another release. */
VKRDMA_UCX_EXPORT int vkrdma_ucx_attach(const char *version,
                                        const vkrdma_ucx_table_t *wrappers,
                                        vkrdma_ucx_table_t *real);

#endif
