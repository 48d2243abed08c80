/*
 * The rules for importing an fd.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/import.h"

#include "vulkan/alias.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ucs_status_t vkrdma_vk_import_fd_type(const vkrdma_vk_context_t *context,
                                      const vkrdma_block_t *block,
                                      uint32_t *fd_type_p)
{
    const vkrdma_handle_vulkan_t *vulkan = &block->handle.vulkan;
    const vkrdma_vk_physical_t *physical = context->physical;

    /* CUDA makes larger allocations than Vulkan takes. */
    if ((block->gpu != physical->gpu) ||
        (block->size > physical->max_allocation)) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (block->handle.type == VKRDMA_HANDLE_CUDA_FD) {
        *fd_type_p = VKRDMA_VK_OPAQUE_FD;
        return vkrdma_vk_alias_verdict(physical, VKRDMA_VK_ALIAS_CUDA);
    }

    if ((block->handle.type != VKRDMA_HANDLE_VULKAN_FD) ||
        (vulkan->memory_type >= physical->memory.memoryTypeCount) ||
        ((vulkan->fd_type != VKRDMA_VK_OPAQUE_FD) &&
         (vulkan->fd_type != VKRDMA_VK_DMA_BUF)) ||
        !(vulkan->fd_type & context->handle_types & physical->importable) ||
        (memcmp(vulkan->driver_uuid, physical->driver_uuid, VK_UUID_SIZE) !=
         0)) {
        return UCS_ERR_UNSUPPORTED;
    }

    *fd_type_p = vulkan->fd_type;
    return UCS_OK;
}

uint32_t vkrdma_vk_import_type(const vkrdma_vk_context_t *context,
                               const vkrdma_block_t *block, uint32_t types)
{
    uint32_t type = block->handle.vulkan.memory_type;

    /* NVIDIA binds no external buffer to its mappable video memory. */
    if ((block->handle.type == VKRDMA_HANDLE_VULKAN_FD) &&
        ((types & (1u << type)) ||
         !vkrdma_vk_type_has(context->physical, type,
                             VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) ||
         (vkrdma_vk_alias_verdict(context->physical, VKRDMA_VK_ALIAS_WINDOW) !=
          UCS_OK))) {
        return (types & (1u << type)) ? type : VKRDMA_VK_NO_TYPE;
    }

    return vkrdma_vk_find_type(context->physical, types,
                               VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                               VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT);
}

/* A failed import should leave the fd to us, but lavapipe closes it. */
static void vkrdma_vk_import_close(int fd, const struct stat *file)
{
    struct stat now;

    if ((fstat(fd, &now) == 0) && (now.st_dev == file->st_dev) &&
        (now.st_ino == file->st_ino)) {
        close(fd);
    }
}

static ucs_status_t
vkrdma_vk_import_once(vkrdma_vk_context_t *context, vkrdma_block_t *block,
                      VkBufferUsageFlags usage, int dedicated,
                      vkrdma_vk_memory_t *memory)
{
    VkImportMemoryFdInfoKHR import = {
            VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR};
    struct stat file = {0};
    ucs_status_t status;
    uint32_t fd_type;

    status = vkrdma_vk_import_fd_type(context, block, &fd_type);
    if (status == UCS_OK) {
        status = block->ops->export_fd(block, &import.fd);
    }
    if (status != UCS_OK) {
        return status;
    }

    import.handleType = fd_type;
    (void)fstat(import.fd, &file);
    memory->context  = context;
    memory->size     = block->size;
    memory->external = 1;
    status = vkrdma_vk_memory_commit(memory, &import, usage, dedicated);
    if (status != UCS_OK) {
        vkrdma_vk_import_close(import.fd, &file);
    }
    return status;
}

/* ANV wants all that one device has of a block to agree on device addresses.
 * The application may ask for one later, so its imports have them from the
 * start, unless the block is its own and was allocated without. */
ucs_status_t vkrdma_vk_import_memory(vkrdma_vk_context_t *context,
                                     vkrdma_block_t *block,
                                     VkBufferUsageFlags usage, int dedicated,
                                     vkrdma_vk_memory_t *memory)
{
    ucs_status_t status = UCS_ERR_UNSUPPORTED;

    if (context->is_applications && context->device_address &&
        !(usage & VKRDMA_VK_ADDRESS)) {
        status = vkrdma_vk_import_once(context, block,
                                       usage | VKRDMA_VK_ADDRESS, dedicated,
                                       memory);
    }

    return (status == UCS_ERR_UNSUPPORTED) ?
                   vkrdma_vk_import_once(context, block, usage, dedicated,
                                         memory) :
                   status;
}

