/*
 * Logical devices: the library's own, one for each GPU, and what they share
 * with the application's.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_DEVICE_H_
#define VKRDMA_VK_DEVICE_H_

#include "vulkan/physical.h"

/* Any VkDevice. */
typedef struct vkrdma_vk_context {
    const vkrdma_vk_physical_t *physical;
    VkDevice handle;
    vkrdma_vk_functions_t vk;
    VkExternalMemoryHandleTypeFlags handle_types; /* Those that it enabled */
    VkBool32 device_address; /* Whether it enabled bufferDeviceAddress */
    VkBool32 float64;        /* And shaderFloat64 */
    VkBool32 byte_access;    /* And storageBuffer8BitAccess, if it is ours */
    VkBool32 timeline;       /* And timelineSemaphore */
    uint32_t outside_family; /* That stands for the library and for a NIC */
    int is_applications;
    atomic_uint allocations; /* Those that the library holds on it */
} vkrdma_vk_context_t;

/* The library's device. It is kept until the process ends, since making one
 * takes a good part of a second. */
typedef struct vkrdma_vk_own {
    vkrdma_vk_context_t super;
    atomic_int ready;
    uint32_t family, compute_family;
    VkQueue queue;            /* For transfers */
    VkQueue compute_queue;    /* It may be the same, or missing */
    vkrdma_lock_t queue_lock; /* Of both */
} vkrdma_vk_own_t;

/* The family of its transfer queue. */
uint32_t vkrdma_vk_own_family(const vkrdma_vk_physical_t *physical);

/* Create the library's device on a GPU if need be. UCS_ERR_UNSUPPORTED if
 * Vulkan does not offer the GPU. Logs no error. */
ucs_status_t
vkrdma_vk_own_get(const vkrdma_gpu_t *gpu, vkrdma_vk_own_t **own_p);

/* Fill a zeroed context for a device that was created with "info". */
void vkrdma_vk_context_init(vkrdma_vk_context_t *context,
                            const vkrdma_vk_physical_t *physical,
                            const vkrdma_vk_instance_t *instance,
                            VkDevice handle, const VkDeviceCreateInfo *info);

#endif
