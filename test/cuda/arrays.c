/*
 * Creating, mapping, filling and reading the arrays of the tests.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/arrays.h"

#include <stdlib.h>
#include <string.h>

/* Each entry gets this much of the tile pool. */
#define POOL_SHARE (2 * TEST_MIB)
#define OTHER_SEED 77

static size_t part_size(const test_part_t *part)
{
    return sizeof(uint32_t) * part->width * part->height * part->depth;
}

static unsigned part_count(const test_layout_t *layout)
{
    unsigned count = 0;

    while (layout->parts[count].width != 0) {
        ++count;
    }

    return count;
}

size_t test_layout_size(const test_layout_t *layout)
{
    size_t size = 0;
    unsigned i;

    for (i = 0; i < part_count(layout); ++i) {
        size += part_size(&layout->parts[i]);
    }

    return size;
}

static void copy_part(const test_array_t *array, const test_part_t *part,
                      char *bytes, int to_array)
{
    CUarray level      = array->list->resource.array;
    size_t row         = sizeof(uint32_t) * part->width;
    CUDA_MEMCPY3D copy = {
            .srcMemoryType = to_array ? CU_MEMORYTYPE_HOST :
                                        CU_MEMORYTYPE_ARRAY,
            .dstMemoryType = to_array ? CU_MEMORYTYPE_ARRAY :
                                        CU_MEMORYTYPE_HOST,
            .srcHost       = bytes,
            .dstHost       = bytes,
            .srcPitch      = row,
            .dstPitch      = row,
            .srcHeight     = part->height,
            .dstHeight     = part->height,
            .WidthInBytes  = row,
            .Height        = part->height,
            .Depth         = part->depth,
    };

    if (array->layout->whole.level != 0) {
        test_cu(cuMipmappedArrayGetLevel(&level, array->list->resource.mipmap,
                                         part->level));
    }

    copy.srcArray = copy.dstArray                       = level;
    *(to_array ? &copy.dstXInBytes : &copy.srcXInBytes) = sizeof(uint32_t) *
                                                          part->x;
    *(to_array ? &copy.dstY : &copy.srcY) = part->y;
    *(to_array ? &copy.dstZ : &copy.srcZ) = part->z;
    test_cu(cuMemcpy3D(&copy));
    test_cu(cuCtxSynchronize());
}

static void copy_parts(const test_array_t *array, char *bytes, int to_array)
{
    const test_part_t *part;

    for (part = array->layout->parts; part->width != 0; ++part) {
        copy_part(array, part, bytes, to_array);
        bytes += part_size(part);
    }
}

static void read_array(const test_buffer_t *buffer, size_t offset, void *data,
                       size_t length)
{
    char *bytes = malloc(buffer->size);

    copy_parts(buffer->state, bytes, 0);
    memcpy(data, bytes + offset, length);
    free(bytes);
}

static void write_array(const test_buffer_t *buffer, size_t offset,
                        const void *data, size_t length)
{
    char *bytes = malloc(buffer->size);

    copy_parts(buffer->state, bytes, 0);
    memcpy(bytes + offset, data, length);
    copy_parts(buffer->state, bytes, 1);
    free(bytes);
}

/* Write a pattern to the part that is not listed, or check it. */
static void visit_other(const test_array_t *array, int write)
{
    const test_part_t *other = &array->layout->other;
    size_t size              = part_size(other);
    char *bytes              = malloc((2 * size) + 1);

    test_pattern(bytes, size, OTHER_SEED);
    test_pattern(bytes + size, size, write ? OTHER_SEED : 0);
    if (size > 0) {
        copy_part(array, other, bytes + size, write);
    }

    test_check(memcmp(bytes, bytes + size, size) == 0);
    free(bytes);
}

/* An entry that names a new array and its tile pool. */
static CUarrayMapInfo create_array(const test_layout_t *layout)
{
    const test_part_t *whole      = &layout->whole;
    CUDA_ARRAY3D_DESCRIPTOR shape = {whole->width,
                                     whole->height,
                                     whole->depth,
                                     CU_AD_FORMAT_UNSIGNED_INT32,
                                     1,
                                     layout->flags};
    CUarrayMapInfo info           = {
                      .memOperationType = CU_MEM_OPERATION_TYPE_MAP,
                      .memHandleType    = CU_MEM_HANDLE_TYPE_GENERIC,
                      .deviceBitMask    = 1,
    };

    test_cuda_start();
    info.memHandle.memHandle = test_cuda_create(
            TEST_ARRAY_PARTS * POOL_SHARE,
            (CUmemAllocationProp){
                    .allocFlags.usage = CU_MEM_CREATE_USAGE_TILE_POOL});
    if (whole->level == 0) {
        info.resourceType = CU_RESOURCE_TYPE_ARRAY;
        test_cu(cuArray3DCreate(&info.resource.array, &shape));
    } else {
        info.resourceType = CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
        test_cu(cuMipmappedArrayCreate(&info.resource.mipmap, &shape,
                                       whole->level));
    }

    return info;
}

static void describe_tiles(CUarrayMapInfo *info, const test_layout_t *layout,
                           const test_part_t *part)
{
    int layered = layout->flags & CUDA_ARRAY3D_LAYERED;

    info->subresource.sparseLevel =
            (__typeof__(info->subresource.sparseLevel)){part->level,
                                                        layered ? part->z : 0,
                                                        part->x,
                                                        part->y,
                                                        layered ? 0 : part->z,
                                                        part->width,
                                                        part->height,
                                                        part->depth};
}

