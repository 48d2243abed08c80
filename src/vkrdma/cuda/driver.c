/*
 * The tables through which the lower layers reach CUDA.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "cuda/detect.h"
#include "cuda/host.h"
#include "cuda/memory.h"
#include "cuda/nic.h"
#include "cuda/pointer.h"
#include "cuda/selftest.h"
#include "cuda/stream.h"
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

static const vkrdma_engine_ops_t vkrdma_cuda_engine = {
        .counter       = VKRDMA_COUNTER_STREAM,
        .cost          = vkrdma_cuda_cost,
        .attach        = vkrdma_cuda_attach,
        .detach        = vkrdma_cuda_detach,
        .can_cross     = vkrdma_cuda_can_cross,
        .alloc_bounce  = vkrdma_cuda_alloc_bounce,
        .pin           = vkrdma_cuda_pin,
        .channel_open  = vkrdma_cuda_channel_open,
        .channel_close = vkrdma_cuda_channel_close,
        .enqueue       = vkrdma_cuda_enqueue,
        .progress      = vkrdma_cuda_progress};

VKRDMA_DRIVER_REGISTER(VKRDMA_DRIVER_CUDA, &vkrdma_cuda_driver)
VKRDMA_ENGINE_REGISTER(VKRDMA_ENGINE_STREAM, &vkrdma_cuda_engine)
