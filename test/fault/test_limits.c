/*
 * Memory, the CPU window and fds: they stay bounded, come back, and run out
 * gracefully.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "common/domain.h"
#include "copy/tune.h"
#include "fault/layer.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define BLOCK       (2 * TEST_MIB)
#define CACHE_BOUND 8
#define IMPORT_FDS  4 /* One in the library, and up to three in drivers */
#define FD_LIMIT    1024
#define REGIONS     10000

static void limit_fds(void)
{
    test_check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){FD_LIMIT, FD_LIMIT}) ==
               0);
}

static test_node_t owner  = {.name = "owner", .before_exec = limit_fds};
static test_node_t user   = {.name        = "user",
                             .before_exec = limit_fds,
                             .env         = {"UCX_VK_RDMA_IMPORT_CACHE=8"}};
static test_node_t narrow = {.name = "narrow",
                             .env  = {"UCX_VK_RDMA_WINDOW_SIZE=8M"}};
static test_node_t queued = {.name = "queued",
                             .env  = {"UCX_VK_RDMA_ENGINES=queue"}};
static test_node_t mapper = {.name = "mapper",
                             .env  = {"UCX_VK_RDMA_ENGINES=window",
                                      "UCX_VK_RDMA_WINDOW_SIZE=8M"}};
static test_node_t nvidia = {.name = "nvidia",
                             .env  = {"FAULTS_GPU=nvidia",
                                      "UCX_VK_RDMA_WINDOW_WRITE_MAX=1K"}};
static test_node_t parent = {.name = "parent", .env = {"FAULTS_GPU=nvidia"}};
static test_node_t few    = {.name = "few"};
static test_node_t small  = {.name = "small"};

static test_buffer_t *block_in(test_node_t *node)
{
    return test_alloc(node, &test_memory_vulkan, BLOCK);
}

/* The user reads the start of a buffer through the peer domain. */
static void fetch(const test_buffer_t *theirs, const test_buffer_t *mine)
{
    test_range_t src     = test_range(theirs, 0, 100);
    test_range_t dst     = test_range(mine, 0, 100);
    test_ticket_t ticket = test_ticket_issue(TEST_DOMAIN_PEER, src);
    uint64_t seed        = test_seed();

    test_fill(src, seed);
    test_fill(dst, ~seed);
    test_ok(test_ticket_use(&ticket, TEST_GET_ZCOPY, dst));
    test_verify(dst, seed);
    test_ticket_withdraw(&ticket);
}

static void an_idle_peer_gives_freed_memory_back(void)
{
    test_buffer_t *theirs = block_in(&owner), *mine = block_in(&user);
    size_t allocated = layer_read(&owner)->allocated;

    test_transfer(TEST_OP_TAG, test_whole(theirs), test_whole(mine));
    test_compare(layer_read(&user)->imported + layer_read(&owner)->imported, >=,
                 BLOCK);
    test_set_progress(&user, 0);
    test_free(theirs);

    test_eventually(layer_read(&user)->imported == 0, 5);
    test_compare(layer_read(&owner)->allocated, <=, allocated - BLOCK);
    test_set_progress(&user, 1);
}

static void an_idle_peer_gives_a_dead_owners_memory_back(void)
{
    fetch(block_in(&narrow), block_in(&user));
    test_compare(layer_read(&user)->imported, >=, BLOCK);
    test_node_kill(&narrow);
    test_eventually(layer_read(&user)->imported == 0, 5);
}

static void the_import_cache_keeps_its_bound(void)
{
    test_buffer_t *mine  = block_in(&user);
    test_buffer_t *first = block_in(&owner);
    unsigned fds;

    fetch(first, mine);
    fds = test_count_fds(&user);
    for (unsigned i = 0; i < 5 * CACHE_BOUND; ++i) {
        fetch(block_in(&owner), mine);
        test_compare(layer_read(&user)->imported, <=, CACHE_BOUND * BLOCK);
        test_compare(test_count_fds(&user), <=,
                     fds + (IMPORT_FDS * CACHE_BOUND));
    }

    fetch(first, mine);
}

