/*
 * The application's devices, and blocks of its memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_APP_H_
#define VKRDMA_VK_APP_H_

#include "mem/region.h"
#include "vulkan/memory.h"

#include <ucs/datastruct/khash.h>

KHASH_MAP_INIT_INT64(vkrdma_vk_buffers, struct vkrdma_vk_buffer *)

struct vkrdma_vk_device {
    vkrdma_vk_context_t super;
    vkrdma_lock_t lock;
    khash_t(vkrdma_vk_buffers) buffers; /* The library's, by their handles */
    ucs_list_link_t backings;           /* Their memory */
    ucs_list_link_t stages;             /* Idle scratch for images */
    struct vkrdma_vk_layered *layered;  /* If the layer has given it out */
    atomic_uint adopted; /* Its allocations that blocks have yet to free */
    atomic_uint steps;   /* Of sequences, with its semaphores */

    /* For vkrdma_vk_pool_query() */
    VkExternalMemoryBufferCreateInfo buffer_next;
    VkExportMemoryAllocateInfo allocate_next;
};

/* Attach a device that has been checked, with an instance's functions. */
ucs_status_t vkrdma_vk_device_new(const vkrdma_vk_physical_t *physical,
                                  const vkrdma_vk_instance_t *instance,
                                  const vkrdma_vk_device_params_t *params,
                                  vkrdma_vk_device_h *device_p);

/* vkrdma_vk_device_detach(), also for a device of the layer's. */
ucs_status_t vkrdma_vk_device_free(vkrdma_vk_device_h device);

/* Free the scratch that a device keeps for images. */
void vkrdma_vk_app_drop_stages(vkrdma_vk_device_h device);

/* The application's memory, as it describes it. */
typedef struct vkrdma_vk_app_memory {
    VkDeviceMemory handle; /* Or else "fd" */
    int fd;
    VkDeviceSize size;
    VkDeviceSize length; /* Of the region; 0 for all */
    uint32_t type;
    VkExternalMemoryHandleTypeFlags handle_types;
    VkDeviceSize dedicated_size; /* 0 if not dedicated */
    VkBufferUsageFlags dedicated_usage;
    VkExternalMemoryHandleTypeFlags dedicated_types;
    void *mapped;
    vkrdma_region_origin_t origin;
    uint64_t routes;
} vkrdma_vk_app_memory_t;

/* Publish it; the caller gets a reference. "context" is NULL for an fd. The
 * block adopts the memory of a VKRDMA_REGION_BUFFER, which has no fd to keep it
 * alive for a copy that outlasts the buffer. */
ucs_status_t vkrdma_vk_app_publish(const vkrdma_vk_physical_t *physical,
                                   vkrdma_vk_context_t *context,
                                   const vkrdma_vk_app_memory_t *memory,
                                   vkrdma_region_t **region_p);

/* A new fd of the dma-buf of such a block; UCS_ERR_NO_ELEM if it has none. */
ucs_status_t vkrdma_vk_app_block_dmabuf(vkrdma_block_t *block, int *fd_p);

/* The application's own mapping of a block that has no fd, or NULL. */
void *vkrdma_vk_app_block_mapping(vkrdma_block_t *block);

#endif
