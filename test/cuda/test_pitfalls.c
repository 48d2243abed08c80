/*
 * The faults that users of other CUDA-aware libraries have met.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/region.h"
#include "cuda/kinds.h"

#include <ucs/memory/memtype_cache.h>

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAGE TEST_CUDA_PAGE

static test_node_t alice = {.name = "alice"};
static test_node_t bob   = {.name = "bob"};
static test_node_t fresh = {.name = "fresh"};

static const CUmemAllocationProp shareable = {
        .requestedHandleTypes = TEST_CUDA_FD,
};

static void expect_zero_copy(test_op_t op, test_range_t src, test_range_t dst)
{
    test_counters_t moved = test_transfer(op, src, dst);

    test_cuda_expect_direct(&moved, src.length);
}

static void a_transfer_across_seams_is_exact(void)
{
    test_buffer_t *a = test_alloc(&alice, &test_many_handles.memory, 4 * PAGE);
    test_buffer_t *b = test_alloc(&bob, &test_many_handles.memory, 4 * PAGE);
    test_op_t op;

    /* The first key and registration end before the seam. */
    expect_zero_copy(TEST_OP_TAG, test_range(a, 0, PAGE),
                     test_range(b, 0, PAGE));
    expect_zero_copy(TEST_OP_TAG, test_range(a, PAGE - 3, (2 * PAGE) + 7),
                     test_range(b, 5, (2 * PAGE) + 7));
    for (op = TEST_OP_TAG; op < TEST_OP_LAST; ++op) {
        test_transfer(op, test_range(a, PAGE - 5, 11),
                      test_range(b, (3 * PAGE) - 1, 11));
    }
}

static void drop_last_page(void *address_p)
{
    char *base = *(char **)address_p;
    char bytes[2];

    test_cu(cuMemUnmap((uintptr_t)base + (2 * PAGE), PAGE));
    test_refused(vkrdma_memcpy(bytes, base + (2 * PAGE) - 1, sizeof(bytes)),
                 UCS_ERR_OUT_OF_RANGE, "end");
}

static void add_last_page(void *address_p)
{
    test_cuda_map(*(CUdeviceptr *)address_p + (2 * PAGE), PAGE, shareable);
}

static void a_range_shrinks_and_grows(void)
{
    test_buffer_t *a = test_alloc(&alice, &test_many_handles.memory, 3 * PAGE);
    test_buffer_t *b = test_alloc(&bob, &test_malloc.memory, 3 * PAGE);

    expect_zero_copy(TEST_OP_TAG, test_whole(a), test_whole(b));
    TEST_CALL(&alice, drop_last_page, &a->address);
    expect_zero_copy(TEST_OP_TAG, test_range(a, 9, PAGE),
                     test_range(b, 0, PAGE));
    TEST_CALL(&alice, add_last_page, &a->address);
    expect_zero_copy(TEST_OP_TAG, test_whole(a), test_whole(b));
}

static void count_region(vkrdma_region_t *region, void *count_p)
{
    ++*(unsigned *)count_p;
}

/* A NIC's registration of both pages must be gone before the next is made. The
 * module asks for this check beside a NIC, as in cuda/nic. */
static void an_unmap_is_seen_at_the_next_use_of_a_neighbour(void)
{
    char *base = test_alloc(NULL, &test_many_handles.memory, 3 * PAGE)->address;
    unsigned before = 0, after = 0;
    vkrdma_region_t *neighbour;
    char bytes[2];

    test_ok(vkrdma_memcpy(bytes, base + (2 * PAGE) - 1, sizeof(bytes)));
    test_ok(vkrdma_memcpy(bytes, base + PAGE, 1));
    vkrdma_region_foreach(base + (2 * PAGE), PAGE, count_region, &before);

    test_cu(cuMemUnmap((uintptr_t)base + (2 * PAGE), PAGE));
    test_ok(vkrdma_region_get(base + PAGE, &neighbour));
    vkrdma_region_check_joined(neighbour);
    vkrdma_region_put(neighbour);
    vkrdma_region_foreach(base + (2 * PAGE), PAGE, count_region, &after);
    add_last_page(&base);

    test_compare(before, ==, 1);
    test_compare(after, ==, 0);
}

