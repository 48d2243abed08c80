/*
 * Reading the entries of a cuMemMapArrayAsync list as boxes.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/array.h"

#include <string.h>

#define vkrdma_cuda_refuse(_entry, _status, _fmt, ...) \
    vkrdma_fail(_status, "vkrdma_cuda_array_register: map_info[%u]" _fmt, \
                (_entry)->index, ##__VA_ARGS__)

#define vkrdma_cuda_invalid(_entry, ...) \
    vkrdma_cuda_refuse(_entry, UCS_ERR_INVALID_PARAM, __VA_ARGS__)

/* The entry in hand, and what the driver says of its resource. */
typedef struct vkrdma_cuda_entry {
    const CUarrayMapInfo *info;
    unsigned index;
    vkrdma_cuda_boxes_t *boxes;
    unsigned flags; /* CUDA_ARRAY3D_* */
    CUDA_ARRAY_SPARSE_PROPERTIES sparse;
    size_t tile[VKRDMA_CUDA_AXES];
} vkrdma_cuda_entry_t;

/* 0 for the formats whose elements have no size of their own. */
static size_t vkrdma_cuda_element_size(const CUDA_ARRAY3D_DESCRIPTOR *array)
{
    size_t channels = array->NumChannels;

    switch (array->Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
    case CU_AD_FORMAT_UNORM_INT8X1 ... CU_AD_FORMAT_UNORM_INT8X4:
    case CU_AD_FORMAT_SNORM_INT8X1 ... CU_AD_FORMAT_SNORM_INT8X4:
        return channels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
    case CU_AD_FORMAT_UNORM_INT16X1 ... CU_AD_FORMAT_UNORM_INT16X4:
    case CU_AD_FORMAT_SNORM_INT16X1 ... CU_AD_FORMAT_SNORM_INT16X4:
        return 2 * channels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return 4 * channels;
    default:
        return 0;
    }
}

/* A box around the whole of one level. False if there is no such level. */
static int vkrdma_cuda_level(vkrdma_cuda_entry_t *entry, unsigned level,
                             vkrdma_cuda_box_t *box)
{
    const CUarrayMapInfo *info = entry->info;
    CUarray array              = info->resource.array;
    CUDA_ARRAY3D_DESCRIPTOR shape;

    if ((info->resourceType == CU_RESOURCE_TYPE_ARRAY) ?
                (level != 0) :
                (VKRDMA_CUDA_TRY(cuMipmappedArrayGetLevel, &array,
                                 info->resource.mipmap, level) != UCS_OK)) {
        return 0;
    }

    if (VKRDMA_CUDA_TRY(cuArray3DGetDescriptor, &shape, array) != UCS_OK) {
        return 0;
    }

    entry->flags = shape.Flags;

    *box = (vkrdma_cuda_box_t){
            .array         = array,
            .element       = vkrdma_cuda_element_size(&shape),
            .extent        = {shape.Width, ucs_max(shape.Height, 1),
                              ucs_max(shape.Depth, 1)},
            .layered_level = (info->resourceType != CU_RESOURCE_TYPE_ARRAY) &&
                             (shape.Flags & CUDA_ARRAY3D_LAYERED),
    };
    return 1;
}

/* Drop the earlier boxes that one covers, and keep it if the entry maps. */
static ucs_status_t
vkrdma_cuda_add_box(vkrdma_cuda_entry_t *entry, const vkrdma_cuda_box_t *box)
{
    if (vkrdma_cuda_boxes_clear(entry->boxes, box, entry->tile) != UCS_OK) {
        return vkrdma_cuda_refuse(entry, UCS_ERR_UNSUPPORTED,
                                  " covers part of an earlier entry: split "
                                  "that one, or list only what is mapped");
    }

    if ((entry->info->memOperationType == CU_MEM_OPERATION_TYPE_MAP) &&
        (vkrdma_cuda_boxes_add(entry->boxes, box, entry->tile) != UCS_OK)) {
        return vkrdma_cuda_refuse(entry, UCS_ERR_NO_MEMORY,
                                  ": out of host memory");
    }

    return UCS_OK;
}

/* Narrow a box to one layer. Without layers, only 0 is valid. */
static ucs_status_t vkrdma_cuda_pick_layer(const vkrdma_cuda_entry_t *entry,
                                           int layered, unsigned layer,
                                           vkrdma_cuda_box_t *box)
{
    size_t count = layered ? box->extent[VKRDMA_CUDA_Z] : 1;

    if (layer >= count) {
        return vkrdma_cuda_invalid(entry, ": layer is %u but must be below %zu",
                                   layer, count);
    }

    if (layered) {
        box->origin[VKRDMA_CUDA_Z] = layer;
        box->extent[VKRDMA_CUDA_Z] = 1;
    }

    return UCS_OK;
}

