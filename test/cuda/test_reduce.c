/*
 * Reductions by the stream's kernels, and those that it leaves to the host.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/domain.h"
#include "common/reduction.h"
#include "copy/reduce.h"
#include "cuda/arrays.h"
#include "doubles/faults/faults.h"
#include "share/remote.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE   TEST_CUDA_PAGE
#define MALLOC (&test_malloc.memory)
#define STREAM "UCX_VK_RDMA_ENGINES=stream"

#define SUM_OF_FLOATS VKRDMA_TYPE_FLOAT, VKRDMA_OPERATOR_SUM

#define CHAIN 4 /* Inputs, and outputs */

static test_node_t any    = {.name = "any"};
static test_node_t stream = {.name = "stream", .env = {STREAM}};
static test_node_t owner  = {.name = "owner"};
static test_node_t fresh  = {.name = "fresh", .env = {STREAM}};
static test_node_t no_jit = {.name = "no_jit",
                             .env  = {"CUDA_DISABLE_PTX_JIT=1",
                                      "CUDA_CACHE_DISABLE=1",
                                      "UCX_LOG_LEVEL=diag"}};

static test_counters_t mark;

static void count_from_here(void)
{
    mark = test_counters(NULL, NULL);
}

static uint64_t counted(vkrdma_counter_t counter)
{
    return test_counters_since(NULL, NULL, &mark).bytes[counter];
}

static void expect_kernels(size_t bytes)
{
    test_compare(counted(VKRDMA_COUNTER_REDUCE), ==, bytes);
    test_compare(counted(VKRDMA_COUNTER_HOST_REDUCE), ==, 0);
    test_compare(counted(VKRDMA_COUNTER_STREAM), >=, bytes);
}

static void expect_host(size_t bytes)
{
    test_compare(counted(VKRDMA_COUNTER_HOST_REDUCE), ==, bytes);
}

static int has_kernel(void *at, vkrdma_type_t type, vkrdma_operator_t operation)
{
    count_from_here();
    test_ok(vkrdma_reduce(at, at, at, 1, type, operation));
    return counted(VKRDMA_COUNTER_HOST_REDUCE) == 0;
}

/* On a loaded machine, the first reductions of a kind may go to the host. */
static void load_kernel(vkrdma_type_t type, vkrdma_operator_t operation)
{
    test_buffer_t *buffer = test_alloc(NULL, MALLOC, 16);

    test_eventually(has_kernel(buffer->address, type, operation), 20);
    test_free(buffer);
    count_from_here();
}

static test_range_t
new_range(const test_memory_t *memory, size_t offset, size_t length)
{
    return test_range(test_alloc(NULL, memory, offset + length + TEST_GUARD),
                      offset, length);
}

static void every_type_and_operator_is_exact(void)
{
    for (vkrdma_type_t type = 0; type < TEST_TYPES; ++type) {
        for (vkrdma_operator_t op = 0; op < TEST_OPERATORS; ++op) {
            if (test_type_takes(type, op)) {
                load_kernel(type, op);
            }
        }
    }

    expect_kernels(test_reduce_every_way(test_arg()));
}

/* The three ranges are equally far from a vector's start. */
static void heads_and_tails_are_exact(void)
{
    static const vkrdma_type_t types[] = {VKRDMA_TYPE_INT8,
                                          VKRDMA_TYPE_UINT16,
                                          VKRDMA_TYPE_FLOAT,
                                          VKRDMA_TYPE_INT64,
                                          VKRDMA_TYPE_FLOAT_COMPLEX,
                                          VKRDMA_TYPE_DOUBLE_COMPLEX};
    const test_buffer_t *buffer        = test_alloc(NULL, MALLOC, PAGE);
    size_t size, total;

    for (size_t i = 0; i < TEST_COUNT(types); ++i) {
        load_kernel(types[i], VKRDMA_OPERATOR_PROD);
        size  = test_type_size(types[i]);
        total = 0;
        for (size_t at = 0; at < 16; at += test_type_alignment(types[i])) {
            for (size_t length = size; length <= 48; length += size) {
                test_reduce(test_range(buffer, 1024 + at, length),
                            test_range(buffer, 2048 + at, length),
                            test_range(buffer, 3088 + at, length), types[i],
                            VKRDMA_OPERATOR_PROD);
                total += length;
            }
        }
        expect_kernels(total);
    }
}

