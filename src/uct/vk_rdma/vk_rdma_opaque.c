/*
 * A UCP datatype for bytes of GPU memory whose type a peer must not see. UCP
 * sends neither a key nor a memory type for a generic datatype, and has us copy
 * each fragment.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_opaque.h"

#include "base/counters.h"
#include "vk_rdma_claim.h"

#include <stdlib.h>

typedef struct {
    void *address;
    size_t length;
} uct_vk_rdma_opaque_t;

ucp_datatype_t uct_vk_rdma_opaque_datatype;

/* UCP has no way to hear that a start or a pack has failed. */
static _Noreturn void uct_vk_rdma_opaque_abort(ucs_status_t status)
{
    vkrdma_error("a staging copy failed (%s), and UCP cannot fail its request",
                 ucs_status_string(status));
    abort();
}

static void *
uct_vk_rdma_opaque_start_unpack(void *context, void *buffer, size_t count)
{
    uct_vk_rdma_opaque_t *opaque = malloc(sizeof(*opaque));

    if (opaque == NULL) {
        uct_vk_rdma_opaque_abort(UCS_ERR_NO_MEMORY);
    }

    *opaque = (uct_vk_rdma_opaque_t){buffer, count};
    return opaque;
}

static void *
uct_vk_rdma_opaque_start_pack(void *context, const void *buffer, size_t count)
{
    return uct_vk_rdma_opaque_start_unpack(context, (void *)buffer, count);
}

static size_t uct_vk_rdma_opaque_packed_size(void *state)
{
    return ((const uct_vk_rdma_opaque_t *)state)->length;
}

/* UCP hears of a failed unpack, but not in every protocol. */
static void uct_vk_rdma_opaque_copy(void *dst, const void *src, size_t length)
{
    ucs_status_t status = uct_vk_rdma_claim_check(dst, length);

    if (status == UCS_OK) {
        status = uct_vk_rdma_claim_check(src, length);
    }
    if (status == UCS_OK) {
        status = vkrdma_memcpy(dst, src, length);
    }
    if (status != UCS_OK) {
        uct_vk_rdma_opaque_abort(status);
    }
    vkrdma_count(VKRDMA_COUNTER_STAGED, length);
}

static size_t uct_vk_rdma_opaque_pack(void *state, size_t offset, void *dest,
                                      size_t max_length)
{
    const uct_vk_rdma_opaque_t *opaque = state;
    size_t length = ucs_min(max_length, opaque->length - offset);

    uct_vk_rdma_opaque_copy(dest, UCS_PTR_BYTE_OFFSET(opaque->address, offset),
                            length);
    return length;
}

static ucs_status_t uct_vk_rdma_opaque_unpack(void *state, size_t offset,
                                              const void *src, size_t length)
{
    const uct_vk_rdma_opaque_t *opaque = state;

    uct_vk_rdma_opaque_copy(UCS_PTR_BYTE_OFFSET(opaque->address, offset), src,
                            length);
    return UCS_OK;
}

ucs_status_t uct_vk_rdma_opaque_init(void)
{
    static const ucp_generic_dt_ops_t ops = {
            .start_pack   = uct_vk_rdma_opaque_start_pack,
            .start_unpack = uct_vk_rdma_opaque_start_unpack,
            .packed_size  = uct_vk_rdma_opaque_packed_size,
            .pack         = uct_vk_rdma_opaque_pack,
            .unpack       = uct_vk_rdma_opaque_unpack,
            .finish       = free};
    ucs_status_t status = ucp_dt_create_generic(&ops, NULL,
                                                &uct_vk_rdma_opaque_datatype);

    return (status == UCS_OK) ?
                   UCS_OK :
                   vkrdma_fail(status, "cannot make a datatype: %s",
                               ucs_status_string(status));
}
