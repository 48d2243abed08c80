/*
 * Every kind of CUDA memory is recognised, routed and moved exactly.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "cuda/kinds.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#define SIZE  (5 * TEST_MIB)
#define LARGE (SIZE - 1001)

static test_node_t alice = {.name = "alice"};
static test_node_t bob   = {.name = "bob"};

/* With the stock CUDA transports, where UCX has them. */
static test_node_t carol = {.name = "carol", .env = {"UCX_TLS=^ib"}};
static test_node_t dave  = {.name = "dave", .env = {"UCX_TLS=^ib"}};

static const size_t lengths[] = {1, 9, 4099, 70001, LARGE};

static void the_attributes_are_those_recorded(void)
{
    const test_kind_t *kind = test_arg();
    char *base              = test_alloc(NULL, &kind->memory, SIZE)->address;
    vkrdma_cuda_attr_t attr = {.field_mask = VKRDMA_BIT(5) - 1};

    test_ok(vkrdma_cuda_query(base + 16, &attr));
    test_compare(attr.kind, ==, kind->kind);
    test_compare(attr.memory_type, ==, kind->recorded.memory_type);
    test_compare(attr.context != NULL, ==, kind->recorded.has_context);
    test_compare(attr.is_managed, ==, kind->recorded.is_managed);
    test_compare(attr.host_pointer != NULL, ==,
                 kind->recorded.has_host_pointer);
    test_compare(attr.pool != NULL, ==, kind->recorded.has_pool);
    test_compare(attr.legacy_ipc, ==, kind->recorded.legacy_ipc);
    test_compare(attr.handle_types, ==, kind->recorded.has_fd);
    test_compare(attr.gpudirect_rdma, ==, kind->recorded.gpudirect_rdma);
    test_compare(attr.device_pointer, ==, base + 16);
    test_compare(attr.range_start, ==, base);
    test_compare(attr.range_size, >=, SIZE);
    test_compare(attr.mapping_base, <=, base);
    test_compare(attr.access_flags, ==, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    test_check(attr.mapped && (attr.device == 0) && (attr.buffer_id != 0) &&
               (attr.block_id != 0));
}

static void the_query_names_the_routes(void)
{
    const test_kind_t *kind = test_arg();
    char *base              = test_alloc(NULL, &kind->memory, SIZE)->address;
    vkrdma_mem_attr_t attr  = {
             .field_mask = VKRDMA_MEM_ATTR_FIELD_KIND |
                           VKRDMA_MEM_ATTR_FIELD_ROUTE |
                           VKRDMA_MEM_ATTR_FIELD_PEER_ROUTE,
    };

    test_ok(vkrdma_query(base + SIZE - 1, &attr));
    test_compare(attr.kind, ==, kind->kind);
    if (kind != &test_pinned) {
        test_compare(attr.peer_route, ==, kind->peer_route);
        test_compare(attr.route == VKRDMA_ROUTE_CUDA_DMABUF, ==,
                     kind->has_dmabuf);
        test_compare(attr.refusals[VKRDMA_ROUTE_CUDA_DMABUF] == NULL, ==,
                     kind->has_dmabuf);
    }
}

static void expect_dmabuf(char *address, size_t length)
{
    size_t page            = sysconf(_SC_PAGESIZE);
    uct_md_mem_attr_t attr = {
            .field_mask = UCT_MD_MEM_ATTR_FIELD_DMABUF_FD |
                          UCT_MD_MEM_ATTR_FIELD_DMABUF_OFFSET};

    test_ok(uct_md_mem_query(test_domain(TEST_DOMAIN_COPY)->md, address, length,
                             &attr));
    test_compare(attr.dmabuf_fd, >=, 0);
    test_compare(lseek(attr.dmabuf_fd, 0, SEEK_END), >=,
                 attr.dmabuf_offset + length);
    test_compare(attr.dmabuf_offset % page, ==, (uintptr_t)address % page);
    close(attr.dmabuf_fd);
}

/* The case's kind, if the transports in use can send it. */
static const test_kind_t *sendable_kind(void)
{
    const test_kind_t *kind = test_arg();

    if (!test_cuda_can_send(kind)) {
        test_skip("UCX's own transports crash on it, with no plugin too");
    }

    return kind;
}

static void the_dmabuf_covers_the_range(void)
{
    const test_kind_t *kind = test_arg();
    size_t large            = 70 * TEST_MIB; /* Three blocks of a pool */
    char *small_base, *base;

    test_cuda_need_ours("carry CUDA memory");
    small_base = test_alloc(NULL, &kind->memory, 1000)->address;
    base       = test_alloc(NULL, &kind->memory, large)->address;

    expect_dmabuf(small_base + 7, 900);
    expect_dmabuf(base, large);
    expect_dmabuf(base + TEST_MIB + 5, 3 * TEST_MIB);
    expect_dmabuf(base + large - 5000, 5000);
}

static void compressible_memory_is_staged_with_the_cure(void)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_ROUTE};
    CUdeviceptr pointer;

    test_cuda_start();
    test_cu(cuMemAddressReserve(&pointer, TEST_CUDA_PAGE, 0, 0, 0));
    test_cuda_map(pointer, TEST_CUDA_PAGE,
                  (CUmemAllocationProp){.allocFlags.compressionType = 1});
    test_ok(vkrdma_query((void *)pointer, &attr));
    test_compare(attr.route, ==, VKRDMA_ROUTE_STAGED);
    test_check(strstr(attr.refusals[VKRDMA_ROUTE_CUDA_DMABUF], "COMP_NONE"));
    test_cu(cuMemUnmap(pointer, TEST_CUDA_PAGE));
}

