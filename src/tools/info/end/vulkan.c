/*
 * A buffer on a VkDevice of the end's own. That device writes it and reads it
 * back, so the comparison sees what a program's shaders would see.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#define VK_NO_PROTOTYPES

#include "end.h"

#include "vkrdma_vulkan.h"

#include <dlfcn.h>
#include <stdio.h>

#ifdef INFO_HAVE_SHADER
#include "info/end/paint.comp.h"
#else
static const uint32_t paint_comp[1];
#endif

#define INFO_VK_CALL(_name, ...) \
    ((PFN_##_name)info_vk.get_proc(info_vk.instance, #_name))(__VA_ARGS__)
#define INFO_VK(_name, ...) \
    info_vk_require(INFO_VK_CALL(_name, __VA_ARGS__), #_name)

#define INFO_VK_FAMILIES_MAX 16
#define INFO_VK_PUSH_SIZE    offsetof(info_pattern_t, is_smooth)
#define INFO_VK_ANY_ACCESS \
    (VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT)

static struct {
    PFN_vkGetInstanceProcAddr get_proc;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    vkrdma_vk_device_h attached;
    uint32_t family;
    VkQueue queue;
    VkCommandPool command_pool;
    VkCommandBuffer commands;
    VkBuffer buffer, staging;
    VkDeviceMemory staging_memory;
    VkDescriptorSetLayout set_layout;
    VkDescriptorPool set_pool;
    VkDescriptorSet set;
    VkPipelineLayout layout;
    VkPipeline pipeline;
} info_vk;


static void info_vk_require(VkResult result, const char *call)
{
    char text[32];

    if (result != VK_SUCCESS) {
        snprintf(text, sizeof(text), "VkResult %d", result);
        info_give_up(call, text);
    }
}

/* The loader is not linked, since a node with only CUDA need not have it. */
static void info_vk_create_instance(void)
{
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pApplicationName = "vkrdma-info",
                                           .apiVersion = VK_API_VERSION_1_1};
    const VkInstanceCreateInfo create = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                         .pApplicationInfo = &application};
    void *loader                      = dlopen("libvulkan.so.1", RTLD_NOW);

    if (loader == NULL) {
        info_give_up("dlopen", dlerror());
    }

    info_vk.get_proc = dlsym(loader, "vkGetInstanceProcAddr");
    INFO_VK(vkCreateInstance, &create, NULL, &info_vk.instance);
}

static uint32_t info_vk_compute_family(void)
{
    VkQueueFamilyProperties families[INFO_VK_FAMILIES_MAX];
    uint32_t family, count = INFO_VK_FAMILIES_MAX;

    INFO_VK_CALL(vkGetPhysicalDeviceQueueFamilyProperties, info_vk.physical,
                 &count, families);
    for (family = 0; family < count; ++family) {
        if (families[family].queueFlags & VK_QUEUE_COMPUTE_BIT) {
            return family;
        }
    }

    info_give_up("finding a queue", "the GPU runs no compute shader");
}

static void info_vk_create_device(void)
{
    const VkDeviceQueueCreateInfo queue = {
            VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = info_vk.family, .queueCount = 1,
            .pQueuePriorities = &(const float){1}};
    VkDeviceCreateInfo create      = {VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                      .queueCreateInfoCount = 1,
                                      .pQueueCreateInfos    = &queue};
    vkrdma_vk_requirements_t needs = {VKRDMA_VK_REQUIREMENTS_FIELD_EXTENSIONS |
                                      VKRDMA_VK_REQUIREMENTS_FIELD_FEATURES};

    INFO_REQUIRE(vkrdma_vk_requirements_query, info_vk.instance,
                 info_vk.physical, &needs);
    create.pNext                   = needs.features;
    create.enabledExtensionCount   = needs.extension_count;
    create.ppEnabledExtensionNames = needs.extensions;
    INFO_VK(vkCreateDevice, info_vk.physical, &create, NULL, &info_vk.device);
    INFO_VK_CALL(vkGetDeviceQueue, info_vk.device, info_vk.family, 0,
                 &info_vk.queue);
    INFO_REQUIRE(vkrdma_vk_device_attach,
                 &(vkrdma_vk_device_params_t){0, info_vk.instance,
                                              info_vk.physical, info_vk.device,
                                              &create},
                 &info_vk.attached);
}

static void info_vk_create_commands(void)
{
    INFO_VK(vkCreateCommandPool, info_vk.device,
            &(VkCommandPoolCreateInfo){
                    VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                    VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                    info_vk.family},
            NULL, &info_vk.command_pool);
    INFO_VK(vkAllocateCommandBuffers, info_vk.device,
            &(VkCommandBufferAllocateInfo){
                    VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                    info_vk.command_pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1},
            &info_vk.commands);
}

