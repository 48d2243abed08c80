/*
 * Bad keys, and bad manners at either end of the socket that hands over fds.
 * Every socket here is that of one of this program's nodes, or its own.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "common/fixture.h"
#include "share/wire.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE    (2 * TEST_MIB)
#define NOBODY  65534
#define TIMEOUT "UCX_VK_RDMA_PEER_TIMEOUT=3s"

static test_node_t owner = {.name = "owner", .env = {TIMEOUT}};
static test_node_t user  = {.name = "user", .env = {TIMEOUT}};

/* Two allocations of the owner with a key each, and a buffer of the user. */
static struct {
    test_range_t theirs[2], mine;
    test_ticket_t tickets[2];
    vkrdma_key_t keys[2];
} scene;

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(VKRDMA_REPLY_FDS * sizeof(int))];
} control_t;

static void set_scene(void)
{
    scene.mine = test_whole(test_alloc(&user, &test_memory_vulkan, SIZE));
    for (unsigned i = 0; i < 2; ++i) {
        scene.theirs[i]  = test_range(test_alloc(&owner, &test_memory_vulkan,
                                                 2 * SIZE),
                                      4096, SIZE);
        scene.tickets[i] = test_ticket_issue(TEST_DOMAIN_PEER, scene.theirs[i]);
        test_compare(scene.tickets[i].key_size, ==, sizeof(vkrdma_key_t));
        memcpy(&scene.keys[i], scene.tickets[i].key, sizeof(vkrdma_key_t));
        test_fill(scene.theirs[i], i);
    }

    test_fill(scene.mine, 2);
}

/* Nothing was written, and the true keys still work. */
static void end_scene(void)
{
    for (unsigned i = 0; i < 2; ++i) {
        test_verify(scene.theirs[i], i);
        test_ok(test_ticket_use(&scene.tickets[i], TEST_GET_ZCOPY, scene.mine));
        test_verify(scene.mine, i);
        test_ticket_withdraw(&scene.tickets[i]);
    }
}

static ucs_status_t put_with(const vkrdma_key_t *key)
{
    test_ticket_t ticket = scene.tickets[0];

    memcpy(ticket.key, key, sizeof(*key));
    return test_ticket_use(&ticket, TEST_PUT_ZCOPY, scene.mine);
}

static void expect_declined(const vkrdma_key_t *key)
{
    test_status(put_with(key), UCS_ERR_UNREACHABLE);
}

static void a_damaged_or_truncated_key_is_declined(void)
{
    vkrdma_key_t key;

    set_scene();
    for (size_t bit = 0; bit < 8 * sizeof(key); ++bit) {
        key = scene.keys[0];
        ((uint8_t *)&key)[bit / 8] ^= 1u << (bit % 8);
        expect_declined(&key);
    }

    for (size_t kept = 0; kept < sizeof(key) - 4; ++kept) {
        memset(&key, 0, sizeof(key));
        memcpy(&key, &scene.keys[0], kept);
        expect_declined(&key);
    }

    key = scene.keys[0];
    ++key.header.version;
    expect_declined(&key);
    end_scene();
}

static void expect_forgeries_refused(void)
{
    vkrdma_key_t keys[6];

    for (size_t i = 0; i < TEST_COUNT(keys); ++i) {
        keys[i] = scene.keys[0];
    }

    keys[0].secret[VKRDMA_ID_SIZE - 1] ^= 1;
    memcpy(keys[1].secret, scene.keys[1].secret, VKRDMA_ID_SIZE);
    keys[2].serial = scene.keys[1].serial;
    keys[3].slot   = scene.keys[1].slot;
    keys[4].slot   = VKRDMA_TABLE_SLOTS - 1;
    keys[5].slot   = scene.keys[1].slot;
    keys[5].serial = scene.keys[1].serial;

    for (size_t i = 0; i < TEST_COUNT(keys); ++i) {
        test_context("forgery %zu", i);
        vkrdma_key_seal(&keys[i]);
        test_status(put_with(&keys[i]), UCS_ERR_INVALID_ADDR);
        test_expect_output(&user, "ERROR +vk_rdma: the remote key");
    }

    keys[0].slot = VKRDMA_TABLE_SLOTS;
    vkrdma_key_seal(&keys[0]);
    expect_declined(&keys[0]);
}

