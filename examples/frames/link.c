/*
 * UCP's set-up, in which only the thread mode has to do with vk_rdma.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "link.h"
#include "../common/gpu.h"

#include <err.h>
#include <stdlib.h>
#include <sys/socket.h>

/* The transfers report the failure too. */
static void link_failed(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    warnx("the other process has failed: %s", ucs_status_string(status));
}

link_t link_open(int socket_fd)
{
    static char theirs[1 << 16];
    ucp_params_t params        = {UCP_PARAM_FIELD_FEATURES, UCP_FEATURE_TAG};
    ucp_worker_params_t worker = {UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  UCS_THREAD_MODE_MULTI};
    ucp_worker_attr_t mine     = {UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t ep = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                        UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                        UCP_EP_PARAM_FIELD_ERR_HANDLER,
                          .address     = (const ucp_address_t *)theirs,
                          .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
                          .err_handler = {link_failed}};
    link_t link        = {socket_fd};

    RDMA_CHECK(ucp_init(&params, NULL, &link.context));
    RDMA_CHECK(ucp_worker_create(link.context, &worker, &link.worker));
    RDMA_CHECK(ucp_worker_query(link.worker, &mine));
    if ((send(socket_fd, mine.address, mine.address_length, MSG_NOSIGNAL) <=
         0) ||
        (recv(socket_fd, theirs, sizeof(theirs), 0) <= 0)) {
        errx(EXIT_FAILURE, "the other process has ended");
    }

    ucp_worker_release_address(link.worker, mine.address);
    RDMA_CHECK(ucp_ep_create(link.worker, &ep, &link.ep));
    return link;
}

static void link_meet(const link_t *link)
{
    char byte = 0;

    send(link->socket_fd, &byte, 1, MSG_NOSIGNAL);
    while (recv(link->socket_fd, &byte, 1, MSG_DONTWAIT) < 0) {
        ucp_worker_progress(link->worker);
    }
}

void link_close(const link_t *link)
{
    ucp_request_param_t param = {0};
    ucs_status_ptr_t request;

    link_meet(link);
    request = ucp_ep_close_nbx(link->ep, &param);
    if (UCS_PTR_IS_PTR(request)) {
        while (ucp_request_check_status(request) == UCS_INPROGRESS) {
            ucp_worker_progress(link->worker);
        }
        ucp_request_free(request);
    }

    link_meet(link);
    ucp_worker_destroy(link->worker);
    ucp_cleanup(link->context);
}
