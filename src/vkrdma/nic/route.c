/*
 * The choice of a block's route to the RDMA NICs. UCP has no fallback when a
 * NIC refuses a registration, so a route counts only after every NIC that UCP
 * would ask has taken it, and has left a probe where it was.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/route.h"

#include "base/config.h"
#include "base/counters.h"
#include "mem/driver.h"
#include "nic/probe.h"

#include <ucs/datastruct/string_buffer.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VKRDMA_ROUTES_ALL UCS_MASK(VKRDMA_ROUTE_LAST)

/* A message that has been built at run time and is kept for good. */
typedef struct vkrdma_route_reason {
    struct vkrdma_route_reason *next;
    char text[];
} vkrdma_route_reason_t;

const vkrdma_nic_ops_t *vkrdma_nic_ops;

static const vkrdma_counter_t vkrdma_route_counters[] = {
        [VKRDMA_ROUTE_CUDA_DMABUF]   = VKRDMA_COUNTER_CUDA_DMABUF,
        [VKRDMA_ROUTE_VULKAN_DMABUF] = VKRDMA_COUNTER_VULKAN_DMABUF,
        [VKRDMA_ROUTE_RDMA_ADDRESS]  = VKRDMA_COUNTER_RDMA_ADDRESS};

/* Never held across a call to a driver or a NIC. */
static pthread_mutex_t vkrdma_route_lock = PTHREAD_MUTEX_INITIALIZER;

static vkrdma_route_reason_t *vkrdma_route_reasons;

/* The size of a block that every NIC has taken, up to the largest so far. */
static atomic_size_t vkrdma_route_proven[VKRDMA_GPU_MAX][VKRDMA_KIND_LAST]
                                        [VKRDMA_ROUTE_LAST];


/* Equal messages share one copy, so they must not name a buffer. */
static UCS_F_PRINTF(1, 2) const char *vkrdma_route_reason(const char *fmt, ...)
{
    vkrdma_route_reason_t *reason;
    char text[512];
    size_t size;
    va_list ap;

    va_start(ap, fmt);
    vsnprintf(text, sizeof(text), fmt, ap);
    va_end(ap);
    size = strlen(text) + 1;

    pthread_mutex_lock(&vkrdma_route_lock);
    reason = vkrdma_route_reasons;
    while ((reason != NULL) && (strcmp(reason->text, text) != 0)) {
        reason = reason->next;
    }

    if (reason == NULL) {
        reason = malloc(sizeof(*reason) + size);
        if (reason != NULL) {
            memcpy(reason->text, text, size);
            reason->next         = vkrdma_route_reasons;
            vkrdma_route_reasons = reason;
        }
    }
    pthread_mutex_unlock(&vkrdma_route_lock);

    return (reason != NULL) ? reason->text : "out of host memory";
}

/* Whether UCP would register the block on this NIC. */
static int
vkrdma_route_is_asked(const vkrdma_block_t *block, const vkrdma_nic_t *nic)
{
    return (nic->unused == NULL) &&
           ((nic->no_dmabuf == NULL) ||
            (nic->native_types & UCS_BIT(vkrdma_route_mem_type(block))));
}

static int vkrdma_route_is_any_asked(const vkrdma_block_t *block)
{
    const vkrdma_nic_t *nic;
    unsigned i;

    for (i = 0; (nic = vkrdma_nic_at(i)) != NULL; ++i) {
        if (vkrdma_route_is_asked(block, nic)) {
            return 1;
        }
    }

    return 0;
}

static const vkrdma_nic_t *vkrdma_route_first_nic(void)
{
    const vkrdma_nic_t *nic;
    unsigned i = 0;

    do {
        nic = vkrdma_nic_at(i++);
    } while ((nic != NULL) && (nic->unused != NULL));

    return nic;
}

int vkrdma_route_have_nic(void)
{
    return vkrdma_route_first_nic() != NULL;
}

