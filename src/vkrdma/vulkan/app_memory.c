/*
 * Registering memory that the application allocated. The block keeps only fds
 * of it, and so never touches the application's device afterwards, except to
 * free memory that it has adopted.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "alloc.h"
#include "base/config.h"
#include "copy/choose.h"
#include "vulkan/app.h"
#include "vulkan/import.h"

#include <ucs/sys/sock.h>

#include <fcntl.h>
#include <stdlib.h>

typedef struct {
    vkrdma_block_t super;
    int opaque_fd, dmabuf_fd; /* Or -1 */
    void *mapped;
    vkrdma_vk_device_h device; /* NULL unless it has adopted "memory" */
    vkrdma_vk_memory_t memory;
} vkrdma_vk_app_block_t;

static ucs_status_t vkrdma_vk_app_block_export(vkrdma_block_t *block, int *fd_p)
{
    vkrdma_vk_app_block_t *self = ucs_derived_of(block, vkrdma_vk_app_block_t);

    return vkrdma_block_dup_fd((self->opaque_fd >= 0) ? self->opaque_fd :
                                                        self->dmabuf_fd,
                               fd_p);
}

static void vkrdma_vk_app_block_destroy(vkrdma_block_t *block)
{
    vkrdma_vk_app_block_t *self = ucs_derived_of(block, vkrdma_vk_app_block_t);

    if (self->device != NULL) {
        vkrdma_vk_memory_free(&self->memory);
        --self->device->adopted;
    }

    ucs_close_fd(&self->opaque_fd);
    ucs_close_fd(&self->dmabuf_fd);
    free(self);
}

static const vkrdma_block_ops_t vkrdma_vk_app_block_ops = {
        .export_fd = vkrdma_vk_app_block_export,
        .destroy   = vkrdma_vk_app_block_destroy,
};

ucs_status_t vkrdma_vk_app_block_dmabuf(vkrdma_block_t *block, int *fd_p)
{
    vkrdma_vk_app_block_t *self = ucs_derived_of(block, vkrdma_vk_app_block_t);

    return ((block->ops == &vkrdma_vk_app_block_ops) &&
            (self->dmabuf_fd >= 0)) ?
                   vkrdma_block_dup_fd(self->dmabuf_fd, fd_p) :
                   UCS_ERR_NO_ELEM;
}

void *vkrdma_vk_app_block_mapping(vkrdma_block_t *block)
{
    return (block->ops == &vkrdma_vk_app_block_ops) ?
                   ucs_derived_of(block, vkrdma_vk_app_block_t)->mapped :
                   NULL;
}

static ucs_status_t vkrdma_vk_app_take_fd(const vkrdma_vk_context_t *context,
                                          const vkrdma_vk_app_memory_t *memory,
                                          uint32_t fd_type, int *fd_p)
{
    if (!(memory->handle_types & fd_type)) {
        return UCS_OK;
    }

    return (context != NULL) ? vkrdma_vk_memory_export(context, memory->handle,
                                                       fd_type, fd_p) :
                               vkrdma_block_dup_fd(memory->fd, fd_p);
}

static ucs_status_t
vkrdma_vk_app_block_open(const vkrdma_vk_physical_t *physical,
                         const vkrdma_vk_context_t *context,
                         const vkrdma_vk_app_memory_t *memory,
                         vkrdma_vk_app_block_t *self)
{
    vkrdma_block_t *block = &self->super;
    ucs_status_t status;

    vkrdma_block_init(block, &vkrdma_vk_app_block_ops, physical->gpu,
                      VKRDMA_KIND_VULKAN, memory->size, VKRDMA_ENGINE_QUEUE);
    vkrdma_vk_memory_describe(block, physical, memory->handle_types,
                              memory->type);
    block->handle.vulkan.dedicated_size  = memory->dedicated_size;
    block->handle.vulkan.dedicated_usage = memory->dedicated_usage;
    block->handle.vulkan.handle_types |= memory->dedicated_types;
    self->opaque_fd = self->dmabuf_fd = -1;
    self->mapped = (memory->handle_types & VKRDMA_VK_ANY_FD) ? NULL :
                                                               memory->mapped;

    status = vkrdma_vk_app_take_fd(context, memory, VKRDMA_VK_OPAQUE_FD,
                                   &self->opaque_fd);
    if (status == UCS_OK) {
        status = vkrdma_vk_app_take_fd(context, memory, VKRDMA_VK_DMA_BUF,
                                       &self->dmabuf_fd);
    }
    if ((status == UCS_OK) && (context != NULL)) {
        status = vkrdma_vk_memory_locate(block, context, memory->handle);
    }

    /* Now, while a failure can still be told to the caller */
    return (status == UCS_OK) ? vkrdma_block_reach(block) : status;
}

