/*
 * The copy domain: detection, allocation and dma-bufs.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "alloc.h"
#include "base/config.h"
#include "nic/route.h"
#include "vk_rdma_events.h"
#include "vk_rdma_md.h"
#include "vk_rdma_memh.h"
#include "vk_rdma_stamp.h"
#include "vk_rdma_topo.h"
#include "vk_rdma_types.h"

#include <ucs/sys/sock.h>

#define UCT_VK_RDMA_DMABUF_FIELDS \
    (UCT_VK_RDMA_MEM_ATTR(DMABUF_FD) | UCT_VK_RDMA_MEM_ATTR(DMABUF_OFFSET))

#define UCT_VK_RDMA_DETECT_FIELDS \
    (UCT_VK_RDMA_MEM_ATTR(MEM_TYPE) | UCT_VK_RDMA_MEM_ATTR(SYS_DEV) | \
     UCT_VK_RDMA_MEM_ATTR(BASE_ADDRESS) | UCT_VK_RDMA_MEM_ATTR(ALLOC_LENGTH))

static ucs_status_t
uct_vk_rdma_copy_md_query(uct_md_h md, uct_md_attr_v2_t *md_attr)
{
    const uct_vk_rdma_types_t *types = &uct_vk_rdma_types;

    /* UCP stages through a domain only if it has the host's type as well. That
     * is not cached, so that a fragment is deregistered before it is unmapped.
     */
    uct_md_base_md_query(md_attr);
    md_attr->flags = UCT_MD_FLAG_REG | UCT_MD_FLAG_ALLOC |
                     UCT_VK_RDMA_MD_FLAG_COPY;
    md_attr->access_mem_types = types->all | types->foreign |
                                types->invalid_bit |
                                UCS_BIT(UCS_MEMORY_TYPE_HOST);
    md_attr->reg_mem_types    = md_attr->access_mem_types;
    md_attr->cache_mem_types  = types->all;
    md_attr->detect_mem_types = types->all;
    md_attr->alloc_mem_types  = types->all &
                               ~UCS_BIT(vkrdma_config.staged_mem_type);
    md_attr->dmabuf_mem_types = types->routable;
    md_attr->max_alloc        = SIZE_MAX;
    md_attr->rkey_packed_size = sizeof(uct_vk_rdma_stamp_key_t);
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_copy_mem_alloc(uct_md_h md, size_t *length_p, void **address_p,
                           ucs_memory_type_t mem_type,
                           UCT_VK_RDMA_ALLOC_SYS_DEV unsigned flags,
                           const char *alloc_name, uct_mem_h *memh_p)
{
    char pci[UCS_SYS_BDF_NAME_MAX] = "";
    uct_vk_rdma_memh_t *memh;
    vkrdma_region_t *region;
    ucs_status_t status;
    vkrdma_kind_t kind;

    if (flags & UCT_MD_MEM_FLAG_FIXED) {
        return UCS_ERR_UNSUPPORTED;
    }

    if (mem_type == vkrdma_config.mem_type) {
        kind = VKRDMA_KIND_VULKAN;
    } else if (((mem_type == UCS_MEMORY_TYPE_CUDA) ||
                (mem_type == UCS_MEMORY_TYPE_CUDA_MANAGED)) &&
               (uct_vk_rdma_cuda_in_use() ||
                !(flags & UCT_MD_MEM_FLAG_HIDE_ERRORS))) {
        kind = (mem_type == UCS_MEMORY_TYPE_CUDA) ? VKRDMA_KIND_CUDA_MALLOC :
                                                    VKRDMA_KIND_CUDA_MANAGED;
    } else {
        /* UCP tries CUDA memory for staging, and that must not start CUDA. */
        return UCS_ERR_UNSUPPORTED;
    }

    if (UCT_VK_RDMA_ALLOC_WANTED != UCS_SYS_DEVICE_ID_UNKNOWN) {
        ucs_topo_sys_device_bdf_name(UCT_VK_RDMA_ALLOC_WANTED, pci,
                                     sizeof(pci));
    }

    vkrdma_hide_errors = !!(flags & UCT_MD_MEM_FLAG_HIDE_ERRORS);
    status = vkrdma_alloc_kind(kind, pci, ucs_max(*length_p, 1ul), &region);
    vkrdma_hide_errors = 0;
    if (status != UCS_OK) {
        return status;
    }

    status = uct_vk_rdma_memh_create(region->address, region->length, flags,
                                     &memh);
    if (status != UCS_OK) {
        (void)vkrdma_region_retire(region);
        vkrdma_region_put(region);
        return status;
    }

    memh->allocated = region;
    *address_p      = region->address;
    *memh_p         = memh;
    return UCS_OK;
}

