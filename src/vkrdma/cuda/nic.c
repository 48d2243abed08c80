/*
 * Exporting CUDA and Vulkan memory as dma-bufs, or saying why that fails; and
 * making a NIC's writes to it visible.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/nic.h"

#include "base/config.h"
#include "cuda/memory.h"
#include "cuda/pointer.h"
#include "cuda/selftest.h"

#include <fcntl.h>
#include <unistd.h>

/* CU_MEM_RANGE_FLAG_DMA_BUF_MAPPING_TYPE_PCIE, from CUDA 12.8. */
#define VKRDMA_CUDA_MAPPING_PCIE 1ull

static int vkrdma_cuda_is_compressible(CUdeviceptr pointer)
{
    CUmemAllocationProp properties = {0};
    CUmemGenericAllocationHandle handle;

    if (VKRDMA_CUDA_TRY(cuMemRetainAllocationHandle, &handle,
                        (void *)pointer) == UCS_OK) {
        VKRDMA_CUDA_TRY(cuMemGetAllocationPropertiesFromHandle, &properties,
                        handle);
        VKRDMA_CUDA_TRY(cuMemRelease, handle);
    }

    return properties.allocFlags.compressionType != 0;
}

static const char *
vkrdma_cuda_explain_export(const vkrdma_block_t *block, CUdeviceptr pointer)
{
    if (!vkrdma_cuda_is_compressible(pointer)) {
        return "cuMemGetHandleForAddressRange refuses the memory: keep all of "
               "the range mapped, and check the limit of open files and the "
               "free BAR1 space (nvidia-smi -q)";
    } else if (block->kind == VKRDMA_KIND_VULKAN) {
        return "the memory is compressible: make it a dedicated allocation "
               "(VkMemoryDedicatedAllocateInfo), or take a memory type that "
               "is both device-local and host-visible";
    }

    return "the memory is compressible: create it with "
           "allocFlags.compressionType = CU_MEM_ALLOCATION_COMP_NONE";
}

/* Export the pages that hold [start, end). In a scope. */
static int vkrdma_cuda_export_pages(CUdeviceptr start, CUdeviceptr end,
                                    unsigned long long flags, int *fd_p,
                                    CUdeviceptr *base_p)
{
    size_t page_size = sysconf(_SC_PAGESIZE);

    *base_p = vkrdma_align_down(start, page_size);
    return VKRDMA_CUDA_TRY(cuMemGetHandleForAddressRange, fd_p, *base_p,
                           vkrdma_align_up(end, page_size) - *base_p,
                           CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
                           flags) == UCS_OK;
}

/* Why a Vulkan block cannot be a VMM handle, as far as its description says. */
static const char *vkrdma_cuda_refuse_vulkan(const vkrdma_block_t *block)
{
    if ((block->handle.type != VKRDMA_HANDLE_VULKAN_FD) ||
        (block->handle.vulkan.fd_type != VKRDMA_HANDLE_VULKAN_OPAQUE_FD)) {
        return "CUDA imports only an opaque fd: allocate the memory with "
               "VkExportMemoryAllocateInfo (OPAQUE_FD)";
    } else if (!vkrdma_config.alias) {
        return "importing Vulkan memory as a CUDA handle is switched off: set "
               "UCX_VK_RDMA_ALIAS=y";
    } else if ((block->size % VKRDMA_CUDA_GRANULARITY) != 0) {
        return "CUDA maps only whole multiples of 2 MiB: round the "
               "allocation's size up to one";
    }

    return NULL;
}

static const char *vkrdma_cuda_refuse_kind(const vkrdma_block_t *block)
{
    switch (block->kind) {
    case VKRDMA_KIND_VULKAN:
        return vkrdma_cuda_refuse_vulkan(block);
    case VKRDMA_KIND_CUDA_MANAGED:
        return "managed memory migrates, so it has no dma-buf: use cuMemAlloc";
    case VKRDMA_KIND_CUDA_EXTERNAL:
        return "CUDA does not export memory from cuImportExternalMemory: "
               "register its fd with vkrdma_vk_register_fd() and send that "
               "address";
    case VKRDMA_KIND_CUDA_ARRAY:
        return "an array's tiles have no linear address: copy them to memory "
               "from cuMemAlloc with vkrdma_memcpy()";
    default:
        return NULL;
    }
}

static const char *
vkrdma_cuda_enter_vulkan(vkrdma_block_t *block, vkrdma_cuda_device_t *device,
                         vkrdma_cuda_scope_t *scope, CUdeviceptr *pointer_p)
{
    void *view;

    if (!vkrdma_cuda_alias_works(device)) {
        return "Vulkan memory failed the self-test as a CUDA handle: try "
               "another version of the driver";
    }

    if ((vkrdma_block_view(block, VKRDMA_ENGINE_STREAM, &view) != UCS_OK) ||
        (vkrdma_cuda_enter(device, scope) != UCS_OK)) {
        return "CUDA does not import the memory: allocate it from a "
               "device-local memory type";
    }

    if (vkrdma_cuda_view_alias(block, view, pointer_p) != UCS_OK) {
        vkrdma_cuda_leave(scope);
        return "cuMemMap refuses the memory: allocate it from a "
               "device-local memory type, in a multiple of 2 MiB";
    }

    return NULL;
}