/* Long enough to be worth a context switch */
static void a_kernel_reaches(void)
{
    const size_t length = PAGE + 20;
    test_range_t a      = new_range(test_arg(), 516, length);
    test_range_t b      = new_range(test_arg(), 260, length);
    test_range_t c      = new_range(MALLOC, 512, length);

    load_kernel(SUM_OF_FLOATS);
    test_reduce(a, a, b, SUM_OF_FLOATS);
    test_reduce(b, c, b, SUM_OF_FLOATS);
    expect_kernels(2 * length);
}

/* Both lengths give each thread more than one turn. */
static void long_ranges_are_exact(void)
{
    const size_t vectors = (65 * TEST_MIB) + 8, bytes = (5 * TEST_MIB) + 1;
    test_range_t a = new_range(MALLOC, 264, vectors);
    test_range_t b = new_range(MALLOC, 264, vectors);

    load_kernel(VKRDMA_TYPE_INT8, VKRDMA_OPERATOR_SUM);
    load_kernel(VKRDMA_TYPE_INT64, VKRDMA_OPERATOR_SUM);
    test_reduce(b, a, b, VKRDMA_TYPE_INT64, VKRDMA_OPERATOR_SUM);
    a = test_range(a.buffer, 257, bytes);
    test_reduce(a, a, test_range(b.buffer, 258, bytes), VKRDMA_TYPE_INT8,
                VKRDMA_OPERATOR_SUM);
    expect_kernels(vectors + bytes);
}

/* The CPU makes the one element at each seam. */
static void an_element_may_lie_in_two_handles(void)
{
    const test_memory_t *memory = &test_many_handles.memory;
    test_range_t a              = new_range(memory, PAGE - 1000, 4096);
    test_range_t b              = new_range(memory, PAGE - 2008, 4096);

    load_kernel(VKRDMA_TYPE_DOUBLE_COMPLEX, VKRDMA_OPERATOR_PROD);
    test_reduce(a, a, b, VKRDMA_TYPE_DOUBLE_COMPLEX, VKRDMA_OPERATOR_PROD);
    expect_kernels(4096 - (2 * 16));
}

static void write_floats(test_range_t range, float *values, uint64_t seed)
{
    test_fill(range, 1);
    test_elements(values, range.length / sizeof(float), VKRDMA_TYPE_FLOAT,
                  seed);
    range.buffer->memory->write(range.buffer, range.offset, values,
                                range.length);
}

static void expect_bytes(test_range_t range, const void *expected)
{
    void *got = malloc(range.length);

    range.buffer->memory->read(range.buffer, range.offset, got, range.length);
    test_check(memcmp(got, expected, range.length) == 0);
    free(got);
}

static void note_end(void *status_p, void *unused, ucs_status_t status)
{
    *(ucs_status_t *)status_p = status;
}

/* No step may have been waited for by the time that the last is posted. */
static void run_chain(const vkrdma_reduction_t *chain)
{
    const size_t steps  = chain->input_count + chain->output_count - 2;
    ucs_status_t status = UCS_INPROGRESS;
    vkrdma_copier_params_t params = {&status};
    vkrdma_copier_t copier;

    vkrdma_copier_init(&copier, note_end);
    count_from_here();
    test_status(vkrdma_reduction_start(&copier, chain, &params),
                UCS_INPROGRESS);
    test_compare(vkrdma_dispatch_backlog(&copier.dispatcher), ==,
                 steps * chain->length);
    while (status == UCS_INPROGRESS) {
        vkrdma_copier_progress(&copier);
    }

    test_ok(status);
    expect_kernels((chain->input_count - 1) * chain->length);
    test_compare(counted(VKRDMA_COUNTER_STREAM), ==, steps * chain->length);
    vkrdma_copier_cleanup(&copier);
}

