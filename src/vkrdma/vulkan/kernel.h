/*
 * The pipelines that reduce and pack, and the commands that run one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_KERNEL_H_
#define VKRDMA_VK_KERNEL_H_

#include "copy/engine.h"
#include "vulkan/compute.h"
#include "vulkan/submit.h"

/* The bytes of one launch of a reduction. Every device takes a range of twice
 * as many, and twice as many workgroups. */
#define VKRDMA_VK_LAUNCH_MAX (64 * UCS_MBYTE)

#define VKRDMA_VK_OPERANDS 3 /* dst, src, and the other input or a table */
#define VKRDMA_VK_BINDINGS (VKRDMA_VK_OPERANDS + 1)

/* What a launch does to its operands */
extern const vkrdma_vk_use_t vkrdma_vk_launches;

typedef struct vkrdma_vk_kernels {
    vkrdma_vk_tenant_t super;
    VkShaderModule module;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    vkrdma_vk_memory_t edges; /* See glsl/reduce.glsl */
    VkPipeline pipelines[VKRDMA_TYPE_LAST][VKRDMA_OPERATOR_LAST];
    VkPipeline packers[2]; /* Of words, and of bytes */
} vkrdma_vk_kernels_t;

typedef struct vkrdma_vk_launch {
    vkrdma_arith_t arith;
    const vkrdma_vk_memory_t *memories[VKRDMA_VK_OPERANDS];
    size_t offsets[VKRDMA_VK_OPERANDS], lengths[VKRDMA_VK_OPERANDS];

    /* Unless it reduces; the operands are then what it may touch */
    const vkrdma_walk_t *walk;
    size_t position, unit;
    int unpacks;
} vkrdma_vk_launch_t;

/* These two need the lock of the queue's GPU, and log no error. */

/* Make compute->kernels, unless it exists. */
ucs_status_t vkrdma_vk_kernels_open(vkrdma_vk_compute_t *compute);

/* Make its pipeline for a launch, unless that exists. */
ucs_status_t vkrdma_vk_kernel_compile(vkrdma_vk_compute_t *compute,
                                      const vkrdma_vk_launch_t *launch);

/* Record a launch of such a pipeline, with a descriptor set that is idle. The
 * caller puts a barrier before it. */
void vkrdma_vk_kernel_record(const vkrdma_vk_compute_t *compute,
                             VkCommandBuffer commands, VkDescriptorSet set,
                             const vkrdma_vk_launch_t *launch);

#endif