/* Every buffer can have coherent memory. Cached memory is faster to compare. */
static uint32_t info_vk_staging_type(uint32_t allowed)
{
    const VkMemoryPropertyFlags needed = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                         VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    VkPhysicalDeviceMemoryProperties properties;
    uint32_t type, first = UINT32_MAX;
    VkMemoryPropertyFlags flags;

    INFO_VK_CALL(vkGetPhysicalDeviceMemoryProperties, info_vk.physical,
                 &properties);
    ucs_for_each_bit (type, allowed) {
        flags = properties.memoryTypes[type].propertyFlags;
        if (ucs_test_all_flags(flags, needed)) {
            if (flags & VK_MEMORY_PROPERTY_HOST_CACHED_BIT) {
                return type;
            }
            first = ucs_min(first, type);
        }
    }

    return first;
}

static void info_vk_create_staging(info_memory_t *memory)
{
    VkMemoryRequirements needs;

    INFO_VK(vkCreateBuffer, info_vk.device,
            &(VkBufferCreateInfo){VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size  = memory->size,
                                  .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_DST_BIT},
            NULL, &info_vk.staging);
    INFO_VK_CALL(vkGetBufferMemoryRequirements, info_vk.device, info_vk.staging,
                 &needs);
    INFO_VK(vkAllocateMemory, info_vk.device,
            &(VkMemoryAllocateInfo){VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                    NULL, needs.size,
                                    info_vk_staging_type(needs.memoryTypeBits)},
            NULL, &info_vk.staging_memory);
    INFO_VK(vkBindBufferMemory, info_vk.device, info_vk.staging,
            info_vk.staging_memory, 0);
    INFO_VK(vkMapMemory, info_vk.device, info_vk.staging_memory, 0,
            VK_WHOLE_SIZE, 0, (void **)&memory->staging);
}

static void info_vk_create_layouts(void)
{
    const VkDescriptorSetLayoutBinding binding = {
            0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
            VK_SHADER_STAGE_COMPUTE_BIT};
    const VkDescriptorPoolSize size = {binding.descriptorType, 1};
    const VkPushConstantRange push = {binding.stageFlags, 0, INFO_VK_PUSH_SIZE};

    INFO_VK(vkCreateDescriptorSetLayout, info_vk.device,
            &(VkDescriptorSetLayoutCreateInfo){
                    VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                    .bindingCount = 1, .pBindings = &binding},
            NULL, &info_vk.set_layout);
    INFO_VK(vkCreatePipelineLayout, info_vk.device,
            &(VkPipelineLayoutCreateInfo){
                    VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                    .setLayoutCount = 1, .pSetLayouts = &info_vk.set_layout,
                    .pushConstantRangeCount = 1, .pPushConstantRanges = &push},
            NULL, &info_vk.layout);
    INFO_VK(vkCreateDescriptorPool, info_vk.device,
            &(VkDescriptorPoolCreateInfo){
                    VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1,
                    .poolSizeCount = 1, .pPoolSizes = &size},
            NULL, &info_vk.set_pool);
    INFO_VK(vkAllocateDescriptorSets, info_vk.device,
            &(VkDescriptorSetAllocateInfo){
                    VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL,
                    info_vk.set_pool, 1, &info_vk.set_layout},
            &info_vk.set);
}

static void info_vk_create_pipeline(void)
{
    VkComputePipelineCreateInfo create = {
            VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
            .stage  = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                       .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"},
            .layout = info_vk.layout};

    INFO_VK(vkCreateShaderModule, info_vk.device,
            &(VkShaderModuleCreateInfo){
                    VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                    .codeSize = sizeof(paint_comp), .pCode = paint_comp},
            NULL, &create.stage.module);
    INFO_VK(vkCreateComputePipelines, info_vk.device, VK_NULL_HANDLE, 1,
            &create, NULL, &info_vk.pipeline);
    INFO_VK_CALL(vkDestroyShaderModule, info_vk.device, create.stage.module,
                 NULL);
}

static void info_vk_pass_buffer(uint32_t from_family, uint32_t to_family)
{
    const VkBufferMemoryBarrier barrier = {
            VK_STRUCTURE_TYPE_BUFFER_MEMORY_BARRIER,
            .srcAccessMask       = VK_ACCESS_MEMORY_WRITE_BIT,
            .dstAccessMask       = INFO_VK_ANY_ACCESS,
            .srcQueueFamilyIndex = from_family,
            .dstQueueFamilyIndex = to_family,
            .buffer              = info_vk.buffer,
            .size                = VK_WHOLE_SIZE};

    INFO_VK_CALL(vkCmdPipelineBarrier, info_vk.commands,
                 VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                 VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 1, &barrier, 0,
                 NULL);
}

/* Start recording, and take the buffer from the library. */
static void info_vk_begin(void)
{
    INFO_VK(vkBeginCommandBuffer, info_vk.commands,
            &(VkCommandBufferBeginInfo){
                    VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO});
    info_vk_pass_buffer(VK_QUEUE_FAMILY_EXTERNAL, info_vk.family);
}

