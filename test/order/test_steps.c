/*
 * A sequence within one process: its order, its replay, its errors and its end.
 * The operations are the test's own.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "common/device.h"
#include "common/fixture.h"
#include "order/pipe.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <vkrdma_ucp.h>

#define THREADS 4

static test_node_t node = {"node"};

typedef struct {
    atomic_uint starts, cancels, releases, tests;
    unsigned needs;    /* Tests until it ends */
    unsigned fails_at; /* The start that fails, counted from 1 */
    int ignores_cancel;
    char name;
} probe_t;

static char trail[64]; /* A name for each start, in capitals for each end */

static void note(char name)
{
    size_t length = strlen(trail);

    if ((name != 0) && ((length + 1) < sizeof(trail))) {
        trail[length] = name;
    }
}

static ucs_status_t probe_start(void *arg)
{
    probe_t *probe = arg;

    probe->tests = 0;
    note(probe->name);
    return (++probe->starts == probe->fails_at) ? UCS_ERR_NO_MESSAGE :
           (probe->needs == 0)                  ? UCS_OK :
                                                  UCS_INPROGRESS;
}

static ucs_status_t probe_test(void *arg)
{
    probe_t *probe = arg;

    if (probe->cancels && !probe->ignores_cancel) {
        return UCS_ERR_CANCELED;
    } else if (++probe->tests < probe->needs) {
        return UCS_INPROGRESS;
    }

    note((char)(probe->name & ~0x20));
    return UCS_OK;
}

static void probe_cancel(void *arg)
{
    ++((probe_t *)arg)->cancels;
}

static void probe_release(void *arg)
{
    ++((probe_t *)arg)->releases;
}

static ucs_status_t start(vkrdma_sequence_h sequence, probe_t *probe)
{
    const vkrdma_operation_t operation = {
            VKRDMA_OPERATION_FIELD_CANCEL | VKRDMA_OPERATION_FIELD_RELEASE,
            probe,
            probe_start,
            probe_test,
            probe_cancel,
            probe_release};

    return vkrdma_sequence_start(sequence, &operation);
}

static vkrdma_sequence_h create(void)
{
    vkrdma_sequence_h sequence;

    test_ok(vkrdma_sequence_create(&sequence));
    return sequence;
}

/* A pipe whose sequence runs one probe between the GPU's steps. */
static vkrdma_sequence_h create_around(pipe_t *pipe, probe_t *probe)
{
    vkrdma_sequence_h sequence = create();

    *pipe = pipe_open(&(pipe_params_t){.count = 64});
    test_ok(pipe_wait(pipe, sequence));
    test_ok(start(sequence, probe));
    test_ok(pipe_signal(pipe, sequence));
    return sequence;
}

static void close_around(pipe_t *pipe)
{
    pipe_finish(pipe);
    pipe_close(pipe);
    pipe_gpu_close();
}

static uint64_t value_of(const pipe_t *pipe, VkSemaphore semaphore)
{
    uint64_t value;

    test_vk(vkGetSemaphoreCounterValue(pipe->gpu->device, semaphore, &value));
    return value;
}

static void steps_run_in_order_and_again(void)
{
    static probe_t a = {.needs = 3, .name = 'a'}, b = {.needs = 1, .name = 'b'},
                   c = {.needs = 2, .name = 'c'}, d = {.needs = 1, .name = 'd'};
    vkrdma_sequence_h sequence = create();

    test_ok(start(sequence, &a));
    test_ok(start(sequence, &b));
    test_ok(vkrdma_sequence_wait_operations(sequence));
    test_ok(start(sequence, &c));
    test_ok(vkrdma_sequence_submit(sequence, 0));
    test_ok(vkrdma_sequence_synchronize(sequence, 0));
    test_compare(a.starts, ==, 0);

    test_ok(vkrdma_sequence_submit(sequence, 2));
    test_ok(vkrdma_sequence_submit(sequence, 1));
    test_ok(start(sequence, &d));
    test_ok(vkrdma_sequence_submit(sequence, 1));
    test_ok(vkrdma_sequence_submit(sequence, 1));
    test_ok(vkrdma_sequence_synchronize(sequence, INFINITY));
    test_check(!strcmp(trail, "abBAcCabBAcCabBAcCdDdD"));
    test_compare(a.releases + b.releases + c.releases, ==, 3);
    test_compare(d.releases, ==, 0);

    vkrdma_sequence_destroy(sequence);
    test_compare(d.releases, ==, 1);
}

static probe_t shared_probe;

static void *record_and_submit(void *sequence)
{
    for (unsigned i = 0; i < 500; ++i) {
        if ((start(sequence, &shared_probe) != UCS_OK) ||
            (vkrdma_sequence_submit(sequence, 1) != UCS_OK) ||
            (vkrdma_sequence_synchronize(sequence, (i % 50) ? 0 : 1) < 0)) {
            return sequence;
        }
    }
    return NULL;
}

