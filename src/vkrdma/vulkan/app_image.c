/*
 * Sending and receiving parts of images. Only the driver knows an image's
 * layout, so its texels pass through a scratch buffer on the GPU.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/app_layer.h"
#include "vulkan/format.h"
#include "vulkan/submit.h"

#define VKRDMA_VK_DEPTH_STENCIL \
    (VK_IMAGE_ASPECT_DEPTH_BIT | VK_IMAGE_ASPECT_STENCIL_BIT)

/* A copy's offset in its buffer must be a multiple of this. */
#define VKRDMA_VK_PLANE_ALIGNMENT 4

/* A scratch buffer, with the commands that fill it or empty it. Between calls
 * the library owns the buffer, and it waits in its device's list. */
typedef struct {
    ucs_list_link_t link;
    VkBuffer buffer;
    void *address;
    size_t size;
    uint32_t family;
    VkCommandPool pool;
    VkCommandBuffer commands;
} vkrdma_vk_stage_t;

/* One call's work */
typedef struct {
    vkrdma_vk_device_h device;
    const vkrdma_vk_image_params_t *params;
    int is_send;
    VkImage image;
    VkImageSubresourceRange range;
    VkBufferImageCopy copies[VKRDMA_VK_PLANES_MAX];
    uint32_t copy_count;
    size_t length;
    int has_gaps; /* Between its planes */
} vkrdma_vk_image_job_t;

static void
vkrdma_vk_stage_free(vkrdma_vk_device_h device, vkrdma_vk_stage_t *stage)
{
    if (stage->buffer != VK_NULL_HANDLE) {
        (void)vkrdma_vk_buffer_destroy(device, stage->buffer);
    }
    device->super.vk.DestroyCommandPool(device->super.handle, stage->pool,
                                        NULL);
    free(stage);
}

static ucs_status_t
vkrdma_vk_stage_open(vkrdma_vk_device_h device, vkrdma_vk_stage_t *stage)
{
    const VkCommandPoolCreateInfo pool = {
            .sType            = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
            .flags            = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
            .queueFamilyIndex = stage->family,
    };
    VkCommandBufferAllocateInfo commands = {
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
            .commandBufferCount = 1,
    };
    const vkrdma_vk_buffer_params_t buffer = {.size = stage->size};
    ucs_status_t status;

    status = VKRDMA_VK_CREATE(&device->super, CommandPool, &pool, &stage->pool);
    if (status == UCS_OK) {
        commands.commandPool = stage->pool;
        status = VKRDMA_VK_CALL(&device->super, AllocateCommandBuffers,
                                &commands, &stage->commands);
    }
    if (status != UCS_OK) {
        return vkrdma_fail(status, "cannot make commands to copy an image: %s",
                           vkrdma_vk_cure(status));
    }

    return vkrdma_vk_buffer_create(device, &buffer, &stage->buffer,
                                   &stage->address);
}

/* One that fits if there is any, or else the oldest; NULL if there is none. */
static vkrdma_vk_stage_t *
vkrdma_vk_stage_pop(vkrdma_vk_device_h device, uint32_t family, size_t size)
{
    vkrdma_vk_stage_t *stage, *found = NULL;

    vkrdma_lock(&device->lock);
    ucs_list_for_each (stage, &device->stages, link) {
        found = stage;
        if ((stage->family == family) && (stage->size >= size)) {
            break;
        }
    }
    if (found != NULL) {
        ucs_list_del(&found->link);
    }
    vkrdma_unlock(&device->lock);
    return found;
}

/* A new one replaces one that does not fit, so a device keeps only as many as
 * have been in use at once. */
static ucs_status_t vkrdma_vk_stage_take(const vkrdma_vk_image_job_t *job,
                                         vkrdma_vk_stage_t **stage_p)
{
    const uint32_t family    = job->params->queue_family;
    vkrdma_vk_stage_t *stage = vkrdma_vk_stage_pop(job->device, family,
                                                   job->length);
    ucs_status_t status;

    if ((stage != NULL) && (stage->family == family) &&
        (stage->size >= job->length)) {
        *stage_p = stage;
        return UCS_OK;
    } else if (stage != NULL) {
        vkrdma_vk_stage_free(job->device, stage);
    }

    stage = calloc(1, sizeof(*stage));
    if (stage == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for an image");
    }

    stage->size   = vkrdma_align_up(job->length, VKRDMA_VK_PLANE_ALIGNMENT);
    stage->family = family;
    status        = vkrdma_vk_stage_open(job->device, stage);
    if (status != UCS_OK) {
        vkrdma_vk_stage_free(job->device, stage);
        return status;
    }

    *stage_p = stage;
    return UCS_OK;
}

