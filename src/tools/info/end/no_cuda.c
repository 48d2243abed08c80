/*
 * Stands in for cuda.c in a build without CUDA, which finds no CUDA memory.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "end.h"

void info_cuda_open(info_memory_t *memory)
{
    info_give_up("starting CUDA", "vk_rdma was built without it");
}
