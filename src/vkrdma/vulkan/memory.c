/*
 * Allocating, exporting and freeing device memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/memory.h"

#include <fcntl.h>
#include <string.h>

_Static_assert((VKRDMA_HANDLE_VULKAN_OPAQUE_FD == VKRDMA_VK_OPAQUE_FD) &&
                       (VKRDMA_HANDLE_VULKAN_DMA_BUF == VKRDMA_VK_DMA_BUF),
               "handles carry Vulkan's own flags");

ucs_status_t vkrdma_vk_buffer_new(const vkrdma_vk_context_t *context,
                                  VkExternalMemoryHandleTypeFlags handle_types,
                                  VkDeviceSize size, VkBufferUsageFlags usage,
                                  VkBuffer *buffer_p,
                                  VkMemoryRequirements *requirements)
{
    VkExternalMemoryBufferCreateInfo external = {
            .sType       = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
            .handleTypes = handle_types,
    };
    VkBufferCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
            .pNext = (handle_types != 0) ? &external : NULL,
            .size  = size,
            .usage = usage,
    };
    ucs_status_t status;
    VkBuffer buffer;

    if (size > context->physical->max_buffer) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = VKRDMA_VK_CALL(context, CreateBuffer, &info, NULL, &buffer);
    if (status == UCS_OK) {
        context->vk.GetBufferMemoryRequirements(context->handle, buffer,
                                                requirements);
        *buffer_p = buffer;
    }
    return status;
}

uint32_t vkrdma_vk_memory_type(const vkrdma_vk_physical_t *physical,
                               uint32_t types, VkMemoryPropertyFlags properties)
{
    VkMemoryPropertyFlags unwanted = VK_MEMORY_PROPERTY_RDMA_CAPABLE_BIT_NV &
                                     ~properties;
    uint32_t plain, mappable;

    plain = vkrdma_vk_find_type(physical, types, properties, unwanted);
    if (plain == VKRDMA_VK_NO_TYPE) {
        unwanted = 0;
        plain    = vkrdma_vk_find_type(physical, types, properties, unwanted);
    }

    /* A mappable type opens the window, unless its heap is only the window. */
    mappable = vkrdma_vk_find_type(physical, types,
                                   properties | VKRDMA_VK_MAPPABLE, unwanted);
    return ((mappable != VKRDMA_VK_NO_TYPE) &&
            (vkrdma_vk_heap_size(physical, mappable) >=
             vkrdma_vk_heap_size(physical, plain))) ?
                   mappable :
                   plain;
}