void vkrdma_vk_app_drop_stages(vkrdma_vk_device_h device)
{
    vkrdma_vk_stage_t *stage;

    while ((stage = vkrdma_vk_stage_pop(device, 0, 0)) != NULL) {
        vkrdma_vk_stage_free(device, stage);
    }
}

/* Returns NULL, or what is wrong with the image or the queue. */
static const char *vkrdma_vk_image_check(const vkrdma_vk_image_job_t *job,
                                         const vkrdma_vk_plane_t *planes)
{
    const vkrdma_vk_image_params_t *params = job->params;
    const vkrdma_vk_physical_t *physical   = job->device->super.physical;
    const VkQueueFlags flags               = vkrdma_vk_family_flags(physical,
                                                                    params->queue_family);

    if (params->create_info->samples != VK_SAMPLE_COUNT_1_BIT) {
        return "it has several samples; resolve it first";
    } else if (!(params->create_info->usage &
                 (job->is_send ? VK_IMAGE_USAGE_TRANSFER_SRC_BIT :
                                 VK_IMAGE_USAGE_TRANSFER_DST_BIT))) {
        return job->is_send ? "create it with VK_IMAGE_USAGE_TRANSFER_SRC_BIT" :
                              "create it with VK_IMAGE_USAGE_TRANSFER_DST_BIT";
    } else if ((params->layout == VK_IMAGE_LAYOUT_UNDEFINED) ||
               (params->layout == VK_IMAGE_LAYOUT_PREINITIALIZED)) {
        return "it cannot be left in that layout; bring it into another first";
    } else if ((planes->aspect & VKRDMA_VK_DEPTH_STENCIL) &&
               !(flags & VK_QUEUE_GRAPHICS_BIT)) {
        return "depth and stencil need a queue family with graphics";
    } else if ((flags == 0) ||
               !(physical->fine_families & (1u << params->queue_family))) {
        return "name a queue family that copies single texels, as all with "
               "graphics or compute do";
    }
    return NULL;
}

static int vkrdma_vk_image_holds(uint32_t size, int64_t start, uint32_t count)
{
    return (start >= 0) && (count > 0) && ((start + count) <= size);
}

/* Fill in the part of the image. Returns NULL, or what is wrong with it. */
static const char *vkrdma_vk_image_part(const vkrdma_vk_image_params_t *params,
                                        VkBufferImageCopy *part)
{
    const VkImageCreateInfo *info    = params->create_info;
    VkImageSubresourceLayers *layers = &part->imageSubresource;
    VkExtent3D whole;

    layers->layerCount = info->arrayLayers;
    if (params->field_mask & VKRDMA_VK_IMAGE_FIELD_LEVEL) {
        layers->mipLevel = params->mip_level;
    }
    if (params->field_mask & VKRDMA_VK_IMAGE_FIELD_LAYERS) {
        layers->baseArrayLayer = params->base_layer;
        layers->layerCount     = params->layer_count;
    }
    if ((layers->mipLevel >= ucs_min(info->mipLevels, 32)) ||
        !vkrdma_vk_image_holds(info->arrayLayers, layers->baseArrayLayer,
                               layers->layerCount)) {
        return "it has no such mip level or array layers";
    }

    whole.width       = ucs_max(info->extent.width >> layers->mipLevel, 1);
    whole.height      = ucs_max(info->extent.height >> layers->mipLevel, 1);
    whole.depth       = ucs_max(info->extent.depth >> layers->mipLevel, 1);
    part->imageExtent = whole;
    if (params->field_mask & VKRDMA_VK_IMAGE_FIELD_BOX) {
        part->imageOffset = params->offset;
        part->imageExtent = params->extent;
    }

    return (vkrdma_vk_image_holds(whole.width, part->imageOffset.x,
                                  part->imageExtent.width) &&
            vkrdma_vk_image_holds(whole.height, part->imageOffset.y,
                                  part->imageExtent.height) &&
            vkrdma_vk_image_holds(whole.depth, part->imageOffset.z,
                                  part->imageExtent.depth)) ?
                   NULL :
                   "the box is empty or leaves the mip level; a flat one has a "
                   "depth of 1";
}

