/*
 * CUDA's part in the routes to an RDMA NIC.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_NIC_H_
#define VKRDMA_CUDA_NIC_H_

#include "mem/block.h"

/* The driver's operations of the same names. */
const char *vkrdma_cuda_export_dmabuf(vkrdma_block_t *block, size_t offset,
                                      size_t length, int *fd_p,
                                      size_t *fd_offset_p);
const char *vkrdma_cuda_export_pcie_dmabuf(vkrdma_block_t *block, size_t offset,
                                           size_t length, int *fd_p,
                                           size_t *fd_offset_p);
const char *vkrdma_cuda_explain_no_address(vkrdma_block_t *block);
ucs_status_t vkrdma_cuda_flush_rdma_writes(const vkrdma_block_t *src,
                                           const vkrdma_block_t *dst);

#endif
