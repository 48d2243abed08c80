/*
 * Lending regions to the application as CUDA pointers.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/view.h"
#include "mem/region.h"

#include <stdlib.h>

typedef struct vkrdma_cuda_loan {
    CUdeviceptr pointer;
    vkrdma_region_t *region;
    ucs_list_link_t link;
} vkrdma_cuda_loan_t;

static vkrdma_lock_t vkrdma_cuda_loan_lock = VKRDMA_LOCK(LEAF);
static UCS_LIST_HEAD(vkrdma_cuda_loans);

static ucs_status_t vkrdma_cuda_lend(vkrdma_region_t *region, void *address,
                                     CUdeviceptr *pointer_p, int *device_p)
{
    vkrdma_block_t *block = region->block;
    vkrdma_cuda_view_t *view;
    vkrdma_cuda_loan_t *loan;
    ucs_status_t status;

    if (block->kind == VKRDMA_KIND_CUDA_ARRAY) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "%p stands for an array's tiles, which have no "
                           "pointer: copy them with vkrdma_memcpy()",
                           address);
    }

    status = vkrdma_block_view(block, VKRDMA_ENGINE_STREAM, (void **)&view);
    if (status != UCS_OK) {
        return vkrdma_fail(status,
                           "CUDA cannot open %p on %s (%s): it needs memory "
                           "with an opaque fd, on a GPU that it drives, and "
                           "\"stream\" in UCX_VK_RDMA_ENGINES",
                           address, block->gpu->name,
                           ucs_status_string(status));
    }

    loan = malloc(sizeof(*loan));
    if (loan == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY,
                           "out of host memory to open %p in CUDA", address);
    }

    loan->pointer = view->pointer + vkrdma_region_offset(region, address);
    loan->region  = vkrdma_region_hold(region);
    *pointer_p    = loan->pointer;
    if (device_p != NULL) {
        *device_p = view->device->ordinal;
    }

    vkrdma_lock(&vkrdma_cuda_loan_lock);
    ucs_list_add_head(&vkrdma_cuda_loans, &loan->link);
    vkrdma_unlock(&vkrdma_cuda_loan_lock);
    return UCS_OK;
}

ucs_status_t vkrdma_cuda_open(void *address, size_t length,
                              CUdeviceptr *pointer_p, int *device_p)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    VKRDMA_CHECK_ARG(address);
    VKRDMA_CHECK_ARG(length);
    VKRDMA_CHECK_ARG(pointer_p);
    status = vkrdma_cuda_start(__func__);
    if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_region_get_range(address, length, &region, &end);
    if (status == UCS_ERR_NO_ELEM) {
        return vkrdma_fail(UCS_ERR_UNSUPPORTED,
                           "%s: %p is host memory: pass an address from "
                           "vkrdma_alloc() or from a register call",
                           __func__, address);
    } else if (status != UCS_OK) {
        return status;
    }

    status = vkrdma_cuda_lend(region, address, pointer_p, device_p);
    vkrdma_region_put(region);
    return status;
}

ucs_status_t vkrdma_cuda_close(CUdeviceptr pointer)
{
    vkrdma_cuda_loan_t *loan;

    vkrdma_lock(&vkrdma_cuda_loan_lock);
    ucs_list_for_each (loan, &vkrdma_cuda_loans, link) {
        if (loan->pointer == pointer) {
            ucs_list_del(&loan->link);
            vkrdma_unlock(&vkrdma_cuda_loan_lock);
            vkrdma_region_put(loan->region);
            free(loan);
            return UCS_OK;
        }
    }

    vkrdma_unlock(&vkrdma_cuda_loan_lock);
    return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                       "%s: 0x%llx is not open: pass a pointer from "
                       "vkrdma_cuda_open(), once",
                       __func__, pointer);
}
