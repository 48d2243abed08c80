/*
 * VkBuffers on the application's device, over new or existing regions.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "alloc.h"
#include "vulkan/alias.h"
#include "vulkan/app.h"
#include "vulkan/import.h"
#include "vulkan/plan.h"

#include <stdlib.h>

/* A block on the application's device. The buffers of a slab share one, since
 * a device may have only a few thousand allocations. */
typedef struct {
    vkrdma_vk_memory_t memory; /* With a buffer only if that is the sole one */
    vkrdma_block_t *block;
    unsigned users;
    ucs_list_link_t link;
} vkrdma_vk_backing_t;

typedef struct vkrdma_vk_buffer {
    VkBuffer handle;
    vkrdma_vk_backing_t *backing;
    vkrdma_region_t *region; /* If it was created for this buffer */
    vkrdma_region_t *opened; /* Or else, to keep others out of its memory */
} vkrdma_vk_buffer_t;

/* Called with the device's lock, as are all the static functions. */
static void
vkrdma_vk_buffer_free(vkrdma_vk_device_h device, vkrdma_vk_buffer_t *buffer)
{
    vkrdma_vk_backing_t *backing = buffer->backing;

    if (buffer->region != NULL) {
        (void)vkrdma_region_retire(buffer->region);
        vkrdma_region_put(buffer->region);
    } else if (buffer->opened != NULL) {
        vkrdma_region_put(buffer->opened);
    }

    if ((backing == NULL) || (buffer->handle != backing->memory.buffer)) {
        device->super.vk.DestroyBuffer(device->super.handle, buffer->handle,
                                       NULL);
    }

    if ((backing != NULL) && (--backing->users == 0)) {
        vkrdma_vk_memory_free(&backing->memory);
        vkrdma_block_put(backing->block);
        ucs_list_del(&backing->link);
        free(backing);
    }
    free(buffer);
}

static ucs_status_t vkrdma_vk_backing_new(vkrdma_vk_device_h device,
                                          vkrdma_vk_buffer_t *buffer,
                                          vkrdma_block_t *block)
{
    buffer->backing = calloc(1, sizeof(*buffer->backing));
    if (buffer->backing == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    buffer->backing->block = (block != NULL) ? vkrdma_block_hold(block) : NULL;
    buffer->backing->users = 1;
    ucs_list_add_head(&device->backings, &buffer->backing->link);
    return UCS_OK;
}

static ucs_status_t
vkrdma_vk_backing_get(vkrdma_vk_device_h device, vkrdma_vk_buffer_t *buffer,
                      vkrdma_block_t *block, VkBufferUsageFlags usage,
                      uint32_t type)
{
    vkrdma_vk_backing_t *backing;
    ucs_status_t status;

    ucs_list_for_each (backing, &device->backings, link) {
        if ((backing->block == block) && (backing->memory.type == type) &&
            (backing->memory.buffer == VK_NULL_HANDLE) &&
            (backing->memory.has_address || !(usage & VKRDMA_VK_ADDRESS))) {
            ++backing->users;
            buffer->backing = backing;
            return UCS_OK;
        }
    }

    status = vkrdma_vk_backing_new(device, buffer, block);
    if (status != UCS_OK) {
        return status;
    }

    buffer->backing->memory.type = type;
    return vkrdma_vk_import_memory(&device->super, block, usage, 0,
                                   &buffer->backing->memory);
}

static ucs_status_t vkrdma_vk_buffer_failed(ucs_status_t status, size_t size)
{
    return (status == UCS_OK) ?
                   UCS_OK :
                   vkrdma_fail(status,
                               "cannot make a VkBuffer of %zu bytes: %s", size,
                               vkrdma_vk_cure(status));
}

/* The specification lets dedicated memory have one buffer, like its first. */
static ucs_status_t
vkrdma_vk_buffer_bind_sole(vkrdma_vk_device_h device,
                           vkrdma_vk_buffer_t *buffer, vkrdma_block_t *block,
                           size_t offset, size_t size, VkBufferUsageFlags usage)
{
    VkBufferUsageFlags allowed = block->handle.vulkan.dedicated_usage;
    ucs_status_t status;

    if ((offset != 0) || (usage & ~allowed)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "this memory is dedicated to a buffer: open it from "
                           "its start, with a usage within 0x%x",
                           allowed);
    }

    if (!vkrdma_vk_usage_is_repeatable(device->super.device_address, allowed) ||
        (block->handle.vulkan.handle_types & ~device->super.handle_types)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "this memory is dedicated to a buffer that the "
                           "device cannot repeat: enable what "
                           "vkrdma_vk_requirements_query() lists, and "
                           "bufferDeviceAddress if its usage needs that");
    }

    status = vkrdma_vk_backing_new(device, buffer, block);
    if (status == UCS_OK) {
        status         = vkrdma_vk_import_whole(&device->super, block,
                                                &buffer->backing->memory);
        buffer->handle = buffer->backing->memory.buffer;
    }
    return vkrdma_vk_buffer_failed(status, size);
}

