/*
 * The measurements of a pair. Both workers run the same code; rank 0 keeps
 * the time and tells rank 1 how long to go on.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "worker.h"

#include <stdio.h>
#include <stdlib.h>

#define MEASURE_SLOTS       64
#define MEASURE_WINDOW      64 /* Messages in flight in a stream */
#define MEASURE_SAMPLES_MIN 3
#define MEASURE_SAMPLES_MAX 100000
#define MEASURE_FRESH       5    /* Samples that each need new buffers */
#define MEASURE_SETTLE      0.03 /* Seconds of warm-up for another memory */
#define MEASURE_LIBRARY     BENCH_COUNT(host_ops.copy_methods)

typedef struct {
    bench_point_t point;
    memory_t kind;   /* On this side */
    unsigned window; /* Messages to a sample; 0 for ping-pong */
    unsigned method; /* Of the floor */
    unsigned count;
    double warm_up; /* In seconds */
} measure_t;

static traffic_t traffic; /* Kept from one point to the next */
static double samples[MEASURE_SAMPLES_MAX];

static int measure_is_floor(void)
{
    return worker_role.contender == CONTENDER_FLOOR;
}

static void measure_transfer(const measure_t *m, int sending, unsigned count)
{
    if (worker_role.contender != CONTENDER_STAGED) {
        link_transfer(&traffic, sending, count, SIZE_MAX);
    } else if (m->kind == MEMORY_HOST) {
        link_transfer(&traffic, sending, count, STAGED_CHUNK);
    } else {
        staged_transfer(&traffic, sending, count);
    }
}

/* Take one sample; returns the number of transfers that it was made of. */
static unsigned measure_once(const measure_t *m)
{
    int first = (worker_role.rank == 0);

    if (m->method == MEASURE_LIBRARY) {
        RDMA_CHECK(vkrdma_memcpy(
                traffic.recv.address + traffic_next_recv(&traffic),
                traffic.send.address + traffic_next_send(&traffic),
                traffic.bytes));
        return 1;
    }

    if (measure_is_floor()) {
        traffic.send.ops->copy(&traffic, bench_max(m->window, 1), m->method);
        return bench_max(m->window, 1);
    }

    if (m->window == 0) {
        measure_transfer(m, first, 1);
        measure_transfer(m, !first, 1);
        return 2;
    }

    measure_transfer(m, first, m->window);
    link_wait(link_post(!first, NULL, 0)); /* All have arrived */
    return m->window;
}

/* Rank 0's value, on both ranks. */
static unsigned measure_agree(unsigned value)
{
    unsigned theirs = link_swap(value);

    return (worker_role.rank == 0) ? value : theirs;
}

/* Sample the seconds a transfer takes, in growing batches, until time is up. */
static void measure_for(measure_t *m, double seconds, unsigned batch)
{
    double spent = 0, before, after, fit;
    unsigned transfers;

    for (m->count = 0; (batch = measure_agree(batch)) > 0;) {
        for (before = bench_now(); batch > 0; --batch) {
            transfers           = measure_once(m);
            after               = bench_now();
            samples[m->count++] = (after - before) / transfers;
            spent += after - before;
            before = after;
        }

        fit   = bench_max(seconds - spent, 0) * m->count / spent;
        batch = (unsigned)bench_min(bench_min(fit, 4.0 * m->count),
                                    MEASURE_SAMPLES_MAX - m->count);
    }
}

/* Send new buffers whole once, so that no sample pays for a first touch. */
static void measure_prepare(const measure_t *m)
{
    measure_t whole = {.kind = m->kind};
    traffic_t layout;

    if (traffic_prepare(&traffic, m->kind, m->point.bytes, MEASURE_SLOTS) &&
        (traffic.slots > 1)) {
        layout        = traffic;
        traffic.bytes = traffic.stride = traffic.send.length;
        traffic.slots                  = 1;
        measure_once(&whole);
        traffic = layout;
    }
}

static void measure_verify(void)
{
    traffic_verify(&traffic, measure_is_floor() ? 0 : 1 - worker_role.rank);
}

static void measure_summarize(measure_t *m, bench_result_t *result)
{
    unsigned i;

    for (i = 0; i < m->count; ++i) {
        if (m->point.benchmark == BENCH_BANDWIDTH) {
            samples[i] = 1e-9 * (double)m->point.bytes / samples[i];
        } else if (m->point.benchmark == BENCH_RATE) {
            samples[i] = 1e-6 / samples[i];
        } else {
            samples[i] *= 1e6;
        }
    }

    bench_summarize(samples, m->count, result);
}

static void measure_steady(measure_t *m, bench_result_t *result)
{
    const memory_ops_t *ops = memory_ops_of(m->kind);
    int busy                = (m->point.benchmark == BENCH_BUSY);
    double fit;

    measure_prepare(m);
    measure_for(m, m->warm_up, m->window ? 2 : 1);
    if (m->window > 0) {
        /* As many messages in flight as leave time for a few samples */
        bench_summarize(samples, m->count, result);
        fit       = m->point.seconds / 4 / result->low;
        m->window = measure_agree(
                (unsigned)bench_max(2, bench_min(fit, MEASURE_WINDOW)));
    }

    traffic_restart(&traffic);
    if (busy) {
        ops->busy_start();
    }

    worker_counters();
    measure_for(m, m->point.seconds, MEASURE_SAMPLES_MIN);
    result->counters = worker_counters();
    if (busy && !ops->busy_stop()) {
        worker_decline(result, "the transfers outlasted the computation, or "
                               "waited for its end");
    }

    measure_verify();
    measure_summarize(m, result);
}

