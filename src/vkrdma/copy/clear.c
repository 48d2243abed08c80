/*
 * Clearing through the CPU window, or on the transfer queue. Neither needs any
 * other memory, so it works on a GPU that is full.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/clear.h"

#include "base/config.h"
#include "mem/driver.h"
#include "copy/cpu_window.h"

#include <sched.h>

#define VKRDMA_CLEAR_WINDOW_STEP (64 * UCS_KBYTE)
#define VKRDMA_CLEAR_QUEUE_STEP  UCS_GBYTE

static pthread_mutex_t vkrdma_clear_lock = PTHREAD_MUTEX_INITIALIZER;
static void *vkrdma_clear_channels[VKRDMA_GPU_MAX];

static ucs_status_t
vkrdma_clear_by_window(vkrdma_block_t *block, size_t offset, size_t length)
{
    static char zeros[VKRDMA_CLEAR_WINDOW_STEP];
    ucs_status_t status = UCS_OK;
    size_t done, step;

    for (done = 0; (done < length) && (status == UCS_OK); done += step) {
        step   = ucs_min(length - done, sizeof(zeros));
        status = vkrdma_cpu_window_copy(&(vkrdma_span_t){block, offset + done,
                                                         step},
                                        &(vkrdma_span_t){NULL, (uintptr_t)zeros,
                                                         step});
    }
    return status;
}

static ucs_status_t
vkrdma_clear_by_queue(vkrdma_block_t *block, size_t offset, size_t length)
{
    const vkrdma_engine_ops_t *queue = vkrdma_engines[VKRDMA_ENGINE_QUEUE];
    void **channel     = &vkrdma_clear_channels[block->gpu->index];
    vkrdma_move_t move = {.dst = block};
    ucs_status_t status;
    unsigned ended;
    size_t done;

    status = vkrdma_block_view(block, VKRDMA_ENGINE_QUEUE, &move.dst_view);
    pthread_mutex_lock(&vkrdma_clear_lock);
    if ((status == UCS_OK) && (*channel == NULL)) {
        status = queue->channel_open(block->gpu, channel);
    }

    for (done = 0; (done < length) && (status == UCS_OK); done += move.length) {
        move.dst_offset = offset + done;
        move.length     = ucs_min(length - done, VKRDMA_CLEAR_QUEUE_STEP);
        status          = queue->enqueue(*channel, &move);
        for (ended = 0; (status == UCS_OK) && (ended == 0); sched_yield()) {
            status = queue->progress(*channel, &ended);
        }
    }
    pthread_mutex_unlock(&vkrdma_clear_lock);
    return status;
}

ucs_status_t vkrdma_clear(vkrdma_block_t *block, size_t offset, size_t length)
{
    ucs_status_t status;

    if ((vkrdma_config.engines & VKRDMA_BIT(VKRDMA_ENGINE_WINDOW)) &&
        (length <= block->gpu->tuning->window_write_max) &&
        (vkrdma_clear_by_window(block, offset, length) == UCS_OK)) {
        return UCS_OK;
    }

    status = vkrdma_clear_by_queue(block, offset, length);
    if (status != UCS_OK) {
        vkrdma_error("cannot clear %zu new bytes on %s: %s; "
                     "UCX_LOG_LEVEL=diag gives the driver's answer",
                     length, block->gpu->name, ucs_status_string(status));
    }
    return status;
}