static const char *vkrdma_route_no_address(vkrdma_block_t *block)
{
    const vkrdma_driver_t *driver =
            vkrdma_drivers[(block->kind == VKRDMA_KIND_VULKAN) ?
                                   VKRDMA_DRIVER_VULKAN :
                                   VKRDMA_DRIVER_CUDA];

    if ((driver != NULL) && (driver->explain_no_address != NULL)) {
        return driver->explain_no_address(block);
    }

    return "this kind of memory has no address that a NIC can register: use "
           "memory from vkrdma_alloc() or cuMemAlloc()";
}

const char *vkrdma_route_offer(vkrdma_block_t *block, vkrdma_route_t route,
                               size_t offset, size_t length,
                               vkrdma_offer_t *offer)
{
    const vkrdma_driver_t *driver;

    *offer = (vkrdma_offer_t){.length = length, .fd = -1};

    if ((route != VKRDMA_ROUTE_STAGED) &&
        !(vkrdma_config.routes & VKRDMA_BIT(route))) {
        return "it is turned off: add it to UCX_VK_RDMA_ROUTES";
    }

    switch (route) {
    case VKRDMA_ROUTE_CUDA_DMABUF:
        driver = vkrdma_drivers[VKRDMA_DRIVER_CUDA];
        if (driver == NULL) {
            return "the library was built without CUDA: on an NVIDIA GPU, "
                   "build it with CUDA's headers";
        }
        break;
    case VKRDMA_ROUTE_VULKAN_DMABUF:
        driver = vkrdma_drivers[VKRDMA_DRIVER_VULKAN];
        if ((driver == NULL) || (block->kind != VKRDMA_KIND_VULKAN)) {
            return "it serves only Vulkan memory, such as vkrdma_alloc() gives";
        }
        break;
    case VKRDMA_ROUTE_RDMA_ADDRESS:
        if (block->rdma_address == NULL) {
            return vkrdma_route_no_address(block);
        }

        offer->address = UCS_PTR_BYTE_OFFSET(block->rdma_address, offset);
        return NULL;
    default:
        return "the memory is staged: vkrdma_query() tells why";
    }

    return driver->export_dmabuf(block, offset, length, &offer->fd,
                                 &offer->fd_offset);
}

static const char *vkrdma_route_no_dmabuf(const vkrdma_nic_t *nic)
{
    return vkrdma_route_reason("UCX cannot give this memory to %s: %s",
                               nic->name, nic->no_dmabuf);
}

static const char *vkrdma_route_refused(const vkrdma_offer_t *offer,
                                        const vkrdma_nic_t *nic, int error)
{
    const char *cure;

    if (error == ENOMEM) {
        cure = "raise 'ulimit -l', enlarge the GPU's BAR, or allocate less";
    } else if (error == EMFILE) {
        cure = "raise 'ulimit -n'";
    } else if (offer->fd >= 0) {
        cure = "allow PCIe peer-to-peer between it and the GPU, or leave it "
               "out of UCX_NET_DEVICES";
    } else {
        cure = "load nvidia-peermem, or leave the NIC out of UCX_NET_DEVICES";
    }

    return vkrdma_route_reason("%s refused to register the %s (%s): %s",
                               nic->name,
                               (offer->fd >= 0) ? "dma-buf" : "address",
                               strerror(error), cure);
}

/* Staging is slower for the NIC, but a move is slower for every shader. */
static const char *vkrdma_route_probe(const vkrdma_block_t *block,
                                      const vkrdma_offer_t *offer,
                                      const vkrdma_nic_t *nic)
{
    int error;

    switch (vkrdma_probe(block, nic, &error)) {
    case VKRDMA_PROBE_STAYS:
        return NULL;
    case VKRDMA_PROBE_MOVES:
        return vkrdma_route_reason(
                "registering on %s moved a probe buffer from the GPU to system "
                "memory: allow PCIe peer-to-peer between them (one PCIe switch "
                "for both, and a kernel with PCI_P2PDMA and "
                "DMABUF_MOVE_NOTIFY), or leave the NIC out of UCX_NET_DEVICES",
                nic->name);
    case VKRDMA_PROBE_UNTOLD:
        return "a NIC may move the memory off the GPU, and the GPU's kernel "
               "driver does not tell where it lies (DRM fdinfo): use amdgpu or "
               "xe from a newer kernel, with /proc mounted";
    default:
        return vkrdma_route_refused(offer, nic, error);
    }
}

