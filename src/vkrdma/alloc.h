/*
 * Putting the lower layers together: allocating memory, and publishing it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_ALLOC_H_
#define VKRDMA_ALLOC_H_

#include "mem/region.h"

/* Settle a block's route among "routes" (0 for any), measure its GPU, and add
 * a region; the caller gets a reference. Returns UCS_ERR_ALREADY_EXISTS,
 * quietly, if a DETECTED one overlaps another region. */
VKRDMA_PRIVATE ucs_status_t vkrdma_publish(vkrdma_region_params_t params,
                                           uint64_t routes,
                                           vkrdma_region_t **region_p);

/* The default GPU among those of Vulkan. */
ucs_status_t vkrdma_default_gpu(vkrdma_gpu_t **gpu_p);

/* The GPU at an index among those of Vulkan. */
ucs_status_t vkrdma_indexed_gpu(unsigned index, vkrdma_gpu_t **gpu_p);

/* Allocate Vulkan memory and publish it; the caller gets a reference. */
ucs_status_t vkrdma_alloc_region(vkrdma_gpu_t *gpu, size_t length,
                                 uint64_t routes, vkrdma_region_origin_t origin,
                                 vkrdma_region_t **region_p);

/* Check the routes that a caller requires. */
ucs_status_t vkrdma_alloc_check_routes(uint64_t routes);

/* Allocate for UCX: VKRDMA_KIND_VULKAN, _CUDA_MALLOC or _CUDA_MANAGED; on
 * the GPU at a PCI address, or if there is none, the default one. The
 * memory goes when the region is retired and the reference put. */
VKRDMA_PRIVATE ucs_status_t vkrdma_alloc_kind(vkrdma_kind_t kind,
                                              const char *pci, size_t length,
                                              vkrdma_region_t **region_p);

#endif
