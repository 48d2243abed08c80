/*
 * Fitting UCX's ib domains to the memory of this module. UCP gives a provider
 * of dma-bufs no say in which types a NIC takes, in the flags of a
 * registration, or in which NIC gets which fd. So each ib domain gets a copy of
 * its table of operations, in which queries and registrations come here first.
 * Other memory is passed on untouched.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_ib.h"

#include "base/config.h"
#include "mem/driver.h"
#include "nic/nic.h"
#include "nic/route.h"
#include "vk_rdma_memh.h"
#include "vk_rdma_topo.h"
#include "vk_rdma_types.h"

#include <ucs/datastruct/khash.h>
#include <ucs/sys/sock.h>

#include <stdlib.h>
#include <string.h>

KHASH_MAP_INIT_INT64(uct_vk_rdma_ib_held, vkrdma_region_t *)

typedef struct uct_vk_rdma_ib {
    uct_md_ops_t super;
    uct_md_ops_t *own; /* The table that the domain came with */
    int lacks_fds;     /* UCP gives it no dma-buf, though its NIC takes them */
    char name[];       /* Of the domain, and so of its NIC */
} uct_vk_rdma_ib_t;

static ucs_status_t (*uct_vk_rdma_ib_own_open)(uct_component_t *, const char *,
                                               const uct_md_config_t *,
                                               uct_md_h *);

/* The regions that registrations hold, by their handles */
static vkrdma_lock_t uct_vk_rdma_ib_lock = VKRDMA_LOCK(LEAF);
static khash_t(uct_vk_rdma_ib_held) uct_vk_rdma_ib_held;

static uct_vk_rdma_ib_t *uct_vk_rdma_ib_of(uct_md_h md)
{
    return ucs_derived_of(md->ops, uct_vk_rdma_ib_t);
}

/* The first call opens every NIC, so it is made only where it matters. */
static const vkrdma_nic_t *uct_vk_rdma_ib_nic(const uct_vk_rdma_ib_t *ib)
{
    const vkrdma_nic_t *nic;
    unsigned i = 0;

    do {
        nic = vkrdma_nic_at(i++);
    } while ((nic != NULL) && (strcmp(nic->name, ib->name) != 0));

    return nic;
}

/* The domain claims "rocm" wherever /dev/kfd exists, and "ze-device" with the
 * xe driver. Those drivers know nothing of the addresses that borrow the type.
 */
static ucs_status_t uct_vk_rdma_ib_query(uct_md_h md, uct_md_attr_v2_t *md_attr)
{
    const uct_vk_rdma_types_t *types = &uct_vk_rdma_types;
    const uct_vk_rdma_ib_t *ib       = uct_vk_rdma_ib_of(md);
    ucs_status_t status              = ib->own->query(md, md_attr);

    if (status != UCS_OK) {
        return status;
    }

    md_attr->reg_mem_types &= ~(UCS_BIT(vkrdma_config.mem_type) |
                                UCS_BIT(vkrdma_config.staged_mem_type) |
                                types->invalid_bit);
    if (ib->lacks_fds) {
        md_attr->reg_mem_types |= types->routable;
    }
    return UCS_OK;
}

/* Register with a dma-buf of our choosing, or with -1 for none; closes it. */
static ucs_status_t
uct_vk_rdma_ib_reg_fd(uct_md_h md, void *address, size_t length,
                      uct_md_mem_reg_params_t params, int fd, size_t fd_offset,
                      uct_mem_h *memh_p)
{
    ucs_status_t status;

    params.field_mask |= UCT_MD_MEM_REG_FIELD_DMABUF_FD |
                         UCT_MD_MEM_REG_FIELD_DMABUF_OFFSET;
    params.dmabuf_fd     = fd;
    params.dmabuf_offset = fd_offset;

    status = uct_vk_rdma_ib_of(md)->own->mem_reg(md, address, length, &params,
                                                 memh_p);
    ucs_close_fd(&fd);
    return status;
}

/* A Direct NIC's own link to its GPU needs a dma-buf that is mapped through
 * PCIe. No other NIC can attach to that, so UCP is given the ordinary one,
 * which has passed the trial and also serves if this fails. */
