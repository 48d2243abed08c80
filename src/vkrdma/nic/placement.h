/*
 * Where the kernel keeps the memory that this process has on a GPU.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_PLACEMENT_H_
#define VKRDMA_PLACEMENT_H_

#include "base/gpu.h"

/* Bytes of the GPU's buffers, by where they lie now. */
typedef struct vkrdma_placement {
    size_t video;
    size_t system;
} vkrdma_placement_t;

/* Read the totals of the whole process; no driver tells of single buffers.
 * UCS_ERR_UNSUPPORTED if the GPU's kernel driver does not tell, as NVIDIA's
 * does not. It looks at every fd, and logs no error. */
VKRDMA_PRIVATE ucs_status_t
vkrdma_placement_read(const vkrdma_gpu_t *gpu, vkrdma_placement_t *placement);

#endif
