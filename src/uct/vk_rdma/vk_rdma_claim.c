/*
 * Keeping claims from a call until its callback.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_claim.h"

#include <ucs/datastruct/khash.h>

struct uct_vk_rdma_claim {
    ucp_request_param_t theirs; /* With no callback once it is silenced */
    ucp_worker_h worker;
    void *request; /* While it is in the table */
    struct uct_vk_rdma_claim *next;
    int returned, ended;
    unsigned count;
    vkrdma_region_t *regions[];
};

KHASH_MAP_INIT_INT64(uct_vk_rdma_claims, uct_vk_rdma_claim_t *)
KHASH_SET_INIT_INT64(uct_vk_rdma_regions)

static struct {
    vkrdma_lock_t lock;
    khash_t(uct_vk_rdma_claims) by_request;
    khash_t(uct_vk_rdma_regions) broken; /* Retired, and held by a claim */
    atomic_uint open_count, broken_count;
} uct_vk_rdma_claims = {VKRDMA_LOCK(LEAF)};

static void uct_vk_rdma_claim_retired(vkrdma_region_t *region)
{
    int result = 0;

    vkrdma_lock(&uct_vk_rdma_claims.lock);
    if (region->requests != 0) {
        kh_put(uct_vk_rdma_regions, &uct_vk_rdma_claims.broken,
               (uintptr_t)region, &result);
        uct_vk_rdma_claims.broken_count = kh_size(&uct_vk_rdma_claims.broken);
    }
    vkrdma_unlock(&uct_vk_rdma_claims.lock);

    if (result == UCS_KH_PUT_FAILED) {
        vkrdma_error("%p was freed before its requests had ended, and their "
                     "bytes may reach a later buffer",
                     region->address);
    }
}

void uct_vk_rdma_claim_start(void)
{
    static vkrdma_region_listener_t listener = {
            .retired = uct_vk_rdma_claim_retired};

    vkrdma_region_listen(&listener);
}

ucs_status_t uct_vk_rdma_claim_check(const void *address, size_t length)
{
    const uintptr_t start = (uintptr_t)address;
    const vkrdma_region_t *region;
    int overlaps = 0;
    uintptr_t key;

    if (ucs_likely(uct_vk_rdma_claims.broken_count == 0)) {
        return UCS_OK;
    }

    vkrdma_lock(&uct_vk_rdma_claims.lock);
    kh_foreach_key (&uct_vk_rdma_claims.broken, key, {
        region = (const vkrdma_region_t *)key;
        overlaps |= (start < region->super.end) &&
                    (region->super.start < (start + length));
    })
        ;
    vkrdma_unlock(&uct_vk_rdma_claims.lock);
    return overlaps ? vkrdma_fail(UCS_ERR_INVALID_ADDR,
                                  "the buffer at %p was freed under an open "
                                  "request: complete or cancel that first",
                                  address) :
                      UCS_OK;
}

static void uct_vk_rdma_claim_leave(vkrdma_region_t *region)
{
    khash_t(uct_vk_rdma_regions) *broken = &uct_vk_rdma_claims.broken;
    const int is_last                    = vkrdma_region_end_request(region);
    khiter_t iter;

    if (is_last && region->retired) {
        vkrdma_lock(&uct_vk_rdma_claims.lock);
        iter = kh_get(uct_vk_rdma_regions, broken, (uintptr_t)region);
        if (iter != kh_end(broken)) {
            kh_del(uct_vk_rdma_regions, broken, iter);
            uct_vk_rdma_claims.broken_count = kh_size(broken);
        }
        vkrdma_unlock(&uct_vk_rdma_claims.lock);
    }
    vkrdma_region_put(region);
}

void uct_vk_rdma_claim_drop(uct_vk_rdma_claim_t *claim)
{
    for (unsigned i = 0; (claim != NULL) && (i < claim->count); ++i) {
        uct_vk_rdma_claim_leave(claim->regions[i]);
    }
    free(claim);
}

ucs_status_t
uct_vk_rdma_claim_add(uct_vk_rdma_claim_t **claim_p, vkrdma_region_t *region)
{
    const unsigned count = (*claim_p != NULL) ? (*claim_p)->count : 0;
    uct_vk_rdma_claim_t *claim =
            realloc(*claim_p, sizeof(*claim) + ((count + 1) * sizeof(void *)));

    if (claim == NULL) {
        vkrdma_region_put(region);
        uct_vk_rdma_claim_drop(*claim_p);
        *claim_p = NULL;
        return vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a request");
    }

    ++region->requests;
    claim->regions[count] = region;
    claim->count          = count + 1;
    *claim_p              = claim;
    return UCS_OK;
}

/* The caller holds the lock. */
static void uct_vk_rdma_claim_unlist(uct_vk_rdma_claim_t *claim)
{
    khash_t(uct_vk_rdma_claims) *table = &uct_vk_rdma_claims.by_request;

    if (claim->request != NULL) {
        kh_del(uct_vk_rdma_claims, table,
               kh_get(uct_vk_rdma_claims, table, (uintptr_t)claim->request));
        uct_vk_rdma_claims.open_count = kh_size(table);
    }
}

/* Returns the program's parameters. The callback may come before the call has
 * returned, and the later of the two frees the claim. */
