/*
 * Which UCP endpoints may lead to a process without the plugin.
 *
 * Such a process cannot rate a copy of our memory types. If a rendezvous shows
 * it one that no NIC can move, it finds no protocol, and neither side's request
 * ends. It must then not be shown the type.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_PEERS_H_
#define UCT_VK_RDMA_PEERS_H_

#include <ucp/api/ucp.h>

#include <stdatomic.h>

typedef enum {
    UCT_VK_RDMA_PEER_UNKNOWN,
    UCT_VK_RDMA_PEER_PLUGIN,
    UCT_VK_RDMA_PEER_NO_PLUGIN
} uct_vk_rdma_peer_t;

/* A send of up to this many bytes needs no question; SIZE_MAX if none does. */
extern atomic_size_t uct_vk_rdma_peers_safe_length;

/* The endpoints whose peer is known to have no plugin */
extern atomic_uint uct_vk_rdma_peers_without_plugin;

void uct_vk_rdma_peers_add(ucp_worker_h worker, ucp_ep_h ep,
                           uct_vk_rdma_peer_t peer);
void uct_vk_rdma_peers_remove(ucp_ep_h ep);
void uct_vk_rdma_peers_remove_all(ucp_worker_h worker);

/* Whether an RDMA NIC is among an endpoint's lanes. */
int uct_vk_rdma_peers_has_nic(ucp_ep_h ep);

/* Whether a send to this endpoint may show our memory type. */
int uct_vk_rdma_peers_may_see_type(ucp_ep_h ep, int is_routable);

/* Whether a receive may, whose sender is not known in advance. */
int uct_vk_rdma_peers_all_may_see_type(int is_routable);

#endif
