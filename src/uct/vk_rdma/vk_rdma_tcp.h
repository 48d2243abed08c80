/*
 * Corrections to UCX's TCP transport, without which UCP stages GPU memory
 * over it in blocking copies of 8 KiB.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_TCP_H_
#define UCT_VK_RDMA_TCP_H_

#include "vk_rdma_version.h"

/* After UCT has read the settings of an interface. */
void uct_vk_rdma_tcp_configure(const char *transport,
                               uct_iface_config_t *config);

/* After UCT has estimated an operation. */
void uct_vk_rdma_tcp_correct(uct_iface_h iface, uct_perf_attr_t *attr);

#endif
