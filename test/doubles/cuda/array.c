/*
 * The double's arrays. Each level is plain memory, whatever has been mapped.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "double.h"

#define DOUBLE_LEVEL_MAX 16
#define DOUBLE_TILE      65536

struct CUarray_st {
    CUDA_ARRAY3D_DESCRIPTOR shape;
    size_t element;
    char *bytes;
    int is_level;
};

struct CUmipmappedArray_st {
    unsigned count;
    CUarray levels[DOUBLE_LEVEL_MAX];
};

static size_t double_at_least_one(size_t value)
{
    return (value > 0) ? value : 1;
}

static size_t double_array_size(CUarray array)
{
    return array->element * array->shape.Width * array->shape.Height *
           double_at_least_one(array->shape.Depth);
}

static int double_is_3d(const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return (shape->Depth > 0) && !(shape->Flags & CUDA_ARRAY3D_LAYERED);
}

CUresult cuArray3DCreate(CUarray *array_p, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    CUarray array;

    /* The tile extents below are those of 32-bit elements. */
    DOUBLE_NEED((shape->NumChannels == 1) &&
                        (shape->Format == CU_AD_FORMAT_UNSIGNED_INT32),
                NOT_SUPPORTED);
    array        = malloc(sizeof(*array));
    *array       = (struct CUarray_st){*shape, sizeof(uint32_t)};
    array->bytes = mmap(NULL, double_array_size(array), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *array_p     = array;
    return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray array)
{
    munmap(array->bytes, double_array_size(array));
    free(array);
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *mipmap_p,
                                const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned count)
{
    CUmipmappedArray mipmap       = calloc(1, sizeof(*mipmap));
    CUDA_ARRAY3D_DESCRIPTOR level = *shape;

    for (; mipmap->count < count; ++mipmap->count) {
        if (cuArray3DCreate(&mipmap->levels[mipmap->count], &level) !=
            CUDA_SUCCESS) {
            abort();
        }

        mipmap->levels[mipmap->count]->is_level = 1;
        level.Width  = double_at_least_one(level.Width / 2);
        level.Height = double_at_least_one(level.Height / 2);
        if (double_is_3d(shape)) {
            level.Depth = double_at_least_one(level.Depth / 2);
        }
    }

    *mipmap_p = mipmap;
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray mipmap)
{
    while (mipmap->count > 0) {
        cuArrayDestroy(mipmap->levels[--mipmap->count]);
    }

    free(mipmap);
    return CUDA_SUCCESS;
}

CUresult cuMipmappedArrayGetLevel(CUarray *array_p, CUmipmappedArray mipmap,
                                  unsigned level)
{
    DOUBLE_VALID(level < mipmap->count);
    *array_p = mipmap->levels[level];
    return CUDA_SUCCESS;
}

CUresult cuArray3DGetDescriptor(CUDA_ARRAY3D_DESCRIPTOR *shape, CUarray array)
{
    *shape = array->shape;
    return CUDA_SUCCESS;
}

CUresult cuArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES *properties,
                                    CUarray array)
{
    int is_3d = double_is_3d(&array->shape);

    DOUBLE_VALID(array->shape.Flags & CUDA_ARRAY3D_SPARSE);
    *properties = (CUDA_ARRAY_SPARSE_PROPERTIES){
            .tileExtent = {is_3d ? 32 : 128, is_3d ? 32 : 128, is_3d ? 16 : 1},
    };
    return CUDA_SUCCESS;
}

CUresult
cuMipmappedArrayGetSparseProperties(CUDA_ARRAY_SPARSE_PROPERTIES *properties,
                                    CUmipmappedArray mipmap)
{
    CUresult result = cuArrayGetSparseProperties(properties, mipmap->levels[0]);
    const CUDA_ARRAY3D_DESCRIPTOR *shape;
    unsigned level;

    for (level = 0; (result == CUDA_SUCCESS) && (level < mipmap->count);
         ++level) {
        shape = &mipmap->levels[level]->shape;
        if ((shape->Width < properties->tileExtent.width) ||
            (shape->Height < properties->tileExtent.height) ||
            (double_at_least_one(shape->Depth) <
             properties->tileExtent.depth)) {
            properties->miptailSize = DOUBLE_TILE;
            break;
        }
    }

    properties->miptailFirstLevel = level;
    return result;
}

DOUBLE_NOTHING(cuMemMapArrayAsync, CUarrayMapInfo *list, unsigned count,
               CUstream stream)

/* One end of a copy. */
typedef struct {
    CUmemorytype type;
    CUarray array;
    const void *host;
    CUdeviceptr device;
    size_t x, y, z, pitch, height;
} double_end_t;

/* Turn an end into linear memory. False if the copy does not fit it. */
static int double_locate(double_end_t *end, const CUDA_MEMCPY3D *copy)
{
    CUarray array = end->array;

    if (end->type == CU_MEMORYTYPE_ARRAY) {
        end->device = (uintptr_t)array->bytes;
        end->pitch  = array->element * array->shape.Width;
        end->height = array->shape.Height;
        if ((((end->x | copy->WidthInBytes) % array->element) != 0) ||
            ((end->z + copy->Depth) >
             double_at_least_one(array->shape.Depth))) {
            return 0;
        }

        /* Driver 580 finds a level's layers only for a copy with the host. */
        if (array->is_level && (array->shape.Flags & CUDA_ARRAY3D_LAYERED) &&
            (copy->srcMemoryType != CU_MEMORYTYPE_HOST) &&
            (copy->dstMemoryType != CU_MEMORYTYPE_HOST)) {
            end->z = 0;
        }
    } else if (end->type == CU_MEMORYTYPE_HOST) {
        end->device = (uintptr_t)end->host;
    }

    return ((end->x + copy->WidthInBytes) <= end->pitch) &&
           ((end->y + copy->Height) <= end->height);
}

static CUdeviceptr double_row(const double_end_t *end, size_t y, size_t z)
{
    return end->device + end->x +
           (end->pitch * (end->y + y + (end->height * (end->z + z))));
}

CUresult cuMemcpy3D(const CUDA_MEMCPY3D *copy)
{
    double_end_t dst = {copy->dstMemoryType, copy->dstArray,
                        copy->dstHost,       copy->dstDevice,
                        copy->dstXInBytes,   copy->dstY,
                        copy->dstZ,          copy->dstPitch,
                        copy->dstHeight};
    double_end_t src = {copy->srcMemoryType, copy->srcArray,
                        copy->srcHost,       copy->srcDevice,
                        copy->srcXInBytes,   copy->srcY,
                        copy->srcZ,          copy->srcPitch,
                        copy->srcHeight};
    CUresult result  = CUDA_SUCCESS;
    size_t row, y, z;

    DOUBLE_ENTER();
    DOUBLE_VALID(double_locate(&dst, copy) && double_locate(&src, copy));
    for (row = 0; (row < (copy->Height * copy->Depth)) && !result; ++row) {
        y      = row % copy->Height;
        z      = row / copy->Height;
        result = double_copy(double_row(&dst, y, z), double_row(&src, y, z),
                             copy->WidthInBytes);
    }

    return result;
}

CUresult cuMemcpy3DAsync(const CUDA_MEMCPY3D *copy, CUstream stream)
{
    return cuMemcpy3D(copy);
}
