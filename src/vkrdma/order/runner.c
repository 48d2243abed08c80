/*
 * Working through the steps: polling while the GPU or a transfer may end at any
 * moment, and sleeping when the wait grows long.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "order/runner.h"

#include "base/service.h"

#include <errno.h>
#include <sched.h>
#include <unistd.h>

/* All in seconds. Polling sees the GPU in under half the time of a sleep. */
#define VKRDMA_RUNNER_SPIN 2e-3

/* After that, a nap is this share of the time that has passed, up to a limit */
#define VKRDMA_RUNNER_NAP_SHARE (1.0 / 16)
#define VKRDMA_RUNNER_NAP_MAX   2e-3

/* In the driver's own wait, before looking whether the sequence is to end */
#define VKRDMA_RUNNER_BLOCK 50e-3

/* Tests that take longer have been moving data, which nothing else tells. */
#define VKRDMA_RUNNER_BUSY 10e-6

/* For operations that have been cancelled */
#define VKRDMA_RUNNER_GRACE 1.0

typedef struct {
    double quiet_since;
    int was_busy;
} vkrdma_pace_t;

void vkrdma_step_list_free(vkrdma_step_list_t *list)
{
    vkrdma_step_t *step, *next;

    if (list == NULL) {
        return;
    }

    ucs_list_for_each_safe (step, next, &list->steps, link) {
        if (step->ops != NULL) {
            step->ops->destroy(step);
        } else if (step->operation.release != NULL) {
            step->operation.release(step->operation.arg);
        }
        free(step);
    }
    free(list);
}

int vkrdma_runner_fail(vkrdma_runner_t *runner, ucs_status_t status)
{
    int none = UCS_OK;

    return (status != UCS_OK) &&
           atomic_compare_exchange_strong(&runner->status, &none, status);
}

static int vkrdma_runner_gives_up(const vkrdma_runner_t *runner)
{
    return (runner->status != UCS_OK) || runner->stopping;
}

/* Start or test an operation. True while it is active. */
static int vkrdma_runner_call(vkrdma_runner_t *runner,
                              ucs_status_t (*function)(void *arg), void *arg)
{
    ucs_status_t status;

    runner->call_ticks = 1;
    status             = function(arg);
    runner->call_ticks = 0;
    if (status == UCS_INPROGRESS) {
        return 1;
    }

    if (!runner->stopping && vkrdma_runner_fail(runner, status)) {
        vkrdma_error("an operation of a sequence has failed: %s; the sequence "
                     "starts no more, so destroy it",
                     ucs_status_string(status));
    }
    return 0;
}

static void vkrdma_runner_test(vkrdma_runner_t *runner)
{
    vkrdma_step_t *step, *next;

    ucs_list_for_each_safe (step, next, &runner->active, active) {
        if (!vkrdma_runner_call(runner, step->operation.test,
                                step->operation.arg)) {
            ucs_list_del(&step->active);
        }
    }
}

/* Test the operations, and return for how long to sleep before the next test.
 */
static double vkrdma_runner_poll(vkrdma_runner_t *runner, vkrdma_pace_t *pace)
{
    const double before = vkrdma_now();
    double now, quiet;
    int busy;

    vkrdma_runner_test(runner);
    now  = vkrdma_now();
    busy = (now - before) > VKRDMA_RUNNER_BUSY;

    /* One slow test proves nothing: the caches are cold after a nap. */
    if ((pace->quiet_since == 0) || (busy && pace->was_busy)) {
        pace->quiet_since = now;
    }

    pace->was_busy = busy;
    quiet          = now - pace->quiet_since;
    return (busy || (quiet < VKRDMA_RUNNER_SPIN)) ?
                   0 :
                   ucs_min(quiet * VKRDMA_RUNNER_NAP_SHARE,
                           VKRDMA_RUNNER_NAP_MAX);
}

static void vkrdma_runner_nap(double seconds)
{
    if (seconds == 0) {
        sched_yield();
    } else {
        usleep((useconds_t)(seconds * 1e6));
    }
}

/* A receive from a dead peer never ends, so the wait for those is bounded. */
static void vkrdma_runner_cancel(vkrdma_runner_t *runner)
{
    const double deadline = vkrdma_now() + VKRDMA_RUNNER_GRACE;
    vkrdma_pace_t pace    = {0};
    vkrdma_step_t *step;

    ucs_list_for_each (step, &runner->active, active) {
        if (step->operation.cancel != NULL) {
            step->operation.cancel(step->operation.arg);
        }
    }

    while (!ucs_list_is_empty(&runner->active) && (vkrdma_now() < deadline)) {
        vkrdma_runner_nap(vkrdma_runner_poll(runner, &pace));
    }
    ucs_list_head_init(&runner->active);
}

static void vkrdma_runner_wait_operations(vkrdma_runner_t *runner)
{
    vkrdma_pace_t pace = {0};
    double nap;

    while (!ucs_list_is_empty(&runner->active)) {
        if (vkrdma_runner_gives_up(runner)) {
            vkrdma_runner_cancel(runner);
            return;
        }

        nap = vkrdma_runner_poll(runner, &pace);
        if (!ucs_list_is_empty(&runner->active)) {
            vkrdma_runner_nap(nap);
        }
    }
}

