/*
 * vkrdma_memcpy() and vkrdma_memcpy_list(), on each engine. The test's own
 * VkDevice writes and reads the GPU's side.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#include <sys/mman.h>

#define GPU  (&test_memory_vk_opened)
#define HOST (&test_memory_host)

static test_node_t any    = {.name = "any", .flags = TEST_NODE_NO_PLUGIN};
static test_node_t window = {.name  = "window",
                             .flags = TEST_NODE_NO_PLUGIN,
                             .env   = {"UCX_VK_RDMA_ENGINES=window"}};
static test_node_t queue  = {.name  = "queue",
                             .flags = TEST_NODE_NO_PLUGIN | TEST_NODE_VALIDATE,
                             .env   = {"UCX_VK_RDMA_ENGINES=queue"}};

static const vkrdma_engine_t by_window = VKRDMA_ENGINE_WINDOW;
static const vkrdma_engine_t by_queue  = VKRDMA_ENGINE_QUEUE;

/* The case's argument, if it has one, is the engine that must do it. */
static void copy(test_range_t dst, test_range_t src)
{
    const vkrdma_engine_t *engine = test_arg();
    uint64_t seed                 = test_seed();
    test_counters_t counters;

    test_context("%zu bytes from %s+%zu to %s+%zu", src.length,
                 src.buffer->memory->name, src.offset, dst.buffer->memory->name,
                 dst.offset);
    test_fill(src, seed);
    test_fill(dst, ~seed);
    counters = test_counters(NULL, NULL);
    test_ok(vkrdma_memcpy(test_address(dst), test_address(src), src.length));
    counters = test_counters_since(NULL, NULL, &counters);
    test_verify(dst, seed);

    if (engine != NULL) {
        test_expect_engine(&counters, *engine, src.length);
    }
}

static void copy_all_ways(const size_t *lengths, size_t count, size_t shifts)
{
    size_t size         = lengths[count - 1] + 1024;
    test_buffer_t *a    = test_alloc(NULL, GPU, size);
    test_buffer_t *b    = test_alloc(NULL, GPU, size);
    test_buffer_t *host = test_alloc(NULL, HOST, size);
    size_t to, from;

    for (size_t i = 0; i < count * shifts; ++i) {
        to   = 256 + ((i * 13) % 64);
        from = 512 + (((i * 27) + (i / 64)) % 64);
        copy(test_range(a, to, lengths[i % count]),
             test_range(host, from, lengths[i % count]));
        copy(test_range(host, to, lengths[i % count]),
             test_range(a, from, lengths[i % count]));
        copy(test_range(b, to, lengths[i % count]),
             test_range(a, from, lengths[i % count]));
    }
}

/* The window's loops have a head, a body and a tail. */
static void short_copies_are_exact_at_any_alignment(void)
{
    static const size_t lengths[] = {0,  1,  3,  8,   15,  16,  17,   31,  33,
                                     63, 64, 65, 127, 129, 255, 1000, 4097};

    copy_all_ways(lengths, TEST_COUNT(lengths), 5);
}

static void long_copies_are_exact(void)
{
    static const size_t lengths[] = {4096, 65537, (128 * TEST_KIB) + 1,
                                     TEST_MIB, (9 * TEST_MIB) + 7};

    copy_all_ways(lengths, TEST_COUNT(lengths), 1);
}

static void a_64_mib_copy_is_exact(void)
{
    static const size_t lengths[] = {64 * TEST_MIB};

    copy_all_ways(lengths, 1, 1);
}

static void a_list_moves_every_entry(void)
{
    enum {
        COUNT  = 1500,
        STRIDE = 1024
    };
    test_buffer_t *gpu    = test_alloc(NULL, GPU, (size_t)COUNT * STRIDE);
    test_buffer_t *next   = test_alloc(NULL, GPU, gpu->size);
    test_buffer_t *host   = test_alloc(NULL, HOST, gpu->size);
    test_buffer_t *path[] = {host, gpu, next, host};
    static vkrdma_copy_t list[COUNT];

    test_fill(test_whole(host), 1);
    for (size_t hop = 1; hop < TEST_COUNT(path); ++hop) {
        test_fill(test_whole(path[hop]), 2);
        for (size_t i = 0; i < COUNT; ++i) {
            size_t offset = ((i * 7) % COUNT) * STRIDE;

            list[i] = (vkrdma_copy_t){(char *)path[hop]->address + offset,
                                      (char *)path[hop - 1]->address + offset,
                                      STRIDE};
        }

        test_ok(vkrdma_memcpy_list(list, COUNT));
        test_verify(test_whole(path[hop]), 1);
    }
}

static void ranges_of_one_buffer_may_touch_but_not_overlap(void)
{
    test_buffer_t *gpu = test_alloc(NULL, GPU, 2000);
    char *address      = gpu->address;

    copy(test_range(gpu, 1300, 400), test_range(gpu, 300, 400));
    test_fill(test_whole(gpu), 1);
    test_refused(vkrdma_memcpy(address + 999, address, 1000),
                 UCS_ERR_INVALID_PARAM, "overlap");
    test_refused(vkrdma_memcpy(address, address + 999, 1000),
                 UCS_ERR_INVALID_PARAM, "overlap");
    test_verify(test_whole(gpu), 1);
    test_ok(vkrdma_memcpy(address + 1000, address, 1000));
}

static void host_memory_is_copied_too(void)
{
    copy(test_whole(test_alloc(NULL, HOST, 999)),
         test_whole(test_alloc(NULL, HOST, 999)));
}

