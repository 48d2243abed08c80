/*
 * The owner's side of the hand-over: it answers peers from the service thread.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SERVER_H_
#define VKRDMA_SERVER_H_

#include "share/wire.h"

/* Fills a reply to a request that is well formed and from our user, and gives
 * new fds, or -1, which the server closes. */
typedef ucs_status_t (*vkrdma_server_answer_t)(int connection,
                                               const vkrdma_request_t *request,
                                               vkrdma_reply_t *reply, int *fds);

/* Listen under this process's name. Until it succeeds it may be called again.
 */
ucs_status_t
vkrdma_server_start(const uint8_t *owner, vkrdma_server_answer_t answer);

/* Answer no more, so that peers stage their transfers at once: at exit, where
 * a later handler may still communicate, and in the child of a fork. */
void vkrdma_server_close(void);

#endif