static void nothing_grows_over_a_thousand_lives(void)
{
    test_buffer_t *mine = block_in(&user);
    unsigned fds        = 0;
    int objects         = 0;
    test_buffer_t *theirs;

    for (unsigned i = 0; i < 1000; ++i) {
        theirs = test_alloc(&owner, &test_memory_vulkan,
                            (i % 8) ? 60000 : BLOCK);
        fetch(theirs, mine);
        test_free(theirs);
        if (i == 1) {
            fds     = test_count_fds(&owner) + test_count_fds(&user);
            objects = layer_read(&owner)->objects;
        }
    }

    test_compare(layer_read(&owner)->objects, <=, objects);
    test_eventually(test_count_fds(&owner) + test_count_fds(&user) <= fds, 5);
}

static void ten_thousand_regions_fit_in_few_fds(void)
{
    static test_ticket_t tickets[REGIONS];
    test_buffer_t *mine = test_alloc(&user, &test_memory_vulkan, 4096);
    test_buffer_t *theirs;

    for (unsigned i = 0; i < REGIONS; ++i) {
        theirs     = test_alloc(&owner, &test_memory_vulkan, 4096);
        tickets[i] = test_ticket_issue(TEST_DOMAIN_PEER, test_whole(theirs));
        if ((i % 100) == 99) {
            test_fill(test_whole(theirs), i);
        }
    }

    test_compare(test_count_fds(&owner), <, 200);
    for (unsigned i = 0; i < REGIONS; ++i) {
        if ((i % 100) == 99) {
            test_ok(test_ticket_use(&tickets[i], TEST_GET_ZCOPY,
                                    test_whole(mine)));
            test_verify(test_whole(mine), i);
        }

        test_ticket_withdraw(&tickets[i]);
    }
}

/* Allocate until that fails as expected; the process must be able to go on. */
static void run_out(ucs_status_t expected, const char *message)
{
    static void *addresses[FD_LIMIT];
    test_buffer_t *before = block_in(NULL);
    ucs_status_t status;
    unsigned count = 0;

    test_fill(test_whole(before), 1);
    while ((status = vkrdma_alloc(BLOCK, &addresses[count])) == UCS_OK) {
        test_compare(++count, <, FD_LIMIT);
    }

    test_status(status, expected);
    test_expect_output(NULL, message);
    test_verify(test_whole(before), 1);

    test_compare(count, >, 0);
    while (count > 0) {
        test_ok(vkrdma_free(addresses[--count]));
    }

    test_fill(test_whole(block_in(NULL)), 2);
}

static void a_full_gpu_is_named(void)
{
    layer()->memory_limit = layer()->allocated + (16 * BLOCK);
    run_out(UCS_ERR_NO_MEMORY, "ERROR +vk_rdma: .*memory");
    layer()->memory_limit = 0;
}

static void the_allocation_count_is_kept(void)
{
    layer()->max_allocations = 16;
    run_out(UCS_ERR_EXCEEDS_LIMIT, "ERROR +vk_rdma: .*fewer and larger");
}

static void the_buffer_size_limit_is_named(void)
{
    vkrdma_vk_fd_params_t exported;
    test_vk_memory_t memory;
    void *address;

    layer()->max_buffer = 4 * BLOCK;
    test_refused(vkrdma_alloc((4 * BLOCK) + 1, &address), UCS_ERR_EXCEEDS_LIMIT,
                 "8388608");
    test_fill(test_whole(test_alloc(NULL, &test_memory_vulkan, 3 * BLOCK)), 1);

    test_vk_memory_create(&memory, 5 * BLOCK, TEST_VK_EXPORTABLE);
    exported = test_vk_memory_export(&memory);
    test_refused(vkrdma_vk_register_fd(&exported, &address),
                 UCS_ERR_EXCEEDS_LIMIT, "8388608");
    test_check(close(exported.fd) == 0);
    test_vk_memory_destroy(&memory);
}

static int small_write_takes_the_window(const test_buffer_t *buffer)
{
    test_counters_t moved = test_counters(NULL, NULL);

    test_fill(test_range(buffer, 999, 64), 1);
    moved = test_counters_since(NULL, NULL, &moved);
    test_verify(test_range(buffer, 999, 64), 1);
    return moved.operations[VKRDMA_COUNTER_WINDOW] > 0;
}

