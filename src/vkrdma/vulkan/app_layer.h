/*
 * The application's devices that the Vulkan layer has seen.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_APP_LAYER_H_
#define VKRDMA_VK_APP_LAYER_H_

#include "vulkan/app.h"

#include "layer/layer.h"

/* Such a device is attached twice, since a layer above ours may give the
 * program other handles than we see, and knows nothing that ours has added. */
typedef struct vkrdma_vk_layered {
    vkrdma_layer_client_t super;
    vkrdma_layer_device_t *layer;
    vkrdma_vk_device_h inner;  /* Below our layer, with the spare queue */
    vkrdma_vk_device_h outer;  /* Above all layers, for the program's handles */
    vkrdma_vk_functions_t top; /* The program's own functions */
} vkrdma_vk_layered_t;

/* Fails, with a message, unless the program has a device under the layer. */
ucs_status_t vkrdma_vk_layer_check(void);

/* The layer's record of a device, or an error and its message. */
ucs_status_t
vkrdma_vk_layer_find(VkDevice handle, vkrdma_layer_device_t **device_p);

/* Attach a device, the first time. */
ucs_status_t vkrdma_vk_layer_attach(vkrdma_layer_device_t *device,
                                    vkrdma_vk_layered_t **layered_p);

/* Register an allocation, the first time. */
ucs_status_t vkrdma_vk_layer_register(vkrdma_vk_layered_t *layered,
                                      const vkrdma_layer_memory_t *memory,
                                      void **address_p);

/* The layer's handles for the program's. They are null if a layer above ours
 * does not know them. */
VkBuffer
vkrdma_vk_layer_buffer(const vkrdma_vk_layered_t *layered, VkBuffer buffer);
VkImage
vkrdma_vk_layer_image(const vkrdma_vk_layered_t *layered, VkImage image);

#endif
