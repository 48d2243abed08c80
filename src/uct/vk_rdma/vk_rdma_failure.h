/*
 * Getting a failure to the application, which UCP does not always do.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_FAILURE_H_
#define UCT_VK_RDMA_FAILURE_H_

#include "vk_rdma_state.h"

/* Added to a copier's cookie: it is to or from one of UCP's fragments, so UCP
 * may not look at its status. */
#define UCT_VK_RDMA_COOKIE_STATUS_IGNORED 2

/* Added likewise: the peer waits to hear that the copy has ended. UCP sends it
 * no word of a failure, but leaves that to the failure of the endpoint. */
#define UCT_VK_RDMA_COOKIE_PEER_WAITS 4

/* And to the cookie of an endpoint's flush. */
#define UCT_VK_RDMA_COOKIE_FLUSH 1

#define UCT_VK_RDMA_COOKIE_FLAGS \
    (UCT_VK_RDMA_COOKIE_STATUS_IGNORED | UCT_VK_RDMA_COOKIE_PEER_WAITS | \
     UCT_VK_RDMA_COOKIE_FLUSH)

/* Before an endpoint is destroyed. */
void uct_vk_rdma_failure_cleanup(uct_vk_rdma_ep_t *ep);

/* What an operation returns that was refused with "status". */
ucs_status_t uct_vk_rdma_failure_refuse(uct_vk_rdma_ep_t *ep, int is_put,
                                        int peer_waits, void *cookie,
                                        ucs_status_t status);

/* The status for an endpoint's flush, once its copies have ended. */
ucs_status_t uct_vk_rdma_failure_flush(uct_vk_rdma_ep_t *ep);

/* The copier's "done". A copy's owner is its endpoint, if that is a peer's. */
void uct_vk_rdma_failure_complete(void *cookie, void *owner,
                                  ucs_status_t status);

#endif
