/*
 * The GPUs that this process has met, matched across drivers by UUID.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_GPU_H_
#define VKRDMA_GPU_H_

#include "base/base.h"

#define VKRDMA_GPU_MAX 32

/* Never freed. A driver keeps its own state in an array indexed by "index". */
typedef struct vkrdma_gpu {
    unsigned index;
    uint8_t uuid[VKRDMA_UUID_SIZE];
    char name[256];
    char pci[16];      /* "0000:3b:00.0", or "" */
    atomic_int is_cpu; /* Its memory is the host's */
    atomic_int is_integrated;
    atomic_int in_use; /* It has held a local region */
    atomic_int lost;   /* Its Vulkan device, and so what is mapped, is gone */
} vkrdma_gpu_t;

/* Find a GPU by UUID, or add it. NULL, with a message, if the table is full. */
vkrdma_gpu_t *
vkrdma_gpu_add(const uint8_t *uuid, const char *name, const char *pci);

/* The GPU with this UUID among those added so far, or NULL. */
vkrdma_gpu_t *vkrdma_gpu_find(const uint8_t *uuid);

/* The GPU with this "index", or NULL past the last one. */
vkrdma_gpu_t *vkrdma_gpu_at(unsigned index);

/* The GPU that UCX_VK_RDMA_DEVICE names among those that one driver lists. */
ucs_status_t vkrdma_gpu_select(vkrdma_gpu_t *const *gpus, unsigned count,
                               vkrdma_gpu_t **gpu_p);

#endif