static ucs_status_t uct_vk_rdma_copy_mem_free(uct_md_h md, uct_mem_h memh)
{
    uct_vk_rdma_memh_destroy(memh);
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_copy_mem_reg(uct_md_h md, void *address, size_t length,
                         const uct_md_mem_reg_params_t *params,
                         uct_mem_h *memh_p)
{
    ucs_status_t status = uct_vk_rdma_md_check_range(address, length, params);
    uint64_t flags      = uct_vk_rdma_md_reg_flags(params);
    vkrdma_region_t *region;

    if (status != UCS_OK) {
        return status;
    }

    /* Fragments of GPU memory come from mem_alloc, so this is the user's. */
    if ((flags & UCT_MD_MEM_FLAG_LOCK) &&
        (vkrdma_region_get(address, &region) == UCS_OK)) {
        vkrdma_region_put(region);
        flags = 0;
    }

    return uct_vk_rdma_memh_create(address, length, flags,
                                   (uct_vk_rdma_memh_t **)memh_p);
}

static ucs_status_t
uct_vk_rdma_copy_mem_dereg(uct_md_h md, const uct_md_mem_dereg_params_t *params)
{
    if (!(params->field_mask & UCT_MD_MEM_DEREG_FIELD_MEMH) ||
        (params->memh == NULL)) {
        return UCS_ERR_INVALID_PARAM;
    } else if (uct_vk_rdma_md_dereg_invalidates(params)) {
        return UCS_ERR_UNSUPPORTED;
    }

    return uct_vk_rdma_copy_mem_free(md, params->memh);
}

/* "region" is NULL for a range that is not valid. */
static void uct_vk_rdma_copy_describe(const vkrdma_region_t *region, void *base,
                                      void *end, uct_vk_rdma_mem_attr_t *attr)
{
    ucs_memory_type_t type = (region != NULL) ?
                                     uct_vk_rdma_region_type(region) :
                                     uct_vk_rdma_types.invalid;

    if (attr->field_mask & UCT_VK_RDMA_MEM_ATTR(MEM_TYPE)) {
        attr->mem_type = type;
    }

    if (attr->field_mask & UCT_VK_RDMA_MEM_ATTR(SYS_DEV)) {
        attr->sys_dev = (region != NULL) ?
                                uct_vk_rdma_topo_device(region->block->gpu) :
                                UCS_SYS_DEVICE_ID_UNKNOWN;
    }

    if (attr->field_mask & UCT_VK_RDMA_MEM_ATTR(BASE_ADDRESS)) {
        attr->base_address = base;
    }

    if (attr->field_mask & UCT_VK_RDMA_MEM_ATTR(ALLOC_LENGTH)) {
        attr->alloc_length = UCS_PTR_BYTE_DIFF(base, end);
    }

    UCT_VK_RDMA_SET_REGISTRABLE(attr,
                                uct_vk_rdma_types.routable & UCS_BIT(type))
}

static ucs_status_t uct_vk_rdma_copy_detect(const void *address, size_t length,
                                            uct_vk_rdma_mem_attr_t *attr)
{
    const ptrdiff_t stamp = UCS_PTR_BYTE_DIFF(uct_vk_rdma_unstamped(
                                                      (uintptr_t)address),
                                              address);
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    /* UCP asks about a put's or get's target if UCX_RMA_PPLN_ENABLE is set. */
    address = UCS_PTR_BYTE_OFFSET(address, -stamp);

    /* An empty range may lie just past a region, and touches nothing. */
    status = (length != 0) ?
                     vkrdma_region_get_range(address, length, &region, &end) :
                     vkrdma_region_get(address, &region);
    if (status == UCS_OK) {
        if (length == 0) {
            end = UCS_PTR_BYTE_OFFSET(region->address, region->length);
        }

        /* An entry of UCP's cache may span several of CUDA's mappings, and UCP
         * registers all of it on each further NIC. So it must hear of one that
         * has gone before it uses a neighbour. */
        if (ucs_unlikely(region->joined) && vkrdma_route_have_nic()) {
            vkrdma_region_check_joined(region);
        }

        uct_vk_rdma_copy_describe(region,
                                  UCS_PTR_BYTE_OFFSET(region->address, stamp),
                                  UCS_PTR_BYTE_OFFSET(end, stamp), attr);
        vkrdma_region_put(region);
        return UCS_OK;
    }

    if ((status == UCS_ERR_NO_ELEM) || (length == 0)) {
        return UCS_ERR_INVALID_ADDR;
    }

    /* An error would make UCP take the range for host memory, and touch it. */
    uct_vk_rdma_copy_describe(NULL, (void *)address,
                              UCS_PTR_BYTE_OFFSET(address, length), attr);
    return UCS_OK;
}

static ucs_status_t uct_vk_rdma_copy_export(const void *address, size_t length,
                                            uct_vk_rdma_mem_attr_t *attr)
{
    int fd        = UCT_DMABUF_FD_INVALID;
    size_t offset = 0;
    ucs_status_t status;

    status = vkrdma_route_export(address, length, &fd, &offset);
    if ((status != UCS_OK) && (status != UCS_ERR_UNSUPPORTED)) {
        return (status == UCS_ERR_NO_ELEM) ? UCS_ERR_INVALID_ADDR : status;
    }

    if (attr->field_mask & UCT_VK_RDMA_MEM_ATTR(DMABUF_OFFSET)) {
        attr->dmabuf_offset = offset;
    }

    if (attr->field_mask & UCT_VK_RDMA_MEM_ATTR(DMABUF_FD)) {
        attr->dmabuf_fd = fd;
    } else {
        ucs_close_fd(&fd);
    }
    return UCS_OK;
}

static ucs_status_t uct_vk_rdma_copy_mem_query(uct_md_h md, const void *address,
                                               size_t length,
                                               uct_vk_rdma_mem_attr_t *attr)
{
    const vkrdma_region_t *region;
    vkrdma_shard_t *shard;
    ucs_status_t status;
    int is_valid;

    vkrdma_trace_data("looking up %zu bytes at %p", length, address);
    if (ucs_likely(!(attr->field_mask & UCT_VK_RDMA_DMABUF_FIELDS)) &&
        ((region = vkrdma_region_peek(address, length, &shard)) != NULL)) {
        is_valid = UCT_VK_RDMA_REFUSED_SEND_WAITS ||
                   !vkrdma_region_is_lost(region);
        uct_vk_rdma_copy_describe(region, region->address,
                                  UCS_PTR_BYTE_OFFSET(region->address,
                                                      region->length),
                                  attr);
        vkrdma_shard_unlock(shard);
        if (ucs_likely(is_valid)) {
            return UCS_OK;
        }
    }

    if (!uct_vk_rdma_types.cuda &&
        !vkrdma_region_is_ours(uct_vk_rdma_unstamped((uintptr_t)address))) {
        return UCS_ERR_INVALID_ADDR;
    }

    if (ucs_unlikely(attr->field_mask & UCT_VK_RDMA_DMABUF_FIELDS)) {
        status = uct_vk_rdma_copy_export(address, length, attr);
        if ((status != UCS_OK) ||
            !(attr->field_mask & UCT_VK_RDMA_DETECT_FIELDS)) {
            return status;
        }

        /* The range is valid, but UCP may have rounded it past the region */
        if (!(attr->field_mask & UCT_VK_RDMA_MEM_ATTR(ALLOC_LENGTH))) {
            length = 0;
        }
    }

    return uct_vk_rdma_copy_detect(address, length, attr);
}

static ucs_status_t
uct_vk_rdma_copy_detect_memory_type(uct_md_h md, const void *address,
                                    size_t length,
                                    ucs_memory_type_t *mem_type_p)
{
    uct_vk_rdma_mem_attr_t attr = {
            .field_mask = UCT_VK_RDMA_MEM_ATTR(MEM_TYPE)};
    ucs_status_t status = uct_vk_rdma_copy_mem_query(md, address, length,
                                                     &attr);

    if (status == UCS_OK) {
        *mem_type_p = attr.mem_type;
    }
    return status;
}

static ucs_status_t
uct_vk_rdma_copy_mkey_pack(uct_md_h md, uct_mem_h memh, void *address,
                           size_t length,
                           const uct_md_mkey_pack_params_t *params,
                           void *buffer)
{
    uct_vk_rdma_stamp_pack(address, length, buffer);
    return UCS_OK;
}

static ucs_status_t
uct_vk_rdma_copy_rkey_unpack(uct_component_t *component,
                             const void *rkey_buffer,
                             UCT_VK_RDMA_UNPACK_PARAMS uct_rkey_t *rkey_p,
                             void **handle_p)
{
    *rkey_p   = 0;
    *handle_p = NULL;
    return UCS_OK;
}

static uct_md_ops_t uct_vk_rdma_copy_md_ops = {
        .query              = uct_vk_rdma_copy_md_query,
        .mem_alloc          = uct_vk_rdma_copy_mem_alloc,
        .mem_free           = uct_vk_rdma_copy_mem_free,
        .mem_reg            = uct_vk_rdma_copy_mem_reg,
        .mem_dereg          = uct_vk_rdma_copy_mem_dereg,
        .mem_query          = uct_vk_rdma_copy_mem_query,
        .detect_memory_type = uct_vk_rdma_copy_detect_memory_type,
        .mkey_pack          = uct_vk_rdma_copy_mkey_pack,
        UCT_VK_RDMA_STUB(uct_md_ops_t, mem_advise,
                         ucs_empty_function_return_success),
        UCT_VK_RDMA_UNSUPPORTED(uct_md_ops_t, mem_attach),
        UCT_VK_RDMA_STUB(uct_md_ops_t, close, free),
        UCT_VK_RDMA_MD_EXTRA_OPS};

/* It stays where there is no driver, to rate the copies of its peers. */
static ucs_status_t
uct_vk_rdma_copy_query_md_resources(uct_component_t *component,
                                    uct_md_resource_desc_t **resources_p,
                                    unsigned *count_p)
{
    return uct_vk_rdma_md_start() ?
                   uct_md_query_single_md_resource(component, resources_p,
                                                   count_p) :
                   uct_md_query_empty_md_resource(resources_p, count_p);
}

static ucs_status_t
uct_vk_rdma_copy_md_open(uct_component_t *component, const char *md_name,
                         const uct_md_config_t *config, uct_md_h *md_p)
{
    return uct_vk_rdma_md_open(component, &uct_vk_rdma_copy_md_ops, md_p);
}

uct_component_t uct_vk_rdma_copy_component = {
        UCT_VK_RDMA_COMPONENT(uct_vk_rdma_copy_component, "vk_cpy",
                              "VK_RDMA_COPY_"),
        .query_md_resources = uct_vk_rdma_copy_query_md_resources,
        .md_open            = uct_vk_rdma_copy_md_open,
        .rkey_unpack        = uct_vk_rdma_copy_rkey_unpack,
        .rkey_compare       = uct_base_rkey_compare,
        UCT_VK_RDMA_STUB(uct_component_t, rkey_release,
                         ucs_empty_function_return_success),
};
