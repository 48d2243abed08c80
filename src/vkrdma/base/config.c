/*
 * The table of UCX_VK_RDMA_* settings.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/config.h"

#include "base/counters.h"

#include <ucs/config/parser.h>

#include <stdlib.h>

#define VKRDMA_FIELD(_name) ucs_offsetof(vkrdma_config_t, _name)

vkrdma_config_t vkrdma_config;

/* The prefix is part of each name. As the table's prefix it would be optional,
 * and an unrelated UCX_DEVICE or UCX_CUDA would be taken for ours. */
/* clang-format off */
static ucs_config_field_t vkrdma_config_table[] = {
    {"VK_RDMA_DEVICE", "local-rank",
     "The default GPU: an index or UUID from vkrdma-info, or \"local-rank\" to\n"
     "spread the ranks of a node over its best class of GPU.",
     VKRDMA_FIELD(device), UCS_CONFIG_TYPE_STRING},

    {"VK_RDMA_CUDA", "auto",
     "Handle CUDA memory. \"auto\" does so when cuda_copy is not in use.",
     VKRDMA_FIELD(cuda), UCS_CONFIG_TYPE_ON_OFF_AUTO},

    {"VK_RDMA_ROUTES", "cuda-dmabuf,vulkan-dmabuf,rdma-address,staged",
     "The routes from GPU memory to an RDMA NIC that may be used.",
     VKRDMA_FIELD(routes), UCS_CONFIG_TYPE_BITMAP(vkrdma_route_names)},

    {"VK_RDMA_STRICT", "n",
     "Refuse memory that would have to be staged on its way to a NIC.",
     VKRDMA_FIELD(strict), UCS_CONFIG_TYPE_BOOL},

    {"VK_RDMA_PEER", "y",
     "Copy directly between processes on one node.",
     VKRDMA_FIELD(peer), UCS_CONFIG_TYPE_BOOL},

    {"VK_RDMA_MEM_TYPE", "ze-device",
     "The UCX memory type that Vulkan memory borrows. All ranks must agree.",
     VKRDMA_FIELD(mem_type), UCS_CONFIG_TYPE_ENUM(ucs_memory_type_names)},

    {"VK_RDMA_STAGED_MEM_TYPE", "rdma",
     "The UCX memory type for memory that the node's NICs cannot register.",
     VKRDMA_FIELD(staged_mem_type),
     UCS_CONFIG_TYPE_ENUM(ucs_memory_type_names)},

    {"VK_RDMA_ENGINES", "window,queue,stream,nic,shader",
     "The engines that may be used.",
     VKRDMA_FIELD(engines), UCS_CONFIG_TYPE_BITMAP(vkrdma_engine_names)},

    {"VK_RDMA_WINDOW_READ_MAX", "auto",
     "The largest read through the CPU window. \"auto\" measures the GPU.",
     VKRDMA_FIELD(window_read_max), UCS_CONFIG_TYPE_MEMUNITS},

    {"VK_RDMA_WINDOW_WRITE_MAX", "auto",
     "The largest write through the CPU window. \"auto\" measures the GPU.",
     VKRDMA_FIELD(window_write_max), UCS_CONFIG_TYPE_MEMUNITS},

    {"VK_RDMA_WINDOW_SIZE", "auto",
     "How much of a GPU's memory is mapped at once. \"auto\" is half of what\n"
     "the GPU can map.",
     VKRDMA_FIELD(window_size), UCS_CONFIG_TYPE_MEMUNITS},

    {"VK_RDMA_STREAM_MIN", "auto",
     "The smallest device-to-device copy, or backlog of copies, that goes to a\n"
     "CUDA stream rather than the transfer queue. \"auto\" measures the GPU.",
     VKRDMA_FIELD(stream_min), UCS_CONFIG_TYPE_MEMUNITS},

    {"VK_RDMA_PIN_MIN", "64K",
     "The smallest host buffer that the GPU reads or writes in place, without\n"
     "a bounce buffer. \"inf\" turns that off.",
     VKRDMA_FIELD(pin_min), UCS_CONFIG_TYPE_MEMUNITS},

    {"VK_RDMA_PIN_SIZE", "2G",
     "How much of the application's host memory stays pinned for that.",
     VKRDMA_FIELD(pin_size), UCS_CONFIG_TYPE_MEMUNITS},

    {"VK_RDMA_BOUNCE_SIZE", "4M",
     "The size of the bounce buffer of each worker and engine; 64K to 1G.",
     VKRDMA_FIELD(bounce_size), UCS_CONFIG_TYPE_MEMUNITS},

    {"VK_RDMA_ALIAS", "y",
     "On NVIDIA's driver, and after a self-test, import memory in ways that the\n"
     "Vulkan specification does not promise. The CPU window and the\n"
     "cuda-dmabuf route for Vulkan memory need this.",
     VKRDMA_FIELD(alias), UCS_CONFIG_TYPE_BOOL},

    {"VK_RDMA_IMPORT_CACHE", "auto",
     "How many of the peers' allocations stay imported. \"auto\" is an eighth of\n"
     "the limit of open files, and at most 2048.",
     VKRDMA_FIELD(import_cache), UCS_CONFIG_TYPE_ULUNITS},

    {"VK_RDMA_PEER_TIMEOUT", "5s",
     "How long to wait for a peer to hand over its memory before staging.",
     VKRDMA_FIELD(peer_timeout), UCS_CONFIG_TYPE_TIME},

    {"VK_RDMA_PRINT_COUNTERS", "n",
     "Print the operations and bytes of each engine and route at exit.",
     VKRDMA_FIELD(print_counters), UCS_CONFIG_TYPE_BOOL},

    {NULL}
};
/* clang-format on */

