/*
 * libvkrdma for programs with a VkDevice. A program either attaches its device,
 * whose instance must ask for Vulkan 1.1 or later, or runs under the layer
 * (vkrdma-run --layer), which serves any device.
 *
 * The library copies on its own device, and submits to no queue of the
 * application's but one that it is lent, or is given to copy an image. Before a
 * send, a receive or a reduction, record vkrdma_vk_cmd_release() and wait for
 * that submission, on the host or in a sequence; afterwards, record
 * vkrdma_vk_cmd_acquire().
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VULKAN_H_
#define VKRDMA_VULKAN_H_

#include "vkrdma.h"

#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

/** An application's VkDevice, as the library knows it. */
typedef struct vkrdma_vk_device *vkrdma_vk_device_h;

enum vkrdma_vk_requirements_field {
    VKRDMA_VK_REQUIREMENTS_FIELD_EXTENSIONS = 1u << 0,
    VKRDMA_VK_REQUIREMENTS_FIELD_FEATURES   = 1u << 1
};

/** What to put in VkDeviceCreateInfo. It stays valid until the process ends. */
typedef struct vkrdma_vk_requirements {
    uint64_t field_mask; /**< enum vkrdma_vk_requirements_field */
    uint32_t extension_count;
    const char *const *extensions;
    const void *features; /**< The end of the pNext chain, or NULL */
} vkrdma_vk_requirements_t;

enum vkrdma_vk_device_field {
    VKRDMA_VK_DEVICE_FIELD_QUEUE = 1u << 0 /**< queue, queue_family */
};

typedef struct vkrdma_vk_device_params {
    uint64_t
            field_mask; /**< enum vkrdma_vk_device_field; others are required */
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    const VkDeviceCreateInfo *create_info; /**< As given to vkCreateDevice */
    /** A compute queue that is the library's alone until the device is
     * detached. Reductions on it cost no context switch, if its family has no
     * graphics. */
    VkQueue queue;
    uint32_t queue_family;
} vkrdma_vk_device_params_t;

enum vkrdma_vk_buffer_field {
    VKRDMA_VK_BUFFER_FIELD_ROUTES = 1u << 0
};

typedef struct vkrdma_vk_buffer_params {
    uint64_t field_mask;      /**< Bits of enum vkrdma_vk_buffer_field */
    VkDeviceSize size;        /**< Required */
    VkBufferUsageFlags usage; /**< Required; transfer usage is added */
    uint64_t routes;          /**< VKRDMA_BIT(route) of each acceptable one */
} vkrdma_vk_buffer_params_t;

enum vkrdma_vk_pool_attr_field {
    VKRDMA_VK_POOL_ATTR_FIELD_MEMORY_TYPE = 1u << 0,
    /** buffer_next, allocate_next */
    VKRDMA_VK_POOL_ATTR_FIELD_CHAINS = 1u << 1,
    /** granularity, dedicated */
    VKRDMA_VK_POOL_ATTR_FIELD_NIC_RULES = 1u << 2
};

/** How to allocate for the best routes. Valid until the device is detached. */
typedef struct vkrdma_vk_pool_attr {
    uint64_t field_mask; /**< Bits of enum vkrdma_vk_pool_attr_field */
    uint32_t memory_type_index;
    const void *buffer_next;  /**< For VkBufferCreateInfo.pNext */
    void *allocate_next;      /**< For VkMemoryAllocateInfo.pNext */
    VkDeviceSize granularity; /**< The NIC needs sizes in such multiples */
    VkBool32 dedicated;       /**< The NIC needs dedicated allocations */
} vkrdma_vk_pool_attr_t;

enum vkrdma_vk_memory_field {
    VKRDMA_VK_MEMORY_FIELD_DEDICATED_BUFFER = 1u << 0,
    VKRDMA_VK_MEMORY_FIELD_MAPPED           = 1u << 1
};

typedef struct vkrdma_vk_memory_params {
    uint64_t field_mask;   /**< enum vkrdma_vk_memory_field */
    VkDeviceMemory memory; /**< Required */
    /** Required: as given to vkAllocateMemory, with its pNext chain */
    const VkMemoryAllocateInfo *allocate_info;
    /** Required for a dedicated allocation: as given to vkCreateBuffer */
    const VkBufferCreateInfo *dedicated_buffer;
    /** The application's mapping of the whole memory, kept until it
     *  deregisters. Used only for coherent memory that exports no fd. */
    void *mapped;
} vkrdma_vk_memory_params_t;

