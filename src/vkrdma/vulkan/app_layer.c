/*
 * Attaching the devices that the Vulkan layer has seen, and registering their
 * memory. Both happen on first use, and are undone by the program's own
 * vkDestroyDevice and vkFreeMemory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/app_layer.h"

#include "base/config.h"

static vkrdma_lock_t vkrdma_vk_layer_lock = VKRDMA_LOCK(VK_LAYER);

static vkrdma_vk_layered_t *vkrdma_vk_layered_of(const void *dispatchable)
{
    return (vkrdma_vk_layered_t *)vkrdma_layer_device_of(dispatchable)->client;
}

VkBuffer
vkrdma_vk_layer_buffer(const vkrdma_vk_layered_t *layered, VkBuffer buffer)
{
    VkMemoryRequirements unused = {0};

    vkrdma_layer_probe_begin();
    layered->top.GetBufferMemoryRequirements(layered->layer->handle, buffer,
                                             &unused);
    return (VkBuffer)vkrdma_layer_probe_end();
}

VkImage vkrdma_vk_layer_image(const vkrdma_vk_layered_t *layered, VkImage image)
{
    uint32_t count = 0;

    vkrdma_layer_probe_begin();
    layered->top.GetImageSparseMemoryRequirements(layered->layer->handle, image,
                                                  &count, NULL);
    return (VkImage)vkrdma_layer_probe_end();
}

/* The outer device's next three calls hide external memory from the layers
 * above ours. A buffer of the library's has nothing else in its chain. */
static VkResult
vkrdma_vk_outer_create_buffer(VkDevice device, const VkBufferCreateInfo *info,
                              const VkAllocationCallbacks *allocator,
                              VkBuffer *buffer_p)
{
    VkBufferCreateInfo plain = *info;
    VkExternalMemoryBufferCreateInfo external;
    VkResult result;

    if (info->pNext != NULL) {
        external    = *(const VkExternalMemoryBufferCreateInfo *)info->pNext;
        plain.pNext = NULL;
        vkrdma_layer_carry(&external);
    }

    result = vkrdma_vk_layered_of(device)->top.CreateBuffer(device, &plain,
                                                            allocator,
                                                            buffer_p);
    vkrdma_layer_carry(NULL);
    return result;
}

static VkResult vkrdma_vk_outer_allocate(VkDevice device,
                                         const VkMemoryAllocateInfo *info,
                                         const VkAllocationCallbacks *allocator,
                                         VkDeviceMemory *memory_p)
{
    const VkMemoryDedicatedAllocateInfo *dedicated = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_MEMORY_DEDICATED_ALLOCATE_INFO);
    const VkMemoryAllocateFlagsInfo *flags = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO);
    const VkImportMemoryFdInfoKHR *import = vkrdma_vk_chain_find(
            info->pNext, VK_STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR);
    VkMemoryAllocateInfo plain = *info;
    VkMemoryDedicatedAllocateInfo dedicated_copy;
    VkMemoryAllocateFlagsInfo flags_copy;
    VkImportMemoryFdInfoKHR import_copy;
    VkResult result;

    if (import != NULL) {
        plain.pNext = NULL;
        if (dedicated != NULL) {
            dedicated_copy = *dedicated;
            vkrdma_vk_chain_add(&plain, &dedicated_copy);
        }
        if (flags != NULL) {
            flags_copy = *flags;
            vkrdma_vk_chain_add(&plain, &flags_copy);
        }
        import_copy = *import;
        vkrdma_layer_carry(&import_copy);
    }

    result = vkrdma_vk_layered_of(device)->top.AllocateMemory(device, &plain,
                                                              allocator,
                                                              memory_p);
    vkrdma_layer_carry(NULL);
    return result;
}

