/*
 * Checking and launching reductions. The driver refuses a copy of memory that
 * is out of reach, but a kernel's fault ends the application's context.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/reduce.h"

#include "cuda/memory.h"
#include "cuda/module.h"
#include "cuda/ptx.h"

#define VKRDMA_CUDA_BLOCK_THREADS 256

/* Many times what a GPU runs at once. Beyond it, each thread takes more. */
#define VKRDMA_CUDA_GRID_MAX 16384

#define VKRDMA_CUDA_READ  CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ
#define VKRDMA_CUDA_WRITE CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE

/* Ask the driver, since cuMemSetAccess may have been called at any time. */
static int vkrdma_cuda_context_may(CUdeviceptr pointer, unsigned access)
{
    static CUpointer_attribute names[] = {CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                          CU_POINTER_ATTRIBUTE_ACCESS_FLAGS};
    CUdeviceptr here                   = 0;
    unsigned long long flags           = 0;
    void *outputs[]                    = {&here, &flags};

    return (VKRDMA_CUDA_TRY(cuPointerGetAttributes,
                            ucs_static_array_size(names), names, outputs,
                            pointer) == UCS_OK) &&
           (here == pointer) && ((flags & access) == access);
}

static int vkrdma_cuda_kernel_reaches(vkrdma_block_t *block,
                                      vkrdma_cuda_view_t *view, size_t offset,
                                      unsigned access,
                                      const vkrdma_cuda_device_t *device)
{
    const vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(block);

    /* Another context has addresses of its own, even on the same GPU. */
    if ((memory != NULL) && (memory->attr.context != NULL) &&
        (memory->attr.context != view->device->primary)) {
        return 0;
    }

    if (view->device != device) {
        return vkrdma_cuda_view_admit(block, view, device) &&
               vkrdma_cuda_context_may(view->pointer + offset, access);
    }

    return (memory == NULL) || (block->kind != VKRDMA_KIND_CUDA_VMM) ||
           vkrdma_cuda_context_may(view->pointer + offset, access);
}

static int vkrdma_cuda_span_admit(const vkrdma_span_t *span, unsigned access,
                                  const vkrdma_cuda_device_t *device,
                                  unsigned long long epoch)
{
    vkrdma_cuda_view_t *view;

    return (vkrdma_block_view(span->block, VKRDMA_ENGINE_STREAM,
                              (void **)&view) == UCS_OK) &&
           vkrdma_cuda_view_is_live(view, device, epoch) &&
           ((view->pointer % VKRDMA_ELEMENT_MAX) == 0) &&
           vkrdma_cuda_kernel_reaches(span->block, view, span->offset, access,
                                      device);
}

int vkrdma_cuda_reduce_admit(const vkrdma_op_t *op,
                             vkrdma_cuda_device_t *device,
                             unsigned long long epoch)
{
    if (!vkrdma_cuda_span_admit(&op->dst, VKRDMA_CUDA_WRITE, device, epoch) ||
        !vkrdma_cuda_span_admit(&op->src, VKRDMA_CUDA_READ, device, epoch) ||
        !vkrdma_cuda_span_admit(&op->other, VKRDMA_CUDA_READ, device, epoch)) {
        return 0;
    }

    if (vkrdma_cuda_module_find(device, epoch, op->arith) == NULL) {
        vkrdma_cuda_module_load(device, op->arith);
    }

    return vkrdma_cuda_module_find(device, epoch, op->arith) != NULL;
}

static CUdeviceptr vkrdma_cuda_pointer_at(const void *view, size_t offset)
{
    return ((const vkrdma_cuda_view_t *)view)->pointer + offset;
}

static ucs_status_t vkrdma_cuda_launch(CUfunction function,
                                       const vkrdma_move_t *move,
                                       CUstream stream)
{
    const size_t size = vkrdma_arith_size(move->arith);
    CUdeviceptr dst = vkrdma_cuda_pointer_at(move->dst_view, move->dst_offset);
    CUdeviceptr a   = vkrdma_cuda_pointer_at(move->src_view, move->src_offset);
    CUdeviceptr b   = vkrdma_cuda_pointer_at(move->other_view,
                                             move->other_offset);
    uint64_t head   = -dst % VKRDMA_CUDA_PTX_VECTOR;
    uint64_t body   = 0, rest, threads;
    void *params[]  = {&dst, &a, &b, &head, &body, &rest};

    if (((((dst ^ a) | (dst ^ b)) % VKRDMA_CUDA_PTX_VECTOR) == 0) &&
        ((head % size) == 0) && (head < move->length)) {
        body = vkrdma_align_down(move->length - head, VKRDMA_CUDA_PTX_VECTOR);
    } else {
        head = 0;
    }

    rest    = move->length - body;
    threads = ucs_max(body / VKRDMA_CUDA_PTX_VECTOR, rest / size);
    return VKRDMA_CUDA_CALL(
            cuLaunchKernel, function,
            ucs_min(((threads - 1) / VKRDMA_CUDA_BLOCK_THREADS) + 1,
                    (uint64_t)VKRDMA_CUDA_GRID_MAX),
            1, 1, VKRDMA_CUDA_BLOCK_THREADS, 1, 1, 0, stream, params, NULL);
}

ucs_status_t vkrdma_cuda_reduce_start(const vkrdma_move_t *move,
                                      const vkrdma_cuda_device_t *device,
                                      unsigned long long epoch, CUstream stream)
{
    CUfunction function = vkrdma_cuda_module_find(device, epoch, move->arith);

    /* The move has waited for progress since it was admitted. */
    if ((function == NULL) ||
        !vkrdma_cuda_kernel_reaches(move->dst, move->dst_view, move->dst_offset,
                                    VKRDMA_CUDA_WRITE, device) ||
        !vkrdma_cuda_kernel_reaches(move->src, move->src_view, move->src_offset,
                                    VKRDMA_CUDA_READ, device) ||
        !vkrdma_cuda_kernel_reaches(move->other, move->other_view,
                                    move->other_offset, VKRDMA_CUDA_READ,
                                    device)) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "a reduction lost its memory before it began: reset "
                           "the device or call cuMemSetAccess only after it "
                           "has ended");
    }

    return vkrdma_cuda_launch(function, move, stream);
}
