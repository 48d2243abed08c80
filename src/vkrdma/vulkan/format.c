/*
 * The table of image formats.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/format.h"

/* clang-format off */
#define RANGE(_first, _last, ...) \
    {VK_FORMAT_##_first, VK_FORMAT_##_last, {__VA_ARGS__}}
#define ONE(_format, ...)  RANGE(_format, _format, __VA_ARGS__)
#define COLOR(_bytes)      {VK_IMAGE_ASPECT_COLOR_BIT, _bytes, 0}
#define DEPTH(_bytes)      {VK_IMAGE_ASPECT_DEPTH_BIT, _bytes, 0}
#define STENCIL            {VK_IMAGE_ASPECT_STENCIL_BIT, 1, 0}
#define LUMA(_bytes)       {VK_IMAGE_ASPECT_PLANE_0_BIT, _bytes, 0}
#define CHROMA(_n, _bytes) {VK_IMAGE_ASPECT_PLANE_##_n##_BIT, _bytes, 1}

/* Vulkan numbers the formats of one texel size in a row. */
static const struct {
    VkFormat first, last;
    vkrdma_vk_plane_t planes[VKRDMA_VK_PLANES_MAX];
} vkrdma_vk_formats[] = {
    RANGE(R4G4B4A4_UNORM_PACK16, A1R5G5B5_UNORM_PACK16, COLOR(2)),
    RANGE(R8_UNORM, R8_SRGB, COLOR(1)),
    RANGE(R8G8_UNORM, R8G8_SRGB, COLOR(2)),
    RANGE(R8G8B8A8_UNORM, A2B10G10R10_SINT_PACK32, COLOR(4)),
    RANGE(R16_UNORM, R16_SFLOAT, COLOR(2)),
    RANGE(R16G16_UNORM, R16G16_SFLOAT, COLOR(4)),
    RANGE(R16G16B16A16_UNORM, R16G16B16A16_SFLOAT, COLOR(8)),
    RANGE(R32_UINT, R32_SFLOAT, COLOR(4)),
    RANGE(R32G32_UINT, R32G32_SFLOAT, COLOR(8)),
    RANGE(R32G32B32A32_UINT, R32G32B32A32_SFLOAT, COLOR(16)),
    RANGE(B10G11R11_UFLOAT_PACK32, E5B9G9R9_UFLOAT_PACK32, COLOR(4)),
    ONE(D16_UNORM, DEPTH(2)),
    RANGE(X8_D24_UNORM_PACK32, D32_SFLOAT, DEPTH(4)),
    ONE(S8_UINT, STENCIL),
    RANGE(D24_UNORM_S8_UINT, D32_SFLOAT_S8_UINT, DEPTH(4), STENCIL),
    ONE(G8_B8_R8_3PLANE_420_UNORM, LUMA(1), CHROMA(1, 1), CHROMA(2, 1)),
    ONE(G8_B8R8_2PLANE_420_UNORM, LUMA(1), CHROMA(1, 2)),
    ONE(G10X6_B10X6R10X6_2PLANE_420_UNORM_3PACK16, LUMA(2), CHROMA(1, 4)),
};
/* clang-format on */

const vkrdma_vk_plane_t *vkrdma_vk_format_planes(VkFormat format)
{
    for (size_t i = 0; i < ucs_static_array_size(vkrdma_vk_formats); ++i) {
        if ((format >= vkrdma_vk_formats[i].first) &&
            (format <= vkrdma_vk_formats[i].last)) {
            return vkrdma_vk_formats[i].planes;
        }
    }
    return NULL;
}
