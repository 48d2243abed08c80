/*
 * CUDA's table of driver operations.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/detect.h"
#include "cuda/host.h"
#include "cuda/memory.h"
#include "cuda/nic.h"
#include "cuda/pointer.h"
#include "mem/driver.h"

static const vkrdma_driver_t vkrdma_cuda_driver = {
        .is_present         = vkrdma_cuda_load,
        .list_gpus          = vkrdma_cuda_list_gpus,
        .alloc              = vkrdma_cuda_alloc,
        .alloc_scratch      = vkrdma_cuda_alloc_scratch,
        .detect             = vkrdma_cuda_detect,
        .host_kind          = vkrdma_cuda_host_kind,
        .lock_host          = vkrdma_cuda_lock_host,
        .has_context        = vkrdma_cuda_has_context,
        .export_dmabuf      = vkrdma_cuda_export_dmabuf,
        .export_pcie_dmabuf = vkrdma_cuda_export_pcie_dmabuf,
        .explain_no_address = vkrdma_cuda_explain_no_address,
        .flush_rdma_writes  = vkrdma_cuda_flush_rdma_writes};

VKRDMA_DRIVER_REGISTER(VKRDMA_DRIVER_CUDA, &vkrdma_cuda_driver)