static void a_reused_address_shows_new_data(void)
{
    const test_kind_t *kind = test_arg();
    test_buffer_t *b        = test_alloc(&bob, &test_malloc.memory, PAGE);
    unsigned round, reuses = 0;
    void *last = NULL;
    test_buffer_t *a;

    for (round = 0; round < 12; ++round) {
        a = test_alloc(&alice, &kind->memory, PAGE / (1 + (round / 6)));
        reuses += a->address == last;
        last = a->address;
        expect_zero_copy(TEST_OP_TAG, test_whole(a), test_range(b, 0, a->size));
        expect_zero_copy(TEST_OP_PUT, test_range(b, 0, a->size), test_whole(a));
        test_free(a);
    }

    test_compare(reuses, >, 0);
}

static void read_free_memory(void *free_p)
{
    size_t total;

    test_cu(cuMemGetInfo(free_p, &total));
}

static size_t free_memory(test_node_t *node)
{
    size_t bytes;

    TEST_CALL(node, read_free_memory, &bytes);
    return bytes;
}

static void an_idle_peer_lets_go_of_freed_memory(void)
{
    const test_kind_t *kind = test_arg();
    size_t size             = 512 * TEST_MIB;
    test_buffer_t *b        = test_alloc(&bob, &test_malloc.memory, PAGE);
    test_buffer_t *a        = test_alloc(&alice, &kind->memory, size);
    size_t held;

    expect_zero_copy(TEST_OP_GET, test_range(a, 0, PAGE), test_whole(b));
    test_set_progress(&alice, 0);
    test_set_progress(&bob, 0);
    held = free_memory(&bob);
    test_free(a);
    test_eventually(free_memory(&bob) > (held + (size / 2)), 5);
    test_set_progress(&alice, 1);
    test_set_progress(&bob, 1);
}

static void send_every_kind_at_once(test_node_t *node)
{
    test_buffer_t *b = test_alloc(&bob, &test_memory_host, 1000);
    test_buffer_t *buffers[32];
    size_t i, count = 0;

    for (i = 0; test_kinds[i] != NULL; ++i) {
        if (!test_cuda_can_send(test_kinds[i])) {
            continue;
        }

        buffers[count++] = test_alloc(node, &test_kinds[i]->memory, b->size);
        buffers[count++] = test_alloc(node, &test_kinds[i]->memory, b->size);
        buffers[count++] = test_alloc(node, &test_memory_host, b->size);
    }

    for (i = 0; i < count; ++i) {
        test_transfer(TEST_OP_TAG, test_whole(buffers[i]), test_whole(b));
    }
}

static void buffers_older_than_ucx_are_recognised(void)
{
    test_node_stop(&fresh);
    send_every_kind_at_once(&fresh);
}

/* A cache that is in use misses, and one that is switched off does not look. */
static void expect_cuda_untouched(void *is_ours)
{
    ucs_memory_info_t info = {0};
    unsigned flags;
    int active = 0;

    test_status(ucs_memtype_cache_lookup(&info, 1, &info),
                *(int *)is_ours ? UCS_ERR_UNSUPPORTED : UCS_ERR_NO_ELEM);
    cuDevicePrimaryCtxGetState(0, &flags, &active);
    test_check(!active);
}

static void send_host_memory(test_node_t *node, int is_ours)
{
    test_transfer(TEST_OP_TAG,
                  test_whole(test_alloc(node, &test_memory_host, PAGE)),
                  test_whole(test_alloc(&bob, &test_memory_host, PAGE)));
    TEST_CALL(node, expect_cuda_untouched, &is_ours);
}

