/*
 * The size of a segment, and the estimates by which UCP chooses to pipeline.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "vk_rdma_tcp.h"

#include "base/base.h"

#include <string.h>

/* UCX's default for what it sends at once, and for what it receives at once.
 * Every peer takes the second, with or without the plugin. */
#define UCT_VK_RDMA_TCP_SEGMENT       "8K"
#define UCT_VK_RDMA_TCP_LARGE_SEGMENT "64K"

/* UCX takes 100 Mb/s for loopback and for most virtual devices. Behind so slow
 * a link it counts any copy as free, and so never pipelines them. This is what
 * it takes for the fastest. */
#define UCT_VK_RDMA_TCP_UNKNOWN_BANDWIDTH 12.5e6
#define UCT_VK_RDMA_TCP_FAST_BANDWIDTH    (2200.0 * UCS_MBYTE)

/* A put waits for an answer, which the estimate leaves out. With this, a
 * message of up to two segments stays eager, which is then the faster way. */
#define UCT_VK_RDMA_TCP_PUT_LATENCY 70e-6

/* Exported by libuct, and all that tells its interfaces from others */
extern __typeof__(*(uct_ep_put_zcopy_func_t)NULL) uct_tcp_ep_put_zcopy;

static int uct_vk_rdma_tcp_has(uct_iface_config_t *config, const char *name,
                               const char *expected)
{
    char value[32];

    return (uct_config_get(config, name, value, sizeof(value)) == UCS_OK) &&
           (strcmp(value, expected) == 0);
}

void uct_vk_rdma_tcp_configure(const char *transport,
                               uct_iface_config_t *config)
{
    if ((transport != NULL) && (strcmp(transport, "tcp") == 0) &&
        (getenv("UCX_TCP_TX_SEG_SIZE") == NULL) &&
        uct_vk_rdma_tcp_has(config, "TX_SEG_SIZE", UCT_VK_RDMA_TCP_SEGMENT) &&
        uct_vk_rdma_tcp_has(config, "RX_SEG_SIZE",
                            UCT_VK_RDMA_TCP_LARGE_SEGMENT)) {
        (void)uct_config_modify(config, "TCP_TX_SEG_SIZE",
                                UCT_VK_RDMA_TCP_LARGE_SEGMENT);
    }
}

void uct_vk_rdma_tcp_correct(uct_iface_h iface, uct_perf_attr_t *attr)
{
    if (iface->ops.ep_put_zcopy != uct_tcp_ep_put_zcopy) {
        return;
    }

    if ((attr->field_mask & UCT_PERF_ATTR_FIELD_BANDWIDTH) &&
        (attr->bandwidth.shared <= UCT_VK_RDMA_TCP_UNKNOWN_BANDWIDTH)) {
        attr->bandwidth.shared = UCT_VK_RDMA_TCP_FAST_BANDWIDTH;
        UCT_VK_RDMA_SET_PATH_BANDWIDTH(attr, attr->bandwidth)
    }

    if (ucs_test_all_flags(attr->field_mask,
                           UCT_PERF_ATTR_FIELD_OPERATION |
                                   UCT_PERF_ATTR_FIELD_LATENCY) &&
        (attr->operation == UCT_EP_OP_PUT_ZCOPY)) {
        attr->latency.c += UCT_VK_RDMA_TCP_PUT_LATENCY;
    }
}