/* A thread may submit another's step, and that one's submit is then a replay.
 */
static void any_thread_may_enqueue(void)
{
    vkrdma_sequence_h sequence = create();
    pthread_t threads[THREADS];
    void *failed;

    for (unsigned i = 0; i < THREADS; ++i) {
        test_check(!pthread_create(&threads[i], NULL, record_and_submit,
                                   sequence));
    }
    for (unsigned i = 0; i < THREADS; ++i) {
        test_check(!pthread_join(threads[i], &failed) && !failed);
    }

    test_ok(vkrdma_sequence_synchronize(sequence, INFINITY));
    vkrdma_sequence_destroy(sequence);
    test_compare(shared_probe.starts, >=, THREADS * 500);
    test_compare(shared_probe.releases, ==, THREADS * 500);
}

static void a_failed_operation_still_releases_the_gpu(void)
{
    static probe_t probe = {.fails_at = 3};
    pipe_t pipe;
    vkrdma_sequence_h sequence = create_around(&pipe, &probe);

    test_ok(vkrdma_sequence_submit(sequence, 20));
    pipe_submit(&pipe, 20);
    pipe_finish(&pipe);
    test_status(vkrdma_sequence_synchronize(sequence, INFINITY),
                UCS_ERR_NO_MESSAGE);
    test_expect_output(NULL, "ERROR +vk_rdma: an operation of a sequence");

    /* It goes on signalling, but never ahead of the GPU. */
    test_ok(vkrdma_sequence_submit(sequence, 5));
    test_status(vkrdma_sequence_synchronize(sequence, 0.2), UCS_ERR_NO_MESSAGE);
    test_compare(value_of(&pipe, pipe.arrived), <=, 21);
    pipe_submit(&pipe, 25);
    pipe_finish(&pipe);
    test_compare(probe.starts, ==, 3);
    vkrdma_sequence_destroy(sequence);
    close_around(&pipe);
}

static void a_failure_cancels_the_other_operations(void)
{
    static probe_t endless = {.needs = UINT32_MAX}, bad = {.fails_at = 1};
    vkrdma_sequence_h sequence = create();

    test_ok(start(sequence, &endless));
    test_ok(start(sequence, &bad));
    test_ok(vkrdma_sequence_submit(sequence, 1));
    test_status(vkrdma_sequence_synchronize(sequence, INFINITY),
                UCS_ERR_NO_MESSAGE);
    test_expect_output(NULL, "ERROR +vk_rdma: an operation of a sequence");
    test_compare(endless.cancels, ==, 1);
    vkrdma_sequence_destroy(sequence);
}

static void destroying_pending_steps_releases_the_gpu(void)
{
    static probe_t deaf = {.needs = UINT32_MAX, .ignores_cancel = 1}, unused;
    pipe_t pipe;
    vkrdma_sequence_h sequence = create_around(&pipe, &deaf);

    test_ok(vkrdma_sequence_submit(sequence, 2000000000));
    test_ok(start(sequence, &unused));
    pipe_submit(&pipe, 30);
    test_eventually(deaf.starts == 1, test_timeout());
    test_status(vkrdma_sequence_synchronize(sequence, 0.05), UCS_INPROGRESS);
    test_refused(vkrdma_vk_device_detach(pipe.gpu->rdma), UCS_ERR_BUSY,
                 "still has|sequence");

    vkrdma_sequence_destroy(sequence);
    test_compare(value_of(&pipe, pipe.arrived), ==, 2000000000);
    test_check((deaf.starts == 1) && (deaf.cancels == 1) &&
               (deaf.releases == 1));
    test_check((unused.starts == 0) && (unused.releases == 1));
    close_around(&pipe);
}

static void sequences_leave_nothing_behind(void)
{
    static probe_t probe;
    gpu_t *gpu            = pipe_gpu();
    VkSemaphore semaphore = gpu_timeline(gpu);
    unsigned fds          = test_count_fds(NULL);
    vkrdma_sequence_h sequence;

    for (unsigned i = 0; i < 20; ++i) {
        sequence = create();
        test_ok(vkrdma_sequence_wait_semaphore(sequence, gpu->rdma, semaphore,
                                               1, 1));
        test_ok(start(sequence, &probe));
        test_ok(vkrdma_sequence_submit(sequence, 1000));
        test_refused(vkrdma_vk_device_detach(gpu->rdma), UCS_ERR_BUSY,
                     "vkrdma_sequence_destroy");
        vkrdma_sequence_destroy(sequence);
    }

    test_check((probe.starts == 0) && (probe.releases == 20));
    test_compare(test_count_fds(NULL), ==, fds);
    vkDestroySemaphore(gpu->device, semaphore, NULL);
    pipe_gpu_close();
}

static clockid_t thread_clock;

