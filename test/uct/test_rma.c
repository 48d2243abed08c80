/*
 * Put, get, flush, fence, pending and wakeup on the endpoints of both domains.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "common/fixture.h"

#include <poll.h>

#define SIZE (4 * TEST_MIB)

static test_node_t owner = {.name = "owner"};
static test_node_t user  = {.name = "user"};

/* On its queue, every zero-copy operation is asynchronous. */
static test_node_t queue = {.name = "queue",
                            .env  = {"UCX_VK_RDMA_ENGINES=queue"}};

static test_node_t wary = {.name = "wary", .env = {"UCX_FAILURE=warn"}};

typedef struct {
    test_domain_id_t domain;
    test_node_t *local, *remote;
} path_t;

static const path_t copy       = {TEST_DOMAIN_COPY, &user, &user};
static const path_t peer       = {TEST_DOMAIN_PEER, &user, &owner};
static const path_t copy_queue = {TEST_DOMAIN_COPY, &queue, &queue};
static const path_t peer_queue = {TEST_DOMAIN_PEER, &queue, &owner};

/* What a case in the local node works on: SIZE bytes on each side. */
static test_link_t link;
static uint64_t remote;
static test_buffer_t *out, *back;

static void read_attr(void *arg)
{
    *(uct_iface_attr_t *)arg =
            test_domain(((const path_t *)test_arg())->domain)->attr;
}

static void move(test_uct_op_t op, test_range_t near, test_range_t far)
{
    const path_t *path   = test_arg();
    test_ticket_t ticket = test_ticket_issue(path->domain, far);
    int is_put           = test_uct_op_is_put(op);
    uint64_t seed        = test_seed();
    test_counters_t moved;

    test_context("operation %d of %zu bytes, %s and %s", op, near.length,
                 near.buffer->memory->name, far.buffer->memory->name);
    test_fill(near, is_put ? seed : ~seed);
    test_fill(far, is_put ? ~seed : seed);
    moved = test_counters(path->local, path->remote);
    test_ok(test_ticket_use(&ticket, op, near));
    moved = test_counters_since(path->local, path->remote, &moved);
    test_verify(near, seed);
    test_verify(far, seed);
    test_ticket_withdraw(&ticket);

    if (path->domain == TEST_DOMAIN_PEER) {
        test_expect_zero_copy(&moved, near.length);
    } else {
        test_expect_staged(&moved, near.length);
    }
}

static void every_operation_is_exact(void)
{
    static const size_t sizes[] = {1, 7, 64, 255, 4097, 70001, SIZE - 1024};
    const path_t *path          = test_arg();
    test_buffer_t *host = test_alloc(path->local, &test_memory_host, SIZE);
    test_buffer_t *gpu  = test_alloc(path->local, &test_memory_vulkan, SIZE);
    test_buffer_t *far  = test_alloc(path->remote, &test_memory_vulkan, SIZE);
    size_t limits[TEST_UCT_OP_LAST] = {0, 0, SIZE, SIZE};
    uct_iface_attr_t attr           = {0};
    size_t size;

    TEST_CALL(path->local, read_attr, &attr);
    limits[TEST_PUT_SHORT] = attr.cap.put.max_short;
    limits[TEST_GET_SHORT] = attr.cap.get.max_short;

    for (test_uct_op_t op = 0; op < TEST_UCT_OP_LAST; ++op) {
        for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
            size = (sizes[i] < limits[op]) ? sizes[i] : limits[op];
            move(op, test_range(host, 301, size), test_range(far, 511, size));
            move(op, test_range(gpu, 259, size), test_range(far, 333, size));
        }
    }
}

static void link_open(void *arg)
{
    const test_ticket_t *ticket = arg;

    test_ok(test_link_open(ticket, &link));
    remote = ticket->address;
    out    = test_alloc(NULL, &test_memory_vulkan, SIZE);
    back   = test_alloc(NULL, &test_memory_host, SIZE);
    test_fill(test_whole(out), 1);
    test_fill(test_whole(back), 2);
}

static void link_close(void)
{
    test_link_close(&link);
}

/* Run a function in the local node, with a link to a remote buffer of pattern
 * 3. Afterwards that buffer must have the given pattern. */
static void with_link(void (*run)(void), uint64_t seed)
{
    const path_t *path   = test_arg();
    test_buffer_t *far   = test_alloc(path->remote, &test_memory_vulkan, SIZE);
    test_ticket_t ticket = test_ticket_issue(path->domain, test_whole(far));

    test_fill(test_whole(far), 3);
    TEST_CALL(path->local, link_open, &ticket);
    test_run(path->local, run);
    test_verify(test_whole(far), seed);
    test_run(path->local, link_close);
    test_ticket_withdraw(&ticket);
}

