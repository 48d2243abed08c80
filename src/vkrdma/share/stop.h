/*
 * Noticing that a peer on this node stays stopped by a signal. UCX's keepalive
 * takes such a peer for alive, so a request that needs it would never end.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_STOP_H_
#define VKRDMA_STOP_H_

#include "core/base.h"

/* A process as /proc shows it; zeros if that is unknown. */
typedef struct UCS_S_PACKED vkrdma_process {
    uint32_t pid;
    uint32_t pid_namespace;
    uint32_t start; /* Tells it from a later owner of the pid */
} vkrdma_process_t;

typedef struct vkrdma_stop_watch {
    vkrdma_process_t process;
    /* While this is 0, the process is looked at only after a hand-over has
     * timed out, and then until it is seen to run. */
    const atomic_int *always;
    /* Called once, on the service thread, after UCX_VK_RDMA_STOP_TIMEOUT. It
     * must not add or remove a watch. */
    void (*expired)(struct vkrdma_stop_watch *watch);

    /* Private */
    ucs_list_link_t link;
    unsigned looks; /* In a row that found it stopped */
} vkrdma_stop_watch_t;

VKRDMA_PRIVATE vkrdma_process_t vkrdma_process_self(void);

/* Costs nothing until one of the last two calls below. A process in another PID
 * namespace cannot be seen, and never expires. */
VKRDMA_PRIVATE void vkrdma_stop_watch_add(vkrdma_stop_watch_t *watch);
VKRDMA_PRIVATE void vkrdma_stop_watch_remove(vkrdma_stop_watch_t *watch);

/* Some watch's "always" has been set. */
VKRDMA_PRIVATE void vkrdma_stop_look(void);

/* A peer has not answered. */
void vkrdma_stop_suspect(void);

#endif
