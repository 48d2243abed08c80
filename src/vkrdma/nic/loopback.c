/*
 * A queue pair connected to itself, with which a NIC copies local memory. A
 * copy is an RDMA read, whose completion says that the bytes have landed.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic/loopback.h"

#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>

#define VKRDMA_LOOPBACK_DEPTH 128

/* A state on the way to a connection, and the attributes that it takes. */
typedef struct vkrdma_loopback_step {
    enum ibv_qp_state state;
    int mask;
} vkrdma_loopback_step_t;

static const vkrdma_loopback_step_t vkrdma_loopback_steps[] = {
        {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS},
        {IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                              IBV_QP_MIN_RNR_TIMER},
        {IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                              IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC},
        {.mask = 0},
};

/* On RoCE, the last IPv4 entry: it has a route, and is of version 2. */
static void vkrdma_loopback_address(const vkrdma_verbs_device_t *device,
                                    const struct ibv_port_attr *port,
                                    struct ibv_ah_attr *address)
{
    struct in6_addr ip;
    union ibv_gid gid;
    int i;

    address->dlid      = port->lid;
    address->port_num  = device->port;
    address->is_global = (port->link_layer == IBV_LINK_LAYER_ETHERNET) ||
                         (port->flags & IBV_QPF_GRH_REQUIRED);
    address->grh.hop_limit = 1;

    for (i = 0; address->is_global && (i < ucs_min(port->gid_tbl_len, 256));
         ++i) {
        if (vkrdma_verbs.ibv_query_gid(device->context, device->port, i,
                                       &gid) != 0) {
            continue;
        }

        memcpy(&ip, gid.raw, sizeof(ip));
        if ((i == 0) || IN6_IS_ADDR_V4MAPPED(&ip)) {
            address->grh.dgid       = gid;
            address->grh.sgid_index = i;
        }
    }
}

static int vkrdma_loopback_connect(vkrdma_loopback_t *loopback)
{
    const vkrdma_verbs_device_t *device = loopback->device;
    struct ibv_qp_attr attr   = {.qp_access_flags    = IBV_ACCESS_REMOTE_READ,
                                 .dest_qp_num        = loopback->qp->qp_num,
                                 .port_num           = device->port,
                                 .max_rd_atomic      = device->max_reads,
                                 .max_dest_rd_atomic = device->max_reads,
                                 .timeout            = 18, /* One second */
                                 .retry_cnt          = 7};
    struct ibv_port_attr port = {0};
    const vkrdma_loopback_step_t *step;
    int error;

    error = vkrdma_verbs.ibv_query_port(device->context, device->port,
                                        (void *)&port);
    if (error != 0) {
        return error;
    }

    loopback->max_length = ucs_min(port.max_msg_sz, UCS_GBYTE);
    attr.path_mtu        = port.active_mtu;
    vkrdma_loopback_address(device, &port, &attr.ah_attr);

    for (step = vkrdma_loopback_steps; (error == 0) && (step->mask != 0);
         ++step) {
        attr.qp_state = step->state;
        error         = vkrdma_verbs.ibv_modify_qp(loopback->qp, &attr,
                                                   IBV_QP_STATE | step->mask);
    }

    return error;
}

int vkrdma_loopback_open(vkrdma_loopback_t *loopback,
                         const vkrdma_verbs_device_t *device)
{
    struct ibv_qp_init_attr attr = {
            .qp_type = IBV_QPT_RC,
            .cap = {.max_send_wr = VKRDMA_LOOPBACK_DEPTH, .max_send_sge = 1}};
    int error;

    *loopback = (vkrdma_loopback_t){.device = device, .failed = 1};
    if (device->port == 0) {
        return ENETDOWN;
    }

    loopback->cq = vkrdma_verbs.ibv_create_cq(device->context,
                                              VKRDMA_LOOPBACK_DEPTH, NULL, NULL,
                                              0);
    if (loopback->cq == NULL) {
        return vkrdma_verbs_errno();
    }

    attr.send_cq = loopback->cq;
    attr.recv_cq = loopback->cq;
    loopback->qp = vkrdma_verbs.ibv_create_qp(device->pd, &attr);
    error        = (loopback->qp == NULL) ? vkrdma_verbs_errno() :
                                            vkrdma_loopback_connect(loopback);
    if (error != 0) {
        vkrdma_loopback_close(loopback);
        return error;
    }

    loopback->failed = 0;
    return 0;
}

void vkrdma_loopback_close(vkrdma_loopback_t *loopback)
{
    if (loopback->qp != NULL) {
        vkrdma_verbs.ibv_destroy_qp(loopback->qp);
    }

    if (loopback->cq != NULL) {
        vkrdma_verbs.ibv_destroy_cq(loopback->cq);
    }

    *loopback = (vkrdma_loopback_t){.device = loopback->device, .failed = 1};
}

/* Replace queues that have failed, once they are empty. */
static int vkrdma_loopback_reopen(vkrdma_loopback_t *loopback)
{
    int error;

    if (!loopback->failed) {
        return 0;
    } else if (loopback->in_flight > 0) {
        return EAGAIN;
    }

    /* With nothing in flight, a caller that waited for room would spin */
    vkrdma_loopback_close(loopback);
    error = vkrdma_loopback_open(loopback, loopback->device);
    return (error == EAGAIN) ? EBUSY : error;
}

