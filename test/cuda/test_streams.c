/*
 * Sequences in the order of a CUDA stream. A node sends to itself, and the
 * stream's own copies stand for the application's kernels.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/kinds.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <vkrdma_ucp.h>

#define LENGTH ((size_t)4096)
#define RUNS   2000
#define TAG    0x5e0

static test_node_t node = {"node", TEST_NODE_THREADS};

typedef struct {
    CUstream stream;
    vkrdma_sequence_h sequence;
    ucp_worker_h worker;
    ucp_ep_h ep;
    CUdeviceptr out, in;      /* As the stream reaches the two buffers */
    uint8_t *sent, *received; /* Page-locked: a message for each run */
    int is_vulkan;
} loop_t;

static atomic_int gate_is_open;

static ucs_status_t gate_test(void *arg)
{
    return gate_is_open ? UCS_OK : UCS_INPROGRESS;
}

static loop_t loop_open(const test_memory_t *memory, size_t length)
{
    const vkrdma_operation_t gate = {.start = gate_test, .test = gate_test};
    uint8_t address[TEST_ADDRESS_MAX];
    test_buffer_t *out, *in;
    loop_t loop = {.is_vulkan = (memory == &test_memory_vulkan)};

    test_cuda_start();
    out         = test_alloc(NULL, memory, length);
    in          = test_alloc(NULL, memory, length);
    loop.worker = test_ucp()->worker;
    test_worker_address(loop.worker, address);
    loop.ep = test_ep_create(loop.worker, address);
    test_ok(vkrdma_cuda_open(out->address, length, &loop.out, NULL));
    test_ok(vkrdma_cuda_open(in->address, length, &loop.in, NULL));
    test_cu(cuStreamCreate(&loop.stream, CU_STREAM_NON_BLOCKING));
    test_cu(cuMemHostAlloc((void **)&loop.sent, 2 * LENGTH * RUNS, 0));
    loop.received = loop.sent + (LENGTH * RUNS);
    test_pattern(loop.sent, 2 * LENGTH * RUNS, test_seed());

    gate_is_open = 1;
    test_ok(vkrdma_sequence_create(&loop.sequence));
    test_ok(vkrdma_sequence_wait_stream(loop.sequence, loop.stream));
    test_ok(vkrdma_sequence_start(loop.sequence, &gate));
    test_ok(vkrdma_sequence_wait_operations(loop.sequence));
    test_ok(vkrdma_sequence_start_recv(loop.sequence, loop.worker, NULL,
                                       in->address, length, TAG, UINT64_MAX));
    test_ok(vkrdma_sequence_start_send(loop.sequence, loop.worker, loop.ep,
                                       out->address, length, TAG));
    test_ok(vkrdma_sequence_release_stream(loop.sequence, loop.stream));
    return loop;
}

static void loop_step(const loop_t *loop, size_t run)
{
    test_cu(cuMemcpyAsync(loop->out, (uintptr_t)loop->sent + (run * LENGTH),
                          LENGTH, loop->stream));
    test_ok(vkrdma_sequence_submit(loop->sequence, 1));
    test_cu(cuMemcpyAsync((uintptr_t)loop->received + (run * LENGTH), loop->in,
                          LENGTH, loop->stream));
}

static void loop_drain(const loop_t *loop)
{
    test_eventually(cuStreamQuery(loop->stream) == CUDA_SUCCESS,
                    test_timeout());
}

static void loop_expect(const loop_t *loop, size_t runs)
{
    loop_drain(loop);
    test_ok(vkrdma_sequence_synchronize(loop->sequence, INFINITY));
    test_check(memcmp(loop->sent, loop->received, runs * LENGTH) == 0);
}

static void loop_close(const loop_t *loop)
{
    const ucp_request_param_t param = {0};

    vkrdma_sequence_destroy(loop->sequence);
    loop_drain(loop);
    test_ok(test_worker_wait(loop->worker, ucp_ep_close_nbx(loop->ep, &param)));
    if (loop->is_vulkan) {
        test_ok(vkrdma_cuda_close(loop->out));
        test_ok(vkrdma_cuda_close(loop->in));
    }
    test_cu(cuMemFreeHost(loop->sent));
    test_cu(cuStreamDestroy(loop->stream));
}

static void every_step_is_exact(void)
{
    loop_t loop = loop_open(test_arg(), LENGTH);

    for (size_t run = 0; run < RUNS; ++run) {
        loop_step(&loop, run);
    }
    loop_expect(&loop, RUNS);
    loop_close(&loop);
}

/* The first run is over, and the second is held up before its transfer. */
static loop_t loop_open_held(const test_memory_t *memory, size_t length)
{
    loop_t loop = loop_open(memory, length);

    loop_step(&loop, 0);
    loop_expect(&loop, 1);
    gate_is_open = 0;
    loop_step(&loop, 1);
    return loop;
}

static void the_stream_waits_and_the_host_does_not(void)
{
    loop_t loop = loop_open_held(&test_malloc.memory, LENGTH);

    for (size_t run = 2; run < 50; ++run) {
        loop_step(&loop, run);
    }

    test_status(vkrdma_sequence_synchronize(loop.sequence, 0.1),
                UCS_INPROGRESS);
    test_compare(cuStreamQuery(loop.stream), ==, CUDA_ERROR_NOT_READY);
    gate_is_open = 1;
    loop_expect(&loop, 50);
    loop_close(&loop);
}

