/*
 * The host's side of glsl/reduce.glsl and glsl/pack.glsl.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/kernel.h"

#include "vulkan/glsl/pack.comp.h"
#include "vulkan/glsl/pack_bytes.comp.h"
#include "vulkan/glsl/reduce.comp.h"
#include "vulkan/glsl/reduce_float64.comp.h"

#define VKRDMA_VK_WORD      4
#define VKRDMA_VK_UNIT      16  /* Bytes of an invocation */
#define VKRDMA_VK_WORKGROUP 128 /* Invocations */

/* Every device takes this many. */
#define VKRDMA_VK_WORKGROUPS_MAX ((size_t)65535)

/* No device's minStorageBufferOffsetAlignment is larger. */
#define VKRDMA_VK_BINDING_ALIGNMENT 256

typedef struct {
    int32_t starts[VKRDMA_VK_OPERANDS];
    int32_t size;
    int32_t lead;
} vkrdma_vk_kernel_args_t;

typedef struct {
    int32_t starts[VKRDMA_VK_OPERANDS];
    uint32_t unpacks;
    uint32_t position, units, unit;
    uint32_t block, runs;
    uint32_t counts[VKRDMA_LAYOUT_DIMS - 1], strides[VKRDMA_LAYOUT_DIMS];
} vkrdma_vk_pack_args_t;

const vkrdma_vk_use_t vkrdma_vk_launches = {
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
        VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
        VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT |
                VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT};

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

    vk->DestroyPipeline(device, self->packers[0], NULL);
    vk->DestroyPipeline(device, self->packers[1], NULL);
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
                                             sizeof(vkrdma_vk_pack_args_t)};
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

static VkPipeline *
vkrdma_vk_kernel_of(vkrdma_vk_kernels_t *self, const vkrdma_vk_launch_t *launch)
{
    return (launch->walk != NULL) ?
                   &self->packers[launch->unit < VKRDMA_VK_WORD] :
                   &self->pipelines[launch->arith.type]
                                   [launch->arith.operation];
}

/* A failure sets the handle to VK_NULL_HANDLE. */
static ucs_status_t
vkrdma_vk_pipeline_make(const vkrdma_vk_compute_t *compute,
                        VkShaderModule module,
                        const VkSpecializationInfo *constants,
                        VkPipeline *pipeline_p)
{
    const VkComputePipelineCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, NULL,
                      0, VK_SHADER_STAGE_COMPUTE_BIT, module, "main",
                      constants},
            .layout = compute->kernels->layout,
    };

    return VKRDMA_VK_CALL(compute->context, CreateComputePipelines,
                          VK_NULL_HANDLE, 1, &info, NULL, pipeline_p);
}

static ucs_status_t vkrdma_vk_reducer_make(const vkrdma_vk_compute_t *compute,
                                           vkrdma_arith_t arith,
                                           VkPipeline *pipeline_p)
{
    static const VkSpecializationMapEntry entries[] = {{0, 0, 4},
                                                       {1, 4, 4},
                                                       {2, 8, 4}};
    const uint32_t values[]              = {arith.type, arith.operation,
                                            8 * vkrdma_arith_alignment(arith)};
    const VkSpecializationInfo constants = {ucs_static_array_size(entries),
                                            entries, sizeof(values), values};

    return vkrdma_vk_pipeline_make(compute, compute->kernels->module,
                                   &constants, pipeline_p);
}

static ucs_status_t vkrdma_vk_packer_make(const vkrdma_vk_compute_t *compute,
                                          int of_bytes, VkPipeline *pipeline_p)
{
    const vkrdma_vk_context_t *context  = compute->context;
    const VkShaderModuleCreateInfo info = {
            .sType    = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
            .codeSize = of_bytes ? sizeof(pack_bytes_comp) : sizeof(pack_comp),
            .pCode    = of_bytes ? pack_bytes_comp : pack_comp,
    };
    VkShaderModule module;
    ucs_status_t status;

    status = VKRDMA_VK_CREATE(context, ShaderModule, &info, &module);
    if (status == UCS_OK) {
        status = vkrdma_vk_pipeline_make(compute, module, NULL, pipeline_p);
        context->vk.DestroyShaderModule(context->handle, module, NULL);
    }
    return status;
}

