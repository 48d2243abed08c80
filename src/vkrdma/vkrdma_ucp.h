/*
 * UCP's transfers as steps of a sequence. The worker must have been created
 * with UCS_THREAD_MODE_MULTI, since the sequence's thread calls it and makes
 * its progress; these calls return UCS_ERR_UNSUPPORTED for any other. The
 * worker must last until the sequence is destroyed, and the rest until the step
 * has run for the last time.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_UCP_H_
#define VKRDMA_UCP_H_

#include "vkrdma.h"

#include <ucp/api/ucp.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Record a step that starts a tagged send. */
VKRDMA_API ucs_status_t vkrdma_sequence_start_send(
        vkrdma_sequence_h sequence, ucp_worker_h worker, ucp_ep_h ep,
        const void *buffer, size_t length, ucp_tag_t tag);

/**
 * Record a step that starts a tagged receive. It matches by the tag alone. But
 * if "sender" is not NULL, it fails once that endpoint has, so that a sequence
 * does not wait for a dead peer. That takes UCP_ERR_HANDLING_MODE_PEER.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_start_recv(
        vkrdma_sequence_h sequence, ucp_worker_h worker, ucp_ep_h sender,
        void *buffer, size_t length, ucp_tag_t tag, ucp_tag_t tag_mask);

/** Record a step that starts a put. It ends when the target has the bytes. */
VKRDMA_API ucs_status_t vkrdma_sequence_start_put(
        vkrdma_sequence_h sequence, ucp_worker_h worker, ucp_ep_h ep,
        const void *buffer, size_t length, uint64_t remote, ucp_rkey_h rkey);

/** Record a step that starts a get. */
VKRDMA_API ucs_status_t vkrdma_sequence_start_get(
        vkrdma_sequence_h sequence, ucp_worker_h worker, ucp_ep_h ep,
        void *buffer, size_t length, uint64_t remote, ucp_rkey_h rkey);

#ifdef __cplusplus
}
#endif

#endif
