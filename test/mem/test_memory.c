/*
 * vkrdma.h: allocation, queries, names, and what each refuses.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/fixture.h"

#include <stdlib.h>
#include <string.h>

#define ALL_MEM_FIELDS ((VKRDMA_MEM_ATTR_FIELD_ENGINES << 1) - 1)
#define ALL_GPU_FIELDS ((VKRDMA_GPU_ATTR_FIELD_IS_DEFAULT << 1) - 1)
#define UNTOUCHED      ((void *)0x5151)

/* The library needs no module. */
static test_node_t node = {.name = "node", .flags = TEST_NODE_NO_PLUGIN};

static vkrdma_mem_attr_t query(const void *address)
{
    vkrdma_mem_attr_t attr = {.field_mask = ALL_MEM_FIELDS};

    test_ok(vkrdma_query(address, &attr));
    return attr;
}

static vkrdma_gpu_attr_t gpu_at(unsigned index)
{
    vkrdma_gpu_attr_t attr = {.field_mask = ALL_GPU_FIELDS};

    test_ok(vkrdma_gpu_query(index, &attr));
    return attr;
}

static void an_allocation_describes_itself(void)
{
    static const size_t sizes[] = {1, 4097, 2 * TEST_MIB, (3 * TEST_MIB) + 1};
    vkrdma_mem_attr_t attr;
    char *address;

    for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
        address = test_alloc(NULL, &test_memory_vulkan, sizes[i])->address;
        attr    = query(address + sizes[i] - 1);
        test_compare(attr.kind, ==, VKRDMA_KIND_VULKAN);
        test_compare(attr.base, ==, address);
        test_compare(attr.length, ==, sizes[i]);
        test_compare(attr.peer_route, ==, VKRDMA_PEER_ROUTE_FD);
        test_check(attr.engines & VKRDMA_BIT(VKRDMA_ENGINE_QUEUE));
        test_compare((uintptr_t)address % 16, ==, 0);
    }
}

static void each_better_route_has_its_refusal(void)
{
    vkrdma_mem_attr_t attr = query(
            test_alloc(NULL, &test_memory_vulkan, 8)->address);

    for (unsigned route = 0; route < VKRDMA_ROUTE_MAX; ++route) {
        test_compare(attr.refusals[route] != NULL, ==, route < attr.route);
    }
}

static void other_addresses_are_the_hosts(void)
{
    vkrdma_mem_attr_t attr = query(&node);

    test_compare(attr.kind, ==, VKRDMA_KIND_HOST);
    test_compare(attr.base, ==, NULL);
    test_compare(attr.length, ==, 0);
}

static void a_query_fills_only_what_is_asked(void)
{
    vkrdma_mem_attr_t attr, wanted;

    memset(&attr, 0x5a, sizeof(attr));
    attr.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND;
    memcpy(&wanted, &attr, sizeof(attr));
    wanted.kind = VKRDMA_KIND_VULKAN;

    test_ok(vkrdma_query(test_alloc(NULL, &test_memory_vulkan, 8)->address,
                         &attr));
    test_check(!memcmp((char *)&attr, (char *)&wanted, sizeof(attr)));
}

static void small_allocations_do_not_overlap(void)
{
    test_buffer_t *buffers[300];
    unsigned fds = test_count_fds(NULL);

    for (size_t i = 0; i < TEST_COUNT(buffers); ++i) {
        buffers[i] = test_alloc(NULL, &test_memory_vulkan, 1 + (i * 37));
        test_fill(test_whole(buffers[i]), i);
    }

    /* They share blocks, and so they share fds */
    test_compare(test_count_fds(NULL), <, fds + 40);
    for (size_t i = 0; i < TEST_COUNT(buffers); ++i) {
        test_verify(test_whole(buffers[i]), i);
    }
}

static void memory_comes_from_the_gpu_that_is_asked_for(void)
{
    vkrdma_alloc_params_t params = {.field_mask = VKRDMA_ALLOC_FIELD_GPU,
                                    .length     = 100};
    vkrdma_mem_attr_t usual      = query(
                 test_alloc(NULL, &test_memory_vulkan, 8)->address);
    unsigned count, defaults = 0;
    vkrdma_gpu_attr_t gpu;
    void *address;

    test_ok(vkrdma_gpu_count(&count));
    for (params.gpu = 0; params.gpu < count; ++params.gpu) {
        gpu = gpu_at(params.gpu);
        defaults += gpu.is_default;
        test_compare(gpu.is_default, ==,
                     !memcmp(gpu.uuid, usual.gpu_uuid, VKRDMA_UUID_SIZE));
        test_check((strlen(gpu.pci) == 0) || (strlen(gpu.pci) == 12));

        test_ok(vkrdma_alloc_with(&params, &address));
        test_check(
                !memcmp(query(address).gpu_uuid, gpu.uuid, VKRDMA_UUID_SIZE));
        test_check(!strcmp(query(address).gpu_name, gpu.name));
        test_ok(vkrdma_free(address));
    }

    test_compare(defaults, ==, 1);
    test_refused(vkrdma_alloc_with(&params, &address), UCS_ERR_NO_DEVICE,
                 "GPU");
    test_refused(vkrdma_gpu_query(count, &gpu), UCS_ERR_NO_DEVICE, "GPU");
}

