/*
 * The process's open files, which GPU memory must not use up.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_FDS_H_
#define VKRDMA_FDS_H_

#include "base/base.h"

/* "ulimit -n" */
unsigned vkrdma_fds_limit(void);

/* Whether the fds that are left should be kept for UCX's sockets. */
int vkrdma_fds_are_short(void);

/* Fail, with a message, if they should. "action" is a verb. */
ucs_status_t vkrdma_fds_check(const char *action, size_t length);

#endif
