/*
 * Streams of messages, agreements, and work for a borrowed copier.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "task.h"

#include "message.h"

#include "copy/memcpy.h"
#include "mpi/host.h"

#include <stdlib.h>

/* UCX would stage messages into less. */
#define VKRDMA_COLL_GPU_SCRATCH_MIN (16 * UCS_KBYTE)

int vkrdma_coll_task_init(vkrdma_coll_task_t *task,
                          const vkrdma_coll_module_t *module,
                          const vkrdma_coll_plan_t *plan, int tag)
{
    const size_t each     = 2 * (size_t)module->size;
    MPI_Request *requests = malloc(VKRDMA_COLL_STREAMS * each *
                                   sizeof(MPI_Request));

    *task = (vkrdma_coll_task_t){module, plan,
                                 .places = malloc((each + 1) *
                                                  sizeof(*task->places))};
    if ((requests == NULL) || (task->places == NULL)) {
        free(task->places);
        free(requests);
        return 0;
    }

    UCS_STATIC_ASSERT(VKRDMA_COLL_STREAMS <= VKRDMA_COLL_TAGS);
    for (int i = 0; i < VKRDMA_COLL_STREAMS; i++) {
        task->streams[i] = (vkrdma_coll_stream_t){requests + (i * each), 0,
                                                  tag + i};
    }
    return 1;
}

void vkrdma_coll_task_cleanup(vkrdma_coll_task_t *task)
{
    vkrdma_assert(task->copier == NULL);
    if (task->gpu_scratch != NULL) {
        vkrdma_scratch_put(task->gpu_scratch);
    } else if (task->scratch != NULL) {
        vkrdma_mpi_host_put(task->scratch, task->host_scratch);
    }
    free(task->streams[0].requests);
    free(task->places);
}

void vkrdma_coll_note(vkrdma_coll_task_t *task, ucs_status_t status)
{
    if ((task->status == UCS_OK) && (status != UCS_INPROGRESS)) {
        task->status = status;
    }
}

static void vkrdma_coll_post(vkrdma_coll_task_t *task,
                             vkrdma_coll_stream_t *stream, int peer,
                             vkrdma_coll_block_t block, int is_send)
{
    if (block.length == 0) {
        return;
    }

    if (vkrdma_coll_message_post(task->module, block, peer, stream->tag,
                                 is_send, &stream->requests[stream->count])) {
        stream->count++;
    } else {
        vkrdma_coll_note(task, UCS_ERR_IO_ERROR);
    }
}

void vkrdma_coll_send(vkrdma_coll_task_t *task, vkrdma_coll_stream_t *stream,
                      int peer, vkrdma_coll_block_t block)
{
    vkrdma_coll_post(task, stream, peer, block, 1);
}

void vkrdma_coll_recv(vkrdma_coll_task_t *task, vkrdma_coll_stream_t *stream,
                      int peer, vkrdma_coll_block_t block)
{
    vkrdma_coll_post(task, stream, peer, block, 0);
}

int vkrdma_coll_stream_is_idle(vkrdma_coll_task_t *task,
                               vkrdma_coll_stream_t *stream)
{
    ucs_status_t status;

    for (; stream->count > 0; stream->count--) {
        status = vkrdma_coll_message_test(&stream->requests[stream->count - 1]);
        if (status == UCS_INPROGRESS) {
            return 0;
        }
        vkrdma_coll_note(task, status);
    }
    return 1;
}

void vkrdma_coll_agree(vkrdma_coll_task_t *task, unsigned flags)
{
    if ((task->status == UCS_ERR_OUT_OF_RANGE) ||
        (task->status == UCS_ERR_INVALID_ADDR)) {
        flags |= VKRDMA_COLL_REFUSED;
    } else if (task->status != UCS_OK) {
        flags |= VKRDMA_COLL_FAILED;
    }

    task->flags    = flags;
    task->heard    = 0;
    task->distance = 1;
}

/* In each step a rank passes on all that it has heard, twice as far as before.
 */