enum vkrdma_vk_fd_field {
    VKRDMA_VK_FD_FIELD_DEVICE_UUID      = 1u << 0,
    VKRDMA_VK_FD_FIELD_HANDLE_TYPE      = 1u << 1,
    VKRDMA_VK_FD_FIELD_DEDICATED_BUFFER = 1u << 2
};

typedef struct vkrdma_vk_fd_params {
    uint64_t field_mask;        /**< Bits of enum vkrdma_vk_fd_field */
    int fd;                     /**< Required; from vkGetMemoryFdKHR */
    VkDeviceSize size;          /**< Required; the allocationSize */
    uint32_t memory_type_index; /**< Required; the exporter's */
    uint8_t device_uuid[VKRDMA_UUID_SIZE]; /**< Else the default GPU */
    /** OPAQUE_FD, the default, or DMA_BUF */
    VkExternalMemoryHandleTypeFlagBits handle_type;
    /** Required for a dedicated allocation: as given to vkCreateBuffer */
    const VkBufferCreateInfo *dedicated_buffer;
} vkrdma_vk_fd_params_t;

/** Part of a buffer, for vkrdma_vk_cmd_release() and vkrdma_vk_cmd_acquire().
 */
typedef struct vkrdma_vk_range {
    VkBuffer buffer;
    VkDeviceSize offset;
    VkDeviceSize size; /**< Or VK_WHOLE_SIZE */
    /** The command buffer's family; VK_QUEUE_FAMILY_IGNORED for a buffer with
     *  VK_SHARING_MODE_CONCURRENT */
    uint32_t queue_family;
} vkrdma_vk_range_t;

/** A buffer that was created during a capture. */
typedef struct vkrdma_vk_captured {
    void *address; /**< Of its first byte */
    VkDeviceSize size;
    VkDevice device;
    VkBufferUsageFlags usage;
} vkrdma_vk_captured_t;

enum vkrdma_vk_image_field {
    VKRDMA_VK_IMAGE_FIELD_LEVEL  = 1u << 0, /**< mip_level */
    VKRDMA_VK_IMAGE_FIELD_LAYERS = 1u << 1, /**< base_layer, layer_count */
    VKRDMA_VK_IMAGE_FIELD_BOX    = 1u << 2  /**< offset, extent */
};

/** Part of an image; by default, all of its first mip level. */
typedef struct vkrdma_vk_image_params {
    uint64_t field_mask; /**< enum vkrdma_vk_image_field; others are required */
    VkImage image;
    const VkImageCreateInfo *create_info; /**< As given to vkCreateImage */
    VkImageLayout layout;  /**< That the part has, and will have again */
    VkQueue queue;         /**< No other thread may use it during the call */
    uint32_t queue_family; /**< The queue's, which owns the image */
    /** Send or receive these bytes of GPU memory, and wait for the end. */
    ucs_status_t (*transfer)(void *address, size_t length, void *arg);
    void *arg;
    uint32_t mip_level;
    uint32_t base_layer;
    uint32_t layer_count;
    VkOffset3D offset;
    VkExtent3D extent;
} vkrdma_vk_image_params_t;

/** Find the default GPU (UCX_VK_RDMA_DEVICE) among an instance's devices. */
VKRDMA_API ucs_status_t vkrdma_vk_default_device(
        VkInstance instance, VkPhysicalDevice *physical_device_p);

/** List the extensions and features that open every route this GPU has. */
VKRDMA_API ucs_status_t vkrdma_vk_requirements_query(
        VkInstance instance, VkPhysicalDevice physical_device,
        vkrdma_vk_requirements_t *requirements);

/**
 * Introduce a VkDevice to the library. It needs VK_KHR_external_memory_fd, and
 * must not be a group of several GPUs.
 *
 * If it lends a queue, this process's reductions on that GPU run there. They
 * need no feature, but those of doubles are faster with shaderFloat64. Since
 * vkDeviceWaitIdle uses every queue, call that only while none is in progress.
 *
 * @return UCS_ERR_INVALID_PARAM for a queue that is not the device's in that
 *         family, or whose family does not compute.
 */
VKRDMA_API ucs_status_t vkrdma_vk_device_attach(
        const vkrdma_vk_device_params_t *params, vkrdma_vk_device_h *device_p);

/**
 * Forget a device, before vkDestroyDevice. A lent queue is the application's
 * again, and later reductions run elsewhere.
 *
 * @return UCS_ERR_BUSY while buffers that the library made on it remain, while
 *         a copy in flight uses one whose memory exports no fd, while a
 *         reduction is in flight on its queue, or while a sequence has a step
 *         with one of its semaphores.
 */
