/*
 * Making images external. No image has an address, but an allocator may put one
 * into a block of buffers, and only an external image may be bound to
 * exportable memory (VUID-vkBindImageMemory-memory-02728).
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "state.h"

/* The program's request, or that with a handle type of ours. */
typedef struct {
    VkImageCreateInfo info;
    VkExternalMemoryImageCreateInfo external;
} layer_image_request_t;

/* A question to the driver, with the parts of the image's chain that count. */
typedef struct {
    VkPhysicalDeviceImageFormatInfo2 info;
    VkPhysicalDeviceExternalImageFormatInfo external;
    VkImageFormatListCreateInfo formats;
    VkImageStencilUsageCreateInfo stencil;
} layer_image_query_t;

/* Returns 0 for a chain with any other structure, such as the program's own
 * handle types or a swapchain. */
static int layer_image_query_make(const VkImageCreateInfo *info,
                                  VkExternalMemoryHandleTypeFlagBits type,
                                  layer_image_query_t *query)
{
    const void *chain = &query->external;

    query->external = (VkPhysicalDeviceExternalImageFormatInfo){
            VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_IMAGE_FORMAT_INFO, NULL,
            type};
    for (const VkBaseInStructure *item = info->pNext; item != NULL;
         item                          = item->pNext) {
        if (item->sType == VK_STRUCTURE_TYPE_IMAGE_FORMAT_LIST_CREATE_INFO) {
            memcpy(&query->formats, item, sizeof(query->formats));
            query->formats.pNext = chain;
            chain                = &query->formats;
        } else if (item->sType ==
                   VK_STRUCTURE_TYPE_IMAGE_STENCIL_USAGE_CREATE_INFO) {
            memcpy(&query->stencil, item, sizeof(query->stencil));
            query->stencil.pNext = chain;
            chain                = &query->stencil;
        } else {
            return 0;
        }
    }

    query->info = (VkPhysicalDeviceImageFormatInfo2){
            .sType  = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_IMAGE_FORMAT_INFO_2,
            .pNext  = chain,
            .format = info->format,
            .type   = info->imageType,
            .tiling = info->tiling,
            .usage  = info->usage,
            .flags  = info->flags,
    };
    return 1;
}

static int layer_image_is_shareable(const layer_device_t *device,
                                    const VkImageCreateInfo *info,
                                    VkExternalMemoryHandleTypeFlagBits type)
{
    VkExternalImageFormatProperties external = {
            VK_STRUCTURE_TYPE_EXTERNAL_IMAGE_FORMAT_PROPERTIES};
    VkImageFormatProperties2 result = {
            VK_STRUCTURE_TYPE_IMAGE_FORMAT_PROPERTIES_2, &external};
    const VkImageFormatProperties *limits = &result.imageFormatProperties;
    layer_image_query_t query;

    return !(info->flags & VK_IMAGE_CREATE_PROTECTED_BIT) &&
           (info->initialLayout == VK_IMAGE_LAYOUT_UNDEFINED) &&
           layer_image_query_make(info, type, &query) &&
           (device->instance->GetPhysicalDeviceImageFormatProperties2(
                    device->super.physical, &query.info, &result) ==
            VK_SUCCESS) &&
           layer_is_shareable(&external.externalMemoryProperties) &&
           (info->extent.width <= limits->maxExtent.width) &&
           (info->extent.height <= limits->maxExtent.height) &&
           (info->extent.depth <= limits->maxExtent.depth) &&
           (info->mipLevels <= limits->maxMipLevels) &&
           (info->arrayLayers <= limits->maxArrayLayers) &&
           (info->samples & limits->sampleCounts);
}

/* One of the memory's handle types is enough, and the opaque one asks least of
 * the image's layout. Returns whether the request has been changed. */
static int layer_image_prepare(const layer_device_t *device,
                               const VkImageCreateInfo *info,
                               layer_image_request_t *request)
{
    const VkExternalMemoryHandleTypeFlagBits type = (device->handle_types &
                                                     LAYER_OPAQUE_FD) ?
                                                            LAYER_OPAQUE_FD :
                                                            LAYER_DMA_BUF;

    request->info = *info;
    if (!layer_image_is_shareable(device, info, type)) {
        return 0;
    }

    request->external = (VkExternalMemoryImageCreateInfo){
            VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO, info->pNext,
            type};
    request->info.pNext = &request->external;
    return 1;
}

VkResult layer_CreateImage(VkDevice handle, const VkImageCreateInfo *info,
                           const VkAllocationCallbacks *allocator,
                           VkImage *image_p)
{
    layer_device_t *device = layer_device_of(handle);
    layer_image_request_t request;
    VkResult result = VK_SUCCESS;
    int is_external, added;

    is_external = layer_image_prepare(device, info, &request) &&
                  (device->CreateImage(handle, &request.info, allocator,
                                       image_p) == VK_SUCCESS);
    if (!is_external) {
        result = device->CreateImage(handle, info, allocator, image_p);
    }

    if ((result == VK_SUCCESS) &&
        (!is_external || (info->flags & VK_IMAGE_CREATE_SPARSE_BINDING_BIT))) {
        layer_lock();
        kh_put(layer_images, &device->plain_images, (uint64_t)*image_p, &added);
        device->waiting_plain += (added > 0);
        layer_unlock();
    }
    return result;
}

static void layer_image_end_wait(layer_device_t *device, VkImage image)
{
    khint_t position;

    layer_lock();
    position = kh_get(layer_images, &device->plain_images, (uint64_t)image);
    if (position != kh_end(&device->plain_images)) {
        kh_del(layer_images, &device->plain_images, position);
        --device->waiting_plain;
    }
    layer_unlock();
}

void layer_DestroyImage(VkDevice handle, VkImage image,
                        const VkAllocationCallbacks *allocator)
{
    layer_device_t *device = layer_device_of(handle);

    layer_image_end_wait(device, image);
    device->DestroyImage(handle, image, allocator);
}

VkResult layer_BindImageMemory(VkDevice handle, VkImage image,
                               VkDeviceMemory memory, VkDeviceSize offset)
{
    layer_device_t *device = layer_device_of(handle);

    layer_image_end_wait(device, image);
    return device->BindImageMemory(handle, image, memory, offset);
}

VkResult layer_BindImageMemory2(VkDevice handle, uint32_t count,
                                const VkBindImageMemoryInfo *infos)
{
    layer_device_t *device = layer_device_of(handle);

    for (uint32_t i = 0; i < count; ++i) {
        layer_image_end_wait(device, infos[i].image);
    }
    return device->BindImageMemory2(handle, count, infos);
}

/* Unlike the query of its memory, this one is valid for every image. */
void layer_GetImageSparseMemoryRequirements(
        VkDevice handle, VkImage image, uint32_t *count_p,
        VkSparseImageMemoryRequirements *needs)
{
    if (layer_thread.is_probing) {
        layer_thread.probed = (uint64_t)image;
    } else {
        layer_device_of(handle)->GetImageSparseMemoryRequirements(handle, image,
                                                                  count_p,
                                                                  needs);
    }
}

/* The answer must be that for the image that the layer would create. */
void layer_GetDeviceImageMemoryRequirements(
        VkDevice handle, const VkDeviceImageMemoryRequirements *info,
        VkMemoryRequirements2 *needs)
{
    const layer_device_t *device          = layer_device_of(handle);
    VkDeviceImageMemoryRequirements query = *info;
    layer_image_request_t request;

    (void)layer_image_prepare(device, info->pCreateInfo, &request);
    query.pCreateInfo = &request.info;
    device->GetDeviceImageMemoryRequirements(handle, &query, needs);
}
