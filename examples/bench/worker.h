/*
 * The parts of a worker process. A failure answers the driver and ends it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_BENCH_WORKER_H_
#define VKRDMA_BENCH_WORKER_H_

#include "../common/gpu.h"
#include "bench.h"

#define BUFFER_SCRATCH (4 * MIB)
#define BUFFER_GRAIN   (2 * MIB)
#define BUSY_SECONDS   2.0 /* Drivers reset a GPU that computes much longer */
#define STAGED_CHUNK   (2 * MIB)

#define bench_min(_a, _b) (((_a) < (_b)) ? (_a) : (_b))
#define bench_max(_a, _b) (((_a) > (_b)) ? (_a) : (_b))

typedef struct memory_ops memory_ops_t;

typedef struct {
    const memory_ops_t *ops;
    memory_t kind;
    size_t length;
    char *address; /* For UCX; NULL where it has none */
    gpu_buffer_t vulkan;
    void *handle; /* The driver's, where a kind has one */
} buffer_t;

/* Equal messages that rotate through the slots of two buffers */
typedef struct {
    buffer_t send, recv;
    size_t bytes, stride, slots;
    size_t sent, received; /* Counts of messages */
} traffic_t;

/* Bytes are written and checked by the driver's calls, never by libvkrdma. */
struct memory_ops {
    /* Returns the device's name. It is called again for every point. */
    const char *(*open)(void);
    void (*close)(void);
    void (*alloc)(buffer_t *buffer);
    /* Give the buffer its address, where that takes a call; or NULL. */
    void (*publish)(buffer_t *buffer);
    void (*free)(buffer_t *buffer);
    /* Host memory of BUFFER_SCRATCH bytes, and blocking copies with it */
    void *(*scratch)(void);
    void (*write)(const buffer_t *buffer, size_t offset, size_t length);
    void (*read)(const buffer_t *buffer, size_t offset, size_t length);
    /* The floor: the next "count" messages, copied by copy_methods[method] */
    void (*copy)(traffic_t *traffic, unsigned count, unsigned method);
    const char *copy_methods[3];
    /* Keep the GPU computing. Prepare returns NULL, or why it cannot be done;
     * stop tells whether the computation was still running. */
    const char *(*busy_prepare)(void);
    void (*busy_start)(void);
    int (*busy_stop)(void);
};

extern bench_role_t worker_role;
extern const memory_ops_t host_ops, vulkan_ops, cuda_ops;

/* Take the role from the driver, which listens on "fd". */
void worker_begin(int fd);
void worker_answer(const bench_result_t *result);
/* Answer the driver's points until it has no more. */
void worker_serve(void (*measure)(const bench_point_t *, bench_result_t *));
/* Give a point no figure, and go on. */
void worker_decline(bench_result_t *result, const char *reason);
/* Call in every turn of a loop that has found nothing to do. */
void worker_idle(unsigned *turns_p);
/* BENCH_BIT of the library's counters that rose since the last call */
uint64_t worker_counters(void);
void worker_quit(outcome_t outcome, const char *format, ...)
        __attribute__((noreturn, format(printf, 2, 3)));

static inline size_t bench_round_up(size_t value, size_t multiple)
{
    return (value + multiple - 1) / multiple * multiple;
}

/* Message N goes from slot N + 1 to slot N, so that a mix-up shows. */
static inline size_t traffic_next_send(traffic_t *traffic)
{
    return (++traffic->sent % traffic->slots) * traffic->stride;
}

static inline size_t traffic_next_recv(traffic_t *traffic)
{
    return (traffic->received++ % traffic->slots) * traffic->stride;
}

/* traffic.c */
const memory_ops_t *memory_ops_of(memory_t kind);
/* Allocated, but not yet published */
buffer_t buffer_create(memory_t kind, size_t length);
void buffer_publish(buffer_t *buffer);
/* Lay out at most "slots" messages; returns whether the buffers are new. */
int traffic_prepare(traffic_t *traffic, memory_t kind, size_t bytes,
                    size_t slots);
void traffic_release(traffic_t *traffic);
/* Clear the slots that will be checked, and start again at message 0. */
void traffic_restart(traffic_t *traffic);
void traffic_verify(const traffic_t *traffic, int sender);

/* link.c: UCP, and a socket beside it */
void link_open(void);
void link_connect(void);
void link_close(void);
int link_carries_cuda(void);
/* Give the peer a number and take its own: a barrier that makes progress. */
uint64_t link_swap(uint64_t value);
void *link_post(int sending, void *address, size_t length);
void link_wait(void *request);
/* The next "count" messages, in pieces of at most "chunk" bytes */
void link_transfer(traffic_t *traffic, int sending, unsigned count,
                   size_t chunk);
/* Seconds that it takes to register memory and pack its key */
double link_register(void *address, size_t length);

/* vulkan.c */
const gpu_t *vulkan_gpu(void);
/* Wait by polling, which is quicker than sleeping in the driver. */
void vulkan_wait(gpu_job_t *job);
/* Memory that can be exported, and that vulkan_ops.free takes back */
int vulkan_alloc_exported(buffer_t *buffer);

/* staged.c: link_transfer() for Vulkan memory, without the plugin */
void staged_transfer(traffic_t *traffic, int sending, unsigned count);
void staged_close(void);

/* ucc.c: why UCC cannot work on this memory, or NULL */
const char *rival_ucc_refusal(memory_t memory);
/* How many collectives UCC has brought to a good end */
uint64_t rival_ucc_completed(void);

#endif