static ucs_status_t
vkrdma_vk_buffer_bind_part(vkrdma_vk_device_h device,
                           vkrdma_vk_buffer_t *buffer, vkrdma_block_t *block,
                           size_t offset, size_t size, VkBufferUsageFlags usage,
                           uint32_t fd_type)
{
    vkrdma_vk_context_t *context = &device->super;
    VkMemoryRequirements needs;
    ucs_status_t status;

    status = vkrdma_vk_buffer_new(context, fd_type, size, usage,
                                  &buffer->handle, &needs);
    if (status != UCS_OK) {
        return vkrdma_vk_buffer_failed(status, size);
    }

    if (((offset % needs.alignment) != 0) ||
        (needs.size > (block->size - offset))) {
        return vkrdma_fail(
                UCS_ERR_INVALID_PARAM,
                "this buffer cannot start %zu bytes into its memory: "
                "align its address and size to %zu",
                offset, (size_t)needs.alignment);
    }

    status = vkrdma_vk_backing_get(device, buffer, block, usage,
                                   vkrdma_vk_import_type(context, block,
                                                         needs.memoryTypeBits));
    if ((status == UCS_ERR_UNSUPPORTED) && (usage & VKRDMA_VK_ADDRESS)) {
        return vkrdma_fail(status,
                           "the driver gives this memory no device address: "
                           "allocate it with "
                           "VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT");
    } else if (status == UCS_OK) {
        status = VKRDMA_VK_CALL(context, BindBufferMemory, buffer->handle,
                                buffer->backing->memory.handle, offset);
    }
    return vkrdma_vk_buffer_failed(status, size);
}

static ucs_status_t vkrdma_vk_buffer_bind(vkrdma_vk_device_h device,
                                          vkrdma_vk_buffer_t *buffer,
                                          vkrdma_block_t *block, size_t offset,
                                          size_t size, VkBufferUsageFlags usage)
{
    vkrdma_vk_context_t *context = &device->super;
    ucs_status_t status;
    uint32_t fd_type;

    vkrdma_vk_alias_prepare(block);
    status = vkrdma_vk_import_fd_type(context, block, &fd_type);
    if (status == UCS_ERR_UNSUPPORTED) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "this %s memory of %s has no fd that the device can "
                           "import: enable what vkrdma_vk_requirements_query() "
                           "lists, on that GPU, or use vkrdma_memcpy()",
                           vkrdma_kind_name(block->kind), block->gpu->name);
    } else if (status != UCS_OK) {
        return vkrdma_vk_buffer_failed(status, size);
    }

    if (vkrdma_vk_is_dedicated(block) &&
        !vkrdma_vk_may_alias(context->physical, VKRDMA_VK_ALIAS_UNDEDICATED)) {
        return vkrdma_vk_buffer_bind_sole(device, buffer, block, offset, size,
                                          usage);
    }

    return vkrdma_vk_buffer_bind_part(device, buffer, block, offset, size,
                                      usage, fd_type);
}

