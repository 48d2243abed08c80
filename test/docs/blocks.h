/*
 * The headers that a fragment of code in the manual may take for granted.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <vk_mem_alloc.h>
#include <vkrdma_cuda.h>
#include <vkrdma_mpi.h>
#include <vkrdma_vulkan.h>