static ucs_status_t
uct_vk_rdma_ib_reg_direct(uct_md_h md, const vkrdma_region_t *region,
                          void *address, size_t length,
                          uct_md_mem_reg_params_t params, uct_mem_h *memh_p)
{
    const uct_vk_rdma_ib_t *ib = uct_vk_rdma_ib_of(md);
    vkrdma_block_t *block      = region->block;
    const char *refusal;
    size_t fd_offset;
    int fd;

    if ((vkrdma_route_of(block) != VKRDMA_ROUTE_CUDA_DMABUF) ||
        !uct_vk_rdma_topo_is_direct(uct_vk_rdma_ib_nic(ib), block->gpu)) {
        return UCS_ERR_UNSUPPORTED;
    }

    refusal = vkrdma_drivers[VKRDMA_DRIVER_CUDA]->export_pcie_dmabuf(
            block, vkrdma_region_offset(region, address), length, &fd,
            &fd_offset);
    params.flags |= UCT_MD_MEM_FLAG_HIDE_ERRORS;
    if ((refusal == NULL) &&
        (uct_vk_rdma_ib_reg_fd(md, address, length, params, fd, fd_offset,
                               memh_p) == UCS_OK)) {
        return UCS_OK;
    }

    vkrdma_diag("%s reaches %zu bytes at %p through the CPU's link to %s, not "
                "its own: the %s refused a PCIe mapping; see the kernel's log",
                ib->name, length, address, block->gpu->name,
                (refusal != NULL) ? "GPU" : "NIC");
    return UCS_ERR_IO_ERROR;
}

static ucs_status_t
uct_vk_rdma_ib_reg_region(uct_md_h md, const vkrdma_region_t *region,
                          void *address, size_t length,
                          uct_md_mem_reg_params_t params, uct_mem_h *memh_p)
{
    const uct_vk_rdma_ib_t *ib = uct_vk_rdma_ib_of(md);
    ucs_status_t status;
    size_t fd_offset;
    int fd;

    /* The domain answers this hint with on-demand paging, which the kernel has
     * only for the CPU's page tables. */
    params.flags = uct_vk_rdma_md_reg_flags(&params) &
                   ~UCT_MD_MEM_FLAG_NONBLOCK;
    params.field_mask |= UCT_MD_MEM_REG_FIELD_FLAGS;

    if (ib->lacks_fds) {
        status = vkrdma_route_export(address, length, &fd, &fd_offset);
        return (status != UCS_OK) ?
                       status :
                       uct_vk_rdma_ib_reg_fd(md, address, length, params, fd,
                                             fd_offset, memh_p);
    }

    status = uct_vk_rdma_ib_reg_direct(md, region, address, length, params,
                                       memh_p);
    return (status == UCS_OK) ?
                   UCS_OK :
                   ib->own->mem_reg(md, address, length, &params, memh_p);
}

/* A reference to the region at an address, if it is ours and has a route. */
static vkrdma_region_t *uct_vk_rdma_ib_routed_region(const void *address)
{
    vkrdma_region_t *region;

    if (!(uct_vk_rdma_types.cuda || vkrdma_region_is_ours(address)) ||
        (vkrdma_region_get(address, &region) != UCS_OK)) {
        return NULL;
    }

    if (vkrdma_route_of(region->block) == VKRDMA_ROUTE_STAGED) {
        vkrdma_region_put(region);
        return NULL;
    }
    return region;
}

/* A NIC's key works until it is deregistered, which for a freed buffer UCP does
 * only later. Until then the buffer's room in its block must not be given out
 * again. If it cannot be noted, it stays taken for good. */
static void uct_vk_rdma_ib_hold(uct_mem_h memh, vkrdma_region_t *region)
{
    khiter_t iter;
    int result;

    vkrdma_lock(&uct_vk_rdma_ib_lock);
    iter = kh_put(uct_vk_rdma_ib_held, &uct_vk_rdma_ib_held, (uintptr_t)memh,
                  &result);
    if (result != UCS_KH_PUT_FAILED) {
        kh_value(&uct_vk_rdma_ib_held, iter) = region;
    }
    vkrdma_unlock(&uct_vk_rdma_ib_lock);
}