/* Send each length; returns what the longest counted. */
static test_counters_t
send_all(const test_buffer_t *src, const test_buffer_t *dst)
{
    test_counters_t moved;
    size_t i;

    for (i = 0; i < TEST_COUNT(lengths); ++i) {
        moved = test_transfer(TEST_OP_TAG, test_range(src, 301, lengths[i]),
                              test_range(dst, 515, lengths[i]));
    }

    return moved;
}

/* UCP stages what a sender cannot share, through host or device fragments. */
static void expect_route(const test_kind_t *kind, test_counters_t moved)
{
    if ((kind->peer_route != VKRDMA_PEER_ROUTE_STAGED) ||
        !test_cuda_is_ours()) {
        test_cuda_expect_direct(&moved, LARGE);
    } else if (kind == &test_pinned) {
        test_compare(moved.bytes[VKRDMA_COUNTER_STAGED], ==, 0);
    } else if (!kind->recorded.is_managed) {
        test_compare(moved.bytes[VKRDMA_COUNTER_STAGED], >=, LARGE);
    }
}

static void it_reaches_its_own_kind(void)
{
    const test_kind_t *kind = sendable_kind();
    test_buffer_t *a        = test_alloc(&alice, &kind->memory, SIZE);
    test_buffer_t *b        = test_alloc(&bob, &kind->memory, SIZE);
    test_op_t op;

    expect_route(kind, send_all(a, b));
    for (op = TEST_OP_AM; op < TEST_OP_LAST; ++op) {
        test_transfer(op, test_range(a, 3, 70001), test_range(b, 1, 70001));
    }
}

static void it_reaches_the_host(void)
{
    const test_kind_t *kind = sendable_kind();
    test_buffer_t *a        = test_alloc(&alice, &kind->memory, SIZE);
    test_buffer_t *b        = test_alloc(&bob, &test_memory_host, SIZE);

    expect_route(kind, send_all(a, b));
    expect_route(kind, send_all(b, a));
}


static void it_reaches_vulkan(void)
{
    const test_kind_t *kind = sendable_kind();
    test_buffer_t *a        = test_alloc(&alice, &kind->memory, SIZE);
    test_buffer_t *b        = test_alloc(&bob, &test_memory_vk_buffer, SIZE);
    test_counters_t to_cuda = send_all(b, a), from_cuda = send_all(a, b);

    /* No one transport reaches both ours and the stock transports' memory */
    if (test_cuda_is_ours()) {
        test_expect_zero_copy(&to_cuda, LARGE);
        test_expect_zero_copy(&from_cuda, LARGE);
    }
}

static void more_than_4_gib_is_exact(void)
{
    const size_t size       = (4096 + 4) * TEST_MIB;
    const test_kind_t *kind = test_arg();
    test_counters_t moved;
    test_buffer_t *a, *b;

    if (test_cuda_is_double()) {
        test_skip("it needs a GPU with 9 GiB");
    }

    a     = test_alloc(&alice, &kind->memory, size);
    b     = test_alloc(&bob, &kind->memory, size);
    moved = test_transfer(TEST_OP_TAG, test_range(a, 301, size - 999),
                          test_range(b, 599, size - 999));
    test_cuda_expect_direct(&moved, size - 999);
    for (test_op_t op = 0; op < TEST_OP_LAST; ++op) {
        test_transfer(op, test_range(a, size - 70008, 70001),
                      test_range(b, size - 70301, 70001));
    }
}

/* They are blind without libucm's hooks, which need UCX's own CUDA runtime. */
static void need_stock(void)
{
    test_ucp();
    if (test_cuda_is_double() ||
        !dlopen("libucm_cuda.so.0", RTLD_LAZY | RTLD_NOLOAD)) {
        test_skip("UCX's own CUDA transports do not work here");
    }
}

