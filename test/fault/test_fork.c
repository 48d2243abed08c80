/*
 * A fork that falls within the background thread's closing of a connection.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "fault/peers.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static test_node_t owner = {.name = "owner",
                            .env  = {"UCX_VK_RDMA_PEER_TIMEOUT=1s"}};
static test_node_t user  = {.name = "user"};

static atomic_int pausing, closed_fd = -1;

static int is_background_socket(int fd)
{
    char thread[16] = "";
    struct stat file;

    prctl(PR_GET_NAME, thread);
    return !strcmp(thread, "vk_rdma") && (fstat(fd, &file) == 0) &&
           S_ISSOCK(file.st_mode);
}

/* It may hold the thread where the number is free, and still in its hands. */
__attribute__((visibility("default"))) int close(int fd)
{
    __typeof__(close) *real = dlsym(RTLD_NEXT, "close");
    int pauses              = pausing && is_background_socket(fd);
    int result              = real(fd);

    if (pauses) {
        closed_fd = fd;
        while (pausing) {
            test_sleep(0.001);
        }
    }
    return result;
}

/* To this process's own socket, which drops a client that stays silent. */
static int connect_silently(void)
{
    int client = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    struct sockaddr_un name;
    socklen_t length;

    for (int fd = 0; fd < FD_SETSIZE; ++fd) {
        name   = (struct sockaddr_un){0};
        length = sizeof(name);
        if ((getsockname(fd, (struct sockaddr *)&name, &length) == 0) &&
            (memcmp(name.sun_path, "\0vk_rdma-", 9) == 0)) {
            break;
        }
    }

    test_compare(connect(client, (struct sockaddr *)&name, length), ==, 0);
    return client;
}

static void fork_with_the_number_reused(void)
{
    pid_t child;
    int client, fd;

    pausing = 1;
    client  = connect_silently();
    test_eventually(closed_fd >= 0, test_timeout());
    fd = fcntl(STDERR_FILENO, F_DUPFD, closed_fd);
    test_compare(fd, ==, closed_fd);

    child = test_fork();
    if (child == 0) {
        _exit(fcntl(fd, F_GETFD) < 0);
    }

    pausing = 0;
    close(fd);
    close(client);
    expect_success(child);
}

static void the_child_keeps_a_file_with_that_number(void)
{
    const test_memory_t *memory = &test_memory_vulkan;

    expect_zero_copy(TEST_OP_PUT, test_filled(&user, memory, TEST_MIB, 1),
                     test_filled(&owner, memory, TEST_MIB, 2));
    test_run(&owner, fork_with_the_number_reused);
}

TEST_MAIN(TEST_CASE(the_child_keeps_a_file_with_that_number))
