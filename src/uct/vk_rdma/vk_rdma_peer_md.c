/*
 * The peer domain: registrations, and the keys with which other processes on
 * the node reach them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "base/config.h"
#include "share/grant.h"
#include "share/remote.h"
#include "vk_rdma_md.h"
#include "vk_rdma_stamp.h"
#include "vk_rdma_types.h"

#include <ucs/datastruct/mpool.h>

/* Of unpacked keys, which belong to no domain or worker. */
static vkrdma_lock_t uct_vk_rdma_rkey_lock = VKRDMA_LOCK(LEAF);
static ucs_mpool_t uct_vk_rdma_rkey_pool;

static ucs_status_t
uct_vk_rdma_peer_md_query(uct_md_h md, uct_md_attr_v2_t *md_attr)
{
    /* The local side of a copy needs no registration, and may be the host's. */
    uct_md_base_md_query(md_attr);
    md_attr->flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_NEED_RKEY |
                     UCT_MD_FLAG_INVALIDATE | UCT_MD_FLAG_INVALIDATE_RMA |
                     UCT_MD_FLAG_INVALIDATE_AMO;
    md_attr->reg_mem_types = uct_vk_rdma_types.all &
                             ~UCS_BIT(UCS_MEMORY_TYPE_CUDA_MANAGED);
    md_attr->cache_mem_types  = md_attr->reg_mem_types;
    md_attr->access_mem_types = uct_vk_rdma_types.all |
                                UCS_BIT(UCS_MEMORY_TYPE_HOST);
    md_attr->rkey_packed_size = sizeof(vkrdma_key_t);
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_peer_mem_reg(uct_md_h md, void *address, size_t length,
                         const uct_md_mem_reg_params_t *params,
                         uct_mem_h *memh_p)
{
    ucs_status_t status = uct_vk_rdma_md_check_range(address, length, params);

    return (status == UCS_OK) ?
                   vkrdma_grant_create(uct_vk_rdma_unstamped(
                                               (uintptr_t)address),
                                       length, (vkrdma_grant_t **)memh_p) :
                   status;
}

static ucs_status_t
uct_vk_rdma_peer_mem_dereg(uct_md_h md, const uct_md_mem_dereg_params_t *params)
{
    int invalidates = uct_vk_rdma_md_dereg_invalidates(params);

    if (!(params->field_mask & UCT_MD_MEM_DEREG_FIELD_MEMH) ||
        (params->memh == NULL) ||
        (invalidates &&
         (!(params->field_mask & UCT_MD_MEM_DEREG_FIELD_COMPLETION) ||
          (params->comp == NULL)))) {
        return UCS_ERR_INVALID_PARAM;
    }

    /* UCP cannot wait here, and a GPU's copy cannot be called back. */
    if (vkrdma_grant_destroy(params->memh) && invalidates) {
        vkrdma_warn("a request was given up during a peer's copy, which may "
                    "still read or write its buffer: free that buffer, and do "
                    "not use it again");
    }

    if (invalidates) {
        uct_vk_rdma_complete(params->comp, UCS_OK);
    }
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_peer_mkey_pack(uct_md_h md, uct_mem_h memh, void *address,
                           size_t length,
                           const uct_md_mkey_pack_params_t *params,
                           void *buffer)
{
    vkrdma_key_t key = *vkrdma_grant_key(memh);

    /* UCP asks so for a rendezvous under error handling, and tells a transport
     * of that mode in no other way. */
    if ((params->field_mask & UCT_MD_MKEY_PACK_FIELD_FLAGS) &&
        (params->flags & UCT_MD_MKEY_PACK_FLAG_INVALIDATE_RMA)) {
        key.flags |= VKRDMA_KEY_AWAITED;
        vkrdma_key_seal(&key);
    }

    vkrdma_trace_data("packed a key to %zu bytes at %p", length, address);
    memcpy(buffer, &key, sizeof(key));
    return UCS_OK;
}

static vkrdma_remote_t *uct_vk_rdma_rkey_get(void)
{
    static ucs_mpool_ops_t ops = {ucs_mpool_chunk_malloc, ucs_mpool_chunk_free};
    vkrdma_remote_t *remote    = NULL;
    ucs_mpool_params_t params;

    vkrdma_lock(&uct_vk_rdma_rkey_lock);
    if (uct_vk_rdma_rkey_pool.data == NULL) {
        ucs_mpool_params_reset(&params);
        params.elem_size = sizeof(*remote);
        params.ops       = &ops;
        params.name      = "vk_rdma_rkeys";
        (void)ucs_mpool_init(&params, &uct_vk_rdma_rkey_pool);
    }

    if (uct_vk_rdma_rkey_pool.data != NULL) {
        remote = ucs_mpool_get(&uct_vk_rdma_rkey_pool);
    }
    vkrdma_unlock(&uct_vk_rdma_rkey_lock);
    return remote;
}

static void uct_vk_rdma_rkey_put(vkrdma_remote_t *remote)
{
    vkrdma_lock(&uct_vk_rdma_rkey_lock);
    ucs_mpool_put(remote);
    vkrdma_unlock(&uct_vk_rdma_rkey_lock);
}

static ucs_status_t
uct_vk_rdma_peer_rkey_unpack(uct_component_t *component,
                             const void *rkey_buffer,
                             UCT_VK_RDMA_UNPACK_PARAMS uct_rkey_t *rkey_p,
                             void **handle_p)
{
    vkrdma_remote_t *remote;
    ucs_status_t status;

    remote = uct_vk_rdma_md_start() ? uct_vk_rdma_rkey_get() : NULL;
    if (remote == NULL) {
        return UCS_ERR_UNREACHABLE;
    }

    status = vkrdma_remote_open(rkey_buffer, remote);
    vkrdma_trace_data("unpacked key %p: %s", remote, ucs_status_string(status));
    if (status != UCS_OK) {
        uct_vk_rdma_rkey_put(remote);
        return status;
    }

    *rkey_p   = (uintptr_t)remote;
    *handle_p = remote;
    return UCS_OK;
}

static ucs_status_t uct_vk_rdma_peer_rkey_release(uct_component_t *component,
                                                  uct_rkey_t rkey, void *handle)
{
    vkrdma_remote_close(handle);
    uct_vk_rdma_rkey_put(handle);
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_peer_rkey_compare(uct_component_t *component, uct_rkey_t rkey1,
                              uct_rkey_t rkey2,
                              const uct_rkey_compare_params_t *params,
                              int *result)
{
    if ((params->field_mask != 0) || (result == NULL)) {
        return UCS_ERR_INVALID_PARAM;
    }

    *result = memcmp(&((const vkrdma_remote_t *)rkey1)->key,
                     &((const vkrdma_remote_t *)rkey2)->key,
                     VKRDMA_KEY_IDENTITY);
    return UCS_OK;
}

static uct_md_ops_t uct_vk_rdma_peer_md_ops = {
        .query     = uct_vk_rdma_peer_md_query,
        .mem_reg   = uct_vk_rdma_peer_mem_reg,
        .mem_dereg = uct_vk_rdma_peer_mem_dereg,
        .mkey_pack = uct_vk_rdma_peer_mkey_pack,
        UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_alloc),
        UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_free),
        UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_advise),
        UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_query),
        UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_attach),
        UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, detect_memory_type),
        UCT_VK_RDMA_STUB(uct_md_ops_t, close, free),
        UCT_VK_RDMA_MD_EXTRA_OPS};

