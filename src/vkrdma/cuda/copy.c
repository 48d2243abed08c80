/*
 * The choice of copy call for linear memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/copy.h"

#include "cuda/memory.h"

/* The driver sends shorter linear copies from the host through the compute
 * engine, which waits for its turn on a shared GPU. It gives any copy of two
 * rows to a copy engine, which does not wait. */
#define VKRDMA_CUDA_INLINE_MAX (64 * UCS_KBYTE)

/* The driver's limit on a pitch. */
#define VKRDMA_CUDA_PITCH_MAX INT32_MAX

static ucs_status_t
vkrdma_cuda_side_check(vkrdma_block_t *block, const vkrdma_cuda_view_t *view,
                       unsigned access, const vkrdma_cuda_device_t *device,
                       unsigned long long epoch)
{
    const vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(block);

    if (!vkrdma_cuda_view_is_live(view, device, epoch)) {
        return vkrdma_fail(UCS_ERR_IO_ERROR,
                           "memory that CUDA had imported is gone, by a reset "
                           "of the device or a free by its owner: do those "
                           "after the last transfer");
    }

    /* A move waits for progress, and nothing holds the application's memory. */
    if ((memory != NULL) && !memory->owned &&
        !vkrdma_cuda_memory_is_live(memory)) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "CUDA memory 0x%llx was freed before its copy "
                           "began: keep it until its transfers have ended",
                           memory->pointer);
    }

    if ((memory != NULL) && (memory->attr.kind == VKRDMA_KIND_CUDA_VMM) &&
        ((memory->attr.access_flags & access) != access)) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "the GPU may not %s CUDA memory 0x%llx: allow it "
                           "with cuMemSetAccess",
                           (access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ) ?
                                   "read" :
                                   "write",
                           memory->pointer);
    }

    return UCS_OK;
}

ucs_status_t vkrdma_cuda_move_check(const vkrdma_move_t *move,
                                    const vkrdma_cuda_device_t *device,
                                    unsigned long long epoch)
{
    ucs_status_t status;

    status = vkrdma_cuda_side_check(move->src, move->src_view,
                                    CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ,
                                    device, epoch);
    if ((status == UCS_OK) && (move->type == VKRDMA_OP_REDUCE)) {
        status = vkrdma_cuda_side_check(move->other, move->other_view,
                                        CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ,
                                        device, epoch);
    }
    if (status != UCS_OK) {
        return status;
    }

    return vkrdma_cuda_side_check(move->dst, move->dst_view,
                                  CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE,
                                  device, epoch);
}

int vkrdma_cuda_move_admit(const vkrdma_move_t *move,
                           const vkrdma_cuda_device_t *device)
{
    vkrdma_cuda_view_t *dst = move->dst_view;
    vkrdma_cuda_view_t *src = move->src_view;

    return ((dst->device == device) ||
            vkrdma_cuda_view_admit(move->dst, dst, device)) &&
           ((src->device == device) ||
            vkrdma_cuda_view_admit(move->src, src, device));
}

static vkrdma_cuda_side_t vkrdma_cuda_side(const vkrdma_block_t *block,
                                           const vkrdma_cuda_view_t *view,
                                           size_t offset, size_t length)
{
    return (vkrdma_cuda_side_t){.pointer = view->pointer + offset,
                                .pitch   = length,
                                .type    = (block->host != NULL) ?
                                                   CU_MEMORYTYPE_HOST :
                                                   CU_MEMORYTYPE_DEVICE};
}

void vkrdma_cuda_copy_init(vkrdma_cuda_copy_t *copy, const vkrdma_move_t *move)
{
    copy->dst    = vkrdma_cuda_side(move->dst, move->dst_view, move->dst_offset,
                                    move->length);
    copy->src    = vkrdma_cuda_side(move->src, move->src_view, move->src_offset,
                                    move->length);
    copy->width  = move->length;
    copy->height = 1;
}

int vkrdma_cuda_copy_extend(vkrdma_cuda_copy_t *copy,
                            const vkrdma_move_t *first,
                            const vkrdma_move_t *next)
{
    size_t dst_step = next->dst_offset - first->dst_offset;
    size_t src_step = next->src_offset - first->src_offset;

    if ((next->dst != first->dst) || (next->src != first->src) ||
        (next->length != copy->width) || (next->type != VKRDMA_OP_COPY) ||
        next->follows) {
        return 0;
    }

    if (copy->height == 1) {
        if ((ucs_min(dst_step, src_step) < copy->width) ||
            (ucs_max(dst_step, src_step) > VKRDMA_CUDA_PITCH_MAX)) {
            return 0;
        }

        copy->dst.pitch = dst_step;
        copy->src.pitch = src_step;
    } else if ((dst_step != (copy->height * copy->dst.pitch)) ||
               (src_step != (copy->height * copy->src.pitch))) {
        return 0;
    }

    ++copy->height;
    return 1;
}