/* Lay the planes out one after another. Returns NULL, or why they cannot be. */
static const char *vkrdma_vk_image_lay_out(vkrdma_vk_image_job_t *job,
                                           const vkrdma_vk_plane_t *planes,
                                           const VkBufferImageCopy *part)
{
    const VkImageSubresourceLayers *layers = &part->imageSubresource;
    VkBufferImageCopy *copy;
    unsigned shift;

    job->range = (VkImageSubresourceRange){0, layers->mipLevel, 1,
                                           layers->baseArrayLayer,
                                           layers->layerCount};
    for (unsigned i = 0; (i < VKRDMA_VK_PLANES_MAX) && (planes[i].aspect != 0);
         ++i) {
        shift = planes[i].shift;
        if ((part->imageOffset.x | part->imageOffset.y |
             part->imageExtent.width | part->imageExtent.height) &
            shift) {
            return "a box of 4:2:0 video needs an even offset and extent";
        }

        copy                              = &job->copies[job->copy_count++];
        *copy                             = *part;
        copy->bufferOffset                = vkrdma_align_up(job->length,
                                                            VKRDMA_VK_PLANE_ALIGNMENT);
        copy->imageSubresource.aspectMask = planes[i].aspect;
        copy->imageOffset.x >>= shift;
        copy->imageOffset.y >>= shift;
        copy->imageExtent.width >>= shift;
        copy->imageExtent.height >>= shift;

        job->has_gaps |= (copy->bufferOffset != job->length);
        job->length = copy->bufferOffset +
                      ((size_t)planes[i].bytes * copy->imageExtent.width *
                       copy->imageExtent.height * copy->imageExtent.depth *
                       layers->layerCount);
        job->range.aspectMask |= (planes[i].aspect & VKRDMA_VK_DEPTH_STENCIL) ?
                                         planes[i].aspect :
                                         VK_IMAGE_ASPECT_COLOR_BIT;
    }
    return NULL;
}

static ucs_status_t vkrdma_vk_image_plan(vkrdma_vk_image_job_t *job)
{
    const vkrdma_vk_image_params_t *params = job->params;
    const char *verb       = job->is_send ? "send" : "receive into";
    VkBufferImageCopy part = {0};
    const vkrdma_vk_plane_t *planes;
    const char *refusal;

    planes = vkrdma_vk_format_planes(params->create_info->format);
    if (planes == NULL) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "cannot %s an image of VkFormat %d: copy it to a "
                           "buffer yourself",
                           verb, params->create_info->format);
    }

    refusal = vkrdma_vk_image_check(job, planes);
    if (refusal == NULL) {
        refusal = vkrdma_vk_image_part(params, &part);
    }
    if (refusal == NULL) {
        refusal = vkrdma_vk_image_lay_out(job, planes, &part);
    }

    /* Our objects outlast the call, and a layer above would take them for the
     * program's, and for leaks. */
    job->image = params->image;
    if ((refusal == NULL) && (job->device->layered != NULL)) {
        job->image  = vkrdma_vk_layer_image(job->device->layered, job->image);
        job->device = job->device->layered->inner;
        refusal     = (job->image == VK_NULL_HANDLE) ? "it has been destroyed" :
                                                       NULL;
    }

    return (refusal == NULL) ? UCS_OK :
                               vkrdma_fail(UCS_ERR_INVALID_PARAM,
                                           "cannot %s VkImage %p: %s", verb,
                                           (void *)params->image, refusal);
}

/* Change the image's layout, between all earlier commands and all later. */
static void vkrdma_vk_image_barrier(const vkrdma_vk_image_job_t *job,
                                    VkCommandBuffer commands,
                                    VkImageLayout from, VkImageLayout to)
{
    const VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    const VkAccessFlags access     = VK_ACCESS_MEMORY_READ_BIT |
                                 VK_ACCESS_MEMORY_WRITE_BIT;
    const VkMemoryBarrier memory     = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
                                        VK_ACCESS_MEMORY_WRITE_BIT, access};
    const VkImageMemoryBarrier image = {
            .sType               = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
            .srcAccessMask       = VK_ACCESS_MEMORY_WRITE_BIT,
            .dstAccessMask       = access,
            .oldLayout           = from,
            .newLayout           = to,
            .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .image               = job->image,
            .subresourceRange    = job->range,
    };

    job->device->super.vk.CmdPipelineBarrier(commands, all, all, 0, 1, &memory,
                                             0, NULL, 1, &image);
}

