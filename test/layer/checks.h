/*
 * Checks on the library's messages and on the route, for a job of two ranks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_LAYER_CHECKS_H_
#define TEST_LAYER_CHECKS_H_

#include "app.h"
#include "mpi/job.h"

#include <vkrdma_vulkan.h>

/* A call must give this status, and log one error that has this text. */
#define check_refused(_call, _status, _text) \
    (check_listen(), check_heard(#_call, (_call), _status, _text))

typedef struct {
    uint64_t peer, staged;
} check_counters_t;

void check_listen(void);
void check_heard(const char *call, ucs_status_t status, ucs_status_t expected,
                 const char *text);

/* Collective, as is the next. */
check_counters_t check_counters(void);

/* So many bytes have moved since then, from device to device. With --nic, a NIC
 * has moved them; with --staged, UCX has staged them. */
void check_route(check_counters_t before, size_t length);

#endif
