/*
 * Which UCP endpoints may lead to a process without the plugin.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_peers.h"

#include "base/job.h"
#include "base/tls.h"

#include <ucs/datastruct/khash.h>

#include <string.h>

#define UCT_VK_RDMA_MAX_LANES  64
#define UCT_VK_RDMA_SHORT_SEND UCS_KBYTE

enum {
    UCT_VK_RDMA_LANE_PEER = UCS_BIT(0), /* Our own transport */
    UCT_VK_RDMA_LANE_NIC  = UCS_BIT(1)
};

/* What is known of a suspect: an endpoint whose peer may have no plugin */
enum {
    UCT_VK_RDMA_SUSPECT_NO_PLUGIN = UCS_BIT(0),
    UCT_VK_RDMA_SUSPECT_NO_NIC    = UCS_BIT(1),
    UCT_VK_RDMA_SUSPECT_LAST      = UCS_BIT(2)
};

typedef struct {
    ucp_worker_h worker;
    unsigned flags;
} uct_vk_rdma_suspect_t;

KHASH_MAP_INIT_INT64(uct_vk_rdma_suspects, uct_vk_rdma_suspect_t)

atomic_size_t uct_vk_rdma_peers_safe_length = SIZE_MAX;
atomic_uint uct_vk_rdma_peers_without_plugin;

static pthread_rwlock_t uct_vk_rdma_peers_lock = PTHREAD_RWLOCK_INITIALIZER;
static khash_t(uct_vk_rdma_suspects) uct_vk_rdma_suspects;
static atomic_uint uct_vk_rdma_suspect_counts[UCT_VK_RDMA_SUSPECT_LAST];

static unsigned uct_vk_rdma_peers_lanes(ucp_ep_h ep)
{
    /* "rdmacm" is all that an endpoint has while it connects through a NIC. */
    static const char *const nics[] = {"rc_", "dc_", "gga_", "srd", "rdmacm"};
    ucp_transport_entry_t entries[UCT_VK_RDMA_MAX_LANES];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {entries, UCT_VK_RDMA_MAX_LANES,
                                         sizeof(*entries)}};
    unsigned lanes     = 0;
    const char *name;
    size_t i, j;

    if (ucp_ep_query(ep, &attr) != UCS_OK) {
        return 0;
    }

    for (i = 0; i < attr.transports.num_entries; ++i) {
        name = entries[i].transport_name;
        if (strcmp(name, "vk_rdma") == 0) {
            lanes |= UCT_VK_RDMA_LANE_PEER;
        }

        for (j = 0; j < ucs_static_array_size(nics); ++j) {
            if (strncmp(name, nics[j], strlen(nics[j])) == 0) {
                lanes |= UCT_VK_RDMA_LANE_NIC;
            }
        }
    }
    return lanes;
}

int uct_vk_rdma_peers_has_nic(ucp_ep_h ep)
{
    return uct_vk_rdma_peers_lanes(ep) & UCT_VK_RDMA_LANE_NIC;
}

/* After the table has changed, with its lock held. Endpoints through a NIC are
 * often in doubt and seldom a danger, so their short sends are not slowed. */
static void uct_vk_rdma_peers_count(unsigned flags, int change)
{
    unsigned count = kh_size(&uct_vk_rdma_suspects);

    vkrdma_assert((change > 0) || (uct_vk_rdma_suspect_counts[flags] > 0));
    uct_vk_rdma_suspect_counts[flags] += change;
    if (flags & UCT_VK_RDMA_SUSPECT_NO_PLUGIN) {
        uct_vk_rdma_peers_without_plugin += change;
    }

    if (count == 0) {
        uct_vk_rdma_peers_safe_length = SIZE_MAX;
    } else {
        uct_vk_rdma_peers_safe_length = (count ==
                                         uct_vk_rdma_suspect_counts[0]) ?
                                                UCT_VK_RDMA_SHORT_SEND :
                                                0;
    }
}

static void uct_vk_rdma_peers_delete(khiter_t iter)
{
    unsigned flags = kh_value(&uct_vk_rdma_suspects, iter).flags;

    kh_del(uct_vk_rdma_suspects, &uct_vk_rdma_suspects, iter);
    uct_vk_rdma_peers_count(flags, -1);
}

void uct_vk_rdma_peers_remove(ucp_ep_h ep)
{
    khiter_t iter;

    pthread_rwlock_wrlock(&uct_vk_rdma_peers_lock);
    iter = kh_get(uct_vk_rdma_suspects, &uct_vk_rdma_suspects, (uintptr_t)ep);
    if (iter != kh_end(&uct_vk_rdma_suspects)) {
        uct_vk_rdma_peers_delete(iter);
    }
    pthread_rwlock_unlock(&uct_vk_rdma_peers_lock);
}

