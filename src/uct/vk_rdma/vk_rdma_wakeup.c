/*
 * The timer behind an interface's event fd.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_wakeup.h"

#include <sys/timerfd.h>

ucs_status_t uct_vk_rdma_wakeup_open(uct_vk_rdma_wakeup_t *wakeup)
{
    if (wakeup->fd < 0) {
        wakeup->fd = timerfd_create(CLOCK_MONOTONIC,
                                    TFD_NONBLOCK | TFD_CLOEXEC);
        if (wakeup->fd < 0) {
            return vkrdma_fail(UCS_ERR_IO_ERROR,
                               "timerfd_create failed: %m; raise ulimit -n");
        }
    }
    return UCS_OK;
}

/* Setting the timer also clears its past expirations. */
static ucs_status_t
uct_vk_rdma_wakeup_set(uct_vk_rdma_wakeup_t *wakeup, long ns)
{
    struct itimerspec timer = {.it_value.tv_nsec = ns};

    vkrdma_assert(wakeup->fd >= 0);
    if (timerfd_settime(wakeup->fd, 0, &timer, NULL) != 0) {
        return vkrdma_fail(UCS_ERR_IO_ERROR, "timerfd_settime failed: %m");
    }

    wakeup->is_stopped = (ns == 0);
    return UCS_OK;
}

ucs_status_t uct_vk_rdma_wakeup_later(uct_vk_rdma_wakeup_t *wakeup)
{
    long ns = wakeup->interval_ns;

    wakeup->interval_ns = ucs_min(ns + (ns / 2), UCT_VK_RDMA_WAKEUP_MAX_NS);
    return uct_vk_rdma_wakeup_set(wakeup, ns);
}

void uct_vk_rdma_wakeup_now(uct_vk_rdma_wakeup_t *wakeup)
{
    const struct itimerspec timer = {.it_value.tv_nsec = 1};

    ++wakeup->alarms;
    if (wakeup->fd >= 0) {
        (void)timerfd_settime(wakeup->fd, 0, &timer, NULL);
    }
}

ucs_status_t uct_vk_rdma_wakeup_arm(uct_vk_rdma_wakeup_t *wakeup, int has_work)
{
    ucs_status_t status = uct_vk_rdma_wakeup_open(wakeup);

    if (status != UCS_OK) {
        return status;
    }

    if (has_work) {
        status = uct_vk_rdma_wakeup_later(wakeup);
    } else if (!wakeup->is_stopped || (wakeup->alarms != 0)) {
        status = uct_vk_rdma_wakeup_set(wakeup, 0);
    }
    /* Setting the timer may have cleared an alarm. */
    if (wakeup->alarms_seen != wakeup->alarms) {
        ++wakeup->alarms_seen;
        return UCS_ERR_BUSY;
    }
    return status;
}
