/*
 * The queue engine: batches of copies on the library's transfer queue.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "copy/engine.h"
#include "vulkan/alias.h"
#include "vulkan/import.h"
#include "vulkan/own_block.h"
#include "vulkan/rows.h"
#include "vulkan/submit.h"

#include <stdlib.h>

#define VKRDMA_VK_BATCHES 16

/* How far back in a batch a copy looks for others that it overlaps */
#define VKRDMA_VK_LOOK_BACK 64

/* The most strided moves in a batch */
#define VKRDMA_VK_STRIDED 16

typedef struct {
    VkBuffer dst, src; /* With no source it writes zeros */
    VkBufferCopy region;
    int waits; /* For the copies before it, which share bytes with it */
    const vkrdma_move_t *strided; /* In place of the region; or NULL */
} vkrdma_vk_copy_t;

typedef struct {
    unsigned count;      /* Of moves */
    uint64_t value;      /* The semaphore has it once they have ended */
    ucs_status_t status; /* Of the submission */
} vkrdma_vk_batch_t;

typedef struct {
    vkrdma_vk_own_t *own;
    VkCommandPool pool;
    VkSemaphore semaphore;
    uint64_t value; /* Of the last batch that was submitted */
    vkrdma_vk_sheets_t sheets;

    /* Submitted batches: a ring that counts up for ever */
    unsigned head, tail;
    vkrdma_vk_batch_t batches[VKRDMA_VK_BATCHES];
    VkCommandBuffer commands[VKRDMA_VK_BATCHES];

    /* The next batch, and its ranges that other devices share */
    unsigned copy_count, range_count, strided_count;
    vkrdma_move_t strided[VKRDMA_VK_STRIDED];
    vkrdma_vk_copy_t copies[VKRDMA_CHANNEL_DEPTH];
    VkBufferMemoryBarrier ranges[2 * VKRDMA_CHANNEL_DEPTH];
} vkrdma_vk_channel_t;

static double
vkrdma_vk_queue_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    return (op->via_host || (op->type == VKRDMA_OP_REDUCE)) ?
                   VKRDMA_COST_DECLINED :
           vkrdma_op_is_strided(op->type) ?
                   vkrdma_vk_rows_cost(op, load) :
                   vkrdma_cost_of(load->queue, op->src.length);
}

static void vkrdma_vk_queue_prepare(vkrdma_block_t *block)
{
    if (vkrdma_vk_block_memory(block) == NULL) {
        vkrdma_vk_alias_prepare(block);
    }
}

static ucs_status_t vkrdma_vk_queue_attach(vkrdma_block_t *block, void **view_p)
{
    vkrdma_vk_memory_t *memory = vkrdma_vk_block_memory(block);
    vkrdma_vk_own_t *own;
    ucs_status_t status;

    if (memory != NULL) {
        *view_p = memory;
        return UCS_OK;
    }

    if ((block->handle.type != VKRDMA_HANDLE_VULKAN_FD) &&
        (block->handle.type != VKRDMA_HANDLE_CUDA_FD)) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = vkrdma_vk_own_get(block->gpu, &own);
    if (status != UCS_OK) {
        return status;
    }

    memory = calloc(1, sizeof(*memory));
    if (memory == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    status = vkrdma_vk_import_whole(&own->super, block, memory);
    if (status != UCS_OK) {
        vkrdma_vk_memory_free(memory);
        free(memory);
        return status;
    }

    *view_p = memory;
    return UCS_OK;
}

static void vkrdma_vk_queue_detach(vkrdma_block_t *block, void *view)
{
    if (view != vkrdma_vk_block_memory(block)) {
        vkrdma_vk_memory_free(view);
        free(view);
    }
}

static void vkrdma_vk_channel_close(void *arg)
{
    vkrdma_vk_channel_t *channel       = arg;
    const vkrdma_vk_context_t *context = &channel->own->super;

    vkrdma_vk_sheets_free(channel->own, &channel->sheets);
    context->vk.DestroySemaphore(context->handle, channel->semaphore, NULL);
    context->vk.DestroyCommandPool(context->handle, channel->pool, NULL);
    free(channel);
}

static ucs_status_t vkrdma_vk_channel_init(vkrdma_vk_channel_t *channel)
{
    const vkrdma_vk_context_t *context = &channel->own->super;
    VkSemaphoreTypeCreateInfo timeline = {
            .sType         = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE,
    };
    VkSemaphoreCreateInfo semaphore_info = {
            VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline};
    VkCommandPoolCreateInfo pool_info = {
            .sType            = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
            .flags            = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            .queueFamilyIndex = channel->own->family,
    };
    VkCommandBufferAllocateInfo commands = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandBufferCount = VKRDMA_VK_BATCHES,
    };
    VkSemaphore semaphore;
    ucs_status_t status;

    status = VKRDMA_VK_CALL(context, CreateSemaphore, &semaphore_info, NULL,
                            &semaphore);
    if (status != UCS_OK) {
        return status;
    }

    channel->semaphore = semaphore;
    status = VKRDMA_VK_CALL(context, CreateCommandPool, &pool_info, NULL,
                            &commands.commandPool);
    if (status != UCS_OK) {
        return status;
    }

    channel->pool = commands.commandPool;
    return VKRDMA_VK_CALL(context, AllocateCommandBuffers, &commands,
                          channel->commands);
}