static ucs_status_t
uct_vk_rdma_peer_query_md_resources(uct_component_t *component,
                                    uct_md_resource_desc_t **resources_p,
                                    unsigned *count_p)
{
    return (uct_vk_rdma_md_start() && uct_vk_rdma_types.has_driver &&
            vkrdma_config.peer) ?
                   uct_md_query_single_md_resource(component, resources_p,
                                                   count_p) :
                   uct_md_query_empty_md_resource(resources_p, count_p);
}

static ucs_status_t
uct_vk_rdma_peer_md_open(uct_component_t *component, const char *md_name,
                         const uct_md_config_t *config, uct_md_h *md_p)
{
    return uct_vk_rdma_md_open(component, &uct_vk_rdma_peer_md_ops, md_p);
}

uct_component_t uct_vk_rdma_peer_component = {
        UCT_VK_RDMA_COMPONENT(uct_vk_rdma_peer_component, "vk_peer",
                              "VK_RDMA_PEER_"),
        .query_md_resources = uct_vk_rdma_peer_query_md_resources,
        .md_open            = uct_vk_rdma_peer_md_open,
        .rkey_unpack        = uct_vk_rdma_peer_rkey_unpack,
        .rkey_release       = uct_vk_rdma_peer_rkey_release,
        .rkey_compare       = uct_vk_rdma_peer_rkey_compare,
};