/* Narrow a box along one axis, to whole tiles or up to the level's edge. */
static ucs_status_t
vkrdma_cuda_pick_tiles(const vkrdma_cuda_entry_t *entry, unsigned axis,
                       size_t offset, size_t extent, vkrdma_cuda_box_t *box)
{
    static const char *extents[] = {"Width", "Height", "Depth"};
    size_t tile                  = entry->tile[axis];
    size_t limit                 = box->extent[axis];

    if (((offset % tile) != 0) || (offset >= limit)) {
        return vkrdma_cuda_invalid(entry,
                                   ": offset%c is %zu but must be a multiple "
                                   "of the tile's %zu, below %zu",
                                   "XYZ"[axis], offset, tile, limit);
    }

    if ((extent == 0) || ((offset + extent) > vkrdma_align_up(limit, tile)) ||
        (((extent % tile) != 0) && ((offset + extent) != limit))) {
        return vkrdma_cuda_invalid(entry,
                                   ": extent%s is %zu but must be a multiple "
                                   "of the tile's %zu, within the level's %zu",
                                   extents[axis], extent, tile, limit);
    }

    box->origin[axis] += offset;
    box->extent[axis] = ucs_min(extent, limit - offset);
    return UCS_OK;
}

static ucs_status_t vkrdma_cuda_add_tiles(vkrdma_cuda_entry_t *entry)
{
    __auto_type part       = &entry->info->subresource.sparseLevel;
    const size_t offsets[] = {part->offsetX, part->offsetY, part->offsetZ};
    const size_t extents[] = {part->extentWidth, part->extentHeight,
                              part->extentDepth};
    vkrdma_cuda_box_t box;
    ucs_status_t status;
    unsigned axis;

    if (!vkrdma_cuda_level(entry, part->level, &box) ||
        ((entry->info->resourceType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY) &&
         (entry->sparse.miptailSize != 0) &&
         (part->level >= entry->sparse.miptailFirstLevel))) {
        return vkrdma_cuda_invalid(entry,
                                   ": level %u does not exist or is in the mip "
                                   "tail: name a level that has tiles",
                                   part->level);
    }

    status = vkrdma_cuda_pick_layer(entry, entry->flags & CUDA_ARRAY3D_LAYERED,
                                    part->layer, &box);
    for (axis = 0; (axis < VKRDMA_CUDA_AXES) && (status == UCS_OK); ++axis) {
        status = vkrdma_cuda_pick_tiles(entry, axis, offsets[axis],
                                        extents[axis], &box);
    }

    return (status == UCS_OK) ? vkrdma_cuda_add_box(entry, &box) : status;
}

/* Add every level from one on, in one layer if "layered", else whole. */
static ucs_status_t vkrdma_cuda_add_levels(vkrdma_cuda_entry_t *entry,
                                           unsigned level, int layered,
                                           unsigned layer)
{
    ucs_status_t status = UCS_OK;
    vkrdma_cuda_box_t box;

    for (; (status == UCS_OK) && vkrdma_cuda_level(entry, level, &box);
         ++level) {
        status = vkrdma_cuda_pick_layer(entry, layered, layer, &box);
        if (status == UCS_OK) {
            status = vkrdma_cuda_add_box(entry, &box);
        }
    }

    return status;
}

static ucs_status_t vkrdma_cuda_add_tail(vkrdma_cuda_entry_t *entry)
{
    __auto_type tail = &entry->info->subresource.miptail;

    if (entry->sparse.miptailSize == 0) {
        return vkrdma_cuda_invalid(entry, ": the array has no mip tail: use "
                                          "subresourceType SPARSE_LEVEL");
    }

    /* Which elements lie in which of its bytes is the driver's secret. */
    if ((tail->offset != 0) || (tail->size != entry->sparse.miptailSize)) {
        return vkrdma_cuda_refuse(entry, UCS_ERR_UNSUPPORTED,
                                  ": part of a mip tail cannot be copied: give "
                                  "miptail.offset 0 and miptail.size %llu",
                                  entry->sparse.miptailSize);
    }

    return vkrdma_cuda_add_levels(
            entry, entry->sparse.miptailFirstLevel,
            (entry->flags & CUDA_ARRAY3D_LAYERED) &&
                    !(entry->sparse.flags &
                      CU_ARRAY_SPARSE_PROPERTIES_SINGLE_MIPTAIL),
            tail->layer);
}

