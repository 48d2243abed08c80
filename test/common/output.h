/*
 * What a node prints. An error or a warning of UCX, a message of the validation
 * layers or a sanitizer's report fails the case, unless it is claimed here.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_OUTPUT_H_
#define TEST_OUTPUT_H_

#include "common/case.h"

/* Claim the lines that match an extended regular expression, and count them. */
unsigned test_claim_output(test_node_t *node, const char *pattern);

/* Exactly one line must match. */
#define test_expect_output(_node, _pattern) \
    test_expect_output_at(__FILE__, __LINE__, _node, _pattern)

/* In a node: a call must give this status and log one error, which matches. */
#define test_refused(_call, _status, _pattern) \
    ({ \
        test_status(_call, _status); \
        test_expect_output(NULL, "ERROR +vk_rdma: .*(" _pattern ")"); \
    })

void test_expect_output_at(const char *file, int line, test_node_t *node,
                           const char *pattern);

/* Fail now, not at the end of the case, on an alarming line. */
void test_expect_quiet(test_node_t *node);

#endif