static void measure_busy(measure_t *m, bench_result_t *result)
{
    const char *refusal = memory_ops_of(m->kind)->busy_prepare();

    if (link_swap(refusal != NULL) || (refusal != NULL)) {
        worker_decline(result, (refusal != NULL) ?
                                       refusal :
                                       "the peer's GPU cannot be kept busy");
    } else {
        measure_steady(m, result);
    }
}

/* Keep the figure of one way of copying, if it is the best so far. */
static void measure_method(measure_t *m, const char *name, bench_result_t *best)
{
    bench_result_t tried = *best;

    measure_steady(m, &tried);
    if ((best->samples == 0) ||
        ((tried.median < best->median) == (m->window == 0))) {
        *best = tried;
        snprintf(best->note, sizeof(best->note), "%s", name);
    }
}

static void measure_floor(measure_t *m, bench_result_t *result)
{
    const char *const *methods = memory_ops_of(m->kind)->copy_methods;
    vkrdma_mem_attr_t attr     = {.field_mask = VKRDMA_MEM_ATTR_FIELD_KIND};

    for (m->method = 0; methods[m->method] != NULL; ++m->method) {
        measure_method(m, methods[m->method], result);
    }

    /* No call of a driver copies through the CPU window, which is quicker */
    RDMA_CHECK(vkrdma_query(traffic.send.address, &attr));
    if ((m->window == 0) && (attr.kind != VKRDMA_KIND_HOST)) {
        m->method = MEASURE_LIBRARY;
        measure_method(m, "vkrdma_memcpy", result);
    }
}

/* The first ping-pong between new buffers, on a connection that is warm. */
static void measure_first_use(measure_t *m, bench_result_t *result)
{
    unsigned i, transfers;

    m->count = MEASURE_FRESH;
    for (i = 0; i < m->count; ++i) {
        traffic_release(&traffic);
        traffic_prepare(&traffic, m->kind, m->point.bytes, 1);
        traffic_restart(&traffic);
        link_swap(0);

        worker_counters();
        samples[i] = bench_now();
        transfers  = measure_once(m);
        samples[i] = (bench_now() - samples[i]) / transfers;
        result->counters |= worker_counters();

        link_swap(0);
        measure_verify();
    }

    measure_summarize(m, result);
}

/* From memory that the driver has allocated to a packed remote key. */
static void measure_registration(measure_t *m, bench_result_t *result)
{
    buffer_t buffer;
    double start;

    if (worker_role.rank != 0) {
        return;
    }

    for (m->count = 0; m->count < MEASURE_FRESH; ++m->count) {
        buffer = buffer_create(m->kind, m->point.bytes);
        start  = bench_now();
        buffer_publish(&buffer);
        samples[m->count] = bench_now() - start;
        samples[m->count] += link_register(buffer.address, m->point.bytes);
        buffer.ops->free(&buffer);
    }

    measure_summarize(m, result);
}

/* Bring every engine into use, then free the benchmark's own buffers. */
static void measure_footprint(measure_t *m)
{
    for (m->point.bytes = 8;
         m->point.bytes <= bench_min(worker_role.bytes_max, 32 * MIB);
         m->point.bytes *= 4) {
        traffic_prepare(&traffic, m->kind, m->point.bytes, 1);
        measure_once(m);
        link_swap(0);
    }

    traffic_release(&traffic);
}

static void measure(const bench_point_t *point, bench_result_t *result)
{
    static memory_t last_memory = MEMORY_LAST;
    measure_t m                 = {.point   = *point,
                                   .kind    = memory_kind(point->memory),
                                   .warm_up = point->seconds / 4};

    if ((point->memory >= MEMORY_KINDS) && (worker_role.rank == 1)) {
        m.kind = MEMORY_HOST;
    }

    /* Both sides must agree on when their buffers are new. The first messages
     * also start engines and fill pools, which would use up a short warm-up. */
    if (point->memory != last_memory) {
        traffic_release(&traffic);
        m.warm_up   = bench_max(m.warm_up, MEASURE_SETTLE);
        last_memory = point->memory;
    }

    snprintf(result->device, sizeof(result->device), "%s",
             memory_ops_of(m.kind)->open());
    if (memory_is_cuda(m.kind) && !measure_is_floor() && !link_carries_cuda()) {
        worker_quit(OUTCOME_ABSENT, "no transport of this UCX carries CUDA "
                                    "memory");
    }

    if ((point->benchmark == BENCH_BANDWIDTH) ||
        (point->benchmark == BENCH_RATE)) {
        m.window = 2;
    }

    if (measure_is_floor()) {
        measure_floor(&m, result);
    } else if (point->benchmark == BENCH_BUSY) {
        measure_busy(&m, result);
    } else if (point->benchmark == BENCH_FIRST_USE) {
        measure_first_use(&m, result);
    } else if (point->benchmark == BENCH_REGISTRATION) {
        measure_registration(&m, result);
    } else if (point->benchmark == BENCH_FOOTPRINT) {
        measure_footprint(&m);
    } else {
        measure_steady(&m, result);
    }

    link_swap(0);
}

int measure_main(int fd)
{
    worker_begin(fd);
    if (!measure_is_floor()) {
        link_open();
    }

    worker_answer(&(bench_result_t){OUTCOME_OK});
    if (!measure_is_floor()) {
        link_connect();
    }

    worker_serve(measure);
    traffic_release(&traffic);
    if (!measure_is_floor()) {
        link_close();
    }

    staged_close();
    cuda_ops.close();
    vulkan_ops.close();
    return EXIT_SUCCESS;
}