void uct_vk_rdma_peers_remove_all(ucp_worker_h worker)
{
    khiter_t iter;

    pthread_rwlock_wrlock(&uct_vk_rdma_peers_lock);
    for (iter = 0; iter != kh_end(&uct_vk_rdma_suspects); ++iter) {
        if (kh_exist(&uct_vk_rdma_suspects, iter) &&
            (kh_value(&uct_vk_rdma_suspects, iter).worker == worker)) {
            uct_vk_rdma_peers_delete(iter);
        }
    }
    pthread_rwlock_unlock(&uct_vk_rdma_peers_lock);
}

void uct_vk_rdma_peers_add(ucp_worker_h worker, ucp_ep_h ep,
                           uct_vk_rdma_peer_t peer)
{
    unsigned lanes, flags;
    khiter_t iter;
    int result;

    /* UCP may have destroyed an earlier endpoint at this address by itself. */
    uct_vk_rdma_peers_remove(ep);
    if ((peer == UCT_VK_RDMA_PEER_PLUGIN) ||
        ((peer == UCT_VK_RDMA_PEER_UNKNOWN) && vkrdma_job_has_plugin) ||
        ((lanes = uct_vk_rdma_peers_lanes(ep)) & UCT_VK_RDMA_LANE_PEER)) {
        return;
    } else if (peer == UCT_VK_RDMA_PEER_UNKNOWN) {
        vkrdma_diag("the peer of endpoint %p may lack the plugin, so GPU "
                    "messages to it that must be staged go in small pieces",
                    ep);
    }

    flags = ((peer == UCT_VK_RDMA_PEER_NO_PLUGIN) ?
                     UCT_VK_RDMA_SUSPECT_NO_PLUGIN :
                     0) |
            ((lanes & UCT_VK_RDMA_LANE_NIC) ? 0 : UCT_VK_RDMA_SUSPECT_NO_NIC);

    pthread_rwlock_wrlock(&uct_vk_rdma_peers_lock);
    iter = kh_put(uct_vk_rdma_suspects, &uct_vk_rdma_suspects, (uintptr_t)ep,
                  &result);
    if (result == UCS_KH_PUT_FAILED) {
        vkrdma_error("no host memory to note a peer without the plugin");
    } else {
        kh_value(&uct_vk_rdma_suspects, iter) = (uct_vk_rdma_suspect_t){worker,
                                                                        flags};
        uct_vk_rdma_peers_count(flags, 1);
    }
    pthread_rwlock_unlock(&uct_vk_rdma_peers_lock);
}

static void uct_vk_rdma_peers_warn(void)
{
    static atomic_int warned;

    if (warned || atomic_exchange(&warned, 1)) {
        return;
    } else if (vkrdma_tls_allows("vk_rdma", "vk_rdma")) {
        vkrdma_warn("a peer runs without the plugin, so this process stages "
                    "its GPU messages in small pieces: start every process "
                    "with vkrdma-run");
    } else {
        vkrdma_warn("UCX's TLS, in ucx.conf or UCX_TLS, leaves the plugin out, "
                    "so GPU messages are staged and other calls crash: add "
                    "vk_rdma there");
    }
}

int uct_vk_rdma_peers_may_see_type(ucp_ep_h ep, int is_routable)
{
    unsigned flags = UCT_VK_RDMA_SUSPECT_LAST;
    khiter_t iter;

    if (uct_vk_rdma_peers_safe_length == SIZE_MAX) {
        return 1;
    }

    pthread_rwlock_rdlock(&uct_vk_rdma_peers_lock);
    iter = kh_get(uct_vk_rdma_suspects, &uct_vk_rdma_suspects, (uintptr_t)ep);
    if (iter != kh_end(&uct_vk_rdma_suspects)) {
        flags = kh_value(&uct_vk_rdma_suspects, iter).flags;
    }
    pthread_rwlock_unlock(&uct_vk_rdma_peers_lock);

    /* An endpoint that connects by a socket address gains its lanes late. */
    if ((flags == UCT_VK_RDMA_SUSPECT_LAST) ||
        (uct_vk_rdma_peers_lanes(ep) &
         (UCT_VK_RDMA_LANE_PEER | (is_routable ? UCT_VK_RDMA_LANE_NIC : 0)))) {
        return 1;
    } else if (flags & UCT_VK_RDMA_SUSPECT_NO_PLUGIN) {
        uct_vk_rdma_peers_warn();
    }
    return 0;
}

/* A mere doubt must not take zero-copy from every receive. If it is borne out,
 * the sender's own request fails. */
int uct_vk_rdma_peers_all_may_see_type(int is_routable)
{
    const unsigned no_way = UCT_VK_RDMA_SUSPECT_NO_PLUGIN |
                            UCT_VK_RDMA_SUSPECT_NO_NIC;

    if ((is_routable ? uct_vk_rdma_suspect_counts[no_way] :
                       uct_vk_rdma_peers_without_plugin) == 0) {
        return 1;
    }

    uct_vk_rdma_peers_warn();
    return 0;
}
