/*
 * The host's side of glsl/reduce.glsl.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/kernel.h"

#include "vulkan/glsl/reduce.comp.h"
#include "vulkan/glsl/reduce_float64.comp.h"

#define VKRDMA_VK_WORD      4
#define VKRDMA_VK_UNIT      16  /* Bytes of an invocation */
#define VKRDMA_VK_WORKGROUP 128 /* Invocations */

/* No device's minStorageBufferOffsetAlignment is larger. */
#define VKRDMA_VK_BINDING_ALIGNMENT 256

typedef struct {
    int32_t starts[VKRDMA_VK_OPERANDS];
    int32_t size;
    int32_t lead;
} vkrdma_vk_kernel_args_t;

static void
vkrdma_vk_kernels_end(vkrdma_vk_tenant_t *tenant, vkrdma_vk_compute_t *compute)
{
    vkrdma_vk_kernels_t *self = ucs_derived_of(tenant, vkrdma_vk_kernels_t);
    const vkrdma_vk_functions_t *vk = &compute->context->vk;
    VkDevice device                 = compute->context->handle;
    unsigned type, operation;

    for (type = 0; type < VKRDMA_TYPE_LAST; ++type) {
        for (operation = 0; operation < VKRDMA_OPERATOR_LAST; ++operation) {
            vk->DestroyPipeline(device, self->pipelines[type][operation], NULL);
        }
    }

    vk->DestroyPipelineLayout(device, self->layout, NULL);
    vk->DestroyDescriptorSetLayout(device, self->set_layout, NULL);
    vk->DestroyShaderModule(device, self->module, NULL);
    vkrdma_vk_memory_free(&self->edges);
    compute->kernels = NULL;
    free(self);
}

static ucs_status_t
vkrdma_vk_kernels_lay_out(const vkrdma_vk_context_t *context,
                          vkrdma_vk_kernels_t *self)
{
    static const VkPushConstantRange args = {VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                             sizeof(vkrdma_vk_kernel_args_t)};
    VkDescriptorSetLayoutBinding bindings[VKRDMA_VK_BINDINGS];
    VkDescriptorSetLayoutCreateInfo set_info = {
            .sType        = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .bindingCount = VKRDMA_VK_BINDINGS,
            .pBindings    = bindings,
    };
    VkPipelineLayoutCreateInfo info = {
            .sType          = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
            .setLayoutCount = 1,
            .pSetLayouts    = &self->set_layout,
            .pushConstantRangeCount = 1,
            .pPushConstantRanges    = &args,
    };
    ucs_status_t status;
    uint32_t i;

    for (i = 0; i < VKRDMA_VK_BINDINGS; ++i) {
        bindings[i] = (VkDescriptorSetLayoutBinding){
                i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                VK_SHADER_STAGE_COMPUTE_BIT};
    }

    status = VKRDMA_VK_CREATE(context, DescriptorSetLayout, &set_info,
                              &self->set_layout);
    return (status == UCS_OK) ? VKRDMA_VK_CREATE(context, PipelineLayout, &info,
                                                 &self->layout) :
                                status;
}

static ucs_status_t
vkrdma_vk_kernels_init(vkrdma_vk_context_t *context, vkrdma_vk_kernels_t *self)
{
    static const vkrdma_vk_plan_t plan = {0,
                                          VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                          0, VKRDMA_VK_UNIT};
    VkShaderModuleCreateInfo info      = {
                 .sType    = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                 .codeSize = context->float64 ? sizeof(reduce_float64_comp) :
                                                sizeof(reduce_comp),
                 .pCode    = context->float64 ? reduce_float64_comp : reduce_comp,
    };
    ucs_status_t status;

    status = VKRDMA_VK_CREATE(context, ShaderModule, &info, &self->module);
    if (status == UCS_OK) {
        status = vkrdma_vk_kernels_lay_out(context, self);
    }
    if (status == UCS_OK) {
        status = vkrdma_vk_memory_allocate(context, &plan, VKRDMA_VK_UNIT,
                                           VKRDMA_VK_STORAGE, &self->edges);
    }
    return status;
}

ucs_status_t vkrdma_vk_kernels_open(vkrdma_vk_compute_t *compute)
{
    vkrdma_vk_kernels_t *self;
    ucs_status_t status;

    if (compute->kernels != NULL) {
        return UCS_OK;
    }

    self = calloc(1, sizeof(*self));
    if (self == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    self->super.end  = vkrdma_vk_kernels_end;
    compute->kernels = self;
    vkrdma_vk_tenant_join(&self->super, compute);
    status = vkrdma_vk_kernels_init(compute->context, self);
    if (status != UCS_OK) {
        vkrdma_vk_tenant_leave(&self->super);
    }
    return status;
}

ucs_status_t
vkrdma_vk_kernel_compile(vkrdma_vk_compute_t *compute, vkrdma_arith_t arith)
{
    static const VkSpecializationMapEntry entries[] = {{0, 0, 4},
                                                       {1, 4, 4},
                                                       {2, 8, 4}};
    const uint32_t values[]              = {arith.type, arith.operation,
                                            8 * vkrdma_arith_alignment(arith)};
    const VkSpecializationInfo constants = {ucs_static_array_size(entries),
                                            entries, sizeof(values), values};

    vkrdma_vk_kernels_t *self        = compute->kernels;
    VkComputePipelineCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, NULL,
                      0, VK_SHADER_STAGE_COMPUTE_BIT, self->module, "main",
                      &constants},
            .layout = self->layout,
    };
    VkPipeline *pipeline_p = &self->pipelines[arith.type][arith.operation];

    /* A failure sets the handle to VK_NULL_HANDLE. */
    return (*pipeline_p != VK_NULL_HANDLE) ?
                   UCS_OK :
                   VKRDMA_VK_CALL(compute->context, CreateComputePipelines,
                                  VK_NULL_HANDLE, 1, &info, NULL, pipeline_p);
}