UCS_CONFIG_REGISTER_TABLE(vkrdma_config_table, "vk_rdma", NULL, vkrdma_config_t,
                          &ucs_config_global_list)

static ucs_status_t vkrdma_config_status;

static int vkrdma_config_can_borrow(ucs_memory_type_t type)
{
    return (type == UCS_MEMORY_TYPE_ZE_DEVICE) ||
           (type == UCS_MEMORY_TYPE_ROCM) || (type == UCS_MEMORY_TYPE_RDMA);
}

static ucs_status_t vkrdma_config_check(const vkrdma_config_t *config)
{
    if (!vkrdma_config_can_borrow(config->mem_type) ||
        !vkrdma_config_can_borrow(config->staged_mem_type) ||
        (config->mem_type == config->staged_mem_type)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "UCX_VK_RDMA_MEM_TYPE and "
                           "UCX_VK_RDMA_STAGED_MEM_TYPE must be two different "
                           "ones of ze-device, rocm and rdma");
    }

    if (config->engines == 0) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "UCX_VK_RDMA_ENGINES is empty: name at least one "
                           "of window, queue, stream, nic and shader");
    }

    if ((config->bounce_size < (64 * UCS_KBYTE)) ||
        (config->bounce_size > UCS_GBYTE)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "UCX_VK_RDMA_BOUNCE_SIZE must be from 64K to 1G");
    }

    if (!(config->peer_timeout > 0)) {
        return vkrdma_fail(UCS_ERR_INVALID_PARAM,
                           "UCX_VK_RDMA_PEER_TIMEOUT must be above 0");
    }

    return UCS_OK;
}

static void vkrdma_config_read(void)
{
    vkrdma_config_status = ucs_config_parser_fill_opts(
            &vkrdma_config, UCS_CONFIG_GET_TABLE(vkrdma_config_table),
            UCS_DEFAULT_ENV_PREFIX, 0);
    if (vkrdma_config_status == UCS_OK) {
        vkrdma_config_status = vkrdma_config_check(&vkrdma_config);
    }

    if ((vkrdma_config_status == UCS_OK) && vkrdma_config.print_counters) {
        (void)atexit(vkrdma_counters_print);
    }
}

ucs_status_t vkrdma_config_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_config_read);
    return vkrdma_config_status;
}
