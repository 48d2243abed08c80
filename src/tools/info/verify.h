/*
 * The links that --verify tries through UCP: one for each NIC and kind of
 * memory, between two processes of this node or between two ranks.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef INFO_VERIFY_H_
#define INFO_VERIFY_H_

#include "job.h"
#include "record.h"
#include "survey.h"

#define INFO_KIND_COUNT 2 /* Vulkan's and CUDA's */

typedef struct info_end {
    info_order_t order;
    info_result_t result;
} info_end_t;

typedef struct info_link {
    info_end_t ends[2];
} info_link_t;

typedef struct info_verify {
    size_t max_size;
    const char *device;    /* The only one to try, or NULL */
    const info_job_t *job; /* NULL on one node */

    const info_survey_t *survey;
    info_verdict_t verdict; /* Of all that either rank has tried */
    char untried[256];      /* What was left out and why, or "" */
    unsigned link_count;
    info_link_t links[INFO_KIND_COUNT * VKRDMA_NIC_MAX];
} info_verify_t;

/* Try the links. The caller sets the first three members, and zeroes the rest.
 */
void info_verify(info_verify_t *verify, const info_survey_t *survey);

info_verdict_t info_link_verdict(const info_link_t *link);
const char *info_verdict_name(info_verdict_t verdict);

/* "direct" or "staged"; NULL if the flow ended before that could show. */
const char *info_flow_route(const info_flow_t *flow);

#endif
