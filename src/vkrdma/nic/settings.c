/*
 * What UCX's own settings say about the NICs that it will use. When in doubt a
 * NIC counts as used: a needless trial is cheap, and a missed one is not.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/settings.h"

#include "base/tls.h"

#include <ucs/config/parser.h>

#include <stdio.h>
#include <string.h>

/* The table is not registered: UCX lists these settings itself. */
static ucs_config_field_t vkrdma_nic_ucp_table[] = {
        {"NET_DEVICES", "all", "", ucs_offsetof(vkrdma_nic_settings_t, devices),
         UCS_CONFIG_TYPE_ALLOW_LIST},
        {"IB_GPU_DIRECT_RDMA", "try", "",
         ucs_offsetof(vkrdma_nic_settings_t, gpu_direct),
         UCS_CONFIG_TYPE_TERNARY},
        {"IB_FORK_INIT", "try", "",
         ucs_offsetof(vkrdma_nic_settings_t, fork_init),
         UCS_CONFIG_TYPE_TERNARY},
        {.name = NULL}};

UCS_CONFIG_DECLARE_TABLE(vkrdma_nic_ucp_table, "UCX's NICs", NULL,
                         vkrdma_nic_settings_t)

ucs_status_t vkrdma_nic_settings_read(vkrdma_nic_settings_t *settings)
{
    return ucs_config_parser_fill_opts(settings,
                                       UCS_CONFIG_GET_TABLE(
                                               vkrdma_nic_ucp_table),
                                       UCS_DEFAULT_ENV_PREFIX, 1);
}

void vkrdma_nic_settings_release(vkrdma_nic_settings_t *settings)
{
    ucs_config_parser_release_opts(settings, vkrdma_nic_ucp_table);
}

static int
vkrdma_nic_is_listed(const ucs_config_allow_list_t *list, const char *name)
{
    unsigned i;

    for (i = 0; i < list->array.count; ++i) {
        if (strcmp(list->array.names[i], name) == 0) {
            return 1;
        }
    }

    return 0;
}

/* Names and aliases are a family and then, at most, '_' or ':' and more. */
int vkrdma_nic_settings_allow_verbs(void)
{
    return vkrdma_tls_allows("@(ib|rc|dc|ud|srd|gga)?([_:]*)", "ib");
}

/* From UCX 1.22 a name may stand for several, as in mlx5_[0-3]:1. */
static int vkrdma_nic_has_range(const ucs_config_allow_list_t *list)
{
    unsigned i;

    for (i = 0; i < list->array.count; ++i) {
        if (strchr(list->array.names[i], '[') != NULL) {
            return 1;
        }
    }

    return 0;
}

int vkrdma_nic_settings_allow_port(const vkrdma_nic_settings_t *settings,
                                   const char *device, unsigned port)
{
    const ucs_config_allow_list_t *list = &settings->devices;
    char name[128];

    if ((list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) ||
        vkrdma_nic_has_range(list)) {
        return 1;
    }

    snprintf(name, sizeof(name), "%s:%u", device, port);
    return (vkrdma_nic_is_listed(list, name) ||
            vkrdma_nic_is_listed(list, device)) ==
           (list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW);
}