/* Memory with no fd cannot come from the library's device. */
static ucs_status_t
vkrdma_vk_buffer_allocate(vkrdma_vk_device_h device, vkrdma_vk_buffer_t *buffer,
                          const vkrdma_vk_plan_t *plan, size_t size,
                          VkBufferUsageFlags usage, uint64_t routes)
{
    const vkrdma_vk_physical_t *physical = device->super.physical;
    vkrdma_vk_app_memory_t described     = {
                .handle_types = plan->handle_types,
                .origin       = VKRDMA_REGION_BUFFER,
                .routes       = routes,
    };
    vkrdma_vk_memory_t *memory;
    ucs_status_t status;

    status = vkrdma_vk_plan_check_size(physical, plan, size);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_vk_backing_new(device, buffer, NULL);
    if (status != UCS_OK) {
        return vkrdma_vk_buffer_failed(status, size);
    }

    memory = &buffer->backing->memory;
    status = vkrdma_vk_memory_allocate(&device->super, plan, size, usage,
                                       memory);
    buffer->handle = memory->buffer;
    if ((status == UCS_OK) &&
        vkrdma_vk_type_has(physical, memory->type, VKRDMA_VK_MAPPABLE)) {
        status = vkrdma_vk_memory_map(memory, &described.mapped);
    }
    if (status != UCS_OK) {
        return vkrdma_vk_buffer_failed(status, size);
    }

    described.handle = memory->handle;
    described.size   = memory->size;
    described.type   = memory->type;
    described.length = size;
    status = vkrdma_vk_app_publish(physical, &device->super, &described,
                                   &buffer->region);
    if (status == UCS_OK) {
        memory->handle = VK_NULL_HANDLE; /* The block has adopted it */
    }
    return status;
}

static ucs_status_t
vkrdma_vk_buffer_make(vkrdma_vk_device_h device, vkrdma_vk_buffer_t *buffer,
                      size_t size, VkBufferUsageFlags usage, uint64_t routes)
{
    const vkrdma_vk_physical_t *physical = device->super.physical;
    uint64_t usable                      = (routes != 0) ? routes : UINT64_MAX;
    vkrdma_vk_plan_t plan;
    ucs_status_t status;

    plan = vkrdma_vk_plan_choose(physical, physical->handle_types, routes);
    if (!(plan.handle_types & VKRDMA_VK_OPAQUE_FD) &&
        (plan.handle_types & ~device->super.handle_types)) {
        /* The device lacks the extension to take that memory in. */
        usable &= ~(VKRDMA_BIT(VKRDMA_ROUTE_VULKAN_DMABUF) |
                    VKRDMA_BIT(VKRDMA_ROUTE_RDMA_ADDRESS));
        if (!(usable & UCS_MASK(VKRDMA_ROUTE_LAST))) {
            return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                               "the required routes need extensions that this "
                               "VkDevice lacks: enable what "
                               "vkrdma_vk_requirements_query() lists");
        }
        routes = usable;
    } else if (!(plan.handle_types & VKRDMA_VK_ANY_FD)) {
        return vkrdma_vk_buffer_allocate(device, buffer, &plan, size, usage,
                                         routes);
    }

    status = vkrdma_alloc_region(physical->gpu, size, routes,
                                 VKRDMA_REGION_BUFFER, &buffer->region);
    if (status != UCS_OK) {
        return status;
    }

    return vkrdma_vk_buffer_bind(device, buffer, buffer->region->block,
                                 buffer->region->offset, size, usage);
}

static ucs_status_t
vkrdma_vk_buffer_list(vkrdma_vk_device_h device, vkrdma_vk_buffer_t *buffer)
{
    int result;
    khint_t position = kh_put(vkrdma_vk_buffers, &device->buffers,
                              (uint64_t)buffer->handle, &result);

    if (result < 0) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a buffer");
    }

    kh_val(&device->buffers, position) = buffer;
    return UCS_OK;
}