static void host_traffic_starts_no_context(void)
{
    test_node_stop(&fresh);
    send_host_memory(&fresh, test_cuda_is_ours());
    send_every_kind_at_once(&fresh);
}

static void cuda_costs_nothing_unless_it_is_ours(void)
{
    static test_node_t other = {.name = "other",
                                .env  = {"UCX_VK_RDMA_CUDA=off"}};

    send_host_memory(&other, 0);
}

/* Send to this very process, with no call between the copy and the send. */
static void send_to_self(void *dst, const void *src, size_t length)
{
    static ucp_ep_h ep;
    ucp_worker_h worker       = test_ucp()->worker;
    ucp_request_param_t param = {0};
    uint8_t address[TEST_ADDRESS_MAX];
    ucs_status_ptr_t send, receive;

    if (ep == NULL) {
        test_worker_address(worker, address);
        ep = test_ep_create(worker, address);
    }

    send    = ucp_tag_send_nbx(ep, src, length, UINT64_MAX, &param);
    receive = ucp_tag_recv_nbx(worker, dst, length, UINT64_MAX, UINT64_MAX,
                               &param);
    test_ok(test_worker_wait(worker, send));
    test_ok(test_worker_wait(worker, receive));
}

/* UCX's own CUDA module sets SYNC_MEMOPS on a context when it opens. */
static void clear_context_flags(void)
{
    CUresult (*set_flags)(unsigned) = dlsym(RTLD_DEFAULT, "cuCtxSetFlags");

    test_ucp();
    test_cuda_start();
    if (set_flags != NULL) {
        test_cu(set_flags(0));
    }
}

/* The end of a copy is what lands last. */
static void copy_and_send(char *device)
{
    static char written[TEST_MIB];
    char received[64];
    size_t tail = sizeof(written) - sizeof(received);

    test_pattern(written, sizeof(written), test_seed());
    test_cu(cuMemcpyHtoD((uintptr_t)device, written, sizeof(written)));
    send_to_self(received, device + tail, sizeof(received));
    test_check(memcmp(received, written + tail, sizeof(received)) == 0);
}

static void copy_and_send_often(void *buffer)
{
    unsigned round;

    for (round = 0; round < 20; ++round) {
        copy_and_send(((test_buffer_t *)buffer)->address);
    }
}

static void a_send_follows_a_blocking_copy(void)
{
    const test_kind_t *kind = test_arg();

    /* The first buffer warms everything up, and sets no flag on the context. */
    test_node_stop(&fresh);
    test_run(&fresh, clear_context_flags);
    TEST_CALL(&fresh, copy_and_send_often,
              test_alloc(&fresh, &test_malloc.memory, PAGE));
    TEST_CALL(&fresh, copy_and_send_often,
              test_alloc(&fresh, &kind->memory, PAGE));
}

/* A thread that is stuck in a launch until the flag is raised. */
static struct {
    volatile int *flag;
    atomic_uint launches;
    CUcontext context;
} stuck;

static void launch_until_stuck(void)
{
    static const char spin[] =
            ".version 7.0\n.target sm_70\n.address_size 64\n"
            ".entry spin(.param .u64 flag) {\n"
            ".reg .u64 a; .reg .u32 v; .reg .pred p; ld.param.u64 a, [flag];\n"
            "again: ld.volatile.u32 v, [a]; setp.eq.u32 p, v, 0;\n"
            "@p bra again; ret; }\n";
#define REAL(_name) ((__typeof__(&(_name)))dlsym(RTLD_DEFAULT, #_name))
    void *arguments[] = {(void *)&stuck.flag};
    CUfunction function;
    CUmodule module;
    CUstream stream;

    REAL(cuModuleLoadData)(&module, spin);
    REAL(cuModuleGetFunction)(&function, module, "spin");
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    while (!*stuck.flag &&
           (REAL(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, stream,
                                 arguments, NULL) == 0)) {
        ++stuck.launches;
    }
}

