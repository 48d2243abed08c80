/*
 * Puts into a buffer that the fragment of docs/ucp.md has mapped.
 * test_follow.sh builds it, with the page's program, less its main(), as
 * pair.h.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "pair.h"

static void be_target(int socket_fd, void *address, size_t length)
{
    int wrong = 0;
    char done;

#include "fragment-2.h"

    CHECK(send(socket_fd, key, key_length, 0) <= 0);
    CHECK(send(socket_fd, &address, sizeof(address), 0) <= 0);
    ucp_rkey_buffer_release(key);
    while (recv(socket_fd, &done, 1, MSG_DONTWAIT) < 0) {
        ucp_worker_progress(worker);
    }

    CHECK(ucp_mem_unmap(context, handle));
    CHECK(vkrdma_memcpy(numbers, address, length));
    for (int i = 0; i < COUNT; ++i) {
        wrong += (numbers[i] != i);
    }
    printf("%d numbers were put, %d wrong\n", COUNT, wrong);
}

static void be_origin(int socket_fd, void *address, size_t length)
{
    ucp_request_param_t param = {0};
    char packed[4096];
    uint64_t remote;
    ucp_rkey_h key;

    for (int i = 0; i < COUNT; ++i) {
        numbers[i] = i;
    }
    CHECK(vkrdma_memcpy(address, numbers, length));

    CHECK(recv(socket_fd, packed, sizeof(packed), 0) <= 0);
    CHECK(recv(socket_fd, &remote, sizeof(remote), 0) <= 0);
    CHECK(ucp_ep_rkey_unpack(endpoint, packed, &key));
    CHECK(wait_for(
            ucp_put_nbx(endpoint, address, length, remote, key, &param)));
    CHECK(wait_for(ucp_ep_flush_nbx(endpoint, &param)));
    ucp_rkey_destroy(key);
    CHECK(send(socket_fd, "", 1, 0) <= 0);
}

int main(void)
{
    int sockets[2], is_child;
    void *address;

    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
    is_child = (fork() == 0);
    close(sockets[!is_child]);

    connect_to_peer(sockets[is_child]);
    CHECK(vkrdma_alloc(sizeof(numbers), &address));
    (is_child ? be_origin : be_target)(sockets[is_child], address,
                                       sizeof(numbers));
    CHECK(vkrdma_free(address));
    disconnect(sockets[is_child]);
    wait(NULL);
    return 0;
}
