/*
 * An ordinary Vulkan buffer, with a device of its own.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef BUFFER_H_
#define BUFFER_H_

#include <vulkan/vulkan.h>

typedef struct {
    VkInstance instance;
    VkDevice device;
    VkDeviceMemory memory;
    VkBuffer handle;
} buffer_t;

buffer_t buffer_create(VkDeviceSize size);
void buffer_destroy(const buffer_t *self);

#endif
