/*
 * What UCX's own settings say about the NICs that it will use.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_NIC_SETTINGS_H_
#define VKRDMA_NIC_SETTINGS_H_

#include "base/base.h"

#include <ucs/config/types.h>

typedef struct vkrdma_nic_settings {
    ucs_config_allow_list_t devices;
    ucs_ternary_auto_value_t gpu_direct;
    ucs_ternary_auto_value_t fork_init;
} vkrdma_nic_settings_t;

/* Read the environment and ucx.conf. */
ucs_status_t vkrdma_nic_settings_read(vkrdma_nic_settings_t *settings);
void vkrdma_nic_settings_release(vkrdma_nic_settings_t *settings);

/* Whether UCX_TLS leaves in any transport that runs on verbs. */
int vkrdma_nic_settings_allow_verbs(void);

/* Whether UCX_NET_DEVICES leaves in a port. */
int vkrdma_nic_settings_allow_port(const vkrdma_nic_settings_t *settings,
                                   const char *device, unsigned port);

#endif
