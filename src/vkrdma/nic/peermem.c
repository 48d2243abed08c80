/*
 * Finding peer-memory drivers, by the files that UCX's ib domain goes by. Those
 * of AMD and Intel do not count: the module withdraws a borrowed type from it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/peermem.h"

#include <unistd.h>

static const struct {
    const char *path;
    ucs_memory_type_t type;
} vkrdma_peermem_drivers[] = {
        {"/sys/kernel/mm/memory_peers/nv_mem/version", UCS_MEMORY_TYPE_CUDA},
        {"/sys/module/nvidia_peermem/version", UCS_MEMORY_TYPE_CUDA},
        {"/sys/module/nv_peer_mem/version", UCS_MEMORY_TYPE_CUDA},
        {"/sys/module/efa_nv_peermem/version", UCS_MEMORY_TYPE_CUDA},
};

static uint64_t vkrdma_peermem_found;

static void vkrdma_peermem_find(void)
{
    size_t i;

    for (i = 0; i < ucs_static_array_size(vkrdma_peermem_drivers); ++i) {
        if (access(vkrdma_peermem_drivers[i].path, F_OK) == 0) {
            vkrdma_peermem_found |= UCS_BIT(vkrdma_peermem_drivers[i].type);
        }
    }
}

uint64_t vkrdma_peermem_types(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, vkrdma_peermem_find);
    return vkrdma_peermem_found;
}