/* Seams cut the first step into pieces, which take both streams. */
static void a_chain_is_launched_at_once_and_in_order(void)
{
    const size_t length = 3 * TEST_MIB;
    float *sum = malloc(length), *values = malloc(length);
    vkrdma_place_t places[2 * CHAIN];
    test_range_t ranges[2 * CHAIN];

    load_kernel(SUM_OF_FLOATS);
    for (size_t i = 0; i < TEST_COUNT(ranges); ++i) {
        ranges[i] = new_range(test_arg(), 256 + (i * 192 * TEST_KIB), length);
        places[i] = vkrdma_place_local(test_address(ranges[i]));
        write_floats(ranges[i], (i == 0) ? sum : values, i);
        if ((i > 0) && (i < CHAIN)) {
            test_ok(vkrdma_reduce(sum, sum, values, length / sizeof(float),
                                  SUM_OF_FLOATS));
        }
    }

    /* The last output overwrites the last input. */
    ranges[TEST_COUNT(ranges) - 1] = ranges[CHAIN - 1];
    places[TEST_COUNT(ranges) - 1] = places[CHAIN - 1];
    run_chain(&(vkrdma_reduction_t){{SUM_OF_FLOATS},
                                    length,
                                    places,
                                    &places[CHAIN],
                                    CHAIN,
                                    CHAIN});
    for (size_t i = CHAIN; i < TEST_COUNT(ranges); ++i) {
        expect_bytes(ranges[i], sum);
    }

    free(values);
    free(sum);
}

/* Ours gets pattern 1 ^ pattern 2 ^ pattern 1, and so then does the peer's. */
static void reduce_with_a_peer(void *arg)
{
    const test_ticket_t *ticket = arg;
    test_range_t ours           = test_filled(NULL, MALLOC, ticket->length, 2);
    vkrdma_place_t places[3];
    vkrdma_remote_t remote;

    load_kernel(VKRDMA_TYPE_UINT8, VKRDMA_OPERATOR_BXOR);
    test_ok(vkrdma_remote_open(ticket->key, &remote));
    places[0] = places[2] = (vkrdma_place_t){&remote.super, ticket->address};
    places[1]             = vkrdma_place_local(test_address(ours));
    run_chain(&(vkrdma_reduction_t){{VKRDMA_TYPE_UINT8, VKRDMA_OPERATOR_BXOR},
                                    ticket->length,
                                    places,
                                    &places[1],
                                    3,
                                    2});
    vkrdma_remote_close(&remote);
    test_verify(ours, 2);
}

static void a_kernel_reaches_a_peers(void)
{
    test_range_t theirs;
    test_ticket_t ticket;

    test_cuda_need_ours("issue the keys");
    theirs = test_filled(&owner, test_arg(), PAGE, 1);
    ticket = test_ticket_issue(TEST_DOMAIN_PEER, theirs);
    TEST_CALL(&stream, reduce_with_a_peer, &ticket);
    test_verify(theirs, 2);
    test_ticket_withdraw(&ticket);
}

static void arrays_and_odd_addresses_go_to_the_host(void)
{
    test_buffer_t *array = test_alloc(NULL, &test_flat.memory,
                                      test_layout_size(&test_flat));
    test_range_t a       = new_range(MALLOC, 512, array->size);
    test_range_t b       = new_range(MALLOC, 514, array->size);

    load_kernel(SUM_OF_FLOATS);
    test_reduce(a, a, test_whole(array), SUM_OF_FLOATS);
    test_reduce(a, a, b, SUM_OF_FLOATS);
    expect_host(2 * array->size);
}

