/*
 * What the Vulkan layer tells libvkrdma. The layer needs only libc, so a
 * program that sends nothing loads no UCX and opens no other device.
 *
 * Handles of buffers, images and memory are those that the layer sees. A layer
 * above it may show the program others; see vkrdma_layer_probe_begin().
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_LAYER_H_
#define VKRDMA_LAYER_H_

#include <vulkan/vulkan_core.h>

#define VKRDMA_LAYER_API __attribute__((visibility("default")))

/* The layer leaves alone an instance whose engine has this name. */
#define VKRDMA_LAYER_OWN_ENGINE "vk_rdma"

/* What the library has on a device. */
typedef struct vkrdma_layer_client {
    /* The memory at this address is about to be freed. */
    void (*release)(void *address);
    /* The device is about to be destroyed. Returns 0 if it must stay. */
    int (*close)(struct vkrdma_layer_client *client);
} vkrdma_layer_client_t;

/* Valid until the device is destroyed, and constant but for "client". */
typedef struct vkrdma_layer_device {
    VkDevice handle;
    const char *refusal; /* Why it shares nothing; then the rest is unset */

    /* These go to the layers below, and take their handles. */
    VkPhysicalDevice physical;
    PFN_vkGetPhysicalDeviceProperties2 get_properties;
    PFN_vkGetDeviceProcAddr get_proc;

    /* The extensions and features that matter to the library, and the spare
     * queue */
    VkDeviceCreateInfo info;
    VkQueue spare_queue; /* Unknown to the program; or NULL */

    vkrdma_layer_client_t *_Atomic client;
} vkrdma_layer_device_t;

typedef struct vkrdma_layer_memory {
    VkDeviceMemory handle;
    VkDeviceSize size;
    uint32_t type;
    VkExternalMemoryHandleTypeFlags handle_types;
    VkDeviceSize dedicated_size; /* Of its buffer; 0 if it is not dedicated */
    VkBufferUsageFlags dedicated_usage;
    void *address; /* NULL until the library has registered it */
} vkrdma_layer_memory_t;

/* A buffer, or its end from some byte on. */
typedef struct vkrdma_layer_place {
    vkrdma_layer_device_t *device;
    VkBuffer buffer;
    VkDeviceSize size;
    VkBufferUsageFlags usage;
    const char *refusal; /* Why it cannot be sent; then the rest is unset */
    vkrdma_layer_memory_t memory;
    VkDeviceSize offset; /* In the memory */
} vkrdma_layer_place_t;

/* Whether the program has created a device under the layer. */
VKRDMA_LAYER_API int vkrdma_layer_is_active(void);

/* NULL unless it is a live device of the program's. Any value may be given. */
VKRDMA_LAYER_API vkrdma_layer_device_t *
vkrdma_layer_find_device(VkDevice handle);

/* A device of the program's that shares nothing, or NULL. */
VKRDMA_LAYER_API VkDevice vkrdma_layer_find_refused(void);

/* The device of a live device, queue or command buffer. */
VKRDMA_LAYER_API vkrdma_layer_device_t *
vkrdma_layer_device_of(const void *dispatchable);

/* Between these two, this thread's vkGetBufferMemoryRequirements or
 * vkGetImageSparseMemoryRequirements ends in the layer, which notes the handle
 * that has arrived. The second returns that, or 0 if none has. */
VKRDMA_LAYER_API void vkrdma_layer_probe_begin(void);
VKRDMA_LAYER_API uint64_t vkrdma_layer_probe_end(void);

/* Until it is called again with NULL, this thread's buffers and allocations get
 * this structure in their chain, out of sight of the layers above. Those do not
 * know of the extensions that the layer has added. */
VKRDMA_LAYER_API void vkrdma_layer_carry(void *structure);

/* Returns 0 if the device has no such buffer. */
VKRDMA_LAYER_API int vkrdma_layer_find_buffer(vkrdma_layer_device_t *device,
                                              VkBuffer buffer,
                                              vkrdma_layer_place_t *place_p);

/* Find a buffer by a device address within it, on any device if "device" is
 * NULL. Returns how many devices have one. */
VKRDMA_LAYER_API unsigned
vkrdma_layer_find_address(vkrdma_layer_device_t *device,
                          VkDeviceAddress address,
                          vkrdma_layer_place_t *place_p);

/* The address of a live allocation, or NULL; and how it gets one. */
VKRDMA_LAYER_API void *
vkrdma_layer_get_address(vkrdma_layer_device_t *device, VkDeviceMemory memory);
VKRDMA_LAYER_API void vkrdma_layer_set_address(vkrdma_layer_device_t *device,
                                               VkDeviceMemory memory,
                                               void *address);

/* Mark the buffers with all of a usage that this thread creates from now on.
 * Returns 0 if it does already. */
VKRDMA_LAYER_API int vkrdma_layer_capture_begin(VkBufferUsageFlags usage);

/* Stop that. *places_p gets those that are alive, oldest first, for the caller
 * to free. Returns their number, -ENOENT if none had begun, or -ENOMEM. */
VKRDMA_LAYER_API long vkrdma_layer_capture_end(vkrdma_layer_place_t **places_p);

#endif