/* There is room for the buffer, but not for a self-test or a measurement. */
static void a_shortage_is_not_taken_for_a_verdict(void)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ENGINES};
    test_buffer_t *buffer;

    layer()->memory_limit = 5 * TEST_MIB;
    buffer                = test_alloc(NULL, &test_memory_vulkan, 3 * TEST_MIB);
    test_ok(vkrdma_query(buffer->address, &attr));
    test_compare(attr.engines & ~VKRDMA_BIT(VKRDMA_ENGINE_SHADER), ==,
                 VKRDMA_BIT(VKRDMA_ENGINE_QUEUE));
    test_check(vkrdma_tune_current() == vkrdma_tune_guess());

    layer()->memory_limit = 0;
    test_eventually(small_write_takes_the_window(buffer), 20);
    test_eventually(small_write_takes_the_window(buffer) &&
                            (vkrdma_tune_current() != vkrdma_tune_guess()),
                    20);
}

static pid_t forker;
static int told[2];

/* It stands for the driver's, which would spoil the parent's queues. */
static void older_exit_handler(void)
{
    if (getpid() != forker) {
        _exit(EXIT_FAILURE);
    }
}

static void newer_exit_handler(void)
{
    if (getpid() != forker) {
        test_compare(write(told[1], "x", 1), ==, 1);
    }
}

static void a_childs_exit_stops_short_of_the_driver(void)
{
    pid_t child;
    int status;
    char byte;

    forker = getpid();
    test_check((pipe(told) == 0) && (atexit(older_exit_handler) == 0));
    block_in(NULL);
    test_check(atexit(newer_exit_handler) == 0);

    child = test_fork();
    if (child == 0) {
        exit(7);
    }

    test_compare(waitpid(child, &status, 0), ==, child);
    test_compare(status, ==, W_EXITCODE(7, 0));
    close(told[1]);
    test_compare(read(told[0], &byte, 1), ==, 1);
    close(told[0]);
}

static unsigned hoard_count;
static int hoard[FD_LIMIT];

static void use_up_fds(void)
{
    while ((hoard[hoard_count] = dup(STDIN_FILENO)) >= 0) {
        ++hoard_count;
    }
}

static void release_fds(void)
{
    while (hoard_count > 0) {
        close(hoard[--hoard_count]);
    }
}

static void with_no_fd_left_a_transfer_is_staged(void)
{
    test_node_t *starved = (test_node_t *)test_arg();
    test_buffer_t *mine  = block_in(&user);
    test_buffer_t *theirs;
    test_counters_t moved;

    test_transfer(TEST_OP_GET, test_whole(block_in(&owner)), test_whole(mine));
    theirs = block_in(&owner);
    test_run(starved, use_up_fds);
    moved = test_transfer(TEST_OP_GET, test_whole(theirs), test_whole(mine));
    test_run(starved, release_fds);
    test_expect_staged(&moved, BLOCK);

    moved = test_transfer(TEST_OP_GET, test_whole(block_in(&owner)),
                          test_whole(mine));
    test_expect_zero_copy(&moved, BLOCK);
}

/* Small copies all over more memory than the window holds. */
static void sweep(size_t window)
{
    test_buffer_t *blocks[24];
    test_counters_t moved = test_counters(NULL, NULL);

    for (size_t i = 0; i < 4 * TEST_COUNT(blocks); ++i) {
        if (i < TEST_COUNT(blocks)) {
            blocks[i] = block_in(NULL);
        } else {
            test_verify(test_range(blocks[i % TEST_COUNT(blocks)], 999, 64),
                        i - TEST_COUNT(blocks));
        }

        test_fill(test_range(blocks[i % TEST_COUNT(blocks)], 999, 64), i);
        test_compare(layer()->mapped, <=, window);
    }

    moved = test_counters_since(NULL, NULL, &moved);
    test_compare(moved.operations[VKRDMA_COUNTER_WINDOW], >, 0);
}

static void the_window_keeps_its_configured_size(void)
{
    sweep(8 * TEST_MIB);
}

static void a_full_window_evicts_or_yields_to_the_queue(void)
{
    unsigned refusals = layer()->refusals;

    layer()->map_limit = layer()->mapped + (4 * BLOCK);
    sweep(layer()->map_limit);
    test_compare(layer()->refusals, >, refusals);
    layer()->map_limit = 0;
}

