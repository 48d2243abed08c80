/*
 * Recording, submitting and polling batches of launches.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/batch.h"

/* The ranges of a batch that other devices share */
typedef struct {
    uint32_t count;
    VkBufferMemoryBarrier all[VKRDMA_VK_OPERANDS * VKRDMA_VK_BATCH_LAUNCHES];
} vkrdma_vk_ranges_t;

static void
vkrdma_vk_batcher_end(vkrdma_vk_tenant_t *tenant, vkrdma_vk_compute_t *compute)
{
    vkrdma_vk_batcher_t *self = ucs_derived_of(tenant, vkrdma_vk_batcher_t);
    const vkrdma_vk_functions_t *vk = &compute->context->vk;
    VkDevice device                 = compute->context->handle;
    unsigned i;

    for (i = 0; i < VKRDMA_VK_BATCH_RING; ++i) {
        vk->DestroyFence(device, self->batches[i].fence, NULL);
        self->batches[i].fence = VK_NULL_HANDLE;
    }

    vk->DestroyCommandPool(device, self->command_pool, NULL);
    vk->DestroyDescriptorPool(device, self->descriptor_pool, NULL);
    self->command_pool    = VK_NULL_HANDLE;
    self->descriptor_pool = VK_NULL_HANDLE;
}

static ucs_status_t vkrdma_vk_batch_init(const vkrdma_vk_batcher_t *self,
                                         vkrdma_vk_launch_batch_t *batch)
{
    static const VkFenceCreateInfo fence = {
            VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    const vkrdma_vk_compute_t *compute = self->super.compute;
    VkDescriptorSetLayout layouts[VKRDMA_VK_BATCH_LAUNCHES];
    VkDescriptorSetAllocateInfo sets = {
            VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
            self->descriptor_pool, VKRDMA_VK_BATCH_LAUNCHES, layouts};
    VkCommandBufferAllocateInfo commands = {
            .sType       = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandPool = self->command_pool,
            .commandBufferCount = 1,
    };
    ucs_status_t status;
    unsigned i;

    for (i = 0; i < VKRDMA_VK_BATCH_LAUNCHES; ++i) {
        layouts[i] = compute->kernels->set_layout;
    }

    status = VKRDMA_VK_CALL(compute->context, AllocateDescriptorSets, &sets,
                            batch->sets);
    if (status == UCS_OK) {
        status = VKRDMA_VK_CALL(compute->context, AllocateCommandBuffers,
                                &commands, &batch->commands);
    }
    if (status == UCS_OK) {
        status = VKRDMA_VK_CREATE(compute->context, Fence, &fence,
                                  &batch->fence);
    }
    return status;
}

static ucs_status_t vkrdma_vk_batcher_init(vkrdma_vk_batcher_t *self)
{
    const uint32_t sets = VKRDMA_VK_BATCH_RING * VKRDMA_VK_BATCH_LAUNCHES;
    const vkrdma_vk_compute_t *compute     = self->super.compute;
    const VkDescriptorPoolSize size        = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                              sets * VKRDMA_VK_BINDINGS};
    VkDescriptorPoolCreateInfo descriptors = {
            .sType         = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
            .maxSets       = sets,
            .poolSizeCount = 1,
            .pPoolSizes    = &size,
    };
    VkCommandPoolCreateInfo commands = {
            .sType            = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
            .flags            = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            .queueFamilyIndex = compute->family,
    };
    ucs_status_t status;
    unsigned i;

    status = VKRDMA_VK_CREATE(compute->context, DescriptorPool, &descriptors,
                              &self->descriptor_pool);
    if (status == UCS_OK) {
        status = VKRDMA_VK_CREATE(compute->context, CommandPool, &commands,
                                  &self->command_pool);
    }

    for (i = 0; (i < VKRDMA_VK_BATCH_RING) && (status == UCS_OK); ++i) {
        status = vkrdma_vk_batch_init(self, &self->batches[i]);
    }
    return status;
}

ucs_status_t
vkrdma_vk_batcher_use(vkrdma_vk_batcher_t *self, vkrdma_vk_compute_t *compute)
{
    ucs_status_t status;

    if (self->super.compute == compute) {
        return UCS_OK;
    } else if ((self->move_count != 0) || (self->head != self->tail)) {
        return UCS_ERR_NO_RESOURCE;
    }

    status = vkrdma_vk_kernels_open(compute);
    if (status != UCS_OK) {
        return status;
    }

    vkrdma_vk_tenant_leave(&self->super);
    self->super.end = vkrdma_vk_batcher_end;
    vkrdma_vk_tenant_join(&self->super, compute);
    status = vkrdma_vk_batcher_init(self);
    if (status != UCS_OK) {
        vkrdma_vk_tenant_leave(&self->super);
    }
    return status;
}

ucs_status_t
vkrdma_vk_batcher_add(vkrdma_vk_batcher_t *self, vkrdma_vk_launch_t move)
{
    const size_t most = (move.walk != NULL) ? SIZE_MAX : VKRDMA_VK_LAUNCH_MAX;
    size_t rest       = move.lengths[0], step;

    if (((rest - 1) / most) >=
        (VKRDMA_VK_BATCH_LAUNCHES - self->launch_count)) {
        vkrdma_assert(self->launch_count != 0);
        return UCS_ERR_NO_RESOURCE;
    }

    for (; rest != 0; rest -= step) {
        step = ucs_min(rest, most);
        for (unsigned i = 0; (i < VKRDMA_VK_OPERANDS) && (move.walk == NULL);
             ++i) {
            move.lengths[i] = step;
        }

        self->launches[self->launch_count++] = move;
        for (unsigned i = 0; i < VKRDMA_VK_OPERANDS; ++i) {
            move.offsets[i] += step;
        }
    }

    ++self->move_count;
    ++self->super.compute->moves;
    return UCS_OK;
}