/* The caller's error for a block that did not open. */
static ucs_status_t vkrdma_vk_app_failed(const vkrdma_vk_physical_t *physical,
                                         const vkrdma_vk_app_memory_t *memory,
                                         ucs_status_t status)
{
    size_t size = memory->size, limit = vkrdma_vk_max_size(physical);

    if ((size > limit) && ((status == UCS_ERR_UNSUPPORTED) ||
                           (status == UCS_ERR_EXCEEDS_LIMIT))) {
        return vkrdma_fail(UCS_ERR_EXCEEDS_LIMIT,
                           "cannot register %zu bytes on %s: its limit for one "
                           "buffer is %zu; split the allocation",
                           size, physical->gpu->name, limit);
    }

    /* An import takes no video memory; NVIDIA says this of a wrong fd. */
    if ((status == UCS_ERR_NO_MEMORY) && (memory->handle == VK_NULL_HANDLE)) {
        status = UCS_ERR_UNSUPPORTED;
    }

    if ((status == UCS_ERR_UNSUPPORTED) &&
        !(memory->handle_types & VKRDMA_VK_ANY_FD)) {
        return vkrdma_fail(status,
                           "cannot copy memory that has only an RDMA address: "
                           "add OPAQUE_FD to its handle types, pass its "
                           "mapping, or use a NIC that registers it");
    }

    return vkrdma_fail(status, "cannot register %zu bytes on %s: %s", size,
                       physical->gpu->name, vkrdma_vk_cure(status));
}

ucs_status_t vkrdma_vk_app_publish(const vkrdma_vk_physical_t *physical,
                                   vkrdma_vk_context_t *context,
                                   const vkrdma_vk_app_memory_t *memory,
                                   vkrdma_region_t **region_p)
{
    vkrdma_region_params_t params = {
            .length = (memory->length != 0) ? memory->length : memory->size,
            .origin = memory->origin,
    };
    vkrdma_vk_app_block_t *self;
    ucs_status_t status;

    if ((memory->type >= physical->memory.memoryTypeCount) ||
        (params.length > memory->size)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "%s has no memory of type %u that holds %zu bytes "
                           "in %zu: pass the values that it was allocated with",
                           physical->gpu->name, memory->type, params.length,
                           (size_t)memory->size);
    }

    self = calloc(1, sizeof(*self));
    if (self == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a region");
    }

    params.block = &self->super;
    status       = vkrdma_vk_app_block_open(physical, context, memory, self);
    status       = (status == UCS_OK) ?
                           vkrdma_publish(params, memory->routes, region_p) :
                           vkrdma_vk_app_failed(physical, memory, status);
    if ((status == UCS_OK) && (memory->origin == VKRDMA_REGION_BUFFER)) {
        self->device = ucs_derived_of(context, struct vkrdma_vk_device);
        self->memory = (vkrdma_vk_memory_t){context, memory->handle};
        ++self->device->adopted;
    }

    vkrdma_block_put(params.block);
    return status;
}

/* Returns NULL, or what to change in the buffer. */
static const char *vkrdma_vk_app_dedicate(const vkrdma_vk_physical_t *physical,
                                          const VkBufferCreateInfo *info,
                                          vkrdma_vk_app_memory_t *memory)
{
    const VkExternalMemoryBufferCreateInfo *external = info->pNext;
    const char *cure = vkrdma_vk_dedicated_cure(info, physical->device_address);

    if (cure != NULL) {
        return cure;
    }

    /* An fd has one of the handle types that its memory was allocated for. */
    if ((memory->handle != VK_NULL_HANDLE) ?
                (external->handleTypes != memory->handle_types) :
                !(external->handleTypes & memory->handle_types)) {
        return "give it the memory's handle types";
    }

    memory->length          = info->size;
    memory->dedicated_size  = info->size;
    memory->dedicated_usage = info->usage;
    memory->dedicated_types = external->handleTypes;
    return NULL;
}

static ucs_status_t vkrdma_vk_app_register(const vkrdma_vk_physical_t *physical,
                                           vkrdma_vk_context_t *context,
                                           const VkBufferCreateInfo *dedicated,
                                           vkrdma_vk_app_memory_t *memory,
                                           void **address_p)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    const char *cure;

    if ((dedicated != NULL) &&
        ((cure = vkrdma_vk_app_dedicate(physical, dedicated, memory)) !=
         NULL)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "cannot import memory that is dedicated to this "
                           "buffer: %s; or do not dedicate the memory",
                           cure);
    }

    memory->origin = VKRDMA_REGION_REGISTERED;
    status         = vkrdma_vk_app_publish(physical, context, memory, &region);
    if (status == UCS_OK) {
        /* NOLINTNEXTLINE(*NullDereference): a failure is never UCS_OK */
        *address_p = region->address;
        vkrdma_region_put(region);
    }
    return status;
}

