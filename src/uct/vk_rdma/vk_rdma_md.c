/*
 * What the two memory domains share.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_md.h"

#include "vk_rdma_claim.h"
#include "vk_rdma_events.h"
#include "vk_rdma_ib.h"
#include "vk_rdma_memh.h"
#include "vk_rdma_topo.h"
#include "vk_rdma_types.h"

#include <stdlib.h>

static void uct_vk_rdma_md_start_once(void)
{
    uct_vk_rdma_types_decide();
    if (uct_vk_rdma_types.all == 0) {
        return;
    }

    uct_vk_rdma_events_start();
    uct_vk_rdma_claim_start();
    uct_vk_rdma_ib_adapt();
    /* cuda_copy enters the GPUs too, and must be the first to. */
    if (!uct_vk_rdma_types.stock_cuda) {
        uct_vk_rdma_topo_init();
    }
}

int uct_vk_rdma_md_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_vk_rdma_md_start_once);
    return uct_vk_rdma_types.all != 0;
}

ucs_status_t uct_vk_rdma_md_open(uct_component_t *component, uct_md_ops_t *ops,
                                 uct_md_h *md_p)
{
    uct_md_t *md;

    if (!uct_vk_rdma_md_start()) {
        return UCS_ERR_NO_DEVICE;
    }

    md = calloc(1, sizeof(*md));
    if (md == NULL) {
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a domain");
    }

    md->ops       = ops;
    md->component = component;
    *md_p         = md;
    return UCS_OK;
}

ucs_status_t uct_vk_rdma_md_check_range(const void *address, size_t length,
                                        const uct_md_mem_reg_params_t *params)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    if ((length == 0) || !vkrdma_region_is_ours(address)) {
        return UCS_OK;
    }

    vkrdma_hide_errors = !!(uct_vk_rdma_md_reg_flags(params) &
                            UCT_MD_MEM_FLAG_HIDE_ERRORS);
    /* UCP rounds the end of a registration up. */
    status             = vkrdma_region_get_range(address,
                                                 length - ucs_min(length - 1,
                                                                  UCS_PGT_ADDR_ALIGN - 1),
                                                 &region, &end);
    vkrdma_hide_errors = 0;
    if (status == UCS_OK) {
        vkrdma_region_put(region);
    }
    return status;
}