static void beside_the_stock_transports_it_is_left_to_them(void)
{
    const test_kind_t *kind = test_arg();
    test_counters_t moved;

    test_run(&carol, need_stock);
    moved = send_all(test_alloc(&carol, &kind->memory, SIZE),
                     test_alloc(&dave, &kind->memory, SIZE));
    test_compare(moved.bytes[VKRDMA_COUNTER_PEER], ==, 0);
    test_compare(moved.bytes[VKRDMA_COUNTER_STAGED], ==, 0);

    moved = send_all(test_alloc(&carol, &test_memory_vulkan, SIZE),
                     test_alloc(&dave, &test_memory_vulkan, SIZE));
    test_expect_zero_copy(&moved, LARGE);
}

static void vulkan_memory_opens_as_a_pointer(void)
{
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_vk_buffer, TEST_MIB);
    static char expected[70001], seen[sizeof(expected)];
    test_range_t range = test_range(buffer, 1001, sizeof(expected));
    uint64_t seed      = test_seed();
    CUdeviceptr pointer;
    int device = -1;

    test_cuda_start();
    test_fill(range, seed);
    test_ok(vkrdma_cuda_open(test_address(range), range.length, &pointer,
                             &device));
    test_compare(device, ==, 0);
    test_free(buffer);

    /* One of these would get its room */
    for (unsigned i = 0; i < 4; ++i) {
        test_filled(NULL, &test_memory_vk_buffer, TEST_MIB, i);
    }

    test_pattern(expected, sizeof(expected), seed);
    test_cu(cuMemcpyDtoH(seen, pointer, sizeof(seen)));
    test_check(memcmp(seen, expected, sizeof(seen)) == 0);
    test_ok(vkrdma_cuda_close(pointer));
    test_refused(vkrdma_cuda_close(pointer), UCS_ERR_INVALID_ADDR, "not open");
    test_refused(vkrdma_cuda_open(&seed, 1, &pointer, NULL),
                 UCS_ERR_UNSUPPORTED, "host memory");
}

static void evenly_spaced_copies_are_exact(void)
{
    test_buffer_t *src = test_alloc(NULL, &test_malloc.memory, SIZE);
    test_buffer_t *dst = test_alloc(NULL, &test_vmm.memory, SIZE);
    static vkrdma_copy_t copies[1100];
    uint64_t seed = test_seed();
    size_t i;

    for (i = 0; i < TEST_COUNT(copies); ++i) {
        copies[i] = (vkrdma_copy_t){(char *)dst->address + (i * 4001) +
                                            ((i / 500) * 3),
                                    (char *)src->address + (i * 3000), 999};
        test_fill(test_range(src, i * 3000, 999), seed + i);
        test_fill(test_range(dst, (char *)copies[i].dst - (char *)dst->address,
                             999),
                  0);
    }

    test_ok(vkrdma_memcpy_list(copies, TEST_COUNT(copies)));
    for (i = 0; i < TEST_COUNT(copies); ++i) {
        test_verify(test_range(dst,
                               (char *)copies[i].dst - (char *)dst->address,
                               999),
                    seed + i);
    }
}

#define EVERY_KIND(_kind) \
    TEST_CASE_IN_WITH(the_attributes_are_those_recorded, alice, _kind), \
            TEST_CASE_IN_WITH(the_query_names_the_routes, alice, _kind), \
            TEST_CASE_WITH(it_reaches_its_own_kind, _kind), \
            TEST_CASE_WITH(it_reaches_the_host, _kind), \
            TEST_CASE_WITH(it_reaches_vulkan, _kind)

#define EXPORTABLE_KIND(_kind) \
    EVERY_KIND(_kind), \
            TEST_CASE_IN_WITH(the_dmabuf_covers_the_range, alice, _kind)

TEST_MAIN(EXPORTABLE_KIND(test_malloc), EXPORTABLE_KIND(test_pool),
          EXPORTABLE_KIND(test_shared_pool), EXPORTABLE_KIND(test_vmm),
          EXPORTABLE_KIND(test_shared_vmm), EXPORTABLE_KIND(test_many_handles),
          EVERY_KIND(test_managed), EVERY_KIND(test_pinned),
          EVERY_KIND(test_external),
          TEST_CASE_WITH(more_than_4_gib_is_exact, test_malloc),
          TEST_CASE_WITH(more_than_4_gib_is_exact, test_shared_vmm),
          TEST_CASE_IN(compressible_memory_is_staged_with_the_cure, alice),
          TEST_CASE_IN(vulkan_memory_opens_as_a_pointer, alice),
          TEST_CASE_IN(evenly_spaced_copies_are_exact, alice),
          TEST_CASE_WITH(beside_the_stock_transports_it_is_left_to_them,
                         test_malloc),
          TEST_CASE_WITH(beside_the_stock_transports_it_is_left_to_them,
                         test_managed))