static void
vkrdma_vk_outer_barrier(VkCommandBuffer commands, VkPipelineStageFlags before,
                        VkPipelineStageFlags after, VkDependencyFlags flags,
                        uint32_t count, const VkMemoryBarrier *barriers,
                        uint32_t range_count,
                        const VkBufferMemoryBarrier *ranges,
                        uint32_t image_count,
                        const VkImageMemoryBarrier *images)
{
    const vkrdma_vk_layered_t *layered = vkrdma_vk_layered_of(commands);
    PFN_vkCmdPipelineBarrier record    = layered->top.CmdPipelineBarrier;
    VkBufferMemoryBarrier range;

    if ((range_count == 1) &&
        (ranges->srcQueueFamilyIndex != ranges->dstQueueFamilyIndex)) {
        range        = *ranges;
        range.buffer = vkrdma_vk_layer_buffer(layered, range.buffer);
        ranges       = &range;
        record       = layered->inner->super.vk.CmdPipelineBarrier;
    }

    record(commands, before, after, flags, count, barriers, range_count, ranges,
           image_count, images);
}

/* A layer above withholds the call unless the program has its extension. */
static VkResult vkrdma_vk_outer_no_fd(VkDevice device,
                                      const VkMemoryGetFdInfoKHR *info,
                                      int *fd_p) /* NOLINT(*non-const*) */
{
    return VK_ERROR_EXTENSION_NOT_PRESENT;
}

/* The program may not know when its library frees memory. So the address lasts
 * until its open requests end, and our own import keeps the memory for them. */
static void vkrdma_vk_layer_release(void *address)
{
    vkrdma_region_t *region;

    if (vkrdma_region_inherited ||
        (vkrdma_region_get(address, &region) != UCS_OK)) {
        return;
    }

    region->abandoned = 1;
    if (region->requests == 0) {
        (void)vkrdma_region_retire(region);
    }
    vkrdma_region_put(region);
}

static int vkrdma_vk_layer_close(vkrdma_layer_client_t *client)
{
    vkrdma_vk_layered_t *self = ucs_derived_of(client, vkrdma_vk_layered_t);

    if ((vkrdma_vk_device_free(self->outer) != UCS_OK) ||
        (vkrdma_vk_device_free(self->inner) != UCS_OK)) {
        vkrdma_warn("vkDestroyDevice leaves VkDevice %p allocated, since the "
                    "library still uses it",
                    (void *)self->layer->handle);
        return 0;
    }

    free(self);
    return 1;
}

static ucs_status_t vkrdma_vk_layer_attach_both(vkrdma_vk_layered_t *self)
{
    const vkrdma_layer_device_t *device = self->layer;
    const vkrdma_vk_instance_t below    = {
               .GetDeviceProcAddr            = device->get_proc,
               .GetPhysicalDeviceProperties2 = device->get_properties,
    };
    vkrdma_vk_device_params_t params = {
            .field_mask   = (device->spare_queue != NULL) ?
                                    VKRDMA_VK_DEVICE_FIELD_QUEUE :
                                    0,
            .device       = device->handle,
            .create_info  = &device->info,
            .queue        = device->spare_queue,
            .queue_family = device->info.pQueueCreateInfos->queueFamilyIndex,
    };
    const vkrdma_vk_physical_t *physical;
    vkrdma_vk_functions_t *outer;
    vkrdma_vk_own_t *own;
    ucs_status_t status;

    physical = vkrdma_vk_physical_match(&below, device->physical);
    if (physical == NULL) {
        return vkrdma_fail(UCS_ERR_NO_DEVICE,
                           "cannot use the GPU of VkDevice %p: choose one that "
                           "vkrdma-info lists",
                           (void *)device->handle);
    }

    /* Opening our own device takes the loader's lock, under which the loader
     * calls vkrdma_vk_layer_close(). So no lock of that may be held for it. */
    status = vkrdma_vk_own_get(physical->gpu, &own);
    if (status == UCS_OK) {
        status = vkrdma_vk_device_new(physical, &below, &params, &self->inner);
    }
    if (status != UCS_OK) {
        return status;
    }

    params.field_mask = 0;
    status = vkrdma_vk_device_new(physical, physical->instance, &params,
                                  &self->outer);
    if (status != UCS_OK) {
        (void)vkrdma_vk_device_free(self->inner);
        return status;
    }

    self->outer->layered      = self;
    outer                     = &self->outer->super.vk;
    self->top                 = *outer;
    outer->CreateBuffer       = vkrdma_vk_outer_create_buffer;
    outer->AllocateMemory     = vkrdma_vk_outer_allocate;
    outer->CmdPipelineBarrier = vkrdma_vk_outer_barrier;
    if (outer->GetMemoryFdKHR == NULL) {
        outer->GetMemoryFdKHR = vkrdma_vk_outer_no_fd;
    }
    return UCS_OK;
}