static ucp_request_param_t uct_vk_rdma_claim_end(uct_vk_rdma_claim_t *claim)
{
    ucp_request_param_t theirs;
    int returned;

    vkrdma_lock(&uct_vk_rdma_claims.lock);
    uct_vk_rdma_claim_unlist(claim);
    theirs       = claim->theirs;
    returned     = claim->returned;
    claim->ended = 1;
    vkrdma_unlock(&uct_vk_rdma_claims.lock);

    if (returned) {
        uct_vk_rdma_claim_drop(claim);
    }
    return theirs;
}

#define UCT_VK_RDMA_CLAIM_PASS_ON(_claim, _member, ...) \
    do { \
        const ucp_request_param_t theirs = uct_vk_rdma_claim_end(_claim); \
\
        if (theirs.op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) { \
            theirs.cb._member(__VA_ARGS__, (theirs.op_attr_mask & \
                                            UCP_OP_ATTR_FIELD_USER_DATA) ? \
                                                   theirs.user_data : \
                                                   NULL); \
        } \
    } while (0)

static void
uct_vk_rdma_claim_sent(void *request, ucs_status_t status, void *claim)
{
    UCT_VK_RDMA_CLAIM_PASS_ON(claim, send, request, status);
}

static void uct_vk_rdma_claim_got_tag(void *request, ucs_status_t status,
                                      const ucp_tag_recv_info_t *info,
                                      void *claim)
{
    UCT_VK_RDMA_CLAIM_PASS_ON(claim, recv, request, status, info);
}

static void uct_vk_rdma_claim_got_data(void *request, ucs_status_t status,
                                       size_t length, void *claim)
{
    UCT_VK_RDMA_CLAIM_PASS_ON(claim, recv_stream, request, status, length);
}

void uct_vk_rdma_claim_attach(uct_vk_rdma_claim_t *claim, ucp_worker_h worker,
                              uct_vk_rdma_callback_t kind,
                              ucp_request_param_t *param)
{
    claim->theirs   = *param;
    claim->worker   = worker;
    claim->request  = NULL;
    claim->returned = claim->ended = 0;

    /* UCP's older calls set the flag whether or not they have a callback. */
    if (param->cb.send == NULL) {
        claim->theirs.op_attr_mask &= ~UCP_OP_ATTR_FIELD_CALLBACK;
    }

    param->op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK |
                           UCP_OP_ATTR_FIELD_USER_DATA;
    param->user_data = claim;
    if (kind == UCT_VK_RDMA_CALLBACK_SEND) {
        param->cb.send = uct_vk_rdma_claim_sent;
    } else if (kind == UCT_VK_RDMA_CALLBACK_TAG_RECV) {
        param->cb.recv = uct_vk_rdma_claim_got_tag;
    } else {
        param->cb.recv_stream = uct_vk_rdma_claim_got_data;
    }
}

void uct_vk_rdma_claim_issue(uct_vk_rdma_claim_t *claim,
                             ucs_status_ptr_t result)
{
    khash_t(uct_vk_rdma_claims) *table = &uct_vk_rdma_claims.by_request;
    int is_open                        = UCS_PTR_IS_PTR(result);
    khiter_t iter;
    int put;

    if (is_open) {
        vkrdma_lock(&uct_vk_rdma_claims.lock);
        is_open         = !claim->ended;
        claim->returned = 1;
        if (is_open) {
            iter = kh_put(uct_vk_rdma_claims, table, (uintptr_t)result, &put);
            if (put != UCS_KH_PUT_FAILED) {
                kh_value(table, iter)         = claim;
                claim->request                = result;
                uct_vk_rdma_claims.open_count = kh_size(table);
            }
        }
        vkrdma_unlock(&uct_vk_rdma_claims.lock);
    }

    if (!is_open) {
        uct_vk_rdma_claim_drop(claim);
    }
}

int uct_vk_rdma_claim_silence(void *request)
{
    khash_t(uct_vk_rdma_claims) *table = &uct_vk_rdma_claims.by_request;
    khiter_t iter;
    int found;

    if (ucs_likely(uct_vk_rdma_claims.open_count == 0)) {
        return 0;
    }

    vkrdma_lock(&uct_vk_rdma_claims.lock);
    iter  = kh_get(uct_vk_rdma_claims, table, (uintptr_t)request);
    found = (iter != kh_end(table));
    if (found) {
        kh_value(table, iter)->theirs.op_attr_mask = 0;
    }
    vkrdma_unlock(&uct_vk_rdma_claims.lock);
    return found;
}

void uct_vk_rdma_claim_drop_all(ucp_worker_h worker)
{
    khash_t(uct_vk_rdma_claims) *table = &uct_vk_rdma_claims.by_request;
    uct_vk_rdma_claim_t *claim, *list = NULL;

    vkrdma_lock(&uct_vk_rdma_claims.lock);
    kh_foreach_value (table, claim, {
        if (claim->worker == worker) {
            uct_vk_rdma_claim_unlist(claim);
            claim->next = list;
            list        = claim;
        }
    })
        ;
    vkrdma_unlock(&uct_vk_rdma_claims.lock);

    while ((claim = list) != NULL) {
        list = claim->next;
        uct_vk_rdma_claim_drop(claim);
    }
}
