/*
 * Ordering transfers after the application's blocking copies.
 *
 * cuMemcpyHtoD may return before its bytes have landed, unless SYNC_MEMOPS is
 * set on the pointer or on the context; neither our streams nor a NIC wait for
 * it. Setting the flag does nothing for a copy that has already returned.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_ORDER_H_
#define VKRDMA_CUDA_ORDER_H_

#include "cuda/memory.h"

/* Let earlier blocking copies land. Sets memory->ordered once later ones will
 * have landed when they return. */
void vkrdma_cuda_order(vkrdma_cuda_memory_t *memory);

#endif
