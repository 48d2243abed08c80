/*
 * The operations through which Open MPI's datatype engine, collectives and I/O
 * reach Vulkan and CUDA memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef VKRDMA_MPI_ACCELERATOR_H_
#define VKRDMA_MPI_ACCELERATOR_H_

#include <ompi_config.h>

#include <opal/mca/accelerator/accelerator.h>

extern opal_accelerator_base_module_t vkrdma_accel_module;

#endif