static void a_forged_key_is_refused(void)
{
    test_node_stop(&user);
    set_scene();
    expect_forgeries_refused();
    end_scene();

    /* Again, now that the user knows the owner's table */
    set_scene();
    expect_forgeries_refused();
    end_scene();
}

static void a_key_reaches_only_its_range(void)
{
    test_ticket_t ticket;
    int64_t shifts[4];

    set_scene();
    shifts[0] = 1;
    shifts[1] = -1;
    shifts[2] = (int64_t)(scene.tickets[1].address - scene.tickets[0].address);
    shifts[3] = -(int64_t)scene.tickets[0].address -
                8; /* The end wraps round */

    for (size_t i = 0; i < TEST_COUNT(shifts); ++i) {
        ticket = scene.tickets[0];
        ticket.address += shifts[i];
        test_status(test_ticket_use(&ticket, TEST_PUT_ZCOPY, scene.mine),
                    UCS_ERR_OUT_OF_RANGE);
        test_expect_output(&user, "ERROR +vk_rdma: .*outside their remote key");
    }

    end_scene();
}

static int open_socket(const vkrdma_key_t *key,
                       int (*attach)(int, const struct sockaddr *, socklen_t))
{
    struct sockaddr_un name = {AF_UNIX, "\0vk_rdma-"};
    int fd                  = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    char *end               = name.sun_path + 1 + strlen(name.sun_path + 1);

    for (size_t i = 0; i < VKRDMA_ID_SIZE; ++i) {
        end += snprintf(end, 3, "%02x", key->owner[i]);
    }

    test_check(attach(fd, (struct sockaddr *)&name, end - (char *)&name) == 0);
    return fd;
}

static int connect_to(int fd, const struct sockaddr *name, socklen_t length)
{
    return connect(fd, name, length);
}

static int listen_at(int fd, const struct sockaddr *name, socklen_t length)
{
    return bind(fd, name, length) || listen(fd, 1);
}

static int is_readable(int fd, double seconds)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)(seconds * 1000)) == 1;
}

/* Put bytes to the owner. Returns the first fd of the answer, or -1. */
static int ask(const void *request, size_t length)
{
    int fds[VKRDMA_REPLY_FDS] = {-1, -1};
    int fd                    = open_socket(&scene.keys[0], connect_to);
    vkrdma_reply_t reply;
    control_t control;
    struct msghdr message = {.msg_iov = &(struct iovec){&reply, sizeof(reply)},
                             .msg_iovlen     = 1,
                             .msg_control    = &control,
                             .msg_controllen = sizeof(control)};

    send(fd, request, length, MSG_NOSIGNAL);
    test_check(is_readable(fd, test_timeout()));
    if ((recvmsg(fd, &message, MSG_CMSG_CLOEXEC) > 0) &&
        (CMSG_FIRSTHDR(&message) != NULL)) {
        memcpy(fds, CMSG_DATA(&control.header),
               control.header.cmsg_len - CMSG_LEN(0));
    }

    close(fds[1]);
    close(fd);
    return fds[0];
}

static int is_granted(vkrdma_request_t request)
{
    return close(ask(&request, sizeof(request))) == 0;
}

static int ask_for_table(void)
{
    vkrdma_request_t request = {scene.keys[0], VKRDMA_REQUEST_TABLE};
    int fd                   = ask(&request, sizeof(request));

    test_check(fd >= 0);
    return fd;
}