static ucs_status_t tell_clock(void *arg)
{
    pthread_getcpuclockid(pthread_self(), &thread_clock);
    return UCS_OK;
}

/* Milliseconds of the sequence's CPU time in half a second, once it has settled
 */
static long cpu_while_waiting(void)
{
    struct timespec before, after;

    test_sleep(0.2);
    test_check(clock_gettime(thread_clock, &before) == 0);
    test_sleep(0.5);
    test_check(clock_gettime(thread_clock, &after) == 0);
    return ((after.tv_sec - before.tv_sec) * 1000) +
           ((after.tv_nsec - before.tv_nsec) / 1000000);
}

static void an_idle_sequence_uses_no_cpu(void)
{
    static probe_t endless       = {.needs = UINT32_MAX};
    const vkrdma_operation_t ask = {.start = tell_clock, .test = tell_clock};
    pipe_t pipe                  = pipe_open(&(pipe_params_t){.count = 64});
    vkrdma_sequence_h sequence   = create();

    test_ok(vkrdma_sequence_start(sequence, &ask));
    test_ok(vkrdma_sequence_submit(sequence, 1));
    test_ok(vkrdma_sequence_synchronize(sequence, INFINITY));
    test_compare(cpu_while_waiting(), ==, 0);

    test_ok(pipe_wait(&pipe, sequence));
    test_ok(start(sequence, &endless));
    test_ok(vkrdma_sequence_submit(sequence, 1));
    test_compare(cpu_while_waiting(), <, 50);

    pipe_submit(&pipe, 0);
    test_eventually(endless.starts == 1, test_timeout());
    test_compare(cpu_while_waiting(), <, 100);
    vkrdma_sequence_destroy(sequence);
    close_around(&pipe);
}

static void a_value_that_does_not_rise_fails_it(void)
{
    gpu_t *gpu                 = pipe_gpu();
    VkSemaphore semaphore      = gpu_timeline(gpu);
    vkrdma_sequence_h sequence = create();

    test_ok(vkrdma_sequence_signal_semaphore(sequence, gpu->rdma, semaphore, 7,
                                             0));
    test_ok(vkrdma_sequence_submit(sequence, 3));
    test_status(vkrdma_sequence_synchronize(sequence, INFINITY),
                UCS_ERR_INVALID_PARAM);
    test_expect_output(NULL, "ERROR +vk_rdma: .*cannot signal 7 .*rising");
    vkrdma_sequence_destroy(sequence);
    vkDestroySemaphore(gpu->device, semaphore, NULL);
    pipe_gpu_close();
}

static void bad_steps_are_refused(void)
{
    const vkrdma_operation_t half = {.start = tell_clock};
    vkrdma_vk_device_h plain      = test_device()->attached;
    vkrdma_vk_range_t range       = {(VkBuffer)1, 0, 4, 31};
    vkrdma_sequence_h sequence    = create();

    test_refused(vkrdma_sequence_submit(sequence, 1), UCS_ERR_INVALID_PARAM,
                 "no steps");
    test_refused(vkrdma_sequence_start(sequence, &half), UCS_ERR_INVALID_PARAM,
                 "test is required");
    test_refused(vkrdma_sequence_synchronize(sequence, NAN),
                 UCS_ERR_INVALID_PARAM, "0 or more");
    test_refused(vkrdma_sequence_wait_semaphore(sequence, plain, (VkSemaphore)1,
                                                1, 1),
                 UCS_ERR_UNSUPPORTED, "enable the feature timelineSemaphore");
    test_refused(vkrdma_sequence_start_recv(sequence, test_ucp()->worker, NULL,
                                            NULL, 0, 0, 0),
                 UCS_ERR_UNSUPPORTED, "UCS_THREAD_MODE_MULTI");
    test_refused(vkrdma_vk_cmd_release(plain, (VkCommandBuffer)1, &range),
                 UCS_ERR_INVALID_PARAM, "no queue family 31");
    test_refused(vkrdma_sequence_submit(sequence, 1), UCS_ERR_INVALID_PARAM,
                 "no steps");
    vkrdma_sequence_destroy(sequence);
    vkrdma_sequence_destroy(NULL);
}

TEST_MAIN(TEST_CASE_IN(steps_run_in_order_and_again, node),
          TEST_CASE_IN(any_thread_may_enqueue, node),
          TEST_CASE_IN(a_failed_operation_still_releases_the_gpu, node),
          TEST_CASE_IN(a_failure_cancels_the_other_operations, node),
          TEST_CASE_IN(destroying_pending_steps_releases_the_gpu, node),
          TEST_CASE_IN(sequences_leave_nothing_behind, node),
          TEST_CASE_IN(an_idle_sequence_uses_no_cpu, node),
          TEST_CASE_IN(a_value_that_does_not_rise_fails_it, node),
          TEST_CASE_IN(bad_steps_are_refused, node))
