/*
 * Joining UCX when the module is loaded.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_calls.h"
#include "vk_rdma_iface.h"
#include "vk_rdma_md.h"

#include <ucp/api/ucp.h>

#include <string.h>

/* UCX reads a setting such as UCX_FAILURE, which has no transport's prefix,
 * only for a table that is nested. */
static ucs_config_field_t uct_vk_rdma_iface_config_table[] = {
        {"", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(uct_iface_config_table)},
        {NULL}};

static ucs_status_t
uct_vk_rdma_query_devices(uct_md_h md, uct_tl_device_resource_t **devices_p,
                          unsigned *num_devices_p)
{
    int is_peer = (md->component == &uct_vk_rdma_peer_component);

    return uct_single_device_resource(md, is_peer ? "peer" : "copy",
                                      is_peer ? UCT_DEVICE_TYPE_SHM :
                                                UCT_DEVICE_TYPE_ACC,
                                      UCS_SYS_DEVICE_ID_UNKNOWN, devices_p,
                                      num_devices_p);
}

#define UCT_VK_RDMA_TL(_role, _prefix) \
    { \
        .name = "vk_rdma", .query_devices = uct_vk_rdma_query_devices, \
        .iface_open = uct_vk_rdma_iface_open, .config = { \
            .name   = "vk_rdma " _role " transport", \
            .prefix = (_prefix), \
            .table  = uct_vk_rdma_iface_config_table, \
            .size   = sizeof(uct_iface_config_t) \
        } \
    }

static uct_tl_t uct_vk_rdma_copy_tl = UCT_VK_RDMA_TL("copy", "VK_RDMA_COPY_");
static uct_tl_t uct_vk_rdma_peer_tl = UCT_VK_RDMA_TL("peer", "VK_RDMA_PEER_");

UCS_STATIC_INIT
{
    /* UCT's internal structures change without notice, so nothing of it may be
     * touched before this check. */
    if (strcmp(ucp_get_version_string(), UCT_VERNO_STRING) != 0) {
        vkrdma_error("this module was built for UCX %s, not %s, and stays off: "
                     "build vk_rdma against the UCX in use",
                     UCT_VERNO_STRING, ucp_get_version_string());
        return;
    }

    uct_component_register(&uct_vk_rdma_copy_component);
    uct_tl_register(&uct_vk_rdma_copy_component, &uct_vk_rdma_copy_tl);
    uct_component_register(&uct_vk_rdma_peer_component);
    uct_tl_register(&uct_vk_rdma_peer_component, &uct_vk_rdma_peer_tl);
    uct_vk_rdma_calls_attach();
}
