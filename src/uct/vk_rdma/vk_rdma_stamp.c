/*
 * Packing stamps, finding them in keys, and checking them.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_stamp.h"

#include "nic/route.h"
#include "vk_rdma_peers.h"
#include "vk_rdma_types.h"

#include <ucs/datastruct/khash.h>

#include <string.h>

#define UCT_VK_RDMA_STAMP_MAGIC 0x31736b76 /* "vks1" */

/* Stamps count from 1 to this, and then begin again. */
#define UCT_VK_RDMA_STAMP_MAX UINT16_MAX

KHASH_MAP_INIT_INT64(uct_vk_rdma_stamps, uint16_t)

static pthread_rwlock_t uct_vk_rdma_stamps_lock = PTHREAD_RWLOCK_INITIALIZER;
static khash_t(uct_vk_rdma_stamps) uct_vk_rdma_stamps;
static atomic_uint uct_vk_rdma_stamp_count;

void uct_vk_rdma_stamp_pack(const void *address, size_t length, void *buffer)
{
    uct_vk_rdma_stamp_key_t key = {UCT_VK_RDMA_STAMP_MAGIC};
    vkrdma_region_t *region;
    void *end;

    if ((uct_vk_rdma_types.cuda || vkrdma_region_is_ours(address)) &&
        (vkrdma_region_get(address, &region) == UCS_OK)) {
        key.routable = (uct_vk_rdma_types.routable &
                        UCS_BIT(uct_vk_rdma_region_type(region))) &&
                       vkrdma_route_have_nic();
        key.stamp = !region->reserved;
        vkrdma_region_put(region);
    }

    if (key.stamp != 0) {
        /* All of the range's regions must be counted first. */
        vkrdma_hide_errors = 1;
        if (vkrdma_region_get_range(address, length, &region, &end) == UCS_OK) {
            vkrdma_region_put(region);
        }
        vkrdma_hide_errors = 0;
        key.stamp          = 1 + (vkrdma_region_serial % UCT_VK_RDMA_STAMP_MAX);
    }
    memcpy(buffer, &key, sizeof(key));
}

/* UCP unpacks only the parts of domains that the endpoint reaches, and none
 * reaches a peer's copy domain. In every version a key is a map of domains, a
 * memory type, and each domain's part behind one byte with its length. */
static uct_vk_rdma_stamp_key_t uct_vk_rdma_stamp_find(const uint8_t *buffer)
{
    uct_vk_rdma_stamp_key_t key;
    uint64_t domains;

    memcpy(&domains, buffer, sizeof(domains));
    for (buffer += sizeof(domains) + 1; domains != 0;
         domains &= domains - 1, buffer += 1 + *buffer) {
        if (*buffer == sizeof(key)) {
            memcpy(&key, buffer + 1, sizeof(key));
            if (key.magic == UCT_VK_RDMA_STAMP_MAGIC) {
                return key;
            }
        }
    }
    return (uct_vk_rdma_stamp_key_t){0};
}

ucs_status_t
uct_vk_rdma_stamp_note(ucp_ep_h ep, ucp_rkey_h rkey, const void *buffer)
{
    const uct_vk_rdma_stamp_key_t key = uct_vk_rdma_stamp_find(buffer);
    khiter_t iter;
    int put;

    if ((key.stamp == 0) || (key.routable && uct_vk_rdma_peers_has_nic(ep))) {
        return UCS_OK;
    }

    pthread_rwlock_wrlock(&uct_vk_rdma_stamps_lock);
    iter = kh_put(uct_vk_rdma_stamps, &uct_vk_rdma_stamps, (uintptr_t)rkey,
                  &put);
    if (put != UCS_KH_PUT_FAILED) {
        kh_value(&uct_vk_rdma_stamps, iter) = key.stamp;
        uct_vk_rdma_stamp_count             = kh_size(&uct_vk_rdma_stamps);
    }
    pthread_rwlock_unlock(&uct_vk_rdma_stamps_lock);
    return (put != UCS_KH_PUT_FAILED) ?
                   UCS_OK :
                   vkrdma_fail(UCS_ERR_NO_MEMORY, "no host memory for a key");
}

void uct_vk_rdma_stamp_forget(ucp_rkey_h rkey)
{
    khiter_t iter;

    if (uct_vk_rdma_stamp_count == 0) {
        return;
    }

    pthread_rwlock_wrlock(&uct_vk_rdma_stamps_lock);
    iter = kh_get(uct_vk_rdma_stamps, &uct_vk_rdma_stamps, (uintptr_t)rkey);
    if (iter != kh_end(&uct_vk_rdma_stamps)) {
        kh_del(uct_vk_rdma_stamps, &uct_vk_rdma_stamps, iter);
        uct_vk_rdma_stamp_count = kh_size(&uct_vk_rdma_stamps);
    }
    pthread_rwlock_unlock(&uct_vk_rdma_stamps_lock);
}

uint64_t uct_vk_rdma_stamp_apply(ucp_rkey_h rkey, uint64_t address)
{
    khiter_t iter;

    if (ucs_likely(uct_vk_rdma_stamp_count == 0)) {
        return address;
    }

    pthread_rwlock_rdlock(&uct_vk_rdma_stamps_lock);
    iter = kh_get(uct_vk_rdma_stamps, &uct_vk_rdma_stamps, (uintptr_t)rkey);
    if (iter != kh_end(&uct_vk_rdma_stamps)) {
        address |= (uint64_t)kh_value(&uct_vk_rdma_stamps, iter)
                   << UCT_VK_RDMA_STAMP_SHIFT;
    }
    pthread_rwlock_unlock(&uct_vk_rdma_stamps_lock);
    return address;
}

int uct_vk_rdma_stamp_is_stale(uint64_t address, const vkrdma_region_t *region)
{
    const uint64_t stamp = address >> UCT_VK_RDMA_STAMP_SHIFT;
    const uint64_t now   = vkrdma_region_serial;

    return (stamp != 0) &&
           ((region == NULL) || ((now - region->serial) <
                                 ((now + UCT_VK_RDMA_STAMP_MAX + 1 - stamp) %
                                  UCT_VK_RDMA_STAMP_MAX)));
}