const char *vkrdma_route_try(const vkrdma_block_t *block,
                             const vkrdma_offer_t *offer,
                             const vkrdma_nic_t *nic)
{
    const char *refusal;
    int error;

    /* Without dma-buf support a NIC gets the bare address, or nothing */
    if ((nic->no_dmabuf != NULL) &&
        ((offer->fd >= 0) ||
         (vkrdma_route_mem_type(block) != UCS_MEMORY_TYPE_CUDA) ||
         !(nic->native_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA)))) {
        return vkrdma_route_no_dmabuf(nic);
    }

    refusal = (offer->fd >= 0) ? vkrdma_route_probe(block, offer, nic) : NULL;
    if (refusal != NULL) {
        return refusal;
    }

    error = vkrdma_nic_ops->try_register(nic, offer);
    return (error == 0) ? NULL : vkrdma_route_refused(offer, nic, error);
}

/*
 * Whether a NIC reaches a GPU's kind of memory is learnt once for each NIC.
 * Whether it takes this block is not, so one NIC is always asked, and a refusal
 * is never held against another block.
 */
const char *vkrdma_route_trial(vkrdma_block_t *block, vkrdma_route_t route)
{
    atomic_size_t *proven =
            &vkrdma_route_proven[block->gpu->index][block->kind][route];
    int one_is_enough = block->size <= atomic_load(proven);
    const vkrdma_nic_t *nic;
    vkrdma_offer_t offer;
    const char *refusal;
    unsigned i;

    refusal = vkrdma_route_offer(block, route, 0, block->size, &offer);
    if (refusal != NULL) {
        return refusal;
    }

    /* UCP rounds what it registers, and a driver may not grant the excess */
    offer.length += -offer.length % UCS_PGT_ADDR_ALIGN;

    nic = vkrdma_route_first_nic();
    if ((nic != NULL) && !vkrdma_route_is_any_asked(block)) {
        refusal = vkrdma_route_no_dmabuf(nic);
    }

    for (i = 0; (refusal == NULL) && ((nic = vkrdma_nic_at(i)) != NULL); ++i) {
        if (vkrdma_route_is_asked(block, nic)) {
            refusal = vkrdma_route_try(block, &offer, nic);
            if (one_is_enough) {
                break;
            }
        }
    }

    if ((refusal == NULL) && !one_is_enough) {
        atomic_store(proven, block->size);
    }

    ucs_close_fd(&offer.fd);
    return refusal;
}

static void
vkrdma_route_describe(const vkrdma_block_t *block, ucs_string_buffer_t *strb)
{
    vkrdma_route_t route;

    ucs_string_buffer_appendf(strb, "%zu bytes of %s memory on %s: route %s",
                              block->size, vkrdma_kind_name(block->kind),
                              block->gpu->name,
                              vkrdma_route_name(block->nic.route));
    for (route = 0; route < block->nic.route; ++route) {
        ucs_string_buffer_appendf(strb, "; not %s: %s",
                                  vkrdma_route_name(route),
                                  block->nic.refusals[route]);
    }
}

static void vkrdma_route_log(const vkrdma_block_t *block)
{
    ucs_string_buffer_t strb = UCS_STRING_BUFFER_INITIALIZER;

    if (ucs_log_is_enabled(UCS_LOG_LEVEL_DIAG)) {
        vkrdma_route_describe(block, &strb);
        vkrdma_diag("%s", ucs_string_buffer_cstr(&strb));
        ucs_string_buffer_cleanup(&strb);
    }
}

