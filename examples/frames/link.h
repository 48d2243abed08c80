/*
 * UCP between two processes that share a socket. Any failure ends the program.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef FRAMES_LINK_H_
#define FRAMES_LINK_H_

#include <ucp/api/ucp.h>

typedef struct {
    int socket_fd;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
} link_t;

link_t link_open(int socket_fd);

/* It waits until the other process closes too. */
void link_close(const link_t *link);

#endif