static void vkrdma_runner_wait_gpu(vkrdma_runner_t *runner, vkrdma_step_t *step,
                                   uint64_t run)
{
    vkrdma_pace_t pace = {0};
    double nap         = 0;
    ucs_status_t status;

    while (!runner->stopping) {
        status = step->ops->wait(step, run, nap);
        if (status != UCS_INPROGRESS) {
            vkrdma_runner_fail(runner, status);
            return;
        }

        if ((nap == 0) || !step->ops->blocks) {
            vkrdma_runner_nap(nap);
        }

        nap = vkrdma_runner_poll(runner, &pace);
        if ((nap != 0) && step->ops->blocks &&
            ucs_list_is_empty(&runner->active)) {
            nap = VKRDMA_RUNNER_BLOCK;
        }
    }
}

static void vkrdma_runner_run(vkrdma_runner_t *runner, vkrdma_step_list_t *list,
                              uint64_t run)
{
    vkrdma_step_t *step;

    ucs_list_for_each (step, &list->steps, link) {
        if (step->operation.start != NULL) {
            if (!vkrdma_runner_gives_up(runner) &&
                vkrdma_runner_call(runner, step->operation.start,
                                   step->operation.arg)) {
                ucs_list_add_tail(&runner->active, &step->active);
            }
        } else if (step->ops == NULL) {
            vkrdma_runner_wait_operations(runner);
        } else if (step->ops->wait != NULL) {
            vkrdma_runner_wait_gpu(runner, step, run);
        } else {
            vkrdma_runner_wait_operations(runner);
            vkrdma_runner_fail(runner, step->ops->signal(step, run));
        }
    }

    vkrdma_runner_wait_operations(runner);
}

static int vkrdma_runner_is_idle(vkrdma_runner_t *runner)
{
    const vkrdma_step_list_t *last;

    if (ucs_list_is_empty(&runner->lists)) {
        return 1;
    }

    last = ucs_list_tail(&runner->lists, vkrdma_step_list_t, link);
    return last->done == last->submitted;
}

/* Run the oldest list once, or free it. It lets go of the lock meanwhile. */
static void vkrdma_runner_advance(vkrdma_runner_t *runner)
{
    vkrdma_step_list_t *list = ucs_list_head(&runner->lists, vkrdma_step_list_t,
                                             link);
    uint64_t run;

    if (list->done == list->submitted) {
        ucs_list_del(&list->link);
        vkrdma_unlock(&runner->lock);
        vkrdma_step_list_free(list);
        vkrdma_lock(&runner->lock);
        return;
    }

    run = runner->stopping ? (list->submitted - 1) : list->done;
    vkrdma_unlock(&runner->lock);
    vkrdma_runner_run(runner, list, run);
    vkrdma_lock(&runner->lock);
    list->done = run + 1;
}

static void *vkrdma_runner_loop(void *arg)
{
    vkrdma_runner_t *runner = arg;

    pthread_setname_np(pthread_self(), "vk_rdma-seq");
    vkrdma_lock(&runner->lock);
    for (;;) {
        if (!vkrdma_runner_is_idle(runner)) {
            vkrdma_runner_advance(runner);
        } else if (runner->stopping) {
            break;
        } else {
            pthread_cond_broadcast(&runner->rest);
            pthread_cond_wait(&runner->work, &runner->lock.mutex);
        }
    }
    vkrdma_unlock(&runner->lock);
    return NULL;
}

ucs_status_t vkrdma_runner_start(vkrdma_runner_t *runner)
{
    pthread_condattr_t monotonic;

    *runner = (vkrdma_runner_t){.lock = VKRDMA_LOCK(LEAF),
                                .work = PTHREAD_COND_INITIALIZER};

    /* pthread_cond_clockwait() would need glibc 2.30 */
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&runner->rest, &monotonic);
    pthread_condattr_destroy(&monotonic);

    ucs_list_head_init(&runner->lists);
    ucs_list_head_init(&runner->active);
    if (vkrdma_thread_create(&runner->thread, vkrdma_runner_loop, runner) !=
        0) {
        return vkrdma_fail(UCS_ERR_EXCEEDS_LIMIT,
                           "cannot start a sequence's thread: %m; raise ulimit "
                           "-u, or use fewer sequences");
    }
    return UCS_OK;
}

void vkrdma_runner_stop(vkrdma_runner_t *runner)
{
    vkrdma_step_list_t *list, *next;

    vkrdma_lock(&runner->lock);
    runner->stopping = 1;
    pthread_cond_signal(&runner->work);
    vkrdma_unlock(&runner->lock);
    pthread_join(runner->thread, NULL);

    ucs_list_for_each_safe (list, next, &runner->lists, link) {
        vkrdma_step_list_free(list);
    }
}

void vkrdma_runner_submit(vkrdma_runner_t *runner, vkrdma_step_list_t *list,
                          uint32_t times)
{
    vkrdma_lock(&runner->lock);
    if (list->submitted == 0) {
        ucs_list_add_tail(&runner->lists, &list->link);
    }
    list->submitted += times;
    pthread_cond_signal(&runner->work);
    vkrdma_unlock(&runner->lock);
}

ucs_status_t vkrdma_runner_wait(vkrdma_runner_t *runner, double seconds)
{
    const double end = vkrdma_now() + ucs_min(seconds, (double)INT32_MAX / 2);
    const struct timespec limit = {(time_t)end,
                                   (long)((end - (double)(time_t)end) * 1e9)};
    int idle;

    vkrdma_lock(&runner->lock);
    while (!vkrdma_runner_is_idle(runner) &&
           (pthread_cond_timedwait(&runner->rest, &runner->lock.mutex,
                                   &limit) != ETIMEDOUT)) {
    }
    idle = vkrdma_runner_is_idle(runner);
    vkrdma_unlock(&runner->lock);

    return (idle || (runner->status != UCS_OK)) ? (ucs_status_t)runner->status :
                                                  UCS_INPROGRESS;
}
