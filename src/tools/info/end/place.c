/*
 * Where the GPU's buffer lies. The driver tells only the totals of the process,
 * so the buffer is in video memory as long as that total includes it.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "end.h"

#include "mem/region.h"
#include "nic/placement.h"

static const vkrdma_gpu_t *info_place_gpu; /* NULL for CUDA's memory */
static vkrdma_placement_t info_place_before;
static ucs_status_t info_place_status = UCS_ERR_UNSUPPORTED;


/* What the library allocates with its first buffer must not count as ours. */
void info_place_start(void)
{
    vkrdma_region_t *region;
    void *first;

    INFO_REQUIRE(vkrdma_alloc, 1, &first);
    INFO_REQUIRE(vkrdma_region_get, first, &region);
    info_place_gpu = region->block->gpu;
    vkrdma_region_put(region);
    INFO_REQUIRE(vkrdma_free, first);
    info_place_status = vkrdma_placement_read(info_place_gpu,
                                              &info_place_before);
}

info_place_t info_place_find(const info_memory_t *memory)
{
    vkrdma_placement_t now;

    if ((info_place_gpu != NULL) &&
        (info_place_gpu->is_cpu || info_place_gpu->is_integrated)) {
        return INFO_PLACE_SYSTEM;
    }

    if ((info_place_status != UCS_OK) ||
        (vkrdma_placement_read(info_place_gpu, &now) != UCS_OK)) {
        return INFO_PLACE_UNKNOWN;
    }

    if (now.video >= info_place_before.video + (memory->size / 2)) {
        return INFO_PLACE_VIDEO;
    }

    return (now.system >= info_place_before.system + (memory->size / 2)) ?
                   INFO_PLACE_MOVED :
                   INFO_PLACE_UNKNOWN;
}
