/*
 * The two memory domains. The copy domain detects and allocates memory,
 * provides its dma-bufs and copies within the process. The peer domain has the
 * keys for copies between processes. They are apart because one domain that
 * registers both host and GPU memory would take host-to-host traffic from CMA.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#ifndef UCT_VK_RDMA_MD_H_
#define UCT_VK_RDMA_MD_H_

#include "base/base.h"
#include "vk_rdma_version.h"

extern uct_component_t uct_vk_rdma_copy_component;
extern uct_component_t uct_vk_rdma_peer_component;

/* What the two components have in common. */
#define UCT_VK_RDMA_COMPONENT(_component, _name, _prefix) \
    .name = (_name), UCT_VK_RDMA_UNSUPPORTED(uct_component_t, cm_open), \
    UCT_VK_RDMA_UNSUPPORTED(uct_component_t, rkey_ptr), \
    UCT_VK_RDMA_STUB(uct_component_t, md_vfs_init, ucs_empty_function), \
    .md_config = {.name   = _name " memory domain", \
                  .prefix = (_prefix), \
                  .table  = uct_md_config_table, \
                  .size   = sizeof(uct_md_config_t)}, \
    .cm_config = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY, \
    .tl_list   = UCT_COMPONENT_TL_LIST_INITIALIZER(&(_component))

/* Decide on the memory types and join UCX's caches and domains, once. Returns
 * whether the module has any type to serve. */
int uct_vk_rdma_md_start(void);

/* free() closes it. */
ucs_status_t uct_vk_rdma_md_open(uct_component_t *component, uct_md_ops_t *ops,
                                 uct_md_h *md_p);

/* Refuse to register a range that starts in a region and ends outside. */
ucs_status_t uct_vk_rdma_md_check_range(const void *address, size_t length,
                                        const uct_md_mem_reg_params_t *params);

static inline void
uct_vk_rdma_complete(uct_completion_t *comp, ucs_status_t status)
{
    vkrdma_trace_data("completion %p: %s", comp, ucs_status_string(status));
    uct_completion_update_status(comp, status);
    if (--comp->count == 0) {
        comp->func(comp);
    }
}

static inline int
uct_vk_rdma_md_dereg_invalidates(const uct_md_mem_dereg_params_t *params)
{
    return (params->field_mask & UCT_MD_MEM_DEREG_FIELD_FLAGS) &&
           (params->flags & UCT_MD_MEM_DEREG_FLAG_INVALIDATE);
}

#endif
