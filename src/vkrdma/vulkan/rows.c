/*
 * Cutting boxes into regions, or into tiles of the sheet.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vulkan/rows.h"

#include "vulkan/submit.h"

#include <string.h>

/* A transfer queue wants offsets in whole words, which are its texels. */
#define VKRDMA_VK_TEXEL 4

/* A sheet's bytes, and those of its rows. Every device takes both shapes. */
#define VKRDMA_VK_SHEET_SIZE (4 * UCS_MBYTE)
#define VKRDMA_VK_SHEET_TALL UCS_KBYTE
#define VKRDMA_VK_SHEET_WIDE (16 * UCS_KBYTE)

#define VKRDMA_VK_REGIONS 256 /* In one command */

/* Seconds on an H100, beside those of the bytes. A tile is two regions. */
#define VKRDMA_VK_REGION_COST    1.6e-6
#define VKRDMA_VK_SHEET_ROW_COST 2.2e-9
#define VKRDMA_VK_SHEET_RATE     80e9

typedef struct {
    const vkrdma_vk_context_t *context;
    VkCommandBuffer commands;
    VkImage image;
    size_t width, height; /* Of that, in bytes and rows */
    VkBuffer dst, src;
    int packs;

    /* Tiles stand side by side on a shelf, and shelves one below the other. */
    size_t x, y, shelf;
    uint32_t tile_count, region_count;
    VkBufferImageCopy in[VKRDMA_VK_REGIONS], out[VKRDMA_VK_REGIONS];
    VkBufferCopy regions[VKRDMA_VK_REGIONS];
} vkrdma_vk_rows_t;

static size_t vkrdma_vk_sheet_width(const vkrdma_layout_t *layout)
{
    return (layout->block <= VKRDMA_VK_SHEET_TALL) ? VKRDMA_VK_SHEET_TALL :
                                                     VKRDMA_VK_SHEET_WIDE;
}

static double
vkrdma_vk_regions_cost(const vkrdma_layout_t *layout, size_t length)
{
    return (double)vkrdma_layout_rows(layout, length) * VKRDMA_VK_REGION_COST;
}

/* Like that, it is beside the cost of a plain copy. */
static double vkrdma_vk_sheet_cost(const vkrdma_vk_physical_t *physical,
                                   const vkrdma_layout_t *layout, size_t unit,
                                   size_t length)
{
    const size_t width = vkrdma_vk_sheet_width(layout);
    const size_t rows  = vkrdma_layout_rows(layout, length);
    size_t tiles;

    if ((unit < VKRDMA_VK_TEXEL) || !vkrdma_layout_has_rows(layout) ||
        (physical == NULL) ||
        !(physical->fine_families & (1u << vkrdma_vk_own_family(physical)))) {
        return VKRDMA_COST_DECLINED;
    }

    tiles = (vkrdma_layout_boxes(layout, length) +
             (rows / (VKRDMA_VK_SHEET_SIZE / width))) *
            (1 + ((layout->block - 1) / width));
    return ((double)((2 * tiles) + 1) * VKRDMA_VK_REGION_COST) +
           ((double)rows * VKRDMA_VK_SHEET_ROW_COST) +
           ((double)length / VKRDMA_VK_SHEET_RATE);
}

double vkrdma_vk_rows_cost(const vkrdma_op_t *op, const vkrdma_load_t *load)
{
    const vkrdma_layout_t *layout = op->walk.layout;
    const size_t length           = op->src.length;

    /* Asking would load Vulkan for memory that it cannot import. */
    if ((vkrdma_op_strided(op)->block->kind != VKRDMA_KIND_VULKAN) &&
        (vkrdma_op_strided(op)->block->handle.type != VKRDMA_HANDLE_CUDA_FD)) {
        return VKRDMA_COST_DECLINED;
    }

    return vkrdma_cost_of(load->queue, length) +
           ucs_min(vkrdma_vk_regions_cost(layout, length),
                   vkrdma_vk_sheet_cost(vkrdma_vk_physical_of(
                                                vkrdma_op_gpu(op)),
                                        layout, vkrdma_op_unit(op), length));
}

static void vkrdma_vk_sheet_free(vkrdma_vk_own_t *own, vkrdma_vk_sheet_t *sheet)
{
    own->super.vk.DestroyImage(own->super.handle, sheet->image, NULL);
    sheet->image = VK_NULL_HANDLE;
    vkrdma_vk_memory_free(&sheet->memory);
}