static void *launch(void *unused)
{
    pthread_mutex_t *lock = dlsym(RTLD_DEFAULT, "cuda_double_launch_lock");

    cuCtxSetCurrent(stuck.context);
    if (lock == NULL) {
        launch_until_stuck();
        return NULL;
    }

    pthread_mutex_lock(lock);
    ++stuck.launches;
    while (!__atomic_load_n(stuck.flag, __ATOMIC_ACQUIRE)) {
        test_sleep(0.01);
    }

    pthread_mutex_unlock(lock);
    return NULL;
}

static void send_beside_a_stuck_launch(void)
{
    char *warm = test_alloc(NULL, &test_malloc.memory, PAGE)->address;
    char *vmm  = test_alloc(NULL, &test_vmm.memory, PAGE)->address;
    unsigned round, flags;
    pthread_t thread;
    char bytes[64];

    clear_context_flags();
    copy_and_send(warm);
    stuck.flag    = test_alloc(NULL, &test_pinned.memory, PAGE)->address;
    *stuck.flag   = 0;
    stuck.context = test_cuda_start();
    test_compare(pthread_create(&thread, NULL, launch, NULL), ==, 0);
    test_eventually(stuck.launches > 0, 20);
    test_sleep(0.1);

    for (round = 0; round < 10; ++round) {
        send_to_self(bytes, vmm, sizeof(bytes));
        test_sleep(0.005);
    }

    test_cu(cuCtxGetFlags(&flags));
    __atomic_store_n(stuck.flag, 1, __ATOMIC_RELEASE);
    pthread_join(thread, NULL);
    test_cu(cuCtxSynchronize());

    /* Setting the flag did have to wait. */
    test_compare(flags & CU_CTX_SYNC_MEMOPS, ==, 0);
}

static void a_stuck_kernel_launch_blocks_no_send(void)
{
    test_cuda_need_ours("set the context's flags, and block");
    test_node_stop(&fresh);
    test_run(&fresh, send_beside_a_stuck_launch);
}

static void shareable_memory_stays_zero_copy(void)
{
    test_buffer_t *a = test_alloc(&alice, &test_shared_vmm.memory, PAGE);
    test_buffer_t *b = test_alloc(&bob, &test_shared_vmm.memory, PAGE);
    test_buffer_t *c = test_alloc(&alice, &test_vmm.memory, PAGE);
    test_buffer_t *d = test_alloc(&bob, &test_vmm.memory, PAGE);
    test_counters_t moved;

    /* A verdict on one buffer must not be held against the next. */
    test_transfer(TEST_OP_TAG, test_whole(c), test_whole(d));
    expect_zero_copy(TEST_OP_TAG, test_whole(a), test_whole(b));
    test_transfer(TEST_OP_TAG, test_whole(c), test_whole(d));
    moved = test_transfer(TEST_OP_TAG, test_whole(a), test_whole(b));
    test_cuda_expect_direct(&moved, PAGE);
    test_compare(moved.operations[VKRDMA_COUNTER_IMPORT], ==, 0);
}

static void a_thread_needs_no_context_and_gets_none(void)
{
    char written[999], received[sizeof(written)];
    CUcontext context;
    void *address;
    size_t i;

    for (i = 0; test_kinds[i] != NULL; ++i) {
        address = test_alloc(NULL, &test_kinds[i]->memory, PAGE)->address;
        test_pattern(written, sizeof(written), test_seed());
        test_cu(cuCtxSetCurrent(NULL));
        test_ok(vkrdma_memcpy(address, written, sizeof(written)));
        send_to_self(received, address, sizeof(received));
        test_check(memcmp(received, written, sizeof(written)) == 0);
        test_cu(cuCtxGetCurrent(&context));
        test_check(context == NULL);
    }
}

