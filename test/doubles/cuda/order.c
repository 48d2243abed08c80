/*
 * The order between streams. The double does all work at once, so it looks for
 * races: a kernel and other work on the same bytes, with no wait between them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "double.h"

#define DOUBLE_USES 256

/* The latest uses. One with no stream is known to have ended. */
static struct {
    double_use_t use;
    unsigned long long serial;
    CUstream follower; /* Has waited for it */
} uses[DOUBLE_USES];

static unsigned long long serial;

void double_note_use(const double_use_t *use)
{
    const double_use_t *old;

    for (unsigned i = 0; i < DOUBLE_USES; ++i) {
        old = &uses[i].use;
        if ((old->stream != NULL) && (old->by_kernel || use->by_kernel) &&
            (old->writes || use->writes) && (old->start < use->end) &&
            (use->start < old->end)) {
            DOUBLE_INSIST((old->stream == use->stream) ||
                          (uses[i].follower == use->stream));
        }
    }

    ++serial;
    uses[serial % DOUBLE_USES].use      = *use;
    uses[serial % DOUBLE_USES].serial   = serial;
    uses[serial % DOUBLE_USES].follower = NULL;
}

double_point_t double_point_of(CUstream stream)
{
    return (double_point_t){stream, serial};
}

void double_await(double_point_t point, CUstream follower)
{
    for (unsigned i = 0; i < DOUBLE_USES; ++i) {
        if ((uses[i].use.stream != point.stream) ||
            (uses[i].serial > point.serial)) {
            continue;
        } else if (follower != NULL) {
            uses[i].follower = follower;
        } else {
            uses[i].use.stream = NULL;
        }
    }
}
