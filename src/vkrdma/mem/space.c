/*
 * From local addresses to spans.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "mem/space.h"

#include "mem/region.h"

static ucs_status_t
vkrdma_space_host_span(uint64_t address, size_t length, vkrdma_span_t *span)
{
    if (ucs_unlikely((address == 0) || (length > (UINT64_MAX - address)))) {
        return vkrdma_fail(UCS_ERR_INVALID_ADDR,
                           "%zu bytes at %p are not a buffer: check the "
                           "address and the length",
                           length, (void *)address);
    }

    *span = (vkrdma_span_t){NULL, address, length};
    return UCS_OK;
}

static ucs_status_t vkrdma_space_local_resolve(const vkrdma_space_t *space,
                                               uint64_t address, size_t length,
                                               vkrdma_span_t *span)
{
    const void *pointer = (const void *)address;
    vkrdma_region_t *region;
    ucs_status_t status;
    void *end;

    status = vkrdma_region_get_range(pointer, 1, &region, &end);
    if (status == UCS_ERR_NO_ELEM) {
        return vkrdma_space_host_span(address, length, span);
    } else if (status != UCS_OK) {
        return status;
    }

    span->offset = vkrdma_region_offset(region, pointer);
    span->length = ucs_min(length, (size_t)UCS_PTR_BYTE_DIFF(pointer, end));
    if (ucs_unlikely(span->length < length) && !region->continues) {
        vkrdma_region_put(region);
        return vkrdma_region_overrun(pointer, length, end);
    }

    span->block  = vkrdma_block_hold(region->block);
    span->region = region;
    span->copies = NULL;
    if (region->origin == VKRDMA_REGION_REGISTERED) {
        span->copies = &region->copies;
        ++region->copies;
    }
    return UCS_OK;
}

const vkrdma_space_t vkrdma_space_local = {vkrdma_space_local_resolve};

static ucs_status_t
vkrdma_space_not_cuda_resolve(const vkrdma_space_t *space, uint64_t address,
                              size_t length, vkrdma_span_t *span)
{
    return vkrdma_region_is_ours((const void *)address) ?
                   vkrdma_space_local_resolve(space, address, length, span) :
                   vkrdma_space_host_span(address, length, span);
}

const vkrdma_space_t vkrdma_space_not_cuda = {vkrdma_space_not_cuda_resolve};

ucs_status_t vkrdma_place_check(vkrdma_place_t place, size_t length)
{
    ucs_status_t status;
    vkrdma_span_t span;
    size_t done;

    for (done = 0; done < length; done += span.length) {
        status = vkrdma_place_resolve(place, done, length - done, &span);
        if (status != UCS_OK) {
            return status;
        }

        if ((span.block == NULL) && (done != 0)) {
            return vkrdma_region_overrun((void *)place.address, length,
                                         (void *)(place.address + done));
        }
        vkrdma_span_put(&span);
    }
    return UCS_OK;
}
