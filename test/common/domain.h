/*
 * The module's two domains through the UCT API.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef TEST_DOMAIN_H_
#define TEST_DOMAIN_H_

#include "common/buffer.h"

#include <uct/api/uct.h>

#define TEST_TICKET_MAX 512

typedef enum {
    TEST_DOMAIN_COPY,
    TEST_DOMAIN_PEER,
    TEST_DOMAIN_LAST
} test_domain_id_t;

typedef enum {
    TEST_PUT_SHORT,
    TEST_GET_SHORT,
    TEST_PUT_ZCOPY,
    TEST_GET_ZCOPY,
    TEST_UCT_OP_LAST
} test_uct_op_t;

/* A memory domain with an interface. */
typedef struct test_domain {
    uct_component_h component;
    uct_md_h md;
    uct_md_attr_t md_attr;
    uct_worker_h worker;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    unsigned failures; /* Calls of the interface's error handler */
} test_domain_t;

/* All that another process needs to reach a registered range. */
typedef struct test_ticket {
    test_domain_id_t domain;
    test_node_t *node;
    uint64_t address;
    size_t length;
    uct_mem_h memh;
    size_t key_size;
    uint8_t key[TEST_TICKET_MAX];
    uint8_t device_address[TEST_TICKET_MAX];
    uint8_t iface_address[TEST_TICKET_MAX];
} test_ticket_t;

/* An endpoint and a key, made from a ticket. */
typedef struct test_link {
    test_domain_t *domain;
    uct_ep_h ep;
    uct_rkey_bundle_t key;
} test_link_t;

/* Counts its calls; "super.count" starts as 1. */
typedef struct test_completion {
    uct_completion_t super;
    unsigned calls;
} test_completion_t;

/* In a node: the component, and the domain, which opens on first use. */
uct_component_h test_component(test_domain_id_t id);
test_domain_t *test_domain(test_domain_id_t id);

/* In a node: the same for a further domain, which the caller closes. */
void test_domain_open(test_domain_id_t id, test_domain_t *domain);
void test_domain_close(test_domain_t *domain);

/* Register a range and pack its key; and undo that. */
test_ticket_t test_ticket_issue(test_domain_id_t id, test_range_t range);
void test_ticket_withdraw(test_ticket_t *ticket);

/* In a node. The status is that of unpacking the key. */
ucs_status_t test_link_open(const test_ticket_t *ticket, test_link_t *link);
void test_link_close(test_link_t *link);

/* In a node: start an operation. "completion" may be NULL. */
ucs_status_t test_link_post(const test_link_t *link, test_uct_op_t op,
                            void *local, size_t length, uint64_t remote,
                            test_completion_t *completion);

/* In a node: run one to its end. */
ucs_status_t test_link_move(const test_link_t *link, test_uct_op_t op,
                            void *local, size_t length, uint64_t remote);

test_completion_t test_completion(void);

/* In a node: what an operation that returned "status" ends with. */
ucs_status_t test_completion_wait(const test_domain_t *domain,
                                  ucs_status_t status,
                                  test_completion_t *completion);

/* Open a link in the range's node, run an operation at the ticket's address and
 * close the link. Gives the first status that is not UCS_OK. */
ucs_status_t test_ticket_use(const test_ticket_t *ticket, test_uct_op_t op,
                             test_range_t local);

static inline int test_uct_op_is_put(test_uct_op_t op)
{
    return (op == TEST_PUT_SHORT) || (op == TEST_PUT_ZCOPY);
}

#endif