/* Give it back, and run the commands. */
static void info_vk_finish(void)
{
    const VkMemoryBarrier written = {VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                     .srcAccessMask =
                                             VK_ACCESS_MEMORY_WRITE_BIT,
                                     .dstAccessMask = VK_ACCESS_HOST_READ_BIT};

    INFO_VK_CALL(vkCmdPipelineBarrier, info_vk.commands,
                 VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                 0, 1, &written, 0, NULL, 0, NULL);
    info_vk_pass_buffer(info_vk.family, VK_QUEUE_FAMILY_EXTERNAL);
    INFO_VK(vkEndCommandBuffer, info_vk.commands);
    INFO_VK(vkQueueSubmit, info_vk.queue, 1,
            &(VkSubmitInfo){VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers    = &info_vk.commands},
            VK_NULL_HANDLE);
    INFO_VK(vkQueueWaitIdle, info_vk.queue);
}

static void info_vk_copy(VkBuffer dst, VkBuffer src, size_t length)
{
    info_vk_begin();
    INFO_VK_CALL(vkCmdCopyBuffer, info_vk.commands, src, dst, 1,
                 &(VkBufferCopy){.size = length});
    info_vk_finish();
}

static void info_vk_upload(size_t length)
{
    info_vk_copy(info_vk.buffer, info_vk.staging, length);
}

static void info_vk_download(size_t length)
{
    info_vk_copy(info_vk.staging, info_vk.buffer, length);
}

/* One value is written as a program clears a buffer. */
static void info_vk_paint(const info_pattern_t *pattern, size_t length)
{
    const VkPipelineBindPoint compute = VK_PIPELINE_BIND_POINT_COMPUTE;
    VkCommandBuffer commands          = info_vk.commands;

    info_vk_begin();
    if (pattern->keep == 0) {
        INFO_VK_CALL(vkCmdFillBuffer, commands, info_vk.buffer, 0, length,
                     pattern->set);
    } else {
        INFO_VK_CALL(vkCmdBindPipeline, commands, compute, info_vk.pipeline);
        INFO_VK_CALL(vkCmdBindDescriptorSets, commands, compute, info_vk.layout,
                     0, 1, &info_vk.set, 0, NULL);
        INFO_VK_CALL(vkCmdPushConstants, commands, info_vk.layout,
                     VK_SHADER_STAGE_COMPUTE_BIT, 0, INFO_VK_PUSH_SIZE,
                     pattern);
        INFO_VK_CALL(vkCmdDispatch, commands, length / INFO_RUN_SIZE, 1, 1);
    }
    info_vk_finish();
}

static void info_vk_close(void)
{
    VkDevice device = info_vk.device;

    INFO_VK_CALL(vkDestroyCommandPool, device, info_vk.command_pool, NULL);
    INFO_VK_CALL(vkDestroyPipeline, device, info_vk.pipeline, NULL);
    INFO_VK_CALL(vkDestroyPipelineLayout, device, info_vk.layout, NULL);
    INFO_VK_CALL(vkDestroyDescriptorPool, device, info_vk.set_pool, NULL);
    INFO_VK_CALL(vkDestroyDescriptorSetLayout, device, info_vk.set_layout,
                 NULL);
    INFO_VK_CALL(vkDestroyBuffer, device, info_vk.staging, NULL);
    INFO_VK_CALL(vkFreeMemory, device, info_vk.staging_memory, NULL);
    INFO_REQUIRE(vkrdma_vk_buffer_destroy, info_vk.attached, info_vk.buffer);
    INFO_REQUIRE(vkrdma_vk_device_detach, info_vk.attached);
    INFO_VK_CALL(vkDestroyDevice, device, NULL);
    INFO_VK_CALL(vkDestroyInstance, info_vk.instance, NULL);
}

static void info_vk_create_buffer(info_memory_t *memory)
{
    const vkrdma_vk_buffer_params_t params =
            {.size = memory->size, .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    VkDescriptorBufferInfo whole = {.range = VK_WHOLE_SIZE};

    INFO_REQUIRE(vkrdma_vk_buffer_create, info_vk.attached, &params,
                 &info_vk.buffer, &memory->address);
    whole.buffer = info_vk.buffer;
    INFO_VK_CALL(vkUpdateDescriptorSets, info_vk.device, 1,
                 &(VkWriteDescriptorSet){
                         VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                         .dstSet = info_vk.set, .descriptorCount = 1,
                         .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                         .pBufferInfo    = &whole},
                 0, NULL);
}

void info_vulkan_open(info_memory_t *memory)
{
    info_vk_create_instance();
    INFO_REQUIRE(vkrdma_vk_default_device, info_vk.instance, &info_vk.physical);
    info_vk.family = info_vk_compute_family();
    info_vk_create_device();
    info_vk_create_commands();
    info_vk_create_staging(memory);
    info_vk_create_layouts();

    memory->upload   = info_vk_upload;
    memory->download = info_vk_download;
    memory->close    = info_vk_close;
    if (paint_comp[0] != 0) { /* It is empty in a build without glslang */
        info_vk_create_pipeline();
        memory->paint = info_vk_paint;
    }

    info_place_start();
    info_vk_create_buffer(memory);
}