void vkrdma_vk_sheets_free(vkrdma_vk_own_t *own, vkrdma_vk_sheets_t *sheets)
{
    vkrdma_vk_sheet_free(own, &sheets->tall);
    vkrdma_vk_sheet_free(own, &sheets->wide);
}

static ucs_status_t vkrdma_vk_sheet_make(vkrdma_vk_context_t *context,
                                         vkrdma_vk_sheet_t *sheet, size_t width)
{
    const VkImageCreateInfo info = {
            .sType     = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
            .imageType = VK_IMAGE_TYPE_2D,
            .format    = VK_FORMAT_R32_UINT,
            .extent    = {width / VKRDMA_VK_TEXEL, VKRDMA_VK_SHEET_SIZE / width,
                          1},
            .mipLevels = 1,
            .arrayLayers = 1,
            .samples     = VK_SAMPLE_COUNT_1_BIT,
            .usage       = VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                     VK_IMAGE_USAGE_TRANSFER_DST_BIT,
    };
    VkMemoryRequirements needs;
    ucs_status_t status;

    status = VKRDMA_VK_CREATE(context, Image, &info, &sheet->image);
    if (status != UCS_OK) {
        return status;
    }

    context->vk.GetImageMemoryRequirements(context->handle, sheet->image,
                                           &needs);
    sheet->memory = (vkrdma_vk_memory_t){
            .context = context,
            .size    = needs.size,
            .type = vkrdma_vk_find_type(context->physical, needs.memoryTypeBits,
                                        VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                                        0)};
    status = vkrdma_vk_memory_commit(&sheet->memory, NULL, 0, 0);
    return (status == UCS_OK) ?
                   VKRDMA_VK_CALL(context, BindImageMemory, sheet->image,
                                  sheet->memory.handle, 0) :
                   status;
}

/* The sheet, ready to be written; or none, and then regions will do. */
static VkImage vkrdma_vk_sheet_take(vkrdma_vk_own_t *own,
                                    vkrdma_vk_sheets_t *sheets, size_t width,
                                    VkCommandBuffer commands)
{
    vkrdma_vk_sheet_t *sheet = (width == VKRDMA_VK_SHEET_TALL) ? &sheets->tall :
                                                                 &sheets->wide;
    VkImageMemoryBarrier barrier = {
            .sType               = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
            .srcAccessMask       = vkrdma_vk_transfers.writes,
            .dstAccessMask       = vkrdma_vk_transfers.access,
            .newLayout           = VK_IMAGE_LAYOUT_GENERAL,
            .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
            .subresourceRange    = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1},
    };

    if ((sheet->image == VK_NULL_HANDLE) &&
        (vkrdma_vk_sheet_make(&own->super, sheet, width) != UCS_OK)) {
        vkrdma_vk_sheet_free(own, sheet);
        return VK_NULL_HANDLE;
    }

    barrier.image = sheet->image;
    own->super.vk.CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                                     VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL,
                                     0, NULL, 1, &barrier);
    return sheet->image;
}

static void vkrdma_vk_rows_flush_regions(vkrdma_vk_rows_t *self)
{
    if (self->region_count != 0) {
        self->context->vk.CmdCopyBuffer(self->commands, self->src, self->dst,
                                        self->region_count, self->regions);
        self->region_count = 0;
    }
}

static void vkrdma_vk_rows_flush_tiles(vkrdma_vk_rows_t *self)
{
    const vkrdma_vk_functions_t *vk = &self->context->vk;

    if (self->tile_count == 0) {
        return;
    }

    vk->CmdCopyBufferToImage(self->commands, self->src, self->image,
                             VK_IMAGE_LAYOUT_GENERAL, self->tile_count,
                             self->in);
    vkrdma_vk_barrier(self->context, self->commands, &vkrdma_vk_transfers, 0,
                      NULL);
    vk->CmdCopyImageToBuffer(self->commands, self->image,
                             VK_IMAGE_LAYOUT_GENERAL, self->dst,
                             self->tile_count, self->out);
    self->x = self->y = self->shelf = self->tile_count = 0;
}

