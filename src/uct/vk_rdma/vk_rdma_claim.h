/*
 * Claims: which open UCP requests name memory outside the arena.
 *
 * UCP keeps a bare address, and a driver may give a freed one to the next
 * buffer at once. So a request claims its regions until its callback, and no
 * copy may touch the addresses of a region that was freed under a claim.
 *
 * Memory of the Vulkan layer is claimed too, and keeps its address for as long.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_CLAIM_H_
#define UCT_VK_RDMA_CLAIM_H_

#include "mem/region.h"

#include <ucp/api/ucp.h>

typedef enum {
    UCT_VK_RDMA_CALLBACK_SEND,
    UCT_VK_RDMA_CALLBACK_TAG_RECV,
    UCT_VK_RDMA_CALLBACK_DATA_RECV /* Of an active message or a stream */
} uct_vk_rdma_callback_t;

typedef struct uct_vk_rdma_claim uct_vk_rdma_claim_t;

/* Add a region to a claim, which is made if *claim_p is NULL. It takes over the
 * reference. After a failure the claim is gone. */
ucs_status_t
uct_vk_rdma_claim_add(uct_vk_rdma_claim_t **claim_p, vkrdma_region_t *region);

/* For a claim whose call is not made; NULL is ignored. */
void uct_vk_rdma_claim_drop(uct_vk_rdma_claim_t *claim);

/* Put the claim's callback in front of that of a call. "worker" is NULL for a
 * call on an endpoint, since UCP calls those back when that goes. */
void uct_vk_rdma_claim_attach(uct_vk_rdma_claim_t *claim, ucp_worker_h worker,
                              uct_vk_rdma_callback_t kind,
                              ucp_request_param_t *param);

/* The call has returned "result". */
void uct_vk_rdma_claim_issue(uct_vk_rdma_claim_t *claim,
                             ucs_status_ptr_t result);

/* For ucp_request_free(). If the request has a claim, keep the program's
 * callback from being called and return 1: ours must still be. */
int uct_vk_rdma_claim_silence(void *request);

/* End the claims of a worker's receives, which go with no callback. */
void uct_vk_rdma_claim_drop_all(ucp_worker_h worker);

/* Fails, with a message, if a range overlaps a region that was freed under a
 * claim that still holds. */
ucs_status_t uct_vk_rdma_claim_check(const void *address, size_t length);

void uct_vk_rdma_claim_start(void);

#endif