/* Enter a scope in which a block has a pointer to export; or say why not. */
static const char *vkrdma_cuda_enter_export(vkrdma_block_t *block,
                                            vkrdma_cuda_scope_t *scope,
                                            CUdeviceptr *pointer_p)
{
    vkrdma_cuda_device_t *device = vkrdma_cuda_device_of(block->gpu);
    vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(block);
    const char *refusal;

    if (device == NULL) {
        return "CUDA does not drive this GPU: the route needs an NVIDIA GPU "
               "that CUDA_VISIBLE_DEVICES does not hide, and libcuda.so.1";
    }

    if (!vkrdma_cuda_device_attr(device,
                                 CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED)) {
        return "the driver exports no dma-buf from this GPU: that needs a "
               "data-centre or workstation GPU and the open kernel modules";
    }

    refusal = vkrdma_cuda_refuse_kind(block);
    if (refusal != NULL) {
        return refusal;
    } else if (memory == NULL) {
        return vkrdma_cuda_enter_vulkan(block, device, scope, pointer_p);
    }

    if (vkrdma_cuda_enter_owner(memory->attr.context, device->ordinal, scope) !=
        UCS_OK) {
        return "no CUDA context can be made on the GPU: check its free memory "
               "and its compute mode";
    }

    *pointer_p = memory->super.view.pointer;
    return NULL;
}

static const char *vkrdma_cuda_export(vkrdma_block_t *block, size_t offset,
                                      size_t length, unsigned long long flags,
                                      int *fd_p, size_t *fd_offset_p)
{
    CUdeviceptr pointer, base;
    vkrdma_cuda_scope_t scope;
    const char *refusal;
    int fd;

    refusal = vkrdma_cuda_enter_export(block, &scope, &pointer);
    if (refusal != NULL) {
        return refusal;
    }

    /* The driver refuses some interior ranges of a large pool allocation. */
    if (vkrdma_cuda_export_pages(pointer + offset, pointer + offset + length,
                                 flags, &fd, &base) ||
        ((block->kind == VKRDMA_KIND_CUDA_POOL) &&
         vkrdma_cuda_export_pages(pointer, pointer + block->size, flags, &fd,
                                  &base))) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        *fd_p        = fd;
        *fd_offset_p = pointer + offset - base;
    } else {
        refusal = vkrdma_cuda_explain_export(block, pointer);
    }

    vkrdma_cuda_leave(&scope);
    return refusal;
}

const char *vkrdma_cuda_export_dmabuf(vkrdma_block_t *block, size_t offset,
                                      size_t length, int *fd_p,
                                      size_t *fd_offset_p)
{
    return vkrdma_cuda_export(block, offset, length, 0, fd_p, fd_offset_p);
}

const char *vkrdma_cuda_export_pcie_dmabuf(vkrdma_block_t *block, size_t offset,
                                           size_t length, int *fd_p,
                                           size_t *fd_offset_p)
{
    return vkrdma_cuda_export(block, offset, length, VKRDMA_CUDA_MAPPING_PCIE,
                              fd_p, fd_offset_p);
}

const char *vkrdma_cuda_explain_no_address(vkrdma_block_t *block)
{
    const vkrdma_cuda_memory_t *memory = vkrdma_cuda_memory_of(block);

    if ((memory != NULL) && memory->attr.gpudirect_rdma) {
        return "the kernel module nvidia-peermem is not loaded: load it";
    }

    return "the memory is not capable of GPUDirect RDMA: use cuMemAlloc, or "
           "cuMemCreate with allocFlags.gpuDirectRDMACapable";
}

/* Without CUDA's copies between two GPUs, each reads only its own memory. */
static CUflushGPUDirectRDMAWritesScope
vkrdma_cuda_flush_scope(const vkrdma_block_t *src, const vkrdma_block_t *dst)
{
    return ((dst != NULL) && (dst->gpu != src->gpu) &&
            vkrdma_cuda_can_cross(dst->gpu, src->gpu)) ?
                   CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_ALL_DEVICES :
                   CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TO_OWNER;
}

ucs_status_t vkrdma_cuda_flush_rdma_writes(const vkrdma_block_t *src,
                                           const vkrdma_block_t *dst)
{
    vkrdma_cuda_device_t *device = vkrdma_cuda_device_of(src->gpu);
    CUflushGPUDirectRDMAWritesScope readers;
    vkrdma_cuda_scope_t scope;
    ucs_status_t status;

    /* Where the host cannot flush, the next submission is what orders them. */
    if ((device == NULL) || !device->flushes_rdma_writes) {
        return UCS_OK;
    }

    /* The values of orderings and of scopes are made to be compared. */
    readers = vkrdma_cuda_flush_scope(src, dst);
    if (device->rdma_writes_ordering >= (int)readers) {
        return UCS_OK;
    }

    /* The same holds for a peer's GPU that gives this process no context. */
    if (vkrdma_cuda_enter(device, &scope) != UCS_OK) {
        return src->imported ? UCS_OK : vkrdma_cuda_no_context(src->gpu);
    }

    status = VKRDMA_CUDA_CALL(
            cuFlushGPUDirectRDMAWrites,
            CU_FLUSH_GPU_DIRECT_RDMA_WRITES_TARGET_CURRENT_CTX, readers);
    vkrdma_cuda_leave(&scope);
    return status;
}
