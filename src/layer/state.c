/*
 * Finding the layer's records, and structures in chains.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "state.h"

layer_t layer = {PTHREAD_MUTEX_INITIALIZER};
_Thread_local layer_thread_t layer_thread;

void layer_node_add(layer_node_t **list_p, layer_node_t *node,
                    const void *dispatchable)
{
    layer_lock();
    node->key  = *(const void *const *)dispatchable;
    node->next = *list_p;
    *list_p    = node;
    layer_unlock();
}

void layer_node_remove(layer_node_t **list_p, const layer_node_t *node)
{
    layer_lock();
    while (*list_p != node) {
        list_p = &(*list_p)->next;
    }
    *list_p = node->next;
    layer_unlock();
}

static layer_node_t *
layer_node_find(layer_node_t *const *list_p, const void *dispatchable)
{
    const void *key = *(const void *const *)dispatchable;
    layer_node_t *node;

    layer_lock();
    for (node = *list_p; (node != NULL) && (node->key != key);) {
        node = node->next;
    }
    layer_unlock();
    return node;
}

layer_instance_t *layer_instance_of(const void *dispatchable)
{
    return (layer_instance_t *)layer_node_find(&layer.instances, dispatchable);
}

layer_device_t *layer_device_of(const void *dispatchable)
{
    layer_node_t *node = layer_node_find(&layer.devices, dispatchable);

    return (node != NULL) ? layer_device_at(node) : NULL;
}

layer_buffer_t *layer_buffer_find(layer_device_t *device, VkBuffer handle)
{
    khint_t position = kh_get(layer_buffers, &device->buffers,
                              (uint64_t)handle);

    return (position != kh_end(&device->buffers)) ?
                   &kh_val(&device->buffers, position) :
                   NULL;
}

layer_memory_t *layer_memory_find(layer_device_t *device, VkDeviceMemory handle)
{
    khint_t position = kh_get(layer_memories, &device->memories,
                              (uint64_t)handle);

    return (position != kh_end(&device->memories)) ?
                   &kh_val(&device->memories, position) :
                   NULL;
}

/* By memcpy, since the structure is not of the base structure's type. */
const void *layer_chain_carry(const void *chain)
{
    if (layer_thread.carried == NULL) {
        return chain;
    }

    memcpy((char *)layer_thread.carried + offsetof(VkBaseInStructure, pNext),
           (const void *)&chain, sizeof(chain));
    return layer_thread.carried;
}

/* The instance's structure and the device's begin alike. */
void *layer_chain_loader(const void *chain, VkStructureType type,
                         VkLayerFunction function)
{
    const VkLayerDeviceCreateInfo *item = vkrdma_vk_chain_find(chain, type);

    while ((item != NULL) && (item->function != function)) {
        item = vkrdma_vk_chain_find(item->pNext, type);
    }
    return (void *)item;
}

int layer_is_shareable(const VkExternalMemoryProperties *properties)
{
    const VkExternalMemoryFeatureFlags both =
            VK_EXTERNAL_MEMORY_FEATURE_EXPORTABLE_BIT |
            VK_EXTERNAL_MEMORY_FEATURE_IMPORTABLE_BIT;

    return (properties->externalMemoryFeatures &
            (both | VK_EXTERNAL_MEMORY_FEATURE_DEDICATED_ONLY_BIT)) == both;
}
