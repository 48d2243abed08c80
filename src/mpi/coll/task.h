/*
 * One run of a plan, and the things that it can start and then wait for:
 * messages, an agreement, and work for the GPU. It belongs to one thread at a
 * time. After a failure it starts no more work, but goes on with its messages,
 * so that no other rank waits for ever.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_COLL_TASK_H_
#define VKRDMA_COLL_TASK_H_

#include "plan.h"

#include "copy/reduce.h"

#define VKRDMA_COLL_STREAMS 3

/* What an agreement finds: each is set if it holds for any rank. */
enum {
    VKRDMA_COLL_REFUSED   = 1u << 0, /* Its buffer is bad */
    VKRDMA_COLL_FAILED    = 1u << 1, /* It has failed in another way */
    VKRDMA_COLL_ON_DEVICE = 1u << 2,
    VKRDMA_COLL_NO_KEYS   = 1u << 3,
    VKRDMA_COLL_SHIFTS    = 1u << 4
};

/* Messages of one tag, at most one to and one from each rank at a time. */
typedef struct vkrdma_coll_stream {
    MPI_Request *requests;
    unsigned count;
    int tag;
} vkrdma_coll_stream_t;

typedef struct vkrdma_coll_task {
    const vkrdma_coll_module_t *module;
    const vkrdma_coll_plan_t *plan; /* NULL if it only tells of a failure */
    ucs_status_t status;            /* The first failure */
    vkrdma_coll_stream_t
            streams[VKRDMA_COLL_STREAMS]; /* The first for agreements */
    unsigned flags, heard; /* Of the last agreement, and its last message */
    int distance; /* To the peers of its next step; 0 once it is over */
    vkrdma_copier_t *copier; /* While there is work on it */
    char *scratch;
    vkrdma_scratch_t *gpu_scratch; /* It is this, */
    size_t host_scratch;           /* or so much host memory */
    vkrdma_place_t *places;        /* Room for two for each rank, and one */
} vkrdma_coll_task_t;

/* Returns 0 if there is no memory. */
int vkrdma_coll_task_init(vkrdma_coll_task_t *task,
                          const vkrdma_coll_module_t *module,
                          const vkrdma_coll_plan_t *plan, int tag);

/* Nothing may be outstanding. */
void vkrdma_coll_task_cleanup(vkrdma_coll_task_t *task);

void vkrdma_coll_note(vkrdma_coll_task_t *task, ucs_status_t status);

/* The rank that is so many places after this one, in a circle. */
static inline int vkrdma_coll_peer(const vkrdma_coll_task_t *task, int distance)
{
    return (task->module->rank + task->module->size + distance) %
           task->module->size;
}

/* At most "limit" bytes of a block of plain bytes, from an offset on. */
static inline vkrdma_coll_block_t
vkrdma_coll_part(vkrdma_coll_block_t block, size_t offset, size_t limit)
{
    return (offset < block.length) ?
                   (vkrdma_coll_block_t){block.address + offset,
                                         ucs_min(block.length - offset,
                                                 limit)} :
                   (vkrdma_coll_block_t){NULL};
}

/* An empty block makes no message. */
void vkrdma_coll_send(vkrdma_coll_task_t *task, vkrdma_coll_stream_t *stream,
                      int peer, vkrdma_coll_block_t block);
void vkrdma_coll_recv(vkrdma_coll_task_t *task, vkrdma_coll_stream_t *stream,
                      int peer, vkrdma_coll_block_t block);

/* Whether all its messages have ended. */
int vkrdma_coll_stream_is_idle(vkrdma_coll_task_t *task,
                               vkrdma_coll_stream_t *stream);

/* Begin an agreement. It is a barrier too, and tells all of any failure. */
void vkrdma_coll_agree(vkrdma_coll_task_t *task, unsigned flags);

/* Whether the agreement, and all else on the first stream, has ended. */
int vkrdma_coll_has_agreed(vkrdma_coll_task_t *task);

/* Copies that start together are one batch. */
void vkrdma_coll_copy(vkrdma_coll_task_t *task, vkrdma_place_t dst,
                      vkrdma_place_t src, size_t length, int in_order);

/* Reduce "places", one input for each rank, into the outputs that follow. */
void vkrdma_coll_reduce(vkrdma_coll_task_t *task, unsigned output_count,
                        size_t length);

/* Whether the copies and reductions have ended. */
int vkrdma_coll_gpu_is_idle(vkrdma_coll_task_t *task);

/* Set "scratch", once: on the GPU of the buffers, or else on the host. */
void vkrdma_coll_get_scratch(vkrdma_coll_task_t *task, size_t length);

#endif
