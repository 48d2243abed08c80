/*
 * Accepting peers and reading their requests. Nothing here waits for a client,
 * so a silent one delays no other.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/server.h"

#include "base/config.h"
#include "base/service.h"
#include "share/socket.h"

#include <ucs/sys/sock.h>

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* Connections that have not asked yet. One more pushes out the oldest. */
#define VKRDMA_SERVER_CLIENTS 128

typedef struct {
    vkrdma_service_task_t super;
    int fd; /* -1 if unused */
    double since;
} vkrdma_client_t;

static struct {
    int fd;
    int spare_fd; /* Given up to accept at the fd limit */
    vkrdma_server_answer_t answer;
    vkrdma_client_t clients[VKRDMA_SERVER_CLIENTS];
} vkrdma_server = {
        .fd       = -1,
        .spare_fd = -1,
        .clients  = {[0 ... VKRDMA_SERVER_CLIENTS - 1] = {.fd = -1}},
};

/* Returns 0 if the request has not arrived yet. */
static int vkrdma_server_serve(int fd)
{
    vkrdma_reply_t reply      = {.header = VKRDMA_WIRE_HEADER};
    int fds[VKRDMA_REPLY_FDS] = {-1, -1};
    char bytes[sizeof(vkrdma_request_t) + 1];
    vkrdma_request_t request;
    const char *fault;
    ssize_t length;

    length = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
    if (length <= 0) {
        return (length == 0) || (errno != EAGAIN);
    }

    fault = vkrdma_request_parse(bytes, length, &request);
    if (fault != NULL) {
        vkrdma_diag("refused a peer's request: %s", fault);
        reply.status = (int32_t)UCS_ERR_INVALID_PARAM;
    } else {
        reply.status = (int32_t)vkrdma_server.answer(fd, &request, &reply, fds);
    }

    vkrdma_socket_reply(fd, &reply, fds);
    ucs_close_fd(&fds[0]);
    ucs_close_fd(&fds[1]);
    return 1;
}

static void vkrdma_client_close(vkrdma_client_t *client)
{
    if (client->fd >= 0) {
        vkrdma_service_unwatch(client->fd);
        vkrdma_socket_close(&client->fd);
    }
}

static void vkrdma_client_readable(vkrdma_service_task_t *task)
{
    vkrdma_client_t *client = ucs_derived_of(task, vkrdma_client_t);

    if (vkrdma_server_serve(client->fd)) {
        vkrdma_client_close(client);
    }
}

static void vkrdma_server_keep(int fd)
{
    vkrdma_client_t *client, *chosen = vkrdma_server.clients;

    ucs_carray_for_each (client, vkrdma_server.clients, VKRDMA_SERVER_CLIENTS) {
        if ((chosen->fd >= 0) &&
            ((client->fd < 0) || (client->since < chosen->since))) {
            chosen = client;
        }
    }

    vkrdma_client_close(chosen);
    chosen->super.run = vkrdma_client_readable;
    chosen->fd        = fd;
    chosen->since     = vkrdma_now();
    if (vkrdma_service_watch(fd, &chosen->super) != UCS_OK) {
        vkrdma_socket_close(&chosen->fd);
    }
}

/* A peer that cannot be accepted would wait out its whole timeout. */
static void vkrdma_server_turn_away(void)
{
    vkrdma_reply_t reply = {VKRDMA_WIRE_HEADER, (int32_t)UCS_ERR_EXCEEDS_LIMIT};
    int fd;

    ucs_close_fd(&vkrdma_server.spare_fd);
    fd = accept4(vkrdma_server.fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        vkrdma_socket_reply(fd, &reply, (int[]){-1, -1});
        close(fd);
    } else {
        /* Another thread took the spare. Do not spin while that lasts. */
        (void)usleep(10000);
    }
    vkrdma_server.spare_fd = eventfd(0, EFD_CLOEXEC);
}

static void vkrdma_server_accept(vkrdma_service_task_t *task)
{
    int fd = accept4(vkrdma_server.fd, NULL, NULL, SOCK_CLOEXEC);

    if (fd < 0) {
        if ((errno == EMFILE) || (errno == ENFILE)) {
            vkrdma_server_turn_away();
        }
    } else if (!vkrdma_socket_is_same_user(fd)) {
        vkrdma_diag("refused a connection from another user");
        close(fd);
    } else if (vkrdma_server_serve(fd)) {
        close(fd);
    } else {
        vkrdma_server_keep(fd);
    }
}

static void vkrdma_server_expire(vkrdma_service_task_t *task)
{
    double oldest = vkrdma_now() - vkrdma_config.peer_timeout;
    vkrdma_client_t *client;

    ucs_carray_for_each (client, vkrdma_server.clients, VKRDMA_SERVER_CLIENTS) {
        if (client->since < oldest) {
            vkrdma_client_close(client);
        }
    }
}

ucs_status_t
vkrdma_server_start(const uint8_t *owner, vkrdma_server_answer_t answer)
{
    static vkrdma_service_task_t accept = {.run = vkrdma_server_accept};
    static vkrdma_service_task_t expire = {.run  = vkrdma_server_expire,
                                           .stop = vkrdma_server_close};

    vkrdma_server.answer   = answer;
    vkrdma_server.fd       = vkrdma_socket_listen(owner);
    vkrdma_server.spare_fd = eventfd(0, EFD_CLOEXEC);
    if ((vkrdma_server.fd >= 0) && (vkrdma_service_repeat(&expire) == UCS_OK) &&
        (vkrdma_service_watch(vkrdma_server.fd, &accept) == UCS_OK)) {
        return UCS_OK;
    }

    vkrdma_socket_close(&vkrdma_server.fd);
    ucs_close_fd(&vkrdma_server.spare_fd);
    return UCS_ERR_EXCEEDS_LIMIT;
}

void vkrdma_server_close(void)
{
    vkrdma_client_t *client;

    vkrdma_socket_close(&vkrdma_server.fd);
    ucs_carray_for_each (client, vkrdma_server.clients, VKRDMA_SERVER_CLIENTS) {
        vkrdma_socket_close(&client->fd);
    }
}
