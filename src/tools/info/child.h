/*
 * The process that runs an end of a link, as vkrdma-info watches it. Whatever
 * goes wrong with it becomes a failure in its record.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_CHILD_H_
#define INFO_CHILD_H_

#include "record.h"

#include <sys/types.h>

typedef struct info_child {
    info_record_t *record;
    pid_t pid; /* 0 if there is no process */
    unsigned step_count;
    double step_start;
} info_child_t;

/* Write the path of a file, from this program's directory, in PATH_MAX bytes.
 */
void info_path_beside_self(const char *name, char *path);

void info_child_start(info_child_t *child, const info_order_t *order);

/* Whether it has completed a phase, or has failed. A step may take "timeout"
 * seconds, and more for its data. */
int info_child_poll(info_child_t *child, info_phase_t phase, unsigned timeout);

/* Let it go on from a phase that both ends have completed. */
void info_child_release(info_child_t *child, info_phase_t phase,
                        const info_record_t *peer);

/* End the process, if it still runs, and give up the record. */
void info_child_stop(info_child_t *child);

#endif