int vkrdma_coll_has_agreed(vkrdma_coll_task_t *task)
{
    vkrdma_coll_stream_t *stream = &task->streams[0];

    while (vkrdma_coll_stream_is_idle(task, stream)) {
        if (task->distance == 0) {
            return 1;
        }

        task->flags |= task->heard;
        if (task->distance < task->module->size) {
            vkrdma_coll_recv(task, stream,
                             vkrdma_coll_peer(task, -task->distance),
                             (vkrdma_coll_block_t){(char *)&task->heard,
                                                   sizeof(task->heard)});
            vkrdma_coll_send(task, stream,
                             vkrdma_coll_peer(task, task->distance),
                             (vkrdma_coll_block_t){(char *)&task->flags,
                                                   sizeof(task->flags)});
            task->distance *= 2;
            continue;
        }

        task->distance = 0;
        if (task->flags & VKRDMA_COLL_REFUSED) {
            vkrdma_coll_note(task, UCS_ERR_REJECTED);
        } else if (task->flags & VKRDMA_COLL_FAILED) {
            vkrdma_coll_note(task, UCS_ERR_CANCELED);
        }
    }
    return 0;
}

static int vkrdma_coll_may_work(vkrdma_coll_task_t *task, size_t length)
{
    if ((length == 0) || (task->status != UCS_OK)) {
        return 0;
    }

    if ((task->copier == NULL) &&
        ((task->copier = vkrdma_copier_borrow()) == NULL)) {
        vkrdma_coll_note(task, UCS_ERR_NO_MEMORY);
    }
    return task->copier != NULL;
}

void vkrdma_coll_copy(vkrdma_coll_task_t *task, vkrdma_place_t dst,
                      vkrdma_place_t src, size_t length, int in_order)
{
    const vkrdma_copier_params_t params = {VKRDMA_COPIER_UNREPORTED,
                                           .in_order = in_order};

    if (!vkrdma_coll_may_work(task, length)) {
        return;
    }

    vkrdma_coll_note(task, vkrdma_copier_start(task->copier, dst, src, length,
                                               &params));
    if ((dst.space != &vkrdma_space_local) ||
        (src.space != &vkrdma_space_local)) {
        vkrdma_counters_add(&task->copier->dispatcher.counters,
                            VKRDMA_COUNTER_PEER, length);
    }
}

void vkrdma_coll_reduce(vkrdma_coll_task_t *task, unsigned output_count,
                        size_t length)
{
    const vkrdma_copier_params_t params = {VKRDMA_COPIER_UNREPORTED};
    const vkrdma_reduction_t reduction  = {.arith   = task->plan->arith,
                                           .length  = length,
                                           .inputs  = task->places,
                                           .outputs = task->places +
                                                      task->module->size,
                                           .input_count  = task->module->size,
                                           .output_count = output_count};

    if (vkrdma_coll_may_work(task, length)) {
        vkrdma_coll_note(task, vkrdma_reduction_start(task->copier, &reduction,
                                                      &params));
    }
}

int vkrdma_coll_gpu_is_idle(vkrdma_coll_task_t *task)
{
    ucs_status_t status;

    if (task->copier == NULL) {
        return 1;
    }

    vkrdma_copier_progress(task->copier);
    status = vkrdma_copier_flush(task->copier, NULL, NULL);
    if (status == UCS_INPROGRESS) {
        return 0;
    }

    vkrdma_coll_note(task, status);
    vkrdma_copier_give_back(task->copier);
    task->copier = NULL;
    return 1;
}

void vkrdma_coll_get_scratch(vkrdma_coll_task_t *task, size_t length)
{
    const vkrdma_coll_plan_t *plan  = task->plan;
    const vkrdma_coll_range_t *near = plan->input.on_device ? &plan->input :
                                                              &plan->output;

    if ((task->scratch != NULL) || (length == 0)) {
        return;
    }

    if (near->on_device && (length >= VKRDMA_COLL_GPU_SCRATCH_MIN)) {
        task->gpu_scratch = vkrdma_scratch_get_at(near->address, length);
    }

    task->scratch = (task->gpu_scratch != NULL) ?
                            task->gpu_scratch->address :
                            vkrdma_mpi_host_get(length, &task->host_scratch);
    if (task->scratch == NULL) {
        vkrdma_coll_note(task, UCS_ERR_NO_MEMORY);
    }
}