static void describe_tail(CUarrayMapInfo *info, const test_part_t *first)
{
    CUDA_ARRAY_SPARSE_PROPERTIES sparse;

    test_cu(cuMipmappedArrayGetSparseProperties(&sparse,
                                                info->resource.mipmap));
    test_compare(sparse.miptailFirstLevel, ==, first->level);
    info->subresourceType           = CU_ARRAY_SPARSE_SUBRESOURCE_TYPE_MIPTAIL;
    info->subresource.miptail.layer = first->z;
    info->subresource.miptail.size  = sparse.miptailSize;
}

/* List the layout's entries, and after them the other part's. */
static unsigned describe(test_array_t *array, CUarrayMapInfo info)
{
    const test_layout_t *layout = array->layout;
    unsigned tiled              = part_count(layout) - layout->tail;
    unsigned i;

    for (i = 0; i < TEST_ARRAY_PARTS; ++i) {
        array->list[i]        = info;
        array->list[i].offset = i * POOL_SHARE;
    }

    if (layout->flags & CUDA_ARRAY3D_DEFERRED_MAPPING) {
        return array->count = 1;
    }

    for (i = 0; i < tiled; ++i) {
        describe_tiles(&array->list[i], layout, &layout->parts[i]);
    }

    if (layout->tail > 0) {
        describe_tail(&array->list[i++], &layout->parts[tiled]);
    }

    array->count = i;
    describe_tiles(&array->list[i], layout, &layout->other);
    return i + 1;
}

static void alloc_array(test_buffer_t *buffer, const test_layout_t *layout)
{
    test_array_t *array               = calloc(1, sizeof(*array));
    vkrdma_cuda_array_params_t params = {.map_info = array->list};
    size_t length;
    unsigned i;

    array->layout = layout;
    buffer->state = array;

    /* Driver 580 skips a mip tail that follows other entries in one call. */
    for (i = describe(array, create_array(layout)); i > 0; --i) {
        test_cu(cuMemMapArrayAsync(&array->list[i - 1], 1, NULL));
    }

    test_cu(cuCtxSynchronize());
    visit_other(array, 1);

    params.count = array->count;
    test_ok(vkrdma_cuda_array_register(&params, &buffer->address, &length));
    test_compare(length, ==, buffer->size);
}

static void free_array(test_buffer_t *buffer)
{
    test_array_t *array = buffer->state;

    visit_other(array, 0);
    test_ok(vkrdma_deregister(buffer->address));
    test_cu((array->layout->whole.level == 0) ?
                    cuArrayDestroy(array->list->resource.array) :
                    cuMipmappedArrayDestroy(array->list->resource.mipmap));
    test_cu(cuMemRelease(array->list->memHandle.memHandle));
    free(array);
}

#define LAYOUT(_name, ...) \
    static void alloc_##_name(test_buffer_t *buffer) \
    { \
        alloc_array(buffer, &test_##_name); \
    } \
    const test_layout_t test_##_name = {{#_name, alloc_##_name, free_array, \
                                         write_array, read_array}, \
                                        __VA_ARGS__}

/* clang-format off */
LAYOUT(flat, {0, 0, 0, 0, 1024, 512, 0}, CUDA_ARRAY3D_SPARSE,
       {{0, 512, 256, 0, 384, 256, 1}, {0, 0, 0, 0, 128, 128, 1}}, 0,
       {0, 128, 0, 0, 384, 512, 1});
LAYOUT(layered, {0, 0, 0, 0, 512, 256, 3},
       CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_LAYERED,
       {{0, 128, 0, 2, 256, 256, 1}, {0, 0, 128, 0, 512, 128, 1}}, 0,
       {0, 0, 0, 1, 512, 256, 1});
LAYOUT(volume, {0, 0, 0, 0, 128, 128, 64}, CUDA_ARRAY3D_SPARSE,
       {{0, 32, 64, 16, 64, 32, 32}, {0, 0, 0, 0, 32, 64, 16}}, 0,
       {0, 0, 32, 16, 128, 32, 32});
LAYOUT(pyramid, {4, 0, 0, 0, 512, 512, 0}, CUDA_ARRAY3D_SPARSE,
       {{1, 0, 0, 0, 256, 256, 1}, {3, 0, 0, 0, 64, 64, 1}}, 1,
       {2, 0, 0, 0, 128, 128, 1});
LAYOUT(mipmapped, {5, 0, 0, 0, 512, 512, 2},
       CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_LAYERED,
       {{1, 0, 0, 0, 256, 256, 1}, {0, 256, 0, 1, 256, 128, 1},
        {3, 0, 0, 1, 64, 64, 1}, {4, 0, 0, 1, 32, 32, 1}}, 2,
       {1, 0, 0, 1, 256, 256, 1});
LAYOUT(deferred, {2, 0, 0, 0, 300, 202, 0}, CUDA_ARRAY3D_DEFERRED_MAPPING,
       {{0, 0, 0, 0, 300, 202, 1}, {1, 0, 0, 0, 150, 101, 1}});
/* clang-format on */

const test_layout_t *const test_layouts[] = {
        &test_flat,      &test_layered,  &test_volume, &test_pyramid,
        &test_mipmapped, &test_deferred, NULL,
};