static int vkrdma_cuda_try_rows(const vkrdma_cuda_copy_t *copy, CUstream stream)
{
    CUDA_MEMCPY2D rows = {.srcMemoryType = copy->src.type,
                          .srcHost       = (const void *)copy->src.pointer,
                          .srcDevice     = copy->src.pointer,
                          .srcPitch      = copy->src.pitch,
                          .dstMemoryType = copy->dst.type,
                          .dstHost       = (void *)copy->dst.pointer,
                          .dstDevice     = copy->dst.pointer,
                          .dstPitch      = copy->dst.pitch,
                          .WidthInBytes  = copy->width,
                          .Height        = copy->height};

    return VKRDMA_CUDA_TRY(cuMemcpy2DAsync, &rows, stream) == UCS_OK;
}

/* Copy an even number of one row's bytes as two rows. */
static int vkrdma_cuda_try_halves(const vkrdma_cuda_copy_t *copy, size_t offset,
                                  size_t length, CUstream stream)
{
    vkrdma_cuda_copy_t halves = {.dst = {copy->dst.pointer + offset, length / 2,
                                         copy->dst.type},
                                 .src = {copy->src.pointer + offset, length / 2,
                                         copy->src.type},
                                 .width  = length / 2,
                                 .height = 2};

    return vkrdma_cuda_try_rows(&halves, stream);
}

/* Use the two-dimensional call where it is the faster one. */
static int vkrdma_cuda_try_2d(const vkrdma_cuda_copy_t *copy, CUstream stream)
{
    size_t width = copy->width;

    if (copy->height > 1) {
        return vkrdma_cuda_try_rows(copy, stream);
    }

    return (copy->src.type == CU_MEMORYTYPE_HOST) && (width > 1) &&
           (width <= VKRDMA_CUDA_INLINE_MAX) &&
           vkrdma_cuda_try_halves(copy, 0, width, stream) &&
           (((width % 2) == 0) ||
            vkrdma_cuda_try_halves(copy, width - 2, 2, stream));
}

ucs_status_t
vkrdma_cuda_copy_start(const vkrdma_cuda_copy_t *copy, CUstream stream)
{
    ucs_status_t status = UCS_OK;
    size_t row;

    /* The driver is free to refuse a pitch that it did not choose. */
    if (vkrdma_cuda_try_2d(copy, stream)) {
        return UCS_OK;
    }

    for (row = 0; (row < copy->height) && (status == UCS_OK); ++row) {
        status = VKRDMA_CUDA_CALL(cuMemcpyAsync,
                                  copy->dst.pointer + (row * copy->dst.pitch),
                                  copy->src.pointer + (row * copy->src.pitch),
                                  copy->width, stream);
    }

    return status;
}

ucs_status_t vkrdma_cuda_copy_start_peer(const vkrdma_cuda_copy_t *copy,
                                         const vkrdma_move_t *first,
                                         CUstream stream)
{
    const vkrdma_cuda_view_t *dst = first->dst_view;
    const vkrdma_cuda_view_t *src = first->src_view;
    ucs_status_t status           = UCS_OK;
    size_t row;

    for (row = 0; (row < copy->height) && (status == UCS_OK); ++row) {
        status = VKRDMA_CUDA_CALL(cuMemcpyPeerAsync,
                                  copy->dst.pointer + (row * copy->dst.pitch),
                                  dst->device->primary,
                                  copy->src.pointer + (row * copy->src.pitch),
                                  src->device->primary, copy->width, stream);
    }

    return status;
}

ucs_status_t vkrdma_cuda_copy_start_via(const vkrdma_cuda_copy_t *copy,
                                        void *host, CUstream stream)
{
    vkrdma_cuda_side_t middle = {(uintptr_t)host, copy->width,
                                 CU_MEMORYTYPE_HOST};
    vkrdma_cuda_copy_t down   = {middle, copy->src, copy->width, copy->height};
    vkrdma_cuda_copy_t up     = {copy->dst, middle, copy->width, copy->height};
    ucs_status_t status       = vkrdma_cuda_copy_start(&down, stream);

    return (status == UCS_OK) ? vkrdma_cuda_copy_start(&up, stream) : status;
}
