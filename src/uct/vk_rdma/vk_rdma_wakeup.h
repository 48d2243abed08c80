/*
 * An interface's event fd. No engine signals one, so a timer wakes the sleeper
 * to poll, at longer and longer intervals while nothing ends.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_WAKEUP_H_
#define UCT_VK_RDMA_WAKEUP_H_

#include "base/base.h"

#define UCT_VK_RDMA_WAKEUP_MIN_NS 20000
#define UCT_VK_RDMA_WAKEUP_MAX_NS 1000000

typedef struct uct_vk_rdma_wakeup {
    atomic_int fd;      /* -1 until it is opened */
    atomic_uint alarms; /* Calls of uct_vk_rdma_wakeup_now() */
    unsigned alarms_seen;
    int is_stopped; /* A sleeper would not be woken */
    long interval_ns;
} uct_vk_rdma_wakeup_t;

ucs_status_t uct_vk_rdma_wakeup_open(uct_vk_rdma_wakeup_t *wakeup);

/* Make the fd fire soon, as there is work in flight. */
ucs_status_t uct_vk_rdma_wakeup_later(uct_vk_rdma_wakeup_t *wakeup);

/* Make it fire at once, from any thread. */
void uct_vk_rdma_wakeup_now(uct_vk_rdma_wakeup_t *wakeup);

/* Before a sleep. UCS_ERR_BUSY asks for progress instead. */
ucs_status_t uct_vk_rdma_wakeup_arm(uct_vk_rdma_wakeup_t *wakeup, int has_work);

#endif