int vkrdma_loopback_post(vkrdma_loopback_t *loopback,
                         vkrdma_loopback_place_t dst,
                         vkrdma_loopback_place_t src, size_t length)
{
    /* Not sq_sig_all: with it, mlx5 puts a small read into the completion
     * entry, and its library stores that at the GPU's address with the CPU. */
    struct ibv_sge sge    = {.addr = dst.iova, .lkey = dst.mr->lkey};
    struct ibv_send_wr wr = {.sg_list    = &sge,
                             .num_sge    = 1,
                             .opcode     = IBV_WR_RDMA_READ,
                             .send_flags = IBV_SEND_SIGNALED,
                             .wr.rdma    = {src.iova, src.mr->rkey}};
    struct ibv_send_wr *bad_wr;
    size_t pieces;
    int error;

    error = vkrdma_loopback_reopen(loopback);
    if (error != 0) {
        return error;
    }

    pieces = ((ucs_max(length, 1) - 1) / loopback->max_length) + 1;
    if (pieces > VKRDMA_LOOPBACK_DEPTH) {
        return EMSGSIZE;
    } else if ((loopback->in_flight + pieces) > VKRDMA_LOOPBACK_DEPTH) {
        return EAGAIN;
    }

    while ((error == 0) && (pieces-- > 0)) {
        sge.length = ucs_min(length, loopback->max_length);
        wr.wr_id   = (pieces == 0); /* It ends a copy */
        error      = ibv_post_send(loopback->qp, &wr, &bad_wr);
        loopback->in_flight += (error == 0);
        length -= sge.length;
        sge.addr += sge.length;
        wr.wr.rdma.remote_addr += sge.length;
    }

    loopback->copies += (error == 0);
    return error;
}

const char *vkrdma_loopback_poll(vkrdma_loopback_t *loopback, unsigned *count_p)
{
    struct ibv_wc wc;
    int found = 0;

    /* After a failure, every later request ends with a failure too */
    *count_p = 0;
    while ((loopback->in_flight > 0) &&
           ((found = ibv_poll_cq(loopback->cq, 1, &wc)) > 0)) {
        --loopback->in_flight;
        loopback->failed |= (wc.status != IBV_WC_SUCCESS);
        if (wc.wr_id) {
            --loopback->copies;
            *count_p = 1;
            return loopback->failed ?
                           vkrdma_verbs.ibv_wc_status_str(wc.status) :
                           NULL;
        }
    }

    if (found >= 0) {
        return NULL;
    }

    /* Nothing will complete. With its queue pair gone, the NIC has stopped. */
    *count_p = loopback->copies;
    vkrdma_loopback_close(loopback);
    return "its completion queue is broken";
}

static int vkrdma_loopback_run(const vkrdma_verbs_device_t *device,
                               vkrdma_loopback_place_t dst,
                               vkrdma_loopback_place_t src, size_t length)
{
    vkrdma_loopback_t loopback;
    unsigned count = 0;
    int error;

    error = vkrdma_loopback_open(&loopback, device);
    if (error != 0) {
        return error;
    }

    /* The queue pair's retry count bounds the wait */
    error = vkrdma_loopback_post(&loopback, dst, src, length);
    while ((error == 0) && (count == 0)) {
        sched_yield();
        error = (vkrdma_loopback_poll(&loopback, &count) == NULL) ? 0 : EIO;
    }

    vkrdma_loopback_close(&loopback);
    return error;
}

static int vkrdma_loopback_copy(const vkrdma_nic_t *nic,
                                const vkrdma_offer_t *dst,
                                const vkrdma_offer_t *src)
{
    const vkrdma_verbs_device_t *device =
            ucs_derived_of(nic, const vkrdma_verbs_device_t);
    struct ibv_mr *dst_mr, *src_mr;
    int error;

    dst_mr = vkrdma_verbs_register(device, dst, VKRDMA_VERBS_COPY_ACCESS);
    if (dst_mr == NULL) {
        return vkrdma_verbs_errno();
    }

    src_mr = vkrdma_verbs_register(device, src, VKRDMA_VERBS_COPY_ACCESS);
    if (src_mr == NULL) {
        error = vkrdma_verbs_errno();
        goto out_dereg_dst;
    }

    error = vkrdma_loopback_run(
            device, (vkrdma_loopback_place_t){dst_mr, vkrdma_verbs_iova(dst)},
            (vkrdma_loopback_place_t){src_mr, vkrdma_verbs_iova(src)},
            src->length);
    vkrdma_verbs.ibv_dereg_mr(src_mr);
out_dereg_dst:
    vkrdma_verbs.ibv_dereg_mr(dst_mr);
    return error;
}

static const vkrdma_nic_t *vkrdma_verbs_nic_at(unsigned index)
{
    const vkrdma_verbs_device_t *device = vkrdma_verbs_device_at(index);

    return (device != NULL) ? &device->super : NULL;
}

static const vkrdma_nic_ops_t vkrdma_verbs_ops = {
        .try_register = vkrdma_verbs_try_register,
        .copy         = vkrdma_loopback_copy,
        .at           = vkrdma_verbs_nic_at};

UCS_STATIC_INIT
{
    vkrdma_nic_ops = &vkrdma_verbs_ops;
}