ucs_status_t vkrdma_vk_kernel_compile(vkrdma_vk_compute_t *compute,
                                      const vkrdma_vk_launch_t *launch)
{
    VkPipeline *pipeline_p = vkrdma_vk_kernel_of(compute->kernels, launch);

    if (*pipeline_p != VK_NULL_HANDLE) {
        return UCS_OK;
    }
    return (launch->walk != NULL) ?
                   vkrdma_vk_packer_make(compute, launch->unit < VKRDMA_VK_WORD,
                                         pipeline_p) :
                   vkrdma_vk_reducer_make(compute, launch->arith, pipeline_p);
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
                vkrdma_align_up(starts[i] + launch->lengths[i],
                                VKRDMA_VK_WORD)};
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
    const size_t start = launch->offsets[0], end = start + launch->lengths[0];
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
        vkrdma_vk_barrier(compute->context, commands, &vkrdma_vk_launches, 0,
                          NULL);
        compute->context->vk.CmdCopyBuffer(commands,
                                           compute->kernels->edges.buffer,
                                           launch->memories[0]->buffer, count,
                                           copies);
    }
}

static void
vkrdma_vk_kernel_dispatch(const vkrdma_vk_compute_t *compute,
                          VkCommandBuffer commands, VkDescriptorSet set,
                          const vkrdma_vk_launch_t *launch, const void *args,
                          uint32_t size, size_t invocations)
{
    const vkrdma_vk_functions_t *vk = &compute->context->vk;
    vkrdma_vk_kernels_t *self       = compute->kernels;

    vk->CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                        *vkrdma_vk_kernel_of(self, launch));
    vk->CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                              self->layout, 0, 1, &set, 0, NULL);
    vk->CmdPushConstants(commands, self->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         size, args);
    vk->CmdDispatch(commands,
                    ucs_min(1 + ((invocations - 1) / VKRDMA_VK_WORKGROUP),
                            VKRDMA_VK_WORKGROUPS_MAX),
                    1, 1);
}

static void vkrdma_vk_packer_record(const vkrdma_vk_compute_t *compute,
                                    VkCommandBuffer commands,
                                    VkDescriptorSet set,
                                    const vkrdma_vk_launch_t *launch)
{
    const vkrdma_layout_t *layout = launch->walk->layout;
    vkrdma_vk_pack_args_t args    = {
               .unpacks  = launch->unpacks,
               .position = launch->position,
               .units    = launch->lengths[launch->unpacks] / launch->unit,
               .unit     = launch->unit,
               .block    = layout->block,
               .runs     = (layout->runs != NULL) ? layout->runs->count : 0,
               .counts   = {1, 1, 1},
    };

    for (unsigned i = 0; i < layout->dim_count; ++i) {
        args.strides[i] = layout->dims[i].stride;
        if (i < ucs_static_array_size(args.counts)) {
            args.counts[i] = layout->dims[i].count;
        }
    }

    vkrdma_vk_kernel_bind(compute, set, launch, args.starts);
    args.starts[!launch->unpacks] = (int32_t)(args.starts[!launch->unpacks] -
                                              launch->walk->low);
    vkrdma_vk_kernel_dispatch(compute, commands, set, launch, &args,
                              sizeof(args), args.units);
}

void vkrdma_vk_kernel_record(const vkrdma_vk_compute_t *compute,
                             VkCommandBuffer commands, VkDescriptorSet set,
                             const vkrdma_vk_launch_t *launch)
{
    vkrdma_vk_kernel_args_t args = {.size = (int32_t)launch->lengths[0]};
    size_t lead                  = launch->offsets[0] % VKRDMA_VK_UNIT;

    if (launch->walk != NULL) {
        vkrdma_vk_packer_record(compute, commands, set, launch);
        return;
    }

    /* Units are aligned in dst, unless that would cut its elements. */
    lead      = ((lead % vkrdma_arith_size(launch->arith)) == 0) ? lead : 0;
    args.lead = (int32_t)lead;
    vkrdma_vk_kernel_bind(compute, set, launch, args.starts);
    vkrdma_vk_kernel_dispatch(compute, commands, set, launch, &args,
                              sizeof(args),
                              1 + ((lead + args.size - 1) / VKRDMA_VK_UNIT));
    vkrdma_vk_kernel_copy_edges(compute, commands, launch);
}
