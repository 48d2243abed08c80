/*
 * A UCP datatype for bytes of GPU memory whose type a peer must not see.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_OPAQUE_H_
#define UCT_VK_RDMA_OPAQUE_H_

#include <ucp/api/ucp.h>

/* Its count is in bytes. Valid once the call below has succeeded. */
extern ucp_datatype_t uct_vk_rdma_opaque_datatype;

ucs_status_t uct_vk_rdma_opaque_init(void);

#endif
