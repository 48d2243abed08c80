/*
 * The NIC double's devices and queues: mlx5's habits, and queues that fail.
 * The calls that the header makes inline go through a context's tables.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "nic_parts.h"

#include <errno.h>
#include <stdlib.h>

/* What a completion entry of the default size holds. */
#define SCATTER_MAX 32

static int (*_Atomic real_poll)(struct ibv_cq *, int, struct ibv_wc *);
static int (*_Atomic real_post)(struct ibv_qp *, struct ibv_send_wr *,
                                struct ibv_send_wr **);
static int (*_Atomic real_query)(struct ibv_context *,
                                 const struct ibv_query_device_ex_input *,
                                 struct ibv_device_attr_ex *, size_t);

static __thread unsigned queues_to_break;
static __thread struct ibv_cq *broken_queue;
static __thread int queue_refusal;


static int poll_queue(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
    if ((queues_to_break > 0) && (cq != broken_queue)) {
        --queues_to_break;
        broken_queue = cq;
    }

    return (cq == broken_queue) ? -1 : real_poll(cq, count, wc);
}

static int signals_all(struct ibv_qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    return (REAL(ibv_query_qp)(qp, &attr, IBV_QP_CAP, &init) == 0) &&
           init.sq_sig_all;
}

/* With sq_sig_all, mlx5 delivers a small read in the completion entry, and
 * libmlx5 stores it at the request's address with the CPU. Soft-RoCE still
 * moves the bytes here; the store faults where that one would. */
static int
post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_p)
{
    if ((wr->opcode == IBV_WR_RDMA_READ) && (wr->num_sge == 1) &&
        (wr->sg_list->length > 0) && (wr->sg_list->length <= SCATTER_MAX) &&
        signals_all(qp)) {
        *(volatile char *)wr->sg_list->addr = 0;
    }

    return real_post(qp, wr, bad_p);
}

static int query_device(struct ibv_context *context,
                        const struct ibv_query_device_ex_input *input,
                        struct ibv_device_attr_ex *attr, size_t size)
{
    int error = real_query(context, input, attr, size);

    if (size > offsetof(struct ibv_device_attr_ex, odp_caps)) {
        attr->odp_caps.general_caps |= IBV_ODP_SUPPORT;
    }

    return error;
}

/* EFA has no reliable connections. UCX keeps them, in place of its srd. */
int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
    int error = REAL(ibv_query_device)(context, attr);

    if ((getenv("NIC_DOUBLE_NO_RC") != NULL) &&
        !nic_is_ucx(__builtin_return_address(0))) {
        attr->max_qp_rd_atom = 0;
    }

    return error;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    struct ibv_context *context = REAL(ibv_open_device)(device);

    if (context == NULL) {
        return NULL;
    }

    real_poll  = context->ops.poll_cq;
    real_post  = context->ops.post_send;
    real_query = verbs_get_ctx(context)->query_device_ex;

    context->ops.poll_cq                    = poll_queue;
    context->ops.post_send                  = post_send;
    verbs_get_ctx(context)->query_device_ex = query_device;

    return context;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
                             void *cq_context, struct ibv_comp_channel *channel,
                             int comp_vector)
{
    struct ibv_cq *cq;

    if (queue_refusal != 0) {
        errno = queue_refusal;
        return NULL;
    }

    cq = REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
    if (cq == broken_queue) {
        broken_queue = NULL;
    }

    return cq;
}

void nic_break_queues(unsigned count)
{
    queues_to_break = count;
}

void nic_refuse_queues(int error)
{
    queue_refusal = error;
}
