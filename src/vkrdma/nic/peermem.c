/*
 * Finding peer-memory drivers, by the files that UCX's ib domain goes by. Those
 * of AMD and Intel do not count: the module withdraws a borrowed type from it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/peermem.h"

#include <unistd.h>

static const char *const vkrdma_peermem_files[] = {
        "/sys/kernel/mm/memory_peers/nv_mem/version",
        "/sys/module/nvidia_peermem/version", "/sys/module/nv_peer_mem/version",
        "/sys/module/efa_nv_peermem/version"};

static uint64_t vkrdma_peermem_found;

static void vkrdma_peermem_find(void)
{
    size_t i;

    for (i = 0; i < ucs_static_array_size(vkrdma_peermem_files); ++i) {
        if (access(vkrdma_peermem_files[i], F_OK) == 0) {
            vkrdma_peermem_found = UCS_BIT(UCS_MEMORY_TYPE_CUDA);
        }
    }
}

uint64_t vkrdma_peermem_types(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_peermem_find);
    return vkrdma_peermem_found;
}
