/*
 * The way from one worker to the other: plain UCP tag messages, and a socket
 * for agreeing on what to do next.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <ucp/api/ucp.h>

#include <errno.h>
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#define LINK_TAG         1
#define LINK_IN_FLIGHT   64
#define LINK_ADDRESS_MAX (64 * KIB)

#define LINK_CHECK(_call) link_check(_call, #_call)

static struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
} peer;

static void link_check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        worker_quit(OUTCOME_FAILED, "%s: %s", what, ucs_status_string(status));
    }
}

static void
link_exchange(const void *mine, size_t length, void *theirs, size_t room)
{
    ssize_t got;

    send(worker_role.peer_fd, mine, length, MSG_NOSIGNAL);
    while (((got = recv(worker_role.peer_fd, theirs, room, MSG_DONTWAIT)) <
            0) &&
           (errno == EAGAIN)) {
        ucp_worker_progress(peer.worker);
        sched_yield();
    }

    /* The driver learns why the peer has gone, and then ends this process */
    if (got <= 0) {
        for (;;) {
            pause();
        }
    }
}

uint64_t link_swap(uint64_t value)
{
    uint64_t theirs = value;

    if (peer.ep != NULL) {
        link_exchange(&value, sizeof(value), &theirs, sizeof(theirs));
    }

    return theirs;
}

void link_open(void)
{
    ucp_params_t params               = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features   = UCP_FEATURE_TAG};
    ucp_worker_params_t worker_params = {0};

    LINK_CHECK(ucp_init(&params, NULL, &peer.context));
    LINK_CHECK(ucp_worker_create(peer.context, &worker_params, &peer.worker));
}

void link_connect(void)
{
    static char theirs[LINK_ADDRESS_MAX];
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address    = (ucp_address_t *)theirs};

    LINK_CHECK(ucp_worker_query(peer.worker, &attr));
    link_exchange(attr.address, attr.address_length, theirs, sizeof(theirs));
    ucp_worker_release_address(peer.worker, attr.address);
    LINK_CHECK(ucp_ep_create(peer.worker, &params, &peer.ep));
    link_swap(0);
}

void link_close(void)
{
    ucp_request_param_t param = {0};

    link_wait(ucp_worker_flush_nbx(peer.worker, &param));
    link_swap(0);
    ucp_worker_destroy(peer.worker);
    ucp_cleanup(peer.context);
}

int link_carries_cuda(void)
{
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};

    LINK_CHECK(ucp_context_query(peer.context, &attr));
    return (attr.memory_types & BENCH_BIT(UCS_MEMORY_TYPE_CUDA)) != 0;
}

void *link_post(int sending, void *address, size_t length)
{
    static const ucp_request_param_t param = {0};

    return sending ? ucp_tag_send_nbx(peer.ep, address, length, LINK_TAG,
                                      &param) :
                     ucp_tag_recv_nbx(peer.worker, address, length, LINK_TAG,
                                      UINT64_MAX, &param);
}

void link_wait(void *request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);
    unsigned turns      = 0;

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            if (ucp_worker_progress(peer.worker) == 0) {
                worker_idle(&turns);
            }
        }
        ucp_request_free(request);
    }

    link_check(status, "a transfer");
}

void link_transfer(traffic_t *traffic, int sending, unsigned count,
                   size_t chunk)
{
    void *requests[LINK_IN_FLIGHT];
    size_t posted = 0, ended = 0;
    size_t done, length;
    char *message;

    while (count-- > 0) {
        message = sending ? traffic->send.address + traffic_next_send(traffic) :
                            traffic->recv.address + traffic_next_recv(traffic);
        for (done = 0; done < traffic->bytes; done += length) {
            if (posted - ended == LINK_IN_FLIGHT) {
                link_wait(requests[ended++ % LINK_IN_FLIGHT]);
            }
            length = bench_min(chunk, traffic->bytes - done);
            requests[posted++ % LINK_IN_FLIGHT] = link_post(sending,
                                                            message + done,
                                                            length);
        }
    }

    while (ended < posted) {
        link_wait(requests[ended++ % LINK_IN_FLIGHT]);
    }
}

double link_register(void *address, size_t length)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = address,
                                   .length  = length};
    double seconds              = bench_now();
    size_t key_length;
    ucp_mem_h memh;
    void *key;

    LINK_CHECK(ucp_mem_map(peer.context, &params, &memh));
    LINK_CHECK(ucp_rkey_pack(peer.context, memh, &key, &key_length));
    seconds = bench_now() - seconds;

    ucp_rkey_buffer_release(key);
    LINK_CHECK(ucp_mem_unmap(peer.context, memh));
    return seconds;
}
