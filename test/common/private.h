/*
 * What the files of the fixture need from each other.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_PRIVATE_H_
#define TEST_PRIVATE_H_

#include "common/fixture.h"

#define TEST_NODE_OPTION "--node"
#define TEST_MESSAGE_MAX 1024

typedef enum {
    TEST_PASSED,
    TEST_FAILED,
    TEST_SKIPPED
} test_outcome_t;

typedef struct test_result {
    test_outcome_t outcome;
    char message[TEST_MESSAGE_MAX];
} test_result_t;

/* Sent to a node, followed by the argument. A result and the argument return.
 */
typedef struct test_order {
    test_command_t command;
    const void *anchor; /* Where the conductor has test_anchor */
    const void *case_arg;
    size_t size;
} test_order_t;

extern const char test_anchor;

/* case.c: run a function, and catch its failure or skip. */
void test_try(test_command_t command, void *arg, test_result_t *result);
void test_set_arg(const void *arg);

/* node.c */
extern test_node_t *test_nodes[TEST_NODE_MAX]; /* Those that have started */
int test_write_all(int fd, const void *data, size_t size);
int test_read_all(int fd, void *data, size_t size);

/* serve.c: the life of a node. */
_Noreturn void test_serve(int fd, unsigned flags);

/* output.c: show and forget what a node printed; count the alarming lines. */
unsigned test_output_drain(test_node_t *node);

/* buffer.c: free, or only forget, the buffers of a node that is ending. */
void test_free_all_in(const test_node_t *node);
void test_forget_buffers(const test_node_t *node);

/* transfer.c: have a worker take the active messages of transfers. */
void test_transfer_listen(ucp_worker_h worker);

#endif