static void the_only_engine_makes_room(void)
{
    sweep(8 * TEST_MIB);
    layer()->map_limit = 2 * BLOCK;
    sweep(8 * TEST_MIB);
    layer()->map_limit = 0;
}

static void blocks_that_do_not_fit_together_are_relayed(void)
{
    test_buffer_t *src = test_alloc(NULL, &test_memory_vulkan, 3 * BLOCK);
    test_buffer_t *dst = test_alloc(NULL, &test_memory_vulkan, 3 * BLOCK);

    test_fill(test_whole(src), 1);
    test_ok(vkrdma_memcpy(dst->address, src->address, 3 * BLOCK));
    test_verify(test_whole(dst), 1);
}

/* Returns NULL if every copy was exact. */
static void *write_and_read(void *address)
{
    uint8_t sent[4096], seen[sizeof(sent)];

    for (unsigned i = 0; i < 300; ++i) {
        test_pattern(sent, sizeof(sent), (uintptr_t)address + i);
        if ((vkrdma_memcpy(address, sent, sizeof(sent)) != UCS_OK) ||
            (vkrdma_memcpy(seen, address, sizeof(seen)) != UCS_OK) ||
            (memcmp(sent, seen, sizeof(sent)) != 0)) {
            return address;
        }
    }
    return NULL;
}

/* The window holds one of these blocks at a time. */
static void threads_take_turns_in_the_only_engine(void)
{
    pthread_t threads[4];
    unsigned failures = 0;
    void *result;

    for (size_t i = 0; i < TEST_COUNT(threads); ++i) {
        result = test_alloc(NULL, &test_memory_vulkan, 3 * BLOCK)->address;
        test_check(!pthread_create(&threads[i], NULL, write_and_read, result));
    }

    for (size_t i = 0; i < TEST_COUNT(threads); ++i) {
        test_check(!pthread_join(threads[i], &result));
        failures += (result != NULL);
    }
    test_compare(failures, ==, 0);
}

static void a_pin_goes_when_other_pages_move_over_it(void)
{
    const size_t half = 128 * TEST_KIB;
    void *gpu         = block_in(NULL)->address;
    char *pages       = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int objects;

    test_check(pages != MAP_FAILED);
    test_ok(vkrdma_memcpy(gpu, pages, half));
    objects = layer()->objects;
    test_check(mremap(pages + half, half, half, MREMAP_MAYMOVE | MREMAP_FIXED,
                      pages) == pages);
    test_eventually(layer()->objects < objects, 5);
    munmap(pages, half);
}

TEST_MAIN(TEST_CASE(an_idle_peer_gives_freed_memory_back),
          TEST_CASE(an_idle_peer_gives_a_dead_owners_memory_back),
          TEST_CASE(the_import_cache_keeps_its_bound),
          TEST_CASE(nothing_grows_over_a_thousand_lives),
          TEST_CASE(ten_thousand_regions_fit_in_few_fds),
          TEST_CASE_IN(a_full_gpu_is_named, owner),
          TEST_CASE_IN(the_allocation_count_is_kept, few),
          TEST_CASE_IN(the_buffer_size_limit_is_named, small),
          TEST_CASE_IN(a_shortage_is_not_taken_for_a_verdict, nvidia),
          TEST_CASE_IN(a_childs_exit_stops_short_of_the_driver, parent),
          TEST_CASE_WITH(with_no_fd_left_a_transfer_is_staged, user),
          TEST_CASE_WITH(with_no_fd_left_a_transfer_is_staged, owner),
          TEST_CASE_IN(a_pin_goes_when_other_pages_move_over_it, queued),
          TEST_CASE_IN(the_window_keeps_its_configured_size, narrow),
          TEST_CASE_IN(the_only_engine_makes_room, mapper),
          TEST_CASE_IN(blocks_that_do_not_fit_together_are_relayed, mapper),
          TEST_CASE_IN(threads_take_turns_in_the_only_engine, mapper),
          TEST_CASE_IN(a_full_window_evicts_or_yields_to_the_queue, owner))
