/*
 * Keeping UCX's caches in step with the regions.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_EVENTS_H_
#define UCT_VK_RDMA_EVENTS_H_

/* Announce the regions that exist, and all later changes. */
void uct_vk_rdma_events_start(void);

#endif
