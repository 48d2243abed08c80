/*
 * Images cross two ranks, whole and in part. The program's own queue writes
 * them and reads them back. With --attach there is no layer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "checks.h"

#include <stdio.h>
#include <string.h>

#define PLANES_MAX 3
#define RESTING    VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
#define COLOR      VK_IMAGE_ASPECT_COLOR_BIT
#define DEPTH      VK_IMAGE_ASPECT_DEPTH_BIT
#define STENCIL    VK_IMAGE_ASPECT_STENCIL_BIT
#define PLANE(_n)  VK_IMAGE_ASPECT_PLANE_##_n##_BIT

typedef struct {
    VkImageAspectFlags aspect;
    unsigned bytes, shift;
    uint32_t mask, bits; /* That make each word of the pattern a valid one */
} plane_t;

typedef struct {
    const char *name;
    VkFormat first, last;
    plane_t planes[PLANES_MAX];
} formats_t;

typedef struct {
    const plane_t *planes;
    VkImageCreateInfo info;
    VkDeviceMemory memory;
    vkrdma_vk_image_params_t params; /* Of a whole mip level */
    VkBufferImageCopy copies[PLANES_MAX];
    uint32_t count;
    size_t size;
} image_t;

/* clang-format off */
#define FORMATS(_first, _last, ...) \
    {#_first, VK_FORMAT_##_first, VK_FORMAT_##_last, {__VA_ARGS__}}
#define FORMAT(_name, ...) FORMATS(_name, _name, __VA_ARGS__)
#define DEPTH_24 {DEPTH, 4, 0, 0x00ffffff}
#define DEPTH_32 {DEPTH, 4, 0, 0x3effffff, 0x01000000}

static const formats_t all_formats[] = {
    FORMATS(R8_UNORM, R8_SRGB, {COLOR, 1}),
    FORMATS(R8G8_UNORM, R8G8_SRGB, {COLOR, 2}),
    FORMATS(R4G4B4A4_UNORM_PACK16, A1R5G5B5_UNORM_PACK16, {COLOR, 2}),
    FORMATS(R8G8B8A8_UNORM, A8B8G8R8_SRGB_PACK32, {COLOR, 4}),
    FORMATS(A2R10G10B10_UNORM_PACK32, A2B10G10R10_SINT_PACK32, {COLOR, 4}),
    FORMATS(B10G11R11_UFLOAT_PACK32, E5B9G9R9_UFLOAT_PACK32, {COLOR, 4}),
    FORMATS(R16_UNORM, R16_SFLOAT, {COLOR, 2}),
    FORMATS(R16G16_UNORM, R16G16_SFLOAT, {COLOR, 4}),
    FORMATS(R16G16B16A16_UNORM, R16G16B16A16_SFLOAT, {COLOR, 8}),
    FORMATS(R32_UINT, R32_SFLOAT, {COLOR, 4}),
    FORMATS(R32G32_UINT, R32G32_SFLOAT, {COLOR, 8}),
    FORMATS(R32G32B32A32_UINT, R32G32B32A32_SFLOAT, {COLOR, 16}),
    FORMAT(D16_UNORM, {DEPTH, 2}),
    FORMAT(X8_D24_UNORM_PACK32, DEPTH_24),
    FORMAT(D32_SFLOAT, DEPTH_32),
    FORMAT(S8_UINT, {STENCIL, 1}),
    FORMAT(D24_UNORM_S8_UINT, DEPTH_24, {STENCIL, 1}),
    FORMAT(D32_SFLOAT_S8_UINT, DEPTH_32, {STENCIL, 1}),
    FORMAT(G8_B8R8_2PLANE_420_UNORM, {PLANE(0), 1}, {PLANE(1), 2, 1}),
    FORMAT(G8_B8_R8_3PLANE_420_UNORM, {PLANE(0), 1}, {PLANE(1), 1, 1},
           {PLANE(2), 1, 1}),
    FORMAT(G10X6_B10X6R10X6_2PLANE_420_UNORM_3PACK16,
           {PLANE(0), 2, 0, 0xffc0ffc0}, {PLANE(1), 4, 1, 0xffc0ffc0}),
};
/* clang-format on */

static const plane_t rgba[PLANES_MAX] = {{COLOR, 4}};

static app_t app;
static vkrdma_vk_device_h device;
static uint8_t sent[APP_HOST_SIZE], expected[APP_HOST_SIZE];

/* Of a plane of the last mip level, in all layers or slices */
static size_t texel_count(const VkBufferImageCopy *copy)
{
    return (size_t)copy->imageExtent.width * copy->imageExtent.height *
           copy->imageExtent.depth * copy->imageSubresource.layerCount;
}

/* The test uses the image's last mip level. */
static void
image_create(image_t *image, const plane_t *planes, VkImageCreateInfo info)
{
    const uint32_t level = info.mipLevels - 1;
    VkMemoryRequirements needs;
    VkBufferImageCopy *copy;

    *image        = (image_t){planes, info};
    image->params = (vkrdma_vk_image_params_t){
            .field_mask  = level ? VKRDMA_VK_IMAGE_FIELD_LEVEL : 0,
            .create_info = &image->info,
            .layout      = RESTING,
            .queue       = app.queue,
            .mip_level   = level};
    APP_CHECK(vkCreateImage(app.device, &info, NULL, &image->params.image));
    vkGetImageMemoryRequirements(app.device, image->params.image, &needs);
    image->memory = app_allocate(&app, &needs, APP_LOCAL, NULL);
    APP_CHECK(vkBindImageMemory(app.device, image->params.image, image->memory,
                                0));

    for (; (image->count < PLANES_MAX) && planes->aspect; ++planes) {
        copy  = &image->copies[image->count++];
        *copy = (VkBufferImageCopy){
                .bufferOffset     = image->size,
                .imageSubresource = {planes->aspect, level, 0,
                                     info.arrayLayers},
                .imageExtent = {info.extent.width >> (level + planes->shift),
                                info.extent.height >> (level + planes->shift),
                                info.extent.depth}};
        image->size += ((texel_count(copy) * planes->bytes) + 15) / 16 * 16;
    }
}

static void image_destroy(image_t *image)
{
    vkDestroyImage(app.device, image->params.image, NULL);
    vkFreeMemory(app.device, image->memory, NULL);
}

static void
image_barrier(const image_t *image, VkImageLayout from, VkImageLayout to)
{
    VkImageMemoryBarrier barrier = {VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
                                    NULL,
                                    VK_ACCESS_TRANSFER_WRITE_BIT,
                                    VK_ACCESS_TRANSFER_READ_BIT |
                                            VK_ACCESS_TRANSFER_WRITE_BIT,
                                    from,
                                    to,
                                    VK_QUEUE_FAMILY_IGNORED,
                                    VK_QUEUE_FAMILY_IGNORED,
                                    image->params.image,
                                    {0, 0, VK_REMAINING_MIP_LEVELS, 0,
                                     VK_REMAINING_ARRAY_LAYERS}};

    for (uint32_t i = 0; i < image->count; ++i) {
        barrier.subresourceRange.aspectMask |= (image->planes[i].aspect >
                                                STENCIL) ?
                                                       COLOR :
                                                       image->planes[i].aspect;
    }
    vkCmdPipelineBarrier(app.commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 1,
                         &barrier);
}

/* Clear the bits that a format does not keep, or that would not be valid. */
static void image_tidy(const image_t *image, uint8_t *data)
{
    const plane_t *plane;
    uint32_t word;
    uint8_t *next;

    for (uint32_t i = 0; i < image->count; ++i) {
        plane = &image->planes[i];
        next  = data + image->copies[i].bufferOffset;
        for (size_t left = texel_count(&image->copies[i]) * plane->bytes;
             (plane->mask != 0) && (left > 0); left -= 4, next += 4) {
            memcpy(&word, next, 4);
            word = (word & plane->mask) | plane->bits;
            memcpy(next, &word, 4);
        }
    }
}

/* Each rank gets a pattern of its own, and "sent" gets rank 0's. */
static void image_fill(const image_t *image)
{
    test_pattern(sent, image->size, 0);
    test_pattern(expected, image->size, job_rank);
    image_tidy(image, sent);
    image_tidy(image, expected);
    memcpy(app.mapped, expected, image->size);

    app_begin(&app);
    image_barrier(image, VK_IMAGE_LAYOUT_UNDEFINED, RESTING);
    vkCmdCopyBufferToImage(app.commands, app.host.buffer, image->params.image,
                           RESTING, image->count, image->copies);
    app_run(&app);
}

static void image_verify(const image_t *image)
{
    const VkImageLayout source = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;

    app_begin(&app);
    image_barrier(image, RESTING, source);
    vkCmdCopyImageToBuffer(app.commands, image->params.image, source,
                           app.host.buffer, image->count, image->copies);
    image_barrier(image, source, RESTING);
    app_run(&app);
    image_tidy(image, app.mapped);
    job_expect(app.mapped, expected, image->size);
}

/* Copy a box of "sent" to "expected", and return the length of its message. In
 * a flat image, z counts the layers. */
static size_t image_expect(const image_t *image, VkOffset3D at, VkExtent3D box)
{
    size_t length = 0, start, bytes;
    const VkExtent3D *whole;
    unsigned shift;

    for (uint32_t i = 0; i < image->count; ++i) {
        whole  = &image->copies[i].imageExtent;
        shift  = image->planes[i].shift;
        bytes  = image->planes[i].bytes;
        length = (length + 3) / 4 * 4;
        for (size_t z = at.z; z < at.z + box.depth; ++z) {
            for (size_t y = at.y >> shift; y < (at.y + box.height) >> shift;
                 ++y) {
                start = (((z * whole->height) + y) * whole->width) +
                        (at.x >> shift);
                start = image->copies[i].bufferOffset + (start * bytes);
                memcpy(expected + start, sent + start,
                       (box.width >> shift) * bytes);
                length += (box.width >> shift) * bytes;
            }
        }
    }
    return length;
}

static ucs_status_t transfer(void *address, size_t length, void *expected_p)
{
    job_check(length == *(size_t *)expected_p);
    if (job_rank == 0) {
        MPI_Send(address, (int)length, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(address, (int)length, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
    return UCS_OK;
}

static void cross(const image_t *image, vkrdma_vk_image_params_t params,
                  VkOffset3D at, VkExtent3D box)
{
    size_t length;

    image_fill(image);
    length          = image_expect(image, at, box);
    params.transfer = transfer;
    params.arg      = &length;
    job_require(((job_rank == 0) ?
                         vkrdma_vk_image_send :
                         vkrdma_vk_image_recv)(device, &params) == UCS_OK);
    image_verify(image);
}

static void cross_box(const image_t *image, VkOffset3D at, VkExtent3D box)
{
    vkrdma_vk_image_params_t params = image->params;

    params.field_mask |= VKRDMA_VK_IMAGE_FIELD_BOX;
    params.offset = at;
    params.extent = box;
    if (image->info.arrayLayers > 1) {
        params.field_mask |= VKRDMA_VK_IMAGE_FIELD_LAYERS;
        params.base_layer   = at.z;
        params.layer_count  = box.depth;
        params.offset.z     = 0;
        params.extent.depth = 1;
    }
    cross(image, params, at, box);
}

static void each_format(const formats_t *formats)
{
    const int is_video      = (formats->planes[1].shift != 0);
    const VkExtent3D extent = {70, 38, 1};
    VkImageFormatProperties limits;
    VkImageCreateInfo info;
    unsigned count = 0;
    image_t image;

    for (VkFormat format = formats->first; format <= formats->last; ++format) {
        info = app_image_info(format, extent);
        if (vkGetPhysicalDeviceImageFormatProperties(app.physical, format,
                                                     info.imageType,
                                                     info.tiling, info.usage, 0,
                                                     &limits) != VK_SUCCESS) {
            continue;
        }

        image_create(&image, formats->planes, info);
        cross(&image, image.params, (VkOffset3D){0}, extent);
        cross_box(&image, (VkOffset3D){5 + is_video, 3 + is_video},
                  (VkExtent3D){33 + is_video, 17 + is_video, 1});
        image_destroy(&image);
        ++count;
    }

    job_report("%u of the %u formats from %s are exact, whole and in part%s",
               count, formats->last - formats->first + 1, formats->name,
               count ? "" : " # SKIP the driver has none of them");
}

static void layers_levels_and_volumes(void)
{
    VkImageCreateInfo info = app_image_info(VK_FORMAT_R8G8B8A8_UNORM,
                                            (VkExtent3D){90, 50, 1});
    image_t image;

    info.mipLevels   = 2;
    info.arrayLayers = 4;
    image_create(&image, rgba, info);
    cross(&image, image.params, (VkOffset3D){0}, (VkExtent3D){45, 25, 4});
    cross_box(&image, (VkOffset3D){44, 1, 1}, (VkExtent3D){1, 24, 2});
    image_destroy(&image);

    image_create(&image, rgba,
                 app_image_info(info.format, (VkExtent3D){20, 12, 9}));
    cross(&image, image.params, (VkOffset3D){0}, image.info.extent);
    cross_box(&image, (VkOffset3D){3, 2, 4}, (VkExtent3D){7, 9, 3});
    image_destroy(&image);
    job_report("so are the layers of a mip level, and a volume");
}

static void a_frame(void)
{
    const VkExtent3D extent       = {1280, 720, 1};
    const check_counters_t before = check_counters();
    image_t image;

    image_create(&image, rgba, app_image_info(VK_FORMAT_B8G8R8A8_SRGB, extent));
    cross(&image, image.params, (VkOffset3D){0}, extent);
    check_route(before, image.size);
    image_destroy(&image);
    job_report("a frame goes from device to device");
}

static ucs_status_t spoil(void *address, size_t length, void *unused)
{
    job_fill(address, length, 5);
    return UCS_ERR_CANCELED;
}

#define REFUSED(_change, _status, _text) \
    do { \
        vkrdma_vk_image_params_t params = image.params; \
        VkImageCreateInfo info          = image.info; \
\
        params.create_info = &info; \
        _change; \
        check_refused(vkrdma_vk_image_send(device, &params), \
                      UCS_ERR_##_status, _text); \
    } while (0)

static void mistakes(void)
{
    const uint64_t box = VKRDMA_VK_IMAGE_FIELD_BOX;
    image_t image;

    image_create(&image, rgba,
                 app_image_info(VK_FORMAT_R8G8B8A8_UNORM,
                                (VkExtent3D){16, 16, 1}));
    image_fill(&image);
    image.params.transfer = spoil;
    job_check(vkrdma_vk_image_recv(device, &image.params) == UCS_ERR_CANCELED);
    image_verify(&image);

    image.params.extent = (VkExtent3D){3, 3, 1};
    REFUSED(params.queue = NULL, INVALID_PARAM, "queue is required");
    REFUSED(params.queue_family = 99, INVALID_PARAM, "queue family");
    REFUSED(params.layout = VK_IMAGE_LAYOUT_UNDEFINED, INVALID_PARAM, "layout");
    REFUSED(info.format = VK_FORMAT_BC7_UNORM_BLOCK, UNSUPPORTED,
            "VkFormat 145");
    REFUSED(info.samples = VK_SAMPLE_COUNT_4_BIT, INVALID_PARAM, "resolve");
    REFUSED(info.usage = VK_IMAGE_USAGE_SAMPLED_BIT, INVALID_PARAM,
            "TRANSFER_SRC");
    REFUSED((params.field_mask = VKRDMA_VK_IMAGE_FIELD_LEVEL,
             params.mip_level  = 1),
            INVALID_PARAM, "no such mip level");
    REFUSED(params.field_mask = VKRDMA_VK_IMAGE_FIELD_LAYERS, INVALID_PARAM,
            "array layers");
    REFUSED((params.field_mask = box, params.offset.x = 14), INVALID_PARAM,
            "leaves");
    REFUSED((params.field_mask = box, params.offset.y = -1), INVALID_PARAM,
            "leaves");
    REFUSED((params.field_mask = box,
             info.format       = VK_FORMAT_G8_B8R8_2PLANE_420_UNORM),
            INVALID_PARAM, "even");
    image_destroy(&image);
    job_report("a failed receive leaves the image, and mistakes are refused");
}

static void attach(void)
{
    static const char *const extension =
            VK_KHR_EXTERNAL_MEMORY_FD_EXTENSION_NAME;
    vkrdma_vk_device_params_t params = {.create_info = &app.info};

    app_open(&app, VK_API_VERSION_1_2, &extension);
    params.instance        = app.instance;
    params.physical_device = app.physical;
    params.device          = app.device;
    job_require(vkrdma_vk_device_attach(&params, &device) == UCS_OK);
}

int main(int argc, char **argv)
{
    job_init(argc, argv, MPI_THREAD_SINGLE);
    job_require(job_size == 2);
    if (job_option("--attach")) {
        attach();
    } else {
        app_open(&app, VK_API_VERSION_1_1, NULL);
        job_require(vkrdma_vk_device_get(app.device, &device) == UCS_OK);
    }

    for (size_t i = 0; job_wants("all") && (i < TEST_COUNT(all_formats)); ++i) {
        each_format(&all_formats[i]);
    }

    mistakes();
    layers_levels_and_volumes();
    a_frame();
    if (job_option("--attach")) {
        job_require(vkrdma_vk_device_detach(device) == UCS_OK);
    }

    app_close(&app);
    return job_finish();
}
