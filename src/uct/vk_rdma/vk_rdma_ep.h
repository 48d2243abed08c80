/*
 * Endpoints, and the operations on them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_EP_H_
#define UCT_VK_RDMA_EP_H_

#include "vk_rdma_state.h"

UCS_CLASS_DECLARE_NEW_FUNC(uct_vk_rdma_ep_t, uct_ep_t, const uct_ep_params_t *);
UCS_CLASS_DECLARE_DELETE_FUNC(uct_vk_rdma_ep_t, uct_ep_t);

ucs_status_t uct_vk_rdma_ep_put_short(uct_ep_h tl_ep, const void *buffer,
                                      unsigned length, uint64_t remote_addr,
                                      uct_rkey_t rkey);

ucs_status_t uct_vk_rdma_ep_get_short(uct_ep_h tl_ep, void *buffer,
                                      unsigned length, uint64_t remote_addr,
                                      uct_rkey_t rkey);

ucs_status_t uct_vk_rdma_ep_put_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t uct_vk_rdma_ep_get_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                      size_t iovcnt, uint64_t remote_addr,
                                      uct_rkey_t rkey, uct_completion_t *comp);

ucs_status_t
uct_vk_rdma_ep_flush(uct_ep_h tl_ep, unsigned flags, uct_completion_t *comp);

ucs_status_t uct_vk_rdma_ep_fence(uct_ep_h tl_ep, unsigned flags);

ucs_status_t uct_vk_rdma_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req,
                                        unsigned flags);

void uct_vk_rdma_ep_pending_purge(uct_ep_h tl_ep,
                                  uct_pending_purge_callback_t cb, void *arg);

/* The arbiter's callback. It adds to an unsigned for each request that ends. */
ucs_arbiter_cb_result_t
uct_vk_rdma_ep_dispatch(ucs_arbiter_t *arbiter, ucs_arbiter_group_t *group,
                        ucs_arbiter_elem_t *elem, void *count);

int uct_vk_rdma_ep_is_connected(uct_ep_h tl_ep,
                                const uct_ep_is_connected_params_t *params);

#endif
