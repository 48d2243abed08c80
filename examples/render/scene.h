/*
 * A graphics pipeline that draws spheres. It knows nothing of vk_rdma or MPI.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef EXAMPLES_SCENE_H_
#define EXAMPLES_SCENE_H_

#include "../common/gpu.h"

#include <vk_mem_alloc.h>

#define SCENE_SIZE    512
#define SCENE_SPHERES 180 /* As in scene.vert */

/* Arrays hold the colour, then the depth */
typedef struct {
    VkDevice device;
    VmaAllocator allocator;
    VkImage images[2];
    VmaAllocation allocations[2];
    VkImageView views[2];
    VkRenderPass pass;
    VkFramebuffer framebuffer;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} scene_t;

scene_t scene_create(const gpu_t *gpu, VmaAllocator allocator);
void scene_destroy(scene_t *scene);

/* Record drawing some spheres, and copying the pixels, 4 bytes each, out. */
void scene_draw(const scene_t *scene, gpu_job_t *job, uint32_t first,
                uint32_t count, VkBuffer colour, VkBuffer depth);

#endif