VKRDMA_API ucs_status_t vkrdma_vk_device_detach(vkrdma_vk_device_h device);

/**
 * Get the handle of a VkDevice that was created under the layer, for the calls
 * that need one. It is never detached, and is valid until vkDestroyDevice.
 *
 * @return UCS_ERR_UNSUPPORTED without the layer, or if the device can share no
 *         memory; UCS_ERR_INVALID_PARAM for a device that it does not know.
 */
VKRDMA_API ucs_status_t vkrdma_vk_device_get(VkDevice device,
                                             vkrdma_vk_device_h *device_p);

/**
 * Get the address of a buffer's first byte, under the layer. The buffer's whole
 * allocation is registered by the first look-up in it. Its addresses are valid
 * until vkFreeMemory, and for the sends and receives that are open by then.
 *
 * @return UCS_ERR_UNSUPPORTED for a buffer that is sparse, is not bound, or has
 *         memory that is not exportable; UCS_ERR_NO_ELEM for a destroyed one;
 *         or as vkrdma_vk_device_get().
 */
VKRDMA_API ucs_status_t vkrdma_vk_buffer_address(VkDevice device,
                                                 VkBuffer buffer,
                                                 void **address_p);

/**
 * Get the address of the byte that has a buffer device address, under the
 * layer. "device" may be VK_NULL_HANDLE if only one has that address.
 *
 * @return UCS_ERR_NO_ELEM if no live buffer has it; or as
 *         vkrdma_vk_buffer_address().
 */
VKRDMA_API ucs_status_t vkrdma_vk_translate(VkDevice device,
                                            VkDeviceAddress device_address,
                                            void **address_p);

/**
 * Begin to capture the buffers that this thread creates under the layer, as it
 * does in the calls of a library that hides its handles. Only those with all
 * the bits of "usage" count: STORAGE_BUFFER leaves most staging buffers out.
 *
 * @return UCS_ERR_BUSY if this thread is capturing already.
 */
VKRDMA_API ucs_status_t vkrdma_vk_capture_begin(VkBufferUsageFlags usage);

/**
 * End this thread's capture, whatever the result. List its buffers that are
 * still alive, oldest first, in an array with "room" entries. If "buffers" or
 * "count_p" is NULL, they are only dropped.
 *
 * @return UCS_ERR_BUFFER_TOO_SMALL if there are more; UCS_ERR_NO_ELEM if no
 *         capture had begun; or as vkrdma_vk_buffer_address() for any of them.
 */
VKRDMA_API ucs_status_t vkrdma_vk_capture_end(vkrdma_vk_captured_t *buffers,
                                              size_t room, size_t *count_p);

/**
 * Create a VkBuffer in device-local memory with the best routes, or with one
 * of those required, and return the address of its first byte.
 *
 * @return As vkrdma_alloc_with().
 */
VKRDMA_API ucs_status_t vkrdma_vk_buffer_create(
        vkrdma_vk_device_h device, const vkrdma_vk_buffer_params_t *params,
        VkBuffer *buffer_p, void **address_p);

/**
 * Open params->size bytes at an address as a VkBuffer: Vulkan memory on the
 * same GPU, or CUDA memory with a shareable fd. An interior address must meet
 * the buffer's alignment. Dedicated memory may open only from its start, with a
 * usage that its own buffer has. The buffer keeps the memory alive, also after
 * the address is freed.
 */
VKRDMA_API ucs_status_t vkrdma_vk_buffer_open(
        vkrdma_vk_device_h device, void *address,
        const vkrdma_vk_buffer_params_t *params, VkBuffer *buffer_p);

/**
 * Destroy a buffer that was created or opened, once the application's queues
 * have finished with it. A created buffer's address is freed as by
 * vkrdma_free().
 */
VKRDMA_API ucs_status_t vkrdma_vk_buffer_destroy(vkrdma_vk_device_h device,
                                                 VkBuffer buffer);

/**
 * Tell how to allocate memory, or set up a Vulkan Memory Allocator pool, for
 * buffers of this usage, so that vkrdma_vk_register() finds the best routes.
 */
VKRDMA_API ucs_status_t vkrdma_vk_pool_query(vkrdma_vk_device_h device,
                                             VkBufferUsageFlags usage,
                                             vkrdma_vk_pool_attr_t *attr);