/* Make a buffer over part of a region, or over a new one if that is NULL. */
static ucs_status_t
vkrdma_vk_buffer_add(vkrdma_vk_device_h device,
                     const vkrdma_vk_buffer_params_t *params, uint64_t routes,
                     vkrdma_region_t *region, VkBuffer *buffer_p,
                     void **address_p)
{
    VkBufferUsageFlags usage   = params->usage | VKRDMA_VK_TRANSFER;
    vkrdma_vk_buffer_t *buffer = calloc(1, sizeof(*buffer));
    ucs_status_t status;

    if (buffer == NULL) {
        return vkrdma_vk_buffer_failed(UCS_ERR_NO_MEMORY, params->size);
    }

    vkrdma_lock(&device->lock);
    status = (region == NULL) ?
                     vkrdma_vk_buffer_make(device, buffer, params->size, usage,
                                           routes) :
                     vkrdma_vk_buffer_bind(device, buffer, region->block,
                                           vkrdma_region_offset(region,
                                                                *address_p),
                                           params->size, usage);
    if (status == UCS_OK) {
        status = vkrdma_vk_buffer_list(device, buffer);
    }

    if (status == UCS_OK) {
        *buffer_p = buffer->handle;
        if (buffer->region != NULL) {
            *address_p = buffer->region->address;
        } else if (region != NULL) {
            buffer->opened = vkrdma_region_hold(region);
        }
    } else {
        vkrdma_vk_buffer_free(device, buffer);
    }
    vkrdma_unlock(&device->lock);
    return status;
}

ucs_status_t vkrdma_vk_buffer_create(vkrdma_vk_device_h device,
                                     const vkrdma_vk_buffer_params_t *params,
                                     VkBuffer *buffer_p, void **address_p)
{
    uint64_t routes = 0;

    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(params);
    VKRDMA_CHECK_ARG(params->size);
    VKRDMA_CHECK_ARG(buffer_p);
    VKRDMA_CHECK_ARG(address_p);
    if (params->field_mask & VKRDMA_VK_BUFFER_FIELD_ROUTES) {
        routes = params->routes;
        if (vkrdma_alloc_check_routes(routes) != UCS_OK) {
            return UCS_ERR_INVALID_PARAM;
        }
    }

    return vkrdma_vk_buffer_add(device, params, routes, NULL, buffer_p,
                                address_p);
}

ucs_status_t vkrdma_vk_buffer_open(vkrdma_vk_device_h device, void *address,
                                   const vkrdma_vk_buffer_params_t *params,
                                   VkBuffer *buffer_p)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(params);
    VKRDMA_CHECK_ARG(params->size);
    VKRDMA_CHECK_ARG(buffer_p);
    status = vkrdma_region_get_range(address, 1, &region, &end);
    if (status == UCS_ERR_NO_ELEM) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "unknown address %p: only GPU memory opens as a "
                           "VkBuffer; allocate or register it first",
                           address);
    } else if (status != UCS_OK) {
        return status;
    }

    status = (params->size > (size_t)UCS_PTR_BYTE_DIFF(address, end)) ?
                     vkrdma_region_overrun(address, params->size, end) :
                     vkrdma_vk_buffer_add(device, params, 0, region, buffer_p,
                                          &address);
    vkrdma_region_put(region);
    return status;
}

ucs_status_t
vkrdma_vk_buffer_destroy(vkrdma_vk_device_h device, VkBuffer buffer)
{
    khint_t position;

    VKRDMA_CHECK_ARG(device);
    vkrdma_lock(&device->lock);
    position = kh_get(vkrdma_vk_buffers, &device->buffers, (uint64_t)buffer);
    if (position != kh_end(&device->buffers)) {
        vkrdma_vk_buffer_free(device, kh_val(&device->buffers, position));
        kh_del(vkrdma_vk_buffers, &device->buffers, position);
        vkrdma_unlock(&device->lock);
        return UCS_OK;
    }
    vkrdma_unlock(&device->lock);

    return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                       "unknown buffer %p: pass one that this library made on "
                       "this device, once",
                       (void *)buffer);
}
