/*
 * Counting the fds that are left.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/fds.h"

#include <limits.h>
#include <poll.h>
#include <sys/resource.h>

/* This fraction of the limit is kept free, up to a maximum. */
#define VKRDMA_FDS_RESERVE_SHARE 8
#define VKRDMA_FDS_RESERVE_MAX   512u

#define VKRDMA_FDS_PER_POLL 256u

unsigned vkrdma_fds_limit(void)
{
    struct rlimit files = {1024, 1024};

    (void)getrlimit(RLIMIT_NOFILE, &files);
    return ucs_min(files.rlim_cur, (rlim_t)INT_MAX);
}

/* poll() tells which numbers are free, and needs no fd for that. The kernel
 * gives out the lowest, so the first few from the top usually settle it. */
int vkrdma_fds_are_short(void)
{
    unsigned top     = vkrdma_fds_limit();
    unsigned reserve = ucs_min(top / VKRDMA_FDS_RESERVE_SHARE,
                               VKRDMA_FDS_RESERVE_MAX);
    struct pollfd fds[VKRDMA_FDS_PER_POLL];
    unsigned i, count, unused = 0;

    while ((top > 0) && (unused <= reserve)) {
        count = ucs_min(top, VKRDMA_FDS_PER_POLL);
        for (i = 0; i < count; ++i) {
            fds[i] = (struct pollfd){.fd = (int)--top};
        }

        (void)poll(fds, count, 0);
        for (i = 0; i < count; ++i) {
            unused += (fds[i].revents == POLLNVAL);
        }
    }
    return unused <= reserve;
}

ucs_status_t vkrdma_fds_check(const char *action, size_t length)
{
    if (vkrdma_fds_are_short()) {
        return vkrdma_fail(UCS_ERR_EXCEEDS_LIMIT,
                           "cannot %s %zu bytes: the process is near its limit "
                           "of %u open files, and UCX needs the rest; raise "
                           "ulimit -n",
                           action, length, vkrdma_fds_limit());
    }
    return UCS_OK;
}
