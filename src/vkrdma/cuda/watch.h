/*
 * Noticing the moment at which a process starts to use CUDA, and when its
 * mappings may have changed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_WATCH_H_
#define VKRDMA_CUDA_WATCH_H_

/* False while the process can have no CUDA memory. Quick after once. */
int vkrdma_cuda_is_used(void);

/* A number that changes whenever the driver has called the kernel, as it must
 * to unmap memory. */
unsigned vkrdma_cuda_kernel_calls(void);

/* The driver's watch. "notify" may run inside the CUDA driver, so it must not
 * call CUDA or wait for a thread that does. */
void vkrdma_cuda_watch(void (*notify)(void));

#endif