static void vkrdma_vk_image_record(const vkrdma_vk_image_job_t *job,
                                   const vkrdma_vk_stage_t *stage)
{
    const vkrdma_vk_functions_t *vk = &job->device->super.vk;
    const vkrdma_vk_range_t range   = {stage->buffer, 0, VK_WHOLE_SIZE,
                                       stage->family};
    VkCommandBuffer commands        = stage->commands;
    VkImageLayout layout = job->is_send ? VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL :
                                          VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL;

    if (job->params->layout == VK_IMAGE_LAYOUT_GENERAL) {
        layout = VK_IMAGE_LAYOUT_GENERAL;
    }

    (void)vkrdma_vk_cmd_acquire(job->device, commands, &range);
    if (job->is_send && job->has_gaps) {
        /* Or bytes of an earlier image would go to this one's receiver. */
        vk->CmdFillBuffer(commands, stage->buffer, 0,
                          job->copies[job->copy_count - 1].bufferOffset, 0);
    }

    vkrdma_vk_image_barrier(job, commands, job->params->layout, layout);
    if (job->is_send) {
        vk->CmdCopyImageToBuffer(commands, job->image, layout, stage->buffer,
                                 job->copy_count, job->copies);
    } else {
        vk->CmdCopyBufferToImage(commands, stage->buffer, job->image, layout,
                                 job->copy_count, job->copies);
    }
    vkrdma_vk_image_barrier(job, commands, layout, job->params->layout);
    (void)vkrdma_vk_cmd_release(job->device, commands, &range);
}

static ucs_status_t vkrdma_vk_image_copy(const vkrdma_vk_image_job_t *job,
                                         const vkrdma_vk_stage_t *stage)
{
    const vkrdma_vk_context_t *context = &job->device->super;
    const VkSubmitInfo submit          = {VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                          .commandBufferCount = 1,
                                          .pCommandBuffers    = &stage->commands};
    VkQueue queue                      = job->params->queue;
    ucs_status_t status = vkrdma_vk_begin(context, stage->commands);

    if (status == UCS_OK) {
        vkrdma_vk_image_record(job, stage);
        status = vkrdma_vk_check(context->vk.EndCommandBuffer(stage->commands),
                                 "vkEndCommandBuffer");
    }
    if (status == UCS_OK) {
        status = vkrdma_vk_check(context->vk.QueueSubmit(queue, 1, &submit,
                                                         VK_NULL_HANDLE),
                                 "vkQueueSubmit");
    }
    if (status == UCS_OK) {
        status = vkrdma_vk_check(context->vk.QueueWaitIdle(queue),
                                 "vkQueueWaitIdle");
    }

    return (status == UCS_OK) ?
                   UCS_OK :
                   vkrdma_fail(status, "cannot copy VkImage %p: %s",
                               (void *)job->params->image,
                               vkrdma_vk_cure(status));
}

static ucs_status_t vkrdma_vk_image_move(vkrdma_vk_image_job_t *job)
{
    ucs_status_t status      = vkrdma_vk_image_plan(job);
    vkrdma_vk_stage_t *stage = NULL;

    if (status == UCS_OK) {
        status = vkrdma_vk_stage_take(job, &stage);
    }
    if (stage == NULL) {
        return status;
    }

    if (job->is_send) {
        status = vkrdma_vk_image_copy(job, stage);
    }
    if (status == UCS_OK) {
        status = job->params->transfer(stage->address, job->length,
                                       job->params->arg);
    }
    if ((status == UCS_OK) && !job->is_send) {
        status = vkrdma_vk_image_copy(job, stage);
    }

    /* A transfer that has failed may not have ended. */
    if (status != UCS_OK) {
        vkrdma_vk_stage_free(job->device, stage);
        return status;
    }

    vkrdma_lock(&job->device->lock);
    ucs_list_add_head(&job->device->stages, &stage->link);
    vkrdma_unlock(&job->device->lock);
    return UCS_OK;
}

#define VKRDMA_VK_IMAGE_CHECK_ARGS() \
    do { \
        VKRDMA_CHECK_ARG(device); \
        VKRDMA_CHECK_ARG(params); \
        VKRDMA_CHECK_ARG(params->image); \
        VKRDMA_CHECK_ARG(params->create_info); \
        VKRDMA_CHECK_ARG(params->queue); \
        VKRDMA_CHECK_ARG(params->transfer); \
    } while (0)

ucs_status_t vkrdma_vk_image_send(vkrdma_vk_device_h device,
                                  const vkrdma_vk_image_params_t *params)
{
    vkrdma_vk_image_job_t job = {device, params, .is_send = 1};

    VKRDMA_VK_IMAGE_CHECK_ARGS();
    return vkrdma_vk_image_move(&job);
}

ucs_status_t vkrdma_vk_image_recv(vkrdma_vk_device_h device,
                                  const vkrdma_vk_image_params_t *params)
{
    vkrdma_vk_image_job_t job = {device, params, .is_send = 0};

    VKRDMA_VK_IMAGE_CHECK_ARGS();
    return vkrdma_vk_image_move(&job);
}