static ucs_status_t vkrdma_vk_channel_open(vkrdma_gpu_t *gpu, void **channel_p)
{
    vkrdma_vk_channel_t *channel;
    vkrdma_vk_own_t *own;
    ucs_status_t status;

    status = vkrdma_vk_own_get(gpu, &own);
    if (status != UCS_OK) {
        return status;
    }

    channel = calloc(1, sizeof(*channel));
    if (channel == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    channel->own = own;
    status       = vkrdma_vk_channel_init(channel);
    if (status != UCS_OK) {
        vkrdma_vk_channel_close(channel);
        return status;
    }

    *channel_p = channel;
    return UCS_OK;
}

static void vkrdma_vk_channel_add_range(vkrdma_vk_channel_t *channel,
                                        const vkrdma_vk_memory_t *memory,
                                        size_t offset, size_t length)
{
    if (memory->external) {
        channel->ranges[channel->range_count++] = vkrdma_vk_shared_range(
                &vkrdma_vk_transfers, channel->own->family, memory->buffer,
                offset, length);
    }
}

static int vkrdma_vk_copy_writes(const vkrdma_vk_copy_t *copy, VkBuffer buffer,
                                 VkDeviceSize offset, VkDeviceSize size)
{
    return (copy->dst == buffer) &&
           (offset < (copy->region.dstOffset + copy->region.size)) &&
           (copy->region.dstOffset < (offset + size));
}

/* UCT leaves the order of such copies open, and benchmarks make them all the
 * time, but to Vulkan they are a data race. */
static int
vkrdma_vk_copy_must_wait(const vkrdma_vk_copy_t *copy, unsigned earlier)
{
    const vkrdma_vk_copy_t *other = copy;
    unsigned i;

    for (i = ucs_min(earlier, VKRDMA_VK_LOOK_BACK); (i > 0) && !other->waits;
         --i) {
        --other;
        if ((other->strided != NULL) ||
            vkrdma_vk_copy_writes(other, copy->dst, copy->region.dstOffset,
                                  copy->region.size) ||
            vkrdma_vk_copy_writes(other, copy->src, copy->region.srcOffset,
                                  copy->region.size) ||
            vkrdma_vk_copy_writes(copy, other->src, other->region.srcOffset,
                                  other->region.size)) {
            return 1;
        }
    }
    return 0;
}

static ucs_status_t
vkrdma_vk_channel_enqueue(void *arg, const vkrdma_move_t *move)
{
    static const vkrdma_vk_memory_t zeros = {.buffer_size = VK_WHOLE_SIZE};
    const vkrdma_vk_memory_t *dst         = move->dst_view;
    const vkrdma_vk_memory_t *src         = (move->type != VKRDMA_OP_ZERO) ?
                                                    move->src_view :
                                                    &zeros;
    const vkrdma_span_t to                = vkrdma_move_reach(move, 1);
    const vkrdma_span_t from              = vkrdma_move_reach(move, 0);
    vkrdma_vk_channel_t *channel          = arg;
    vkrdma_vk_copy_t *copy = &channel->copies[channel->copy_count];

    if (ucs_unlikely(((to.offset + to.length) > dst->buffer_size) ||
                     ((from.offset + from.length) > src->buffer_size))) {
        return vkrdma_fail(UCS_ERR_OUT_OF_RANGE,
                           "no VkBuffer reaches the last bytes of this memory: "
                           "allocate the size in its VkMemoryRequirements");
    }

    *copy = (vkrdma_vk_copy_t){dst->buffer,
                               src->buffer,
                               {move->src_offset, move->dst_offset,
                                move->length}};
    if (ucs_unlikely(vkrdma_op_is_strided(move->type))) {
        if (channel->strided_count == VKRDMA_VK_STRIDED) {
            return UCS_ERR_NO_RESOURCE;
        }

        channel->strided[channel->strided_count] = *move;
        copy->strided = &channel->strided[channel->strided_count++];
        copy->waits   = (channel->copy_count != 0);
    } else if (ucs_unlikely(vkrdma_vk_copy_writes(copy, copy->src,
                                                  move->src_offset,
                                                  move->length))) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "the source and destination of %zu bytes overlap: "
                           "copy by way of another buffer",
                           move->length);
    } else {
        copy->waits = vkrdma_vk_copy_must_wait(copy, channel->copy_count);
    }

    ++channel->copy_count;
    vkrdma_vk_channel_add_range(channel, dst, to.offset, to.length);
    vkrdma_vk_channel_add_range(channel, src, from.offset, from.length);
    return UCS_OK;
}