static void protected_memory_gets_no_kernel(void)
{
    test_range_t range = test_filled(NULL, &test_vmm.memory, PAGE, 1);
    char *vmm          = test_address(range),
         *plain        = test_alloc(NULL, MALLOC, 4)->address;

    load_kernel(SUM_OF_FLOATS);
    test_cuda_protect((uintptr_t)vmm, PAGE, CU_MEM_ACCESS_FLAGS_PROT_READ);
    test_ok(vkrdma_reduce(plain, vmm, vmm, 1, SUM_OF_FLOATS));
    expect_kernels(4);

    test_status(vkrdma_reduce(vmm, plain, plain, 1, SUM_OF_FLOATS),
                UCS_ERR_INVALID_ADDR);
    test_compare(test_claim_output(NULL, "ERROR +vk_rdma: .*cuMemSetAccess"),
                 ==, 1);
    test_claim_output(NULL, "ERROR +vk_rdma: no engine");
    test_cu(cuCtxSynchronize());
    test_verify(range, 1);
}

static void need_the_double(void)
{
    if (!test_cuda_is_double()) {
        test_skip("only the double can stage this");
    }
}

/* A real driver need not survive the copy that is tried instead. */
static void nor_does_memory_that_is_protected_later(void)
{
    test_range_t range;
    void *vmm;

    need_the_double();
    range = new_range(&test_vmm.memory, 256, 4096);
    vmm   = test_address(range);
    load_kernel(SUM_OF_FLOATS);
    test_check(has_kernel(vmm, SUM_OF_FLOATS));
    test_cuda_protect((uintptr_t)range.buffer->address, PAGE,
                      CU_MEM_ACCESS_FLAGS_PROT_READ);
    test_check(vkrdma_reduce(vmm, vmm, vmm, 1, SUM_OF_FLOATS) != UCS_OK);
    test_compare(test_claim_output(NULL, "ERROR +vk_rdma: "), >, 0);
    expect_host(sizeof(float));
}

/* The application's VMM memory is open to its own GPU alone. */
static void reduce_across_gpus(void)
{
    test_range_t near = new_range(MALLOC, 256, 4096), far, closed;

    load_kernel(SUM_OF_FLOATS);
    setenv("TEST_CUDA_DEVICE", "1", 1);
    far    = new_range(MALLOC, 256, 4096);
    closed = new_range(&test_vmm.memory, 256, 4096);
    test_reduce(near, near, far, SUM_OF_FLOATS);
    expect_kernels(4096);
    test_reduce(near, near, closed, SUM_OF_FLOATS);
    expect_host(4096);
}

static void in_a_fresh_node(void (*function)(void))
{
    test_node_stop(&fresh);
    test_run(&fresh, function);
    test_node_stop(&fresh);
}

static void another_gpus_memory_needs_access(void)
{
    need_the_double();
    in_a_fresh_node(reduce_across_gpus);
}

static void reduce_around_resets(void)
{
    test_range_t a, b;

    for (unsigned round = 0; round < 3; ++round) {
        a = new_range(MALLOC, 256, 4096);
        b = new_range(MALLOC, 256, 4096);
        load_kernel(SUM_OF_FLOATS);
        test_reduce(a, a, b, SUM_OF_FLOATS);
        expect_kernels(4096);
        test_free_all();
        test_cu(cuDevicePrimaryCtxReset(0));
    }
}

static void a_device_reset_is_survived(void)
{
    test_cuda_need_ours("keep streams that the reset has destroyed");
    in_a_fresh_node(reduce_around_resets);
}

static void with_no_compiler_the_host_reduces(void)
{
    test_range_t a = new_range(MALLOC, 256, 4096);
    test_range_t b = new_range(MALLOC, 256, 4096);

    count_from_here();
    for (vkrdma_operator_t op = 0; op <= VKRDMA_OPERATOR_BXOR; ++op) {
        test_reduce(a, a, b, VKRDMA_TYPE_INT32, op);
        test_sleep(0.05);
    }

    expect_host((size_t)4096 * (VKRDMA_OPERATOR_BXOR + 1));
    test_expect_output(NULL, "DIAG +vk_rdma: .*cannot compile PTX");
}