/* Check the memory's dedication against what the caller says of it. */
static ucs_status_t
vkrdma_vk_app_dedication(const vkrdma_vk_memory_params_t *params,
                         const VkBufferCreateInfo **buffer_p)
{
    const VkMemoryDedicatedAllocateInfo *dedicated = vkrdma_vk_chain_find(
            params->allocate_info->pNext,
            VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO);

    *buffer_p = NULL;
    if ((dedicated != NULL) && (dedicated->image != VK_NULL_HANDLE)) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "memory %p is dedicated to an image, whose layout "
                           "is the driver's own: copy the image to a buffer",
                           (void *)params->memory);
    }

    if ((dedicated == NULL) || (dedicated->buffer == VK_NULL_HANDLE)) {
        return UCS_OK;
    }

    if (!(params->field_mask & VKRDMA_VK_MEMORY_FIELD_DEDICATED_BUFFER) ||
        (params->dedicated_buffer == NULL)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "memory %p is dedicated: pass its buffer's "
                           "VkBufferCreateInfo as dedicated_buffer",
                           (void *)params->memory);
    }

    *buffer_p = params->dedicated_buffer;
    return UCS_OK;
}

ucs_status_t vkrdma_vk_register(vkrdma_vk_device_h device,
                                const vkrdma_vk_memory_params_t *params,
                                void **address_p)
{
    vkrdma_vk_app_memory_t memory = {VK_NULL_HANDLE};
    const VkExportMemoryAllocateInfo *export;
    const VkBufferCreateInfo *dedicated;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(device);
    VKRDMA_CHECK_ARG(params);
    VKRDMA_CHECK_ARG(params->memory);
    VKRDMA_CHECK_ARG(params->allocate_info);
    VKRDMA_CHECK_ARG(params->allocate_info->allocationSize);
    VKRDMA_CHECK_ARG(address_p);

    export =
            vkrdma_vk_chain_find(params->allocate_info->pNext,
                                 VK_STRUCTURE_TYPE_EXPORT_MEMORY_ALLOCATE_INFO);
    if (export != NULL) {
        memory.handle_types = export->handleTypes & device->super.handle_types &
                              VKRDMA_VK_EXPORTED;
    }
    if (memory.handle_types == 0) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "memory %p is not exportable: allocate it with "
                           "VkExportMemoryAllocateInfo (OPAQUE_FD)",
                           (void *)params->memory);
    }

    status = vkrdma_vk_app_dedication(params, &dedicated);
    if (status != UCS_OK) {
        return status;
    }

    memory.handle = params->memory;
    memory.size   = params->allocate_info->allocationSize;
    memory.type   = params->allocate_info->memoryTypeIndex;
    if (params->field_mask & VKRDMA_VK_MEMORY_FIELD_MAPPED) {
        memory.mapped = params->mapped;
    }
    return vkrdma_vk_app_register(device->super.physical, &device->super,
                                  dedicated, &memory, address_p);
}

static ucs_status_t
vkrdma_vk_fd_physical(const vkrdma_vk_fd_params_t *params,
                      const vkrdma_vk_physical_t **physical_p)
{
    ucs_status_t status = vkrdma_config_load();
    vkrdma_gpu_t *const *gpus;
    vkrdma_gpu_t *gpu = NULL;

    if (status != UCS_OK) {
        return status;
    }

    if (!(params->field_mask & VKRDMA_VK_FD_FIELD_DEVICE_UUID)) {
        status = vkrdma_default_gpu(&gpu);
        if (status != UCS_OK) {
            return status;
        }
    } else if (vkrdma_vk_list_gpus(&gpus) != 0) {
        gpu = vkrdma_gpu_find(params->device_uuid);
    }

    *physical_p = (gpu != NULL) ? vkrdma_vk_physical_of(gpu) : NULL;
    if (*physical_p == NULL) {
        return vkrdma_fail(
                UCS_ERR_NO_DEVICE,
                "device_uuid names no GPU of this process: pass the "
                "exporter's VkPhysicalDeviceIDProperties.deviceUUID");
    }
    return UCS_OK;
}

ucs_status_t
vkrdma_vk_register_fd(const vkrdma_vk_fd_params_t *params, void **address_p)
{
    vkrdma_vk_app_memory_t memory = {.handle_types = VKRDMA_VK_OPAQUE_FD};
    const vkrdma_vk_physical_t *physical;
    ucs_status_t status;

    VKRDMA_CHECK_ARG(params);
    VKRDMA_CHECK_ARG(params->size);
    VKRDMA_CHECK_ARG(address_p);
    if (params->field_mask & VKRDMA_VK_FD_FIELD_HANDLE_TYPE) {
        memory.handle_types = params->handle_type;
    }

    if ((fcntl(params->fd, F_GETFD) < 0) ||
        ((memory.handle_types != VKRDMA_VK_OPAQUE_FD) &&
         (memory.handle_types != VKRDMA_VK_DMA_BUF))) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "cannot register fd %d of handle type 0x%x: pass an "
                           "open OPAQUE_FD or DMA_BUF from vkGetMemoryFdKHR",
                           params->fd, memory.handle_types);
    }

    status = vkrdma_vk_fd_physical(params, &physical);
    if (status != UCS_OK) {
        return status;
    }

    memory.fd   = params->fd;
    memory.size = params->size;
    memory.type = params->memory_type_index;
    return vkrdma_vk_app_register(physical, NULL,
                                  (params->field_mask &
                                   VKRDMA_VK_FD_FIELD_DEDICATED_BUFFER) ?
                                          params->dedicated_buffer :
                                          NULL,
                                  &memory, address_p);
}
