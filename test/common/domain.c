/*
 * Opens the module's domains through the UCT API, and runs operations on them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "common/node.h"

#include <ucs/async/async_fwd.h>

#include <string.h>

typedef struct {
    test_ticket_t ticket;
    test_uct_op_t op;
    void *local;
    size_t length;
    ucs_status_t status;
} test_use_order_t;

static const struct {
    const char *component, *device;
} test_domain_names[] = {{"vk_cpy", "copy"}, {"vk_peer", "peer"}};

static test_domain_t test_domains[TEST_DOMAIN_LAST];
static ucs_async_context_t *test_async;

uct_component_h test_component(test_domain_id_t id)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *all, found = NULL;
    unsigned count;

    test_ok(uct_query_components(&all, &count));
    for (unsigned i = 0; i < count; ++i) {
        test_ok(uct_component_query(all[i], &attr));
        if (!strcmp(attr.name, test_domain_names[id].component)) {
            found = all[i];
        }
    }

    uct_release_component_list(all);
    test_check(found != NULL);
    return found;
}

static void test_domains_close(void)
{
    for (unsigned id = 0; id < TEST_DOMAIN_LAST; ++id) {
        if (test_domains[id].iface != NULL) {
            test_domain_close(&test_domains[id]);
        }
    }

    ucs_async_context_destroy(test_async);
}

static ucs_status_t
test_domain_failed(void *domain, uct_ep_h ep, ucs_status_t status)
{
    ++((test_domain_t *)domain)->failures;
    return UCS_OK;
}

void test_domain_open(test_domain_id_t id, test_domain_t *domain)
{
    uct_iface_params_t params = {
            .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                          UCT_IFACE_PARAM_FIELD_DEVICE |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                          UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
            .err_handler     = test_domain_failed,
            .err_handler_arg = domain,
            .open_mode       = UCT_IFACE_OPEN_MODE_DEVICE,
            .mode.device     = {"vk_rdma", test_domain_names[id].device}};
    uct_iface_config_t *iface_config;
    uct_md_config_t *md_config;

    if (test_async == NULL) {
        test_ok(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                         &test_async));
        test_node_atexit(test_domains_close);
    }

    domain->failures  = 0;
    domain->component = test_component(id);
    test_ok(uct_md_config_read(domain->component, NULL, NULL, &md_config));
    test_ok(uct_md_open(domain->component, test_domain_names[id].component,
                        md_config, &domain->md));
    uct_config_release(md_config);
    test_ok(uct_md_query(domain->md, &domain->md_attr));

    test_ok(uct_worker_create(test_async, UCS_THREAD_MODE_SINGLE,
                              &domain->worker));
    test_ok(uct_md_iface_config_read(domain->md, "vk_rdma", NULL, NULL,
                                     &iface_config));
    test_ok(uct_iface_open(domain->md, domain->worker, &params, iface_config,
                           &domain->iface));
    uct_config_release(iface_config);
    test_ok(uct_iface_query(domain->iface, &domain->attr));
    uct_iface_progress_enable(domain->iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

void test_domain_close(test_domain_t *domain)
{
    uct_iface_close(domain->iface);
    uct_worker_destroy(domain->worker);
    uct_md_close(domain->md);
    domain->iface = NULL;
}

test_domain_t *test_domain(test_domain_id_t id)
{
    if (test_domains[id].iface == NULL) {
        test_domain_open(id, &test_domains[id]);
    }

    return &test_domains[id];
}

static void test_issue_command(void *arg)
{
    test_ticket_t *ticket = arg;
    test_domain_t *domain = test_domain(ticket->domain);

    ticket->key_size = domain->md_attr.rkey_packed_size;
    test_compare(ticket->key_size, <=, TEST_TICKET_MAX);
    test_compare(domain->attr.device_addr_len, <=, TEST_TICKET_MAX);
    test_compare(domain->attr.iface_addr_len, <=, TEST_TICKET_MAX);

    test_ok(uct_md_mem_reg(domain->md, (void *)ticket->address, ticket->length,
                           UCT_MD_MEM_ACCESS_RMA, &ticket->memh));
    test_ok(uct_md_mkey_pack(domain->md, ticket->memh, ticket->key));
    test_ok(uct_iface_get_device_address(domain->iface,
                                         (void *)ticket->device_address));
    test_ok(uct_iface_get_address(domain->iface,
                                  (void *)ticket->iface_address));
}

test_ticket_t test_ticket_issue(test_domain_id_t id, test_range_t range)
{
    test_ticket_t ticket = {.domain  = id,
                            .node    = range.buffer->node,
                            .address = (uintptr_t)test_address(range),
                            .length  = range.length};

    TEST_CALL(ticket.node, test_issue_command, &ticket);
    return ticket;
}

static void test_withdraw_command(void *arg)
{
    test_ticket_t *ticket = arg;

    test_ok(uct_md_mem_dereg(test_domain(ticket->domain)->md, ticket->memh));
}

void test_ticket_withdraw(test_ticket_t *ticket)
{
    TEST_CALL(ticket->node, test_withdraw_command, ticket);
}

ucs_status_t test_link_open(const test_ticket_t *ticket, test_link_t *link)
{
    test_domain_t *domain  = test_domain(ticket->domain);
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE |
                                            UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface    = domain->iface,
                              .dev_addr = (const void *)ticket->device_address,
                              .iface_addr = (const void *)
                                                    ticket->iface_address};
    ucs_status_t status;

    link->domain = domain;
    status       = uct_rkey_unpack(domain->component, ticket->key, &link->key);
    if (status == UCS_OK) {
        test_ok(uct_ep_create(&params, &link->ep));
    }

    return status;
}

void test_link_close(test_link_t *link)
{
    uct_ep_destroy(link->ep);
    test_ok(uct_rkey_release(link->domain->component, &link->key));
}

ucs_status_t test_link_post(const test_link_t *link, test_uct_op_t op,
                            void *local, size_t length, uint64_t remote,
                            test_completion_t *completion)
{
    uct_iov_t iov         = {.buffer = local, .length = length, .count = 1};
    uct_completion_t *end = (uct_completion_t *)completion;
    uct_rkey_t key        = link->key.rkey;

    switch (op) {
    case TEST_PUT_SHORT:
        return uct_ep_put_short(link->ep, local, length, remote, key);
    case TEST_GET_SHORT:
        return uct_ep_get_short(link->ep, local, length, remote, key);
    case TEST_PUT_ZCOPY:
        return uct_ep_put_zcopy(link->ep, &iov, 1, remote, key, end);
    default:
        return uct_ep_get_zcopy(link->ep, &iov, 1, remote, key, end);
    }
}

static void test_completed(uct_completion_t *self)
{
    ++((test_completion_t *)self)->calls;
}

test_completion_t test_completion(void)
{
    return (test_completion_t){{test_completed, 1, UCS_OK}, 0};
}

ucs_status_t test_completion_wait(const test_domain_t *domain,
                                  ucs_status_t status,
                                  test_completion_t *completion)
{
    unsigned idle = 0;

    if (status != UCS_INPROGRESS) {
        test_compare(completion->calls, ==, 0);
        return status;
    }

    while (completion->calls == 0) {
        test_relax(uct_worker_progress(domain->worker), &idle);
    }

    test_compare(completion->calls, ==, 1);
    return completion->super.status;
}

ucs_status_t test_link_move(const test_link_t *link, test_uct_op_t op,
                            void *local, size_t length, uint64_t remote)
{
    test_completion_t completion = test_completion();
    ucs_status_t status = test_link_post(link, op, local, length, remote,
                                         &completion);

    return test_completion_wait(link->domain, status, &completion);
}

static void test_use_command(void *arg)
{
    test_use_order_t *order = arg;
    test_link_t link;

    order->status = test_link_open(&order->ticket, &link);
    if (order->status == UCS_OK) {
        order->status = test_link_move(&link, order->op, order->local,
                                       order->length, order->ticket.address);
        test_link_close(&link);
    }
}

ucs_status_t test_ticket_use(const test_ticket_t *ticket, test_uct_op_t op,
                             test_range_t local)
{
    test_use_order_t order = {*ticket, op, test_address(local), local.length};

    TEST_CALL(local.buffer->node, test_use_command, &order);
    return order.status;
}