static void a_required_route_is_given_or_refused(void)
{
    vkrdma_alloc_params_t params = {.field_mask = VKRDMA_ALLOC_FIELD_ROUTES,
                                    .length     = 100};
    vkrdma_route_t best =
            query(test_alloc(NULL, &test_memory_vulkan, 8)->address).route;
    void *address = UNTOUCHED;

    for (vkrdma_route_t route = 0; route < best; ++route) {
        params.routes = VKRDMA_BIT(route);
        test_refused(vkrdma_alloc_with(&params, &address), UCS_ERR_UNSUPPORTED,
                     "route");
        test_compare(address, ==, UNTOUCHED);
    }

    params.routes = VKRDMA_BIT(best);
    test_ok(vkrdma_alloc_with(&params, &address));
    test_compare(query(address).route, ==, best);
    test_ok(vkrdma_free(address));
}

static void impossible_sizes_are_refused(void)
{
    static const size_t sizes[] = {(size_t)1 << 50, SIZE_MAX / 2,
                                   SIZE_MAX - 4095, SIZE_MAX};
    void *address               = UNTOUCHED;

    test_refused(vkrdma_alloc(0, &address), UCS_ERR_INVALID_PARAM, "length");
    for (size_t i = 0; i < TEST_COUNT(sizes); ++i) {
        test_refused(vkrdma_alloc(sizes[i], &address), UCS_ERR_EXCEEDS_LIMIT,
                     "largest|at most|limit");
    }

    test_compare(address, ==, UNTOUCHED);
}

static void missing_arguments_are_named(void)
{
    vkrdma_alloc_params_t params = {.length = 1};
    void *address;

    test_refused(vkrdma_alloc(1, NULL), UCS_ERR_INVALID_PARAM, "address_p");
    test_refused(vkrdma_alloc_with(NULL, &address), UCS_ERR_INVALID_PARAM,
                 "params");
    test_refused(vkrdma_alloc_with(&params, NULL), UCS_ERR_INVALID_PARAM,
                 "address_p");
    test_refused(vkrdma_query(&params, NULL), UCS_ERR_INVALID_PARAM, "attr");
    test_refused(vkrdma_gpu_count(NULL), UCS_ERR_INVALID_PARAM, "count_p");
    test_refused(vkrdma_gpu_query(0, NULL), UCS_ERR_INVALID_PARAM, "attr");
    test_refused(vkrdma_counter_read(TEST_COUNTER_LAST, NULL, NULL),
                 UCS_ERR_INVALID_PARAM, "counter");
    test_ok(vkrdma_counter_read(VKRDMA_COUNTER_PEER, NULL, NULL));
}

static void only_the_start_of_an_allocation_is_freed(void)
{
    test_buffer_t *buffer = test_alloc(NULL, &test_memory_vulkan, 1000);
    char *address         = buffer->address;

    test_fill(test_whole(buffer), 1);
    test_ok(vkrdma_free(NULL));
    test_refused(vkrdma_free(&node), UCS_ERR_INVALID_ADDR, "0x");
    test_refused(vkrdma_free(address + 16), UCS_ERR_INVALID_ADDR, "0x");
    test_refused(vkrdma_deregister(&node), UCS_ERR_INVALID_ADDR, "0x");
    test_refused(vkrdma_deregister(address), UCS_ERR_INVALID_PARAM,
                 "vkrdma_free");
    test_verify(test_whole(buffer), 1);
}

static void a_freed_address_is_not_taken_for_the_hosts(void)
{
    vkrdma_mem_attr_t attr = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};
    void *address;

    test_ok(vkrdma_alloc(1000, &address));
    test_ok(vkrdma_free(address));
    test_refused(vkrdma_free(address), UCS_ERR_INVALID_ADDR, "0x");
    test_refused(vkrdma_query(address, &attr), UCS_ERR_INVALID_ADDR, "freed");
}

#define CHECK_NAMES(_function, _last, _name) \
    ({ \
        for (unsigned _i = 0; _i <= (_last); ++_i) { \
            for (unsigned _j = _i + 1; _j <= (_last) + 1; ++_j) { \
                test_check(strcmp(_function(_i), _function(_j)) != 0); \
            } \
        } \
        test_check(!strcmp(_function(_last), _name)); \
        test_check(!strcmp(_function((_last) + 1), "unknown")); \
        test_check(!strcmp(_function(-1), "unknown")); \
    })

static void every_value_has_a_name_of_its_own(void)
{
    CHECK_NAMES(vkrdma_kind_name, VKRDMA_KIND_CUDA_ARRAY, "cuda-array");
    CHECK_NAMES(vkrdma_route_name, VKRDMA_ROUTE_STAGED, "staged");
    CHECK_NAMES(vkrdma_peer_route_name, VKRDMA_PEER_ROUTE_CUDA_POOL,
                "cuda-pool");
    CHECK_NAMES(vkrdma_engine_name, VKRDMA_ENGINE_SHADER, "shader");
    CHECK_NAMES(vkrdma_counter_name, VKRDMA_COUNTER_HOST_REDUCE, "host-reduce");
    test_check(!strcmp(vkrdma_version(), PACKAGE_VERSION));
}

TEST_MAIN(TEST_CASE_IN(an_allocation_describes_itself, node),
          TEST_CASE_IN(each_better_route_has_its_refusal, node),
          TEST_CASE_IN(other_addresses_are_the_hosts, node),
          TEST_CASE_IN(a_query_fills_only_what_is_asked, node),
          TEST_CASE_IN(small_allocations_do_not_overlap, node),
          TEST_CASE_IN(memory_comes_from_the_gpu_that_is_asked_for, node),
          TEST_CASE_IN(a_required_route_is_given_or_refused, node),
          TEST_CASE_IN(impossible_sizes_are_refused, node),
          TEST_CASE_IN(missing_arguments_are_named, node),
          TEST_CASE_IN(only_the_start_of_an_allocation_is_freed, node),
          TEST_CASE_IN(a_freed_address_is_not_taken_for_the_hosts, node),
          TEST_CASE_IN(every_value_has_a_name_of_its_own, node))