static ucs_status_t vkrdma_vk_layer_open(vkrdma_layer_device_t *device)
{
    ucs_status_t status = vkrdma_config_load();
    vkrdma_vk_layered_t *self;

    if (status != UCS_OK) {
        return status;
    }

    self = calloc(1, sizeof(*self));
    if (self == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a device");
    }

    self->super.release = vkrdma_vk_layer_release;
    self->super.close   = vkrdma_vk_layer_close;
    self->layer         = device;
    status              = vkrdma_vk_layer_attach_both(self);
    if (status != UCS_OK) {
        free(self);
        return status;
    }

    device->client = &self->super;
    return UCS_OK;
}

ucs_status_t vkrdma_vk_layer_attach(vkrdma_layer_device_t *device,
                                    vkrdma_vk_layered_t **layered_p)
{
    ucs_status_t status = UCS_OK;

    if (device->client == NULL) {
        vkrdma_lock(&vkrdma_vk_layer_lock);
        if (device->client == NULL) {
            status = vkrdma_vk_layer_open(device);
        }
        vkrdma_unlock(&vkrdma_vk_layer_lock);
    }

    *layered_p = (vkrdma_vk_layered_t *)device->client;
    return status;
}

ucs_status_t vkrdma_vk_layer_check(void)
{
    if (!vkrdma_layer_is_active()) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "no VkDevice has been created under the layer: "
                           "start the program with vkrdma-run --layer, or "
                           "enable VK_LAYER_VKRDMA_memory");
    }
    return UCS_OK;
}

ucs_status_t
vkrdma_vk_layer_find(VkDevice handle, vkrdma_layer_device_t **device_p)
{
    ucs_status_t status           = vkrdma_vk_layer_check();
    vkrdma_layer_device_t *device = vkrdma_layer_find_device(handle);

    if (status != UCS_OK) {
        return status;
    } else if (device == NULL) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "unknown VkDevice %p: pass a live one, of an "
                           "instance that has the layer",
                           (void *)handle);
    } else if (device->refusal != NULL) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED, "cannot use VkDevice %p: %s",
                           (void *)handle, device->refusal);
    }

    *device_p = device;
    return UCS_OK;
}

static ucs_status_t vkrdma_vk_layer_publish(vkrdma_vk_layered_t *layered,
                                            const vkrdma_layer_memory_t *memory,
                                            void **address_p)
{
    vkrdma_vk_context_t *context           = &layered->inner->super;
    const vkrdma_vk_app_memory_t described = {
            .handle          = memory->handle,
            .size            = memory->size,
            .length          = memory->dedicated_size,
            .type            = memory->type,
            .handle_types    = memory->handle_types & context->handle_types,
            .dedicated_size  = memory->dedicated_size,
            .dedicated_usage = memory->dedicated_usage,
            .dedicated_types = (memory->dedicated_size != 0) ?
                                       memory->handle_types :
                                       0,
            .origin          = VKRDMA_REGION_LAYER,
    };
    vkrdma_region_t *region;
    ucs_status_t status;

    status = vkrdma_vk_app_publish(context->physical, context, &described,
                                   &region);
    if (status == UCS_OK) {
        *address_p = region->address;
        vkrdma_layer_set_address(layered->layer, memory->handle, *address_p);
        vkrdma_region_put(region);
    }
    return status;
}

ucs_status_t vkrdma_vk_layer_register(vkrdma_vk_layered_t *layered,
                                      const vkrdma_layer_memory_t *memory,
                                      void **address_p)
{
    ucs_status_t status = UCS_OK;
    void *address       = memory->address;

    if (address == NULL) {
        vkrdma_lock(&vkrdma_vk_layer_lock);
        address = vkrdma_layer_get_address(layered->layer, memory->handle);
        if (address == NULL) {
            status = vkrdma_vk_layer_publish(layered, memory, &address);
        }
        vkrdma_unlock(&vkrdma_vk_layer_lock);
    }

    if (status == UCS_OK) {
        *address_p = address;
    }
    return status;
}