/* A tile is a box whose packed rows are "pitch" apart. */
static void vkrdma_vk_rows_add_tile(vkrdma_vk_rows_t *self, vkrdma_box_t tile,
                                    size_t packed, size_t pitch)
{
    VkBufferImageCopy *strided_side, *packed_side;

    if ((self->x + tile.width) > self->width) {
        self->y += self->shelf;
        self->x = self->shelf = 0;
    }

    if (((self->y + tile.rows) > self->height) ||
        (self->tile_count == VKRDMA_VK_REGIONS)) {
        vkrdma_vk_rows_flush_tiles(self);
        vkrdma_vk_barrier(self->context, self->commands, &vkrdma_vk_transfers,
                          0, NULL);
    }

    strided_side  = &(self->packs ? self->in : self->out)[self->tile_count];
    packed_side   = &(self->packs ? self->out : self->in)[self->tile_count++];
    *strided_side = *packed_side = (VkBufferImageCopy){
            .bufferOffset     = tile.offset,
            .bufferRowLength  = tile.stride / VKRDMA_VK_TEXEL,
            .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
            .imageOffset      = {(int32_t)self->x / VKRDMA_VK_TEXEL,
                                 (int32_t)self->y},
            .imageExtent      = {tile.width / VKRDMA_VK_TEXEL, tile.rows, 1}};
    packed_side->bufferOffset    = packed;
    packed_side->bufferRowLength = pitch / VKRDMA_VK_TEXEL;

    self->x += tile.width;
    self->shelf = ucs_max(self->shelf, tile.rows);
}

static void vkrdma_vk_rows_add_tiles(vkrdma_vk_rows_t *self, vkrdma_box_t box,
                                     size_t packed)
{
    vkrdma_box_t tile = box;

    for (size_t row = 0; row < box.rows; row += tile.rows) {
        tile.rows = ucs_min(box.rows - row, self->height);
        for (size_t byte = 0; byte < box.width; byte += tile.width) {
            tile.width  = ucs_min(box.width - byte, self->width);
            tile.offset = box.offset + (ptrdiff_t)((row * box.stride) + byte);
            vkrdma_vk_rows_add_tile(self, tile,
                                    packed + (row * box.width) + byte,
                                    box.width);
        }
    }
}

static void vkrdma_vk_rows_add_regions(vkrdma_vk_rows_t *self, vkrdma_box_t box,
                                       size_t packed)
{
    for (; box.rows-- > 0; box.offset += box.stride, packed += box.width) {
        self->regions[self->region_count++] =
                self->packs ? (VkBufferCopy){box.offset, packed, box.width} :
                              (VkBufferCopy){packed, box.offset, box.width};
        if (self->region_count == VKRDMA_VK_REGIONS) {
            vkrdma_vk_rows_flush_regions(self);
        }
    }
}

void vkrdma_vk_rows_record(vkrdma_vk_own_t *own, vkrdma_vk_sheets_t *sheets,
                           VkCommandBuffer commands, const vkrdma_move_t *move)
{
    const int packs     = (move->type == VKRDMA_OP_PACK);
    const size_t origin = packs ? move->src_offset : move->dst_offset;
    size_t packed       = packs ? move->dst_offset : move->src_offset;
    vkrdma_cursor_t cursor;
    vkrdma_vk_rows_t self;
    vkrdma_box_t box;

    memset(&self, 0, offsetof(vkrdma_vk_rows_t, in));
    self.context  = &own->super;
    self.commands = commands;
    self.dst      = ((const vkrdma_vk_memory_t *)move->dst_view)->buffer;
    self.src      = ((const vkrdma_vk_memory_t *)move->src_view)->buffer;
    self.packs    = packs;
    self.width    = vkrdma_vk_sheet_width(move->walk->layout);
    self.height   = VKRDMA_VK_SHEET_SIZE / self.width;
    if (vkrdma_vk_sheet_cost(own->super.physical, move->walk->layout,
                             vkrdma_move_unit(move), move->length) <
        vkrdma_vk_regions_cost(move->walk->layout, move->length)) {
        self.image = vkrdma_vk_sheet_take(own, sheets, self.width, commands);
    }

    vkrdma_cursor_init(&cursor, move->walk->layout, move->position,
                       move->length);
    for (; vkrdma_cursor_next(&cursor, &box); packed += box.width * box.rows) {
        box.offset += (ptrdiff_t)origin;
        if ((self.image != VK_NULL_HANDLE) && (box.rows > 1)) {
            vkrdma_vk_rows_add_tiles(&self, box, packed);
        } else {
            vkrdma_vk_rows_add_regions(&self, box, packed);
        }
    }

    vkrdma_vk_rows_flush_regions(&self);
    vkrdma_vk_rows_flush_tiles(&self);
}