/* What was pinned at an address must not outlive the pages there. */
static void host_memory_may_be_replaced_between_copies(void)
{
    test_buffer_t *gpu = test_alloc(NULL, GPU, 33 * TEST_MIB);
    test_buffer_t *host;

    for (unsigned i = 0; i < 2; ++i) {
        host = test_alloc(NULL, HOST, gpu->size);
        copy(test_whole(gpu), test_whole(host));
        test_free(host);
    }
}

static void a_range_past_the_end_writes_nothing(void)
{
    static const size_t lengths[] = {1000, 5000, SIZE_MAX / 2, SIZE_MAX};
    test_buffer_t *gpu            = test_alloc(NULL, GPU, 1000);
    test_buffer_t *neighbour      = test_alloc(NULL, GPU, 8000);
    test_buffer_t *host           = test_alloc(NULL, HOST, 8000);
    char *inside                  = (char *)gpu->address + 1;

    test_fill(test_whole(gpu), 1);
    test_fill(test_whole(neighbour), 2);
    test_fill(test_whole(host), 3);
    for (size_t i = 0; i < TEST_COUNT(lengths); ++i) {
        test_refused(vkrdma_memcpy(inside, host->address, lengths[i]),
                     UCS_ERR_OUT_OF_RANGE, "end");
        test_refused(vkrdma_memcpy(neighbour->address, inside, lengths[i]),
                     UCS_ERR_OUT_OF_RANGE, "end");
    }

    test_refused(vkrdma_memcpy(host->address, inside, 1000),
                 UCS_ERR_OUT_OF_RANGE, "end");
    test_verify(test_whole(gpu), 1);
    test_verify(test_whole(neighbour), 2);
    test_verify(test_whole(host), 3);
}

static void a_list_with_one_bad_entry_writes_nothing(void)
{
    test_buffer_t *gpu   = test_alloc(NULL, GPU, 1000);
    test_buffer_t *host  = test_alloc(NULL, HOST, 2000);
    test_buffer_t *freed = test_alloc(NULL, &test_memory_vulkan, 1000);
    vkrdma_copy_t list[] = {{gpu->address, host->address, 1000},
                            {host->address, gpu->address, 1001}};

    test_fill(test_whole(gpu), 1);
    test_fill(test_whole(host), 2);
    test_refused(vkrdma_memcpy_list(list, 2), UCS_ERR_OUT_OF_RANGE, "end");

    list[1] = (vkrdma_copy_t){freed->address, host->address, 8};
    test_free(freed);
    test_refused(vkrdma_memcpy_list(list, 2), UCS_ERR_INVALID_ADDR, "freed");
    test_refused(vkrdma_memcpy(host->address, list[1].dst, 8),
                 UCS_ERR_INVALID_ADDR, "freed");
    test_verify(test_whole(gpu), 1);
    test_verify(test_whole(host), 2);
}

static void an_address_that_is_nothing_is_refused(void)
{
    test_buffer_t *gpu = test_alloc(NULL, GPU, 8192);
    char *pages        = mmap(NULL, 2 * TEST_MIB, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    test_fill(test_whole(gpu), 1);
    test_check(munmap(pages + TEST_MIB, TEST_MIB) == 0);
    test_refused(vkrdma_memcpy(gpu->address, pages + TEST_MIB - 4096, 8192),
                 UCS_ERR_INVALID_ADDR, "unknown address");
    test_refused(vkrdma_memcpy(pages + TEST_MIB, gpu->address, 1),
                 UCS_ERR_INVALID_ADDR, "unknown address");
    test_verify(test_whole(gpu), 1);
    munmap(pages, TEST_MIB);
}

static void null_is_refused_unless_nothing_moves(void)
{
    void *gpu = test_alloc(NULL, GPU, 8)->address;

    test_ok(vkrdma_memcpy(NULL, NULL, 0));
    test_ok(vkrdma_memcpy_list(NULL, 0));
    test_refused(vkrdma_memcpy(NULL, gpu, 8), UCS_ERR_INVALID_PARAM, "NULL");
    test_refused(vkrdma_memcpy(gpu, NULL, 8), UCS_ERR_INVALID_PARAM, "NULL");
    test_refused(vkrdma_memcpy_list(NULL, 1), UCS_ERR_INVALID_PARAM, "NULL");
}

#define ON_EACH_ENGINE(_run) \
    TEST_CASE_IN(_run, any), TEST_CASE_IN_WITH(_run, window, by_window), \
            TEST_CASE_IN_WITH(_run, queue, by_queue)

TEST_MAIN(ON_EACH_ENGINE(short_copies_are_exact_at_any_alignment),
          ON_EACH_ENGINE(long_copies_are_exact),
          ON_EACH_ENGINE(a_list_moves_every_entry),
          ON_EACH_ENGINE(ranges_of_one_buffer_may_touch_but_not_overlap),
          TEST_CASE_IN(a_64_mib_copy_is_exact, any),
          TEST_CASE_IN(host_memory_is_copied_too, any),
          TEST_CASE_IN_WITH(host_memory_may_be_replaced_between_copies, queue,
                            by_queue),
          TEST_CASE_IN(a_range_past_the_end_writes_nothing, any),
          TEST_CASE_IN(a_list_with_one_bad_entry_writes_nothing, any),
          TEST_CASE_IN(an_address_that_is_nothing_is_refused, any),
          TEST_CASE_IN(null_is_refused_unless_nothing_moves, any))
