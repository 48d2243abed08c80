/*
 * Making buffers external, and following them to their memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "state.h"

/* Those with which the GPU only reads a buffer */
#define LAYER_READ_USAGE \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | \
     VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | \
     VK_BUFFER_USAGE_INDEX_BUFFER_BIT | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT | \
     VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT)

/* VkBufferUsageFlags2CreateInfo, which older headers lack */
#define LAYER_TYPE_WIDE_USAGE ((VkStructureType)1000470006)
typedef struct {
    VkStructureType sType;
    const void *pNext;
    uint64_t usage;
} layer_wide_usage_t;

/* The program's request, or that with our handle types. */
typedef struct {
    VkBufferCreateInfo info;
    VkExternalMemoryBufferCreateInfo external;
} layer_buffer_request_t;

static const char layer_buffer_refused[] =
        "the driver shares no buffer with its usage and flags; copy the bytes "
        "to a plain storage buffer";

static uint64_t layer_buffer_usage(const VkBufferCreateInfo *info)
{
    const layer_wide_usage_t *wide =
            vkrdma_vk_chain_find(info->pNext, LAYER_TYPE_WIDE_USAGE);

    return (wide != NULL) ? wide->usage : info->usage;
}

static int layer_buffer_is_shareable(const layer_device_t *device,
                                     const VkBufferCreateInfo *info)
{
    const layer_wide_usage_t *wide =
            vkrdma_vk_chain_find(info->pNext, LAYER_TYPE_WIDE_USAGE);
    const layer_wide_usage_t usage           = {LAYER_TYPE_WIDE_USAGE, NULL,
                                      (wide != NULL) ? wide->usage : 0};
    VkPhysicalDeviceExternalBufferInfo query = {
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_BUFFER_INFO,
            (wide != NULL) ? &usage : NULL, info->flags, info->usage};
    VkExternalBufferProperties result = {
            VK_STRUCTURE_TYPE_EXTERNAL_BUFFER_PROPERTIES};

    for (uint32_t rest = device->handle_types; rest != 0; rest &= rest - 1) {
        query.handleType = rest & -rest;
        device->instance->GetPhysicalDeviceExternalBufferProperties(
                device->super.physical, &query, &result);
        if (!layer_is_shareable(&result.externalMemoryProperties)) {
            return 0;
        }
    }
    return 1;
}

/* Returns NULL, or why the buffer cannot be sent. A buffer that the program has
 * made external stays as it is. */
static const char *layer_buffer_prepare(const layer_device_t *device,
                                        const VkBufferCreateInfo *info,
                                        layer_buffer_request_t *request)
{
    const VkStructureType type =
            VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO;
    const VkExternalMemoryBufferCreateInfo *own =
            vkrdma_vk_chain_find(info->pNext, type);
    const char *refusal = NULL;

    *request = (layer_buffer_request_t){*info};
    if (own != NULL) {
        request->external = *own;
    } else if (device->hides_mappable &&
               !(layer_buffer_usage(info) & ~(uint64_t)LAYER_READ_USAGE)) {
        /* Only the host can fill it, so it needs that memory more. */
        refusal = "it was left free to lie in mappable video memory, which the "
                  "driver does not export; add TRANSFER_DST to its usage";
    } else if ((info->flags & VK_BUFFER_CREATE_PROTECTED_BIT) ||
               !layer_buffer_is_shareable(device, info)) {
        refusal = layer_buffer_refused;
    } else {
        request->external = (VkExternalMemoryBufferCreateInfo){
                type, info->pNext, device->handle_types};
        request->info.pNext = &request->external;
    }

    /* It is external only in case it is bound to memory that is exportable. */
    if (info->flags & VK_BUFFER_CREATE_SPARSE_BINDING_BIT) {
        return "it is sparse, so it lies in no one allocation; copy the bytes "
               "to a buffer that is not";
    }
    return refusal;
}

/* Whether it may keep a dedication: peers must repeat it, and shaders must be
 * able to reduce it. */
static int layer_buffer_is_repeatable(const layer_buffer_request_t *request)
{
    return (request->external.handleTypes != 0) &&
           (request->info.usage & VK_BUFFER_USAGE_STORAGE_BUFFER_BIT) &&
           (vkrdma_vk_dedicated_cure(&request->info, VK_TRUE) == NULL);
}

/* The device's count of buffers like this one that wait for memory */
static unsigned *
layer_buffer_waiting(layer_device_t *device, const layer_buffer_t *buffer)
{
    return (buffer->handle_types & device->handle_types) ?
                   &device->waiting_shared :
                   &device->waiting_plain;
}

static void
layer_buffer_end_wait(layer_device_t *device, layer_buffer_t *buffer)
{
    *layer_buffer_waiting(device, buffer) -= buffer->is_waiting;
    buffer->is_waiting = 0;
}