static void destroying_releases_the_stream(void)
{
    loop_t loop = loop_open_held(&test_malloc.memory, LENGTH);

    loop_step(&loop, 2);
    loop_close(&loop);
}

static void *open_the_gate_soon(void *arg)
{
    test_sleep(0.3);
    gate_is_open = 1;
    return NULL;
}

static void free_while_held(CUdeviceptr victim)
{
    pthread_t thread;

    test_check(pthread_create(&thread, NULL, open_the_gate_soon, NULL) == 0);
    test_cu(cuMemFree(victim));
    test_check(pthread_join(thread, NULL) == 0);
}

static CUdeviceptr allocate(void)
{
    CUdeviceptr pointer;

    test_cuda_start();
    test_cu(cuMemAlloc(&pointer, 4 * TEST_MIB));
    return pointer;
}

/* The message is large enough for the stream engine to be the fastest. */
static void vulkan_memory_needs_no_idle_driver(void)
{
    CUdeviceptr victim = allocate();
    loop_t loop        = loop_open_held(&test_memory_vulkan, 32 * TEST_MIB);

    free_while_held(victim);
    loop_expect(&loop, 2);
    loop_close(&loop);
}

static void expect_broken_hold(const loop_t *loop)
{
    loop_drain(loop);
    test_status(vkrdma_sequence_synchronize(loop->sequence, INFINITY),
                UCS_ERR_TIMED_OUT);
    test_expect_output(NULL,
                       "ERROR +vk_rdma: .*waited 10 s for CUDA.*synchronize");
    loop_close(loop);
}

static void a_free_that_stops_the_driver_fails_it(void)
{
    CUdeviceptr victim = allocate();
    loop_t loop        = loop_open_held(&test_malloc.memory, LENGTH);

    free_while_held(victim);
    expect_broken_hold(&loop);
}

/* The driver loads a function when it is first asked for. */
static void a_lazy_kernel_that_stops_the_driver_fails_it(void)
{
    static const char ptx[] = ".version 6.0\n.target sm_52\n.address_size 64\n"
                              ".visible .entry first() { ret; }\n"
                              ".visible .entry second() { ret; }\n";
    CUfunction function;
    CUmodule module = NULL;
    loop_t loop;

    test_cuda_need_ours("make copies that nothing watches");
    test_cuda_start();
    if (!test_cuda_is_double()) {
        test_cu(cuModuleLoadData(&module, ptx));
        test_cu(cuModuleGetFunction(&function, module, "first"));
    }

    loop = loop_open_held(&test_malloc.memory, LENGTH);
    if (test_cuda_is_double()) {
        *(atomic_int *)dlsym(RTLD_DEFAULT, "cuda_double_loading") = 1;
    } else {
        test_cu(cuModuleGetFunction(&function, module, "second"));
        test_cu(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, loop.stream, NULL,
                               NULL));
    }

    gate_is_open = 1;
    expect_broken_hold(&loop);
}

static void a_captured_stream_is_refused(void)
{
    loop_t loop = loop_open(&test_malloc.memory, LENGTH);
    CUgraph graph;

    test_cu(cuStreamBeginCapture(loop.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    test_refused(vkrdma_sequence_submit(loop.sequence, 1), UCS_ERR_UNSUPPORTED,
                 "being captured");
    test_cu(cuStreamEndCapture(loop.stream, &graph));
    test_cu(cuGraphDestroy(graph));
    test_status(vkrdma_sequence_synchronize(loop.sequence, INFINITY),
                UCS_ERR_UNSUPPORTED);
    loop_close(&loop);
}

static void submit_after_a_reset(void)
{
    vkrdma_sequence_h sequence;
    CUstream stream;

    test_cuda_start();
    test_cu(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    test_ok(vkrdma_sequence_create(&sequence));
    test_ok(vkrdma_sequence_wait_stream(sequence, stream));
    test_cu(cuDevicePrimaryCtxReset(0));
    test_refused(vkrdma_sequence_submit(sequence, 2), UCS_ERR_IO_ERROR,
                 "was reset");
    test_status(vkrdma_sequence_synchronize(sequence, INFINITY),
                UCS_ERR_IO_ERROR);
    vkrdma_sequence_destroy(sequence);
}

static void a_reset_context_fails_it(void)
{
    static test_node_t fresh = {"fresh"};

    test_run(&fresh, submit_after_a_reset);
}

TEST_MAIN(TEST_CASE_IN_WITH(every_step_is_exact, node, test_malloc.memory),
          TEST_CASE_IN_WITH(every_step_is_exact, node, test_pool.memory),
          TEST_CASE_IN_WITH(every_step_is_exact, node, test_memory_vulkan),
          TEST_CASE_IN(the_stream_waits_and_the_host_does_not, node),
          TEST_CASE_IN(destroying_releases_the_stream, node),
          TEST_CASE_IN(vulkan_memory_needs_no_idle_driver, node),
          TEST_CASE_IN(a_free_that_stops_the_driver_fails_it, node),
          TEST_CASE_IN(a_lazy_kernel_that_stops_the_driver_fails_it, node),
          TEST_CASE_IN(a_captured_stream_is_refused, node),
          TEST_CASE(a_reset_context_fails_it))