ucs_status_t vkrdma_vk_memory_commit(vkrdma_vk_memory_t *memory,
                                     const void *chain,
                                     VkBufferUsageFlags usage, int dedicated)
{
    VkMemoryDedicatedAllocateInfo dedication = {
            .sType  = VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO,
            .buffer = memory->buffer,
    };
    VkMemoryAllocateFlagsInfo flags = {
            .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT,
    };
    VkMemoryAllocateInfo info = {
            .sType           = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
            .pNext           = chain,
            .allocationSize  = memory->size,
            .memoryTypeIndex = memory->type,
    };
    vkrdma_vk_context_t *context         = memory->context;
    const vkrdma_vk_physical_t *physical = context->physical;
    ucs_status_t status;

    if ((memory->type >= physical->memory.memoryTypeCount) ||
        (vkrdma_vk_find_type(physical, 1u << memory->type, 0, 0) ==
         VKRDMA_VK_NO_TYPE)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (memory->size > vkrdma_vk_heap_size(physical, memory->type)) {
        return UCS_ERR_NO_MEMORY;
    }

    if (dedicated) {
        vkrdma_vk_chain_add(&info, &dedication);
    }
    memory->has_address = context->device_address &&
                          (usage & VKRDMA_VK_ADDRESS);
    if (memory->has_address) {
        vkrdma_vk_chain_add(&info, &flags);
    }

    /* A driver need not notice that it is past maxMemoryAllocationCount. */
    status = (context->allocations++ < physical->max_allocation_count) ?
                     VKRDMA_VK_CALL(context, AllocateMemory, &info, NULL,
                                    &memory->handle) :
                     UCS_ERR_EXCEEDS_LIMIT;
    if (status != UCS_OK) {
        memory->handle = VK_NULL_HANDLE;
        --context->allocations;
    }
    return status;
}

ucs_status_t vkrdma_vk_memory_bind(const vkrdma_vk_memory_t *memory)
{
    return VKRDMA_VK_CALL(memory->context, BindBufferMemory, memory->buffer,
                          memory->handle, 0);
}

ucs_status_t
vkrdma_vk_memory_allocate(vkrdma_vk_context_t *context,
                          const vkrdma_vk_plan_t *plan, VkDeviceSize size,
                          VkBufferUsageFlags usage, vkrdma_vk_memory_t *memory)
{
    VkExportMemoryAllocateInfo export = {
            .sType       = VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO,
            .handleTypes = plan->handle_types,
    };
    VkMemoryRequirements needs;
    ucs_status_t status;

    memory->context     = context;
    memory->buffer_size = vkrdma_align_up(size, plan->granularity);
    memory->external    = !!(plan->handle_types & VKRDMA_VK_ANY_FD);

    status = vkrdma_vk_buffer_new(context, plan->handle_types,
                                  memory->buffer_size, usage, &memory->buffer,
                                  &needs);
    if (status != UCS_OK) {
        return status;
    }

    memory->size = needs.size;
    memory->type = vkrdma_vk_memory_type(context->physical,
                                         needs.memoryTypeBits,
                                         plan->properties);

    status = vkrdma_vk_memory_commit(memory,
                                     (plan->handle_types != 0) ? &export : NULL,
                                     usage, plan->dedicated);
    return (status == UCS_OK) ? vkrdma_vk_memory_bind(memory) : status;
}

ucs_status_t
vkrdma_vk_memory_map(const vkrdma_vk_memory_t *memory, void **address_p)
{
    return VKRDMA_VK_CALL(memory->context, MapMemory, memory->handle, 0,
                          VK_WHOLE_SIZE, 0, address_p);
}

void vkrdma_vk_memory_free(vkrdma_vk_memory_t *memory)
{
    vkrdma_vk_context_t *context = memory->context;

    if (memory->buffer != VK_NULL_HANDLE) {
        context->vk.DestroyBuffer(context->handle, memory->buffer, NULL);
    }
    if (memory->handle != VK_NULL_HANDLE) {
        context->vk.FreeMemory(context->handle, memory->handle, NULL);
        --context->allocations;
    }
    *memory = (vkrdma_vk_memory_t){NULL};
}

ucs_status_t vkrdma_vk_memory_export(const vkrdma_vk_context_t *context,
                                     VkDeviceMemory memory, uint32_t fd_type,
                                     int *fd_p)
{
    VkMemoryGetFdInfoKHR info = {
            .sType      = VK_STRUCTURE_TYPE_MEMORY_GET_FD_INFO_KHR,
            .memory     = memory,
            .handleType = fd_type,
    };
    ucs_status_t status;
    int fd = -1;

    status = VKRDMA_VK_CALL(context, GetMemoryFdKHR, &info, &fd);
    if (status != UCS_OK) {
        return status;
    }

    /* Lavapipe reports success when it has no fd to give. */
    if (fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
        return vkrdma_vk_failed(VK_ERROR_INVALID_EXTERNAL_HANDLE,
                                "vkGetMemoryFdKHR");
    }

    *fd_p = fd;
    return UCS_OK;
}

void vkrdma_vk_memory_describe(vkrdma_block_t *block,
                               const vkrdma_vk_physical_t *physical,
                               VkExternalMemoryHandleTypeFlags handle_types,
                               uint32_t type)
{
    vkrdma_handle_vulkan_t *vulkan = &block->handle.vulkan;

    memcpy(vulkan->driver_uuid, physical->driver_uuid, VK_UUID_SIZE);
    vulkan->handle_types = handle_types;
    vulkan->memory_type  = type;
    vulkan->fd_type      = (handle_types & VKRDMA_VK_OPAQUE_FD) ?
                                   VKRDMA_VK_OPAQUE_FD :
                                   (handle_types & VKRDMA_VK_DMA_BUF);
    block->handle.type   = (vulkan->fd_type != 0) ? VKRDMA_HANDLE_VULKAN_FD :
                                                    VKRDMA_HANDLE_NONE;
}

ucs_status_t vkrdma_vk_memory_locate(vkrdma_block_t *block,
                                     const vkrdma_vk_context_t *context,
                                     VkDeviceMemory memory)
{
    VkMemoryGetRemoteAddressInfoNV info = {
            .sType      = VK_STRUCTURE_TYPE_MEMORY_GET_REMOTE_ADDRESS_INFO_NV,
            .memory     = memory,
            .handleType = VKRDMA_VK_RDMA,
    };
    VkRemoteAddressNV address;
    ucs_status_t status;

    /* Anything else would be invalid usage, which a driver need not catch. */
    if (!(block->handle.vulkan.handle_types & context->handle_types &
          VKRDMA_VK_RDMA) ||
        !vkrdma_vk_type_has(context->physical, block->handle.vulkan.memory_type,
                            VK_MEMORY_PROPERTY_RDMA_CAPABLE_BIT_NV)) {
        return UCS_OK;
    }

    status = VKRDMA_VK_CALL(context, GetMemoryRemoteAddressNV, &info, &address);
    if (status == UCS_OK) {
        block->rdma_address = address;
    }
    return status;
}
