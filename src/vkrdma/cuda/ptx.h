/*
 * The text of the reduction kernels, which the driver compiles.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_PTX_H_
#define VKRDMA_CUDA_PTX_H_

#include "copy/arith.h"

#define VKRDMA_CUDA_PTX_ENTRY "vkrdma_kernel"

/* The bytes of the widest access */
#define VKRDMA_CUDA_PTX_VECTOR 16

/* A module with one kernel, as a string to free; NULL if memory is short.
 *
 * Its six parameters have 64 bits: the pointers dst, a and b, and the lengths
 * head, body and rest, all of whole elements. The "body" bytes from offset
 * "head" are aligned vectors. The "rest" are the other bytes, before and after
 * them. Any one-dimensional grid of fewer than 2^32 threads covers it all. */
char *vkrdma_cuda_ptx(vkrdma_arith_t arith);

#endif
