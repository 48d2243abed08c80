/*
 * A graphics pipeline that draws spheres.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "scene.h"

#include "scene.frag.h"
#include "scene.vert.h"

#define SCENE_VERTICES (16 * 12 * 6) /* Of a sphere, as in scene.vert */

static const struct {
    VkFormat format;
    VkImageAspectFlags aspect;
    VkImageUsageFlags usage;
} targets[2] = {{VK_FORMAT_R8G8B8A8_UNORM, VK_IMAGE_ASPECT_COLOR_BIT,
                 VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT},
                {VK_FORMAT_D32_SFLOAT, VK_IMAGE_ASPECT_DEPTH_BIT,
                 VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT}};

static const VkRect2D area = {.extent = {SCENE_SIZE, SCENE_SIZE}};

static void scene_create_target(scene_t *scene, int i)
{
    VkImageCreateInfo image = {.sType     = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                               .imageType = VK_IMAGE_TYPE_2D,
                               .format    = targets[i].format,
                               .extent    = {SCENE_SIZE, SCENE_SIZE, 1},
                               .mipLevels = 1,
                               .arrayLayers = 1,
                               .samples     = VK_SAMPLE_COUNT_1_BIT,
                               .usage       = targets[i].usage |
                                        VK_IMAGE_USAGE_TRANSFER_SRC_BIT};
    VmaAllocationCreateInfo wish = {.usage = VMA_MEMORY_USAGE_AUTO};
    VkImageViewCreateInfo view   = {
              .sType            = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
              .viewType         = VK_IMAGE_VIEW_TYPE_2D,
              .format           = targets[i].format,
              .subresourceRange = {targets[i].aspect, 0, 1, 0, 1}};

    GPU_CHECK(vmaCreateImage(scene->allocator, &image, &wish, &scene->images[i],
                             &scene->allocations[i], NULL));
    view.image = scene->images[i];
    GPU_CHECK(vkCreateImageView(scene->device, &view, NULL, &scene->views[i]));
}

static void scene_create_pass(scene_t *scene)
{
    VkAttachmentDescription attachments[2];
    VkAttachmentReference colour = {0,
                                    VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL};
    VkAttachmentReference depth  = {
             1, VK_IMAGE_LAYOUT_DEPTH_STENCIL_ATTACHMENT_OPTIMAL};
    VkSubpassDescription subpass = {.colorAttachmentCount    = 1,
                                    .pColorAttachments       = &colour,
                                    .pDepthStencilAttachment = &depth};
    VkSubpassDependency copy     = {.dstSubpass = VK_SUBPASS_EXTERNAL,
                                    .srcStageMask =
                                            VK_PIPELINE_STAGE_ALL_GRAPHICS_BIT,
                                    .dstStageMask  = VK_PIPELINE_STAGE_TRANSFER_BIT,
                                    .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                    .dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT};
    VkRenderPassCreateInfo pass  = {
             .sType           = VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO,
             .attachmentCount = 2,
             .pAttachments    = attachments,
             .subpassCount    = 1,
             .pSubpasses      = &subpass,
             .dependencyCount = 1,
             .pDependencies   = &copy};
    VkFramebufferCreateInfo framebuffer = {
            .sType           = VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO,
            .attachmentCount = 2,
            .pAttachments    = scene->views,
            .width           = SCENE_SIZE,
            .height          = SCENE_SIZE,
            .layers          = 1};

    for (int i = 0; i < 2; ++i) {
        scene_create_target(scene, i);
        attachments[i] = (VkAttachmentDescription){
                .format         = targets[i].format,
                .samples        = VK_SAMPLE_COUNT_1_BIT,
                .loadOp         = VK_ATTACHMENT_LOAD_OP_CLEAR,
                .stencilLoadOp  = VK_ATTACHMENT_LOAD_OP_DONT_CARE,
                .stencilStoreOp = VK_ATTACHMENT_STORE_OP_DONT_CARE,
                .finalLayout    = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL};
    }

    GPU_CHECK(vkCreateRenderPass(scene->device, &pass, NULL, &scene->pass));
    framebuffer.renderPass = scene->pass;
    GPU_CHECK(vkCreateFramebuffer(scene->device, &framebuffer, NULL,
                                  &scene->framebuffer));
}