static void protected_memory_is_refused(void)
{
    char *address = test_alloc(NULL, &test_shared_vmm.memory, PAGE)->address;
    char byte     = 1;

    test_cuda_protect((uintptr_t)address, PAGE, CU_MEM_ACCESS_FLAGS_PROT_READ);
    test_refused(vkrdma_memcpy(address, &byte, 1), UCS_ERR_INVALID_ADDR,
                 "cuMemSetAccess");
    test_ok(vkrdma_memcpy(&byte, address, 1));
    test_cuda_protect((uintptr_t)address, PAGE,
                      CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    test_ok(vkrdma_memcpy(address, &byte, 1));
}

static void reset_device(void)
{
    test_cu(cuDevicePrimaryCtxReset(0));
}

static void a_device_reset_is_survived(void)
{
    test_buffer_t *b = test_alloc(&bob, &test_memory_host, PAGE);
    test_buffer_t *a;
    unsigned round;

    test_cuda_need_ours("keep streams that the reset has destroyed");
    test_node_stop(&fresh);
    for (round = 0; round < 2; ++round) {
        a = test_alloc(&fresh, &test_malloc.memory, PAGE);
        test_transfer(TEST_OP_TAG, test_range(b, 1, 99), test_range(a, 0, 99));
        test_transfer(TEST_OP_TAG, test_whole(a), test_whole(b));
        test_free(a);
        test_run(&fresh, reset_device);
    }

    test_node_stop(&fresh);
}

static int has_background_thread(void)
{
    char name[32];
    int found = 0;
    glob_t tasks;
    FILE *file;

    test_check(glob("/proc/self/task/*/comm", 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; ++i) {
        if ((file = fopen(tasks.gl_pathv[i], "re")) != NULL) {
            found |= fgets(name, sizeof(name), file) &&
                     !strcmp(name, "vk_rdma\n");
            fclose(file);
        }
    }

    globfree(&tasks);
    return found;
}

/* As the exit handler of a driver that was loaded after the thread began */
static void expect_no_background_thread(void)
{
    test_eventually(!has_background_thread(), 5);
}

static void use_cuda_and_then_vulkan(void)
{
    char byte = 0;

    test_ok(vkrdma_memcpy(test_alloc(NULL, &test_malloc.memory, 1)->address,
                          &byte, 1));
    test_eventually(has_background_thread(), 5);
    test_check(atexit(expect_no_background_thread) == 0);
    test_filled(NULL, &test_memory_vulkan, PAGE, 1);
}

static void the_thread_ends_before_a_later_driver(void)
{
    test_node_stop(&fresh);
    test_run(&fresh, use_cuda_and_then_vulkan);
    test_node_stop(&fresh);
}

TEST_MAIN(TEST_CASE(a_transfer_across_seams_is_exact),
          TEST_CASE(a_range_shrinks_and_grows),
          TEST_CASE_IN(an_unmap_is_seen_at_the_next_use_of_a_neighbour, alice),
          TEST_CASE_WITH(a_reused_address_shows_new_data, test_malloc),
          TEST_CASE_WITH(a_reused_address_shows_new_data, test_shared_vmm),
          TEST_CASE_WITH(a_reused_address_shows_new_data, test_shared_pool),
          TEST_CASE_WITH(an_idle_peer_lets_go_of_freed_memory, test_malloc),
          TEST_CASE_WITH(an_idle_peer_lets_go_of_freed_memory, test_shared_vmm),
          TEST_CASE(shareable_memory_stays_zero_copy),
          TEST_CASE_IN(a_thread_needs_no_context_and_gets_none, alice),
          TEST_CASE_IN(protected_memory_is_refused, alice),
          TEST_CASE(buffers_older_than_ucx_are_recognised),
          TEST_CASE(host_traffic_starts_no_context),
          TEST_CASE(cuda_costs_nothing_unless_it_is_ours),
          TEST_CASE_WITH(a_send_follows_a_blocking_copy, test_vmm),
          TEST_CASE_WITH(a_send_follows_a_blocking_copy, test_pool),
          TEST_CASE(the_thread_ends_before_a_later_driver),
          TEST_CASE(a_device_reset_is_survived),
          TEST_CASE(a_stuck_kernel_launch_blocks_no_send))