static ucs_status_t
uct_vk_rdma_ib_mem_dereg(uct_md_h md, const uct_md_mem_dereg_params_t *params)
{
    vkrdma_region_t *region = NULL;
    ucs_status_t status;
    khiter_t iter;

    /* First, since the handle's address is free for reuse afterwards */
    vkrdma_lock(&uct_vk_rdma_ib_lock);
    iter = kh_get(uct_vk_rdma_ib_held, &uct_vk_rdma_ib_held,
                  (uintptr_t)params->memh);
    if (iter != kh_end(&uct_vk_rdma_ib_held)) {
        region = kh_value(&uct_vk_rdma_ib_held, iter);
        kh_del(uct_vk_rdma_ib_held, &uct_vk_rdma_ib_held, iter);
    }
    vkrdma_unlock(&uct_vk_rdma_ib_lock);

    status = uct_vk_rdma_ib_of(md)->own->mem_dereg(md, params);
    if (region != NULL) {
        vkrdma_region_put(region);
    }
    return status;
}

static ucs_status_t
uct_vk_rdma_ib_mem_reg(uct_md_h md, void *address, size_t length,
                       const uct_md_mem_reg_params_t *params, uct_mem_h *memh_p)
{
    vkrdma_region_t *region = uct_vk_rdma_ib_routed_region(address);
    ucs_status_t status;

    if (region == NULL) {
        return uct_vk_rdma_ib_of(md)->own->mem_reg(md, address, length, params,
                                                   memh_p);
    }

    status = uct_vk_rdma_ib_reg_region(md, region, address, length, *params,
                                       memh_p);
    if ((status == UCS_OK) && (region->room.slab != NULL)) {
        uct_vk_rdma_ib_hold(*memh_p, region);
    } else {
        vkrdma_region_put(region);
    }
    return status;
}

static void uct_vk_rdma_ib_close(uct_md_h md)
{
    uct_vk_rdma_ib_t *ib = uct_vk_rdma_ib_of(md);

    md->ops = ib->own;
    free(ib);
    md->ops->close(md);
}

/* UCX's test for dma-buf support asks for atomic access, and so fails on EFA.
 * The domain registers a dma-buf all the same if it is given one. */
static int uct_vk_rdma_ib_lacks_fds(uct_md_h md, const uct_vk_rdma_ib_t *ib)
{
    uct_md_attr_v2_t attr = {.field_mask = UCT_MD_ATTR_FIELD_FLAGS};
    const vkrdma_nic_t *nic;

    if ((uct_md_query_v2(md, &attr) != UCS_OK) ||
        (attr.flags & UCT_MD_FLAG_REG_DMABUF)) {
        return 0;
    }

    nic = uct_vk_rdma_ib_nic(ib);
    return (nic != NULL) && (nic->no_dmabuf == NULL) && nic->lacks_atomics;
}

static ucs_status_t
uct_vk_rdma_ib_open(uct_component_t *component, const char *md_name,
                    const uct_md_config_t *config, uct_md_h *md_p)
{
    size_t name_size = strlen(md_name) + 1;
    uct_vk_rdma_ib_t *ib;
    ucs_status_t status;
    uct_md_h md;

    status = uct_vk_rdma_ib_own_open(component, md_name, config, &md);
    if (status != UCS_OK) {
        return status;
    }

    ib = malloc(sizeof(*ib) + name_size);
    if (ib == NULL) {
        md->ops->close(md);
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a domain");
    }

    memcpy(ib->name, md_name, name_size);
    ib->lacks_fds       = uct_vk_rdma_ib_lacks_fds(md, ib);
    ib->own             = md->ops;
    ib->super           = *md->ops;
    ib->super.query     = uct_vk_rdma_ib_query;
    ib->super.mem_reg   = uct_vk_rdma_ib_mem_reg;
    ib->super.mem_dereg = uct_vk_rdma_ib_mem_dereg;
    ib->super.close     = uct_vk_rdma_ib_close;
    md->ops             = &ib->super;
    *md_p               = md;
    return UCS_OK;
}

/* UCP asks every component for its resources before it opens any domain. */
void uct_vk_rdma_ib_adapt(void)
{
    uct_component_t *component;

    ucs_list_for_each (component, &uct_components_list, list) {
        if (strcmp(component->name, "ib") == 0) {
            uct_vk_rdma_ib_own_open = component->md_open;
            component->md_open      = uct_vk_rdma_ib_open;
            return;
        }
    }
}
