/*
 * The stream engine's channels; mem/driver.h describes each call.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_STREAM_H_
#define VKRDMA_CUDA_STREAM_H_

#include "mem/driver.h"

ucs_status_t vkrdma_cuda_channel_open(vkrdma_gpu_t *gpu, void **channel_p);
void vkrdma_cuda_channel_close(void *arg);
ucs_status_t vkrdma_cuda_enqueue(void *arg, const vkrdma_move_t *move);
ucs_status_t vkrdma_cuda_progress(void *arg, unsigned *count_p);

#endif
