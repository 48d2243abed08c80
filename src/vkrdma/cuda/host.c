/*
 * Blocks of host memory for the stream engine.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/host.h"

#include "cuda/pointer.h"
#include "cuda/view.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* From here the driver stages pageable memory faster than a bounce buffer. */
#define VKRDMA_CUDA_PAGEABLE_MIN (128 * UCS_KBYTE)

typedef struct vkrdma_cuda_host {
    vkrdma_cuda_block_t super;
    unsigned long long epoch; /* In which we locked it; 0 if it is not ours */
    int mapped;               /* By us */
} vkrdma_cuda_host_t;

static void vkrdma_cuda_host_destroy(vkrdma_block_t *block)
{
    vkrdma_cuda_host_t *host = (vkrdma_cuda_host_t *)block;
    vkrdma_cuda_scope_t scope;

    if ((host->epoch != 0) &&
        vkrdma_cuda_reenter(host->super.view.device, host->epoch, &scope)) {
        VKRDMA_CUDA_TRY(cuMemHostUnregister, block->host);
        vkrdma_cuda_leave(&scope);
    }
    if (host->mapped) {
        munmap(block->host, block->size);
    }

    free(host);
}

static ucs_status_t vkrdma_cuda_host_create(vkrdma_cuda_device_t *device,
                                            void *address, size_t size,
                                            unsigned long long epoch,
                                            vkrdma_block_t **block_p)
{
    static const vkrdma_block_ops_t ops = {.destroy = vkrdma_cuda_host_destroy};
    vkrdma_cuda_host_t *host            = calloc(1, sizeof(*host));

    if (host == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    vkrdma_cuda_block_init(&host->super, &ops, device, VKRDMA_KIND_HOST,
                           (uintptr_t)address, size);
    host->super.super.host = address;
    host->epoch            = epoch;
    *block_p               = &host->super.super;
    return UCS_OK;
}

ucs_status_t vkrdma_cuda_lock_host(vkrdma_gpu_t *gpu, void *address,
                                   size_t length, vkrdma_block_t **block_p)
{
    vkrdma_cuda_device_t *device = vkrdma_cuda_device_of(gpu);
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    if ((device == NULL) || (vkrdma_cuda_enter(device, &scope) != UCS_OK)) {
        return UCS_ERR_NO_DEVICE;
    }

    status = VKRDMA_CUDA_TRY(cuMemHostRegister, address, length,
                             CU_MEMHOSTREGISTER_PORTABLE);
    if (status == UCS_OK) {
        status = vkrdma_cuda_host_create(device, address, length, scope.epoch,
                                         block_p);
        if (status != UCS_OK) {
            VKRDMA_CUDA_TRY(cuMemHostUnregister, address);
        }
    }

    vkrdma_cuda_leave(&scope);
    return status;
}

/* Not cuMemHostAlloc, whose memory a cudaDeviceReset() would unmap under us. */
ucs_status_t vkrdma_cuda_alloc_bounce(vkrdma_gpu_t *gpu, size_t size,
                                      vkrdma_block_t **block_p)
{
    void *address       = mmap(NULL, size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucs_status_t status = UCS_ERR_NO_MEMORY;

    if (address != MAP_FAILED) {
        madvise(address, size, MADV_HUGEPAGE);
        madvise(address, size, MADV_DONTFORK);
        status = vkrdma_cuda_lock_host(gpu, address, size, block_p);
        if (status == UCS_OK) {
            ((vkrdma_cuda_host_t *)*block_p)->mapped = 1;
            return UCS_OK;
        }
        munmap(address, size);
    }

    if (status == UCS_ERR_NO_DEVICE) {
        return vkrdma_cuda_no_context(gpu);
    }
    return vkrdma_fail(status,
                       "cannot page-lock a buffer of %zu bytes: %s; "
                       "lower UCX_VK_RDMA_BOUNCE_SIZE",
                       size, ucs_status_string(status));
}

static int vkrdma_cuda_copies_in_place(CUdeviceptr pointer, size_t length)
{
    vkrdma_cuda_attr_t attr;

    vkrdma_cuda_classify(pointer, &attr);
    if (attr.kind != VKRDMA_KIND_CUDA_PINNED) {
        return length >= VKRDMA_CUDA_PAGEABLE_MIN;
    }

    /* The range has been rounded out to pages; the allocation may not be. */
    return (pointer + length) <=
           vkrdma_align_up(attr.range_start + attr.range_size,
                           sysconf(_SC_PAGESIZE));
}

/* It locks nothing: the application's own cuMemHostRegister of those pages, and
 * its copies across their edge, would then fail. */
ucs_status_t vkrdma_cuda_pin(vkrdma_gpu_t *gpu, void *address, size_t length,
                             vkrdma_block_t **block_p)
{
    vkrdma_cuda_device_t *device = vkrdma_cuda_device_of(gpu);

    if ((device == NULL) ||
        !vkrdma_cuda_copies_in_place((uintptr_t)address, length)) {
        return UCS_ERR_UNSUPPORTED;
    }

    return vkrdma_cuda_host_create(device, address, length, 0, block_p);
}
