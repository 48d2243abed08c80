/*
 * The pipelines of the reductions, and the commands that run one.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_VK_KERNEL_H_
#define VKRDMA_VK_KERNEL_H_

#include "copy/arith.h"
#include "vulkan/compute.h"
#include "vulkan/memory.h"

/* The bytes of one launch. Every device takes a range of twice as many, and
 * twice as many workgroups. */
#define VKRDMA_VK_LAUNCH_MAX (64 * UCS_MBYTE)

#define VKRDMA_VK_OPERANDS 3 /* dst, a and b */
#define VKRDMA_VK_BINDINGS (VKRDMA_VK_OPERANDS + 1)

/* What a launch does to its operands */
#define VKRDMA_VK_LAUNCH_STAGES \
    (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define VKRDMA_VK_LAUNCH_WRITES \
    (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define VKRDMA_VK_LAUNCH_ACCESS \
    (VKRDMA_VK_LAUNCH_WRITES | VK_ACCESS_SHADER_READ_BIT | \
     VK_ACCESS_TRANSFER_READ_BIT)

typedef struct vkrdma_vk_kernels {
    vkrdma_vk_tenant_t super;
    VkShaderModule module;
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    vkrdma_vk_memory_t edges; /* See glsl/reduce.glsl */
    VkPipeline pipelines[VKRDMA_TYPE_LAST][VKRDMA_OPERATOR_LAST];
} vkrdma_vk_kernels_t;

typedef struct vkrdma_vk_launch {
    vkrdma_arith_t arith;
    const vkrdma_vk_memory_t *memories[VKRDMA_VK_OPERANDS];
    size_t offsets[VKRDMA_VK_OPERANDS];
    size_t length;
} vkrdma_vk_launch_t;

/* These two need the lock of the queue's GPU, and log no error. */

/* Make compute->kernels, unless it exists. */
ucs_status_t vkrdma_vk_kernels_open(vkrdma_vk_compute_t *compute);

/* Make one of its pipelines, unless that exists. */
ucs_status_t
vkrdma_vk_kernel_compile(vkrdma_vk_compute_t *compute, vkrdma_arith_t arith);

/* Record a launch of such a pipeline, with a descriptor set that is idle. The
 * caller puts a barrier before it. */
void vkrdma_vk_kernel_record(const vkrdma_vk_compute_t *compute,
                             VkCommandBuffer commands, VkDescriptorSet set,
                             const vkrdma_vk_launch_t *launch);

/* Order what follows after all earlier launches, and acquire some ranges. */
void vkrdma_vk_kernel_barrier(const vkrdma_vk_compute_t *compute,
                              VkCommandBuffer commands, uint32_t range_count,
                              const VkBufferMemoryBarrier *ranges);

#endif
