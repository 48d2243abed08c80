/*
 * Fitting UCX's ib domains to the memory of this module.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_IB_H_
#define UCT_VK_RDMA_IB_H_

/* Adapt each ib domain that is opened from now on. Call it once, after the
 * types have been decided. */
void uct_vk_rdma_ib_adapt(void);

#endif
