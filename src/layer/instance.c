/*
 * Instances. One of Vulkan 1.0 becomes one of 1.1, which has in its core all
 * the extensions that external memory needs of an instance.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "state.h"

VkResult layer_CreateInstance(const VkInstanceCreateInfo *info,
                              const VkAllocationCallbacks *allocator,
                              VkInstance *handle_p)
{
    VkLayerInstanceCreateInfo *loader = layer_chain_loader(
            info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO,
            VK_LAYER_LINK_INFO);
    const VkLayerInstanceLink *link = loader->u.pLayerInfo;
    VkApplicationInfo application   = {VK_STRUCTURE_TYPE_APPLICATION_INFO};
    layer_instance_t *instance      = calloc(1, sizeof(*instance));
    VkInstanceCreateInfo raised     = *info;
    VkResult result                 = VK_ERROR_UNKNOWN;
    PFN_vkCreateInstance create;

    if (instance == NULL) {
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }

    if (info->pApplicationInfo != NULL) {
        application = *info->pApplicationInfo;
    }

    instance->get_proc = link->pfnNextGetInstanceProcAddr;
    instance->is_own   = (application.pEngineName != NULL) &&
                       !strcmp(application.pEngineName,
                               VKRDMA_LAYER_OWN_ENGINE);
    create = (PFN_vkCreateInstance)instance->get_proc(NULL, "vkCreateInstance");

    /* Each layer steps the loader's list, so each attempt sets it anew. */
    if (application.apiVersion < VK_API_VERSION_1_1) {
        application.apiVersion  = VK_API_VERSION_1_1;
        raised.pApplicationInfo = &application;
        loader->u.pLayerInfo    = link->pNext;
        result                  = create(&raised, allocator, handle_p);
        instance->is_old        = (result != VK_SUCCESS);
    }
    if (result != VK_SUCCESS) {
        loader->u.pLayerInfo = link->pNext;
        result               = create(info, allocator, handle_p);
    }
    if (result != VK_SUCCESS) {
        free(instance);
        return result;
    }

#define LAYER_LOAD(_name) \
    instance->_name = (PFN_vk##_name)instance->get_proc(*handle_p, \
                                                        "v" \
                                                        "k" #_name);
    LAYER_INSTANCE_CALLS(LAYER_LOAD)

    instance->handle = *handle_p;
    layer_node_add(&layer.instances, &instance->node, *handle_p);
    return VK_SUCCESS;
}

void layer_DestroyInstance(VkInstance handle,
                           const VkAllocationCallbacks *allocator)
{
    layer_instance_t *instance = layer_instance_of(handle);

    layer_node_remove(&layer.instances, &instance->node);
    if (!instance->must_stay) {
        instance->DestroyInstance(handle, allocator);
        free(instance);
    }
}