static CUstream begin_capture(unsigned flags)
{
    CUstream stream;

    test_cu(cuStreamCreate(&stream, flags));
    test_cu(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return stream;
}

static void reduce_during_captures(void)
{
    void *address   = test_alloc(NULL, MALLOC, 16)->address;
    CUstream stream = begin_capture(CU_STREAM_DEFAULT);
    CUgraph graph;

    test_check(!has_kernel(address, SUM_OF_FLOATS));
    test_cu(cuStreamEndCapture(stream, &graph));
    test_cu(cuGraphDestroy(graph));

    load_kernel(SUM_OF_FLOATS);
    stream = begin_capture(CU_STREAM_NON_BLOCKING);
    test_check(has_kernel(address, SUM_OF_FLOATS));
    test_cu(cuStreamEndCapture(stream, &graph));
    test_cu(cuGraphDestroy(graph));

    stream = begin_capture(CU_STREAM_NON_BLOCKING);
    test_check(!has_kernel(address, VKRDMA_TYPE_INT32, VKRDMA_OPERATOR_SUM));
    test_check(cuStreamEndCapture(stream, &graph) ==
               CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    test_expect_output(NULL, "ERROR +vk_rdma: .*before the capture begins");
}

static void a_capture_is_spared_or_the_cure_is_named(void)
{
    in_a_fresh_node(reduce_during_captures);
}

/* Start a kernel that runs until *flag is set, or for that many seconds. */
static void start_waiting_kernel(volatile int *flag, double seconds)
{
    static const char text[] =
            ".version 6.0\n.target sm_50\n.address_size 64\n"
            ".visible .entry spin(.param .u64 flag, .param .u64 ns) {\n"
            ".reg .u64 a, end, now; .reg .u32 v; .reg .pred p;\n"
            "ld.param.u64 a, [flag]; ld.param.u64 end, [ns];\n"
            "mov.u64 now, %globaltimer; add.u64 end, end, now;\n"
            "again: ld.volatile.u32 v, [a]; mov.u64 now, %globaltimer;\n"
            "setp.eq.u32 p, v, 0; setp.lt.and.u64 p, now, end, p;\n"
            "@p bra again; ret; }\n";
    uint64_t ns       = (uint64_t)(seconds * 1e9);
    void *arguments[] = {(void *)&flag, &ns};
    CUfunction function;
    CUmodule module;
    CUstream own;

    *flag = 0;
    test_cu(cuModuleLoadData(&module, text));
    test_cu(cuModuleGetFunction(&function, module, "spin"));
    test_cu(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
    test_cu(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, own, arguments,
                           NULL));
}

static void reduce_beside_a_waiting_kernel(void)
{
    _Atomic double *end = dlsym(RTLD_DEFAULT, "cuda_double_kernel_end");
    volatile int *flag  = test_alloc(NULL, &test_pinned.memory, 4)->address;
    float *address      = test_alloc(NULL, MALLOC, 4)->address;
    const double limit  = 10;
    float value         = 1;
    double start;

    /* The streams and the bounce buffer are made first. */
    test_ok(vkrdma_memcpy(address, &value, sizeof(value)));
    start = test_now();
    if (end != NULL) {
        *end = start + limit;
    } else {
        start_waiting_kernel(flag, limit);
    }

    for (unsigned round = 0; round < 3; ++round) {
        has_kernel(address, SUM_OF_FLOATS);
    }

    test_ok(vkrdma_memcpy(&value, address, sizeof(value)));
    test_check(value == 8);
    test_check((test_now() - start) < (limit / 2));
    *flag = 1;
    if (end != NULL) {
        *end = 0;
    }

    test_eventually(has_kernel(address, SUM_OF_FLOATS), 20);
}

static void loading_waits_for_no_kernel(void)
{
    in_a_fresh_node(reduce_beside_a_waiting_kernel);
}

/* A reduction is exact, or else fails with a message, and the next is exact. */
static void reduce_with_a_fault(void *path_p)
{
    faults_t *driver    = dlsym(RTLD_DEFAULT, "faults");
    test_range_t a      = test_filled(NULL, &test_vmm.memory, 4096, 1);
    test_range_t b      = new_range(MALLOC, 256, 4096);
    ucs_status_t status = UCS_OK;
    unsigned messages;

    /* A driver that fails as it starts is not used at all. */
    test_fill(b, 2);
    test_ok(vkrdma_memcpy(test_address(b), &status, 1));
    driver->fail_path = *(unsigned *)path_p;
    status = vkrdma_reduce(test_address(b), test_address(a), test_address(a),
                           4096, VKRDMA_TYPE_UINT8, VKRDMA_OPERATOR_BOR);
    driver->fail_path = 0;
    messages          = test_claim_output(NULL, "UCX +(ERROR|WARN) +vk_rdma: ");
    if (status == UCS_OK) {
        test_verify(b, 1);
    } else {
        test_check((driver->failed_call != NULL) && (messages > 0));
    }

    test_reduce(b, a, b, VKRDMA_TYPE_UINT8, VKRDMA_OPERATOR_BOR);
    *(unsigned *)path_p = (driver->failed_call != NULL);
}

static void each_driver_call_fails_in_turn(void)
{
    unsigned path = 0, failed;

    need_the_double();
    do {
        test_context("path %u", failed = ++path);
        TEST_CALL(&fresh, reduce_with_a_fault, &failed);
        test_node_stop(&fresh);
    } while (failed);

    printf("# %u paths failed\n", path - 1);
    test_compare(path, >, 10);
}

/* A kind starts with its memory. */
TEST_MAIN(TEST_CASE_IN_WITH(every_type_and_operator_is_exact, any, test_malloc),
          TEST_CASE_IN_WITH(every_type_and_operator_is_exact, any, test_pool),
          TEST_CASE_IN_WITH(every_type_and_operator_is_exact, any, test_vmm),
          TEST_CASE_IN_WITH(every_type_and_operator_is_exact, any,
                            test_managed),
          TEST_CASE_IN(heads_and_tails_are_exact, any),
          TEST_CASE_IN_WITH(a_kernel_reaches, stream, test_shared_pool),
          TEST_CASE_IN_WITH(a_kernel_reaches, stream, test_shared_vmm),
          TEST_CASE_IN_WITH(a_kernel_reaches, stream, test_external),
          TEST_CASE_IN_WITH(a_kernel_reaches, stream, test_memory_vulkan),
          TEST_CASE_IN_WITH(a_kernel_reaches, stream, test_memory_vk_dedicated),
          TEST_CASE_WITH(a_kernel_reaches_a_peers, test_malloc),
          TEST_CASE_WITH(a_kernel_reaches_a_peers, test_shared_pool),
          TEST_CASE_WITH(a_kernel_reaches_a_peers, test_shared_vmm),
          TEST_CASE_WITH(a_kernel_reaches_a_peers, test_memory_vulkan),
          TEST_CASE_IN(long_ranges_are_exact, any),
          TEST_CASE_IN(an_element_may_lie_in_two_handles, stream),
          TEST_CASE_IN_WITH(a_chain_is_launched_at_once_and_in_order, any,
                            test_malloc),
          TEST_CASE_IN_WITH(a_chain_is_launched_at_once_and_in_order, stream,
                            test_many_handles),
          TEST_CASE_IN_WITH(a_chain_is_launched_at_once_and_in_order, stream,
                            test_memory_vulkan),
          TEST_CASE_IN(arrays_and_odd_addresses_go_to_the_host, any),
          TEST_CASE_IN(protected_memory_gets_no_kernel, any),
          TEST_CASE_IN(nor_does_memory_that_is_protected_later, any),
          TEST_CASE_IN(with_no_compiler_the_host_reduces, no_jit),
          TEST_CASE(another_gpus_memory_needs_access),
          TEST_CASE(a_device_reset_is_survived),
          TEST_CASE(a_capture_is_spared_or_the_cure_is_named),
          TEST_CASE(loading_waits_for_no_kernel),
          TEST_CASE(each_driver_call_fails_in_turn))
