/*
 * Turning moves into the driver's copy calls. All of it runs in a scope.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_COPY_H_
#define VKRDMA_CUDA_COPY_H_

#include "cuda/view.h"
#include "mem/driver.h"

/* One end of a copy. */
typedef struct vkrdma_cuda_side {
    CUdeviceptr pointer;
    size_t pitch;
    CUmemorytype type; /* HOST or DEVICE */
} vkrdma_cuda_side_t;

/* Rows of bytes, evenly spaced at each end. */
typedef struct vkrdma_cuda_copy {
    vkrdma_cuda_side_t dst, src;
    size_t width, height;
} vkrdma_cuda_copy_t;

/* Whether a move may run in this epoch; if not, the error. */
ucs_status_t vkrdma_cuda_move_check(const vkrdma_move_t *move,
                                    const vkrdma_cuda_device_t *device,
                                    unsigned long long epoch);

/* Whether a device can address both ends; see vkrdma_cuda_view_admit(). */
int vkrdma_cuda_move_admit(const vkrdma_move_t *move,
                           const vkrdma_cuda_device_t *device);

/* Describe a move between linear blocks as one row. */
void vkrdma_cuda_copy_init(vkrdma_cuda_copy_t *copy, const vkrdma_move_t *move);

/* Add the next move as a row, if it fits. "first" began the copy. */
int vkrdma_cuda_copy_extend(vkrdma_cuda_copy_t *copy,
                            const vkrdma_move_t *first,
                            const vkrdma_move_t *next);

ucs_status_t
vkrdma_cuda_copy_start(const vkrdma_cuda_copy_t *copy, CUstream stream);

/* The same between two GPUs, where the stream's cannot address the other's
 * memory. The driver finds a way, if need be through the host. */
ucs_status_t vkrdma_cuda_copy_start_peer(const vkrdma_cuda_copy_t *copy,
                                         const vkrdma_move_t *first,
                                         CUstream stream);

/* The same by way of page-locked host memory that holds all of its bytes. */
ucs_status_t vkrdma_cuda_copy_start_via(const vkrdma_cuda_copy_t *copy,
                                        void *host, CUstream stream);

#endif
