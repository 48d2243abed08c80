/*
 * The Unix socket over which fds pass. Its name is abstract, so it leaves
 * nothing on disk, and is seen only within one network namespace.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_SOCKET_H_
#define VKRDMA_SOCKET_H_

#include "share/wire.h"

/* Returns an fd, or -1 with errno set. */
int vkrdma_socket_listen(const uint8_t *owner);

/* Whether the process at the other end runs as our user. */
int vkrdma_socket_is_same_user(int fd);

/* Whether the other end has left a connection that was kept open. */
int vkrdma_socket_has_ended(int fd);

/* Send a reply without waiting, and if it is a success, the fds before the
 * first -1. A peer that has gone is not our concern. */
void vkrdma_socket_reply(int fd, const vkrdma_reply_t *reply, const int *fds);

/* Put a request to the owner of its key, and wait for UCX_VK_RDMA_PEER_TIMEOUT;
 * or, with "insist", for as long as the owner lives. Returns NULL, with the fds
 * that the reply carries and -1 for the rest, and with the open connection if
 * "connection_p" is given; or what went wrong. */
const char *vkrdma_socket_ask(const vkrdma_request_t *request, int insist,
                              vkrdma_reply_t *reply, int fds[VKRDMA_REPLY_FDS],
                              int *connection_p);

/* For a socket that the child of a fork closes too, while our threads go on in
 * the parent. The number is cleared first, so the child never finds one that is
 * another file's by now. It may find one that is not open, since fork() copies
 * the fds before the memory. ucs_close_fd() allows for neither. */
void vkrdma_socket_close(int *fd_p);

#endif
