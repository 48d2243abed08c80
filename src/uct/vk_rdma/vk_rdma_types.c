/*
 * Borrowing memory types, and leaving CUDA to the stock transports when they
 * are in use.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_types.h"

#include "base/config.h"
#include "base/job.h"
#include "base/tls.h"
#include "mem/driver.h"
#include "nic/route.h"

#include <ucs/debug/memtrack_int.h>
#include <uct/base/uct_component.h>

#include <stdio.h>
#include <string.h>

uct_vk_rdma_types_t uct_vk_rdma_types;

/* Whether UCX_TLS lets in the copy transport of a family such as "cuda". */
static int uct_vk_rdma_tls_allows(const char *family)
{
    char names[32];

    snprintf(names, sizeof(names), "%s?(_copy)", family);
    return vkrdma_tls_allows(names, names);
}

/* Whether UCX's own support for a family of GPUs is loaded, allowed, and has
 * found a device. */
static int uct_vk_rdma_stock_in_use(const char *family)
{
    size_t length = strlen(family);
    uct_md_resource_desc_t *resources;
    uct_component_t *component;
    unsigned count;

    ucs_list_for_each (component, &uct_components_list, list) {
        if (!strncmp(component->name, family, length) &&
            !strcmp(component->name + length, "_cpy") &&
            uct_vk_rdma_tls_allows(family) &&
            (component->query_md_resources(component, &resources, &count) ==
             UCS_OK)) {
            ucs_free(resources);
            return count != 0;
        }
    }
    return 0;
}

static int uct_vk_rdma_type_is_taken(ucs_memory_type_t type)
{
    return ((type == UCS_MEMORY_TYPE_ZE_DEVICE) &&
            uct_vk_rdma_stock_in_use("ze")) ||
           ((type == UCS_MEMORY_TYPE_ROCM) && uct_vk_rdma_stock_in_use("rocm"));
}

static int uct_vk_rdma_type_borrow(ucs_memory_type_t type, const char *variable)
{
    if (uct_vk_rdma_type_is_taken(type)) {
        vkrdma_error(
                "memory type %s belongs to another transport here: name "
                "another type in %s, or leave that transport out of UCX_TLS",
                ucs_memory_type_names[type], variable);
        return 0;
    }
    return 1;
}

static int uct_vk_rdma_driver_is_present(vkrdma_driver_id_t id)
{
    return (vkrdma_drivers[id] != NULL) && vkrdma_drivers[id]->is_present();
}

static void uct_vk_rdma_types_find_invalid(uct_vk_rdma_types_t *types)
{
    static const ucs_memory_type_t spare[] = {UCS_MEMORY_TYPE_RDMA,
                                              UCS_MEMORY_TYPE_ROCM,
                                              UCS_MEMORY_TYPE_ZE_DEVICE};
    size_t i;

    types->invalid = vkrdma_config.staged_mem_type;
    for (i = 0; i < ucs_static_array_size(spare); ++i) {
        if (!(types->all & UCS_BIT(spare[i])) &&
            !uct_vk_rdma_type_is_taken(spare[i])) {
            types->invalid     = spare[i];
            types->invalid_bit = UCS_BIT(spare[i]);
        }
    }
}

void uct_vk_rdma_types_decide(void)
{
    const uint64_t cuda_types = UCS_BIT(UCS_MEMORY_TYPE_CUDA) |
                                UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED);
    uct_vk_rdma_types_t *types = &uct_vk_rdma_types;

    if (vkrdma_config_load() != UCS_OK) {
        return;
    }

    types->stock_cuda = uct_vk_rdma_stock_in_use("cuda");
    types->cuda       = (vkrdma_config.cuda != UCS_CONFIG_OFF) &&
                  ((vkrdma_config.cuda == UCS_CONFIG_ON) ||
                   !types->stock_cuda) &&
                  uct_vk_rdma_driver_is_present(VKRDMA_DRIVER_CUDA);
    types->has_driver = types->cuda ||
                        uct_vk_rdma_driver_is_present(VKRDMA_DRIVER_VULKAN);
    if (!uct_vk_rdma_type_borrow(vkrdma_config.mem_type,
                                 "UCX_VK_RDMA_MEM_TYPE") ||
        !uct_vk_rdma_type_borrow(vkrdma_config.staged_mem_type,
                                 "UCX_VK_RDMA_STAGED_MEM_TYPE")) {
        return;
    }

    types->routable = UCS_BIT(vkrdma_config.mem_type);
    types->all      = types->routable | UCS_BIT(vkrdma_config.staged_mem_type);
    if (types->cuda) {
        types->cuda_alone = !types->stock_cuda;
        types->routable |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
        types->all |= cuda_types;
    } else if (!types->stock_cuda) {
        types->foreign = cuda_types;
    }

    vkrdma_job_cuda_is_ours  = types->cuda;
    vkrdma_job_cuda_is_stock = types->stock_cuda;

    types->beside_stock = types->stock_cuda ||
                          uct_vk_rdma_stock_in_use("rocm") ||
                          uct_vk_rdma_stock_in_use("ze");
    uct_vk_rdma_types_find_invalid(types);
}

ucs_memory_type_t uct_vk_rdma_region_type(const vkrdma_region_t *region)
{
    return vkrdma_route_mem_type(region->block, uct_vk_rdma_types.cuda_alone);
}

int uct_vk_rdma_cuda_in_use(void)
{
    return uct_vk_rdma_types.cuda &&
           vkrdma_drivers[VKRDMA_DRIVER_CUDA]->has_context();
}
