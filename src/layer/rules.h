/*
 * What the layer and libvkrdma must read alike in a program's requests.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LAYER_RULES_H_
#define VKRDMA_LAYER_RULES_H_

#include <vulkan/vulkan_core.h>

#include <stddef.h>

#define VKRDMA_VK_TRANSFER \
    (VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT)

#define VKRDMA_VK_ADDRESS VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT

/* Those of Vulkan 1.0, which need no feature */
#define VKRDMA_VK_ANY_USAGE ((VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT << 1) - 1u)

/* The structure of a type in a pNext chain, or NULL. */
static inline const void *
vkrdma_vk_chain_find(const void *chain, VkStructureType type)
{
    const VkBaseInStructure *structure = chain;

    while ((structure != NULL) && (structure->sType != type)) {
        structure = structure->pNext;
    }
    return structure;
}

/* Whether a device with no extension for buffers, and with or without the
 * bufferDeviceAddress feature, can make and copy a buffer of this usage. */
static inline int
vkrdma_vk_usage_is_repeatable(VkBool32 device_address, VkBufferUsageFlags usage)
{
    if (device_address) {
        usage &= ~VKRDMA_VK_ADDRESS;
    }
    return !(usage & ~VKRDMA_VK_ANY_USAGE) &&
           ((usage & VKRDMA_VK_TRANSFER) == VKRDMA_VK_TRANSFER);
}

/* An import of dedicated memory must repeat its buffer, of which a key carries
 * only the size, the usage and the handle types. Returns NULL, or what must
 * change in a buffer that has more. */
static inline const char *
vkrdma_vk_dedicated_cure(const VkBufferCreateInfo *info,
                         VkBool32 device_address)
{
    const VkBaseInStructure *external = info->pNext;

    if ((external == NULL) ||
        (external->sType !=
         VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO) ||
        (external->pNext != NULL)) {
        return "chain VkExternalMemoryBufferCreateInfo to it, and nothing else";
    }

    if ((info->size == 0) || (info->flags != 0) ||
        (info->sharingMode != VK_SHARING_MODE_EXCLUSIVE)) {
        return "give it a size, no flags and VK_SHARING_MODE_EXCLUSIVE";
    }

    if (!vkrdma_vk_usage_is_repeatable(device_address, info->usage)) {
        return "give it TRANSFER_SRC and TRANSFER_DST, and no usage from an "
               "extension but SHADER_DEVICE_ADDRESS";
    }
    return NULL;
}

#endif