#define LINK_CASE(_name, _seed) \
    static void _name##_here(void); \
    static void _name(void) \
    { \
        with_link(_name##_here, _seed); \
    } \
    static void _name##_here(void)

/* Put "out" in many pieces, with no completion; some must be in flight. */
static void put_in_pieces(size_t piece)
{
    unsigned in_flight = 0, idle = 0;
    ucs_status_t status;

    for (size_t offset = 0; offset < SIZE; offset += piece) {
        while ((status = test_link_post(&link, TEST_PUT_ZCOPY,
                                        (char *)out->address + offset, piece,
                                        remote + offset, NULL)) ==
               UCS_ERR_NO_RESOURCE) {
            test_relax(uct_worker_progress(link.domain->worker), &idle);
        }

        test_check(!UCS_STATUS_IS_ERR(status));
        in_flight += (status == UCS_INPROGRESS);
    }

    test_compare(in_flight, >, 0);
}

LINK_CASE(empty_operations_succeed, 3)
{
    for (test_uct_op_t op = 0; op < TEST_UCT_OP_LAST; ++op) {
        test_ok(test_link_move(&link, op, back->address, 0, remote));
        test_ok(test_link_move(&link, op, NULL, 0, remote + SIZE));
    }

    test_ok(uct_ep_put_zcopy(link.ep, NULL, 0, remote, link.key.rkey, NULL));
    test_verify(test_whole(back), 2);
}

LINK_CASE(a_range_past_the_end_writes_nothing, 3)
{
    for (test_uct_op_t op = 0; op < TEST_UCT_OP_LAST; ++op) {
        test_refused(test_link_move(&link, op, back->address, 8,
                                    remote + SIZE - 7),
                     UCS_ERR_OUT_OF_RANGE, "end|outside");
    }

    test_refused(test_link_move(&link, TEST_PUT_ZCOPY, (char *)out->address + 1,
                                SIZE, remote),
                 UCS_ERR_OUT_OF_RANGE, "end");
    test_verify(test_whole(back), 2);
}

LINK_CASE(an_endpoints_flush_completes_after_its_puts, 1)
{
    test_completion_t flush = test_completion();

    test_ok(uct_ep_flush(link.ep, 0, &flush.super));
    put_in_pieces(SIZE / 4096);
    test_status(uct_ep_flush(link.ep, 0, NULL), UCS_INPROGRESS);
    test_ok(test_completion_wait(link.domain,
                                 uct_ep_flush(link.ep, 0, &flush.super),
                                 &flush));
    test_ok(uct_ep_flush(link.ep, 0, NULL));
}

LINK_CASE(an_interfaces_flush_succeeds_after_its_puts, 1)
{
    unsigned idle = 0;

    put_in_pieces(SIZE / 8);
    test_status(uct_iface_flush(link.domain->iface, 0, NULL), UCS_INPROGRESS);
    while (uct_iface_flush(link.domain->iface, 0, NULL) == UCS_INPROGRESS) {
        test_relax(uct_worker_progress(link.domain->worker), &idle);
    }
}

LINK_CASE(a_cancelling_flush_ends_the_endpoint, 1)
{
    test_completion_t flush = test_completion();

    put_in_pieces(SIZE / 8);
    test_ok(test_completion_wait(link.domain,
                                 uct_ep_flush(link.ep, UCT_FLUSH_FLAG_CANCEL,
                                              &flush.super),
                                 &flush));
    test_status(test_link_move(&link, TEST_PUT_ZCOPY, back->address, 8, remote),
                UCS_ERR_CANCELED);
}

/* As UCP stages: with a handle, no key, and no second try. */
LINK_CASE(a_staging_copy_is_never_put_off, 1)
{
    uct_iov_t iov = {.length = 1024, .count = 1};

    test_ok(uct_md_mem_reg(link.domain->md, out->address, SIZE,
                           UCT_MD_MEM_ACCESS_RMA, &iov.memh));
    for (size_t offset = 0; offset < SIZE; offset += 1024) {
        iov.buffer = (char *)out->address + offset;
        test_status(uct_ep_put_zcopy(link.ep, &iov, 1, remote + offset,
                                     UCT_INVALID_RKEY, NULL),
                    UCS_INPROGRESS);
        if (offset == (SIZE / 2)) {
            test_ok(uct_ep_fence(link.ep, 0));
        }
    }

    test_eventually((uct_worker_progress(link.domain->worker),
                     uct_ep_flush(link.ep, 0, NULL) == UCS_OK),
                    60);
    test_ok(uct_md_mem_dereg(link.domain->md, iov.memh));
}

static void use_until_the_owner_has_ended(void)
{
    test_eventually(test_link_move(&link, TEST_GET_ZCOPY, back->address, 8,
                                   remote) == UCS_ERR_CONNECTION_RESET,
                    10);
    test_eventually((uct_worker_progress(link.domain->worker),
                     link.domain->failures == 1),
                    10);
    test_status(test_link_move(&link, TEST_PUT_SHORT, NULL, 0, remote),
                UCS_ERR_CONNECTION_RESET);
    test_link_close(&link);
}

static void keep_a_link(void *ticket)
{
    remote = ((test_ticket_t *)ticket)->address;
    back   = test_alloc(NULL, &test_memory_host, 8);
    test_ok(test_link_open(ticket, &link));
}

static void outlive_the_owner(test_node_t *node)
{
    test_ticket_t ticket = test_ticket_issue(
            TEST_DOMAIN_PEER,
            test_whole(test_alloc(&owner, &test_memory_vulkan, 8)));

    TEST_CALL(node, keep_a_link, &ticket);
    test_node_kill(&owner);
    test_run(node, use_until_the_owner_has_ended);
}

static void an_ended_owner_is_reported_to_the_handler(void)
{
    outlive_the_owner(&user);
}

static void a_failed_endpoint_is_logged_at_the_chosen_level(void)
{
    outlive_the_owner(&wary);
    test_expect_output(&wary, "WARN +vk_rdma: endpoint .* has failed");
}

/* Like test_link_move(), but it tries again while the fence holds it back. */
static void get_back(void)
{
    unsigned idle = 0;
    ucs_status_t status;

    while ((status = test_link_move(&link, TEST_GET_ZCOPY, back->address, SIZE,
                                    remote)) == UCS_ERR_NO_RESOURCE) {
        test_relax(uct_worker_progress(link.domain->worker), &idle);
    }

    test_ok(status);
}

LINK_CASE(a_get_after_a_fence_sees_the_puts, 1)
{
    put_in_pieces(SIZE / 8);
    test_ok(uct_ep_fence(link.ep, 0));
    get_back();
    test_verify(test_whole(back), 1);

    test_fill(test_whole(out), 4);
    put_in_pieces(SIZE);
    test_ok(uct_iface_fence(link.domain->iface, 0));
    get_back();
    test_verify(test_whole(back), 4);

    test_fill(test_whole(out), 1);
    test_ok(test_link_move(&link, TEST_PUT_ZCOPY, out->address, SIZE, remote));
}

static unsigned pending_calls;

static ucs_status_t on_pending(uct_pending_req_t *request)
{
    ++pending_calls;
    return UCS_OK;
}

static void on_purge(uct_pending_req_t *request, void *arg)
{
    ++*(unsigned *)arg;
}

static void hold_back(void)
{
    put_in_pieces(SIZE);
    test_ok(uct_ep_fence(link.ep, 0));
    test_status(test_link_post(&link, TEST_GET_ZCOPY, back->address, 8, remote,
                               NULL),
                UCS_ERR_NO_RESOURCE);
}

LINK_CASE(a_pending_request_runs_once_there_is_room, 1)
{
    uct_pending_req_t request = {.func = on_pending};
    unsigned idle = 0, purged = 0;

    pending_calls = 0;
    test_status(uct_ep_pending_add(link.ep, &request, 0), UCS_ERR_BUSY);
    hold_back();
    test_ok(uct_ep_pending_add(link.ep, &request, 0));
    while (pending_calls == 0) {
        test_relax(uct_worker_progress(link.domain->worker), &idle);
    }

    hold_back();
    test_ok(uct_ep_pending_add(link.ep, &request, 0));
    uct_ep_pending_purge(link.ep, on_purge, &purged);
    get_back();
    test_compare(purged, ==, 1);
    test_compare(pending_calls, ==, 1);
}

typedef struct {
    uct_pending_req_t super;
    unsigned turns; /* That it still needs */
    unsigned place; /* Among the requests that have ended, from 1 */
} slow_request_t;

static ucs_status_t on_slow_pending(uct_pending_req_t *super)
{
    slow_request_t *request = (slow_request_t *)super;

    /* The requests that wait behind it do not hold it back */
    test_ok(test_link_post(&link, TEST_PUT_SHORT, NULL, 0, remote, NULL));
    if (--request->turns != 0) {
        return (request->turns % 2) ? UCS_INPROGRESS : UCS_ERR_NO_RESOURCE;
    }

    request->place = ++pending_calls;
    return UCS_OK;
}

LINK_CASE(pending_requests_end_in_order, 1)
{
    slow_request_t requests[3];
    unsigned idle = 0;

    pending_calls = 0;
    hold_back();
    for (unsigned i = 0; i < TEST_COUNT(requests); ++i) {
        requests[i] = (slow_request_t){{.func = on_slow_pending}, 4 - i};
        test_ok(uct_ep_pending_add(link.ep, &requests[i].super, 0));
    }

    while (pending_calls < TEST_COUNT(requests)) {
        test_status(uct_ep_flush(link.ep, 0, NULL), UCS_ERR_NO_RESOURCE);
        test_relax(uct_worker_progress(link.domain->worker), &idle);
    }

    for (unsigned i = 0; i < TEST_COUNT(requests); ++i) {
        test_compare(requests[i].place, ==, i + 1);
    }
}

LINK_CASE(a_sleeper_is_woken_by_a_completion, 1)
{
    struct pollfd event = {.events = POLLIN};
    uct_iface_h iface   = link.domain->iface;
    unsigned idle       = 0;
    test_completion_t done;
    ucs_status_t status;

    test_ok(uct_iface_event_fd_get(iface, &event.fd));
    for (unsigned round = 0; round < 20; ++round) {
        done = test_completion();
        test_status(test_link_post(&link, TEST_PUT_ZCOPY, out->address, SIZE,
                                   remote, &done),
                    UCS_INPROGRESS);
        while (done.calls == 0) {
            status = uct_iface_event_arm(iface, UCT_EVENT_SEND_COMP);
            if (status != UCS_ERR_BUSY) {
                test_ok(status);
                test_compare(poll(&event, 1, (int)test_timeout() * 1000), ==,
                             1);
            }

            test_relax(uct_worker_progress(link.domain->worker), &idle);
        }
    }

    /* With nothing in flight, it may sleep undisturbed */
    test_eventually(uct_iface_event_arm(iface, UCT_EVENT_SEND_COMP) == UCS_OK,
                    1);
    test_compare(poll(&event, 1, 20), ==, 0);
}

typedef struct {
    test_ticket_t ticket;
    int reachable[TEST_DOMAIN_LAST];
} reach_t;

static void reach(void *arg)
{
    reach_t *order = arg;

    for (unsigned id = 0; id < TEST_DOMAIN_LAST; ++id) {
        order->reachable[id] = uct_iface_is_reachable(
                test_domain(id)->iface, (void *)order->ticket.device_address,
                (void *)order->ticket.iface_address);
    }
}

static void
expect_reach(test_node_t *to, test_domain_id_t id, int from_copy, int from_peer)
{
    test_buffer_t *far = test_alloc(to, &test_memory_vulkan, 8);
    reach_t order      = {test_ticket_issue(id, test_whole(far))};

    TEST_CALL(&user, reach, &order);
    test_ticket_withdraw(&order.ticket);
    test_compare(order.reachable[TEST_DOMAIN_COPY], ==, from_copy);
    test_compare(order.reachable[TEST_DOMAIN_PEER], ==, from_peer);
}

static void copy_reaches_itself_and_peer_reaches_others(void)
{
    expect_reach(&user, TEST_DOMAIN_COPY, 1, 0);
    expect_reach(&owner, TEST_DOMAIN_COPY, 0, 0);
    expect_reach(&owner, TEST_DOMAIN_PEER, 0, 1);
    expect_reach(&user, TEST_DOMAIN_PEER, 0, 0);
}

#define ON_BOTH(_run) \
    TEST_CASE_WITH(_run, copy_queue), TEST_CASE_WITH(_run, peer_queue)

TEST_MAIN(TEST_CASE_WITH(every_operation_is_exact, copy),
          TEST_CASE_WITH(every_operation_is_exact, peer),
          ON_BOTH(every_operation_is_exact), ON_BOTH(empty_operations_succeed),
          ON_BOTH(a_range_past_the_end_writes_nothing),
          ON_BOTH(an_endpoints_flush_completes_after_its_puts),
          ON_BOTH(an_interfaces_flush_succeeds_after_its_puts),
          ON_BOTH(a_cancelling_flush_ends_the_endpoint),
          TEST_CASE_WITH(a_staging_copy_is_never_put_off, copy_queue),
          TEST_CASE(an_ended_owner_is_reported_to_the_handler),
          TEST_CASE(a_failed_endpoint_is_logged_at_the_chosen_level),
          ON_BOTH(a_get_after_a_fence_sees_the_puts),
          ON_BOTH(a_pending_request_runs_once_there_is_room),
          TEST_CASE_WITH(pending_requests_end_in_order, peer_queue),
          ON_BOTH(a_sleeper_is_woken_by_a_completion),
          TEST_CASE(copy_reaches_itself_and_peer_reaches_others))