static vkrdma_request_t block_request(unsigned key, unsigned block)
{
    size_t position = scene.keys[block].slot * sizeof(vkrdma_slot_t);
    int table       = ask_for_table();
    vkrdma_chunk_t chunk;

    test_compare(pread(table, &chunk, sizeof(chunk),
                       (off_t)(position + offsetof(vkrdma_slot_t, chunk))),
                 ==, sizeof(chunk));
    close(table);
    return (vkrdma_request_t){scene.keys[key], VKRDMA_REQUEST_BLOCK,
                              chunk.block_slot};
}

static void an_fd_goes_only_to_the_whole_key(void)
{
    static const char long_request[1000];
    vkrdma_request_t good, bad;

    set_scene();
    good = block_request(0, 0);
    test_check(is_granted(good));
    test_check(!is_granted(block_request(0, 1)));

    for (size_t i = 0; i < (size_t)2 * VKRDMA_ID_SIZE; ++i) {
        bad      = good;
        bad.type = i % 2;
        bad.key.secret[i / 2] ^= 0x80;
        vkrdma_key_seal(&bad.key);
        test_check(!is_granted(bad));
    }

    bad = good;
    ++bad.key.header.version;
    test_check(!is_granted(bad));
    bad      = good;
    bad.type = 99;
    test_check(!is_granted(bad));

    for (size_t length = 1; length < sizeof(good); ++length) {
        test_compare(ask(&good, length), ==, -1);
    }

    test_compare(ask(long_request, sizeof(long_request)), ==, -1);
    end_scene();
    test_check(!is_granted(good));
}

static void the_table_is_read_only_and_holds_no_secret(void)
{
    const void *table;
    int fd;

    set_scene();
    fd    = ask_for_table();
    table = mmap(NULL, TEST_MIB, PROT_READ, MAP_SHARED, fd, 0);
    test_check(table != MAP_FAILED);
    test_check(!memmem(table, TEST_MIB, scene.keys[1].secret, 8));
    munmap((void *)table, TEST_MIB);

    test_check(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED);
    test_check(pwrite(fd, "x", 1, 0) < 0);
    test_check(ftruncate(fd, 0) < 0);
    close(fd);
    end_scene();
}

static void another_user_gets_no_fd(void)
{
    vkrdma_request_t request;
    int status = -1;
    pid_t child;

    if (geteuid() != 0) {
        test_skip("only root can run a client as another user");
    }

    set_scene();
    request = block_request(0, 0);
    test_check(is_granted(request));

    child = test_fork();
    if (child == 0) {
        _exit((setuid(NOBODY) != 0) ? 2 : is_granted(request));
    }

    waitpid(child, &status, 0);
    end_scene();
    if (WIFEXITED(status) && (WEXITSTATUS(status) == 2)) {
        test_skip("this user namespace has no other user");
    }

    test_compare(status, ==, 0);
}

static void silent_clients_block_nobody_and_are_dropped(void)
{
    unsigned fds;
    int clients[400];

    set_scene();
    fds = test_count_fds(&owner);
    for (size_t i = 0; i < TEST_COUNT(clients); ++i) {
        clients[i] = open_socket(&scene.keys[0], connect_to);
    }

    test_ok(test_ticket_use(&scene.tickets[0], TEST_GET_ZCOPY, scene.mine));
    test_compare(test_count_fds(&owner), <, fds + (TEST_COUNT(clients) / 2));

    for (size_t i = 0; i < TEST_COUNT(clients); ++i) {
        test_check(is_readable(clients[i], test_timeout()));
        close(clients[i]);
    }

    test_eventually(test_count_fds(&owner) <= fds, 5);
    end_scene();
}