/**
 * Give a whole VkDeviceMemory an address; the byte at offset N has address + N.
 * It must have been allocated with VkExportMemoryAllocateInfo. Call
 * vkrdma_deregister() before vkFreeMemory. The library owns the fd that it
 * exports. If the memory is not coherent and the application maps it, the
 * application flushes before a send and invalidates after a receive. Losing
 * the application's device leaves the address valid and its bytes undefined;
 * losing the library's also fails each later copy with UCS_ERR_IO_ERROR.
 *
 * Every import of dedicated memory must repeat its buffer exactly. So that
 * buffer needs both transfer usages, no usage from an extension but
 * SHADER_DEVICE_ADDRESS, no flags, VK_SHARING_MODE_EXCLUSIVE, and a pNext chain
 * of one VkExternalMemoryBufferCreateInfo with the memory's handle types.
 *
 * @return UCS_ERR_UNSUPPORTED for any other dedicated buffer.
 */
VKRDMA_API ucs_status_t
vkrdma_vk_register(vkrdma_vk_device_h device,
                   const vkrdma_vk_memory_params_t *params, void **address_p);

/**
 * vkrdma_vk_register() for memory that is known only by an exported fd. The
 * library keeps a duplicate: the fd stays the caller's, whatever the result.
 * An fd does not tell its size, its memory type or whether it is dedicated, so
 * the library cannot check that these are the exporter's, as they must be.
 */
VKRDMA_API ucs_status_t
vkrdma_vk_register_fd(const vkrdma_vk_fd_params_t *params, void **address_p);

/**
 * Record the barriers that hand a range to the library, outside a render pass.
 * Once they have run, it may be sent or received into. They follow all earlier
 * commands of the queue. The new owner is VK_QUEUE_FAMILY_FOREIGN_EXT if the
 * device has enabled that, and otherwise VK_QUEUE_FAMILY_EXTERNAL.
 */
VKRDMA_API ucs_status_t vkrdma_vk_cmd_release(vkrdma_vk_device_h device,
                                              VkCommandBuffer commands,
                                              const vkrdma_vk_range_t *range);

/**
 * Record the barriers that take a range back, for all later commands of the
 * queue. They must run after its transfers have completed: submit them only
 * then, or make them wait for a semaphore that a sequence signals.
 */
VKRDMA_API ucs_status_t vkrdma_vk_cmd_acquire(vkrdma_vk_device_h device,
                                              VkCommandBuffer commands,
                                              const vkrdma_vk_range_t *range);

/**
 * Send part of an image. After the queue's earlier commands, the texels are
 * copied to scratch memory on the GPU, which "transfer" then sends. They lie
 * there with no gaps, row by row. Stencil follows depth, and a plane of video
 * the one before it, at the next multiple of 4 bytes. The scratch is kept for
 * later calls, until the device is detached.
 *
 * It takes the colour formats with texels of 1, 2, 4, 8 or 16 bytes and at most
 * 32 bits in a component, 16, 24 and 32 bits of depth, stencil, and 4:2:0 video
 * as NV12, I420 and P010.
 *
 * @return What "transfer" returned; UCS_ERR_UNSUPPORTED for another format.
 */
VKRDMA_API ucs_status_t vkrdma_vk_image_send(
        vkrdma_vk_device_h device, const vkrdma_vk_image_params_t *params);

/**
 * Receive into part of an image, as the reverse of vkrdma_vk_image_send(). Once
 * it returns, the queue's later commands see the texels. If "transfer" fails,
 * the image is left alone.
 */
VKRDMA_API ucs_status_t vkrdma_vk_image_recv(
        vkrdma_vk_device_h device, const vkrdma_vk_image_params_t *params);

/**
 * Record a step that waits until a timeline semaphore has reached a value. That
 * is "value" in the list's first run, and rises by "increment" with each
 * further run. The semaphore must last until the step has run for the last
 * time.
 *
 * @return UCS_ERR_UNSUPPORTED if the device lacks the feature
 * timelineSemaphore.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_wait_semaphore(
        vkrdma_sequence_h sequence, vkrdma_vk_device_h device,
        VkSemaphore semaphore, uint64_t value, uint64_t increment);

/**
 * Record a step that waits for the operations and then signals a timeline
 * semaphore, with values as for vkrdma_sequence_wait_semaphore(). Each must be
 * above the semaphore's present one. No queue may signal that semaphore, since
 * Vulkan wants a host's signal to be below every pending one.
 */
VKRDMA_API ucs_status_t vkrdma_sequence_signal_semaphore(
        vkrdma_sequence_h sequence, vkrdma_vk_device_h device,
        VkSemaphore semaphore, uint64_t value, uint64_t increment);

#ifdef __cplusplus
}
#endif

#endif
