/*
 * The kernels that a device's primary context has loaded.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_MODULE_H_
#define VKRDMA_CUDA_MODULE_H_

#include "copy/arith.h"
#include "cuda/device.h"

/* NULL unless it has been loaded in this epoch. */
CUfunction vkrdma_cuda_module_find(const vkrdma_cuda_device_t *device,
                                   unsigned long long epoch,
                                   vkrdma_arith_t arith);

/* Load a kernel, if that can be done now. It waits for a bounded time, and logs
 * an error only if it has ended a graph's capture. */
void vkrdma_cuda_module_load(vkrdma_cuda_device_t *device,
                             vkrdma_arith_t arith);

#endif
