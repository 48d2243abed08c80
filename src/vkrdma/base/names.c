/*
 * The names of the public enumerations, and the version.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/base.h"

static const char *vkrdma_kind_names[] = {
        [VKRDMA_KIND_HOST]          = "host",
        [VKRDMA_KIND_VULKAN]        = "vulkan",
        [VKRDMA_KIND_CUDA_MALLOC]   = "cuda-malloc",
        [VKRDMA_KIND_CUDA_POOL]     = "cuda-pool",
        [VKRDMA_KIND_CUDA_VMM]      = "cuda-vmm",
        [VKRDMA_KIND_CUDA_MANAGED]  = "cuda-managed",
        [VKRDMA_KIND_CUDA_PINNED]   = "cuda-pinned",
        [VKRDMA_KIND_CUDA_EXTERNAL] = "cuda-external",
        [VKRDMA_KIND_CUDA_ARRAY]    = "cuda-array",
};

const char *vkrdma_route_names[] = {
        [VKRDMA_ROUTE_CUDA_DMABUF]   = "cuda-dmabuf",
        [VKRDMA_ROUTE_VULKAN_DMABUF] = "vulkan-dmabuf",
        [VKRDMA_ROUTE_RDMA_ADDRESS]  = "rdma-address",
        [VKRDMA_ROUTE_STAGED]        = "staged",
        [VKRDMA_ROUTE_LAST]          = NULL,
};

static const char *vkrdma_peer_route_names[] = {
        [VKRDMA_PEER_ROUTE_STAGED]    = "staged",
        [VKRDMA_PEER_ROUTE_FD]        = "fd",
        [VKRDMA_PEER_ROUTE_CUDA_IPC]  = "cuda-ipc",
        [VKRDMA_PEER_ROUTE_CUDA_POOL] = "cuda-pool",
};

const char *vkrdma_engine_names[] = {
        [VKRDMA_ENGINE_WINDOW] = "window", [VKRDMA_ENGINE_QUEUE] = "queue",
        [VKRDMA_ENGINE_STREAM] = "stream", [VKRDMA_ENGINE_NIC] = "nic",
        [VKRDMA_ENGINE_SHADER] = "shader", [VKRDMA_ENGINE_LAST] = NULL,
};

static const char *vkrdma_counter_names[] = {
        [VKRDMA_COUNTER_WINDOW]        = "window",
        [VKRDMA_COUNTER_QUEUE]         = "queue",
        [VKRDMA_COUNTER_STREAM]        = "stream",
        [VKRDMA_COUNTER_NIC]           = "nic",
        [VKRDMA_COUNTER_BOUNCE]        = "bounce",
        [VKRDMA_COUNTER_STAGED]        = "staged",
        [VKRDMA_COUNTER_PEER]          = "peer",
        [VKRDMA_COUNTER_IMPORT]        = "import",
        [VKRDMA_COUNTER_CUDA_DMABUF]   = "cuda-dmabuf",
        [VKRDMA_COUNTER_VULKAN_DMABUF] = "vulkan-dmabuf",
        [VKRDMA_COUNTER_RDMA_ADDRESS]  = "rdma-address",
        [VKRDMA_COUNTER_SHADER]        = "shader",
        [VKRDMA_COUNTER_REDUCE]        = "reduce",
        [VKRDMA_COUNTER_HOST_REDUCE]   = "host-reduce",
};

static const char *
vkrdma_name(const char *const *names, unsigned count, unsigned value)
{
    return (value < count) ? names[value] : "unknown";
}

const char *vkrdma_kind_name(vkrdma_kind_t kind)
{
    return vkrdma_name(vkrdma_kind_names, VKRDMA_KIND_LAST, kind);
}

const char *vkrdma_route_name(vkrdma_route_t route)
{
    return vkrdma_name(vkrdma_route_names, VKRDMA_ROUTE_LAST, route);
}

const char *vkrdma_peer_route_name(vkrdma_peer_route_t route)
{
    return vkrdma_name(vkrdma_peer_route_names, VKRDMA_PEER_ROUTE_LAST, route);
}

const char *vkrdma_engine_name(vkrdma_engine_t engine)
{
    return vkrdma_name(vkrdma_engine_names, VKRDMA_ENGINE_LAST, engine);
}

const char *vkrdma_counter_name(vkrdma_counter_t counter)
{
    return vkrdma_name(vkrdma_counter_names, VKRDMA_COUNTER_LAST, counter);
}

const char *vkrdma_version(void)
{
    return PACKAGE_VERSION;
}
