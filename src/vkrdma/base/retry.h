/*
 * When to repeat a costly trial that failed only for a shortage.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_RETRY_H_
#define VKRDMA_RETRY_H_

#include "base/base.h"

#define VKRDMA_RETRY_PAUSE_MIN 0.01
#define VKRDMA_RETRY_PAUSE_MAX 60.0

/* Due at once when zeroed. One thread uses it at a time. */
typedef struct vkrdma_retry {
    double due, pause; /* Seconds */
} vkrdma_retry_t;

static inline int vkrdma_retry_is_due(const vkrdma_retry_t *retry)
{
    return vkrdma_now() >= retry->due;
}

/* The pauses grow, since a driver may report a refusal as a shortage. */
static inline void vkrdma_retry_postpone(vkrdma_retry_t *retry)
{
    retry->pause = ucs_min((2 * retry->pause) + VKRDMA_RETRY_PAUSE_MIN,
                           VKRDMA_RETRY_PAUSE_MAX);
    retry->due   = vkrdma_now() + retry->pause;
}

#endif
