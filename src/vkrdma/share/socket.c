/*
 * Both ends of the hand-over of fds, by SCM_RIGHTS.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "share/socket.h"

#include "base/config.h"

#include <ucs/sys/sock.h>

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define VKRDMA_SOCKET_TRIES 8

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(VKRDMA_REPLY_FDS * sizeof(int))];
} vkrdma_socket_control_t;

static const char vkrdma_socket_hung_up[] = "its owner hung up";

static socklen_t
vkrdma_socket_name(const uint8_t *owner, struct sockaddr_un *address)
{
    char *end = address->sun_path + 1;
    unsigned i;

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    end      = stpcpy(end, "vk_rdma-");
    for (i = 0; i < VKRDMA_ID_SIZE; ++i) {
        end += snprintf(end, 3, "%02x", owner[i]);
    }
    return end - (char *)address;
}

int vkrdma_socket_listen(const uint8_t *owner)
{
    struct sockaddr_un address;
    socklen_t length = vkrdma_socket_name(owner, &address);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if ((fd >= 0) && ((bind(fd, (struct sockaddr *)&address, length) != 0) ||
                      (listen(fd, SOMAXCONN) != 0))) {
        ucs_close_fd(&fd);
    }
    return fd;
}

int vkrdma_socket_is_same_user(int fd)
{
    struct ucred peer;
    socklen_t length = sizeof(peer);

    return (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0) &&
           (peer.uid == geteuid());
}

int vkrdma_socket_has_ended(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) == 1;
}

void vkrdma_socket_reply(int fd, const vkrdma_reply_t *reply, const int *fds)
{
    vkrdma_socket_control_t control = {.space = {0}};
    struct iovec data               = {(void *)reply, sizeof(*reply)};
    struct msghdr message           = {.msg_iov = &data, .msg_iovlen = 1};
    unsigned fd_count               = (fds[0] >= 0) + (fds[1] >= 0);

    if ((reply->status == UCS_OK) && (fd_count != 0)) {
        message.msg_control       = &control;
        message.msg_controllen    = CMSG_SPACE(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type  = SCM_RIGHTS;
        control.header.cmsg_len   = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
    }

    (void)sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Wait for a socket until a deadline. A timeout on the socket itself would
 * start again with each signal. */
static int vkrdma_socket_wait(int fd, short events, double deadline)
{
    struct pollfd wanted = {fd, events, 0};
    double left;

    while ((left = deadline - vkrdma_now()) > 0) {
        if (poll(&wanted, 1, (int)(ucs_min(left, 1.0) * 1000) + 1) == 1) {
            return 1;
        }
    }
    return 0;
}

static const char *
vkrdma_socket_connect(int fd, const uint8_t *owner, double deadline)
{
    struct sockaddr_un address;
    socklen_t length = vkrdma_socket_name(owner, &address);

    while (connect(fd, (struct sockaddr *)&address, length) != 0) {
        if (errno != EAGAIN) {
            return "its owner has ended, or is in another network namespace";
        } else if (vkrdma_now() >= deadline) {
            return "its owner accepts no connection";
        }
        (void)poll(NULL, 0, 1);
    }

    /* The secret is for the owner, not for whoever has taken its name. */
    return vkrdma_socket_is_same_user(fd) ? NULL : "its owner is another user";
}

static const char *vkrdma_socket_receive(int fd, vkrdma_request_type_t type,
                                         vkrdma_reply_t *reply, int *fds)
{
    char bytes[sizeof(*reply) + 1]; /* One more, to notice a longer reply */
    vkrdma_socket_control_t control;
    struct iovec data     = {bytes, sizeof(bytes)};
    struct msghdr message = {
            .msg_iov        = &data,
            .msg_iovlen     = 1,
            .msg_control    = &control,
            .msg_controllen = sizeof(control),
    };
    unsigned count = 0;
    ssize_t length;

    length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (length < 0) {
        return vkrdma_socket_hung_up;
    }

    if ((CMSG_FIRSTHDR(&message) != NULL) &&
        (control.header.cmsg_level == SOL_SOCKET) &&
        (control.header.cmsg_type == SCM_RIGHTS)) {
        count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, CMSG_DATA(&control.header), count * sizeof(int));
    }

    return (length == 0) ?
                   vkrdma_socket_hung_up :
                   vkrdma_reply_parse(bytes, length, type, count, reply);
}

static const char *
vkrdma_socket_ask_until(const vkrdma_request_t *request, double deadline,
                        vkrdma_reply_t *reply, int *fds, int *connection_p)
{
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const char *fault;

    fds[0] = fds[1] = -1;
    if (fd < 0) {
        return "this process cannot open a socket: raise ulimit -n";
    }

    fault = vkrdma_socket_connect(fd, request->key.owner, deadline);
    if (fault == NULL) {
        /* If the owner has already refused us, its reply says why. */
        (void)send(fd, request, sizeof(*request), MSG_NOSIGNAL);
        fault = vkrdma_socket_wait(fd, POLLIN, deadline) ?
                        vkrdma_socket_receive(fd, request->type, reply, fds) :
                        "its owner did not answer within "
                        "UCX_VK_RDMA_PEER_TIMEOUT";
    }

    if ((fault == NULL) && (connection_p != NULL)) {
        *connection_p = fd;
    } else {
        close(fd);
    }

    if (fault != NULL) {
        ucs_close_fd(&fds[0]);
        ucs_close_fd(&fds[1]);
    }
    return fault;
}

const char *vkrdma_socket_ask(const vkrdma_request_t *request, int insist,
                              vkrdma_reply_t *reply, int fds[VKRDMA_REPLY_FDS],
                              int *connection_p)
{
    double deadline = insist ? INFINITY :
                               (vkrdma_now() + vkrdma_config.peer_timeout);
    const char *fault;
    unsigned tries = 0;

    /* An owner drops a client that it takes for silent, as it does if either of
     * the two was stopped. One that has ended refuses the next connection. */
    do {
        fault = vkrdma_socket_ask_until(request, deadline, reply, fds,
                                        connection_p);
    } while (insist && (fault == vkrdma_socket_hung_up) &&
             (++tries < VKRDMA_SOCKET_TRIES));
    return fault;
}

void vkrdma_socket_close(int *fd_p)
{
    int fd = *fd_p;

    *fd_p = -1;
    if (fd >= 0) {
        close(fd);
    }
}
