/*
 * Creating and destroying devices.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "memory.h"
#include "queue.h"
#include "request.h"

#include <stdio.h>

/* A device that has enabled a call's extension may lack the call's version. */
static PFN_vkVoidFunction
layer_device_load(const layer_device_t *device, const char *core)
{
    static const char *const suffixes[] = {"KHR", "EXT", ""};
    PFN_vkVoidFunction function         = NULL;
    char name[64];

    for (unsigned i = 0; (i < 3) && (function == NULL); ++i) {
        (void)snprintf(name, sizeof(name), "%s%s", core, suffixes[i]);
        function = device->get_proc(device->super.handle, name);
    }
    return function;
}

static void layer_device_open(layer_device_t *device, VkDevice handle,
                              const VkDeviceCreateInfo *info)
{
#define LAYER_LOAD(_name) \
    device->_name = (PFN_vk##_name)layer_device_load(device, "vk" #_name);

    device->super.handle = handle;
    LAYER_LOAD(DestroyDevice)
    if (device->super.refusal == NULL) {
        LAYER_DEVICE_HOOKS(LAYER_LOAD)
        LAYER_DEVICE_CALLS(LAYER_LOAD)
        layer_memory_choose_types(device);
        layer_queue_open(device, info);
    }

    layer_node_add(&layer.devices, &device->node, handle);
    layer_lock();
    layer.is_active |= !device->instance->is_own;
    layer_unlock();
}

VkResult
layer_CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                   const VkAllocationCallbacks *allocator, VkDevice *handle_p)
{
    const VkStructureType type = VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO;
    VkLayerDeviceCreateInfo *loader = layer_chain_loader(info->pNext, type,
                                                         VK_LAYER_LINK_INFO);
    const VkLayerDeviceCreateInfo *data =
            layer_chain_loader(info->pNext, type, VK_LOADER_DATA_CALLBACK);
    const VkLayerDeviceLink *link = loader->u.pLayerInfo;
    layer_instance_t *instance    = layer_instance_of(physical);
    const size_t queues           = layer_queue_count(info) * sizeof(VkQueue);
    layer_device_t *device        = calloc(1, sizeof(*device) + queues);
    VkResult result               = VK_ERROR_UNKNOWN;
    layer_request_t request       = {0};
    PFN_vkCreateDevice create;

    if (device == NULL) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }

    create = (PFN_vkCreateDevice)link->pfnNextGetInstanceProcAddr(
            instance->handle, "vkCreateDevice");
    device->instance             = instance;
    device->get_proc             = link->pfnNextGetDeviceProcAddr;
    device->set_loader_data      = data->u.pfnSetDeviceLoaderData;
    device->super.physical       = physical;
    device->super.get_properties = instance->GetPhysicalDeviceProperties2;
    device->super.refusal        = layer_request_make(device, info, &request);

    /* Each layer steps the loader's list, so each attempt sets it anew. */
    if (device->super.refusal == NULL) {
        loader->u.pLayerInfo = link->pNext;
        result = create(physical, &request.info, allocator, handle_p);
        if (result != VK_SUCCESS) {
            device->super.refusal = "the driver refused the extensions or the "
                                    "queue that the layer had added to it";
        }
    }

    layer_request_free(&request);
    if (result != VK_SUCCESS) {
        loader->u.pLayerInfo = link->pNext;
        result               = create(physical, info, allocator, handle_p);
    }
    if (result != VK_SUCCESS) {
        free(device);
        return result;
    }

    layer_device_open(device, *handle_p, info);
    return VK_SUCCESS;
}

void layer_DestroyDevice(VkDevice handle,
                         const VkAllocationCallbacks *allocator)
{
    layer_device_t *device        = layer_device_of(handle);
    vkrdma_layer_client_t *client = device->super.client;

    layer_memory_release_all(device);
    if ((client != NULL) && !client->close(client)) {
        /* The library's objects on it stay usable, and the program's are
         * forgotten. */
        layer_lock();
        device->super.handle = NULL;
        kh_clear(layer_buffers, &device->buffers);
        layer_unlock();
        device->instance->must_stay = 1;
        return;
    }

    layer_node_remove(&layer.devices, &device->node);
    device->DestroyDevice(handle, allocator);
    kh_destroy_inplace(layer_buffers, &device->buffers);
    kh_destroy_inplace(layer_memories, &device->memories);
    kh_destroy_inplace(layer_images, &device->plain_images);
    free(device);
}
