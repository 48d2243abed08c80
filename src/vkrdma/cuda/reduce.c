/*
 * Checking and launching reductions.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/reduce.h"

#include "copy/view.h"
#include "cuda/module.h"
#include "cuda/ptx.h"

static vkrdma_cuda_source_t vkrdma_cuda_reducer(vkrdma_arith_t arith)
{
    return (vkrdma_cuda_source_t){(arith.type * VKRDMA_OPERATOR_LAST) +
                                          arith.operation,
                                  vkrdma_cuda_ptx, arith};
}

static int vkrdma_cuda_span_admit(const vkrdma_span_t *span, int writes,
                                  const vkrdma_cuda_device_t *device,
                                  unsigned long long epoch)
{
    vkrdma_cuda_view_t *view;

    return (vkrdma_block_view(span->block, VKRDMA_ENGINE_STREAM,
                              (void **)&view) == UCS_OK) &&
           vkrdma_cuda_view_is_live(view, device, epoch) &&
           ((view->pointer % VKRDMA_ELEMENT_MAX) == 0) &&
           vkrdma_cuda_kernel_reaches(span->block, view, span->offset, writes,
                                      device);
}

int vkrdma_cuda_reduce_admit(const vkrdma_op_t *op,
                             vkrdma_cuda_device_t *device,
                             unsigned long long epoch)
{
    const vkrdma_cuda_source_t source = vkrdma_cuda_reducer(op->arith);

    if (!vkrdma_cuda_span_admit(&op->dst, 1, device, epoch) ||
        !vkrdma_cuda_span_admit(&op->src, 0, device, epoch) ||
        !vkrdma_cuda_span_admit(&op->other, 0, device, epoch)) {
        return 0;
    }

    return vkrdma_cuda_module_get(device, epoch, &source) != NULL;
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
    return VKRDMA_CUDA_CALL(cuLaunchKernel, function, vkrdma_cuda_grid(threads),
                            1, 1, VKRDMA_CUDA_BLOCK_THREADS, 1, 1, 0, stream,
                            params, NULL);
}

ucs_status_t vkrdma_cuda_reduce_start(const vkrdma_move_t *move,
                                      const vkrdma_cuda_device_t *device,
                                      unsigned long long epoch, CUstream stream)
{
    const vkrdma_cuda_source_t source = vkrdma_cuda_reducer(move->arith);
    CUfunction function = vkrdma_cuda_module_find(device, epoch, &source);

    /* The move has waited for progress since it was admitted. */
    if ((function == NULL) ||
        !vkrdma_cuda_kernel_reaches(move->dst, move->dst_view, move->dst_offset,
                                    1, device) ||
        !vkrdma_cuda_kernel_reaches(move->src, move->src_view, move->src_offset,
                                    0, device) ||
        !vkrdma_cuda_kernel_reaches(move->other, move->other_view,
                                    move->other_offset, 0, device)) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "a reduction lost its memory before it began: reset "
                           "the device or call cuMemSetAccess only after it "
                           "has ended");
    }

    return vkrdma_cuda_launch(function, move, stream);
}
