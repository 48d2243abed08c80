/*
 * Finding the application's CUDA memory by its address.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_CUDA_DETECT_H_
#define VKRDMA_CUDA_DETECT_H_

#include "mem/region.h"

/* The driver's detect. */
ucs_status_t vkrdma_cuda_detect(const void *address, vkrdma_region_t *cached,
                                vkrdma_region_t **region_p);

#endif
