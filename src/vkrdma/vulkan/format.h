/*
 * The image formats that can be sent, and how their texels lie in a buffer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_FORMAT_H_
#define VKRDMA_VK_FORMAT_H_

#include "vulkan/loader.h"

#define VKRDMA_VK_PLANES_MAX 3

/* What one copy moves: colour, depth, stencil, or a plane of video. */
typedef struct vkrdma_vk_plane {
    VkImageAspectFlags aspect; /* 0 past the last */
    uint8_t bytes;             /* Of a texel */
    uint8_t shift; /* 1 if it has half the image's width and height */
} vkrdma_vk_plane_t;

/* VKRDMA_VK_PLANES_MAX of them, or NULL for any other format. */
const vkrdma_vk_plane_t *vkrdma_vk_format_planes(VkFormat format);

#endif
