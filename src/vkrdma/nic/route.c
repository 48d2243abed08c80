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
#include "mem/region.h"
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

static const vkrdma_counter_t vkrdma_route_counters[] = {
        [VKRDMA_ROUTE_CUDA_DMABUF]   = VKRDMA_COUNTER_CUDA_DMABUF,
        [VKRDMA_ROUTE_VULKAN_DMABUF] = VKRDMA_COUNTER_VULKAN_DMABUF,
        [VKRDMA_ROUTE_RDMA_ADDRESS]  = VKRDMA_COUNTER_RDMA_ADDRESS};

/* Never held across a call to a driver or a NIC. */
static vkrdma_lock_t vkrdma_route_lock = VKRDMA_LOCK(LEAF);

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

    vkrdma_lock(&vkrdma_route_lock);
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
    vkrdma_unlock(&vkrdma_route_lock);

    return (reason != NULL) ? reason->text : "out of host memory";
}

static vkrdma_block_route_t *vkrdma_route_state(const vkrdma_block_t *block)
{
    return VKRDMA_BLOCK_STATE(block, VKRDMA_SLOT_ROUTE, vkrdma_block_route_t);
}

vkrdma_route_t vkrdma_route_of(const vkrdma_block_t *block)
{
    const vkrdma_block_route_t *state = vkrdma_route_state(block);

    return state->settled ? state->route : VKRDMA_ROUTE_STAGED;
}

/* The type of a block that has a route. */
static ucs_memory_type_t vkrdma_route_plain_type(const vkrdma_block_t *block)
{
    switch (block->kind) {
    case VKRDMA_KIND_VULKAN:
        return vkrdma_config.mem_type;
    case VKRDMA_KIND_CUDA_MANAGED:
        return UCS_MEMORY_TYPE_CUDA_MANAGED;
    default:
        return UCS_MEMORY_TYPE_CUDA;
    }
}

ucs_memory_type_t vkrdma_route_mem_type(const vkrdma_block_t *block, int alone)
{
    const vkrdma_block_route_t *state = vkrdma_route_state(block);
    ucs_memory_type_t type            = vkrdma_route_plain_type(block);

    if (state->settled && state->hidden) {
        return vkrdma_config.staged_mem_type;
    } else if (type != UCS_MEMORY_TYPE_CUDA) {
        return type;
    } else if (block->kind == VKRDMA_KIND_CUDA_ARRAY) {
        /* Only for this type does UCP stage through device memory, but an
         * address of our own making must never reach a stock transport. */
        return alone ? type : vkrdma_config.mem_type;
    }

    /* UCP stages well only a type that it knows no peer can reach. cuda_copy
     * does the same for pools. A NIC, though, registers only the plain type. */
    return ((block->handle.type == VKRDMA_HANDLE_NONE) &&
            !vkrdma_route_have_nic()) ?
                   UCS_MEMORY_TYPE_CUDA_MANAGED :
                   type;
}

/* Whether UCP would register the block on this NIC. */
static int
vkrdma_route_is_asked(const vkrdma_block_t *block, const vkrdma_nic_t *nic)
{
    return (nic->unused == NULL) &&
           ((nic->no_dmabuf == NULL) ||
            (nic->native_types & UCS_BIT(vkrdma_route_plain_type(block))));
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
         (vkrdma_route_plain_type(block) != UCS_MEMORY_TYPE_CUDA) ||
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
    const vkrdma_block_route_t *state = vkrdma_route_state(block);
    vkrdma_route_t route;

    ucs_string_buffer_appendf(strb, "%zu bytes of %s memory on %s: route %s",
                              block->size, vkrdma_kind_name(block->kind),
                              block->gpu->name,
                              vkrdma_route_name(state->route));
    for (route = 0; route < state->route; ++route) {
        ucs_string_buffer_appendf(strb, "; not %s: %s",
                                  vkrdma_route_name(route),
                                  state->refusals[route]);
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
    vkrdma_block_route_t *state             = vkrdma_route_state(block);
    const char *refusals[VKRDMA_ROUTE_LAST] = {NULL};
    vkrdma_route_t route;
    int hidden, is_first;

    if (atomic_load(&state->settled)) {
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

    vkrdma_lock(&vkrdma_route_lock);
    is_first = !atomic_load(&state->settled);
    if (is_first) {
        state->route       = route;
        state->hidden      = hidden;
        block->single_use  = hidden; /* The next block may fare better. */
        block->needs_flush = (route == VKRDMA_ROUTE_CUDA_DMABUF) ||
                             (route == VKRDMA_ROUTE_RDMA_ADDRESS);
        memcpy(state->refusals, refusals, sizeof(refusals));
        atomic_store(&state->settled, 1);
    }
    vkrdma_unlock(&vkrdma_route_lock);

    if (is_first) {
        vkrdma_route_log(block);
    }
}

const vkrdma_block_route_t *vkrdma_route_settle(vkrdma_block_t *block)
{
    vkrdma_route_settle_among(block, VKRDMA_ROUTES_ALL);
    return vkrdma_route_state(block);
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
    if (vkrdma_config.strict &&
        (vkrdma_route_of(block) == VKRDMA_ROUTE_STAGED)) {
        cause = "UCX_VK_RDMA_STRICT forbids staging";
    } else if (!(routes & VKRDMA_BIT(vkrdma_route_of(block)))) {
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
    route           = vkrdma_route_settle(region->block)->route;
    refusal         = vkrdma_route_offer(region->block, route,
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