/* A buffer's size is rounded up, so an odd allocation loses its last bytes. */
static ucs_status_t
vkrdma_vk_import_buffer(vkrdma_vk_memory_t *memory, uint32_t fd_type,
                        VkDeviceSize limit, VkBufferUsageFlags usage,
                        VkMemoryRequirements *needs)
{
    vkrdma_vk_context_t *context = memory->context;
    ucs_status_t status;

    memory->buffer_size = limit;
    status = vkrdma_vk_buffer_new(context, fd_type, memory->buffer_size, usage,
                                  &memory->buffer, needs);
    if ((status != UCS_OK) || (needs->size <= limit)) {
        return status;
    }

    context->vk.DestroyBuffer(context->handle, memory->buffer, NULL);
    memory->buffer      = VK_NULL_HANDLE;
    memory->buffer_size = vkrdma_align_down(limit, needs->alignment);
    if (memory->buffer_size == 0) {
        return UCS_ERR_UNSUPPORTED;
    }

    status = vkrdma_vk_buffer_new(context, fd_type, memory->buffer_size, usage,
                                  &memory->buffer, needs);
    return ((status == UCS_OK) && (needs->size > limit)) ? UCS_ERR_UNSUPPORTED :
                                                           status;
}

/* The buffer of a dedicated import must be identical to the exporter's. */
static ucs_status_t vkrdma_vk_import_twin(vkrdma_vk_memory_t *memory,
                                          const vkrdma_block_t *block,
                                          VkMemoryRequirements *needs)
{
    const vkrdma_handle_vulkan_t *vulkan = &block->handle.vulkan;
    vkrdma_vk_context_t *context         = memory->context;
    uint32_t types = vulkan->handle_types | vulkan->fd_type;
    ucs_status_t status;

    if ((vulkan->dedicated_size > block->size) ||
        (types & ~(context->handle_types & VKRDMA_VK_EXPORTED)) ||
        !vkrdma_vk_usage_is_repeatable(context->device_address,
                                       vulkan->dedicated_usage)) {
        return UCS_ERR_UNSUPPORTED;
    }

    memory->buffer_size = vulkan->dedicated_size;
    status = vkrdma_vk_buffer_new(context, types, memory->buffer_size,
                                  vulkan->dedicated_usage, &memory->buffer,
                                  needs);
    return ((status == UCS_OK) && (needs->size > block->size)) ?
                   UCS_ERR_UNSUPPORTED :
                   status;
}

/* A dedicated import has the exporter's usage, which must include "usage". */
static ucs_status_t vkrdma_vk_import_as(vkrdma_vk_context_t *context,
                                        vkrdma_block_t *block,
                                        VkBufferUsageFlags usage, int dedicated,
                                        vkrdma_vk_memory_t *memory)
{
    VkMemoryRequirements needs;
    ucs_status_t status;
    uint32_t fd_type;

    status = vkrdma_vk_import_fd_type(context, block, &fd_type);
    if (status != UCS_OK) {
        return status;
    }

    memory->context = context;
    if (!dedicated) {
        status = vkrdma_vk_import_buffer(memory, fd_type, block->size, usage,
                                         &needs);
    } else if (usage & ~block->handle.vulkan.dedicated_usage) {
        status = UCS_ERR_UNSUPPORTED;
    } else {
        usage  = block->handle.vulkan.dedicated_usage;
        status = vkrdma_vk_import_twin(memory, block, &needs);
    }
    if (status != UCS_OK) {
        return status;
    }

    memory->type = vkrdma_vk_import_type(context, block, needs.memoryTypeBits);
    status = vkrdma_vk_import_memory(context, block, usage, dedicated, memory);
    return (status == UCS_OK) ? vkrdma_vk_memory_bind(memory) : status;
}

ucs_status_t vkrdma_vk_import_whole(vkrdma_vk_context_t *context,
                                    vkrdma_block_t *block,
                                    vkrdma_vk_memory_t *memory)
{
    return vkrdma_vk_import_as(context, block, VKRDMA_VK_TRANSFER,
                               vkrdma_vk_is_dedicated(block), memory);
}

ucs_status_t vkrdma_vk_import_storage(vkrdma_vk_context_t *context,
                                      vkrdma_block_t *block,
                                      vkrdma_vk_memory_t *memory)
{
    int dedicated       = vkrdma_vk_is_dedicated(block);
    ucs_status_t status = vkrdma_vk_import_as(context, block, VKRDMA_VK_STORAGE,
                                              dedicated, memory);

    if ((status != UCS_ERR_UNSUPPORTED) || !dedicated) {
        return status;
    }

    vkrdma_vk_memory_free(memory);
    status = vkrdma_vk_alias_verdict(context->physical,
                                     VKRDMA_VK_ALIAS_UNDEDICATED);
    return (status == UCS_OK) ?
                   vkrdma_vk_import_as(context, block, VKRDMA_VK_STORAGE, 0,
                                       memory) :
                   status;
}