static void layer_buffer_add(layer_device_t *device, VkBuffer handle,
                             const layer_buffer_request_t *request,
                             const char *refusal)
{
    layer_buffer_t buffer = {
            .size          = request->info.size,
            .usage         = (uint32_t)layer_buffer_usage(&request->info),
            .handle_types  = (refusal == NULL) ? request->external.handleTypes :
                                                 0,
            .is_repeatable = layer_buffer_is_repeatable(request),
            .is_waiting    = 1,
            .refusal       = refusal,
    };
    khint_t position;
    int result;

    if ((layer_thread.carried == NULL) &&
        !(layer_thread.capture_usage & ~buffer.usage)) {
        buffer.capture = layer_thread.capture;
    }

    layer_lock();
    buffer.serial = ++layer.serial;
    position      = kh_put(layer_buffers, &device->buffers, (uint64_t)handle,
                           &result);
    if (result >= 0) {
        kh_val(&device->buffers, position) = buffer;
        ++*layer_buffer_waiting(device, &buffer);
    }
    layer_unlock();
}

VkResult layer_CreateBuffer(VkDevice handle, const VkBufferCreateInfo *info,
                            const VkAllocationCallbacks *allocator,
                            VkBuffer *buffer_p)
{
    layer_device_t *device   = layer_device_of(handle);
    VkBufferCreateInfo asked = *info;
    layer_buffer_request_t request;
    const char *refusal;
    VkResult result;

    asked.pNext = layer_chain_carry(info->pNext);
    refusal     = layer_buffer_prepare(device, &asked, &request);
    result = device->CreateBuffer(handle, &request.info, allocator, buffer_p);
    if ((result != VK_SUCCESS) && (request.info.pNext != asked.pNext)) {
        request = (layer_buffer_request_t){asked};
        refusal = (refusal != NULL) ? refusal : layer_buffer_refused;
        result  = device->CreateBuffer(handle, &asked, allocator, buffer_p);
    }

    if (result == VK_SUCCESS) {
        layer_buffer_add(device, *buffer_p, &request, refusal);
    }
    return result;
}

void layer_DestroyBuffer(VkDevice handle, VkBuffer buffer,
                         const VkAllocationCallbacks *allocator)
{
    layer_device_t *device = layer_device_of(handle);
    khint_t position;

    layer_lock();
    position = kh_get(layer_buffers, &device->buffers, (uint64_t)buffer);
    if (position != kh_end(&device->buffers)) {
        layer_buffer_end_wait(device, &kh_val(&device->buffers, position));
        kh_del(layer_buffers, &device->buffers, position);
    }
    layer_unlock();
    device->DestroyBuffer(handle, buffer, allocator);
}

void layer_GetBufferMemoryRequirements(VkDevice handle, VkBuffer buffer,
                                       VkMemoryRequirements *needs)
{
    if (layer_thread.is_probing) {
        layer_thread.probed = (uint64_t)buffer;
    } else {
        layer_device_of(handle)->GetBufferMemoryRequirements(handle, buffer,
                                                             needs);
    }
}

/* The answer must be that for the buffer that the layer would create. */
void layer_GetDeviceBufferMemoryRequirements(
        VkDevice handle, const VkDeviceBufferMemoryRequirements *info,
        VkMemoryRequirements2 *needs)
{
    const layer_device_t *device           = layer_device_of(handle);
    VkDeviceBufferMemoryRequirements query = *info;
    layer_buffer_request_t request;

    (void)layer_buffer_prepare(device, info->pCreateInfo, &request);
    query.pCreateInfo = &request.info;
    device->GetDeviceBufferMemoryRequirements(handle, &query, needs);
}

static void layer_buffer_bound(layer_device_t *device, VkBuffer handle,
                               VkDeviceMemory memory, VkDeviceSize offset)
{
    const layer_memory_t *record;
    layer_buffer_t *buffer;

    layer_lock();
    buffer = layer_buffer_find(device, handle);
    record = layer_memory_find(device, memory);
    if (buffer != NULL) {
        layer_buffer_end_wait(device, buffer);
        buffer->memory        = memory;
        buffer->memory_serial = (record != NULL) ? record->serial : 0;
        buffer->offset        = offset;
    }
    layer_unlock();
}

VkResult layer_BindBufferMemory(VkDevice handle, VkBuffer buffer,
                                VkDeviceMemory memory, VkDeviceSize offset)
{
    layer_device_t *device = layer_device_of(handle);
    VkResult result = device->BindBufferMemory(handle, buffer, memory, offset);

    if (result == VK_SUCCESS) {
        layer_buffer_bound(device, buffer, memory, offset);
    }
    return result;
}

VkResult layer_BindBufferMemory2(VkDevice handle, uint32_t count,
                                 const VkBindBufferMemoryInfo *infos)
{
    layer_device_t *device = layer_device_of(handle);
    VkResult result        = device->BindBufferMemory2(handle, count, infos);

    for (uint32_t i = 0; (result == VK_SUCCESS) && (i < count); ++i) {
        layer_buffer_bound(device, infos[i].buffer, infos[i].memory,
                           infos[i].memoryOffset);
    }
    return result;
}

VkDeviceAddress
layer_GetBufferDeviceAddress(VkDevice handle,
                             const VkBufferDeviceAddressInfo *info)
{
    layer_device_t *device  = layer_device_of(handle);
    VkDeviceAddress address = device->GetBufferDeviceAddress(handle, info);
    layer_buffer_t *buffer;

    layer_lock();
    buffer = layer_buffer_find(device, info->buffer);
    if (buffer != NULL) {
        buffer->device_address = address;
    }
    layer_unlock();
    return address;
}