static ucs_status_t vkrdma_cuda_add_sparse(vkrdma_cuda_entry_t *entry)
{
    const CUarrayMapInfo *info = entry->info;
    ucs_status_t status;

    if (info->resourceType == CU_RESOURCE_TYPE_ARRAY) {
        status = VKRDMA_CUDA_TRY(cuArrayGetSparseProperties, &entry->sparse,
                                 info->resource.array);
    } else {
        status = VKRDMA_CUDA_TRY(cuMipmappedArrayGetSparseProperties,
                                 &entry->sparse, info->resource.mipmap);
    }

    if (status != UCS_OK) {
        return vkrdma_cuda_invalid(entry, ": resource is not sparse: create it "
                                          "with CUDA_ARRAY3D_SPARSE or "
                                          "CUDA_ARRAY3D_DEFERRED_MAPPING");
    }

    entry->tile[VKRDMA_CUDA_X] = ucs_max(entry->sparse.tileExtent.width, 1);
    entry->tile[VKRDMA_CUDA_Y] = ucs_max(entry->sparse.tileExtent.height, 1);
    entry->tile[VKRDMA_CUDA_Z] = ucs_max(entry->sparse.tileExtent.depth, 1);
    if (entry->flags & CUDA_ARRAY3D_LAYERED) {
        entry->tile[VKRDMA_CUDA_Z] = 1;
    }

    switch (info->subresourceType) {
    case CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_SPARSE_LEVEL:
        return vkrdma_cuda_add_tiles(entry);
    case CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_MIPTAIL:
        return vkrdma_cuda_add_tail(entry);
    default:
        return vkrdma_cuda_invalid(entry, ": subresourceType must be "
                                          "SPARSE_LEVEL or MIPTAIL");
    }
}

/* What is wrong with the fields that need no driver, or NULL. */
static const char *vkrdma_cuda_check_fields(const CUarrayMapInfo *info)
{
    int maps = (info->memOperationType == CU_MEM_OPERATION_TYPE_MAP);

    if (info->flags != 0) {
        return "flags must be 0";
    } else if ((info->reserved[0] != 0) || (info->reserved[1] != 0)) {
        return "reserved must be 0";
    } else if ((info->resourceType != CU_RESOURCE_TYPE_ARRAY) &&
               (info->resourceType != CU_RESOURCE_TYPE_MIPMAPPED_ARRAY)) {
        return "resourceType must be ARRAY or MIPMAPPED_ARRAY";
    } else if (info->resource.array == NULL) {
        return "resource must not be NULL";
    } else if (!maps &&
               (info->memOperationType != CU_MEM_OPERATION_TYPE_UNMAP)) {
        return "memOperationType must be MAP or UNMAP";
    } else if (maps && (info->memHandleType != CU_MEM_HANDLE_TYPE_GENERIC)) {
        return "memHandleType must be GENERIC";
    } else if (maps != (info->memHandle.memHandle != 0)) {
        return "memHandle must be a tile pool to map, and 0 to unmap";
    }

    return NULL;
}

ucs_status_t vkrdma_cuda_boxes_apply(vkrdma_cuda_boxes_t *boxes,
                                     const CUarrayMapInfo *info, unsigned index)
{
    vkrdma_cuda_entry_t entry = {.info = info, .index = index, .boxes = boxes};
    const char *fault         = vkrdma_cuda_check_fields(info);
    vkrdma_cuda_box_t box;

    if (fault != NULL) {
        return vkrdma_cuda_invalid(&entry, ": %s", fault);
    }

    if (!vkrdma_cuda_level(&entry, 0, &box)) {
        return vkrdma_cuda_invalid(&entry, ": resource must be a live array of "
                                           "the sort that resourceType names");
    }

    if (box.element == 0) {
        return vkrdma_cuda_refuse(&entry, UCS_ERR_UNSUPPORTED,
                                  ": the array's format is planar, packed or "
                                  "block-compressed: use a format with 8, 16 "
                                  "or 32 bits a channel");
    }

    if (!(entry.flags & CUDA_ARRAY3D_DEFERRED_MAPPING)) {
        return vkrdma_cuda_add_sparse(&entry);
    }

    /* Each level is mapped whole, as if it were one tile. */
    memcpy(entry.tile, box.extent, sizeof(entry.tile));
    return vkrdma_cuda_add_levels(&entry, 0, 0, 0);
}
