/*
 * Steps that are trusted only after bytes have crossed them. Each test runs
 * once, on memory of its own.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_SELFTEST_H_
#define VKRDMA_CUDA_SELFTEST_H_

#include "cuda/device.h"

/* Whether a Vulkan fd imported as a VMM handle shows the same bytes. */
int vkrdma_cuda_alias_works(vkrdma_cuda_device_t *device);

/* The stream engine's can_cross. */
int vkrdma_cuda_can_cross(vkrdma_gpu_t *a, vkrdma_gpu_t *b);

#endif