static ucs_status_t
vkrdma_vk_channel_record(vkrdma_vk_channel_t *channel, VkCommandBuffer commands)
{
    const vkrdma_vk_context_t *context = &channel->own->super;
    const vkrdma_vk_use_t *use         = &vkrdma_vk_transfers;
    ucs_status_t status                = vkrdma_vk_begin(context, commands);
    const vkrdma_vk_copy_t *copy;

    if (status != UCS_OK) {
        return status;
    }

    vkrdma_vk_barrier(context, commands, use, channel->range_count,
                      channel->ranges);
    for (copy = channel->copies; copy < (channel->copies + channel->copy_count);
         ++copy) {
        if (copy->waits) {
            vkrdma_vk_barrier(context, commands, use, 0, NULL);
        }

        if (ucs_unlikely(copy->strided != NULL)) {
            vkrdma_vk_rows_record(channel->own, &channel->sheets, commands,
                                  copy->strided);
        } else if (copy->src != VK_NULL_HANDLE) {
            context->vk.CmdCopyBuffer(commands, copy->src, copy->dst, 1,
                                      &copy->region);
        } else {
            context->vk.CmdFillBuffer(commands, copy->dst,
                                      copy->region.dstOffset, copy->region.size,
                                      0);
        }
    }
    return vkrdma_vk_end(context, commands, use, channel->range_count,
                         channel->ranges);
}

