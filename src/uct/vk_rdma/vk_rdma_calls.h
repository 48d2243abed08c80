/*
 * Wrappers around UCP's sends and receives, for what costs cannot say.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_CALLS_H_
#define UCT_VK_RDMA_CALLS_H_

/* Have the preloaded library route UCP's calls through the wrappers. */
void uct_vk_rdma_calls_attach(void);

#endif
