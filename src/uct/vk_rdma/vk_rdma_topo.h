/*
 * The GPUs in UCX's table of system devices, from which UCP picks the NIC that
 * is nearest to a buffer.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_TOPO_H_
#define UCT_VK_RDMA_TOPO_H_

#include "nic/nic.h"

#include <ucs/sys/topo/base/topo.h>

/* Enter all of the node's GPUs, without starting a driver. */
void uct_vk_rdma_topo_init(void);

ucs_sys_device_t uct_vk_rdma_topo_device(const vkrdma_gpu_t *gpu);

/* Whether UCX takes a NIC, which may be NULL, for the GPU's Direct NIC. */
int uct_vk_rdma_topo_is_direct(const vkrdma_nic_t *nic,
                               const vkrdma_gpu_t *gpu);

#endif
