/*
 * What each route offers a NIC.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/nic.h"

#include "base/config.h"
#include "mem/driver.h"

const vkrdma_nic_ops_t *vkrdma_nic_ops;

static const char *vkrdma_route_no_address(vkrdma_block_t *block)
{
    const vkrdma_driver_t *driver =
            vkrdma_drivers[(block->kind == VKRDMA_KIND_VULKAN) ?
                                   VKRDMA_DRIVER_VULKAN :
                                   VKRDMA_DRIVER_CUDA];

    if ((driver != NULL) && (driver->explain_no_address != NULL)) {
        return driver->explain_no_address(block);
    }

    return "this kind of memory has no address that a NIC can register: use "
           "memory from vkrdma_alloc() or cuMemAlloc()";
}

const char *vkrdma_route_offer(vkrdma_block_t *block, vkrdma_route_t route,
                               size_t offset, size_t length,
                               vkrdma_offer_t *offer)
{
    const vkrdma_driver_t *driver;

    *offer = (vkrdma_offer_t){.length = length, .fd = -1};

    if ((route != VKRDMA_ROUTE_STAGED) &&
        !(vkrdma_config.routes & VKRDMA_BIT(route))) {
        return "it is turned off: add it to UCX_VK_RDMA_ROUTES";
    }

    switch (route) {
    case VKRDMA_ROUTE_CUDA_DMABUF:
        driver = vkrdma_drivers[VKRDMA_DRIVER_CUDA];
        if (driver == NULL) {
            return "the library was built without CUDA: on an NVIDIA GPU, "
                   "build it with CUDA's headers";
        }
        break;
    case VKRDMA_ROUTE_VULKAN_DMABUF:
        driver = vkrdma_drivers[VKRDMA_DRIVER_VULKAN];
        if ((driver == NULL) || (block->kind != VKRDMA_KIND_VULKAN)) {
            return "it serves only Vulkan memory, such as vkrdma_alloc() gives";
        }
        break;
    case VKRDMA_ROUTE_RDMA_ADDRESS:
        if (block->rdma_address == NULL) {
            return vkrdma_route_no_address(block);
        }

        offer->address = UCS_PTR_BYTE_OFFSET(block->rdma_address, offset);
        return NULL;
    default:
        return "the memory is staged: vkrdma_query() tells why";
    }

    return driver->export_dmabuf(block, offset, length, &offer->fd,
                                 &offer->fd_offset);
}