/* Threads may race through the trials; the first to finish decides. */
static void vkrdma_route_settle_among(vkrdma_block_t *block, uint64_t routes)
{
    const char *refusals[VKRDMA_ROUTE_LAST] = {NULL};
    vkrdma_route_t route;
    int hidden, is_first;

    if (atomic_load(&block->nic.settled)) {
        return;
    }

    for (route = 0; route < VKRDMA_ROUTE_STAGED; ++route) {
        if (!(routes & VKRDMA_BIT(route))) {
            refusals[route] = "the program left it out of the routes that it "
                              "accepts";
        } else if ((refusals[route] = vkrdma_route_trial(block, route)) ==
                   NULL) {
            break;
        }
    }

    hidden = (route == VKRDMA_ROUTE_STAGED) && vkrdma_route_is_any_asked(block);

    pthread_mutex_lock(&vkrdma_route_lock);
    is_first = !atomic_load(&block->nic.settled);
    if (is_first) {
        block->nic.route  = route;
        block->nic.hidden = hidden;
        memcpy(block->nic.refusals, refusals, sizeof(refusals));
        atomic_store(&block->nic.settled, 1);
    }
    pthread_mutex_unlock(&vkrdma_route_lock);

    if (is_first) {
        vkrdma_route_log(block);
    }
}

void vkrdma_route_settle(vkrdma_block_t *block)
{
    vkrdma_route_settle_among(block, VKRDMA_ROUTES_ALL);
}

ucs_status_t vkrdma_route_admit(vkrdma_block_t *block, uint64_t routes)
{
    ucs_string_buffer_t strb = UCS_STRING_BUFFER_INITIALIZER;
    const char *cause;

    routes = (routes == 0) ? VKRDMA_ROUTES_ALL : (routes & VKRDMA_ROUTES_ALL);
    if ((routes == VKRDMA_ROUTES_ALL) && !vkrdma_config.strict &&
        !vkrdma_route_have_nic()) {
        return UCS_OK;
    }

    vkrdma_route_settle_among(block, routes);
    if (vkrdma_config.strict && (block->nic.route == VKRDMA_ROUTE_STAGED)) {
        cause = "UCX_VK_RDMA_STRICT forbids staging";
    } else if (!(routes & VKRDMA_BIT(block->nic.route))) {
        cause = "none of the required routes works";
    } else {
        return UCS_OK;
    }

    vkrdma_route_describe(block, &strb);
    vkrdma_error("%s: %s", cause, ucs_string_buffer_cstr(&strb));
    ucs_string_buffer_cleanup(&strb);
    return UCS_ERR_UNSUPPORTED;
}

/* Take off what UCP's rounding added past the region, and check the rest. */
static ucs_status_t vkrdma_route_get_range(const void *address,
                                           size_t *length_p,
                                           vkrdma_region_t **region_p)
{
    vkrdma_region_t *region;
    ucs_status_t status;
    size_t rest;
    void *end;

    status = vkrdma_region_get(address, &region);
    if (status != UCS_OK) {
        return status;
    }

    rest = region->length - UCS_PTR_BYTE_DIFF(region->address, address);
    if (*length_p <= rest + (-region->length % UCS_PGT_ADDR_ALIGN)) {
        *length_p = ucs_min(*length_p, rest);
        *region_p = region;
        return UCS_OK;
    }

    vkrdma_region_put(region);
    return vkrdma_region_get_range(address, *length_p, region_p, &end);
}

ucs_status_t vkrdma_route_export(const void *address, size_t length, int *fd_p,
                                 size_t *offset_p)
{
    vkrdma_region_t *region;
    vkrdma_route_t route;
    vkrdma_offer_t offer;
    ucs_status_t status;
    const char *refusal;

    length = ucs_max(length, 1);
    status = vkrdma_route_get_range(address, &length, &region);
    if (status != UCS_OK) {
        return status;
    }

    region->offered = 1;
    vkrdma_route_settle(region->block);
    route   = region->block->nic.route;
    refusal = vkrdma_route_offer(region->block, route,
                                 vkrdma_region_offset(region, address), length,
                                 &offer);
    vkrdma_region_put(region);

    if (route == VKRDMA_ROUTE_STAGED) {
        return UCS_ERR_UNSUPPORTED;
    } else if (refusal != NULL) {
        return vkrdma_fail(UCS_ERR_IO_ERROR,
                           "cannot offer %zu bytes at %p to a NIC by %s: %s",
                           length, address, vkrdma_route_name(route), refusal);
    }

    vkrdma_count(vkrdma_route_counters[route], length);
    *fd_p     = offer.fd;
    *offset_p = offer.fd_offset;
    return UCS_OK;
}
