/*
 * Nodes: processes that run the conductor's commands. Wherever a call takes a
 * node, NULL means the calling process.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_NODE_H_
#define TEST_NODE_H_

#include "common/case.h"

#define TEST_NODE_MAX 16 /* At a time */
#define TEST_ENV_MAX  12

enum test_node_flags {
    TEST_NODE_NO_PLUGIN   = 1u << 0, /* The UCT module is not loaded */
    TEST_NODE_VALIDATE    = 1u << 1, /* Validation layers, whatever the tags */
    TEST_NODE_PEER_ERRORS = 1u << 2, /* UCP_ERR_HANDLING_MODE_PEER */
    TEST_NODE_WAKEUP      = 1u << 3, /* test_wait() uses ucp_worker_wait() */
    TEST_NODE_THREADS     = 1u << 4  /* UCS_THREAD_MODE_MULTI */
};

/* A static object. It starts on first use, and again after it has ended. */
struct test_node {
    const char *name;
    unsigned flags;
    /* "NAME=value" sets, "NAME" unsets. The rest is inherited. UCX_TLS defaults
     * to sm,self,tcp,vk_rdma, and TCP stays on the loopback device. */
    const char *env[TEST_ENV_MAX];
    void (*before_exec)(void); /* Optional; runs after fork */

    /* Set by the fixture */
    pid_t pid; /* 0 unless it runs */
    unsigned index;
    int socket;
    int output;
    unsigned connected; /* A bit for each node's index */
};

typedef void (*test_command_t)(void *arg);

/* Run a function of this program in a node. The argument is copied there and
 * back. A failure or a skip there ends the case. */
void test_call(test_node_t *node, test_command_t command, void *arg,
               size_t size);
#define TEST_CALL(_node, _command, _arg_p) \
    test_call(_node, _command, _arg_p, sizeof(*(_arg_p)))

/* test_call() for a function with no argument. */
void test_run(test_node_t *node, void (*function)(void));

/* The halves of test_call(), to have several nodes at work together. */
void test_call_begin(test_node_t *node, test_command_t command, const void *arg,
                     size_t size);
void test_call_end(test_node_t *node, void *arg, size_t size);

/* Close its endpoints and have it clean up. It must end well and quietly. */
void test_node_stop(test_node_t *node);
void test_stop_nodes(void);

/* test_node_stop(), but its output stays for test_expect_output(). */
void test_node_end(test_node_t *node);

/* Wait for a node that is ending, and return its wait status. Its output stays
 * for test_expect_output(), until test_node_kill() or test_node_stop(). */
int test_node_wait(test_node_t *node);

/* Stop it with SIGSTOP, and let it go on. */
void test_node_suspend(const test_node_t *node);
void test_node_resume(const test_node_t *node);

/* End it with SIGKILL; whatever it printed is forgiven. */
void test_node_kill(test_node_t *node);

/* In a node: turn the conductor's pointer to a static object, a string literal
 * or a function into this process's own. */
void *test_here(const void *pointer);

/* In a node: its flags. */
unsigned test_node_flags(void);

/* In a node: what to call between commands; it returns the work that it did. */
void test_node_idle(unsigned (*progress)(void));

/* In a node: what to call when it is stopped, last first. */
void test_node_atexit(void (*cleanup)(void));

/* A path below the directory of the installed tests, such as "doubles/x.so".
 * It is valid until the next call. */
const char *test_path(const char *relative);

/* Whether VKRDMA_TEST_STOCK adds cuda_copy and cuda_ipc to every node. */
int test_beside_stock(void);

/* How many fds a node has open. */
unsigned test_count_fds(test_node_t *node);

/* The bytes of device memory that it holds; or a skip, if no driver tells. */
size_t test_device_usage(test_node_t *node);

/* The bytes of host memory that it holds. */
size_t test_host_usage(test_node_t *node);

#endif
