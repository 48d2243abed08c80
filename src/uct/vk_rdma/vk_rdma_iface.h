/*
 * The interface, which serves both domains.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_IFACE_H_
#define UCT_VK_RDMA_IFACE_H_

#include "vk_rdma_state.h"

UCS_CLASS_DECLARE_NAMED_NEW_FUNC(uct_vk_rdma_iface_open, uct_iface_t, uct_md_h,
                                 uct_worker_h, const uct_iface_params_t *,
                                 const uct_iface_config_t *);

int uct_vk_rdma_iface_is_ours(uct_iface_h tl_iface);

#endif