/* The steps of a chain repeat their ranges, and each is acquired once. */
static void vkrdma_vk_ranges_add(vkrdma_vk_ranges_t *ranges, uint32_t family,
                                 VkBuffer buffer, size_t offset, size_t length)
{
    VkBufferMemoryBarrier *range;

    for (range = ranges->all; range < (ranges->all + ranges->count); ++range) {
        if ((range->buffer == buffer) && (range->offset == offset) &&
            (range->size == length)) {
            return;
        }
    }

    ranges->all[ranges->count++] = vkrdma_vk_shared_range(&vkrdma_vk_launches,
                                                          family, buffer,
                                                          offset, length);
}

static void vkrdma_vk_batcher_list_ranges(const vkrdma_vk_batcher_t *self,
                                          vkrdma_vk_ranges_t *ranges)
{
    const vkrdma_vk_launch_t *launch;
    unsigned i;

    ranges->count = 0;
    for (launch = self->launches;
         launch < (self->launches + self->launch_count); ++launch) {
        for (i = 0; i < VKRDMA_VK_OPERANDS; ++i) {
            if (launch->memories[i]->external) {
                vkrdma_vk_ranges_add(ranges, self->super.compute->family,
                                     launch->memories[i]->buffer,
                                     launch->offsets[i], launch->lengths[i]);
            }
        }
    }
}

static ucs_status_t
vkrdma_vk_batcher_record(const vkrdma_vk_batcher_t *self,
                         const vkrdma_vk_launch_batch_t *batch)
{
    const vkrdma_vk_compute_t *compute = self->super.compute;
    const vkrdma_vk_context_t *context = compute->context;
    ucs_status_t status = vkrdma_vk_begin(context, batch->commands);
    vkrdma_vk_ranges_t ranges;

    if (status != UCS_OK) {
        return status;
    }

    vkrdma_vk_batcher_list_ranges(self, &ranges);
    for (unsigned i = 0; i < self->launch_count; ++i) {
        vkrdma_vk_barrier(context, batch->commands, &vkrdma_vk_launches,
                          (i == 0) ? ranges.count : 0, ranges.all);
        vkrdma_vk_kernel_record(compute, batch->commands, batch->sets[i],
                                &self->launches[i]);
    }
    return vkrdma_vk_end(context, batch->commands, &vkrdma_vk_launches,
                         ranges.count, ranges.all);
}

static void vkrdma_vk_batcher_submit(vkrdma_vk_batcher_t *self)
{
    vkrdma_vk_launch_batch_t *batch =
            &self->batches[self->head++ % VKRDMA_VK_BATCH_RING];
    const vkrdma_vk_compute_t *compute = self->super.compute;
    const vkrdma_vk_context_t *context = compute->context;
    VkSubmitInfo submit                = {
                           .sType              = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .commandBufferCount = 1,
                           .pCommandBuffers    = &batch->commands,
    };
    ucs_status_t status;

    status = VKRDMA_VK_CALL(context, ResetFences, 1, &batch->fence);
    if (status == UCS_OK) {
        status = vkrdma_vk_batcher_record(self, batch);
    }
    if (status == UCS_OK) {
        vkrdma_lock(compute->queue_lock);
        status = vkrdma_vk_check(context->vk.QueueSubmit(compute->queue, 1,
                                                         &submit, batch->fence),
                                 "vkQueueSubmit");
        vkrdma_unlock(compute->queue_lock);
    }

    batch->status    = status;
    batch->moves     = self->move_count;
    self->move_count = self->launch_count = 0;
}

/* How a batch has ended, or UCS_INPROGRESS. */
static ucs_status_t vkrdma_vk_batch_poll(vkrdma_vk_compute_t *compute,
                                         const vkrdma_vk_launch_batch_t *batch)
{
    const vkrdma_vk_context_t *context = compute->context;
    atomic_int *lost = context->is_applications ? &compute->lost :
                                                  &context->physical->gpu->lost;

    ucs_status_t status = batch->status;
    VkResult result;

    if (ucs_likely(status == UCS_OK)) {
        /* Any other failure of the query says nothing of the launches. */
        result = context->vk.GetFenceStatus(context->handle, batch->fence);
        status = (result == VK_SUCCESS)           ? UCS_OK :
                 (result == VK_ERROR_DEVICE_LOST) ? UCS_ERR_IO_ERROR :
                                                    UCS_INPROGRESS;
    }

    if (ucs_likely((status != UCS_ERR_IO_ERROR) && !*lost)) {
        return status;
    }

    *lost = 1;
    return vkrdma_vk_wait_lost(context, compute->queue, compute->queue_lock);
}

ucs_status_t
vkrdma_vk_batcher_progress(vkrdma_vk_batcher_t *self, unsigned *count_p)
{
    const vkrdma_vk_launch_batch_t *batch;
    ucs_status_t status;

    if ((self->move_count != 0) &&
        ((self->head - self->tail) < VKRDMA_VK_BATCH_RING)) {
        vkrdma_vk_batcher_submit(self);
    }

    *count_p = 0;
    if (self->head == self->tail) {
        return UCS_OK;
    }

    batch  = &self->batches[self->tail % VKRDMA_VK_BATCH_RING];
    status = vkrdma_vk_batch_poll(self->super.compute, batch);
    if (status == UCS_INPROGRESS) {
        return UCS_OK;
    }

    ++self->tail;
    *count_p = batch->moves;

    /* Last, since another thread may then give the queue back. */
    self->super.compute->moves -= *count_p;
    return status;
}