void vkrdma_vk_kernel_barrier(const vkrdma_vk_compute_t *compute,
                              VkCommandBuffer commands, uint32_t range_count,
                              const VkBufferMemoryBarrier *ranges)
{
    static const VkMemoryBarrier all = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                        VKRDMA_VK_LAUNCH_WRITES,
                                        VKRDMA_VK_LAUNCH_ACCESS};

    compute->context->vk.CmdPipelineBarrier(commands, VKRDMA_VK_LAUNCH_STAGES,
                                            VKRDMA_VK_LAUNCH_STAGES, 0, 1, &all,
                                            range_count, ranges, 0, NULL);
}

/* Point a set at the operands, and tell where each starts in its binding. */
static void
vkrdma_vk_kernel_bind(const vkrdma_vk_compute_t *compute, VkDescriptorSet set,
                      const vkrdma_vk_launch_t *launch, int32_t *starts)
{
    VkDescriptorBufferInfo buffers[VKRDMA_VK_BINDINGS] = {
            [VKRDMA_VK_OPERANDS] = {compute->kernels->edges.buffer, 0,
                                    VK_WHOLE_SIZE}};
    VkWriteDescriptorSet writes[VKRDMA_VK_BINDINGS];
    uint32_t i;

    for (i = 0; i < VKRDMA_VK_OPERANDS; ++i) {
        starts[i] = (int32_t)(launch->offsets[i] % VKRDMA_VK_BINDING_ALIGNMENT);
        buffers[i] = (VkDescriptorBufferInfo){
                launch->memories[i]->buffer, launch->offsets[i] - starts[i],
                vkrdma_align_up(starts[i] + launch->length, VKRDMA_VK_WORD)};
    }

    for (i = 0; i < VKRDMA_VK_BINDINGS; ++i) {
        writes[i] = (VkWriteDescriptorSet){
                .sType           = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                .dstSet          = set,
                .dstBinding      = i,
                .descriptorCount = 1,
                .descriptorType  = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                .pBufferInfo     = &buffers[i],
        };
    }

    compute->context->vk.UpdateDescriptorSets(compute->context->handle,
                                              VKRDMA_VK_BINDINGS, writes, 0,
                                              NULL);
}

/* A shader writes single bytes only with a feature, and its atomics on a word
 * are not atomic to the CPU or a NIC. A copy writes exactly its own bytes. */
static void vkrdma_vk_kernel_copy_edges(const vkrdma_vk_compute_t *compute,
                                        VkCommandBuffer commands,
                                        const vkrdma_vk_launch_t *launch)
{
    const size_t start = launch->offsets[0], end = start + launch->length;
    const size_t first = ucs_min(vkrdma_align_up(start, VKRDMA_VK_WORD), end);
    const size_t last  = ucs_max(vkrdma_align_down(end, VKRDMA_VK_WORD), first);
    VkBufferCopy copies[2];
    uint32_t count = 0;

    if (start < first) {
        copies[count++] = (VkBufferCopy){start % VKRDMA_VK_WORD, start,
                                         first - start};
    }
    if (last < end) {
        copies[count++] = (VkBufferCopy){VKRDMA_VK_WORD, last, end - last};
    }

    if (count != 0) {
        vkrdma_vk_kernel_barrier(compute, commands, 0, NULL);
        compute->context->vk.CmdCopyBuffer(commands,
                                           compute->kernels->edges.buffer,
                                           launch->memories[0]->buffer, count,
                                           copies);
    }
}

void vkrdma_vk_kernel_record(const vkrdma_vk_compute_t *compute,
                             VkCommandBuffer commands, VkDescriptorSet set,
                             const vkrdma_vk_launch_t *launch)
{
    const size_t group = (size_t)VKRDMA_VK_UNIT * VKRDMA_VK_WORKGROUP;
    const vkrdma_vk_functions_t *vk = &compute->context->vk;
    const vkrdma_vk_kernels_t *self = compute->kernels;
    const vkrdma_arith_t arith      = launch->arith;
    vkrdma_vk_kernel_args_t args    = {.size = (int32_t)launch->length};
    size_t lead                     = launch->offsets[0] % VKRDMA_VK_UNIT;

    /* Units are aligned in dst, unless that would cut its elements. */
    lead      = ((lead % vkrdma_arith_size(arith)) == 0) ? lead : 0;
    args.lead = (int32_t)lead;
    vkrdma_vk_kernel_bind(compute, set, launch, args.starts);

    vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                        self->pipelines[arith.type][arith.operation]);
    vk->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                              self->layout, 0, 1, &set, 0, NULL);
    vk->CmdPushConstants(commands, self->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         sizeof(args), &args);
    vk->CmdDispatch(commands,
                    vkrdma_align_up(lead + launch->length, group) / group, 1,
                    1);
    vkrdma_vk_kernel_copy_edges(compute, commands, launch);
}