static void vkrdma_vk_channel_submit(vkrdma_vk_channel_t *channel)
{
    unsigned index                       = channel->head++ % VKRDMA_VK_BATCHES;
    uint64_t value                       = channel->value + 1;
    VkTimelineSemaphoreSubmitInfo signal = {
            .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
            .signalSemaphoreValueCount = 1,
            .pSignalSemaphoreValues    = &value,
    };
    VkSubmitInfo submit = {
            .sType                = VK_STRUCTURE_TYPE_SUBMIT_INFO,
            .pNext                = &signal,
            .commandBufferCount   = 1,
            .pCommandBuffers      = &channel->commands[index],
            .signalSemaphoreCount = 1,
            .pSignalSemaphores    = &channel->semaphore,
    };
    vkrdma_vk_own_t *own = channel->own;
    ucs_status_t status;

    status = vkrdma_vk_channel_record(channel, channel->commands[index]);
    if (status == UCS_OK) {
        vkrdma_lock(&own->queue_lock);
        status = vkrdma_vk_check(own->super.vk.QueueSubmit(own->queue, 1,
                                                           &submit,
                                                           VK_NULL_HANDLE),
                                 "vkQueueSubmit");
        vkrdma_unlock(&own->queue_lock);
    }

    if (ucs_unlikely(status == UCS_ERR_IO_ERROR)) {
        own->super.physical->gpu->lost = 1;
    }

    channel->value += (status == UCS_OK);
    channel->batches[index] = (vkrdma_vk_batch_t){channel->copy_count,
                                                  channel->value, status};
    channel->copy_count = channel->range_count = channel->strided_count = 0;
}

/* How a batch has ended, or UCS_INPROGRESS. */
static ucs_status_t vkrdma_vk_channel_poll(const vkrdma_vk_channel_t *channel,
                                           const vkrdma_vk_batch_t *batch)
{
    vkrdma_vk_own_t *own = channel->own;
    vkrdma_gpu_t *gpu    = own->super.physical->gpu;
    ucs_status_t status;
    uint64_t reached;

    status = VKRDMA_VK_CALL(&own->super, GetSemaphoreCounterValue,
                            channel->semaphore, &reached);
    if (ucs_likely((status != UCS_ERR_IO_ERROR) && !gpu->lost)) {
        /* Any other failure of the query says nothing of the copies. */
        return ((status == UCS_OK) && (reached >= batch->value)) ?
                       batch->status :
                       UCS_INPROGRESS;
    }

    gpu->lost = 1;
    return vkrdma_vk_wait_lost(&own->super, own->queue, &own->queue_lock);
}

static ucs_status_t vkrdma_vk_channel_progress(void *arg, unsigned *count_p)
{
    vkrdma_vk_channel_t *channel = arg;
    const vkrdma_vk_batch_t *batch;
    ucs_status_t status;

    if (channel->head == channel->tail) {
        /* The first command buffer is the likeliest to be in the cache. */
        channel->head = channel->tail = 0;
    }

    if ((channel->copy_count != 0) &&
        ((channel->head - channel->tail) < VKRDMA_VK_BATCHES)) {
        vkrdma_vk_channel_submit(channel);
    }

    *count_p = 0;
    if (channel->head == channel->tail) {
        return UCS_OK;
    }

    batch  = &channel->batches[channel->tail % VKRDMA_VK_BATCHES];
    status = vkrdma_vk_channel_poll(channel, batch);
    if (status == UCS_INPROGRESS) {
        return UCS_OK;
    }

    ++channel->tail;
    *count_p = batch->count;
    if (ucs_unlikely(status != UCS_OK)) {
        vkrdma_error("a copy on %s failed: %s",
                     channel->own->super.physical->gpu->name,
                     vkrdma_vk_cure(status));
    }
    return status;
}

static const vkrdma_engine_ops_t vkrdma_vk_queue_ops = {
        .counter       = VKRDMA_COUNTER_QUEUE,
        .cost          = vkrdma_vk_queue_cost,
        .prepare       = vkrdma_vk_queue_prepare,
        .attach        = vkrdma_vk_queue_attach,
        .detach        = vkrdma_vk_queue_detach,
        .alloc_bounce  = vkrdma_vk_block_alloc_bounce,
        .pin           = vkrdma_vk_block_pin,
        .channel_open  = vkrdma_vk_channel_open,
        .channel_close = vkrdma_vk_channel_close,
        .enqueue       = vkrdma_vk_channel_enqueue,
        .progress      = vkrdma_vk_channel_progress,
};

VKRDMA_ENGINE_REGISTER(VKRDMA_ENGINE_QUEUE, &vkrdma_vk_queue_ops)