static void clients_that_hang_up_cost_nothing(void)
{
    vkrdma_request_t request;
    unsigned fds;
    int client;

    set_scene();
    fds     = test_count_fds(&owner);
    request = block_request(0, 0);
    for (unsigned i = 0; i < 200; ++i) {
        client = open_socket(&scene.keys[0], connect_to);
        send(client, &request, (i % 2) * sizeof(request), MSG_NOSIGNAL);
        close(client);
    }

    test_check(is_granted(request));
    test_eventually(test_count_fds(&owner) <= fds, 2);
    end_scene();
}

typedef struct {
    uint16_t version;
    size_t length;
    unsigned fd_count;
    size_t table_size;
    int seals;
} answer_t;

static void answer(int listener, const answer_t *how)
{
    vkrdma_reply_t reply = {{VKRDMA_WIRE_MAGIC, how->version}};
    int fd               = accept(listener, NULL, NULL);
    int table            = memfd_create("table", MFD_ALLOW_SEALING);
    control_t control    = {
               {CMSG_LEN(how->fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov    = &(struct iovec){&reply, how->length},
                             .msg_iovlen = 1,
                             .msg_control    = &control,
                             .msg_controllen = sizeof(control)};
    vkrdma_request_t request;

    test_check(ftruncate(table, (off_t)how->table_size) == 0);
    test_check(fcntl(table, F_ADD_SEALS, how->seals) == 0);
    memcpy(CMSG_DATA(&control.header), (int[]){table, table}, 2 * sizeof(int));
    test_compare(recv(fd, &request, sizeof(request), 0), ==, sizeof(request));
    test_check(sendmsg(fd, &message, MSG_NOSIGNAL) >= 0);
}

static void a_bad_answer_is_declined(void)
{
    enum {
        NOW   = VKRDMA_WIRE_VERSION,
        WHOLE = sizeof(vkrdma_reply_t)
    };
    static const answer_t answers[] = {
            {NOW + 1, WHOLE, 2, VKRDMA_TABLE_SIZE, F_SEAL_SHRINK},
            {NOW, WHOLE - 1, 2, VKRDMA_TABLE_SIZE, F_SEAL_SHRINK},
            {NOW, 0, 2, VKRDMA_TABLE_SIZE, F_SEAL_SHRINK},
            {NOW, WHOLE, 1, VKRDMA_TABLE_SIZE, F_SEAL_SHRINK},
            {NOW, WHOLE, 2, 0, F_SEAL_SHRINK},
            {NOW, WHOLE, 2, VKRDMA_TABLE_SIZE, 0}};
    int listener, status = -1;
    vkrdma_key_t key;
    unsigned fds;
    pid_t child;

    set_scene();
    expect_declined(&(vkrdma_key_t){0}); /* Opens its domain */
    fds = test_count_fds(&user);
    key = scene.keys[0];
    test_compare(getrandom(key.owner, VKRDMA_ID_SIZE, 0), ==, VKRDMA_ID_SIZE);
    vkrdma_key_seal(&key);
    listener = open_socket(&key, listen_at);

    for (size_t i = 0; i < TEST_COUNT(answers); ++i) {
        test_context("answer %zu", i);
        child = test_fork();
        if (child == 0) {
            alarm((unsigned)test_timeout());
            answer(listener, &answers[i]);
            _exit(0);
        }

        expect_declined(&key);
        waitpid(child, &status, 0);
        test_compare(status, ==, 0);
        test_compare(test_count_fds(&user), <=, fds);
    }

    close(listener);
    end_scene();
}

TEST_MAIN(TEST_CASE(a_damaged_or_truncated_key_is_declined),
          TEST_CASE(a_forged_key_is_refused),
          TEST_CASE(a_key_reaches_only_its_range),
          TEST_CASE(an_fd_goes_only_to_the_whole_key),
          TEST_CASE(the_table_is_read_only_and_holds_no_secret),
          TEST_CASE(another_user_gets_no_fd),
          TEST_CASE(silent_clients_block_nobody_and_are_dropped),
          TEST_CASE(clients_that_hang_up_cost_nothing),
          TEST_CASE(a_bad_answer_is_declined))