static void scene_create_pipeline(scene_t *scene,
                                  const VkPipelineShaderStageCreateInfo *stages)
{
    VkViewport viewport = {0, 0, SCENE_SIZE, SCENE_SIZE, 0, 1};
    VkPipelineColorBlendAttachmentState rgba   = {.colorWriteMask = 0xf};
    VkPipelineVertexInputStateCreateInfo input = {
            VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO};
    VkPipelineInputAssemblyStateCreateInfo assembly = {
            VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
            .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST};
    VkPipelineViewportStateCreateInfo view = {
            VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO,
            .viewportCount = 1, .pViewports = &viewport, .scissorCount = 1,
            .pScissors = &area};
    VkPipelineRasterizationStateCreateInfo raster = {
            VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO,
            .lineWidth = 1};
    VkPipelineMultisampleStateCreateInfo samples = {
            VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
            .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT};
    VkPipelineDepthStencilStateCreateInfo depth = {
            VK_STRUCTURE_TYPE_PIPELINE_DEPTH_STENCIL_STATE_CREATE_INFO,
            .depthTestEnable = VK_TRUE, .depthWriteEnable = VK_TRUE,
            .depthCompareOp = VK_COMPARE_OP_LESS};
    VkPipelineColorBlendStateCreateInfo blend = {
            VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
            .attachmentCount = 1, .pAttachments = &rgba};
    VkGraphicsPipelineCreateInfo info = {
            VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
            .stageCount          = 2,
            .pStages             = stages,
            .pVertexInputState   = &input,
            .pInputAssemblyState = &assembly,
            .pViewportState      = &view,
            .pRasterizationState = &raster,
            .pMultisampleState   = &samples,
            .pDepthStencilState  = &depth,
            .pColorBlendState    = &blend,
            .layout              = scene->layout,
            .renderPass          = scene->pass};

    GPU_CHECK(vkCreateGraphicsPipelines(scene->device, VK_NULL_HANDLE, 1, &info,
                                        NULL, &scene->pipeline));
}

scene_t scene_create(const gpu_t *gpu, VmaAllocator allocator)
{
    VkPipelineLayoutCreateInfo layout = {
            VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO};
    VkPipelineShaderStageCreateInfo stages[2] = {
            {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
             .stage  = VK_SHADER_STAGE_VERTEX_BIT,
             .module = gpu_shader(gpu, scene_vert, sizeof(scene_vert)),
             .pName  = "main"},
            {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
             .stage  = VK_SHADER_STAGE_FRAGMENT_BIT,
             .module = gpu_shader(gpu, scene_frag, sizeof(scene_frag)),
             .pName  = "main"}};
    scene_t scene = {.device = gpu->device, .allocator = allocator};

    GPU_CHECK(
            vkCreatePipelineLayout(scene.device, &layout, NULL, &scene.layout));
    scene_create_pass(&scene);
    scene_create_pipeline(&scene, stages);
    vkDestroyShaderModule(scene.device, stages[0].module, NULL);
    vkDestroyShaderModule(scene.device, stages[1].module, NULL);
    return scene;
}

void scene_destroy(scene_t *scene)
{
    vkDestroyPipeline(scene->device, scene->pipeline, NULL);
    vkDestroyPipelineLayout(scene->device, scene->layout, NULL);
    vkDestroyFramebuffer(scene->device, scene->framebuffer, NULL);
    vkDestroyRenderPass(scene->device, scene->pass, NULL);
    for (int i = 0; i < 2; ++i) {
        vkDestroyImageView(scene->device, scene->views[i], NULL);
        vmaDestroyImage(scene->allocator, scene->images[i],
                        scene->allocations[i]);
    }
}

void scene_draw(const scene_t *scene, gpu_job_t *job, uint32_t first,
                uint32_t count, VkBuffer colour, VkBuffer depth)
{
    VkClearValue clear[2]      = {{.color.float32 = {0.06f, 0.07f, 0.1f, 1}},
                                  {.depthStencil.depth = 1}};
    VkRenderPassBeginInfo pass = {
            .sType           = VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO,
            .renderPass      = scene->pass,
            .framebuffer     = scene->framebuffer,
            .renderArea      = area,
            .clearValueCount = 2,
            .pClearValues    = clear};
    VkBufferImageCopy copy = {.imageSubresource.layerCount = 1,
                              .imageExtent = {SCENE_SIZE, SCENE_SIZE, 1}};

    vkCmdBeginRenderPass(job->commands, &pass, VK_SUBPASS_CONTENTS_INLINE);
    vkCmdBindPipeline(job->commands, VK_PIPELINE_BIND_POINT_GRAPHICS,
                      scene->pipeline);
    vkCmdDraw(job->commands, SCENE_VERTICES, count, 0, first);
    vkCmdEndRenderPass(job->commands);

    for (int i = 0; i < 2; ++i) {
        copy.imageSubresource.aspectMask = targets[i].aspect;
        vkCmdCopyImageToBuffer(job->commands, scene->images[i],
                               VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL,
                               (i == 0) ? colour : depth, 1, &copy);
    }
}
