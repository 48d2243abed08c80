/*
 * What the library's allocations hold: device memory, host memory and fds.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "fault/peers.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define FD_LIMIT 1024
#define BLOCK    (2 * TEST_MIB)
#define SLACK    (16 * BLOCK) /* A block for each small class, and headers */
#define MOST     100000

static void limit_fds(void)
{
    test_check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FD_LIMIT, FD_LIMIT}) ==
               0);
}

static test_node_t owner = {.name = "owner", .before_exec = limit_fds};
static test_node_t peer  = {.name = "peer", .before_exec = limit_fds};

typedef struct {
    const test_memory_t *memory;
    size_t count, least, most; /* Buffers, and their sizes */
} crowd_t;

static const crowd_t small   = {&test_memory_vulkan, MOST, 1, 20000};
static const crowd_t large   = {&test_memory_vulkan, 2000, TEST_MIB + 1, BLOCK};
static const crowd_t created = {&test_memory_vk_buffer, 1000, TEST_MIB + 1,
                                BLOCK};

/* In the owner */
static test_buffer_t buffers[MOST];
static uint64_t state = 1;

static void *allocate(size_t size)
{
    void *address;

    test_ok(vkrdma_alloc(size, &address));
    return address;
}

static void long_lived_small_buffers_hold_little(void)
{
    size_t before = test_device_usage(NULL);

    for (unsigned i = 0; i < 200; ++i) {
        test_alloc(NULL, &test_memory_vulkan, 256);
        test_ok(vkrdma_free(allocate(TEST_MIB)));
        test_ok(vkrdma_free(allocate(TEST_MIB)));
    }

    test_compare(test_device_usage(NULL), <=, before + (4 * BLOCK));
}

/* Slot 0 is replaced most often and each later one less, with every magnitude
 * of size up to 8 MiB. */
static void mixed_lifetimes_hold_at_most_twice_their_size(void)
{
    const size_t slots = 1000, before = test_device_usage(NULL);
    size_t in_use = 0;
    test_buffer_t *buffer;

    memset(buffers, 0, slots * sizeof(*buffers));
    for (unsigned i = 1; i <= 5000; ++i) {
        buffer = &buffers[test_random(&state) %
                          (1 + (test_random(&state) % slots))];
        test_ok(vkrdma_free(buffer->address));
        in_use -= buffer->size;
        buffer->size    = (size_t)256 << (test_random(&state) % 16);
        buffer->size    = 1 + (test_random(&state) % buffer->size);
        buffer->address = allocate(buffer->size);
        in_use += buffer->size;
        if ((i % 250) == 0) {
            test_compare(test_device_usage(NULL), <=,
                         before + (2 * in_use) + SLACK);
        }
    }

    for (size_t i = 0; i < slots; ++i) {
        test_ok(vkrdma_free(buffers[i].address));
    }
    test_compare(test_device_usage(NULL), <=, before + SLACK);
}

static test_range_t end_of(const test_buffer_t *buffer)
{
    size_t length = (buffer->size > 1000) ? 1000 : buffer->size;

    return test_range(buffer, buffer->size - length, length);
}

static void gather(void)
{
    const crowd_t *crowd = test_arg();

    for (size_t i = 0; i < crowd->count; ++i) {
        buffers[i] = (test_buffer_t){.memory = crowd->memory,
                                     .size   = crowd->least +
                                             (test_random(&state) %
                                              (crowd->most - crowd->least))};
        crowd->memory->alloc(&buffers[i]);
        if ((i % 97) == 0) {
            test_fill(end_of(&buffers[i]), i);
        }
    }
}

static void disperse(void)
{
    const crowd_t *crowd = test_arg();

    for (size_t i = 0; i < crowd->count; ++i) {
        if ((i % 97) == 0) {
            test_verify(end_of(&buffers[i]), i);
        }
        crowd->memory->free(&buffers[i]);
    }
}

static void many_buffers_fit_in_the_usual_fds(void)
{
    const crowd_t *crowd = test_arg();
    size_t before        = test_device_usage(&owner);
    test_range_t last, theirs;

    test_run(&owner, gather);
    test_compare(test_count_fds(&owner), <, FD_LIMIT / 2);
    test_compare(test_device_usage(&owner), <=,
                 before + (2 * crowd->count * crowd->most));

    last   = test_filled(&owner, crowd->memory, crowd->most, 1);
    theirs = test_filled(&peer, &test_memory_vulkan, crowd->most, 2);
    expect_zero_copy(TEST_OP_GET, last, theirs);
    test_free((test_buffer_t *)last.buffer);
    test_run(&owner, disperse);
    test_eventually(test_device_usage(&owner) <= (before + SLACK), 10);
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static void a_refusal_leaves_fds_for_sockets(void)
{
    int fds[FD_LIMIT], count = 0;
    vkrdma_vk_fd_params_t exported;
    test_vk_memory_t memory;
    void *address;

    test_vk_memory_create(&memory, BLOCK, TEST_VK_EXPORTABLE);
    exported = test_vk_memory_export(&memory);
    test_filled(NULL, &test_memory_vulkan, BLOCK, 1);
    while ((fds[count] = open_socket()) >= 0) {
        ++count;
    }
    test_compare(count, >, 100);
    for (unsigned i = 0; i < 100; ++i) {
        close(fds[--count]);
    }

    test_refused(vkrdma_alloc(BLOCK, &address), UCS_ERR_EXCEEDS_LIMIT,
                 "ulimit -n");
    test_refused(vkrdma_vk_register_fd(&exported, &address),
                 UCS_ERR_EXCEEDS_LIMIT, "ulimit -n");

    while (count > 0) {
        close(fds[--count]);
    }
    test_filled(NULL, &test_memory_vulkan, BLOCK, 2);
    close(exported.fd);
    test_vk_memory_destroy(&memory);
}

static void free_many(unsigned count)
{
    for (unsigned i = 0; i < count; ++i) {
        test_ok(vkrdma_free(allocate(1024)));
    }
}

/* UCX keeps word of each free until its next registration. */
static void a_free_leaves_no_host_memory_behind(void)
{
    size_t before;

    if (TEST_SANITIZED) {
        test_skip("a sanitizer holds freed memory back");
    }

    test_ucp();
    free_many(10000);
    before = test_host_usage(NULL);
    free_many(MOST);
    test_compare(test_host_usage(NULL), <, before + TEST_MIB);
}

TEST_MAIN(TEST_CASE_IN(long_lived_small_buffers_hold_little, owner),
          TEST_CASE_IN(mixed_lifetimes_hold_at_most_twice_their_size, owner),
          TEST_CASE_IN(a_free_leaves_no_host_memory_behind, peer),
          TEST_CASE_WITH(many_buffers_fit_in_the_usual_fds, small),
          TEST_CASE_WITH(many_buffers_fit_in_the_usual_fds, large),
          TEST_CASE_WITH(many_buffers_fit_in_the_usual_fds, created),
          TEST_CASE_IN(a_refusal_leaves_fds_for_sockets, owner))
